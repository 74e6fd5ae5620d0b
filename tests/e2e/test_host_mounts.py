"""Mounts of the host that the supervisor must stay out of. They are in this process's namespace."""

import json
import os
import unittest

import namespace
from harness import GID, UID
from named import NamedTest


def setUpModule():
    try:
        namespace.enter()
    except OSError as error:
        raise unittest.SkipTest(f"cannot make a mount namespace: {error}") from error


class HostMounts(NamedTest):
    def unmount_later(self, path):
        self.addCleanup(namespace.libc.umount2, bytes(path), namespace.MNT_DETACH)

    def mount_silent_server(self, path):
        """Whoever looks inside waits for ever, as when a file server is down."""
        try:
            device = os.open("/dev/fuse", os.O_RDWR)
            self.addCleanup(os.close, device)
            options = f"fd={device},rootmode=40000,user_id={UID},group_id={GID}".encode()
            namespace.check(namespace.libc.mount(b"none", bytes(path), b"fuse", 0, options), "FUSE")
        except OSError as error:
            self.skipTest(str(error))
        self.unmount_later(path)

    def test_explaining_a_failure_waits_for_no_server(self):
        remote, local = self.mkdir(self.root / "remote"), self.write(self.root / "local", "")
        self.mount_silent_server(remote)
        (self.root / "absolute").symlink_to(remote)
        (self.root / "relative").symlink_to("home/../remote/.")
        (self.root / "loop").symlink_to("loop")
        (self.root / "near").symlink_to("home/../local")
        paths = [self.root / name / "file" for name in ("remote", "absolute", "relative", "loop")]
        result = self.sandbox("--report", "report", "cat", *paths, self.root / "near")
        self.assertEqual(result.returncode, 1)
        self.assertIn(f"--read {self.root}/near", result.stderr)
        refusals = json.loads((self.project / "report").read_text())["refusals"]
        named = [entry["path"] for entry in refusals if str(self.root) in entry.get("path", "")]
        self.assertEqual(named, [str(local.with_name("near"))])

    def test_removing_a_sandbox_spares_what_is_mounted_in_it(self):
        self.sh("true", "--name", "box")
        kept = self.write("kept/file", "")
        inside = self.mkdir(self.state / "sandboxes/box/mounted")
        namespace.mount(kept.parent, str(inside), namespace.MS_BIND)
        result = self.cli("rm", "box")
        left = list(self.state.glob("*/**/mounted"))
        for path in left:
            self.unmount_later(path)
        self.succeed(result)
        self.assertTrue(kept.exists())
        self.assertEqual([os.listdir(path.parent) for path in left], [["mounted"]])
