"""The life of a named sandbox: start, update, pause, stop and rm."""

import os
import signal
import socket
import subprocess
import unittest

from harness import IS_ROOT, TIMEOUT, UID, process_state, stockade
from named import NamedTest
from test_confinement import without


class Life(NamedTest):
    def test_files_and_options_come_back_wherever_it_is_started_from(self):
        self.boot("--hostname", "kept")
        self.inside("echo mine >file")
        parts = self.parts()
        self.ok("stop", "box")
        self.assertEqual(self.states(), {"box": "stopped"})
        self.await_gone(parts)
        self.refused("is stopped", "exec", "box", "true")
        self.ok("stop", "box")
        self.ok("start", "-e", "ADDED=1", "box", cwd="/")
        self.assertEqual(self.inside("uname -n; cat file; echo $ADDED"), "kept\nmine\n1\n")
        self.assertFalse((self.project / "file").exists())
        self.ok("rm", "box")
        self.assertEqual(self.states(), {})
        self.refused("no sandbox", "rm", "box")
        self.ok("rm", "--force", "box")

    def test_starting_a_running_one_succeeds_unless_the_options_differ(self):
        self.boot("--hostname", "one")
        self.boot("--hostname", "one")
        self.ok("start", "box")
        self.refused("already running", "start", "--hostname", "two", "box")

    def test_a_failed_start_changes_nothing(self):
        self.refused("cannot show", "start", "--read", "/no/such/path", "box")
        self.assertEqual(self.states(), {})
        self.boot()
        self.ok("stop", "box")
        self.refused("cannot show", "start", "--read", "/no/such/path", "box")
        self.ok("start", "box")

    def test_run_keeps_its_changes_under_a_name_and_others_can_begin_with_them(self):
        self.assertEqual(self.sandbox("--name", "box", "sh", "-c", "echo 1 >file").stderr, "")
        self.assertEqual(self.states(), {"box": "stopped"})
        self.refused("already a sandbox", "run", "--name", "box", "true")
        self.assertEqual(self.sh("cat file", "--from", "box"), "1\n")
        self.boot("--from", "box", name="second")
        self.assertEqual(self.inside("cat file", name="second"), "1\n")

    def test_a_named_run_can_be_entered_and_stopped(self):
        run = self.start("--name", "box", "sh", "-c", "echo ready; exec sleep 1000")
        self.assertEqual(run.stdout.readline(), "ready\n")
        self.assertEqual(self.inside("echo in"), "in\n")
        self.ok("stop", "box")
        self.assertEqual(run.wait(TIMEOUT), 128 + signal.SIGTERM)

    def test_stop_lets_processes_clean_up(self):
        self.boot()
        client = self.attach("trap 'echo bye >file; exit 4' TERM; echo ready; sleep 1000 & wait")
        self.ok("stop", "box")
        self.assertEqual(client.wait(TIMEOUT), 4)
        self.ok("start", "box")
        self.assertEqual(self.inside("cat file"), "bye\n")

    def test_pause_freezes_every_guest(self):
        self.boot()
        client = self.attach("echo ready; read line; echo $line")
        stubs = [pid for pid, name in self.parts().items() if "sentry" in name or "stub" in name]
        self.ok("pause", "box")
        self.assertEqual(self.states(), {"box": "paused"})
        self.eventually(lambda: {process_state(pid) for pid in stubs} - {None, "Z"}, {"T"})
        self.refused("paused", "exec", "box", "true")
        self.ok("resume", "box")
        self.assertEqual(client.communicate("back\n", TIMEOUT)[0], "back\n")
        self.ok("pause", "box")
        self.ok("stop", "box")

    def test_it_stops_when_idle_but_not_while_a_command_runs(self):
        self.boot()
        client = self.attach("echo ready; read; sleep 0.3; echo done")
        self.ok("update", "--idle-timeout", "50ms", "box")
        self.assertEqual(client.communicate("\n", TIMEOUT)[0], "done\n")
        self.eventually(self.states, {"box": "stopped"})
        self.assertIn("had run no command for 50ms", self.ok("logs", "box"))

    def test_its_time_limit_ends_it_with_its_commands(self):
        self.boot()
        client = self.attach("echo ready; sleep 1000")
        self.ok("update", "--timeout", "1ms", "box")
        self.assertIn("time limit", client.communicate(timeout=TIMEOUT)[1])
        self.assertEqual(client.returncode, 124)
        self.eventually(self.states, {"box": "stopped"})

    def test_it_starts_again_after_any_part_was_killed(self):
        for victim in ("stockade", "stockade-sentry", "stockade-gofer"):
            with self.subTest(victim):
                self.boot()
                client = self.attach(f"echo {victim} >file; sync file .; echo ready; sleep 1000")
                parts = self.parts()
                os.kill(next(pid for pid in parts if parts[pid] == victim), signal.SIGKILL)
                self.assertEqual(client.wait(TIMEOUT), 125)
                self.await_gone(parts)
                self.eventually(self.states, {"box": "stopped"})
                self.ok("start", "box")
                self.assertEqual(self.inside("cat file"), f"{victim}\n")

    def test_starts_stops_and_removals_may_race(self):
        def race(*commands):
            runs = [self.start_native(stockade(), *words.split(), "box") for words in commands]
            return [(run.communicate(timeout=TIMEOUT)[1], run.returncode) for run in runs]

        self.assertEqual(race(*["start"] * 4), [("", 0)] * 4)
        self.assertEqual(race(*["stop"] * 4), [("", 0)] * 4)
        for _ in range(4):
            for said, status in race("start", "stop", "rm -f", "start", "rm -f", "stop"):
                if status:
                    self.assertRegex(said, r"\Astockade: .*(no sandbox|was stopped).*\n\Z")
            self.ok("start", "box")
            self.assertEqual(self.inside("echo works"), "works\n")

    def test_start_keeps_none_of_the_callers_descriptors(self):
        script = f"{stockade()} start box 9>&1 | cat"
        self.assertEqual(self.succeed(self.native("sh", "-c", script)), "")


class WithoutNamespaces(NamedTest):
    def test_commands_run_and_are_killed_and_nothing_outlives_it(self):
        program = (*without("namespaces"), stockade())
        if self.native(*program, "run", "true").returncode:
            self.skipTest("this host has no Landlock")
        self.succeed(self.native(*program, "start", "box"))
        spinner = self.detach("while :; do :; done")
        self.detach("sleep 1000")
        self.ok("kill", "box", spinner)
        self.eventually(self.titles, ["sleep 1000"])
        parts = self.parts()
        self.ok("stop", "box")
        self.await_gone(parts)


class Guards(NamedTest):
    def test_bad_names_are_refused(self):
        for name in ("", "..", "a/b", ".hidden", "x" * 65, "a\x1bb"):
            for words in (["start", name], ["rm", "-f", name], ["exec", name, "true"]):
                result = self.cli(*words)
                self.assertEqual(result.returncode, 125, words)
                self.assertNotIn("\x1b", result.stderr)
        self.assertEqual(self.states(), {})

    def test_a_missing_argument_brings_the_usage(self):
        self.refused("usage: stockade snapshot [--rm] NAME TAG", "snapshot", "box")
        self.refused("usage: stockade wait NAME ID", "wait", "box")

    def test_a_long_state_path_works(self):
        self.env["STOCKADE_HOME"] = str(self.root / ("long" * 40) / "state")
        self.boot(name="n" * 64)
        self.assertEqual(self.inside("echo yes", name="n" * 64), "yes\n")

    def test_no_guest_sees_the_state_directory(self):
        self.boot("--write", self.root)
        look = f"test -d {self.project}; test ! -e {self.state}/sandboxes"
        self.inside(look)
        self.sh(look, "--write", self.root)

    @unittest.skipUnless(IS_ROOT, "needs a second user")
    def test_only_its_owner_reaches_it(self):
        self.boot()
        for user in (0, UID + 1):
            result = self.cli("exec", "box", "touch", "/tmp/intruder", user=user)
            self.assertEqual(result.returncode, 125)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
            stranger.settimeout(TIMEOUT)
            stranger.connect(str(self.state / "sandboxes/box/socket"))
            self.assertEqual(stranger.recv(1), b"")
        self.inside("test ! -e /tmp/intruder")

    def test_secrets_are_neither_stored_nor_handed_to_a_command(self):
        self.env.update(TOKEN="very-secret-value", OWN="own-value-of-mine")
        self.boot("--secret", "TOKEN@api.example.test", "-e", "OWN")
        self.assertNotIn("very-secret", self.inside("echo $TOKEN"))
        self.refused("secret TOKEN", "exec", "-e", "TOKEN", "box", "true")
        self.refused("secret TOKEN", "exec", "box", "echo", "very-secret-value")
        self.write(".env", "very-secret-value")
        self.ok("wait", "box", self.detach("cat .env"))
        self.ok("update", "--pids-limit", "100", "box", env={"STOCKADE_HOME": str(self.state)})
        self.assertEqual(self.json("inspect", "box")["options"]["env"], ["OWN"])
        self.ok("stop", "box")
        found = subprocess.run(["grep", "-rqE", "very-secret|own-value", self.state], check=False)
        self.assertEqual(found.returncode, 1)
        del self.env["TOKEN"]
        self.refused("is not set", "start", "box")


class Update(NamedTest):
    def serve(self):
        server = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        server.settimeout(TIMEOUT)
        return server, server.getsockname()[1]

    def connects(self, port):
        script = f"exec 3<>/dev/tcp/127.0.0.1/{port}"
        return self.cli("exec", "box", "bash", "-c", script).returncode == 0

    def test_limits_change_at_once_and_are_kept(self):
        self.boot("--memory", "1g")
        self.ok("update", "--memory", "512m", "box")
        for _ in range(2):
            self.assertEqual(self.inside("cat /sys/fs/cgroup/memory.max"), f"{512 << 20}\n")
            self.ok("stop", "box")
            self.ok("start", "box")
        self.refused("does not take --hide", "update", "--unset", "hide", "box")

    def test_closing_the_network_ends_open_connections_and_it_opens_again(self):
        server, port = self.serve()
        self.boot("--allow", f"localhost:{port}")
        client = self.attach(f"exec 3<>/dev/tcp/127.0.0.1/{port}; echo ready; cat <&3; echo over")
        with server.accept()[0]:
            self.ok("update", "--network", "none", "box")
            self.assertEqual(client.communicate(timeout=TIMEOUT)[0], "over\n")
        self.assertFalse(self.connects(port))
        self.ok("update", "--allow", f"localhost:{port}", "box")
        self.assertTrue(self.connects(port))

    def test_a_slow_egress_is_waited_for_while_the_monitor_is_overdue(self):
        _, port = self.serve()
        self.boot("--cpu-time", "1h", "--allow", f"localhost:{port}")
        egress = self.pid("egress")
        os.kill(egress, signal.SIGSTOP)
        update = self.start_native(stockade(), "update", "--network", "none", "box")
        with self.assertRaises(subprocess.TimeoutExpired):
            update.wait(2)
        os.kill(egress, signal.SIGCONT)
        self.assertEqual(update.wait(TIMEOUT), 0)
        self.assertFalse(self.connects(port))

    def test_a_port_that_is_taken_changes_nothing(self):
        _, port = self.serve()
        self.boot("--allow", f"localhost:{port}")
        before = self.json("inspect", "box")["options"]
        self.refused(str(port), "update", "--network", "none", "-p", f"{port}:80", "box")
        self.assertEqual(self.json("inspect", "box")["options"], before)
        self.assertTrue(self.connects(port))

    def test_a_sandbox_without_a_network_gets_one_only_while_stopped(self):
        _, port = self.serve()
        self.boot()
        self.ok("update", "--network", "none", "box")
        self.refused("started without a network", "update", "--allow", f"localhost:{port}", "box")
        self.assertFalse(self.connects(port))
        self.ok("stop", "box")
        self.ok("update", "--allow", f"localhost:{port}", "box")
        self.ok("start", "box")
        self.assertTrue(self.connects(port))
