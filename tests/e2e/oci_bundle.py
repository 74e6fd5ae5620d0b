"""Bundles to run in the container lab, straight on a runtime."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from namespace import libc
from oci_lab import SCRATCH, busybox_tree, enter, exit_status, run, runtime, succeed, wait_for

PR_SET_CHILD_SUBREAPER = 36


def usual_config(*args):
    """Like the one that engines write, but short."""
    inert = ["nosuid", "noexec", "nodev"]
    names = "CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETGID SETUID"
    capabilities = [f"CAP_{name}" for name in names.split()]
    return {
        "ociVersion": "1.0.2",
        "process": {
            "args": list(args),
            "cwd": "/",
            "env": ["PATH=/bin"],
            "user": {"uid": 0, "gid": 0},
            "capabilities": {
                key: capabilities[:] for key in ("bounding", "effective", "permitted")
            },
        },
        "root": {"path": "rootfs"},
        "hostname": "box",
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            {
                "destination": "/dev/pts",
                "type": "devpts",
                "source": "devpts",
                "options": ["newinstance", "ptmxmode=0666", "mode=0620"],
            },
            {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": inert},
            {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": [*inert, "ro"]},
        ],
        "linux": {"namespaces": [{"type": t} for t in ("pid", "network", "ipc", "uts", "mount")]},
    }


class Bundle:
    """A busybox bundle, and a runtime's commands on it. Change `config` freely before `create`.

    `path` is the bundle, `rootfs` its own copy of the tree, and `states` the runtime's --root.
    """

    def __init__(self, test, *args, program=None):
        enter()
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1)
        self.program, self.flags, self.settings = program or runtime(), [], {}
        self.prefix = ()
        self.top = Path(tempfile.mkdtemp(dir=SCRATCH))
        self.top.chmod(0o755)
        self.id = f"c{self.top.name}"
        self.path, self.states = self.top / "bundle", self.top / "states"
        self.rootfs, self.log = self.path / "rootfs", self.top / "output"
        self.path.mkdir()
        succeed(run("cp", "-a", busybox_tree(), self.rootfs))
        self.config = usual_config(*args)
        self.pid = None
        test.addCleanup(self.remove)

    def remove(self):
        for state in self.states.glob("*"):
            self.call("delete", "--force", state.name)
        shutil.rmtree(self.top)

    def save(self):
        if self.config is not None:
            (self.path / "config.json").write_text(json.dumps(self.config))

    def change(self, path, value):
        """Sets a property such as "process.user"."""
        parent, _, key = path.rpartition(".")
        (self.config[parent] if parent else self.config)[key] = value

    def bind(self, source, destination, *options):
        entry = {"destination": destination, "source": str(source), "options": ["rbind", *options]}
        self.config["mounts"].append(entry)

    def command(self, *words):
        return list(
            map(str, [*self.prefix, self.program, "--root", self.states, *self.flags, *words])
        )

    def call(self, *words, **settings):
        """Any command of the runtime's that leaves no process with its output."""
        return run(*self.command(*words), **{**self.settings, **settings})

    def run(self, *flags, **settings):
        self.save()
        return self.call("run", "--bundle", self.path, *flags, self.id, **settings)

    def sh(self, script, **settings):
        """The output of a script that must succeed, under `set -e`."""
        self.config["process"]["args"] = ["sh", "-ec", script]
        return succeed(self.run(**settings))

    def detach(self, *words, **settings):
        """A command that leaves a process behind, whose output goes to `log`. Its `stderr` is what
        was written meanwhile, and its `pid` that process, which becomes our child."""
        pid_file = self.top / "pid"
        pid_file.unlink(missing_ok=True)
        before = len(self.output())
        with self.log.open("a") as log:
            words = (words[0], "--pid-file", pid_file, *words[1:])
            result = self.call(*words, stdout=log, stderr=log, **settings)
        result.stderr = self.output()[before:]
        result.pid = int(pid_file.read_text()) if pid_file.exists() else None
        return result

    def create(self, *flags, **settings):
        self.save()
        result = self.detach("create", "--bundle", self.path, *flags, self.id, **settings)
        self.pid = result.pid or self.pid
        return result

    def start(self, *flags, **settings):
        """Creates and starts it."""
        succeed(self.create(*flags, **settings))
        succeed(self.call("start", self.id))
        return self

    def state(self):
        return json.loads(succeed(self.call("state", self.id)))

    def output(self):
        return self.log.read_text() if self.log.exists() else ""

    def await_output(self, text):
        wait_for(lambda: text in self.output(), lambda: f"{text!r} in {self.output()!r}")

    def wait(self, pid=None):
        """The exit status of the container, or of an exec, as an engine works it out."""
        ended = wait_for(
            lambda: (found := os.waitpid(pid or self.pid, os.WNOHANG))[0] and found, "its end"
        )
        return exit_status(ended[1])
