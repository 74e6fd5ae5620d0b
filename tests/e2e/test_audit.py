"""What --audit records, and that a guest can neither reach the log nor drown it."""

import os
import resource
import signal

from audit_log import Audited, having, records
from harness import SandboxTest, pid_of, wait_until

CHANGES = """
    mkdir d; echo a >d/f; echo b >>old; chmod 600 old; ln old hard; ln -s old soft
    mv d/f g; rmdir d; rm hard
"""

# Its records would be twice the whole allowance, so some are dropped however slowly it runs.
FLOOD = """
import os
os.chdir("/tmp")
for _ in range(14):
    os.mkdir("\\x01" * 250)
    os.chdir("\\x01" * 250)
for i in range(12000):
    os.close(os.open("f", os.O_CREAT | os.O_WRONLY))
    if i % 1000 == 999:
        open(f"{os.environ['OUT']}/{i}", "w").close()
os.execv("/bin/true", ["after the flood"])
"""


class Records(Audited, SandboxTest):
    def test_frames_the_run(self):
        log = self.audit("sh", "-c", "exit 3", status=3)
        self.assertEqual(
            [(item["source"], item["event"]) for item in log if item["event"] != "refusal"],
            [("supervisor", "start"), ("supervisor", "command")]
            + [("sentry", "exec"), ("sentry", "exit")]
            + [("supervisor", "command-end"), ("supervisor", "end")],
        )
        for number, record in enumerate(log, 1):
            self.assertEqual((record["version"], record["sequence"]), (1, number))
            self.assertEqual(record["trusted"], record["source"] != "sentry")
            self.assertRegex(record["time"], r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$")
        self.assert_has(log, event="end", status=3, reason="exited")

    def test_programs_and_how_they_ended(self):
        log = self.audit("bash", "-c", "/bin/false '' 'a b'; sh -c 'kill -9 $$'; true")
        shell = self.assert_has(log, event="exec", cwd=str(self.project))
        false = self.assert_has(log, argv=["/bin/false", "", "a b"], parent=shell["pid"])
        self.assertEqual(false["path"], os.path.realpath("/bin/false"))
        self.assert_has(log, event="exit", pid=false["pid"], status=1)
        killed = self.assert_has(log, argv=["sh", "-c", "kill -9 $$"])
        self.assert_has(log, event="exit", pid=killed["pid"], signal=9)

    def changes(self, log, source):
        return [
            (record["event"], *(os.path.relpath(record[key], self.project) for key in keys))
            for record in having(log, source=source)
            if record["event"] not in ("exec", "refusal")
            and (keys := [key for key in ("path", "to") if key in record])
        ]

    def test_changes_come_from_the_gofer_if_they_reach_the_host(self):
        expected = [
            *[("create", "d"), ("create", "d/f"), ("write", "old"), ("attributes", "old")],
            *[("link", "old", "hard"), ("create", "soft"), ("rename", "d/f", "g")],
            *[("remove", "d"), ("remove", "hard")],
        ]
        self.write("old", "")
        log = self.audit("sh", "-ec", CHANGES)
        self.assertEqual(self.changes(log, "sentry"), expected)
        self.assertEqual(self.changes(log, "gofer"), [])
        log = self.audit("--write", ".", "sh", "-ec", CHANGES)
        self.assertEqual(self.changes(log, "gofer"), expected)
        self.assert_has(log, source="gofer", trusted=True, type="symlink", target="old")

    def test_a_change_that_fails_is_not_one(self):
        self.write("full/file", "")
        log = self.audit("--write", ".", "rmdir", "full", status=1)
        self.assertEqual(having(log, event="remove"), [])

    def test_refusals(self):
        outside = self.write(self.root / "outside", "")
        hidden, fixed = self.write("hidden", ""), self.mkdir(self.root / "fixed")
        script = f"""
            cat {outside} hidden absent; touch {fixed}/new; unshare -U true
            ulimit -n 3; cat </dev/null; true
        """
        log = self.audit("--hide", hidden, "--read", fixed, "bash", "-c", script)
        self.assert_has(log, event="refusal", kind="file", reason="not-shown", path=str(outside))
        self.assert_has(log, event="refusal", reason="hidden", path=str(hidden))
        self.assert_has(log, event="refusal", reason="read-only", path=f"{fixed}/new")
        self.assert_has(log, event="refusal", kind="call", call="unshare")
        self.assert_has(log, event="limit", limit="descriptors")
        self.assertEqual(having(log, path=str(self.project / "absent")), [])

    def test_a_hidden_system_file(self):
        log = self.audit("--hide", "/usr/bin/env", "test", "-e", "/usr/bin/env", status=1)
        self.assert_has(log, event="refusal", reason="hidden", path="/usr/bin/env")

    def test_odd_bytes_stay_text_and_can_be_recovered(self):
        controls = 'a\x1b[2J\n\x7f\x9b\u202e"\\é'
        binary = b"\xff\xc0\xaf\xed\xa0\x80z"
        log = self.audit("--write", ".", "touch", controls, os.fsdecode(binary))
        self.assertNotIn("\u202e", (self.root / "audit.jsonl").read_text())
        for source in "sentry", "gofer":
            plain, odd = having(log, event="create", source=source)
            self.assertEqual(plain["path"], f"{self.project}/{controls}")
            self.assertNotIn("path_hex", plain)
            self.assertEqual(bytes.fromhex(odd["path_hex"]), bytes(self.project) + b"/" + binary)
        for event in "command", "exec":
            words = self.assert_has(log, event=event)["argv_hex"]
            self.assertEqual(list(map(bytes.fromhex, words)), [b"touch", controls.encode(), binary])

    def test_long_arguments_are_cut_and_marked(self):
        log = self.audit("true", "x" * 100_000)
        self.assertEqual(len(self.assert_has(log, event="command")["argv"][1]), 100_000)
        self.assertLess(len(self.assert_has(log, event="exec", truncated=True)["argv"][1]), 25_000)

    def test_a_flood_is_counted_and_crowds_out_nothing_else(self):
        log = self.audit("--write", ".", "-e", f"OUT={self.project}", "python3", "-Bc", FLOOD)
        dropped = having(log, event="dropped", source="supervisor")
        self.assertEqual({(item["from"], item["topic"]) for item in dropped}, {("sentry", "files")})
        kept = having(log, source="sentry", event="write") + having(
            log, source="sentry", event="create"
        )
        self.assertEqual(len(kept) + sum(item["count"] for item in dropped), 14 + 12000 + 12)
        self.assertEqual(len(having(log, source="gofer", event="create")), 12)
        self.assert_has(log, event="exec", argv=["after the flood"])

    def test_nothing_is_lost_when_the_sandbox_is_killed(self):
        for part in "sentry", "gofer":
            with self.subTest(part):
                log, out = self.root / f"{part}.jsonl", self.mkdir(part)
                script = f"for ((i = 0; ; i++)); do : >{out}/$i; done"
                run = self.start("--audit", log, "--write", out, "bash", "-c", script)
                wait_until((out / "300").exists, "files")
                os.kill(pid_of(part, run.pid), signal.SIGKILL)
                self.assertEqual(run.wait(), 125)
                made = having(records(log), source="gofer", event="create")
                on_host = set(map(str, out.iterdir()))
                self.assertLessEqual(on_host, {record["path"] for record in made})
                sure = {record["path"] for record in made if "unconfirmed" not in record}
                self.assertLessEqual(sure, on_host)
                seen = having(records(log), source="sentry", event="create")
                self.assertGreaterEqual(len(seen), len(on_host) - 1)
                self.assert_has(records(log)[-1:], event="end", reason="failed")

    def test_a_time_limit_is_a_record(self):
        log = self.audit("--timeout", "50ms", "sleep", "60", status=124)
        self.assert_has(log, event="limit", source="supervisor", limit="timeout")

    def test_records_arrive_while_the_sandbox_runs(self):
        log = self.root / "live.jsonl"
        self.start("--audit", log, "sh", "-c", "touch /tmp/marker; read line")
        wait_until(lambda: log.exists() and '"/tmp/marker","type"' in log.read_text(), "a record")


class TheFile(Audited, SandboxTest):
    def test_is_out_of_the_guests_reach(self):
        log = self.mkdir("logs") / "audit.jsonl"
        script = """
            ls -A logs; cat logs/audit.jsonl; echo forged >>logs/audit.jsonl; rm logs/audit.jsonl
            mv logs away; rm -r logs; ls /proc/self/fd
        """
        result = self.sandbox("--write", ".", "--audit", log, "sh", "-c", script)
        self.assertEqual(result.stdout.split(), ["0", "1", "2", "3"])
        self.assert_has(records(log), event="refusal", source="gofer", path=str(log))
        self.assert_has(records(log)[-1:], event="end")
        self.assertEqual(log.stat().st_mode & 0o777, 0o600)

    def test_grows_with_each_run(self):
        for _ in range(2):
            self.succeed(self.sandbox("--audit", "log", "true"))
        self.assertEqual(len(having(records(self.project / "log"), event="start")), 2)

    def test_starts_on_a_line_of_its_own(self):
        log = self.write("log", '{"torn": true}')
        self.succeed(self.sandbox("--audit", log, "true"))
        self.assertEqual(records(log)[1]["event"], "start")

    def test_what_a_guest_left_there_is_not_followed(self):
        victim = self.write(self.root / "elsewhere/victim", "intact")
        self.write("mine", "intact")
        script = f"ln -s {victim} soft; ln -s {victim.parent} up; ln mine hard; mkfifo fifo"
        self.sh(script, "--write", ".")
        for flag in "--audit", "--report":
            for name in "soft", "up/victim", "up/new", "hard", "fifo":
                with self.subTest(flag=flag, name=name):
                    result = self.sandbox(flag, name, "echo", "ran")
                    self.assertEqual((result.returncode, result.stdout), (125, ""))
                    self.assertRegex(result.stderr, f"^stockade: .*{name}.*{flag}\n$")
        self.assertEqual(list(victim.parent.iterdir()), [victim])
        self.assertEqual({victim.read_text(), (self.project / "mine").read_text()}, {"intact"})

    def test_is_none_of_the_guests_streams(self):
        result = self.sandbox("--audit", "/dev/stdout", "true")
        self.assertEqual(result.returncode, 125)
        self.assertIn("could forge records", result.stderr)

    def test_must_be_writable_from_the_start(self):
        for name in "/dev/full", "absent/log":
            result = self.sandbox("--audit", name, "echo", "ran")
            self.assertEqual((result.returncode, result.stdout), (125, ""))
            self.assertRegex(result.stderr, f'^stockade: cannot write.* "{name}": .*--audit.*\n$')

    def test_ends_the_run_once_it_cannot_be_written(self):
        log = self.write(self.root / "log", "")
        os.truncate(log, 2**26 - 4000)
        result = self.sandbox(
            *("--audit", log, "sh", "-c", "while :; do /bin/true; done"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**26, 2**26)),
        )
        self.assertEqual(result.returncode, 125)
        self.assertRegex(result.stderr, "^stockade: cannot write the audit log .*File too large")
