"""Sockets in a sandbox that may use no network."""

from harness import SandboxTest, both_platforms, needs

LOCAL_WORK = """
import asyncio, multiprocessing, threading

async def echo(reader, writer):
    writer.write(await reader.read())
    writer.close()

async def main():
    loop = asyncio.get_running_loop()
    woken = loop.create_future()
    threading.Thread(target=loop.call_soon_threadsafe, args=(woken.set_result, "woken")).start()
    print(await woken)
    async with await asyncio.start_server(echo, "127.0.0.1") as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(b"x" * 5_000_000)
        writer.write_eof()
        print(len(await reader.read()))

if __name__ == "__main__":
    asyncio.run(main())
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(method, pool.map(abs, [-1, -2]))
"""

WHO_LISTENS = """
import os, socket, subprocess, sys

server = socket.create_server(("127.0.0.1", 8123))
named = socket.socket(socket.AF_UNIX)
named.bind("/tmp/listener")
named.listen()
print(os.getpid(), os.fstat(server.fileno()).st_ino, flush=True)
subprocess.run(sys.argv[1], shell=True, check=True)
"""

# Serves on each address, then has the sandbox in its arguments try to reach them.
OUTSIDE_SERVERS = """
import select, socket, subprocess, sys

subprocess.run("ip link set lo up && ip address add 192.0.2.1 dev lo", shell=True, check=True)
servers = [socket.create_server((host, 8123)) for host in ("127.0.0.1", "192.0.2.1")]
servers.append(socket.socket(type=socket.SOCK_DGRAM))
servers[-1].bind(("192.0.2.1", 8123))
subprocess.run(sys.argv[1:], check=True)
print("reached:", select.select(servers, [], [], 0)[0])
"""

REACH_OUT = """
import errno, socket

for kind, host in [
    (socket.SOCK_STREAM, "127.0.0.1"),
    (socket.SOCK_STREAM, "192.0.2.1"),
    (socket.SOCK_DGRAM, "192.0.2.1"),
]:
    print(errno.errorcode[socket.socket(type=kind).connect_ex((host, 8123))])
"""

WILDCARDS = """
import socket

def try_bind(family, host, port):
    try:
        socket.socket(family).bind((host, port))
        return "free"
    except OSError:
        return "taken"

for dual in (True, False):
    server = socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=dual)
    port = server.getsockname()[1]
    reached = socket.socket().connect_ex(("127.0.0.5", port)) == 0
    print(reached and server.accept()[0].getsockname()[0], end=" ")
    print(try_bind(socket.AF_INET, "0.0.0.0", port), try_bind(socket.AF_INET6, "::1", port))
"""

MISSING_KINDS = """
import errno, socket

for kind in [
    (socket.AF_PACKET, socket.SOCK_RAW),
    (socket.AF_VSOCK, socket.SOCK_STREAM),
    (socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP),
    (socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_SCTP),
]:
    try:
        socket.socket(*kind)
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


@both_platforms
@needs("python3")
class LocalWork(SandboxTest):
    def test_event_loops_and_process_pools_need_no_network(self):
        output = self.assert_same_as_native("python3", self.write("work.py", LOCAL_WORK))
        self.assertIn("forkserver [1, 2]", output)

    def test_ipv6_wildcard_covers_ipv4_only_when_dual(self):
        self.assertEqual(self.python(WILDCARDS), "::ffff:127.0.0.5 taken taken\nFalse free taken\n")


@needs("python3")
class Listings(SandboxTest):
    def listing(self, command):
        """The listener's process id and inode, and the lines that `command` prints."""
        output = self.succeed(self.sandbox("-q", "python3", "-c", WHO_LISTENS, command))
        first, *lines = output.splitlines()
        return *first.split(), lines

    @needs("netstat")
    def test_netstat_names_the_one_listener(self):
        pid, inode, lines = self.listing("netstat -ltnpe")
        self.assertEqual(len(lines), 3, lines)
        self.assertRegex(lines[2], rf"127.0.0.1:8123 +0.0.0.0:\* +LISTEN +\d+ +{inode} +{pid}/")

    @needs("ss")
    def test_ss_names_both_listeners(self):
        pid, inode, lines = self.listing("ss -Hltnpe && ss -Hlx && ss -Hltn sport = :1")
        self.assertEqual(len(lines), 2, lines)
        self.assertRegex(lines[0], rf"LISTEN .* 127.0.0.1:8123 .*pid={pid},.* ino:{inode} ")
        self.assertRegex(lines[1], r"u_str +LISTEN .* /tmp/listener ")

    @needs("lsof")
    def test_lsof_finds_who_has_the_port(self):
        pid, inode, lines = self.listing("lsof -nP -i TCP:8123")
        self.assertRegex(lines[1], rf"python3 +{pid} .* {inode} .* 127.0.0.1:8123 \(LISTEN\)")

    @needs("ip")
    def test_ip_shows_only_loopback(self):
        self.assertEqual(
            self.sh("ip -brief address; ip route").split(),
            ["lo", "UNKNOWN", "127.0.0.1/8", "::1/128"],
        )
        self.assertIn("local 127.0.0.9 dev lo", self.sh("ip route get 127.0.0.9"))

    @needs("ip")
    def test_root_can_bring_loopback_up_but_not_down(self):
        output = self.sh("ip link set lo up; ! ip link set lo down 2>&1", "-u", "0")
        self.assertIn("Operation not permitted", output)


@needs("python3")
class NoWayOut(SandboxTest):
    @needs("ip", "unshare")
    def test_servers_beside_the_sandbox_are_out_of_reach(self):
        isolated = ["unshare", "--map-root-user", "--net"]
        if self.native(*isolated, "ip", "link", "set", "lo", "up").returncode != 0:
            self.skipTest("this user cannot make a network namespace")
        guest = self.command("-q", "python3", "-c", REACH_OUT)
        output = self.succeed(self.native(*isolated, "python3", "-c", OUTSIDE_SERVERS, *guest))
        self.assertEqual(output, "ECONNREFUSED\nENETUNREACH\nENETUNREACH\nreached: []\n")

    def test_missing_kinds_of_socket_fail_as_on_a_kernel_without_them(self):
        self.assertEqual(
            self.python(MISSING_KINDS).split(),
            ["EAFNOSUPPORT", "EAFNOSUPPORT", "EPERM", "EPROTONOSUPPORT"],
        )
