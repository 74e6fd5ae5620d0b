"""`stockade cp`."""

import os

from reviewing import EDITS, START, ReviewTest, tree

SOURCES = (
    "mkdir -p from/dir/sub to/there; echo f >from/file; echo s >from/dir/sub/s; echo old >to/old"
)
# Source, destination, and the file that appears; or the error.
RULES = [
    ("file", "new", "new"),
    ("file", "old", "old"),
    ("file", "there", "there/file"),
    ("dir", "made", "made/sub/s"),
    ("dir/.", "made2", "made2/sub/s"),
    ("dir/", "there", "there/dir/sub/s"),
    ("dir/.", "there/", "there/sub/s"),
]
ERRORS = [
    ("file", "missing/", "No such file"),
    ("file", "missing/file", "No such file"),
    ("dir", "old", "Not a directory"),
    ("absent", "there", 'absent": No such file'),
]


class Copy(ReviewTest):
    def test_a_tree_goes_in_and_comes_out_whether_it_runs_or_not(self):
        top = self.expected(
            START, EDITS, "chmod 600 private; touch -d @1000000000 tool; chmod 555 new"
        )
        self.boot()
        self.ok("cp", top, "box:/tmp/running")
        self.assertEqual(self.inside("cat /tmp/running/new/inner/b"), "b\n")
        self.ok("cp", "box:/tmp/running", self.root / "first")
        self.ok("stop", "box")
        self.ok("cp", self.root / "first", "box:stopped")
        self.ok("cp", "box:stopped", self.root / "second")
        self.assertEqual(tree(self.root / "second"), tree(top))
        self.assertEqual(os.stat(self.root / "second/tool").st_mtime, 1000000000)
        self.assertEqual(tree(self.project), {})
        self.assertIn("A stopped/tool", self.diff())
        self.assertNotEqual(self.cli("exec", "box", "true").returncode, 0)

    def test_the_rules_for_directories_hold_both_ways(self):
        self.host(SOURCES)
        self.boot()
        self.inside(f"cd /tmp; {SOURCES}")
        listing = "find to -type f | xargs grep -L old | sort"
        for source, to in (("from/", "box:/tmp/to/"), ("box:/tmp/from/", "to/")):
            for name, destination, _ in RULES:
                self.ok("cp", source + name, to + destination)
            for name, destination, message in ERRORS:
                with self.subTest(source=source + name, destination=destination):
                    result = self.cli("cp", source + name, to + destination)
                    self.assertEqual(result.returncode, 125)
                    self.assertRegex(result.stderr, rf"\Astockade: .*{message}.*\n\Z")
        made = sorted(f"to/{file}" for _, _, file in RULES)
        self.assertEqual(sorted(self.host(listing).split()), made)
        self.assertEqual(sorted(self.inside(f"cd /tmp; {listing}").split()), made)

    def test_what_comes_out_is_tamed(self):
        outside = self.write(self.root / "outside/file", "outside\n").parent
        self.write("out/.git/config", "mine\n")
        self.boot()
        self.inside(f"""
            mkdir -p /tmp/out/.git; cd /tmp/out; echo evil >.git/config; mkfifo fifo; touch .envrc
            touch setuid; chmod 6755 setuid; ln -s {outside} dir; ln -s {outside}/file file
        """)
        self.assertRegex(self.cli("cp", "box:/tmp/out", ".").stderr, r'out/\.git" was left out')
        self.assertEqual(set(tree(self.project / "out")), {".envrc", "setuid", "dir", "file"})
        self.assertEqual(tree(self.project)["out/setuid"], (0o100755, b""))
        self.inside("cd /tmp/out; rm dir file; mkdir dir; echo evil | tee file dir/file")
        for name in ("dir", "file"):
            self.assertIn("refusing", self.cli("cp", "box:/tmp/out/file", f"out/{name}").stderr)
        self.ok("cp", "box:/tmp/out", ".")
        self.assertEqual(tree(outside), {"file": (0o100644, b"outside\n")})
        self.assertEqual(self.host("cat out/.git/config out/dir/file"), "mine\nevil\n")

    def test_it_needs_no_program_in_the_guest_and_keeps_to_its_rights(self):
        self.write("file", "data")
        self.write("secret", "")
        self.boot(
            "--rootfs", self.mkdir(self.root / "bare"), "--hide", "secret", "--read", self.home
        )
        self.ok("cp", "file", "box:/tmp")
        self.ok("cp", "box:/tmp/file", "back")
        self.assertEqual((self.project / "back").read_text(), "data")
        self.assertIn("Read-only", self.cli("cp", "file", f"box:{self.home}").stderr)
        self.assertIn("No such file", self.cli("cp", f"box:{self.project}/secret", "x").stderr)

    def test_a_copy_that_is_too_large_keeps_the_old_file(self):
        self.write("old", "old")
        self.boot()
        self.inside("cd /tmp; truncate -s 1T huge; mkdir two; truncate -s 1M two/a two/b")
        for words in (["box:/tmp/huge", "old"], ["box:/tmp/two", self.root]):
            result = self.cli("cp", "--max-size", 2**21 - 1, *words)
            self.assertEqual(result.returncode, 125)
            self.assertIn("raise --max-size", result.stderr)
        self.assertEqual(tree(self.project), {"old": (0o100644, b"old")})
        self.ok("cp", "--max-size=2m", "box:/tmp/two", self.root)
        self.assertEqual(sorted(os.listdir(self.root / "two")), ["a", "b"])
        self.assertIn("takes a size", self.cli("cp", "--max-size", "much", "box:a", "b").stderr)

    def test_a_full_sandbox_keeps_the_old_file(self):
        self.write("large", bytes(2**21))
        self.boot("--tmpfs", "/small:size=1m")
        self.inside("echo old >/small/file")
        self.assertIn("No space left", self.cli("cp", "large", "box:/small/file").stderr)
        self.assertEqual(self.inside("ls -A /small; cat /small/file"), "file\nold\n")

    def test_bad_usage(self):
        for words in (["a"], ["a", "b"], ["box:a", "box:b"], ["box:", "b"], ["a", "nobody:b"]):
            with self.subTest(words):
                result = self.cli("cp", *words)
                self.assertEqual((result.returncode, result.stderr.count("\n")), (125, 1))
