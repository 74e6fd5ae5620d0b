"""An agent's whole round: install, edit, test, snapshot, wreck, roll back, review and apply."""

import lab_services
from harness import needs
from lab import BUNDLE, LabTest
from reviewing import EDITS, START, ReviewTest, tree

PROGRAM = r"""
    echo 'def word(): return "missing"' >app.py
    cat >test_app.py <<END
import unittest, app
class Word(unittest.TestCase):
    def test_word(self): self.assertEqual(app.word(), "installed")
END
"""
FIX = r"printf 'import labdemo\ndef word(): return labdemo.WORD\n' >app.py"
TESTS = "PYTHONPATH=~/site python3 -B -m unittest 2>&1 | tail -1"


@needs("pip", "git")
class AgentLoop(LabTest, ReviewTest):
    def test_the_host_changes_only_at_the_end_and_exactly(self):
        lab_services.pip_index()
        settings = "[global]\nindex-url = https://allowed.test/simple\n"
        self.env["PIP_CONFIG_FILE"] = str(self.write(self.home / "pip.conf", settings))
        self.host(START + PROGRAM)
        self.commit_all()
        before = tree(self.project), tree(self.project / ".git")
        expected = self.expected(START, PROGRAM, EDITS, FIX)

        self.boot("--allow", "@pip")
        self.inside(f"pip install -q --cert {BUNDLE} --target ~/site labdemo")
        self.assertEqual(self.inside(TESTS), "FAILED (failures=1)\n")
        self.inside(f"{EDITS}\n{FIX}; git add .; git commit -qm second")
        self.assertEqual(self.inside(TESTS), "OK\n")
        self.ok("snapshot", "box", "good")
        self.assertEqual(self.inside(f"rm -rf {self.project} 2>&- || true; ls -A"), "")
        self.ok("rollback", "box", "good")
        self.assertEqual(self.inside(TESTS), "OK\n")

        listing = self.diff()
        self.assertLessEqual({"M app.py", "R src/before -> src/deep/after"}, set(listing))
        self.assertRegex(listing[-1], r"^\.git: 1 new commit; main ")
        self.assert_patch_gives(START + PROGRAM, expected)
        self.assertEqual((tree(self.project), tree(self.project / ".git")), before)

        self.apply()
        self.assertEqual(tree(self.project), tree(expected))
        state = self.host("git status --short; git log --format=%s; git fsck --no-dangling")
        self.assertEqual(state, "second\nfirst\n")
        self.assertEqual(self.inside(TESTS), "OK\n")
