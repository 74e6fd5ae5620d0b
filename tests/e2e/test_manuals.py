"""--help, and the manual pages and shell completion that are made from the same tables."""

import re
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import BUILD, SandboxTest, needs

BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")
# Lines, and a word that completing each must offer.
COMPLETIONS = (
    ("stockade rol", "rollback"),
    ("stockade run --write-p", "--write-project"),
    ("stockade run -q --profile ag", "agent"),
    ("stockade run --policy tea", "team.json"),
    ("stockade diff --pa", "--patch"),
    ("stockade exec -u 0 my", "mybox"),
    ("stockade stop my", "mybox"),
)
ZSH_DRIVER = r"""
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -uD"
zpty -w shell 'show() { print -r "<$BUFFER>" END; BUFFER= }; zle -N show; bindkey ^T show'
zpty -w shell 'ready() { print RE""ADY }; zle -N zle-line-init ready'
zpty -r shell output '*READY*'
shift
for line; do
    zpty -wn shell "$line"$'\t\x14'
    zpty -r shell output '*> END*'
    print -r -- ${${output##*<}%> END*}
done
zpty -d shell
"""


class Manuals(SandboxTest):
    def setUp(self):
        super().setUp()
        self.share = Path(shutil.copytree(BUILD / "share", self.root / "share"))
        subprocess.run(["chmod", "-R", "a+rX", self.share], check=True)
        self.write("team.json", "")
        self.write(self.root / "bin/stockade", "#!/bin/sh\necho NAME; echo mybox running\n", 0o755)
        self.env["PATH"] = f"{self.root}/bin:{self.env['PATH']}"

    def helps(self):
        overview = self.ok("--help")
        names = re.findall(r"^  (\w+)  ", overview.split("Commands:")[1], re.MULTILINE)
        self.assertLessEqual({"run", "start", "apply", "syscalls"}, set(names))
        return {name: self.ok(name, "--help") for name in names}

    def test_each_command_has_its_own_help_with_an_example(self):
        for name, text in self.helps().items():
            with self.subTest(name):
                self.assertTrue(text.startswith(f"Usage: stockade {name} "), text)
                self.assertIn(f"stockade {name}", text.split("Examples:")[1])
                self.assertEqual(self.ok("help", name), text)
                self.assertLessEqual(max(map(len, text.splitlines())), 100)

    @needs("man")
    def test_the_manual_has_every_flag(self):
        helps = self.helps()
        for name, text in helps.items():
            page = (self.share / f"man/man1/stockade-{name}.1").read_text().replace("\\-", "-")
            for flag in re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE):
                self.assertIn(flag, page)
        result = self.native("man", "--warnings", "-l", self.share / "man/man1/stockade-run.1")
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    @unittest.skipUnless(BASH_COMPLETION.exists(), "not installed: bash-completion")
    def test_bash(self):
        script = f"""
            . {BASH_COMPLETION}; . {self.share}/bash-completion/completions/stockade
            for COMP_LINE; do
                COMP_WORDS=($COMP_LINE) COMP_POINT=${{#COMP_LINE}} COMPREPLY=()
                COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
                _stockade; echo "${{COMPREPLY[*]}}"
            done"""
        output = self.succeed(self.native("bash", "-c", script, "-", *dict(COMPLETIONS)))
        self.assertEqual(output.splitlines(), [word for _, word in COMPLETIONS])

    @needs("zsh")
    def test_zsh(self):
        directory = self.share / "zsh/site-functions"
        output = self.succeed(
            self.native("zsh", "-fc", ZSH_DRIVER, "-", directory, *dict(COMPLETIONS))
        )
        self.assertEqual(
            [line.split()[-1] for line in output.splitlines()], [word for _, word in COMPLETIONS]
        )

    @needs("fish")
    def test_fish(self):
        script = (
            f"source {self.share}/fish/vendor_completions.d/stockade.fish\n"
            "for line in $argv; complete -C $line | cut -f1; end"
        )
        output = self.succeed(self.native("fish", "--no-config", "-c", script, *dict(COMPLETIONS)))
        self.assertEqual(output.splitlines(), [word for _, word in COMPLETIONS])
