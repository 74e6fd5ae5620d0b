"""--systemd-cgroup against a real systemd: a user's own manager, with its bus, in the lab."""

import os
import subprocess
import unittest
from pathlib import Path

from harness import CGROUPS, GID, PATH, UID, needs
from oci_bundle import Bundle
from oci_engine_cases import WAITS
from oci_engines import write
from oci_lab import cgroup_directories, enter, run, succeed, wait_for

HOME = Path(f"/run/user/{UID}")
ENV = {"PATH": PATH, "HOME": str(HOME), "XDG_RUNTIME_DIR": str(HOME), "SYSTEMD_UNIT_PATH": "/run/u"}
AS_USER = {"user": UID, "group": GID, "extra_groups": [], "env": ENV}
UNITS = {
    "lab.target": "Wants=dbus.socket dbus.service",
    "dbus.socket": "[Socket]\nListenStream=%t/bus",
    "dbus.service": "Requires=dbus.socket\n[Service]\nExecStart=/usr/bin/dbus-daemon --session "
    "--address=systemd: --nofork --nopidfile --systemd-activation",
}


def setUpModule():
    enter()


@needs("systemd", "busctl", "dbus-daemon")
class Scopes(unittest.TestCase):
    def setUp(self):
        Path("/run/systemd/system").mkdir(parents=True)
        HOME.mkdir(parents=True)
        os.chown(HOME, UID, GID)
        with open("/etc/passwd", "a") as accounts:
            accounts.write(f"tester:x:{UID}:{GID}::{HOME}:/bin/sh\n")
        for name, text in UNITS.items():
            write(f"/run/u/{name}", f"[Unit]\nDefaultDependencies=no\n{text}\n")
        for top in (CGROUPS / "unified", CGROUPS / "systemd", CGROUPS):
            if (top / "cgroup.procs").exists():
                (top / "user").mkdir()
                succeed(run("chown", "-R", UID, top / "user"))
                (top / "user/cgroup.procs").write_text("0")
        manager = subprocess.Popen(["systemd", "--user", "--unit=lab.target"], **AS_USER)
        self.addCleanup(manager.wait)
        self.addCleanup(manager.kill)
        question = ("busctl", "--user", "status", "org.freedesktop.systemd1")
        wait_for(lambda: run(*question, **AS_USER).returncode == 0, "systemd")

    def test_a_container_lives_in_a_scope_that_goes_with_it(self):
        bundle = Bundle(self, "sh", "-c", WAITS)
        succeed(run("chown", "-hR", f"{UID}:{GID}", bundle.top))
        bundle.settings, bundle.flags = AS_USER, ["--systemd-cgroup"]
        linux = bundle.config["linux"]
        linux["namespaces"].append({"type": "user"})
        linux["uidMappings"] = [{"containerID": 0, "hostID": UID, "size": 1}]
        linux["gidMappings"] = [{"containerID": 0, "hostID": GID, "size": 1}]
        linux["cgroupsPath"] = "a-b.slice:libpod:x"
        bundle.start().await_output("ready")
        membership = Path(f"/proc/{bundle.pid}/cgroup").read_text()
        self.assertIn("/user/a.slice/a-b.slice/libpod-x.scope/container\n", membership)
        succeed(run("systemctl", "--user", "stop", "libpod-x.scope", **AS_USER))
        self.assertEqual(bundle.state()["status"], "stopped")
        succeed(bundle.call("delete", bundle.id))
        wait_for(lambda: not any("libpod" in path for path in cgroup_directories()), "its removal")
