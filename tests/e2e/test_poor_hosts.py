"""On a host that lacks something, every feature works or Stockade refuses with the reason.

test_confinement.py looks at the confinement that remains.
"""

import os
import shutil
import socketserver
import unittest

from audit_log import having, records
from harness import IS_ROOT, TIMEOUT, needs, staged, stockade
from named import NamedTest
from servers import serve_during
from test_confinement import without

LIMITS = ("--memory", "64m", "--cpus", "1.5", "--pids-limit", 40, "--disk", "32m", "--timeout", 120)
WORK = """
    echo kept >kept; echo "$(cat </dev/tcp/127.0.0.1/$PORT | tr a-z A-Z)" >out/file
    chmod 600 out/file; mv out/file out/moved; cat out/moved
"""


class Greeting(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hello")


class PoorHost(NamedTest):
    """`prefix` is the command that takes something away."""

    prefix = ()

    def setUp(self):
        super().setUp()
        shutil.copy(staged("tests/hog"), self.project)
        self.log = self.root / "audit.jsonl"
        port = serve_during(self, Greeting)
        self.options = (*LIMITS, "--allow", f"localhost:{port}", "-e", f"PORT={port}")
        self.options += ("-q", "--audit", self.log, "--write", self.mkdir("out"))

    def cli(self, *arguments, **overrides):
        return self.native(*self.prefix, stockade(), *arguments, **overrides)

    def remove_all(self):
        self.prefix = ()
        super().remove_all()

    def assert_audited(self):
        for event, source in (("exec", "sentry"), ("rename", "gofer"), ("connect", "egress")):
            self.assertTrue(having(records(self.log), event=event, source=source), event)

    def assert_refuses(self, reason, *options):
        for command in (("run", "echo", "ran"), ("start", "box")):
            result = self.cli(command[0], *self.options, *options, *command[1:])
            self.assertEqual((result.returncode, result.stdout), (125, ""))
            self.assertRegex(result.stderr, reason)
        self.assertEqual(self.states(), {})


class Works:
    def setUp(self):
        super().setUp()
        self.prefix = self.take_away()
        if "Landlock" in self.cli("run", "true").stderr:
            self.skipTest("this host has only the rung that the test takes away")

    def test_a_run_with_limits_a_network_and_an_audit_log(self):
        self.assertEqual(self.ok("run", *self.options, "bash", "-ec", WORK), "HELLO\n")
        self.assert_audited()
        bomb = self.start_native(*self.prefix, stockade(), "run", *LIMITS, "./hog", "threads", 60)
        self.assertEqual(bomb.stdout.readline(), "held 39\n")
        bomb.communicate(timeout=TIMEOUT)

    def test_a_named_sandbox(self):
        self.ok("start", *self.options, "box")
        self.assertEqual(self.inside(WORK), "HELLO\n")
        self.assert_audited()
        self.ok("snapshot", "box", "tag")
        self.inside("echo lost >kept")
        self.ok("rollback", "box", "tag")
        self.ok("cp", "box:kept", "copy")
        self.ok("apply", "box")
        self.assertEqual([(self.project / n).read_text() for n in ("kept", "copy")], ["kept\n"] * 2)
        hog = self.start_native(*self.prefix, stockade(), "exec", "box", "./hog", "memory", 128)
        self.assertEqual(hog.wait(2 * TIMEOUT), 137)


class NoNamespaces(Works, PoorHost):
    def take_away(self):
        return without("namespaces")


class NoLandlock(Works, PoorHost):
    def take_away(self):
        return without("landlock")


class NoPtrace(Works, PoorHost):
    def take_away(self):
        return without("ptrace")


class NoListener(Works, PoorHost):
    def take_away(self):
        return without("listener")


class DockersFilter(Works, PoorHost):
    def take_away(self):
        return without("privilege")


class FewDescriptors(Works, PoorHost):
    def take_away(self):
        return ("prlimit", "--nofile=32:128")

    def test_the_guest_has_the_limits_that_stockade_was_given(self):
        script = "ulimit -Sn; ulimit -Hn"
        self.assertEqual(self.ok("run", *self.options, "sh", "-c", script), "32\n128\n")


@unittest.skipUnless(IS_ROOT, "an ordinary user has no cgroups in the other tests")
@needs("unshare")
class NoCgroups(Works, PoorHost):
    def take_away(self):
        hide = 'mount -t tmpfs -o ro none /sys/fs/cgroup && exec "$@"'
        prefix = ("unshare", "--mount", "--propagation=private", "sh", "-c", hide, "sh")
        if self.native(*prefix, "true").returncode:
            self.skipTest("root can make no mount namespace here")
        for path in (self.root, self.home, self.project, self.project / "out"):
            os.chown(path, 0, 0)
        return prefix

    def settings(self, overrides):
        return super().settings({**overrides, "user": 0, "group": 0})


class Refusals(PoorHost):
    def test_with_neither_rung(self):
        self.prefix = without("privilege", "landlock")
        self.assert_refuses("namespaces.*Landlock")

    def test_with_no_way_to_guest_memory(self):
        self.prefix = without("guest-memory")
        self.assert_refuses("refuses process_vm_readv")

    def test_with_no_platform(self):
        self.prefix = without("ptrace", "listener")
        self.assert_refuses("ptrace")

    def test_without_the_platform_that_was_asked_for(self):
        self.prefix = without("ptrace")
        self.assert_refuses("ptrace", "--platform", "ptrace")
