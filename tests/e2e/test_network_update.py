"""`stockade update` replaces the network rules and ports, and cuts what they no longer allow."""

import socket

from harness import TIMEOUT, stockade
from lab import OTHER, WEB, LabTest
from named import NamedTest
from servers import DatagramEcho, DatagramServer, Echo

# Opens a flow for each argument, and for each line of input says which of them still echo.
FLOWS = """
import socket, sys

def echoes(flow, word):
    try:
        flow.send(word)
        return flow.recv(100) == word
    except OSError:
        return False

flows = []
for kind, host, port in (argument.split(":") for argument in sys.argv[1:]):
    flow = socket.socket(type=socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM)
    flow.connect((host, int(port)))
    flows.append((flow, b"text" if kind == "text" else b"\\0"))
for _ in sys.stdin:
    print("".join("y" if echoes(*flow) else "n" for flow in flows), flush=True)
"""

SERVER = """
import socket, threading
server = socket.create_server(("", 8000))
print("ready", flush=True)
def echo(client):
    while data := client.recv(100):
        client.send(data)
    client.close()
while True:
    threading.Thread(target=echo, args=server.accept()[:1]).start()
"""


class NetworkUpdate(NamedTest, LabTest):
    def flows(self, *flows):
        guest = self.start_native(stockade(), "exec", "box", "python3", "-c", FLOWS, *flows)

        def look():
            print(file=guest.stdin, flush=True)
            return guest.stdout.readline().strip()

        return look

    def test_withdrawn_flows_are_cut_and_the_others_go_on(self):
        self.boot("--network", "public")
        flows = []
        for name, address in (("allowed.test", WEB), ("other.test", OTHER)):
            tcp = self.serve(Echo, address)
            udp = self.serve(DatagramEcho, address, kind=DatagramServer)
            # Text stays relayed; other bytes lead to a donated socket.
            flows += [f"text:{name}:{tcp}", f"raw:{name}:{tcp}", f"udp:{name}:{udp}"]
            flows += [f"raw:{address}:{tcp}", f"udp:{address}:{udp}"]
        look = self.flows(*flows)
        self.assertEqual(look(), "yyyyy" + "yyyyy")
        self.ok("update", "--deny", OTHER, "box")
        self.assertEqual(look(), "yyyyy" + "nnnnn")
        self.ok("update", "--deny", "allowed.test", "box")
        self.assertEqual(look(), "nnnyy" + "nnnnn")
        self.ok("update", "--network", "none", "box")
        self.assertEqual(look(), "n" * 10)

    def test_a_new_rule_opens_a_name_and_a_port_of_the_host(self):
        port = self.serve(Echo, "127.0.0.1")
        self.boot("--allow", "allowed.test")
        for target in ("other.test/80", f"127.0.0.1/{port}"):
            self.inside(f"! (: </dev/tcp/{target})")
        self.ok("update", "--allow", "other.test", "--allow", f"localhost:{port}", "box")
        self.inside(f": </dev/tcp/other.test/80; : </dev/tcp/127.0.0.1/{port}")

    def client(self, port):
        client = self.closing(socket.create_connection(("127.0.0.1", port), TIMEOUT))
        self.assert_echoes(client)
        return client

    def assert_echoes(self, client):
        client.send(b"x")
        self.assertEqual(client.recv(1), b"x")

    def test_ports_come_and_go_or_nothing_changes(self):
        self.boot("-p", "7001:8000")
        self.attach(f"exec python3 -c '{SERVER}'")
        first = self.client(7001)
        self.ok("update", "-p", "7002:8000", "box")
        second = self.client(7002)

        _, taken = self.listener("127.0.0.1")
        self.refused("in use", "update", "--unset", "publish", "-p", f"{taken}:8000", "box")
        self.assert_echoes(first)
        self.client(7001).close()

        self.ok("update", "--unset", "publish", "-p", "7002:8000", "box")
        self.assertRaises(ConnectionResetError, first.recv, 1)
        self.assertRaises(ConnectionRefusedError, self.client, 7001)
        second.shutdown(socket.SHUT_WR)
        self.assertEqual(second.recv(1), b"")
        self.client(7002)
