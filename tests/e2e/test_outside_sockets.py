"""How sockets behave when their other end is on the host, at a server of the test's own."""

import hashlib
import os
import select
import socket
import struct
import textwrap
import threading

from harness import GID, TIMEOUT, UID, SandboxTest, both_platforms

PRELUDE = """
import errno, fcntl, hashlib, os, select, socket, struct, sys, termios
from socket import *

def dial():
    return create_connection(("127.0.0.1", PORT))

def fails(code, call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        assert error.errno == code, error
    else:
        raise AssertionError("no error")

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


def echo(connection):
    while data := connection.recv(1 << 16):
        connection.sendall(data)


@both_platforms
class OutsideSockets(SandboxTest):
    def bound(self, kind=socket.SOCK_STREAM):
        server = socket.socket(socket.AF_INET, kind)
        self.addCleanup(server.close)
        server.settimeout(TIMEOUT)
        server.bind(("127.0.0.1", 0))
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
        return f"PORT = {port}\n{PRELUDE}\n{textwrap.dedent(text)}"

    def guest(self, server, text):
        port = server.getsockname()[1]
        return self.python(self.program(text, port), "--allow", f"localhost:{port}")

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
            assert s.getpeername() == ("127.0.0.1", PORT)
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
            assert s.connect_ex(("127.0.0.1", PORT)) == errno.EINPROGRESS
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
            assert s.connect_ex(("127.0.0.1", PORT)) == errno.EINPROGRESS
            assert await_event(s, select.POLLOUT) & select.POLLERR
            assert s.getsockopt(SOL_SOCKET, SO_ERROR) == errno.ECONNREFUSED
            """,
        )

    def test_other_ports_stay_inside_and_a_guest_listener_wins(self):
        allowed, other = self.bound(), self.bound()
        allowed.listen()
        other.listen()
        self.guest(
            allowed,
            f"""
            fails(errno.ECONNREFUSED, create_connection, {other.getsockname()})
            own = create_server(("127.0.0.1", PORT))
            s = dial()
            assert own.accept()[1] == s.getsockname()
            """,
        )
        self.assertEqual(select.select([allowed, other], [], [], 0)[0], [])

    def test_options_and_listing(self):
        self.converse(
            echo,
            """
            s = dial()
            s.setsockopt(SOL_SOCKET, SO_KEEPALIVE, 1)
            for option in (TCP_SYNCNT, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT, TCP_USER_TIMEOUT):
                s.setsockopt(IPPROTO_TCP, option, 99)
                assert s.getsockopt(IPPROTO_TCP, option) == 99
            s.setsockopt(IPPROTO_TCP, TCP_CONGESTION, b"reno")
            assert s.getsockopt(IPPROTO_TCP, TCP_MAXSEG) >= 536
            info = s.getsockopt(IPPROTO_TCP, TCP_INFO, 32)
            assert (len(info), info[0]) == (32, 1)
            assert f"0100007F:{PORT:04X} 01" in open("/proc/net/tcp").read()
            """,
        )

    def test_one_datagram_socket_serves_inside_and_outside(self):
        server = self.bound(socket.SOCK_DGRAM)

        def work():
            for _ in range(2):
                data, sender = server.recvfrom(1 << 16)
                server.sendto(data.upper(), sender)
            return server.recv(100)

        result = self.in_background(work)
        self.guest(
            server,
            """
            s, host = socket(AF_INET, SOCK_DGRAM), ("127.0.0.1", PORT)
            s.bind(("127.0.0.1", 0))
            s.sendto(b"out", host)
            assert s.recvfrom(100) == (b"OUT", host)
            s.sendto(b"in", s.getsockname())
            assert s.recv(100) == b"in"
            s.connect(host)
            s.send(b"x" * 60000)
            assert s.recv(1 << 16) == b"X" * 60000
            socket(AF_INET, SOCK_DGRAM).sendto(b"last", host)
            os._exit(0)
            """,
        )
        self.assertEqual(result(), b"last")

    def test_published_port_reaches_a_listener_of_either_family(self):
        for address, family in (("127.0.0.1", "AF_INET"), ("", "AF_INET"), ("::1", "AF_INET6")):
            with self.subTest(address=address):
                with self.bound() as placeholder:
                    port = placeholder.getsockname()[1]
                text = f"""
                    server = create_server(("{address}", 8000), family={family})
                    print("ready", flush=True)
                    s = server.accept()[0]
                    s.sendall(read_all(s).upper())
                    """
                guest = self.start("-q", "-p", f"{port}:8000", "python3", "-c", self.program(text))
                self.assertEqual(guest.stdout.readline(), "ready\n")
                with socket.create_connection(("127.0.0.1", port), TIMEOUT) as client:
                    client.sendall(b"hello")
                    client.shutdown(socket.SHUT_WR)
                    self.assertEqual(read_all(client), b"HELLO")
                self.assertEqual(guest.wait(TIMEOUT), 0)

    def test_granted_unix_socket(self):
        path = self.root / "agent.sock"
        server = socket.socket(socket.AF_UNIX)
        self.addCleanup(server.close)
        server.bind(str(path))
        os.chown(path, UID, GID)
        self.serve_once(server, lambda connection: connection.sendall(read_all(connection) * 2))
        text = f"""
            import stat
            assert stat.S_ISSOCK(os.stat("{path}").st_mode)
            s = socket(AF_UNIX)
            s.connect("{path}")
            assert s.getpeername() == "{path}"
            fails(errno.EOPNOTSUPP, send_fds, s, [b"x"], [0])
            s.sendall(b"ab" * 500000)
            s.shutdown(SHUT_WR)
            assert read_all(s) == b"ab" * 1000000
            """
        self.python(self.program(text), "--socket", path)

    def test_interface_exists_only_with_a_network(self):
        text = """
            print([name for _, name in if_nameindex()], len(open("/proc/net/route").readlines()))
            """
        self.assertEqual(self.python(self.program(text)), "['lo'] 1\n")
        self.assertEqual(self.guest(self.bound(), text), "['lo', 'eth0'] 3\n")

    def test_own_address_is_inside(self):
        self.guest(
            self.bound(),
            """
            s = socket(AF_INET, SOCK_DGRAM)
            own = inet_ntoa(fcntl.ioctl(s, 0x8915, struct.pack("40s", b"eth0"))[20:24])
            server = create_server((own, 0))
            client = create_connection(server.getsockname())
            assert server.accept()[1][0] == own
            """,
        )
