"""The network options: their errors, what the guest is given, and the life of egress."""

import os
import signal
import socket

from harness import descendants, pid_of, process_state, wait_until
from lab import LabTest

VALUE = "the-real-value-0123"
SECRET = ("--secret", "KEY@api.example.test")
RULE = ("--allow", "api.example.test")


class NetworkOptions(LabTest):
    def setUp(self):
        super().setUp()
        self.env["KEY"] = VALUE

    def refusal(self, *arguments):
        result = self.sandbox(*arguments, "echo", "ran")
        self.assertEqual((result.returncode, result.stdout), (125, ""))
        self.assertEqual(result.stderr.count("\n"), 1, result.stderr)
        self.assertNotIn(VALUE, result.stderr)
        return result.stderr

    def start_waiting(self, *options):
        process = self.start(*options, "sh", "-c", "echo ready; exec cat")
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def test_bad_values_are_explained(self):
        for flag, value, complaint in (
            ("--network", "bridge", "none, public or host"),
            ("--allow", f"https://me:{VALUE}@a.test/", "it is a URL"),
            ("--allow", "a.test:70000", 'bad rule "a.test:70000" for --allow'),
            ("--deny", "10.0.0.0/33", "for --deny"),
            ("--allow", "@nothing", "unknown preset"),
            ("-p", "80", "HOSTPORT:GUESTPORT"),
            ("-p", "0:80", "HOSTPORT:GUESTPORT"),
            ("-p", ":8080:80", "HOSTPORT:GUESTPORT"),
            ("-p", "::1:8080:80", "[::1]:8080:80"),
            ("-p", "53:53/udp", "a TCP port"),
            ("--socket", "missing", "No such file"),
            ("--socket", ".", "not a socket"),
            ("--secret", "KEY", "NAME@HOST"),
            ("--secret", f"KEY={VALUE}@a.test", "not its value"),
            ("--secret", "KEY@192.0.2.1", "expected a name"),
            ("--secret", "KEY@a.test:443", "no port"),
            ("--secret", "UNSET@a.test", "is not set"),
        ):
            with self.subTest(flag=flag, value=value):
                self.assertIn(complaint, self.refusal(flag, value))

    def test_a_port_in_use_is_explained(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
            self.assertIn("in use", self.refusal("-p", f"{port}:80"))

    def test_the_guest_gets_a_fresh_placeholder_however_the_value_is_given(self):
        file = self.write(self.home / "keys", f"KEY={VALUE}\n")
        seen = set()
        for options in ((), ("-e", "KEY"), ("--env-file", file)):
            self.assertNotIn(VALUE, self.sh("env", *SECRET, *options))
            seen.add(self.sh("echo $KEY", *SECRET, *options))
        self.assertEqual(len(seen), 3)
        for placeholder in seen:
            self.assertRegex(placeholder, r"^stockade-secret-[0-9a-f]{32}\n$")

    def test_a_run_that_would_give_the_value_away_is_refused(self):
        self.assertIn("variable COPY holds", self.refusal(*SECRET, "-e", f"COPY=Bearer {VALUE}"))
        self.assertIn("the command holds", self.refusal(*SECRET, "env", f"A={VALUE}"))

    def test_a_value_that_no_header_can_hold_is_refused(self):
        self.assertIn("control character", self.refusal(*SECRET, "-e", f"KEY={VALUE}\r"))
        self.assertIn("8 to 8192 bytes", self.refusal(*SECRET, "-e", "KEY=short"))

    def test_the_guest_trusts_one_more_certificate_with_a_secret(self):
        count = "grep -c 'BEGIN CERTIFICATE' ${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}"
        self.assertEqual(int(self.sh(count, *SECRET)), int(self.sh(count, *RULE)) + 1)

    def test_the_proxy_is_kept_from_the_guest(self):
        self.env.update(HTTPS_PROXY="http://other.test:3128", NO_PROXY="a.test")
        self.assertNotIn("proxy", self.sh("env", *RULE).lower())

    def test_a_refusal_is_told_once_with_the_flag_that_allows_it(self):
        script = "getent hosts other.example.test; getent hosts other.example.test"
        result = self.sandbox(*RULE, "sh", "-c", script)
        self.assertEqual(result.returncode, 2)
        self.assertEqual(result.stderr.count("--allow other.example.test"), 1, result.stderr)
        self.assertEqual(self.sandbox("-q", *RULE, "sh", "-c", script).stderr, "")

    def test_what_the_guest_sent_last_is_delivered(self):
        server = socket.socket(socket.AF_UNIX)
        self.addCleanup(server.close)
        path = self.home / "service"
        server.bind(str(path))
        path.chmod(0o777)
        server.listen()
        server.settimeout(20)
        program = (
            "import os, socket; s = socket.socket(socket.AF_UNIX);"
            f"s.connect('{path}'); s.sendall(bytes(3000000)); os._exit(0)"
        )
        process = self.start("--socket", path, "python3", "-c", program)
        with server.accept()[0] as peer, peer.makefile("rb") as stream:
            self.assertEqual(len(stream.read()), 3000000)
        self.assertEqual(process.wait(), 0)

    def test_egress_runs_only_for_a_policy_with_some_network(self):
        for options in ((), ("--network", "none"), ("--deny", "a.test")):
            self.assertNotIn(
                "stockade-egress", descendants(self.start_waiting(*options).pid).values()
            )
        self.assertIn("stockade-egress", descendants(self.start_waiting(*RULE).pid).values())

    def test_the_sandbox_ends_with_egress(self):
        process = self.start_waiting(*RULE)
        parts = descendants(process.pid)
        os.kill(pid_of("egress", process.pid), signal.SIGKILL)
        self.assertEqual(process.wait(), 125)
        self.assertIn("the egress process was killed by signal 9", process.stderr.read())
        self.assertEqual([pid for pid in parts if process_state(pid)], [])

    def test_egress_ends_with_the_supervisor(self):
        process = self.start_waiting(*RULE)
        egress = pid_of("egress", process.pid)
        process.kill()
        wait_until(lambda: process_state(egress) in (None, "Z"), "egress to end")
