"""A small machine of its own for container runtimes and engines, and bundles to run in it.

`enter` moves the test process, for good, into new mount, pid, network, IPC, UTS and cgroup
namespaces. There is no route out; /etc, /run and most of /var are private; and the only cgroups in
sight are below a fresh one under the test's own. When the process ends, all of it goes.

STOCKADE_TEST_RUNTIME=runc runs the same tests on runc, which checks the tests themselves.
"""

import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import unittest
from pathlib import Path

import namespace
from harness import CGROUPS, IS_ROOT, PATH, TIMEOUT, own_cgroups, process_facts, staged, wait_until
from namespace import MNT_DETACH, MS_BIND, MS_REC, check, libc

CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC = 0x2000000, 0x4000000, 0x8000000
CLONE_NEWPID = 0x20000000
MS_MOVE, MS_SHARED = 0x2000, 0x100000
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
PRIVATE = ("/run", "/var/lib", "/var/tmp", "/var/cache", "/var/log", "/dev/shm")
PROGRAMS = ("stockade-oci", "stockade-sentry", "stockade-gofer", "stockade-egress", "stockade-stub")
SCRATCH = Path("/var/tmp")
OTHER_RUNTIME = os.environ.get("STOCKADE_TEST_RUNTIME")
PATIENCE = 45


def mount(kind, target, options=None):
    data = options and options.encode()
    check(libc.mount(kind.encode(), os.fsencode(target), kind.encode(), 0, data), f"mount {target}")


def remove_cgroup(top):
    deadline = time.monotonic() + PATIENCE
    while top.exists():
        try:
            for directory, _, _ in os.walk(top, topdown=False):
                os.rmdir(directory)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def make_cgroups():
    """Returns {mount point: a new cgroup below our own}."""
    own = own_cgroups()
    handed_down = own.get(CGROUPS, CGROUPS) / "cgroup.subtree_control"
    if CGROUPS in own and "memory" not in handed_down.read_text().split():
        raise unittest.SkipTest("this process's cgroup hands no controllers down")
    made = {}
    try:
        for point, parent in own.items():
            group = parent / f"stockade-test-{os.getpid()}"
            group.mkdir()
            made[point] = group
            for name in ("cpuset.cpus", "cpuset.mems"):
                if (group / name).exists() and not (group / "cgroup.controllers").exists():
                    (group / name).write_text((parent / name).read_text())
    except OSError as error:
        for group in made.values():
            remove_cgroup(group)
        raise unittest.SkipTest(f"cannot make cgroups: {error}") from None
    if not made:
        raise unittest.SkipTest("no cgroups are mounted")
    return made


def enter_cgroups(groups):
    for group in groups.values():
        (group / ("tasks" if (group / "tasks").exists() else "cgroup.procs")).write_text("0")
    check(libc.unshare(CLONE_NEWCGROUP), "unshare")
    links = {link: link.readlink() for link in CGROUPS.iterdir() if link.is_symlink()}
    places = {point: Path("/run/cgroups", str(index)) for index, point in enumerate(groups)}
    for point, place in places.items():
        place.mkdir(parents=True)
        namespace.mount(groups[point], str(place), MS_BIND)
    check(libc.umount2(b"/sys", MNT_DETACH), "unmount /sys")
    mount("sysfs", "/sys")
    if CGROUPS not in places:
        mount("tmpfs", CGROUPS, "mode=755")
    for point, place in places.items():
        point.mkdir(exist_ok=True)
        namespace.mount(place, str(point), MS_MOVE)
    for link, target in links.items():
        link.symlink_to(target)
    if CGROUPS in places:  # In v2, only a group without members can hand controllers down.
        (CGROUPS / "tests").mkdir()
        (CGROUPS / "tests/cgroup.procs").write_text("0")
        names = (CGROUPS / "cgroup.controllers").read_text().split()
        (CGROUPS / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in names))


def make_files_private():
    mount("proc", "/proc")
    for directory in PRIVATE:
        mount(
            "tmpfs", directory, "mode=1777" if directory in ("/var/tmp", "/dev/shm") else "mode=755"
        )
    for name in ("upper", "work"):
        Path("/run/etc", name).mkdir(parents=True, mode=0o755)
    mount("overlay", "/etc", "lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work")
    Path("/etc/resolv.conf").unlink(missing_ok=True)
    Path("/etc/resolv.conf").write_text("nameserver 127.0.0.1\n")
    Path("/etc/hosts").write_text("127.0.0.1 localhost\n")


def exit_status(status):
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def be_init(groups):
    """Runs as pid 1. Returns only in the child that goes on with the tests."""
    try:
        libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        check(libc.unshare(CLONE_NEWIPC | CLONE_NEWUTS), "unshare")
        namespace.enter()
        make_files_private()
        enter_cgroups(groups)
        namespace.mount("none", "/", MS_REC | MS_SHARED)  # but no longer with the host
        tests = os.fork()
        if tests == 0:
            return
        while (ended := os.wait())[0] != tests:
            continue
        os._exit(exit_status(ended[1]))
    except Exception:
        traceback.print_exc()
        os._exit(1)


@functools.cache
def enter():
    """The first process stays outside, to remove the cgroups, and exits as the tests do."""
    if not IS_ROOT:
        raise unittest.SkipTest("the container lab needs root")
    if not shutil.which("busybox", path=PATH):
        raise unittest.SkipTest("not installed: busybox")
    probe = ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", "true"]
    if subprocess.run(probe, check=False, capture_output=True).returncode:
        raise unittest.SkipTest("cannot make namespaces")
    runtime()
    groups = make_cgroups()
    sys.stdout.flush()
    sys.stderr.flush()
    check(libc.unshare(CLONE_NEWPID), "unshare")
    init = os.fork()
    if init == 0:
        os.umask(0o022)
        be_init(groups)
        return
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: os.kill(init, signal.SIGKILL))
    status = os.waitpid(init, 0)[1]
    for group in groups.values():
        remove_cgroup(group)
    os._exit(exit_status(status))


def stockade_oci():
    return str([staged(name) for name in PROGRAMS][0])


def runtime():
    """The program under test."""
    return shutil.which(OTHER_RUNTIME, path=PATH) if OTHER_RUNTIME else stockade_oci()


only_stockade = unittest.skipIf(OTHER_RUNTIME, "this is Stockade's own behaviour")


def run(*command, **settings):
    """Runs a host command to its end. Keywords are those of subprocess.run."""
    if "input" not in settings:
        settings.setdefault("stdin", subprocess.DEVNULL)
    settings = {"env": {"PATH": PATH}, "timeout": TIMEOUT, "text": True, "cwd": SCRATCH, **settings}
    if "stdout" not in settings:
        settings["capture_output"] = True
    return subprocess.run(list(map(str, command)), check=False, **settings)


def succeed(result):
    """The output of a command that must have succeeded."""
    if result.returncode:
        raise AssertionError(
            f"{result.args}: {result.returncode}\n{result.stdout}\n{result.stderr}"
        )
    return result.stdout


def wait_for(condition, what):
    return wait_until(condition, what, timeout=PATIENCE)


def live_processes():
    """{pid: name} of all in the lab that have not ended."""
    facts = {int(entry): process_facts(entry) for entry in os.listdir("/proc") if entry.isdigit()}
    return {pid: name for pid, (name, state, _) in facts.items() if state not in (None, "Z", "X")}


def cgroup_directories():
    return {directory for directory, _, _ in os.walk(CGROUPS)}


def mount_points():
    return sorted(line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines())


@functools.cache
def busybox_tree():
    """A root tree with busybox, the users root and app (1000), and a file of app's. Read-only."""
    tree = SCRATCH / "busybox"
    for name in ("bin", "etc", "root", "tmp", "home/app"):
        (tree / name).mkdir(parents=True)
    (tree / "tmp").chmod(0o1777)
    shutil.copy(shutil.which("busybox", path=PATH), tree / "bin/busybox")
    for name in set(succeed(run("busybox", "--list")).split()) - {"busybox"}:
        (tree / "bin" / name).symlink_to("busybox")
    (tree / "etc/passwd").write_text(
        "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n"
    )
    (tree / "etc/group").write_text("root:x:0:\napp:x:1000:\n")
    (tree / "home/app/private").write_text("app's\n")
    (tree / "home/app/private").chmod(0o600)
    for name in ("home/app", "home/app/private"):
        os.chown(tree / name, 1000, 1000)
    return tree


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
        return list(map(str, [self.program, "--root", self.states, *self.flags, *words]))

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
