"""What the tests of the table in docs/limits.md share.

Each goes past a limit under caps on memory and CPU time. It names the row by the words that begin
it, with the numbers that the row must state.
"""

import contextlib
import functools
import os
import re
import resource
import signal
import textwrap
import unittest

from harness import IS_SANITIZED, REPOSITORY, stockade
from storing import StorageTest

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PATIENCE = 1500

PRELUDE = """
import ctypes, errno, fcntl, mmap, os, resource, select, signal, socket, struct, sys, time
libc = ctypes.CDLL(None, use_errno=True)
resource.setrlimit(resource.RLIMIT_NOFILE, (100_000, 100_000))
os.chdir("/tmp")
kept = []

def call(number, *words):
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in words)
    if libc.syscall(number, *words) == -1:
        raise OSError(ctypes.get_errno(), "")

def attempt(step, values):
    for n in values:
        try:
            step(n)
        except OSError as error:
            return print(n, errno.errorcode[error.errno])
    print("no refusal")

def sysctl(name, value=None):
    with open("/proc/sys/" + name.replace(".", "/"), "r" if value is None else "w") as file:
        return file.read().split() if value is None else file.write(str(value))

def child(work):
    pid = os.fork()
    if pid == 0:
        try:
            os._exit(work() or 0)
        except OSError as error:
            os._exit(error.errno)
    return pid

def status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

def until(condition):
    while not condition():
        time.sleep(0.001)

def pause():
    print("paused", flush=True)
    input()
"""


def up_to(limit):
    """One more each time."""
    return range(1, limit + 2)


def around(limit):
    return range(limit, limit + 2)


def each(flag, count, form):
    return [word for number in range(count) for word in (flag, form.format(number))]


def caps(memory=256 * MIB, seconds=30):
    """Goes before a command that runs no guest."""
    return "prlimit", f"--cpu={seconds}", *(() if IS_SANITIZED else (f"--data={memory}",))


def guest_caps(memory=256 * MIB):
    return "--cpu-time", "60s", *(() if IS_SANITIZED else ("--memory", memory))


@functools.cache
def table():
    """(what, limit, tests) for each row."""
    text = (REPOSITORY / "docs/limits.md").read_text().partition("## Fixed limits")[2]
    rows = [line[1:-1].split("|") for line in text.splitlines() if line.startswith("|")][2:]
    return [(row[1].strip(), row[2].strip(), row[4].strip().split(", ")) for row in rows]


def assert_documented(test, words, *numbers):
    rows = [row for row in table() if row[0].startswith(words)]
    test.assertEqual(len(rows), 1, f"rows for {words}")
    for number in numbers:
        test.assertRegex(rows[0][1], rf"(?<!\d)(?<!\d,){re.escape(number)}(?!,?\d)")
    test.assertIn(type(test).__module__.removeprefix("test_"), rows[0][2], words)


def row(words, *numbers):
    """Marks a test of that row."""

    def mark(method):
        @functools.wraps(method)
        def checked(self):
            method(self)
            assert_documented(self, words, *numbers)

        return checked

    return mark


def sanitized_too(method):
    """Marks a test that is worth its time in a sanitizer build, with no cap on memory there."""
    method.is_sanitized_too = True
    return method


class CappedTest(unittest.TestCase):
    """The only kind of end-to-end test that the table may name."""

    def setUp(self):
        if IS_SANITIZED and not hasattr(getattr(self, self._testMethodName), "is_sanitized_too"):
            self.skipTest("in a sanitizer build, shadow memory is past the caps on memory")
        super().setUp()


class BoundsTest(CappedTest, StorageTest):
    def guest_words(self, program, *options, memory=256 * MIB):
        """The arguments of `run` for a Python program of the guest's root, after PRELUDE."""
        text = PRELUDE + textwrap.dedent(program)
        return "-q", *guest_caps(memory), "-u", 0, *options, "python3", "-Sc", text

    def guest(self, *arguments, **keywords):
        """The words that such a program prints."""
        result = self.sandbox(*self.guest_words(*arguments, **keywords), timeout=PATIENCE)
        return " ".join(self.succeed(result).split())

    def start_guest(self, *arguments, **keywords):
        """Returns once the program has called `pause`."""
        words = self.guest_words(*arguments, **keywords)
        process = self.start_native(*self.command("--timeout", PATIENCE, *words))
        self.await_pause(process)
        return process

    def await_pause(self, process):
        line = process.stdout.readline()
        self.assertEqual(line, "paused\n", line or process.stderr.read())

    def resume(self, process):
        process.stdin.write("\n")
        process.stdin.flush()

    def finish(self, process):
        """Resumes it, and returns the words that it prints."""
        self.resume(process)
        output = process.stdout.read()
        self.assertEqual(process.wait(), 0, output + process.stderr.read())
        return " ".join(output.split())

    def suspend(self, pid):
        """Until the test ends, or what this returns is called."""
        pidfd = os.pidfd_open(pid)

        def proceed():
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(pidfd, signal.SIGCONT)

        self.addCleanup(os.close, pidfd)
        self.addCleanup(proceed)
        signal.pidfd_send_signal(pidfd, signal.SIGSTOP)
        return proceed

    def need_descriptors(self, count):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        if hard < count:
            self.skipTest(f"the hard limit on open files is below {count}")
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    def boot(self, *options, name="box", memory=256 * MIB):
        super().boot(*guest_caps(memory), *options, name=name)

    def capped(self, *arguments, **other_caps):
        return self.native(*caps(**other_caps), stockade(), *arguments, timeout=PATIENCE)

    def assert_fails(self, result, pattern):
        self.assertEqual(result.returncode, 125, result.stderr)
        self.assertRegex(result.stderr, pattern)

    def assert_calls_are_refused(self, calls, helpers=""):
        """Each is the row, its number, a call for `n`, the values of `n`, and the error that only
        the last gives."""
        host = f"{self.mkdir(self.root / 'host')}:/host"
        for words, number, step, values, error in calls:
            with self.subTest(words):
                program = f"{helpers}\ndef step(n):\n    {step}\nattempt(step, {values!r})"
                self.assertEqual(self.guest(program, "-v", host), f"{values[-1]} {error}")
                assert_documented(self, words, number)
