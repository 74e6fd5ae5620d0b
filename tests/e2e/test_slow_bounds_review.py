"""The limits of diff and apply that take gigabytes or millions to reach; see bounds.py."""

from pathlib import Path

import test_bounds_review
from bounds import GIB, row
from harness import stockade

WIDE_TREE = r"""
import hashlib, zlib
os.chdir("{}/.git")
body = b"".join(b"100644 %07d\0%20d" % (n, n) for n in range(2_000_001))
tree = b"tree %d\0" % len(body) + body
name = hashlib.sha1(tree).hexdigest()
os.makedirs("objects/" + name[:2], exist_ok=True)
with open("objects/%s/%s" % (name[:2], name[2:]), "wb") as file:
    file.write(zlib.compress(tree, 1))
with open("refs/tags/wide", "w") as file:
    print(name, file=file)
# The last entry is looked at first, and must exist.
os.makedirs("objects/20", exist_ok=True)
with open("objects/20/" + (b"%20d" % 2_000_000).hex()[2:], "wb") as file:
    file.write(zlib.compress(b"blob 0\0"))
"""


class Review(test_bounds_review.GitBoundsTest):
    @row("git objects looked at", "2,000,000")
    def test_objects(self):
        self.make_repository()
        self.guest(WIDE_TREE.format(self.project), "--name", "box", memory=GIB)
        self.assert_commits_are_refused("2,000,000 objects", memory=GIB)

    @row("memory of `diff`", "8 GiB")
    def test_memory(self):
        """The host keeps this limit, so a lower one shows what happens at it."""
        self.leave("seq -f %0200g 999 | xargs touch; truncate -s 200M large")
        diff = self.start_native(stockade(), "diff", "box")
        diff.stdout.readline()  # The rest does not fit in the pipe.
        self.assertRegex(Path(f"/proc/{diff.pid}/limits").read_text(), f"data size +{8 * GIB} ")
        self.assert_fails(self.capped("diff", "--patch", "box", memory=64 << 20), "memory")
