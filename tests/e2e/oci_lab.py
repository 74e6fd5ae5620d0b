"""A small machine of its own for container runtimes and engines.

`enter` moves the test process, for good, into new mount, pid, network, IPC, UTS and cgroup
namespaces. There is no route out; /etc, /run and most of /var are private; and the only cgroups in
sight are below a fresh one under the test's own. When the process ends, all of it goes.

STOCKADE_TEST_RUNTIME=runc runs the same tests on runc, which checks the tests themselves.
"""

import functools
import os
import shutil
import signal
import subprocess
import sys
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
PR_SET_PDEATHSIG = 1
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
