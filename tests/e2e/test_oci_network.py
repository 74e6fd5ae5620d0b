"""A container's sockets are real in its network namespace, which here is the lab's own."""

import os
import re
import select
import socket
import struct
import threading
import unittest
from pathlib import Path

import namespace
from harness import TIMEOUT, descendants, needs, pid_of
from oci_bundle import Bundle
from oci_lab import enter, only_stockade, run, succeed, wait_for
from outside_streams import FAILS

NEAR, FAR = "44.77.0.10", "44.77.0.11"

PRELUDE = f"""
import errno, sys
from socket import *

{FAILS}
def say(*words):
    sys.stdout.write(" ".join(map(str, words)) + "\\n")
    sys.stdout.flush()
"""


def setUpModule():
    enter()
    namespace.add_address("lo:0", NEAR)
    namespace.add_address("lo:1", FAR)
    namespace.assert_no_way_out()


def serve_names(server, asked):
    """Answers every question for an IPv4 address with NEAR, until an empty datagram comes."""
    while True:
        message, client = server.recvfrom(512)
        if not message:
            return
        end = message.index(0, 12) + 5
        asked.append(message[12:end])
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(NEAR)
        count = message[end - 4 : end - 2] == b"\0\1"
        head = message[:2] + struct.pack("!5H", 0x8180, 1, count, 0, 0)
        server.sendto(head + message[12:end] + record * count, client)


@needs("/usr/bin/python3")
class ContainerNetwork(unittest.TestCase):
    def setUp(self):
        self.bundle = Bundle(self)
        self.config = self.bundle.config
        self.config["linux"]["namespaces"][1]["path"] = f"/proc/{os.getpid()}/ns/net"
        for path in ("/usr", "/lib", "/lib64"):
            if os.path.exists(path):
                self.bundle.bind(path, path, "ro")

    def server(self, address="127.0.0.1", kind=socket.SOCK_STREAM, port=0):
        server = socket.socket(socket.AF_INET, kind)
        self.addCleanup(server.close)
        server.settimeout(TIMEOUT)
        server.bind((address, port))
        if kind == socket.SOCK_STREAM:
            server.listen()
        return server

    def program(self, text):
        self.config["process"]["args"] = ["/usr/bin/python3", "-Sc", PRELUDE + text]

    def python(self, text):
        self.program(text)
        return succeed(self.bundle.run())

    def start(self, text):
        """Returns the port that the program prints first."""
        self.program(text)
        output = self.bundle.start().output
        return int(wait_for(lambda: re.search(r"^(\d+)\n", output(), re.M), output)[1])

    def assert_succeeds(self):
        self.assertEqual(self.bundle.wait(), 0, self.bundle.output())

    def test_a_listener_is_real_and_sees_real_addresses(self):
        port = self.start(f"""
server = create_server(("::", 0), family=AF_INET6, dualstack_ipv6=True)
say(server.getsockname()[1])
for _ in range(2):
    client, peer = server.accept()
    client.sendall(f"{{client.getsockname()[0]}} {{peer[0]}} {{peer[1]}}".encode())
    client.close()
own = create_connection(("{NEAR}", server.getsockname()[1]))
assert server.accept()[1][1] == own.getsockname()[1]
""")
        for address, seen in ((NEAR, f"::ffff:{NEAR}"), ("::1", "::1")):
            with socket.create_connection((address, port), TIMEOUT) as client:
                expected = f"{seen} {seen} {client.getsockname()[1]}"
                self.assertEqual(client.makefile().read(), expected)
        self.assert_succeeds()

    def test_ports_are_held_and_freed_in_the_namespace(self):
        taken, udp = self.server(), self.server(kind=socket.SOCK_DGRAM)
        self.python(f"""
fails(errno.EADDRINUSE, socket().bind, {taken.getsockname()})
fails(errno.EADDRINUSE, socket(type=SOCK_DGRAM).bind, {udp.getsockname()})
fails(errno.EADDRNOTAVAIL, socket().bind, ("44.77.0.99", 0))
for kind in (SOCK_STREAM, SOCK_DGRAM):
    for _ in range(50):
        with socket(type=kind) as s:
            s.bind(("127.0.0.1", 7000))
twins = [create_server(("127.0.0.1", 7001), reuse_port=True) for _ in range(2)]
twins.clear()
fails(errno.ECONNREFUSED, create_connection, ("127.0.0.1", 7001))
fails(errno.ENETUNREACH, create_connection, ("44.77.0.99", 80))
""")

    @only_stockade
    def test_a_guest_cannot_join_anothers_shared_port(self):
        with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
            call = f"lambda: create_server({other.getsockname()}, reuse_port=True)"
            self.python(f"fails(errno.EADDRINUSE, {call})")

    def test_a_connection_has_its_real_source(self):
        server = self.server()
        told = self.python(f"""
for source in (None, ("{FAR}", 0), ("{FAR}", 7002)):
    say(create_connection({server.getsockname()}, source_address=source).getsockname())
""")
        seen = []
        for _ in range(3):
            connection, peer = server.accept()
            connection.close()
            seen.append(str(peer))
        self.assertEqual(told.splitlines(), seen)
        self.assertEqual(seen[2], str((FAR, 7002)))

    def test_datagrams_come_from_strangers_and_refusals_are_told(self):
        port = self.start("""
s = socket(type=SOCK_DGRAM)
s.bind(("", 0))
say(s.getsockname()[1])
data, peer = s.recvfrom(100)
s.sendto(data.upper(), peer)
lost = socket(type=SOCK_DGRAM)
lost.connect(("127.0.0.1", 9))
lost.send(b"x")
fails(errno.ECONNREFUSED, lost.recv, 1)
""")
        client = self.server(kind=socket.SOCK_DGRAM)
        client.sendto(b"ping", ("127.0.0.1", port))
        self.assertEqual(client.recvfrom(100), (b"PING", ("127.0.0.1", port)))
        self.assert_succeeds()

    def test_low_ports_follow_the_capability_and_the_sysctl(self):
        del self.config["linux"]["namespaces"][1]["path"]
        self.python('socket().bind(("", 80))')
        self.config["process"]["user"] = {"uid": 1000, "gid": 1000}
        self.config["process"]["capabilities"] = {}
        self.python('fails(errno.EACCES, socket().bind, ("", 80))')
        self.config["linux"]["sysctl"] = {"net.ipv4.ip_unprivileged_port_start": "0"}
        self.python('socket().bind(("", 80))')

    @needs("ip", "nsenter")
    def test_interfaces_are_those_at_start(self):
        del self.config["linux"]["namespaces"][1]["path"]
        script = "ip -o -4 addr; ip route; route -n; ifconfig in0; cat /sys/class/net/in0/mtu"
        self.config["process"]["args"] = ["sh", "-ec", script]
        succeed(self.bundle.create())
        steps = """
            ip link add in0 mtu 1400 type veth peer name in1
            ip link set in0 up; ip link set in1 up
            ip addr add 10.9.8.7/22 dev in0; ip route add default via 10.9.8.1
        """
        inside = ("nsenter", f"--net=/proc/{self.bundle.pid}/ns/net", "sh", "-ec", steps)
        if "Unknown device type" in (made := run(*inside)).stderr:
            self.skipTest("the host has no veth")
        succeed(made)
        succeed(self.bundle.call("start", self.bundle.id))
        self.assert_succeeds()
        for line in (
            r"in0 +inet 10.9.8.7/22",
            r"default via 10.9.8.1 dev in0",
            r"10.9.8.0 +0.0.0.0 +255.255.252.0 +U .*in0",
            r"inet addr:10.9.8.7 .*Mask:255.255.252.0",
            r"\n1400\n",
        ):
            self.assertRegex(self.bundle.output(), line)

    def use_name_server(self):
        asked, server = [], self.server("127.0.0.11", socket.SOCK_DGRAM, 53)
        server.settimeout(None)
        thread = threading.Thread(target=serve_names, args=(server, asked), daemon=True)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(server.sendto, b"", server.getsockname())
        settings = self.bundle.top / "resolv.conf"
        settings.write_text("nameserver 127.0.0.11\n")
        self.bundle.bind(settings, "/etc/resolv.conf", "ro")
        return asked

    def test_names_are_the_engines(self):
        self.use_name_server()
        self.assertEqual(self.python('say(gethostbyname("db.test"))'), f"{NEAR}\n")

    @only_stockade
    def test_an_allowlist_leaves_loopback_and_replies_open(self):
        asked = self.use_name_server()
        self.config["annotations"] = {"io.stockade.allow": "db.test"}
        near, local = self.server(NEAR), self.server()
        far, far_udp = self.server(FAR), self.server(FAR, socket.SOCK_DGRAM)
        port = self.start(f"""
create_connection(("db.test", {near.getsockname()[1]}))
create_connection({local.getsockname()})
fails(EAI_NONAME, getaddrinfo, "other.test", 80)
fails(errno.EACCES, create_connection, {far.getsockname()})
fails(errno.EACCES, create_connection, ("127.0.0.11", 7003))
s = socket(type=SOCK_DGRAM)
s.sendto(b"unasked", {far_udp.getsockname()})
fails(errno.EACCES, s.recv, 1)
say(s.getsockname()[1])
s.sendto(*s.recvfrom(100))
""")
        far_udp.sendto(b"asked", (FAR, port))
        self.assertEqual(far_udp.recv(100), b"asked")
        self.assert_succeeds()
        self.assertEqual(select.select([near, local, far], [], [], 0)[0], [near, local])
        self.assertEqual({name[:-4] for name in asked}, {b"\2db\4test\0"})

    @only_stockade
    def test_egress_is_loaded_only_for_a_socket(self):
        self.config["process"]["args"] = ["sh", "-c", "echo ready; exec sleep 1000"]
        self.bundle.start().await_output("ready")
        self.assertNotIn("stockade-egress", descendants(self.bundle.pid).values())
        succeed(self.bundle.call("exec", self.bundle.id, "ip", "addr"))
        egress = pid_of("egress", self.bundle.pid)
        self.assertIn("CapPrm:\t0000000000000400", Path(f"/proc/{egress}/status").read_text())
        self.assertEqual(os.listdir(f"/proc/{egress}/root"), ["etc"])
