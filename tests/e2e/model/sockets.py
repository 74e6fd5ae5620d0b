"""Random operations on connected sockets that never block.

Buffer sizes are not fixed, so little is ever queued. TCP and UDP may deliver late, so their walks
wait for each step's effect on the peer.
"""

import array
import errno
import os
import select
import socket
import time
from socket import MSG_PEEK, MSG_TRUNC, MSG_WAITALL, SHUT_RD, SHUT_RDWR, SHUT_WR, SOL_SOCKET

from .walk import Walk, operation, ready, unread

SIZES = (0, 1, 2, 10, 100, 1500)
QUEUED_MAX = 8
PATIENCE = 60


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the peer saw nothing"
        time.sleep(0.001)


class Pair(Walk):
    """Calls name a socket by its side, 0 or 1. Once one is closed, its side means the other."""

    def begin(self):
        self.ends = []
        self.renew()

    def end(self):
        for end in self.ends:
            end.close()

    def side(self):
        return self.pick(*(side for side in (0, 1) if self.is_open(side)))

    def is_open(self, side):
        return self.ends[side].fileno() >= 0

    def recv(self, side, size, flags):
        data, control, found, _ = self.ends[side].recvmsg(size, 64, flags)
        passed = [fd for _, _, fds in control for fd in array.array("i", fds)]
        for fd in passed:
            os.close(fd)
        if flags & MSG_PEEK and self.ends[side].type == socket.SOCK_STREAM:
            return data  # Linux may add the descriptors of bytes that did not fit.
        return data, passed, found

    def error(self, side):
        return self.ends[side].getsockopt(SOL_SOCKET, socket.SO_ERROR)

    @operation(2)
    def renew(self):
        self.end()
        self.ends = self.connect()
        self.sent = [0, 0]
        for end in self.ends:
            end.setblocking(False)
        self.lines.append(f"a new pair of {self.ends[0].family.name}, {self.ends[0].type.name}")

    @operation(12)
    def receive(self):
        flags = self.some(MSG_PEEK, MSG_WAITALL)
        if self.ends[0].type != socket.SOCK_STREAM:
            flags |= self.some(MSG_TRUNC)
        self.call(self.recv, self.side(), self.pick(*SIZES[1:], 9000), flags)

    @operation(6)
    def look(self):
        fd = self.ends[self.side()].fileno()
        self.call(ready, fd)
        self.call(unread, fd)

    @operation(1)
    def take_error(self):
        self.call(self.error, self.side())


class UnixSockets(Pair):
    kind = "unix"

    def connect(self):
        kind = self.pick(socket.SOCK_STREAM, socket.SOCK_SEQPACKET, socket.SOCK_DGRAM)
        if kind == socket.SOCK_DGRAM or self.some(1, chance=0.5):
            return socket.socketpair(type=kind)
        with socket.socket(socket.AF_UNIX, kind) as listener:
            listener.bind("socket")
            listener.listen()
            client = socket.socket(socket.AF_UNIX, kind)
            client.connect("socket")
            os.unlink("socket")
            return client, listener.accept()[0]

    def sendmsg(self, side, data, count):
        control = [(SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [0] * count))] * bool(count)
        try:
            return self.ends[side].sendmsg([data[:1], data[1:]], control)
        except OSError as error:  # Kernels differ in which of these two they find first.
            raise OSError(
                errno.EPIPE if error.errno == errno.ENOTCONN else error.errno, ""
            ) from None

    def shutdown(self, side, how):
        self.ends[side].shutdown(how)

    @operation(12)
    def send(self):
        side = self.side()
        if self.sent[side] < QUEUED_MAX:
            self.sent[side] += 1
            # Kernels differ in whether an empty packet counts as unread at a close.
            sizes = SIZES[self.ends[side].type == socket.SOCK_SEQPACKET :]
            self.call(self.sendmsg, side, self.noise(self.pick(*sizes)), self.pick(0, 0, 0, 1, 3))

    @operation(1)
    def shut(self):
        self.call(self.shutdown, self.side(), self.pick(SHUT_RD, SHUT_WR, SHUT_RDWR))

    @operation(1)
    def close(self):
        if self.is_open(0) and self.is_open(1):
            side = self.side()
            self.ends[side].close()
            self.lines.append(f"close {side}")


class Tcp(Pair):
    kind = "tcp"

    def connect(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            ends = socket.create_connection(listener.getsockname()), listener.accept()[0]
        for end in ends:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.finished = [False, False]
        return ends

    def await_event(self, side, event):
        wait_for(lambda: ready(self.ends[side]) & event)

    def write(self, side, data):
        return self.ends[side].send(data)

    @operation(12)
    def send(self):
        side, data = self.side(), self.noise(self.pick(*SIZES))
        if not self.is_open(1 - side):
            if self.call(self.write, side, data):
                self.await_event(side, select.POLLHUP)
        elif self.sent[side] < QUEUED_MAX:
            self.sent[side] += 1
            peer = self.ends[1 - side]
            expected = unread(peer) + (self.call(self.write, side, data) or 0)
            wait_for(lambda: unread(peer) == expected)

    @operation(1)
    def finish(self):
        side = self.side()
        if self.is_open(1 - side) and not self.finished[side]:
            self.finished[side] = True
            self.ends[side].shutdown(SHUT_WR)
            self.lines.append(f"shutdown {side}")
            self.await_event(1 - side, select.POLLRDHUP)

    @operation(1)
    def close(self):
        side = self.side()
        if self.is_open(1 - side) and not all(self.finished):
            resets = unread(self.ends[side]) > 0
            self.ends[side].close()
            self.lines.append(f"close {side}")
            self.await_event(1 - side, select.POLLHUP if resets else select.POLLRDHUP)


class Udp(Pair):
    """Both ends stay open, so that no datagram can reach a stranger who took over a port."""

    kind = "udp"

    def connect(self):
        ends = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
        for end in ends:
            end.bind(("127.0.0.1", 0))
        for end, peer in zip(ends, reversed(ends), strict=True):
            end.connect(peer.getsockname())
        return ends

    def write(self, side, parts):
        return [self.ends[side].send(part, socket.MSG_MORE) for part in parts[:-1]] + [
            self.ends[side].send(parts[-1])
        ]

    @operation(12)
    def send(self):
        side = self.side()
        if not ready(self.ends[1 - side], select.POLLIN):
            parts = [self.noise(self.pick(*SIZES)) for _ in range(self.pick(1, 1, 3))]
            self.call(self.write, side, parts)
            wait_for(lambda: ready(self.ends[1 - side], select.POLLIN))
