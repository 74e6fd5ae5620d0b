"""A project, a network and a shell in which the examples of the docs can run as they are."""

import re

import lab
from examples import block
from harness import needs, not_sanitized, stockade
from lab_services import apt_repository, pip_index
from named import NamedTest
from reviewing import GITCONFIG

lab.NAMES["api.example.com"] = lab.WEB
BLOCK_TIMEOUT = 240  # A block is many commands.
KEY = "the-real-key-0123456789"
CALL_THE_API = 'curl -fsS -H "Authorization: Bearer $API_KEY" https://api.example.com/echo'
# What the examples take for granted. Each program says that it ran.
FILES = {
    "job.py": "open('litter', 'w'); print('job ran')",
    "answer.py": "print('answer ran')",
    "Makefile": "all:\n\t@mkdir -p out; echo made | tee out/made\ntest:\n\t@/bin/echo tested\n",
    "package.json": '{"scripts": {"test": "test ! -e .env && echo npm ran"}}',
    "requirements.txt": "labdemo\n",
    ".env": "KEY=hidden\n",
    "data.csv": "1,2\n",
    "src/parser.c": "old\n",
}
SCRIPTS = {
    "agent": f'echo new >src/parser.c; test -z "$API_KEY" || {CALL_THE_API}',
    "codemod": "echo new >src/parser.c",
    "server": "exec sleep 1000",
}
CLAIMED = []


def shows(page, *words):
    """Hands a test the block of the page that has each of these words."""

    def decorate(test):
        CLAIMED.extend((page, some) for some in words)
        return lambda self: test(self, *(block(page, some) for some in words))

    return decorate


@needs("git", "make", "curl")
@not_sanitized("our own processes take much of a profile's memory and time")
class ExampleTest(NamedTest, lab.LabTest):
    def setUp(self):
        super().setUp()
        pip_index()
        self.env["PATH"] = f"{stockade().parent}:{self.env['PATH']}"
        self.env["PIP_INDEX_URL"] = "https://allowed.test/simple"
        self.write(self.home / ".gitconfig", GITCONFIG)
        self.mkdir("out")
        for name, text in FILES.items():
            self.write(name, text)
        for name, text in SCRIPTS.items():
            self.script(name, text)

    def script(self, path, text):
        self.write(path, f"#!/bin/sh -e\n{text}\n", 0o755)

    def attempt(self, text):
        """Stops at the first line that fails. `set -e` alone overlooks the left side of an &&."""
        checked = re.sub(r"^(.* && [^#\n]*)", r"\1 || exit ", text, flags=re.M)
        return self.native("bash", "-eo", "pipefail", "-c", checked, timeout=BLOCK_TIMEOUT)

    def shell(self, text):
        return self.succeed(self.attempt(text))

    def examples(self, *command):
        """Those of --help, which are the manual page's too."""
        return re.search(r"Examples:\n((?:  .*\n)+)", self.ok(*command, "--help"))[1]

    def read(self, path):
        return (self.project / path).read_text()

    def activate_environment(self):
        """A virtual environment that borrows the system's pip, with a stand-in for pytest."""
        self.shell("python3 -m venv --without-pip --system-site-packages ~/venv")
        self.script(self.home / "venv/bin/pip", 'exec python3 -m pip "$@"')
        self.script(self.home / "venv/bin/pytest", "python3 -c 'import labdemo; print(\"passed\")'")
        self.env["PATH"] = f"{self.home}/venv/bin:{self.env['PATH']}"

    def prepare_for_runs(self):
        apt_repository()
        self.write("tool.deb", (self.lab.www / "apt/labdemo.deb").read_bytes())
        self.env["API_KEY"] = KEY

    def assert_runs_worked(self, output):
        for words in ("job ran", "npm ran", "answer ran", "Setting up labdemo"):
            self.assertIn(words, output)
        self.assertEqual(self.read("out/made"), "made\n")
        self.assertFalse((self.project / "litter").exists())
        self.assert_key_was_sent(output)

    def assert_key_was_sent(self, output):
        self.assertEqual([seen["authorization"] for seen in self.lab.echoed], [f"Bearer {KEY}"])
        self.assertNotIn(KEY, output)
