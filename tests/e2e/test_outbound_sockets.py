"""How TCP and UDP sockets to the lab's servers behave, by name (relayed) and by address."""

import os
import signal
import socket
import socketserver
import struct

from harness import TIMEOUT, both_platforms, needs, pid_of
from lab import DENIED, HELLO, OTHER, WEB, WEB6, LabTest
from servers import DatagramEcho, DatagramServer, Echo

RULES = [f"--allow={host}" for host in ("allowed.test", "six.test", WEB, WEB6)]
HOSTS = ("allowed.test", WEB)

# Programs that take a host and a port.
START = """
import errno, os, select, socket, struct, sys, threading
peer = sys.argv[1], int(sys.argv[2])
"""

TUNE = """
names = "SYNCNT MAXSEG KEEPIDLE KEEPINTVL KEEPCNT USER_TIMEOUT NODELAY CORK NOTSENT_LOWAT".split()
def tune(client, values):
    for name, value in zip(names, values):
        option = socket.IPPROTO_TCP, getattr(socket, "TCP_" + name)
        before = client.getsockopt(*option)
        client.setsockopt(*option, value)
        after = client.getsockopt(*option)
        print(name, (before > 0, after > 0) if name == "MAXSEG" else (before, after))
    client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    print(client.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16))

client = socket.socket()
tune(client, [3, 1200, 30, 5, 4, 9000, 1, 1, 4096])
client.connect(peer)
tune(client, [4, 1100, 40, 6, 5, 8000, 0, 0, 8192])
for size in (1, 32, 104):
    info = client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, size)
    print(len(info), info[0])
try:
    client.getsockopt(socket.IPPROTO_TCP, 999)
except OSError as error:
    print(errno.errorcode[error.errno])
client.sendall(b"\\0ping")
print(client.recv(5, socket.MSG_WAITALL), client.getpeername()[1] == peer[1])
"""

# Reads nothing until every buffer on the way is full, and half closes with bytes in flight.
STALL = """
client, data = socket.create_connection(peer), b"\\0" + os.urandom(32 << 20)
client.setblocking(False)
sent = 0
while sent < len(data) and select.select([], [client], [], 0.1)[1]:
    sent += client.send(memoryview(data)[sent:])
client.setblocking(True)
def finish():
    client.sendall(memoryview(data)[sent:])
    client.shutdown(socket.SHUT_WR)
threading.Thread(target=finish).start()
print(client.makefile("rb").read() == data)
"""

READ_TO_RESET = """
client = socket.create_connection(peer)
print(client.recv(4, socket.MSG_WAITALL))
client.sendall(b"\\0")
try:
    print(client.recv(1))
except ConnectionResetError:
    print("reset")
"""

CONNECT = """
client = socket.socket()
print(errno.errorcode[client.connect_ex(peer)])
client = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
if (error := client.connect_ex(peer)) == errno.EINPROGRESS:
    select.select([], [client], [])
    error = client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
print(errno.errorcode[error])
"""

DATAGRAMS = """
family, kind, _, _, address = socket.getaddrinfo(*peer, type=socket.SOCK_DGRAM)[0]
client = socket.socket(family, kind)
for data in (b"", b"one", os.urandom(30000)):
    client.sendto(data, address)
    print(client.recvfrom(65536) == (data, address))
client.connect(address)
client.send(b"two")
print(client.recv(100))
"""

# Takes many ports, so that no receiver's buffer fills.
BURST = """
client, ports = socket.socket(type=socket.SOCK_DGRAM), list(map(int, sys.argv[2:]))
def send(numbers):
    for number in numbers:
        for port in ports:
            client.sendto(bytes([number]), (peer[0], port))
send([0])
print(flush=True)
input()
sender = threading.Thread(target=send, args=[range(1, 100)])
sender.start()
sender.join(0.2)
print(flush=True)
"""

REFUSED_DATAGRAM = """
client = socket.socket(type=socket.SOCK_DGRAM)
try:
    client.connect(peer)
    client.send(b"data")
    client.recv(1)
except OSError as error:
    print(errno.errorcode[error.errno])
"""


class Reset(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"last")
        self.request.recv(1)
        self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(self.request.detach())


@both_platforms
@needs("python3")
class Outbound(LabTest):
    def client(self, program, host, port, rules=RULES):
        return self.succeed(self.sandbox(*rules, "python3", "-c", START + program, host, port))

    def assert_as_native(self, program, port, ending, hosts=HOSTS):
        for host in hosts:
            with self.subTest(host):
                expected = self.succeed(self.native("python3", "-c", START + program, host, port))
                self.assertTrue(expected.endswith(ending), expected)
                self.assertEqual(self.client(program, host, port), expected)

    def test_tcp_options_can_be_read_and_set(self):
        self.assert_as_native(TUNE, self.serve(Echo, WEB), "ENOPROTOOPT\nb'\\x00ping' True\n")

    def test_a_stall_and_a_half_close_lose_nothing(self):
        self.assert_as_native(STALL, self.serve(Echo, WEB), "True\n")

    def test_a_reset_arrives_as_one(self):
        self.assert_as_native(READ_TO_RESET, self.serve(Reset, WEB), "b'last'\nreset\n")

    def test_a_closed_port_refuses(self):
        self.assert_as_native(CONNECT, 9, "ECONNREFUSED\n" * 2)

    def test_the_policy_refuses_with_eacces(self):
        server, port = self.listener(OTHER)
        self.assertEqual(self.client(CONNECT, OTHER, port), "EACCES\n" * 2)
        self.assert_untouched(server)

    def test_datagrams_go_and_return(self):
        for address, name in ((WEB, "allowed.test"), (WEB6, "six.test")):
            port = self.serve(DatagramEcho, address, kind=DatagramServer)
            self.assert_as_native(DATAGRAMS, port, "True\n" * 3 + "b'two'\n", (name, address))

    def test_a_burst_of_datagrams_waits_for_egress(self):
        servers = dict(self.listener(WEB, socket.SOCK_DGRAM) for _ in range(20))
        guest = self.start(*RULES, "python3", "-c", START + BURST, WEB, *servers.values())
        guest.stdout.readline()
        egress = pid_of("egress", guest.pid)
        os.kill(egress, signal.SIGSTOP)
        try:
            print(file=guest.stdin, flush=True)
            guest.stdout.readline()
        finally:
            os.kill(egress, signal.SIGCONT)
        self.assertEqual(guest.wait(), 0)
        for server in servers:
            server.settimeout(TIMEOUT)
            self.assertEqual([server.recv(1)[0] for _ in range(100)], list(range(100)))

    def test_refused_datagrams_fail_and_go_nowhere(self):
        server, port = self.listener(DENIED, socket.SOCK_DGRAM)
        self.assertEqual(self.client(REFUSED_DATAGRAM, DENIED, port), "EACCES\n")
        rules = ("--allow", "denied.test", "--deny", DENIED)
        self.assertEqual(self.client(REFUSED_DATAGRAM, "denied.test", port, rules), "EACCES\n")
        self.assert_untouched(server)

    def test_private_addresses_are_not_looked_up_backwards(self):
        self.sh(f"! getent hosts 10.1.2.3 && getent hosts {OTHER}", "--network", "public")
        asked = {name for name in self.names_asked() if name.endswith(".arpa")}
        self.assertEqual(asked, {"11.0.77.44.in-addr.arpa"})

    def test_sysfs_lists_the_outside_interface(self):
        listing = self.sh("cd /sys/class/net; echo *; cat eth0/mtu eth0/operstate", *RULES)
        self.assertEqual(listing, "eth0 lo\n1500\nup\n")

    @needs("curl")
    def test_one_port_of_the_host_is_lent_and_the_rest_stay_private(self):
        rules = ("--allow", "localhost:80")
        self.assertEqual(self.sh("curl -fsS http://localhost/hello", *rules), HELLO)
        server, port = self.listener("127.0.0.1")
        self.assertEqual(self.client(CONNECT, "localhost", port, rules), "ECONNREFUSED\n" * 2)
        self.assert_untouched(server)
