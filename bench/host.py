"""The benchmark's own user and processes."""

import ctypes
import os
import pwd
import resource
import signal
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


class BenchError(Exception):
    """A failure that is told to the user in one line."""


def become_ordinary_user(name: str) -> None:
    """Root stays the saved uid, which exec drops, so only as_invoker can take it back."""
    if os.geteuid() != 0:
        return
    try:
        user = pwd.getpwnam(name)
    except KeyError:
        raise BenchError(f"there is no user {name!r}; name another with --user") from None
    os.setgroups([])
    os.setresgid(user.pw_gid, user.pw_gid, user.pw_gid)
    os.setresuid(user.pw_uid, user.pw_uid, 0)


@contextmanager
def as_invoker() -> Iterator[None]:
    """Acts as the user who started the benchmark."""
    _, effective, saved = os.getresuid()
    os.seteuid(saved)
    try:
        yield
    finally:
        os.seteuid(effective)


def adopt_orphans() -> None:
    """Keeps every process of a sandbox below this one, so that all are counted and ended."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise BenchError("cannot become a subreaper, so CPU time would be undercounted")


def children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            fields = Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()
            children.setdefault(int(fields[1]), []).append(int(name))
    return children


def descendants() -> list[int]:
    children = children_by_parent()
    found = list(children.get(os.getpid(), []))
    for pid in found:
        found.extend(children.get(pid, []))
    return found


def reap() -> tuple[int, int, float]:
    """Waits for any child, and returns its pid, its exit code and the CPU seconds that it took."""
    usage: resource.struct_rusage  # Imported now: after dropping root, Python may be out of reach.
    pid, status, usage = os.wait4(-1, 0)
    return pid, os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime


def end_children(spare: Collection[int] = ()) -> float:
    """Kills and reaps our children, then the orphans that they leave. Returns their CPU seconds."""
    cpu_seconds = 0.0
    while pids := set(children_by_parent().get(os.getpid(), [])).difference(spare):
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        # A sandbox's pid 1 is reaped only after the rest of its namespace, so take any order.
        while pids:
            pid, _, used = reap()
            cpu_seconds += used
            pids.discard(pid)
    return cpu_seconds


def spawn(command: list[str], output_fd: int) -> int:
    """Starts a command with no input or terminal, and both outputs on `output_fd`."""
    return os.posix_spawnp(
        command[0],
        command,
        os.environ,
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, output_fd, 1),
            (os.POSIX_SPAWN_DUP2, output_fd, 2),
        ],
        setsid=True,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
    )


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def expire(_signal: int, _frame: object) -> None:
        raise BenchError(f"not done after {seconds:g} s")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def describe() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((x.partition(":")[2].strip() for x in lines if x.startswith("model name")), "CPU")
    return f"{len(os.sched_getaffinity(0))} x {model}, Linux {os.uname().release}"
