"""How long Stockade waits for a part, a peer or a guest that is stuck; see bounds.py.

A busy host can only make a wait longer, so each test checks that it ends, and not too soon.
"""

import contextlib
import fcntl
import os
import shutil
import time

from bounds import PATIENCE, BoundsTest, caps, guest_caps, row
from harness import GID, PROGRAMS, UID, pid_of, staged, stockade


class Waits(BoundsTest):
    @contextlib.contextmanager
    def takes(self, seconds):
        start = time.monotonic()
        yield
        self.assertGreaterEqual(time.monotonic() - start, seconds)

    def start_without(self, part, *options):
        programs = self.mkdir(self.root / "bin")
        for name in PROGRAMS:
            source = "tests/silent_part" if name == f"stockade-{part}" else name
            shutil.copy(staged(source), programs / name)
        return self.native(
            *caps(), programs / "stockade", "start", *options, "box", timeout=PATIENCE
        )

    def boot_and_suspend_the_sentry(self):
        self.boot()
        self.inside("touch file")
        self.suspend(self.pid("sentry"))

    @row("getting ready", "60 s")
    def test_a_sentry_that_never_gets_ready(self):
        with self.takes(60):
            self.assert_fails(self.start_without("sentry"), "not ready within")

    @row("getting ready", "30 s")
    def test_an_egress_that_never_gets_ready(self):
        with self.takes(30):
            result = self.start_without("egress", "--allow", "a.invalid")
        self.assert_fails(result, "not ready within 30 seconds")

    @row("getting ready", "30 s")
    def test_an_update_that_egress_does_not_confirm(self):
        self.boot("--allow", "a.invalid")
        self.suspend(self.pid("egress"))
        with self.takes(30):
            self.assertEqual(self.capped("update", "--deny", "a.invalid", "box").returncode, 125)
        self.eventually(self.states, {"box": "stopped"})

    @row("waiting for files that", "1 s")
    def test_a_cache_that_is_in_use(self):
        self.boot("--cache", "shared:/cache")
        with self.takes(1):
            self.assert_fails(self.capped("run", "--cache", "shared:/cache", "true"), "in use")

    @row("waiting for files that", "30 s")
    def test_a_sandbox_whose_files_are_in_use(self):
        self.leave("touch file")
        fcntl.flock(self.enterContext((self.state / "sandboxes/box/writer").open()), fcntl.LOCK_EX)
        with self.takes(30):
            self.assert_fails(self.capped("start", "box"), "in use")

    @row("waiting for a sandbox that is busy", "90 s")
    def test_a_supervisor_that_does_not_answer(self):
        self.boot()
        self.suspend(self.pid())
        with self.takes(90):
            self.assert_fails(self.capped("ps", "box"), "answer")

    @row("waiting for a sandbox that is busy", "5 s")
    def test_a_listing_with_a_supervisor_that_does_not_answer(self):
        self.boot()
        self.suspend(self.pid())
        with self.takes(5):
            self.assertIn("box", self.succeed(self.capped("ls")))

    @row("time between SIGTERM", "5 s")
    def test_a_guest_that_ignores_a_stop(self):
        self.boot()
        client = self.attach("trap '' TERM; echo ready; read")
        with self.takes(5):
            self.succeed(self.capped("stop", "box"))
        self.assertNotEqual(client.wait(), 0)

    @row("time for the sentry to confirm", "30 s")
    def test_a_kill_that_is_not_confirmed(self):
        self.boot()
        command = self.detach("sleep 1000")
        self.suspend(self.pid("sentry"))
        with self.takes(29):
            self.capped("kill", "box", command)
            self.capped("wait", "box", command)
        self.eventually(self.states, {"box": "stopped"})

    @row("time to write the last changes", "60 s")
    def test_a_stop_that_never_finishes(self):
        self.boot_and_suspend_the_sentry()
        with self.takes(60):
            self.capped("stop", "box")
        self.assertEqual(self.states(), {"box": "stopped"})

    @row("time to write the last changes", "10 s")
    def test_a_limit_that_ends_a_stuck_sandbox(self):
        with self.takes(5 + 10):
            words = self.guest_words("pause()", "--name", "box", "--timeout", "5s")
            sandbox = self.start_native(*self.command(*words))
            self.await_pause(sandbox)
            self.suspend(pid_of("sentry", sandbox.pid))
            self.assertEqual(sandbox.wait(PATIENCE), 124)

    @row("time to write the last changes", "5 minutes")
    def test_a_snapshot_that_never_finishes(self):
        self.boot_and_suspend_the_sentry()
        with self.takes(300):
            self.assert_fails(self.capped("snapshot", "box", "tag"), "timed out")

    @row("a stub that ignores", "30 s")
    def test_a_stub_that_ignores_a_recall(self):
        tool = staged("tests/deaf_thread")
        words = ("-q", *guest_caps(), "--cpus", "0.05", "--read", tool, tool, "recall")
        self.assertGreaterEqual(int(self.succeed(self.sandbox(*words, timeout=PATIENCE))), 30_000)

    @row("an audit pipe", "10 s")
    def test_an_audit_pipe_that_is_not_read(self):
        pipe = self.root / "pipe"
        os.mkfifo(pipe)
        os.chown(pipe, UID, GID)
        self.addCleanup(os.close, os.open(pipe, os.O_RDONLY | os.O_NONBLOCK))
        script = "for i in $(seq 9); do /bin/true $(seq 4000); done; sleep 1000"
        words = ("run", *guest_caps(), "--audit", pipe, "sh", "-c", script)
        with self.takes(10):
            self.assert_fails(self.native(stockade(), *words, timeout=PATIENCE), "nobody reads it")
