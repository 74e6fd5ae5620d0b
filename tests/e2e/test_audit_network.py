"""What egress puts in the audit log, and that no secret gets there."""

import json
import socket

from audit_log import Audited, having, records
from harness import needs
from lab import DENIED, WEB, LabTest

SECRET = "Sk-0123456789-AbCdEf"


@needs("curl")
class Network(Audited, LabTest):
    def test_lookups_connections_and_refusals_are_trusted(self):
        script = f"curl -fsS4 allowed.test/hello; curl denied.test; curl {DENIED}; true"
        log = self.audit("--allow", "allowed.test", "sh", "-c", script)
        egress = having(log, source="egress", trusted=True)
        self.assert_has(egress, event="lookup", name="allowed.test", query_type=1)
        self.assert_has(
            egress, event="connect", name="allowed.test", address=WEB, port=80, protocol="tcp"
        )
        refusals = having(egress, event="refusal", kind="network", reason="not-allowed")
        self.assert_has(refusals, name="denied.test", detail="unlisted")
        self.assert_has(refusals, address=DENIED, port=80)
        self.assertEqual(len(having(egress, event="connect")), 1)

    def test_datagrams(self):
        server, port = self.listener(WEB, socket.SOCK_DGRAM)
        server.settimeout(60)
        log = self.root / "log"
        script = f"exec >/dev/udp/{WEB}/{port}; echo; read line"
        run = self.start("--audit", log, "--allow", WEB, "bash", "-c", script)
        server.recv(1)
        run.communicate("\n")
        self.assert_has(records(log), event="connect", protocol="udp", address=WEB, port=port)

    def test_a_granted_socket(self):
        path = self.root / "service"
        server = self.closing(socket.socket(socket.AF_UNIX))
        server.bind(str(path))
        server.listen()
        path.chmod(0o666)
        program = f"import socket; socket.socket(socket.AF_UNIX).connect('{path}')"
        log = self.audit("--socket", path, "python3", "-c", program)
        self.assert_has(log, source="egress", event="connect", protocol="unix", name=str(path))

    def test_a_published_port(self):
        log = self.root / "log"
        program = "import socket as s; l = s.create_server(('', 8000)); print(flush=1); l.accept()"
        run = self.start("--audit", log, "-p", "18123:8000", "python3", "-c", program)
        run.stdout.readline()
        self.closing(socket.create_connection(("127.0.0.1", 18123)))
        self.assertEqual(run.wait(), 0)
        self.assert_has(records(log), event="accept", trusted=True, address="127.0.0.1", port=8000)

    def test_without_a_network(self):
        report = self.report("curl", "-s", "allowed.test")
        self.assert_has(report["refusals"], reason="no-network", name="allowed.test")
        self.assertRegex(self.result.stderr, "^stockade: .*no network.* --allow allowed.test\n$")
        report = self.report("curl", "-s", WEB)
        self.assert_has(report["refusals"], reason="no-network", address=WEB, port=80)
        self.assertRegex(self.result.stderr, f"^stockade: .*no network.* --allow {WEB}:80\n$")

    def test_asking_for_ones_own_address_explains_nothing(self):
        program = f"import socket; socket.socket(type=2).connect_ex(('{WEB}', 9)); exit(1)"
        self.assertEqual(self.report("python3", "-c", program)["advice"], [])

    def test_a_test_runners_look_for_updates_explains_nothing(self):
        script = "{ : </dev/tcp/allowed.test/80; } 2>&-; /bin/false; exit $?"
        report = self.report("bash", "-c", script)
        self.assert_has(report["refusals"], name="allowed.test")
        self.assertEqual(report["advice"], [])

    def test_a_refusal_is_told_once(self):
        report = self.report("--allow", "allowed.test", "curl", "-sS", "denied.test")
        self.assert_has(report["refusals"], source="egress", name="denied.test")
        self.assertEqual(self.result.stderr.count("stockade:"), 1, self.result.stderr)

    def test_a_secret_that_the_guest_finds_is_masked(self):
        self.env["TOKEN"] = SECRET
        self.write(".env", SECRET)
        script = """
            key=$(cat .env); touch "file-$key"; curl -s "$key.denied.test"
            for n in 24540 24550; do /bin/true "$(printf "%0${n}d" 0)$key"; done
        """
        options = "--allow", "allowed.test", "--secret", "TOKEN@allowed.test", "--write", "."
        log = self.audit(*options, "sh", "-c", script)
        report = self.report(*options, "sh", "-c", script)
        self.assert_has(log, source="gofer", path=f"{self.project}/file-{'*' * len(SECRET)}")
        self.assertTrue(self.assert_has(log, truncated=True)["argv"][1].endswith("0" + "*" * 16))
        self.assertNotIn(SECRET[:8].lower(), json.dumps([log, report]).lower())
