"""Commands in a sandbox that stays: exec, wait, kill, logs and ps."""

import json
import os
import signal
import subprocess

import test_terminal
from harness import TIMEOUT, UID, both_platforms, stockade
from named import NamedTest

# Each child leaves the command in another way, and says so before it sleeps.
SCATTER = """
exec 3< <(setsid sh -c 'echo; exec sleep 1001' &); read -u 3
exec 3< <(trap '' TERM HUP; (sh -c 'echo; exec sleep 1002' &)); read -u 3
echo ready
"""


class Running(NamedTest):
    def setUp(self):
        super().setUp()
        self.boot("-e", "KEPT=1", "-e", "CHANGED=1")


@both_platforms
class Commands(Running):
    def test_streams_and_statuses_are_the_commands_own(self):
        result = self.cli("exec", "box", "sh", "-c", "cat; echo err >&2; exit 7", input="in\n")
        self.assertEqual((result.returncode, result.stdout, result.stderr), (7, "in\n", "err\n"))
        self.assertEqual(self.cli("exec", "box", "sh", "-c", "kill -USR1 $$").returncode, 138)
        self.assertEqual(self.cli("exec", "box", "/etc/passwd").returncode, 126)
        missing = self.cli("exec", "box", "no-such-program")
        self.assertEqual(missing.returncode, 127)
        self.assertIn('cannot run "no-such-program"', missing.stderr)
        self.refused('cannot start in "/nowhere"', "exec", "-w", "/nowhere", "box", "true")

    def test_a_timeout_ends_all_that_the_command_started_and_nothing_else(self):
        neighbour = self.attach("echo ready; read line; echo $line")
        hung = self.cli("exec", "--timeout", "1s", "box", "bash", "-c", SCATTER + "sleep 1003")
        self.assertEqual(hung.returncode, 124)
        self.assertIn("time limit of 1s", hung.stderr)
        self.assertEqual(len(self.titles()), 1)
        self.assertEqual(neighbour.communicate("alive\n", TIMEOUT)[0], "alive\n")

    def test_a_killed_client_takes_its_command_along(self):
        client = self.attach(SCATTER + "sleep 1003")
        client.kill()
        self.eventually(self.titles, [])


class Settings(Running):
    def test_each_command_has_its_own_user_directory_and_variables(self):
        self.mkdir("sub")
        show = "echo $(id -u) $PWD $KEPT $CHANGED"
        options = ("-u", "0", "-w", "sub", "-e", "CHANGED=2")
        self.assertEqual(self.inside(show, *options), f"0 {self.project}/sub 1 2\n")
        self.assertEqual(self.inside(show), f"{UID} {self.project} 1 1\n")
        self.assertEqual(self.inside("id -u; id -G", "-u", "7:8"), "7\n8\n")

    def test_large_and_odd_arguments_arrive_whole(self):
        words = [b"", b"\xff\x01\n", *[b"x" * 100000] * 8]
        command = [os.fsencode(stockade()), b"exec", b"box", b"printf", b"%s|", *words]
        result = subprocess.run(command, check=True, **self.settings({"text": False}))
        self.assertEqual(result.stdout, b"|".join([*words, b""]))

    def test_a_command_sees_what_the_host_changed_just_before(self):
        for turn in range(20):
            self.write("file", "x" * turn)
            self.write(f"new{turn}", "")
            seen = self.inside(f"cat file; test -e new{turn}; test ! -e new{turn + 1}")
            self.assertEqual(seen, "x" * turn)

    def test_commands_run_side_by_side(self):
        clients = [self.attach("echo ready; read n; echo $n; exit $n") for _ in range(12)]
        for number, client in reversed(list(enumerate(clients))):
            self.assertEqual(client.communicate(f"{number}\n", TIMEOUT)[0], f"{number}\n")
            self.assertEqual(client.returncode, number)

    def test_signals_reach_only_the_clients_command(self):
        script = "trap 'exit 9' TERM; echo ready; while read -t 0.05; (($? > 128)); do :; done"
        first, second = self.attach(script), self.attach(script)
        first.send_signal(signal.SIGTERM)
        self.assertEqual(first.wait(TIMEOUT), 9)
        second.communicate("\n", TIMEOUT)
        self.assertEqual(second.returncode, 0)

    def test_background_processes_live_on_without_the_callers_streams(self):
        for terminal in ((), ("-t",)):
            self.inside("rm -f /tmp/go; mkfifo /tmp/go")
            self.inside(f"(read </tmp/go; echo late{len(terminal)}) &", *terminal)
            self.inside("echo >/tmp/go")
            self.eventually(self.titles, [])
        self.eventually(lambda: self.ok("logs", "box").split(), ["late0", "late1"])

    def test_an_output_limit_counts_both_streams_exactly(self):
        limited = ("exec", "--max-output", "6", "--report", self.root / "report", "box", "sh", "-c")
        self.assertEqual(self.ok(*limited, "printf abc; printf def >&2"), "abc")
        for script, output in (("echo 123456", "123456"), ("yes", "y\ny\ny\n")):
            result = self.cli(*limited, script)
            self.assertEqual((result.returncode, result.stdout), (124, output))
            self.assertEqual(json.loads((self.root / "report").read_text())["reason"], "max-output")
        alone = self.sandbox("--max-output", "3", "sh", "-c", "echo 12345")
        self.assertEqual((alone.returncode, alone.stdout), (124, "123"))

    def test_a_timeout_holds_while_nobody_reads(self):
        options = ("--timeout", "0.3s", "--max-output", "1g")
        for words in (("exec", *options, "box"), ("run", *options)):
            self.assertEqual(self.start_native(stockade(), *words, "yes").wait(TIMEOUT), 124)

    def test_commands_leave_no_descriptors_behind(self):
        pid = self.pid()
        if not os.access(f"/proc/{pid}/fd", os.R_OK):
            self.skipTest("only root sees the supervisor's descriptors")

        def run_some():
            self.inside("true", "-t")
            self.cli("exec", "box", "missing")
            self.ok("wait", "box", self.detach("echo"))

        run_some()
        before = len(os.listdir(f"/proc/{pid}/fd"))
        for _ in range(5):
            run_some()
        self.eventually(lambda: len(os.listdir(f"/proc/{pid}/fd")) <= before, True)


class Detached(Running):
    def test_its_status_and_output_outlast_the_sandbox(self):
        first = self.detach("echo out; echo err >&2; exit 3")
        self.assertEqual(self.cli("wait", "box", first).returncode, 3)
        self.ok("stop", "box")
        self.assertEqual(self.cli("wait", "box", first).returncode, 3)
        records = map(json.loads, self.ok("logs", "--json", "box", first).splitlines())
        texts = {(record["stream"], record["text"]) for record in records}
        self.assertEqual(texts, {("stdout", "out\n"), ("stderr", "err\n")})
        self.ok("start", "box")
        self.assertNotEqual(self.detach("true"), first)
        self.refused("no detached command 99", "wait", "box", "99")
        self.refused("not a command's id", "kill", "box", "1x")

    def test_one_that_cannot_start_fails_at_once(self):
        result = self.cli("exec", "-d", "box", "no-such-program")
        self.assertEqual((result.returncode, result.stdout), (127, ""))

    def test_kill_ends_its_descendants_even_after_it_has_exited(self):
        running, exited = self.detach(SCATTER + "sleep 1003"), self.detach(SCATTER)
        self.ok("wait", "box", exited)
        self.eventually(lambda: self.ok("logs", "box", running), "ready\n")
        self.ok("kill", "box", running)
        self.assertEqual(self.cli("wait", "box", running).returncode, 137)
        self.eventually(self.titles, ["sleep 1001", "sleep 1002"])
        self.ok("kill", "box", exited)
        self.eventually(self.titles, [])

    def test_its_limits_hold(self):
        flood = self.detach("yes", "--max-output", "1k")
        sleeper = self.detach("sleep 1000", "--timeout", "1ms")
        for command in (flood, sleeper):
            self.assertEqual(self.cli("wait", "box", command).returncode, 124)
        self.assertEqual(self.ok("logs", "box", flood), "y\n" * 512)

    def test_control_characters_are_escaped(self):
        odd = "\x1b]0;x\x07\x9b\x7f"
        self.inside(f"cp /bin/sleep '/tmp/{odd}'")
        self.ok("exec", "-d", "box", f"/tmp/{odd}", "1000")
        self.assertEqual(self.titles(), [f"/tmp/{odd} 1000"])
        for words in (["ps"], ["inspect"], ["ps", "--json"], ["inspect", "--json"]):
            text = self.ok(*words, "box")
            self.assertIn("]0;x", text)
            self.assertTrue(text.replace("\n", "").isprintable(), text)


class OnATerminal(test_terminal.Terminal, Running):
    def test_keys_and_job_control_work_and_the_terminal_is_restored(self):
        self.type(f"{stockade()} exec box sh -c 'tty; stty size; exec tr a-z A-Z'")
        self.expect(r"^/dev/pts/\d+\n24 80")
        self.press("C-z")
        self.expect("Stopped")
        self.expect_host_as_it_was(148)
        self.assertEqual(self.inside("echo others go on"), "others go on\n")
        self.type("clear; fg")
        self.expect(r"\A/.* exec box")
        self.type("again")
        self.expect("^AGAIN")
        self.press("C-c")
        self.expect_host_as_it_was(130)

    def test_logs_escapes_what_a_terminal_would_obey(self):
        self.ok("wait", "box", self.detach(r"printf 'a\033[2Jb\n'"))
        self.type(f"{stockade()} logs box")
        self.expect(r"^a\\x1b\[2Jb$")
