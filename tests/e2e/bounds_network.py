"""A base for tests of egress's limits. It moves the test process into a network with only loopback,
where the name server is a thread that does as each test needs."""

import contextlib
import functools
import select
import socket
import struct
import tempfile
import textwrap
import threading
import unittest
from pathlib import Path

import namespace
from bounds import BoundsTest
from dns_question import QUESTION
from lab import RESOLVER

ADDRESSES = [f"44.77.1.{number}" for number in range(1, 10)]
SERVER = ADDRESSES[0]
ALLOW = ("--allow", "*.test", "--allow", SERVER)

HELPERS = f"""{QUESTION}
SERVER, RESOLVER = "{SERVER}", ("198.18.0.1", 53)

# Egress answers this type itself.
PING = question(0xFFFF, "ping.test", 65)

def udp():
    kept.append(socket.socket(type=socket.SOCK_DGRAM))
    kept[-1].setsockopt(socket.IPPROTO_IP, 11, 1)  # IP_RECVERR
    return kept[-1]

def exchange(end, address, data=PING):
    end.sendto(data, address)
    return end.recv(999)

def ending(end):
    try:
        return "data" if end.recv(1) else "closed"
    except ConnectionResetError:
        return "closed"
"""


@functools.cache
def enter():
    try:
        namespace.enter(RESOLVER, *ADDRESSES)
    except OSError as error:
        raise unittest.SkipTest(f"cannot make a network namespace: {error}") from error
    # Once half of its ports are in use, the host takes long to find another.
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("10000 65535")
    with tempfile.NamedTemporaryFile("w") as file:
        print("nameserver", RESOLVER, file=file, flush=True)
        Path(file.name).chmod(0o644)
        namespace.cover("/etc/resolv.conf", Path(file.name))


class NetworkBoundsTest(BoundsTest):
    """Each name has all of ADDRESSES, for `ttl`. One that starts with "once" is answered only once,
    and one with "never" not at all, until "release.test" is asked for."""

    ttl = 0

    def setUp(self):
        enter()
        namespace.assert_no_way_out()
        super().setUp()
        self.asked, self.held = set(), []
        self.serve([self.bound(socket.SOCK_DGRAM, RESOLVER, 53)], self.answer)

    def guest_words(self, program, *options, **keywords):
        program = HELPERS + textwrap.dedent(program)
        return super().guest_words(program, *ALLOW, *options, **keywords)

    def bound(self, kind=socket.SOCK_STREAM, address=SERVER, port=0):
        server = self.enterContext(socket.socket(type=kind))
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind((address, port))
        if kind == socket.SOCK_STREAM:
            server.listen(4096)
        return server

    def serve(self, servers, handle):
        """Calls `handle` with each that is readable, in a thread, until the test ends."""
        stop, stopper = socket.socketpair()
        by_number = {server.fileno(): server for server in servers}
        poll = self.enterContext(select.epoll())
        for end in (self.enterContext(stop), *servers):
            poll.register(end, select.EPOLLIN)

        def loop():
            while (number := poll.poll(maxevents=1)[0][0]) in by_number:
                with contextlib.suppress(ConnectionError):
                    handle(by_number[number])

        thread = threading.Thread(target=loop)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(stopper.close)

    def answer(self, server):
        message, client = server.recvfrom(512)
        question = message[12 : message.index(0, 12) + 5]
        addresses = ADDRESSES if question.endswith(b"\0\1\0\1") else []
        record = struct.pack("!3HIH", 0xC00C, 1, 1, self.ttl, 4)
        reply = message[:2] + struct.pack("!5H", 0x8180, 1, len(addresses), 0, 0) + question
        reply += b"".join(record + socket.inet_aton(address) for address in addresses)

        is_repeated = question[1:].startswith(b"once") and question in self.asked
        self.asked.add(question)
        if is_repeated or question[1:].startswith(b"never"):
            self.held.append((reply, client))
            return
        if question[1:].startswith(b"release"):
            self.asked.clear()
            while self.held:
                server.sendto(*self.held.pop())
        server.sendto(reply, client)
