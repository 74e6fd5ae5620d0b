"""Sockets whose other end is on the host's loopback, or a granted Unix socket."""

import os
import select
import socket

from harness import GID, TIMEOUT, UID, SandboxTest, both_platforms
from outside_streams import StreamBehaviour, echo, read_all


@both_platforms
class OutsideSockets(StreamBehaviour, SandboxTest):
    address, name = "127.0.0.1", "localhost"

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
                # It keeps the port from others. As it does not listen, Stockade can.
                placeholder = self.bound()
                placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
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
