"""The confinement of the sandbox's host processes, with every rung and with each one alone."""

import contextlib
import json
import os
import signal
import unittest
from pathlib import Path

import test_lifetime
from harness import IS_ROOT, SandboxTest, both_platforms, pid_of, staged, stockade

NAMESPACES = ("user", "mnt", "pid", "net", "ipc")


def without(*features):
    return [str(staged("tests/without")), *features, "--"]


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


class Host(SandboxTest):
    lacks = ()

    def doctor(self, *lacks):
        result = self.native(*without(*lacks), stockade(), "doctor", "--json")
        report = json.loads(result.stdout)
        self.assertEqual(result.returncode, 0 if report["can_run"] else 125)
        return {name for name, check in report["checks"].items() if check["ok"]}

    def require(self, *offers):
        if missing := set(offers) - self.doctor():
            self.skipTest(f"this host has no {missing}")

    def command(self, *arguments):
        return [*without(*self.lacks), *super().command(*arguments)]


@both_platforms
class EveryRung(Host, test_lifetime.Family):
    rungs = {"namespaces", "landlock"}

    def setUp(self):
        super().setUp()
        self.require(*self.rungs)

    def start_family(self, *options):
        sandbox, family = super().start_family(*options)
        return sandbox, {pid: name for pid, name in family.items() if name != "without"}

    def test_the_doctor_names_the_rungs(self):
        self.assertEqual(self.doctor(*self.lacks) & {"namespaces", "landlock"}, self.rungs)

    def test_processes_run_and_are_signalled(self):
        script = """
            echo a >file; mkdir d; mv file d; cat d/file | tr a b
            (trap 'exit 5' TERM; echo >ready; while :; do :; done) &
            until [ -e ready ]; do :; done; kill $!; wait $! || echo $?
        """
        self.assertEqual(self.sh(script, "--write", "."), "b\n5\n")

    def test_every_process_is_filtered_and_has_no_privilege(self):
        sandbox, family = self.start_family()
        inherited = int(status_of(sandbox.pid)["Seccomp_filters"])
        for pid, name in family.items():
            # The process that an exec left behind may have been reaped by now.
            with self.subTest(name), contextlib.suppress(FileNotFoundError, ProcessLookupError):
                status = status_of(pid)
                self.assertGreater(int(status["Seccomp_filters"]), inherited)
                self.assertEqual(status["NoNewPrivs"], "1")
                self.assertEqual(int(status["CapPrm"], 16), 0)

    def test_the_guests_cpu_time_is_counted_as_the_sandboxs(self):
        before = os.times()
        self.python("import time\nwhile time.process_time() < 0.3: sum(range(100000))")
        after = os.times()
        self.assertGreater(sum(after[2:4]) - sum(before[2:4]), 0.25)

    def test_the_sentry_holds_nothing_of_the_users(self):
        sandbox, _ = self.start_family()
        sentry = Path(f"/proc/{pid_of('sentry', sandbox.pid)}")
        self.assertEqual((sentry / "environ").read_bytes(), b"")
        self.assertEqual([fd for fd in (sentry / "fd").iterdir() if fd.is_dir()], [])
        if "namespaces" in self.rungs:
            self.assertEqual(list((sentry / "root").iterdir()), [])
            for kind in NAMESPACES:
                own = os.readlink(f"/proc/self/ns/{kind}")
                self.assertNotEqual(os.readlink(sentry / "ns" / kind), own)

    def test_nothing_outlives_the_command_the_sentry_or_the_supervisor(self):
        sandbox, family = self.start_family()
        sandbox.communicate("\n")
        self.assert_gone(family)

        sandbox, family = self.start_family()
        os.kill(pid_of("sentry", sandbox.pid), signal.SIGKILL)
        self.assertEqual(sandbox.wait(), 125)
        self.assert_gone(family)

        sandbox, family = self.start_family()
        sandbox.kill()
        self.assert_dies(family)


@both_platforms
class NamespacesAlone(EveryRung):
    lacks = ("landlock",)
    rungs = {"namespaces"}


@both_platforms
class LandlockAlone(EveryRung):
    lacks = ("namespaces",)
    rungs = {"landlock"}


class LandlockWhereNamespacesAreUseless(EveryRung):
    lacks = ("mounts",)
    rungs = {"landlock"}


class UnderDockersFilter(EveryRung):
    lacks = ("privilege",)
    rungs = {"landlock"}


class OldLandlockAlone(EveryRung):
    lacks = ("namespaces", "signal-scopes")
    rungs = {"landlock"}
    platform = "ptrace"


@unittest.skipUnless(IS_ROOT, "needs root")
class StartedByRoot(EveryRung):
    def setUp(self):
        super().setUp()
        os.chown(self.project, 0, 0)

    def settings(self, overrides):
        return super().settings({**overrides, "user": 0, "group": 0})


class StartedByRootWithLandlockAlone(StartedByRoot):
    lacks = ("namespaces",)
    rungs = {"landlock"}


class Refusals(Host):
    def test_with_neither_rung_nothing_runs(self):
        for lacks in (("namespaces", "landlock"), ("mounts", "landlock")):
            self.lacks = lacks
            result = self.sandbox("echo", "ran")
            self.assertEqual((result.returncode, result.stdout), (125, ""))
            self.assertRegex(result.stderr, "namespaces.*Landlock")
            self.assertEqual(self.doctor(*lacks), {"kernel"})

    def test_without_a_listener_ptrace_steps_in_unless_seccomp_was_asked_for(self):
        self.lacks = ("listener",)
        result = self.native(*without("listener"), stockade(), "run", "echo", "ran")
        self.assertEqual(self.succeed(result), "ran\n")
        result = self.sandbox("echo", "ran")
        self.assertEqual((result.returncode, result.stdout), (125, ""))
        self.assertIn("cannot start the seccomp platform", result.stderr)
