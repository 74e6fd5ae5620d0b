"""What stockade-oci refuses: each time with a clear error, and with nothing changed."""

import json
import os
import unittest

from oci_bundle import Bundle, usual_config
from oci_lab import (
    cgroup_directories,
    enter,
    live_processes,
    mount_points,
    only_stockade,
    succeed,
    wait_for,
)

TEXTS = {
    "": "it is not JSON",
    "{": "it ends too early",
    "[]": "it must be one JSON object",
    "{} {}": "JSON",
    '{"a": "\0"}': "NUL byte",
    '{"a": ' + "[" * 1000 + "]" * 1000 + "}": "nesting too deep",
    "{}": "ociVersion: it is missing",
}


def mount(kind, *options, **more):
    return [{"destination": "/m", "type": kind, "source": "/tmp", "options": options, **more}]


def joined(kind, path):
    return [{"type": "uts"}, {"type": kind, "path": path}]


CHANGES = [
    ("ociVersion", "2.0", "only version 1"),
    ("process", None, "process: it is missing"),
    ("process.args", "sh", "process.args: it must be an array"),
    ("process.args", ["sh", 1], "process.args[1]: it must be a string"),
    ("process.args", ["s\0h"], "NUL byte"),
    ("process.env", ["NAME"], "NAME=VALUE"),
    ("process.user", {"uid": -1}, "process.user.uid: it must be from 0"),
    ("process.user", {"gid": 2**32}, "process.user.gid: it must be from 0"),
    ("process.rlimits", [{"type": "RLIMIT_X"}], "not a resource limit"),
    ("process.rlimits", [{"type": "RLIMIT_AS", "soft": 2, "hard": 1}], "above the hard"),
    ("process.apparmorProfile", "mine", "AppArmor"),
    ("process.selinuxLabel", "system_u:system_r:container_t:s0", "label=disable"),
    ("process.scheduler", {"policy": "SCHED_FIFO"}, "not supported"),
    ("root.path", "config.json", "Not a directory"),
    ("root.path", "/", "the host's own"),
    ("hostname", "x" * 65, "more than 64 bytes"),
    ("mounts", mount("nfs"), 'the type "nfs" is not supported'),
    ("mounts", mount("tmpfs", "huge=always"), '"huge=always" is not supported'),
    ("mounts", mount("tmpfs", "mode=9"), '"mode=9" is not supported'),
    ("mounts", mount("bind", "idmap"), '"idmap" is not supported'),
    ("mounts", mount("bind", destination="/.."), "the root directory"),
    ("mounts", mount("bind", destination="/etc/passwd"), "Not a directory"),
    ("hooks", {"poststop": [{"path": "sh"}]}, "absolute path"),
    ("hooks", {"prestart": [{"path": "/bin/true", "timeout": 0}]}, "must be from 1"),
    ("hooks", {"createRuntime": [{"path": "/missing"}]}, "createRuntime hook #0 (/missing)"),
    ("annotations", {"io.stockade.alow": "example.com"}, "is not known"),
    ("annotations", {"io.stockade.allow": "a b"}, "io.stockade.allow"),
    ("annotations", {"io.stockade.audit": "/var/tmp/log"}, "true or false"),
    ("linux.namespaces", [{"type": "uts"}, {"type": "uts"}], "listed twice"),
    ("linux.namespaces", [{"type": "uts"}, {"type": "user"}], "uidMappings"),
    ("linux.namespaces", joined("mount", "/proc/1/ns/mnt"), "cannot be joined"),
    ("linux.namespaces", joined("network", "/missing"), "cannot open the network namespace"),
    ("linux.namespaces", joined("network", "/proc/self/ns/uts"), "cannot join the network"),
    ("linux.uidMappings", [{"containerID": 0, "hostID": 9, "size": 1}], "needs a user namespace"),
    ("linux.devices", [{"path": "/dev/sda", "type": "b", "major": 8}], '"/dev/sda"'),
    ("linux.sysctl", {"net.//.kernel.hostname": "x"}, "not the name of a setting"),
    ("linux.sysctl", {"net.ipv4.missing": "1"}, "cannot set the sysctl"),
    ("linux.cgroupsPath", "/a/../../b", '".."'),
    ("linux.cgroupsPath", "/", "is in use"),
    ("linux.resources", {"memory": {"limit": 2, "swap": 1}}, "at least"),
    ("linux.resources", {"cpu": {"cpus": "99999"}}, "cpuset"),
    ("linux.resources", {"unified": {"../x": "1"}}, "not a controller's file"),
    ("linux.resources", {"unified": {"cgroup.procs": "1"}}, "not a controller's file"),
    ("linux.intelRdt", {"closID": "a"}, "not supported"),
]


def setUpModule():
    enter()


@only_stockade
class Refusals(unittest.TestCase):
    def setUp(self):
        self.bundle = Bundle(self, "true")

    def everything(self):
        files = set(self.bundle.top.rglob("*")) - {self.bundle.log, self.bundle.states}
        # A sandbox keeps a spare stub ready, and makes it in its own time.
        processes = {pid for pid, name in live_processes().items() if name != "stockade-stub"}
        return files, cgroup_directories(), mount_points(), processes

    def assert_refused(self, action, text, status=1):
        before = self.everything()
        result = action()
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertIn(text, result.stderr)
        self.assertRegex(result.stderr, r"\Astockade: [^\x00-\x1f]+\n\Z")
        wait_for(lambda: self.everything() == before, "everything to be as it was")

    def test_text_that_is_no_configuration(self):
        self.bundle.config = None
        self.assert_refused(self.bundle.create, "config.json")
        for text, error in TEXTS.items():
            with self.subTest(text[:20]):
                (self.bundle.path / "config.json").write_text(text)
                self.assert_refused(self.bundle.create, error)

    def test_properties_that_are_wrong_or_cannot_be_honoured(self):
        self.bundle.sh("true")  # Like runc, a first attempt may leave mount points in the image.
        for path, value, error in CHANGES:
            with self.subTest(path=path, value=str(value)[:80]):
                self.bundle.config = usual_config("true")
                self.bundle.change(path, value)
                self.assert_refused(self.bundle.create, error)

    def test_hostile_ids(self):
        self.bundle.save()
        self.bundle.states.mkdir()
        commands = [["create", "-b", self.bundle.path], ["delete", "-f"], ["state"], ["kill"]]
        for name in ("", ".", "..", "../bundle", "/", "a\nb", "\x1b[2J", "é", "x" * 256):
            for words in commands:
                with self.subTest(name=name, command=words[0]):
                    self.assert_refused(
                        lambda w=words, n=name: self.bundle.call(*w, n), "invalid container ID"
                    )

    def test_a_second_create_leaves_the_first_alone(self):
        self.bundle.config["process"]["args"] = ["echo", "first"]
        self.bundle.config["linux"]["cgroupsPath"] = "/taken"
        succeed(self.bundle.create())
        state = self.bundle.state()
        self.bundle.config["process"]["args"] = ["echo", "second"]
        self.bundle.save()
        for name, error in ((self.bundle.id, "already exists"), ("other", "is in use")):
            self.assert_refused(
                lambda n=name: self.bundle.call("create", "-b", self.bundle.path, n), error
            )
        self.assertEqual(self.bundle.state(), state)
        succeed(self.bundle.call("start", self.bundle.id))
        self.assertEqual((self.bundle.wait(), self.bundle.output()), (0, "first\n"))

    def test_bad_usage(self):
        self.bundle.sh("true")
        bundle = ["-b", self.bundle.path, "x"]
        for words, error in (
            ([], "no command"),
            (["checkpoint", "x"], "not supported"),
            (["create"], "id is missing"),
            (["state", "a", "b"], 'unexpected argument "b"'),
            (["create", "--frob", "x"], "not defined: -frob"),
            (["create", "--preserve-fds", "2", *bundle], "descriptor 3"),
            (["create", "--pid-file", "/missing/pid", *bundle], "/missing/pid"),
            (["update", "--memory", "much", "x"], "--memory takes"),
            (["--log-format", "xml", "list"], "text or json"),
        ):
            with self.subTest(words):
                self.assert_refused(lambda w=words: self.bundle.call(*w), error)

    def test_a_record_that_is_not_ours(self):
        succeed(self.bundle.run("--keep"))
        record = self.bundle.states / self.bundle.id
        state = (record / "state.json").read_text()

        def delete():
            return self.bundle.call("delete", "--force", self.bundle.id)

        (record / "state.json").write_text(json.dumps({**json.loads(state), "version": 2}))
        self.assert_refused(delete, "another version")
        (record / "state.json").write_text(state)
        os.chown(record, 1000, 1000)
        self.assert_refused(delete, "another user")
        os.chown(record, 0, 0)

    def test_errors_reach_the_log_in_both_formats(self):
        log = self.bundle.top / "log"
        self.bundle.config["process"]["args"] = ['a"b']
        self.bundle.flags = ["--log", log, "--log-format=json"]
        self.bundle.create()
        entry = json.loads(log.read_text())
        self.assertEqual(entry["level"], "error")
        self.assertIn('"a"b": executable file not found in $PATH', entry["msg"])
        self.assertRegex(entry["time"], r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z$")
        self.bundle.flags = [f"--log={log}"]
        self.bundle.call("state", "nobody")
        self.assertIn('level=error msg="container does not exist', log.read_text())
