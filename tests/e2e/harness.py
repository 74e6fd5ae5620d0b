"""Runs Stockade as an ordinary user would.

Each test gets an empty home and an empty project of its own. When the suite is started as root,
commands run under an unprivileged uid, from a copy of the build that this uid can reach.
STOCKADE_BUILD names the build directory; the default is build/ in the checkout.
"""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from probe import Board

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STOCKADE_BUILD", REPOSITORY / "build"))
PARTS = ("sentry", "gofer", "egress", "stub", "review")
PROGRAMS = ("stockade", *(f"stockade-{part}" for part in PARTS))
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CGROUPS = Path("/sys/fs/cgroup")

IS_ROOT = os.geteuid() == 0
UID = 4242 if IS_ROOT else os.geteuid()
GID = 4242 if IS_ROOT else os.getegid()
AS_USER = {"user": UID, "group": GID, "extra_groups": []} if IS_ROOT else {}

VERSION = subprocess.run([BUILD / "stockade", "--version"], capture_output=True, check=True).stdout
IS_SANITIZED = b"sanitizer" in VERSION
SLOWDOWN = 3 if IS_SANITIZED else 1
TIMEOUT = 60 * SLOWDOWN


def remove_tree(path):
    subprocess.run(["chmod", "-R", "u+rwx", path], check=False, capture_output=True)
    shutil.rmtree(path)


@functools.cache
def staging_directory():
    directory = Path(tempfile.mkdtemp(prefix="stockade-bin-")).resolve()
    directory.chmod(0o755)
    atexit.register(remove_tree, directory)
    return directory


@functools.cache
def board():
    """Where the staged programs of a sanitizer build leave their reports."""
    made = Board(staging_directory())
    atexit.register(exit_if_reported, made)
    return made


def exit_if_reported(board):
    """For a report that came outside any test, such as from the end of a shared sandbox."""
    if report := board.take_report():
        print(report, file=sys.stderr, flush=True)
        remove_tree(staging_directory())
        os._exit(1)


def fail_if_reported():
    if report := board().take_report():
        raise AssertionError(f"a sanitizer reported:\n{report}")


def not_sanitized(reason):
    """Skips a test that can mean nothing in a sanitizer build."""
    return unittest.skipIf(IS_SANITIZED, f"in a sanitizer build, {reason}")


@functools.cache
def staged(name):
    """A copy of a built program, named from the build directory, that the test's user can run."""
    copy = board().path.parent / Path(name).name
    shutil.copyfile(BUILD / name, copy)
    copy.chmod(0o755)
    return copy


def stockade():
    return [staged(name) for name in PROGRAMS][0]


def needs(*commands):
    """Skips a test unless each command is installed system-wide."""
    missing = [command for command in commands if not shutil.which(command, path=PATH)]
    return unittest.skipIf(missing, f"not installed: {', '.join(missing)}")


def both_platforms(test_class):
    """Adds a twin of the class, named ...OnPtrace, that runs on the ptrace platform."""
    name = f"{test_class.__name__}OnPtrace"
    twin = type(name, (test_class,), {"platform": "ptrace", "__module__": test_class.__module__})
    setattr(sys.modules[test_class.__module__], name, twin)
    return test_class


def wait_until(condition, what, timeout=20 * SLOWDOWN):
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what() if callable(what) else what}")
        time.sleep(0.01)
    return result


def process_facts(pid):
    """The name, state letter and parent of a host process; or three Nones, if it is gone."""
    try:
        head, _, tail = Path(f"/proc/{pid}/stat").read_text().rpartition(")")
    except (FileNotFoundError, ProcessLookupError):
        return None, None, None
    state, parent, *_ = tail.split()
    return head.partition("(")[2], state, int(parent)


def process_state(pid):
    """The letter that ps shows, or None if the process is gone."""
    return process_facts(pid)[1]


def descendants(pid):
    """The host processes below `pid`, as {pid: name}."""
    # The `children` files would be quicker, but they skip entries when a sibling exits.
    facts = {int(entry): process_facts(entry) for entry in os.listdir("/proc") if entry.isdigit()}
    found, parents = {}, {pid}
    while parents:
        parents = {child for child, (_, _, parent) in facts.items() if parent in parents}
        found.update((child, facts[child][0]) for child in parents)
    return found


def pid_of(part, supervisor):
    """The host process of the "sentry", the "gofer" or "egress" of a running sandbox."""
    return next(pid for pid, name in descendants(supervisor).items() if name == f"stockade-{part}")


def own_cgroups():
    """{mount point: the directory of this process's cgroup there}"""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    found = {}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        root, point, kind, options = fields[3], Path(fields[4]), fields[-3], fields[-1].split(",")
        for _, names, path in lines:
            matches = names.split(",")[0] in options if kind == "cgroup" else not names
            if kind in ("cgroup", "cgroup2") and matches and point.is_relative_to(CGROUPS):
                found[point] = point / os.path.relpath(path, root)
    return found


class WatchedTest(unittest.TestCase):
    """Fails if a sanitizer reports anything meanwhile, whatever the test expected."""

    def run(self, result=None):
        self.addCleanup(fail_if_reported)
        return super().run(result)


class SandboxTest(WatchedTest):
    """`root` holds `home` and `project`; commands start in `project`, with `env`."""

    platform = "seccomp"
    maxDiff = 4000

    def setUp(self):
        self.root = Path(tempfile.mkdtemp(prefix="stockade-test-")).resolve()
        self.addCleanup(remove_tree, self.root)
        self.root.chmod(0o755)
        os.chown(self.root, UID, GID)
        self.home = self.mkdir(self.root / "home")
        self.project = self.mkdir(self.root / "project")
        self.env = {"PATH": PATH, "HOME": str(self.home), "USER": "tester", "LANG": "C.UTF-8"}

    def mkdir(self, path):
        """Makes a directory of the user's, with its parents. A relative path is in the project."""
        path = path if Path(path).is_absolute() else self.project / path
        path = Path(path)
        if not path.exists():
            self.mkdir(path.parent)
            path.mkdir()
            path.chmod(0o755)
            os.chown(path, UID, GID)
        return path

    def write(self, path, content, mode=0o644):
        """Makes a file of the user's, with its parents. A relative path is in the project."""
        path = self.project / path
        self.mkdir(path.parent)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.chown(path, UID, GID)
        path.chmod(mode)
        return path

    def settings(self, overrides):
        defaults = {"cwd": self.project, "env": self.env, "umask": 0o022, "text": True, **AS_USER}
        defaults.update(stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)
        return {**defaults, **overrides}

    def native(self, *command, **overrides):
        """Runs a host command as the user. Keywords are those of subprocess.run."""
        if "input" not in overrides:
            overrides.setdefault("stdin", subprocess.DEVNULL)
        overrides.setdefault("timeout", TIMEOUT)
        return subprocess.run(list(map(str, command)), check=False, **self.settings(overrides))

    def start_native(self, *command, **overrides):
        """As `native`, but returns a Popen, with a pipe for its input, that ends with the test."""
        overrides.setdefault("stdin", subprocess.PIPE)
        process = subprocess.Popen(list(map(str, command)), **self.settings(overrides))
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def command(self, *arguments):
        return [str(stockade()), "run", "--platform", self.platform, *map(str, arguments)]

    def sandbox(self, *arguments, **overrides):
        """`stockade run ARGUMENTS`, to its end."""
        return self.native(*self.command(*arguments), **overrides)

    def start(self, *arguments, **overrides):
        """`stockade run ARGUMENTS`, as a Popen. A time limit keeps reads from it from hanging."""
        return self.start_native(*self.command("--timeout", TIMEOUT, *arguments), **overrides)

    def cli(self, *arguments, **overrides):
        """`stockade ARGUMENTS`, to its end. `ok` gives the output of one that must succeed."""
        return self.native(stockade(), *arguments, **overrides)

    def ok(self, *arguments, **overrides):
        return self.succeed(self.cli(*arguments, **overrides))

    def succeed(self, result):
        """The output of a command that must have succeeded."""
        self.assertEqual(result.returncode, 0, f"{result.stdout}\n{result.stderr}")
        return result.stdout

    def sh(self, script, *options, **overrides):
        """The output of a bash script that must succeed in the sandbox, under `set -e`."""
        return self.succeed(self.sandbox("-q", *options, "bash", "-ec", script, **overrides))

    def python(self, program, *options, **overrides):
        """The output of a Python program that must succeed in the sandbox."""
        return self.succeed(self.sandbox("-q", *options, "python3", "-c", program, **overrides))

    def assert_same_as_native(self, *command, status=0, **overrides):
        """Compares output, errors and status. The sandbox goes first, as it changes nothing."""
        inside = self.sandbox("-q", "--", *command, **overrides)
        outside = self.native(*command, **overrides)
        self.assertEqual(outside.returncode, status, outside.stderr)
        self.assertEqual(inside.stderr, outside.stderr)
        self.assertEqual(inside.stdout, outside.stdout)
        self.assertEqual(inside.returncode, status)
        return inside.stdout
