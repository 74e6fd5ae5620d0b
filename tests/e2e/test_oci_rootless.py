"""Debian's podman, run by an ordinary user with subordinate ids."""

import unittest

from harness import needs
from oci_engine_cases import BasicCases
from oci_engines import RootlessPodman
from oci_images import busybox_archive, image_name
from oci_lab import enter


def setUpModule():
    enter()


@needs("podman", "conmon", "newuidmap")
class OnBusybox(BasicCases, unittest.TestCase):
    image = image_name("busybox")

    @classmethod
    def setUpClass(cls):
        cls.engine = RootlessPodman()
        cls.engine.load(busybox_archive())

    def test_keeping_the_users_own_id(self):
        script = "id -u; touch /data/file; stat -c %u /data/file /home/app/private"
        flags = ("--rm", "--network=none", "--userns=keep-id", "-v", f"{self.directory}:/data")
        output = self.engine.do("run", *flags, self.image, "sh", "-c", script)
        own = self.engine.settings["user"]
        self.assertEqual(output.split(), [str(own), str(own), "1000"])
        self.assertEqual((self.directory / "file").stat().st_uid, own)
