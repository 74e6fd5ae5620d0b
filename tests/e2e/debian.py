"""A minimal Debian tree for slow tests, made once by debootstrap from the mirror that apt uses.

It is kept in the directory that STOCKADE_TEST_CACHE names, or else in the build directory.
"""

import fcntl
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import BUILD, IS_ROOT, PATH, needs

CACHE = Path(os.environ.get("STOCKADE_TEST_CACHE", BUILD / "test-cache"))


def needs_debian(test):
    """Skips a test unless it can call `copy_debian_tree`."""
    return unittest.skipUnless(IS_ROOT, "debootstrap needs root")(needs("debootstrap")(test))


def release_and_mirror():
    codename = subprocess.check_output(
        ["sh", "-c", '. /etc/os-release; echo "$VERSION_CODENAME"'], text=True
    ).strip()
    mirrors = subprocess.check_output(
        ["apt-get", "indextargets", "--format", "$(REPO_URI)", f"Release: {codename}"], text=True
    ).split()
    if not mirrors:
        raise unittest.SkipTest(f"apt has no mirror of {codename}; run apt-get update")
    return codename, mirrors[0]


def cached_tree():
    codename, mirror = release_and_mirror()
    CACHE.mkdir(parents=True, exist_ok=True)
    tree = CACHE / codename
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                # What it mounts stays in a namespace of its own, even if it is killed.
                command = ["unshare", "--mount", "debootstrap", "--variant=minbase", codename]
                subprocess.run(
                    [*command, f"{scratch}/tree", mirror],
                    check=True,
                    env={**os.environ, "PATH": PATH},
                )
                Path(scratch, "tree").rename(tree)
    return tree


def copy_debian_tree(destination):
    """Makes `destination`, which must not exist, a fresh tree of the host's own release."""
    subprocess.run(["cp", "-aT", "--reflink=auto", cached_tree(), destination], check=True)
    return Path(destination)
