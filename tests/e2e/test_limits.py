"""Limits hold, say so, and leave alone what stays within them. Every hog has a bound of its own,
and runs under rlimits as well."""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import time
import unittest
from pathlib import Path

from harness import (
    IS_ROOT,
    TIMEOUT,
    SandboxTest,
    descendants,
    needs,
    not_sanitized,
    pid_of,
    process_state,
    staged,
    stockade,
    wait_until,
)

MIB = 1 << 20
GONE = (None, "Z")
OUTER_CAP = ("prlimit", f"--data={4096 * MIB}", f"--fsize={4096 * MIB}", "--cpu=120")


def is_held_back(supervisor):
    """Whether a sandbox has been stopped by its supervisor, or throttled by its cgroup."""
    for pid in descendants(supervisor):
        with contextlib.suppress(OSError):
            if process_state(pid) == "T":
                return True
            for directory in private_cgroups(pid):
                if re.search("nr_throttled [1-9]", (directory / "cpu.stat").read_text()):
                    return True
    return False


def private_cgroups(pid):
    lines = (line.split(":") for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    own = [(kind, path) for _, kind, path in lines if "stockade-run" in path]
    # In a container, the mount may begin at the container's own group.
    places = [(kind, tail) for kind, path in own for tail in (path[1:], Path(path).name)]
    return [path for place in places if (path := Path("/sys/fs/cgroup", *place)).exists()]


@not_sanitized("shadow memory is past the outer cap, and the parts outweigh the limits")
class LimitTest(SandboxTest):
    def setUp(self):
        super().setUp()
        self.env["STOCKADE_HOME"] = str(self.root / "state")
        shutil.copy(staged("tests/hog"), self.project)
        self.report_path = self.root / "report.json"

    def command(self, *arguments):
        return [*OUTER_CAP, *super().command("--report", self.report_path, *arguments)]

    def report(self):
        return json.loads(self.report_path.read_text())

    def assert_ended(self, status, reason, *arguments):
        """The command's input stays open, so nothing but a limit ends a hog."""
        process = self.start(*arguments)
        self.assertEqual(process.wait(2 * TIMEOUT), status)
        lines = [line for line in process.stderr if line.startswith("stockade:")]
        self.assertEqual(len(lines), 1, lines)
        self.assertIn(f"raise --{reason}", lines[0])
        self.assertEqual((self.report()["reason"], self.report()["status"]), (reason, status))

    def assert_takes_at_least(self, seconds, *arguments):
        """A busy host can only make it slower."""
        start = time.monotonic()
        self.succeed(self.sandbox(*arguments))
        self.assertGreater(time.monotonic() - start, seconds)

    def assert_met(self, limit):
        self.assertIn(limit, json.dumps(self.report()["limits_met"]))


class Runaways(LimitTest):
    """As an ordinary user, who on most hosts can make no cgroup."""

    def test_a_busy_loop_ends_at_its_cpu_time(self):
        self.assert_ended(124, "cpu-time", "--cpu-time", "200ms", "./hog", "spin", 20000)

    def test_cpu_time_counts_processes_that_have_ended(self):
        script = "for i in $(seq 400); do ./hog spin 30 </dev/null; done; cat"
        self.assert_ended(124, "cpu-time", "--cpu-time", "200ms", "sh", "-c", script)

    def test_a_busy_loop_is_held_back_at_its_share(self):
        command = SandboxTest.command(self, "--cpus", "0.05", "./hog", "spin", 5000)
        process = self.start_native(*OUTER_CAP, *command)  # --report would stop it too.
        wait_until(lambda: is_held_back(process.pid), "the hog to be held back", TIMEOUT)
        process.terminate()
        process.wait(TIMEOUT)

    def test_bombs_stop_at_the_limit_and_a_neighbour_answers(self):
        neighbour = self.start("cat")
        for kind in ("processes", "threads"):
            bomb = self.start("--pids-limit", 20, "./hog", kind, 200)
            self.assertEqual(bomb.stdout.readline(), "held 19\n")
            print(kind, file=neighbour.stdin, flush=True)
            self.assertEqual(neighbour.stdout.readline(), f"{kind}\n")
            bomb.communicate(timeout=TIMEOUT)
            self.assert_met("pids")

    def test_memory_counts_wherever_it_is_kept(self):
        for command in (
            "./hog memory 128",
            "./hog copied 8",
            "./hog hidden 28 | (read x; ./hog memory 20 <&3) 3<&9",
            "head -c 128M /dev/zero >/tmp/file; cat",
            "head -c 128M /dev/zero >file-in-the-overlay; cat",
            "./hog pipes 50",
        ):
            with self.subTest(command):
                script = f"exec 9<&0; {command}"
                self.assert_ended(137, "memory", "--memory", "40m", "sh", "-c", script)

    def test_memory_that_is_shared_counts_once(self):
        script = "sleep 0.3 | ./hog shared 32"
        self.assertEqual(self.sh(script, "--memory", "64m"), "held 32\n")
        self.assertLess(self.report()["peak_memory_bytes"], 64 * MIB)
        self.assertGreater(self.report()["peak_memory_bytes"], 31 * MIB)

    def test_memory_that_was_freed_counts_no_more(self):
        script = """./hog churn 128; head -c 40M /dev/zero >/tmp/file; echo >/tmp/pin; rm /tmp/file
                    sleep 0.1 | ./hog memory 40"""
        self.assertEqual(self.sh(script, "--memory", "64m"), "held 128\nheld 40\n")

    def test_an_output_flood_is_cut_at_the_limit(self):
        process = self.start("--max-output", "1k", "sh", "-c", "yes | head -c 64M")
        self.assertEqual(process.communicate(timeout=TIMEOUT)[0], "y\n" * 512)
        self.assertEqual((process.returncode, self.report()["reason"]), (124, "max-output"))

    def test_limits_change_while_it_runs(self):
        def ask(*words):
            return self.native(*OUTER_CAP, stockade(), *words)

        def run(script):
            return self.succeed(ask("exec", "box", "sh", "-c", script))

        self.addCleanup(ask, "rm", "box")
        self.addCleanup(ask, "stop", "box")
        self.succeed(ask("start", "--memory", "32m", "--cpus", "1", "--disk", "1m", "box"))
        self.succeed(ask("update", "--memory", "96m", "--cpus", "1.5", "--disk", "64m", "box"))
        self.assertEqual(run("cat /sys/fs/cgroup/cpu.max"), "150000 100000\n")
        run("head -c 40M /dev/zero >/dev/shm/file")
        usage = json.loads(self.succeed(ask("inspect", "--json", "box")))["usage"]
        self.assertTrue(40 * MIB < usage["memory_bytes"] <= usage["peak_memory_bytes"], usage)
        self.assertGreater(usage["cpu_seconds"], 0)

        self.assertIn("more than the new limit", ask("update", "--memory", "32m", "box").stderr)
        self.succeed(ask("update", "--memory", "64m", "--pids-limit", 5, "box"))
        self.assertEqual(run("cd /sys/fs/cgroup; cat memory.max pids.max"), f"{64 * MIB}\n5\n")
        hog = self.start_native(stockade(), "exec", "box", "./hog", "memory", 40)
        self.assertEqual(hog.wait(TIMEOUT), 137)
        self.assertIn("raise --memory", hog.stderr.read())

    def test_disk_fillers_get_no_space(self):
        out = self.mkdir(self.root / "out")
        for directory in (out, self.project):
            directory.chmod(0o777)  # The gofer has no capabilities, even as root.
        for directory in ("/tmp", ".", out):
            script = f"""cd {directory}; head -c 64M /dev/zero 2>&1 >file || stat -c %s file
                         rm file; head -c 3M /dev/zero >file; rm file"""
            error, size = self.sh(script, "--disk", "4m", "--write", out).splitlines()
            self.assertIn("No space left on device", error)
            self.assertTrue(3 * MIB < int(size) <= 4 * MIB, size)
            self.assert_met("disk")


@unittest.skipUnless(IS_ROOT, "needs root")
class RunawaysInCgroups(Runaways):
    holders = None

    def settings(self, overrides):
        return super().settings({"user": 0, "group": 0, **overrides})

    def setUp(self):
        super().setUp()
        if not self.holders:
            doctor = json.loads(self.native(stockade(), "doctor", "--json").stdout)
            type(self).holders = doctor["limits"]
        if self.holders["memory"]["held_by"] != "cgroup":
            self.skipTest("root can make no cgroup here")

    def start_in_cgroup(self):
        process = self.start("--memory", "64m", "./hog", "memory", 1)
        process.stdout.readline()
        members = descendants(process.pid)
        directories = private_cgroups(pid_of("sentry", process.pid))
        if not directories:
            self.skipTest("cgroups are mounted in an unusual place")
        directory = directories[0]
        procs = set(map(int, (directory / "cgroup.procs").read_text().split()))
        self.assertLessEqual({pid for pid in members if process_state(pid) not in GONE}, procs)
        return process, members, directory

    def test_the_cgroup_goes_with_the_sandbox_or_with_the_next_one(self):
        killed, members, abandoned = self.start_in_cgroup()
        os.kill(killed.pid, signal.SIGKILL)
        killed.wait()
        wait_until(lambda: all(process_state(pid) in GONE for pid in members), "their end")
        process, _, directory = self.start_in_cgroup()
        wait_until(lambda: self.sh("true", "--memory", "64m") or not abandoned.exists(), "removal")
        self.assertTrue(directory.exists())
        process.communicate(timeout=TIMEOUT)
        self.assertFalse(directory.exists())


class WhatTheGuestSees(LimitTest):
    def test_proc_and_sys_show_the_limits(self):
        script = """cd /sys/fs/cgroup; cat memory.max cpu.max pids.max; stat -fc %T .; nproc
                    awk '/MemTotal/ { print $2 }' /proc/meminfo; getconf _PHYS_PAGES"""
        output = self.sh(script, "--memory", "256m", "--cpus", "0.9", "--pids-limit", 50)
        expected = ["268435456", "90000 100000", "50", "cgroup2fs", "1", "262144", "65536"]
        self.assertEqual(output.splitlines(), expected)
        self.assertEqual(self.sh("cat /sys/fs/cgroup/{memory,cpu}.max"), "max\nmax 100000\n")

    @needs("java")
    def test_a_jvm_sizes_itself_and_reserves_far_more_than_the_limit(self):
        script = "java -XX:+PrintFlagsFinal -XshowSettings:system -version 2>&1"
        output = self.sh(script, "--memory", "160m", "--cpus", "1")
        self.assertRegex(output, rf"MaxHeapSize += {80 * MIB} ")
        self.assertIn("Effective CPU Count: 1", output)
        self.assertIn("Provider: cgroupv2", output)

    @needs("node")
    def test_webassembly_reserves_far_more_than_the_limit(self):
        program = """const all = [1, 2, 3, 4].map(() => new WebAssembly.Memory({initial: 16}));
                     all.forEach(memory => new Uint8Array(memory.buffer).fill(1));
                     setTimeout(() => console.log(require("os").totalmem()), 100)"""
        result = self.sandbox("--memory", "96m", "node", "-e", program)
        self.assertEqual(self.succeed(result), f"{96 * MIB}\n")


class OtherLimits(LimitTest):
    def test_host_files_are_read_no_faster_than_the_rate(self):
        self.write("file", bytes(2 * MIB))
        self.assert_takes_at_least(0.35, "--io-rate", "4m", "cp", "file", "/tmp/copy")

    def test_host_files_are_written_no_faster_than_the_rate(self):
        options = ("--io-rate", "4m", "--write", self.project)
        self.assert_takes_at_least(0.35, *options, "sh", "-c", "head -c 2M /dev/zero >file")

    def test_every_way_to_grow_a_host_file_is_charged(self):
        out = self.mkdir(self.root / "out")
        script = f"""cd {out}; truncate -s 2M a || echo 1; fallocate -l 2M b || echo 2
                     exec 3>c; head -c 600K /dev/zero >&3; rm c
                     head -c 600K /dev/zero >d || echo 3; exec 3>&-; rm d
                     mkdir $(seq 300) || echo 4"""
        self.assertEqual(self.sh(script, "--disk", "1m", "--write", out), "1\n2\n3\n4\n")

    def test_stopping_and_continuing_breaks_no_fork(self):
        script = "for i in $(seq 40); do (:); ./hog threads 2; done </dev/null | wc -l"
        for self.platform in ("seccomp", "ptrace"):
            process = self.start("sh", "-ec", f"echo; read go; {script}; read end")
            process.stdout.readline()
            print(file=process.stdin, flush=True)
            group = pid_of("sentry", process.pid)
            while not select.select([process.stdout], [], [], 0.0005)[0]:
                os.killpg(group, signal.SIGSTOP)
                os.killpg(group, signal.SIGCONT)
            self.assertEqual(process.communicate("\n", TIMEOUT), ("40\n", ""))

    def test_descriptors_run_out_at_their_limit(self):
        result = self.sandbox("--ulimit", "nofile=32", "./hog", "pipes", 8)
        self.assertEqual(result.returncode, 2)

    def test_too_little_memory_is_refused(self):
        result = self.sandbox("--memory", "512", "true")
        self.assertEqual(result.returncode, 125)
        self.assertIn("give at least 8MiB", result.stderr)

    def test_it_starts_under_hard_limits_on_address_space_and_file_size(self):
        for limit in (f"--as={1024 * MIB}", f"--fsize={16 * MIB}"):
            command = (stockade(), "run", "sh", "-c", "./hog threads 8 | cat")
            self.assertEqual(self.succeed(self.native("prlimit", limit, *command)), "held 8\n")

    def test_a_sandbox_that_was_idle_is_still_held(self):
        process = self.start("--cpu-time", "300ms", "sh", "-c", "read x; ./hog spin 20000")
        timers = Path(f"/proc/{process.pid}/timers")
        with contextlib.suppress(FileNotFoundError, PermissionError):  # Only root may look.
            wait_until(lambda: "signal: 26/" in timers.read_text(), "its sleep", TIMEOUT)
        print(file=process.stdin, flush=True)
        self.assertEqual(process.wait(2 * TIMEOUT), 124)
        self.assertEqual(self.report()["reason"], "cpu-time")
