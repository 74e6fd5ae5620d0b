"""Fails one allocation or host call in each run of a workload, and judges how the run ends."""

import shutil
import signal
import subprocess
import unittest

from harness import (
    IS_SANITIZED,
    SandboxTest,
    board,
    fail_if_reported,
    remove_tree,
    staged,
    stockade,
)
from probe import Order, name_frames
from servers import Echo, serve_during

PROGRAMS = ("stockade", "stockade-sentry", "stockade-gofer", "stockade-egress")
PATTERN = bytes(i % 251 for i in range(150000))  # as in tests/tools/workload.c
GUEST_GOT_AN_ERRNO, STOCKADE_FAILED, CANNOT_RUN, LIBC_FAILED = 10, 125, 126, 127


@unittest.skipUnless(IS_SANITIZED, "only a sanitizer build injects faults")
class FaultTest(SandboxTest):
    """The workload uses a tmpfs, a writable tree, a stored project, processes and the network."""

    skips_repeats = False

    def setUp(self):
        super().setUp()
        self.port = serve_during(self, Echo)
        self.workload = self.root / "workload"
        shutil.copy(staged("tests/workload"), self.workload)
        self.state, self.writable = self.root / "state", self.root / "writable"
        self.env["STOCKADE_HOME"] = str(self.state)
        self.fill(self.project)

    def fill(self, directory):
        self.write(directory / "small", PATTERN[:1000])
        self.write(directory / "large", PATTERN)

    def run_workload(self, storage, *arguments):
        return self.sandbox(
            *("-q", storage, "box", "--read", self.workload, "--write", self.writable),
            *(
                "--tmpfs",
                "/scratch",
                "--allow",
                f"localhost:{self.port}",
                self.workload,
                *arguments,
            ),
        )

    def run_with_fault(self, program, order, chosen):
        for directory in self.state, self.writable:
            if directory.exists():
                remove_tree(directory)
        self.fill(self.writable)
        stockade()
        board().give(order, program, chosen, self.skips_repeats)
        places = "/scratch", self.writable, self.project
        return self.run_workload("--name", "work", self.port, *places)

    def count_chances(self, program, order):
        self.assertEqual(self.succeed(self.run_with_fault(program, order, 0)), "done\n")
        self.assertGreater(board().chances(), 0)
        return board().chances()

    def judge(self, result):
        """Success with every file kept, an errno in the guest, or a message of Stockade's."""
        fail_if_reported()
        board().give(Order.NONE)
        if result.returncode == 0:
            self.assertEqual(result.stdout, "done\n")
            self.succeed(self.run_workload("--from", "kept", self.writable, self.project))
            return
        said = f"status {result.returncode}: {result.stderr}"
        if result.returncode in (GUEST_GOT_AN_ERRNO, LIBC_FAILED):
            self.assertRegex(result.stderr, r"workload: \w|Cannot allocate memory", said)
        else:
            ends = STOCKADE_FAILED, CANNOT_RUN, 128 + signal.SIGKILL
            self.assertIn(result.returncode, ends, said)
            self.assertRegex(result.stderr, r"(?m)^stockade: \w", said)
            self.assertNotIn("is in use", result.stderr)  # It must not wait for a lock of its own.
        if "box" in self.succeed(self.native(stockade(), "ls")):
            self.succeed(self.run_workload("--from", "kept"))  # What was stored still loads.

    def try_chance(self, program, order, chosen):
        """Returns whether the run came as far as that chance."""
        try:
            result = self.run_with_fault(program, order, chosen)
        except subprocess.TimeoutExpired as hang:
            result = hang
        injected, callers = board().injected(), board().callers()
        with self.subTest(program=program, order=order.name, chosen=chosen, injected=injected):
            try:
                self.assertNotIsInstance(result, subprocess.TimeoutExpired)
                self.judge(result)
            except AssertionError as failure:
                where = "\n".join(name_frames(callers))
                raise AssertionError(f"{failure}\nafter {injected} in\n{where}") from None
        return bool(injected)

    def sweep(self, order, samples=None):
        """Tries that many chances of each program, evenly spread, or else all."""
        for program in PROGRAMS:
            count = self.count_chances(program, order)
            step = max(count // samples, 1) if samples else 1
            chances = range(1 + step // 2, count + 1, step)
            self.assertTrue(any([self.try_chance(program, order, n) for n in chances]))
