"""What --report says, however the run ends."""

import json
import os
import signal

from audit_log import Audited, records
from harness import SandboxTest, pid_of
from named import NamedTest

KEYS = {
    *("version", "status", "reason", "advice", "started", "ended", "wall_seconds", "cpu_seconds"),
    *("peak_memory_bytes", "files_changed", "refusals", "unsupported_calls", "limits_met"),
    "omitted_events",
}


class Report(Audited, SandboxTest):
    def test_tells_the_guests_status_from_ours(self):
        for arguments, status, reason in [
            (["true"], 0, "exited"),
            (["sh", "-c", "exit 124"], 124, "exited"),
            (["sh", "-c", "exit 127"], 127, "exited"),
            (["sh", "-c", "kill -9 $$"], 137, "signaled"),
            (["--timeout", "50ms", "sleep", "60"], 124, "timeout"),
            (["absent-program"], 127, "not-started"),
            (["--read", "absent", "true"], 125, "failed"),
            (["--no-such-flag", "true"], 125, "failed"),
        ]:
            with self.subTest(arguments):
                report = self.report(*arguments)
                self.assertEqual((report["status"], report["reason"]), (status, reason))
                self.assertEqual(report.keys() - {"message", "signal"}, KEYS)
                self.assertEqual(report.get("signal"), 9 if reason == "signaled" else None)
                said = f"stockade: {report['message']}\n" if "message" in report else ""
                self.assertEqual(self.result.stderr, said)

    def test_a_lost_part(self):
        path = self.root / "report"
        run = self.start("--report", path, "sh", "-c", "touch /tmp/made; echo; read line")
        run.stdout.readline()
        os.kill(pid_of("gofer", run.pid), signal.SIGKILL)
        self.assertEqual(run.wait(), 125)
        (report,) = records(path)
        self.assertIn("the gofer was killed", report["message"])
        self.assert_has(report["files_changed"], path="/tmp/made")

    def test_figures(self):
        program = "import time\nheld = b'x' * (64 << 20)\nwhile time.process_time() < 0.3: pass"
        report = self.report("python3", "-c", program)
        self.assertGreater(report["peak_memory_bytes"], 64 << 20)
        self.assertGreater(report["cpu_seconds"], 0.2)
        self.assertGreater(report["wall_seconds"], 0)
        self.assertLess(report["started"], report["ended"])

    def test_sums_up_changes(self):
        script = "echo >new; echo >>new; echo >edited; rm gone; mv moved there; echo >t; rm t"
        for options, source in ([], "sentry"), (["--write", "."], "gofer"):
            for name in "edited", "gone", "moved":
                self.write(name, "")
            files = self.report(*options, "sh", "-ec", script)["files_changed"]
            self.assertEqual({item["source"] for item in files}, {source})
            self.assertEqual(
                [(os.path.relpath(item["path"], self.project), item["change"]) for item in files],
                [("new", "created"), ("edited", "written"), ("gone", "removed")]
                + [("moved", "removed"), ("there", "written")],
            )

    def test_counts_refusals_and_unsupported_calls(self):
        outside = self.write(self.root / "outside", "")
        report = self.report("sh", "-c", f"unshare -U true; cat {outside} {outside}")
        self.assert_has(report["refusals"], reason="not-shown", path=str(outside), count=2)
        self.assert_has(report["unsupported_calls"], call="unshare", count=1)
        self.assertIn(f"--read {outside}", report["advice"][0])

    def test_goes_to_a_descriptor_that_the_guest_lacks(self):
        reader, writer = os.pipe()
        with open(reader) as pipe:
            script = f"test ! -e /proc/self/fd/{writer}"
            result = self.sandbox(
                "--report", f"/dev/fd/{writer}", "sh", "-c", script, pass_fds=[writer]
            )
            os.close(writer)
            self.succeed(result)
            self.assertEqual(json.load(pipe)["status"], 0)

    def test_follows_the_output(self):
        lines = self.succeed(self.sandbox("--report", "/dev/stdout", "echo", "hi")).splitlines()
        self.assertEqual((lines[0], json.loads(lines[1])["reason"]), ("hi", "exited"))

    def test_is_out_of_the_guests_reach(self):
        path = self.write("report", "stale")
        self.sandbox("--write", ".", "--report", path, "sh", "-c", "rm report; echo {} >report")
        self.assertEqual(records(path)[0]["reason"], "exited")

    def test_one_that_cannot_be_written_is_an_error(self):
        for name in "/dev/full", "/dev/fd/77":
            result = self.sandbox("--report", name, "true")
            self.assertEqual(result.returncode, 125)
            self.assertRegex(result.stderr, f'^stockade: cannot write.* "{name}": .*--report.*\n$')


class InNamedSandbox(Audited, NamedTest):
    def setUp(self):
        super().setUp()
        self.log, self.path = self.root / "log", self.root / "report"
        self.addCleanup(self.cli, "stop", "box")

    def execute(self, *command, options=()):
        self.result = self.cli("exec", "--report", self.path, *options, "box", *command)
        (report,) = records(self.path)
        self.assertEqual(report["status"], self.result.returncode)
        self.assertEqual(report.keys() - {"message", "signal"}, KEYS)
        return report

    def test_each_command_has_its_own(self):
        outside = self.write(self.root / "outside", "")
        self.assertEqual(self.execute("true")["reason"], "failed")
        self.ok("start", "--write", ".", "box")
        self.ok("exec", "box", "touch", "earlier")
        report = self.execute("sh", "-c", f"touch new /tmp/new; cat {outside}")
        self.assertEqual(
            [(item["path"], item["source"]) for item in report["files_changed"]],
            [(f"{self.project}/new", "gofer"), ("/tmp/new", "sentry")],
        )
        self.assertIn(f"stockade: {report['advice'][0]}\n", self.result.stderr)
        report = self.execute("false")
        self.assertEqual((report["files_changed"], report["refusals"]), ([], []))
        self.assertEqual(self.result.stderr, "")
        self.assertEqual(self.execute("sleep", "60", options=["--timeout", "50ms"])["status"], 124)

    def test_a_link_that_the_command_puts_in_its_place_is_not_followed(self):
        self.path, victim = self.project / "report", self.write(self.root / "victim", "intact")
        self.ok("start", "--write", ".", "box")
        self.assertEqual(self.execute("ln", "-sf", victim, "report")["status"], 0)
        self.assertEqual(victim.read_text(), "intact")

    def test_a_detached_command_and_the_log(self):
        self.ok("start", "--audit", self.log, "box")
        detach = "exec", "-d", "--report", self.path, "box", "sh", "-c", "touch /tmp/a; exit 4"
        number = self.ok(*detach).strip()
        self.assertEqual(self.cli("wait", "box", number).returncode, 4)
        (report,) = records(self.path)
        self.assertEqual(report["status"], 4)
        self.assert_has(report["files_changed"], path="/tmp/a")
        self.ok("stop", "box")
        log = records(self.log)
        self.assert_has(log, event="start", name="box")
        self.assert_has(log, event="create", command=int(number), path="/tmp/a")
        self.assert_has(log, event="command-end", command=int(number), status=4)
        self.assert_has(log[-1:], event="end", reason="stopped")
