"""What the tests of stored files share."""

import os
from pathlib import Path

from named import NamedTest

LARGE = 40_000  # bytes: too many for the journal

# Everything about the trees that are its arguments, but access times.
DESCRIBE = """
import hashlib, os, stat, sys
def describe(path):
    status = os.lstat(path)
    facts = [status.st_ino, oct(status.st_mode), status.st_nlink, status.st_uid, status.st_gid,
             status.st_mtime_ns, status.st_ctime_ns]
    if stat.S_ISLNK(status.st_mode):
        facts.append(os.readlink(path))
    elif stat.S_ISREG(status.st_mode):
        facts += [status.st_size, hashlib.sha1(open(path, "rb").read()).hexdigest()]
    names = sorted(os.listxattr(path, follow_symlinks=False))
    print(ascii([path, *facts, [(name, os.getxattr(path, name)) for name in names]]))
    if stat.S_ISDIR(status.st_mode):
        for name in sorted(os.listdir(path)):
            describe(os.path.join(path, name))
for top in sys.argv[1:]:
    describe(top)
"""


class StorageTest(NamedTest):
    def look(self, script, source="box"):
        return self.sh(script, "--from", source)

    def describe(self, *tops, name="box"):
        return self.ok("exec", name, "python3", "-c", DESCRIBE, *tops).splitlines()

    def restart(self):
        self.ok("stop", "box")
        self.boot()

    def generation(self, link="head", name="box"):
        return self.state / "generations" / os.readlink(self.state / "sandboxes" / name / link)

    def stored_bytes(self):
        """What the files of all generations take of the disk. Some may go meanwhile."""
        total = 0
        for directory, _, names in os.walk(self.state / "generations"):
            for name in names:
                try:
                    total += Path(directory, name).lstat().st_blocks * 512
                except FileNotFoundError:
                    continue
        return total

    def tags(self, name="box"):
        return [snapshot["name"] for snapshot in self.json("snapshots", name)["snapshots"]]
