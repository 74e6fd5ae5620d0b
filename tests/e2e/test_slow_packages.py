"""Stockade as people get it: from the .deb, the tarball, `cmake --install` or a fresh clone. Each
runs the README's first example outside the checkout, as an ordinary user."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from debian import copy_debian_tree, needs_debian
from examples import block
from harness import BUILD, PATH, REPOSITORY, SandboxTest, needs

EXAMPLE = shlex.split(block("README.md", "scripts/run").splitlines()[0])[1:]
GREETING = "hello from stockade\n"
LONG_TIMEOUT = 3000
# Not chroot, in which no user namespace may be made. The mounts end with the namespace.
ENTER = """
mount --bind "$0" "$0"; cd "$0"; mount -t proc proc proc
pivot_root . mnt; umount --lazy /mnt; cd /; exec "$@"
"""


class Packages(SandboxTest):
    def tool(self, *command, **overrides):
        """Runs a command as whoever runs the tests."""
        settings = {"capture_output": True, "text": True, "timeout": LONG_TIMEOUT, "umask": 0o022}
        return self.succeed(subprocess.run(command, check=False, **settings, **overrides))

    def pack(self, generator, pattern):
        self.tool("cpack", "-G", generator, "-B", self.root / "packages", cwd=BUILD)
        [package] = (self.root / "packages").glob(pattern)
        return package

    def check_installed(self, prefix):
        self.assertEqual(
            self.succeed(self.native(prefix / "bin/stockade", "run", *EXAMPLE)), GREETING
        )
        self.assertIn(
            "stockade", self.succeed(self.native(prefix / "bin/stockade-oci", "--version"))
        )
        for name in ("man/man1/stockade.1", "stockade/policy.schema.json", "doc/stockade/LICENSE"):
            self.assertTrue((prefix / "share" / name).is_file(), name)

    def test_cmake_install(self):
        self.tool("cmake", "--install", BUILD, "--prefix", self.root / "a prefix")
        self.check_installed(self.root / "a prefix")

    def test_the_tarball(self):
        tarball = self.pack("TGZ", "*.tar.gz")
        self.tool(
            "tar", "-xf", tarball, "--strip-components=1", "-C", self.mkdir(self.root / "opt")
        )
        self.check_installed(self.root / "opt")

    @needs_debian
    @needs("dpkg-shlibdeps", "file")
    def test_the_deb_in_a_fresh_system(self):
        tree = copy_debian_tree(self.root / "debian")
        shutil.copy(self.pack("DEB", "*.deb"), tree / "stockade.deb")
        for name in ("etc/resolv.conf", "etc/hosts"):
            (tree / name).unlink(missing_ok=True)
            shutil.copy(Path("/", name), tree / name)
        env = {name: value for name, value in os.environ.items() if name.endswith("_proxy")}
        env.update(PATH=PATH, DEBIAN_FRONTEND="noninteractive")

        def inside(*command):
            return self.tool("unshare", "--mount", "sh", "-ec", ENTER, tree, *command, env=env)

        def as_user(*command):
            return inside(
                "su", "-", "tester", "-c", f"mkdir -p work; cd work; {shlex.join(command)}"
            )

        inside("apt-get", "update")
        inside("apt-get", "install", "-y", "--no-install-recommends", "/stockade.deb")
        inside("useradd", "--create-home", "tester")
        # Before Python brings libraries that the package should have asked for. Nothing connects.
        self.assertEqual(
            as_user("stockade", "run", "--allow", "a.invalid", "id", "-un"), "tester\n"
        )
        self.assertIn("stockade", as_user("stockade-oci", "--version"))
        inside("apt-get", "install", "-y", "--no-install-recommends", "python3-minimal")
        self.assertEqual(as_user("stockade", "run", *EXAMPLE), GREETING)
        inside("dpkg", "--purge", "stockade")
        self.assertEqual(list(tree.glob("usr/**/*stockade*")), [])

    @needs("git", "cmake", "make")
    def test_a_build_from_a_fresh_clone(self):
        clone = self.root / "clone"
        self.tool("git", "clone", "--quiet", REPOSITORY.as_uri(), clone)
        self.tool("chown", "-R", f"--reference={self.home}", clone)
        result = self.native(clone / "scripts/run", *EXAMPLE, timeout=LONG_TIMEOUT)
        self.assertEqual(self.succeed(result), GREETING)
