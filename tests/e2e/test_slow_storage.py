"""The kills of test_storage_crashes.py at many more points, and a test that needs room."""

import contextlib
import os
import subprocess

import test_storage_crashes
from named import PATIENCE
from storing import StorageTest


class ManyKills(test_storage_crashes.Kills):
    rounds = 15


class EveryClientKill(test_storage_crashes.ClientKills):
    # Every call with which a client changes the state directory or asks the supervisor.
    steps = ("mkdirat", "mknodat", "symlink", "symlinkat", "rename", "unlink", "rmdir", "sendmsg")


class Backstop(StorageTest):
    def test_the_supervisor_ends_a_sandbox_whose_store_grows_far_past_the_limit(self):
        # The host writes here in place of a sentry that no longer keeps the limit.
        busy = self.start("--name", "box", "--disk", "1m", "sh", "-c", "echo; while :; do :; done")
        busy.stdout.readline()
        for number in range(40):
            with open(self.generation() / f"draft-{number}", "wb") as file:
                os.posix_fallocate(file.fileno(), 0, 40 << 20)
            with contextlib.suppress(subprocess.TimeoutExpired):
                busy.wait(0.2)
                break
        self.assertEqual(busy.wait(PATIENCE), 124)
        self.assertIn("--disk", busy.stderr.read())
