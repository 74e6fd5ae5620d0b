"""What the tests of diff, apply and cp share."""

import json
import os
import stat

from harness import needs, stockade
from named import NamedTest

GITCONFIG = "[user]\n\tname = T\n\temail = t@example.org\n[maintenance]\n\tauto = false\n"

# A project, and edits to it, with every kind of file and change.
START = r"""
    mkdir -p src/deep docs old/inner becomes-file empty
    seq 40 >src/numbers; echo moved >src/before; echo tool >tool; echo gone >docs/gone
    echo a >old/a; echo b >old/inner/b; echo in >becomes-file/in; echo was >becomes-directory
    printf 'no end' >unfinished; printf 'ends\n' >finished; printf 'a\r\nb\r\n' >dos
    printf '\0\1\2old' >binary; echo same >same; echo plain >becomes-link; : >was-empty
    ln -s src/numbers link; ln -s tool becomes-plain; ln -s docs linked-directory
    echo odd >$'odd\nname'; echo space >'a space'
"""
EDITS = r"""
    sed -i 's/^7$/seven/; 33d' src/numbers; mv src/before src/deep/after; chmod +x tool
    rm -r docs becomes-file empty becomes-directory was-empty; mv old new
    echo file >becomes-file; mkdir becomes-directory fresh; echo in >becomes-directory/in
    printf ' still' >>unfinished; printf ends >finished; printf 'c\r\n' >>dos
    printf '\0\1\2new' >binary; seq 30000 | gzip -n >large.gz; : >nothing
    echo same >same; ln -sf tool link; ln -sf same becomes-link; ln -s /no/where dangling
    rm becomes-plain linked-directory; echo plain >becomes-plain
    mkdir linked-directory; echo real >linked-directory/real
    mv $'odd\nname' $'odd\tname "\\'; echo more >>'a space'; echo x >$'\xff\xfe'; echo y >é
    echo z >-dash; echo escape >$'\e[2J'; ln src/numbers hard; echo private >private
"""


def tree(top, for_git=False):
    """{path: (mode, content)} without .git; `for_git`, only what a patch can say."""
    found = {}
    for directory, directories, files in os.walk(top):
        directories[:] = [name for name in directories if name != ".git"]
        for name in {*directories, *files} - {".git"}:
            path = os.path.join(directory, name)
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            if not for_git or content is not None:
                found[os.path.relpath(path, top)] = (mode & ~0o677 if for_git else mode, content)
    return found


@needs("git")
class ReviewTest(NamedTest):
    """Its sandbox is named "box"."""

    def setUp(self):
        super().setUp()
        self.write(self.home / ".gitconfig", GITCONFIG)
        self.addCleanup(self.cli, "stop", "box")  # Only an orderly end is checked for leaks.

    def host(self, script, **overrides):
        return self.succeed(self.native("bash", "-ec", script, **overrides))

    def commit_all(self):
        self.host("git init -q -b main --template=; git add .; git commit -qm first")

    def expected(self, *scripts):
        """The tree that the scripts make natively."""
        top = self.mkdir(self.root / f"expected-{len(os.listdir(self.root))}")
        self.host("\n".join(scripts), cwd=top)
        return top

    def diff(self, *paths):
        return self.ok("diff", "box", *paths).splitlines()

    def changes(self):
        return {
            item["path"]: item for item in json.loads(self.ok("diff", "--json", "box"))["changes"]
        }

    def apply(self, *arguments):
        """Applies, checks that nothing is left, and returns the messages."""
        result = self.cli("apply", "box", *arguments)
        self.succeed(result)
        self.assertEqual(self.diff(*(word for word in arguments if word != "--force")), [])
        return result.stderr

    def assert_patch_gives(self, start, expected):
        # Git knows no empty directories, and stumbles over those that a file replaces.
        copy = self.expected(start, "find . -mindepth 1 -type d -empty -delete")
        patch = self.ok("diff", "--patch", "box", text=False)
        self.succeed(self.native("git", "apply", input=patch, text=False, cwd=copy))
        self.assertEqual(tree(copy, for_git=True), tree(expected, for_git=True))


@needs("strace")
class InterruptionTest(ReviewTest):
    START = "mkdir d e; echo 1 | tee a b d/c e/f g"
    EDITS = "echo 2 >>a; mv b moved; rm -r d e g; echo >d; mkdir g; echo 2 >g/h; ln -s a link"

    def interrupt(self, call, fault, when):
        """Applies, with the fault at that use of the system call."""
        trace = ["strace", "-o/dev/null", f"-e{call}", f"-einject={call}:{fault}:when={when}"]
        return self.native(*trace, stockade(), "apply", "box")

    def setUp(self):
        super().setUp()
        self.host(self.START)
        self.commit_all()
        self.leave(f"{self.EDITS}; git add .; git commit -qm second")
        self.old, self.new = tree(self.project), tree(self.expected(self.START, self.EDITS))

    def assert_whole(self):
        for path, found in tree(self.project).items():
            if not path.endswith(".stockade-apply"):
                self.assertIn(found, (self.old.get(path), self.new.get(path)), path)
        self.host("git fsck --no-dangling --connectivity-only")

    def assert_finishes(self):
        self.apply()
        self.assertEqual(tree(self.project), self.new)
        self.assertEqual(self.host("find . ../state -name '.stockade*' -o -name scratch"), "")
        self.assertEqual(self.host("git status --short; git log --format=%s"), "second\nfirst\n")

    def crawl(self, call, fault):
        """Lets each run get just a little further than the one before."""
        faults, when, reached = 0, 1, None
        while (result := self.interrupt(call, fault, when)).returncode:
            self.assertLess(faults := faults + 1, 200, result.stderr)
            self.assert_whole()
            yield result
            now = self.host("find . ! -name '.stockade*' -printf '%p %s\\n'")
            when, reached = when + (now == reached), now
        self.assertGreater(faults, 4)
        self.assert_finishes()
