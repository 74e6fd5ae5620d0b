"""How a connection to a server of the test's own behaves, whether egress relays it or not."""

import hashlib
import os
import socket
import struct
import textwrap
import threading

from harness import TIMEOUT, pid_of, wait_until

FAILS = """
def fails(code, call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        assert error.errno == code, error
    else:
        raise AssertionError("no error")
"""
PRELUDE = f"""
import errno, fcntl, hashlib, os, select, socket, struct, sys, termios
from socket import *

HOST = gethostbyname(NAME)

def dial():
    return create_connection((HOST, PORT))

{FAILS}
def await_event(sock, events):
    poller = select.poll()
    poller.register(sock, events)
    return poller.poll()[0][1]

def read_all(sock):
    return b"".join(iter(lambda: sock.recv(1 << 20), b""))
"""
RESET_ON_CLOSE = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


def is_socket(link):
    try:
        return os.readlink(link).startswith("socket:")
    except FileNotFoundError:
        return False


def echo(connection):
    while data := connection.recv(1 << 16):
        connection.sendall(data)


class StreamBehaviour:
    """For a SandboxTest. Servers are at `address`, which the guest is allowed as `name`."""

    def bound(self, kind=socket.SOCK_STREAM):
        server = socket.socket(socket.AF_INET, kind)
        self.addCleanup(server.close)
        server.settimeout(TIMEOUT)
        server.bind((self.address, 0))
        return server

    def in_background(self, work):
        """Returns a function that waits for the work's result."""
        results = []
        thread = threading.Thread(target=lambda: results.append(work()), daemon=True)
        thread.start()

        def result():
            thread.join(TIMEOUT)
            return results[0]

        return result

    def serve_once(self, server, handler):
        def work():
            with server.accept()[0] as connection:
                return handler(connection)

        server.listen()
        return self.in_background(work)

    def program(self, text, port=0):
        return f"NAME, PORT = {self.name!r}, {port}\n{PRELUDE}\n{textwrap.dedent(text)}"

    def guest(self, server, text):
        port = server.getsockname()[1]
        return self.python(self.program(text, port), "--allow", f"{self.name}:{port}")

    def converse(self, handler, text):
        """Runs a guest against a server for one connection. Returns what the handler did."""
        server = self.bound()
        result = self.serve_once(server, handler)
        self.guest(server, text)
        return result()

    def test_half_close_leaves_the_other_direction_open(self):
        self.converse(
            lambda connection: connection.sendall(read_all(connection).upper()),
            """
            s = dial()
            assert s.getpeername() == (HOST, PORT)
            s.sendall(b"hello")
            s.shutdown(SHUT_WR)
            fails(errno.EPIPE, s.send, b"more")
            assert read_all(s) == b"HELLO"
            assert await_event(s, 0) == select.POLLHUP
            """,
        )

    def test_guest_can_send_after_the_peer_has_ended(self):
        def handler(connection):
            connection.shutdown(socket.SHUT_WR)
            return read_all(connection)

        text = """
            s = dial()
            assert await_event(s, select.POLLRDHUP) == select.POLLRDHUP
            assert s.recv(1) == b""
            s.sendall(b"late")
            """
        self.assertEqual(self.converse(handler, text), b"late")

    def test_last_bytes_before_exit_arrive(self):
        text = "s = dial(); s.sendall(bytes(range(256)) * 40000); os._exit(0)"
        self.assertTrue(self.converse(read_all, text) == bytes(range(256)) * 40000)

    def test_small_sends_arrive_whatever_the_guest_does_next(self):
        sends = "s = dial(); [s.send(b'\\0%d' % i) for i in range(500)]"
        expected = b"".join(b"\0%d" % i for i in range(500))
        for ending in ("os._exit(0)", "s.close()", "s.shutdown(SHUT_WR); s.recv(1)"):
            self.assertEqual(self.converse(read_all, f"{sends}; {ending}"), expected)

        server = self.bound()
        port = server.getsockname()[1]
        result = self.serve_once(server, lambda peer: peer.recv(len(expected), socket.MSG_WAITALL))
        program = self.program(f"{sends}\nwhile True: pass", port)
        self.start("-q", "--allow", f"{self.name}:{port}", "python3", "-c", program)
        self.assertEqual(result(), expected)

    def test_download_is_intact_at_any_read_size(self):
        data = os.urandom(8 << 20)
        text = f"""
            s, digest, turn = dial(), hashlib.sha256(), 0
            while part := s.recv([5, 4096, 70000, 100, 1 << 20][turn % 5]):
                digest.update(part)
                turn += 1
            assert digest.hexdigest() == "{hashlib.sha256(data).hexdigest()}"
            """
        self.converse(lambda connection: connection.sendall(data), text)

    def test_edge_triggered_epoll_misses_nothing(self):
        self.converse(
            echo,
            """
            s = socket()
            s.setblocking(False)
            assert s.connect_ex((HOST, PORT)) == errno.EINPROGRESS
            poller = select.epoll()
            poller.register(s, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET)
            data, sent, got = memoryview(os.urandom(16 << 20)), 0, bytearray()
            while len(got) < len(data):
                poller.poll()
                assert s.getsockopt(SOL_SOCKET, SO_ERROR) == 0
                try:
                    while sent < len(data):
                        sent += s.send(data[sent:])
                except BlockingIOError:
                    pass
                try:
                    while len(part := s.recv(50000)) == 50000:
                        got += part
                    got += part
                except BlockingIOError:
                    pass
            assert got == data
            assert select.select([s], [], [], 0)[0] == []
            """,
        )

    def test_writable_means_that_a_send_takes_something(self):
        server = self.bound()
        server.listen()
        self.guest(
            server,
            """
            for size in (100, 4096, 65536):
                s = dial()
                s.setblocking(False)
                while select.select([], [s], [], 0)[1]:
                    assert s.send(bytes(size))
            """,
        )

    def test_peek_and_queue_length(self):
        self.converse(
            echo,
            """
            s = dial()
            fails(errno.EAGAIN, s.recv, 1, MSG_DONTWAIT)
            s.sendall(b"x" * 9000)
            assert s.recv(9000, MSG_PEEK | MSG_WAITALL) == b"x" * 9000
            assert fcntl.ioctl(s, termios.FIONREAD, bytes(4)) == struct.pack("i", 9000)
            assert s.recv(9000, MSG_WAITALL) == b"x" * 9000
            """,
        )

    def test_reset_comes_after_the_bytes(self):
        def handler(connection):
            connection.recv(1)
            connection.sendall(b"last")
            connection.setsockopt(*RESET_ON_CLOSE)

        self.converse(
            handler,
            """
            s = dial()
            s.send(b"!")
            assert await_event(s, 0) == select.POLLERR | select.POLLHUP
            assert s.recv(100) == b"last"
            fails(errno.ECONNRESET, s.recv, 100)
            fails(errno.EPIPE, s.send, b"x")
            """,
        )

    def test_guest_can_reset(self):
        def handler(connection):
            connection.sendall(b"!")
            try:
                return connection.recv(1)
            except ConnectionResetError:
                return "reset"

        text = f"s = dial(); s.recv(1); s.setsockopt(*{RESET_ON_CLOSE}); s.close()"
        self.assertEqual(self.converse(handler, text), "reset")

    def test_closed_port_is_refused(self):
        self.guest(
            self.bound(),
            """
            fails(errno.ECONNREFUSED, dial)
            s = socket()
            s.setblocking(False)
            assert s.connect_ex((HOST, PORT)) == errno.EINPROGRESS
            assert await_event(s, select.POLLOUT) & select.POLLERR
            assert s.getsockopt(SOL_SOCKET, SO_ERROR) == errno.ECONNREFUSED
            """,
        )

    def test_many_connections_at_once_leave_no_descriptors(self):
        server = self.bound()
        server.listen(1024)
        port = server.getsockname()[1]
        text = """
            print(flush=True)
            input()
            clients = [socket() for _ in range(800)]
            for s in clients:
                s.setblocking(False)
                s.connect_ex((HOST, PORT))
            for s in clients[::2]:
                s.close()
            for s in clients[1::2]:
                s.setblocking(True)
                s.sendall(b"x")
                s.close()
            print(flush=True)
            input()
            """
        program = self.program(text, port)
        guest = self.start("-q", "--allow", f"{self.name}:{port}", "python3", "-c", program)
        guest.stdout.readline()
        sentry = pid_of("sentry", guest.pid)

        def sockets():
            return sum(is_socket(entry) for entry in os.scandir(f"/proc/{sentry}/fd"))

        try:
            before = sockets()
        except PermissionError:
            self.skipTest("only root may list the sentry's descriptors")
        print(file=guest.stdin, flush=True)
        self.assertEqual(guest.stdout.readline(), "\n")
        wait_until(lambda: sockets() <= before, "the sentry to close its sockets")
