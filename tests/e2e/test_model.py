"""Seeded random operations give the same results natively and inside; see model/.

MODEL_SEEDS=FIRST:END, MODEL_STEPS=N and MODEL_KINDS=KIND,... choose other walks.
"""

import os
import re
import shutil
import subprocess

from harness import REPOSITORY, both_platforms, stockade
from named import NamedTest

ON_FILES = os.getenv("MODEL_KINDS", "files,loans,memory,pipes,unix")
PHASES = ("first", "look", "second", "look")
CONTEXT = 25


def lacks_of(directory):
    """What the filesystem that holds the native files cannot do."""
    probe = directory / "probe"
    probe.write_bytes(b"x")
    lacks = ""
    try:
        os.setxattr(probe, "user.a", b"a")
    except OSError:
        lacks += ",no-xattrs"
    if subprocess.run(["fallocate", "-p", "-l1", probe], check=False).returncode:
        lacks += ",no-holes"
    return lacks


@both_platforms
class Model(NamedTest):
    seeds, steps, timeout = "0:2", 120, 120

    def setUp(self):
        super().setUp()
        shutil.copytree(REPOSITORY / "tests/e2e/model", self.project / "model")
        subprocess.run(["chmod", "-R", "a+rX", self.project / "model"], check=True)
        self.lacks = lacks_of(self.root)
        # The ptrace platform lends nothing.
        self.kinds = ON_FILES.replace(",loans", "") if self.platform == "ptrace" else ON_FILES
        self.tree = self.project / "tree"

    def model(self, directory, *phases):
        size = os.getenv("MODEL_SEEDS", self.seeds), os.getenv("MODEL_STEPS", self.steps)
        return ["python3", "-BSm", "model", directory, self.kinds + self.lacks, *size, *phases]

    def output(self, *command):
        result = self.native(*command, timeout=self.timeout)
        self.assertEqual(result.returncode, 0, f"{result.stdout[-2000:]}\n{result.stderr}")
        return result.stdout

    def natively(self, *phases):
        return self.output(*self.model(self.root / "native", "fill", *phases))

    def on_tree(self, *phases):
        return self.output(*self.model(self.tree, *phases))

    def assert_same(self, inside, outside):
        """Reports the first difference in each case that has one, with the steps before it."""
        reports = {}
        cases = (re.split("^== ", text, flags=re.MULTILINE)[1:] for text in (inside, outside))
        for ours, theirs in zip(*cases, strict=True):
            if ours != theirs:
                lines = [*theirs.splitlines(), "(the end)"]
                pairs = enumerate(zip([*ours.splitlines(), "(the end)"], lines, strict=False))
                at, (got, wanted) = next((i, pair) for i, pair in pairs if pair[0] != pair[1])
                report = [f"== {lines[0]}, line {at}", *lines[max(1, at - CONTEXT) : at]]
                report += [f"Linux:    {wanted}", f"Stockade: {got}"]
                reports.setdefault(lines[0].rpartition(" ")[0], "\n".join(report))
        if reports:
            self.fail("\n".join(["the results differ", *reports.values()]))
        self.assertIn("== ", inside)

    def test_tmpfs_and_loopback(self):
        self.kinds += ",tcp,udp"
        inside = self.output(*self.command("-q", *self.model("/tmp/tree", "fill", *PHASES)))
        self.assert_same(inside, self.natively(*PHASES))

    def test_an_overlay_on_existing_files(self):
        before = self.on_tree("fill", "look")
        inside = self.output(*self.command("-q", *self.model(self.tree, *PHASES)))
        self.assert_same(inside, self.natively(*PHASES))
        self.assert_same(self.on_tree("look"), before)

    def test_signals_change_no_result(self):
        self.kinds += ",tcp,udp,signals"
        self.on_tree("fill")
        inside = self.output(*self.command("-q", *self.model(self.tree, *PHASES)))
        self.assert_same(inside, self.natively(*PHASES))

    def test_a_writable_host_tree(self):
        self.lacks += ",no-kept-rights"
        self.on_tree("fill")
        command = self.command("-q", "--write", self.tree, *self.model(self.tree, *PHASES))
        self.assert_same(
            self.output(*command) + self.on_tree("look"), self.natively(*PHASES, "look")
        )

    def test_stored_layers_across_a_restart(self):
        self.lacks += ",no-links"  # docs/storage.md says what a restart loses of them.
        self.on_tree("fill")
        inside = ""
        for phases in (["first"], ["look", "second"], ["look"]):
            self.boot()
            inside += self.output(stockade(), "exec", "box", *self.model(self.tree, *phases))
            self.ok("stop", "box")
        self.assert_same(inside, self.natively(*PHASES))
