"""How a sandbox ends, what it survives, and the signals that it is sent."""

import os
import signal
import subprocess
import time
from pathlib import Path

from harness import (
    SandboxTest,
    both_platforms,
    descendants,
    not_sanitized,
    pid_of,
    process_state,
    wait_until,
)

BUSY_FAMILY = "sleep 100 & (trap '' TERM HUP; while :; do :; done) & echo ready; read"

# Periodic timers that nobody reads, and CPU timers, must not tick either.
ARM_TIMERS_AND_WAIT = """
import ctypes, resource, signal, struct, sys
resource.setrlimit(resource.RLIMIT_CPU, (1000, 1000))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM, signal.SIGPROF])
libc = ctypes.CDLL(None)
every_nanosecond = struct.pack("4q", 0, 1, 0, 1)
assert libc.timerfd_settime(libc.timerfd_create(1, 0), 0, every_nanosecond, None) == 0
signal.setitimer(signal.ITIMER_REAL, 1e-6, 1e-6)
signal.setitimer(signal.ITIMER_PROF, 0.05)
print("ready", flush=True)
sys.stdin.read()
"""

REPORT_SIGNALS = """
import signal, sys
wanted = {signal.Signals[name] for name in sys.argv[1:]}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(signal.Signals(number).name, flush=True)
print(len(signal.sigpending()))
sys.exit(9)
"""


class Family(SandboxTest):
    def start_family(self, *options):
        """A sandbox with children in it, and all of its host processes."""
        sandbox = self.start(*options, "bash", "-c", BUSY_FAMILY)
        self.assertEqual(sandbox.stdout.readline(), "ready\n")
        family = descendants(sandbox.pid)
        self.assertGreaterEqual(len(family), 5)
        return sandbox, family

    def assert_gone(self, family):
        self.assertEqual({pid: family[pid] for pid in family if process_state(pid)}, {})

    def assert_dies(self, family):
        """Reaping orphans is the job of the machine's init."""
        wait_until(lambda: all(process_state(pid) in (None, "Z") for pid in family), family)


@both_platforms
class Endings(Family):
    def test_the_sandbox_ends_with_its_command(self):
        sandbox, family = self.start_family()
        sandbox.communicate("\n")
        self.assertEqual(sandbox.returncode, 0)
        self.assert_gone(family)

    def test_killing_the_sentry_or_the_gofer_ends_the_rest_and_says_so(self):
        for part in ("sentry", "gofer"):
            with self.subTest(part):
                sandbox, family = self.start_family()
                os.kill(pid_of(part, sandbox.pid), signal.SIGKILL)
                self.assertEqual(sandbox.wait(), 125)
                self.assertIn(f"the {part} was killed by signal 9", sandbox.stderr.read())
                self.assert_gone(family)

    def test_killing_the_supervisor_leaves_nothing(self):
        self.env["TMPDIR"] = str(self.home)
        mounts = Path("/proc/self/mountinfo").read_text()
        sandbox, family = self.start_family("--write", ".")
        sandbox.kill()
        self.assert_dies(family)
        self.assertEqual(Path("/proc/self/mountinfo").read_text(), mounts)
        self.assertEqual(sorted(self.root.rglob("*")), [self.home, self.project])

    @not_sanitized("it is the sanitizer that reports crashes")
    def test_a_crash_of_the_sentry_is_reported_with_a_backtrace(self):
        sandbox, family = self.start_family()
        os.kill(pid_of("sentry", sandbox.pid), signal.SIGABRT)
        self.assertEqual(sandbox.wait(), 125)
        report = sandbox.stderr.read()
        self.assertIn("the sentry crashed: SIGABRT", report)
        self.assertRegex(report, r"#1 \S+ 0x")
        self.assert_gone(family)

    def test_the_time_limit_ends_a_guest_that_resists(self):
        result = self.sandbox("--timeout", "300ms", "sh", "-c", "trap '' TERM; while :; do :; done")
        self.assertEqual(result.returncode, 124)
        self.assertIn("time limit of 300ms", result.stderr)

    def test_a_guest_that_stops_itself_does_not_stop_the_clock(self):
        result = self.sandbox("--timeout", "300ms", "sh", "-c", "kill -STOP $$")
        self.assertEqual(result.returncode, 124)

    def test_the_time_limit_holds_while_nobody_reads_the_output(self):
        for options in ((), ("-t",)):
            self.assertEqual(self.start("--timeout", "500ms", *options, "yes").wait(20), 124)

    def test_an_idle_sandbox_does_not_wake(self):
        sandbox = self.start("python3", "-c", ARM_TIMERS_AND_WAIT)
        self.assertEqual(sandbox.stdout.readline(), "ready\n")

        def switches():
            pids = [sandbox.pid, *descendants(sandbox.pid)]
            files = [file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/status")]
            return [
                line for file in files for line in file.read_text().split("\n") if "ctxt" in line
            ]

        def is_still():
            before = switches()
            time.sleep(0.5)
            return switches() == before

        wait_until(is_still, "half a second without a context switch")


@both_platforms
class Signals(SandboxTest):
    def test_a_signal_that_the_guest_handles_arrives_once(self):
        names = ["SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGWINCH"]
        sandbox = self.start("python3", "-c", REPORT_SIGNALS, "SIGTERM", *names)
        self.assertEqual(sandbox.stdout.readline(), "ready\n")
        for name in names:
            os.killpg(sandbox.pid, signal.Signals[name])
            self.assertEqual(sandbox.stdout.readline(), f"{name}\n")
        sandbox.terminate()
        self.assertEqual((sandbox.stdout.read(), sandbox.wait()), ("0\n", 9))

    def test_a_signal_that_it_does_not_handle_gives_the_status(self):
        for number in (signal.SIGINT, signal.SIGTERM):
            sandbox = self.start("sh", "-c", "echo ready; exec sleep 100")
            sandbox.stdout.readline()
            sandbox.send_signal(number)
            self.assertEqual(sandbox.wait(), 128 + number)

    def test_a_signal_that_was_ignored_stays_ignored(self):
        command = self.command("sh", "-c", "kill -HUP $$; echo alive")
        self.assertEqual(self.succeed(self.native("nohup", *command)), "alive\n")

    def test_a_closed_pipe_ends_the_writer(self):
        sandbox = self.start("yes", stdin=subprocess.DEVNULL)
        sandbox.stdout.readline()
        sandbox.stdout.close()
        self.assertEqual(sandbox.wait(), 128 + signal.SIGPIPE)


@both_platforms
class BadGuests(SandboxTest):
    def test_bad_calls_fail_and_the_sentry_goes_on(self):
        program = """
import ctypes, errno, os
libc = ctypes.CDLL(None, use_errno=True)
def error(*words):
    assert libc.syscall(*map(ctypes.c_long, words)) == -1
    return errno.errorcode[ctypes.get_errno()]
def exec_error(content):
    with open(os.open("program", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o755), "wb") as file:
        file.write(content)
    try:
        os.execv("program", ["program"])
    except OSError as failure:
        return errno.errorcode[failure.errno]
elf = open("/bin/true", "rb").read()
print(error(2, 8, 0), error(1, os.pipe()[1], 8, 1), error(63, -4096), error(999), error(1 << 20))
print(exec_error(elf[:40]), exec_error(elf[:100]), exec_error(elf[:18] + b"\\xb7" + elf[19:]))
"""
        expected = "EFAULT EFAULT EFAULT ENOSYS ENOSYS\nENOEXEC ENOEXEC ENOEXEC\n"
        self.assertEqual(self.python(program), expected)
