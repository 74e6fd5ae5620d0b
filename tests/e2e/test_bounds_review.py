"""The limits of diff, apply and cp; see bounds.py."""

import os

from bounds import GIB, BoundsTest, row
from harness import needs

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
