"""The limits of diff, apply and cp; see bounds.py."""

import os
import re

from bounds import GIB, MIB, BoundsTest, caps, row, sanitized_too
from harness import needs, stockade

COMMIT = "git -c user.name=T -c user.email=t@example.org commit -q --allow-empty -m message"
DEEP = "mkdir -p $(printf 'd/%.0s' $(seq {})); touch $_/file"


@needs("git")
class GitBoundsTest(BoundsTest):
    def make_repository(self):
        self.succeed(self.native("sh", "-ec", f"git init -q -b main --template=; {COMMIT}"))

    def assert_commits_are_refused(self, pattern, **caps):
        before = (self.project / ".git/refs/heads/main").read_text()
        result = self.capped("apply", "box", **caps)
        self.assert_fails(result, f"{pattern}.*--no-commits applies")
        self.assertEqual((self.project / ".git/refs/heads/main").read_text(), before)


class Files(BoundsTest):
    @row("entries in one `cp`", "128")
    def test_depth_of_a_copy(self):
        self.boot()
        self.inside(DEEP.format(129))
        self.assert_fails(self.capped("cp", "box:d", "copy"), "too long")

    @row("changed paths", "256")
    def test_depth_of_changes(self):
        self.leave(DEEP.format(257))
        self.assert_fails(self.capped("diff", "box"), "256")

    @row("changed paths", "4,095")
    def test_length_of_a_change(self):
        self.leave("for _ in {1..17}; do mkdir $(printf %0255d); cd 0*; done")
        self.assert_fails(self.capped("diff", "box"), "long")

    @row("a file in a patch", "256 MiB")
    def test_patch(self):
        self.leave("truncate -s 257M file")
        self.assert_fails(self.capped("diff", "--patch", "box"), "large")

    @row("a file in `diff`", "4 GiB")
    def test_file(self):
        self.leave(f"truncate -s {4 * GIB + 1} huge; touch small")
        self.assertIn("larger than 4 GiB", self.capped("apply", "box").stderr)
        self.assertEqual(os.listdir(self.project), ["small"])

    @row("a file in `diff`", "4 GiB")
    def test_file_that_the_host_has_too(self):
        self.write("grown", "old")
        self.leave(f"truncate -s {4 * GIB + 1} grown")
        self.assertRegex(self.succeed(self.capped("diff", "box")), "grown .*larger than 4 GiB")
        self.assertIn("larger than 4 GiB", self.capped("apply", "box").stderr)
        self.assertEqual((self.project / "grown").read_text(), "old")

    @sanitized_too
    @row("the guest's files together", "64 GiB", "256 MiB")
    def test_files_together(self):
        self.write("10", "old")
        rest = 4 * GIB - 300 * MIB
        self.leave(f"""
            truncate -s 4G {{10..24}}; truncate -s {rest} 25
            truncate -s 1M {{100..399}}; echo >small
        """)
        listing = self.succeed(self.capped("diff", "box", seconds=5))
        self.assertEqual(len(re.findall("larger than 64 GiB", listing)), 16 + 300)
        self.succeed(self.capped("apply", "box", seconds=5))
        self.assertEqual(sorted(os.listdir(self.project)), ["10", "small"])
        self.succeed(self.capped("apply", "box", "100", seconds=5))
        self.assertEqual((self.project / "100").stat().st_size, MIB)

    @row("bytes in one `cp`", "--max-size", "16 GiB")
    def test_size_of_a_copy(self):
        self.write("old", "old")
        self.boot()
        self.inside("cd /tmp; truncate -s 15T huge; truncate -s 1M file")
        # The cap on the size of files shows that the refusal comes before the bytes.
        command = (*caps(), f"--fsize={MIB}", stockade(), "cp", "box:/tmp/huge", "old")
        self.assert_fails(self.native(*command), "raise --max-size")
        result = self.capped("cp", "--max-size", MIB - 1, "box:/tmp/file", "old")
        self.assert_fails(result, "raise --max-size")
        self.assertEqual((self.project / "old").read_text(), "old")
        self.succeed(self.capped("cp", "--max-size", MIB, "box:/tmp/file", "old"))

    @row("paths that `apply`", "20")
    def test_messages_of_a_copy(self):
        self.boot()
        self.inside("mkdir -p /tmp/top/{1..25}/.git")
        messages = self.capped("cp", "box:/tmp/top", "copy").stderr.splitlines()
        self.assertEqual(len(messages), 20 + 1)
        self.assertIn("there are more", messages[-1])

    @row("the record of what was applied", "1 GiB")
    def test_ledger(self):
        self.leave("touch file")
        os.truncate(self.write(self.state / "sandboxes/box/review/applied", ""), GIB + 1)
        self.assert_fails(self.capped("diff", "box"), "too large")

    @row("paths that `apply`", "20")
    def test_messages(self):
        self.leave("mkfifo $(seq 25)")
        messages = self.capped("apply", "box").stderr
        self.assertEqual(messages.count("was not applied"), 20)
        self.assertIn("5 more paths", messages)


class Git(GitBoundsTest):
    def setUp(self):
        super().setUp()
        self.make_repository()

    @row("git objects looked at", "1 GiB")
    def test_object(self):
        write = f"sys.stdout.buffer.write(zlib.compress(b'blob {GIB + 1}' + bytes(999)))"
        self.leave(f"""
            mkdir -p .git/objects/11
            python3 -Sc "import sys, zlib; {write}" >.git/objects/11/{"1" * 38}
            echo {"1" * 40} >.git/refs/tags/huge
        """)
        self.assert_commits_are_refused("over 1 GiB")

    @row("git objects looked at", "16 GiB")
    def test_object_files(self):
        self.leave(f"{COMMIT}; truncate -s 4G .git/objects/pack/pack-{{1..4}}.pack")
        self.assert_commits_are_refused("16 GiB")

    @row("refs that a summary", "5")
    def test_summary(self):
        self.leave("for n in {1..6}; do git tag v$n; done")
        self.assertRegex(self.succeed(self.capped("diff", "box")), "v5 [^;]*; 1 more refs")

    @row("git refs", "100,000")
    def test_refs(self):
        self.leave('seq -f "$(git rev-parse HEAD) refs/tags/%g" 100000 >.git/packed-refs')
        self.assert_commits_are_refused("100,000")

    @row("git refs", "64 MiB")
    def test_the_guests_packed_refs(self):
        self.leave(f"{COMMIT}; truncate -s 65M .git/packed-refs")
        self.assert_commits_are_refused("64 MiB")

    @row("git refs", "64 MiB")
    def test_the_hosts_packed_refs(self):
        self.leave(COMMIT)
        os.truncate(self.write(".git/packed-refs", ""), (64 << 20) + 1)
        self.assert_commits_are_refused("64 MiB")

    @row("git refs", "1 GiB")
    def test_index(self):
        self.leave(COMMIT)
        os.truncate(self.write(".git/index", ""), GIB + 1)
        self.assert_commits_are_refused("1 GiB")
