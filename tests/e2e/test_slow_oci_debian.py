"""The engines' tests again, on a Debian image made by debootstrap, with Debian's python3 in it."""

import functools
import unittest

import test_oci_podman
from debian import cached_tree, needs_debian
from harness import needs
from oci_engine_cases import BasicCases, CgroupCases
from oci_engines import Containerd, Podman
from oci_images import add_python, image_name, make_archive
from oci_lab import SCRATCH, enter, run, succeed


@functools.cache
def archive(original):
    tree = SCRATCH / "debian"
    succeed(run("cp", "-aT", original, tree, timeout=None))
    add_python(tree)
    return make_archive("debian", tree)


@functools.cache
def downloaded():
    return cached_tree()


@needs_debian
def setUpModule():
    downloaded()  # The lab has no way to the mirror.
    enter()


@needs("podman", "conmon")
class UnderPodman(BasicCases, CgroupCases, test_oci_podman.PodmanCases, unittest.TestCase):
    image = image_name("debian")

    @classmethod
    def setUpClass(cls):
        cls.engine = Podman()
        cls.engine.load(archive(downloaded()))

    def test_python_under_every_restriction(self):
        self.run_python(self.image)

    def test_a_build_installs_a_package_and_adds_a_user(self):
        package = "apt-get install -y --reinstall /var/cache/apt/archives/hostname_*.deb"
        succeed(self.build(f"RUN {package} && useradd -m -u 1234 someone", "USER someone"))
        self.image = "built"
        output = succeed(self.container("id -un; stat -c %U ~; stat -c %a /usr/bin/passwd"))
        self.assertEqual(output.split(), ["someone", "someone", "4755"])


@needs("containerd", "ctr")
class UnderContainerd(BasicCases, CgroupCases, unittest.TestCase):
    image = image_name("debian")

    @classmethod
    def setUpClass(cls):
        cls.engine = Containerd(cls.image)
        cls.addClassCleanup(cls.engine.close)
        cls.engine.load(archive(downloaded()))
