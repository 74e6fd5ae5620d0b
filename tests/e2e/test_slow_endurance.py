"""Many sandboxes, and long mixed work in one, leave nothing behind and grow nothing.

ENDURANCE_RUNS (10,000), ENDURANCE_AT_ONCE (200), ENDURANCE_SECONDS (1,200) and ENDURANCE_CPUS (1)
set the sizes. ENDURANCE_STRESSORS names others of stress-ng's, which
`scripts/install-packages slow` installs.
"""

import contextlib
import ctypes
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from harness import IS_ROOT, TIMEOUT, UID, descendants, needs, own_cgroups, stockade, wait_until
from named import NamedTest

PR_SET_CHILD_SUBREAPER = 36
PATIENCE = 300
LIMITS = ("--memory", "256m", "--cpus", "1", "--pids-limit", 100)
STRESSORS = {
    "file": """access chdir chmod copy-file dentry dir dirdeep dirmany dnotify dup fallocate fcntl
        filename flock fstat getdent hdd inotify iomix lease link lockf lockofd mknod open
        readahead rename seek sendfile symlink sync-file touch utime xattr""",
    "process": """daemon exit-group fork futex kill mq msg pidfd pthread sem sem-sysv session spawn
        vfork wait zombie""",
    "signal": """alarm itimer sigabrt sigchld sigfd sigfpe sigio signal signest sigpending sigpipe
        sigq sigrt sigsegv sigsuspend sigtrap timer timerfd""",
    "memory": """brk fault madvise malloc memfd mincore mmap mmapaddr mmapfixed mprotect mremap
        msync shm shm-sysv stackmmap tmpfs vm vm-rw""",
    "socket": """epoll eventfd fifo pipe poll sock sockabuse sockfd sockmany sockpair splice tee
        udp""",
}
SIZES = """--copy-file-bytes 128m --dirmany-bytes 4k --fallocate-bytes 16m --hdd-bytes 16m
    --iomix-bytes 16m --malloc-max 1024 --memfd-bytes 16m --memfd-fds 16 --mmap-bytes 16m
    --mremap-bytes 16m --msync-bytes 16m --pthread-max 32 --readahead-bytes 16m --seek-size 16m
    --sync-file-bytes 16m --timerfd-fds 64 --vm-bytes 32m --zombie-max 64"""


def size(name, default):
    return type(default)(os.getenv(f"ENDURANCE_{name}", default))


def empty_cgroups():
    """Those with members belong to other sandboxes on this host, or show as leaked processes."""
    found = set()
    for group in (group for own in own_cgroups().values() for group in own.glob("stockade-run-*")):
        with contextlib.suppress(OSError):
            if not (group / "cgroup.procs").read_text():
                found.add(group)
    return found


def shared_memory():
    """The user's named POSIX objects and System V objects."""
    found = set()
    for path in Path("/dev/shm").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if path.lstat().st_uid == UID and not path.is_dir():  # That is somebody's TMPDIR.
                found.add(path)
    for table in Path("/proc/sysvipc").iterdir():
        heads, *rows = (line.split() for line in table.read_text().splitlines())
        found |= {(table, row[1]) for row in rows if int(row[heads.index("uid")]) == UID}
    return found


def held_by(pid):
    """KiB of private memory, and descriptors. Only root may count those of the trusted parts."""
    memory = int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    try:
        return memory, len(os.listdir(f"/proc/{pid}/fd"))
    except PermissionError:
        return memory, 0


class Endurance(NamedTest):
    def setUp(self):
        super().setUp()
        prctl = ctypes.CDLL(None).prctl
        self.assertEqual(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), 0)  # So no orphan escapes us.
        self.addCleanup(prctl, PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
        self.env["TMPDIR"] = str(self.mkdir(self.root / "tmp"))
        self.ok("run", "--name", "first", "true")  # This makes the state's own directories.
        self.ok("rm", "first")
        self.before = self.census()

    def census(self):
        mounts = Path("/proc/self/mountinfo").read_text().splitlines()
        ours = (str(self.root), str(stockade().parent))
        return {
            *descendants(os.getpid()).items(),
            *(line for line in mounts if any(path in line for path in ours)),
            *self.root.rglob("*"),
            *empty_cgroups(),
            *shared_memory(),
        }

    def assert_nothing_is_left(self, detached=()):
        """A `detached` supervisor is ours to reap; any other orphan stays, and counts."""
        for pid in detached:
            wait_until(lambda pid=pid: os.waitpid(pid, os.WNOHANG)[0], "a supervisor", PATIENCE)
        left = lambda: self.census() - self.before  # noqa: E731
        wait_until(lambda: not left(), lambda: f"the end of {left()}", TIMEOUT)

    def variant(self, number):
        """Options and settings: most runs are plain, and the others add one part each."""
        as_root = {"user": 0, "group": 0, "cwd": "/"} if IS_ROOT else {}  # Root gets cgroups.
        return {
            1: (("--platform", "ptrace"), {}),
            3: (LIMITS, {}),
            5: (("--no-project", *LIMITS), as_root),
            7: (("--allow", "unused.invalid", "--audit", "/dev/null"), {}),
        }.get(number % 10, ((), {}))

    def test_one_after_another(self):
        for number in range(size("RUNS", 10_000)):
            options, settings = self.variant(number)
            command = ("sh", "-c", f"echo {number} >/tmp/file; cat /tmp/file")
            self.assertEqual(self.ok("run", "-q", *options, *command, **settings), f"{number}\n")
        self.assert_nothing_is_left()

    def test_many_at_once(self):
        sandboxes = []
        for number in range(size("AT_ONCE", 200)):
            options, settings = self.variant(number)
            command = ("run", "-q", "--timeout", PATIENCE, *options, "sh", "-c", "cat | cat")
            sandboxes.append(self.start_native(stockade(), *command, **settings))
        for number, sandbox in enumerate(sandboxes):
            print(number, file=sandbox.stdin, flush=True)
        for number, sandbox in enumerate(sandboxes):
            self.assertEqual(sandbox.stdout.readline(), f"{number}\n")
        for sandbox in sandboxes:
            self.assertEqual(sandbox.communicate(timeout=PATIENCE), ("", ""))
            self.assertEqual(sandbox.returncode, 0)
        self.assert_nothing_is_left()

    def stress(self, names, directory):
        """Runs the stressors side by side for a second, and removes what they leave."""
        words = [word for name in names for word in (f"--{name}", 1)]
        command = (
            "stress-ng",
            "--verify",
            "--timeout",
            1,
            "--temp-path",
            directory,
            *SIZES.split(),
            *words,
        )
        client = self.start_native(stockade(), "exec", "box", *command, stderr=subprocess.STDOUT)
        try:
            output, _ = client.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            self.fail(f"in {directory}, these do not end: {self.titles()}")
        with self.subTest(stressors=names, directory=directory):
            self.assertEqual(client.returncode, 0, output)
            self.assertNotRegex(output, "(?i)skip")
        self.eventually(self.titles, self.idle_titles)

    @needs("stress-ng")
    def test_mixed_work_in_one_sandbox(self):
        out = self.mkdir(self.root / "out")
        limits = (
            "--memory",
            "1g",
            "--disk",
            "512m",
            "--pids-limit",
            200,
            "--ulimit",
            "nofile=1024",
        )
        self.boot(
            *limits, "--cpus", size("CPUS", 1.0), "--write", out, "--tmpfs", "/scratch:size=32m"
        )
        self.idle_titles = self.titles()
        parts = {pid: name for pid, name in self.parts().items() if "stub" not in name}
        kinds = [
            kind.split() for kind in size("STRESSORS", ",".join(STRESSORS.values())).split(",")
        ]
        places = ("/scratch", "/tmp", self.project, out)
        deadline, samples = time.monotonic() + size("SECONDS", 1200), []
        while time.monotonic() < deadline:
            turn = len(samples)
            # Each pass through the longest list moves on to another filesystem.
            place = places[(turn + turn // max(map(len, kinds))) % len(places)]
            self.stress([kind[turn % len(kind)] for kind in kinds], place)
            samples.append({name: held_by(pid) for pid, name in parts.items()})
            samples[-1]["processes"] = (0, len(descendants(min(parts, key=parts.get))))
        self.assert_levels_off(samples)
        self.ok("rm", "box")
        self.before |= {out}
        self.assert_nothing_is_left([pid for pid, name in parts.items() if name == "stockade"])

    def assert_levels_off(self, samples):
        """Caches fill and empty, so it compares the least of the second and of the last quarter."""
        quarter = max(len(samples) // 4, 1)
        print(f"{len(samples)} rounds", file=sys.stderr)
        for name in samples[0]:
            early, late = (
                [min(column) for column in zip(*(sample[name] for sample in part), strict=True)]
                for part in (samples[quarter : 2 * quarter] or samples, samples[-quarter:])
            )
            print(f"{name}: KiB and count {early}, then {late}", file=sys.stderr)
            with self.subTest(name):
                self.assertLess(late[0], early[0] * 1.25 + 8192)
                self.assertLess(late[1], early[1] * 1.25 + 64)
