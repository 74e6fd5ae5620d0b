"""The limits of the network that take thousands of sockets, or seconds, to reach; see bounds.py."""

import contextlib
import select
import socket

from bounds import GIB, row
from bounds_network import ADDRESSES, SERVER, NetworkBoundsTest
from harness import TIMEOUT, pid_of


def tell_source_port(server):
    _, client = server.recvfrom(999)
    server.sendto(b"%d" % client[1], client)


def bytes_until_end(end):
    total = 0
    with contextlib.suppress(ConnectionResetError):
        while data := end.recv(65536):
            total += len(data)
    return total


class Counts(NetworkBoundsTest):
    @row("DNS questions that wait", "2,048")
    def test_questions(self):
        program = """
            end = udp()
            for number in range(2100):
                end.sendto(question(number, f"never{number}.test", 16), RESOLVER)
                reply = exchange(end, RESOLVER)
                if reply[:2] != PING[:2]:
                    break
            print(int.from_bytes(reply[:2], "big"), reply[3] & 15)
        """
        self.assertEqual(self.guest(program), "2048 2")  # SERVFAIL

    @row("names that are kept", "2,048")
    def test_names(self):
        self.need_descriptors(4096)
        program = """
            end, poll = udp(), select.poll()
            questions = [question(number, f"once{number}.test", 1) for number in range(2049)]
            replies = [exchange(end, RESOLVER, text) for text in questions]
            ends = [socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) for _ in replies]
            for end, reply in zip(ends, replies):
                end.connect_ex((socket.inet_ntoa(reply[-4:]), 80))
                poll.register(end, select.POLLOUT)
            (end,) = (ends[number - ends[0].fileno()] for number, _ in poll.poll())
            error = end.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            print(ends.index(end), errno.errorcode[error])
        """
        self.assertEqual(self.guest(program), "2048 EHOSTUNREACH")

    @row("UDP sockets;", "4,096")
    def test_udp_sockets(self):
        self.need_descriptors(10_000)
        program = "attempt(lambda _: exchange(udp(), RESOLVER), range(4200))"
        self.assertEqual(self.guest(program), "4096 ENOBUFS")

    @row("UDP sockets;", "4,096", "256")
    def test_udp_peers(self):
        self.need_descriptors(10_000)
        servers = [self.bound(socket.SOCK_DGRAM, port=9000 + number) for number in range(257)]
        self.serve(servers, tell_source_port)
        program = """
            def source(end, number):
                return exchange(end, (SERVER, 9000 + number))
            end = udp()
            before = [source(end, number) for number in range(257)]
            print(source(end, 1) == before[1], source(end, 0) == before[0])
            attempt(lambda n: source(kept[-1] if n % 256 else udp(), n % 256), range(256, 4200))
        """
        self.assertEqual(self.guest(program), "True False 4096 ENOBUFS")

    @row("datagrams that wait", "4 MiB")
    def test_datagrams_that_wait(self):
        servers = [self.bound(socket.SOCK_DGRAM, port=9000 + number) for number in range(80)]
        self.serve(servers[-1:], tell_source_port)
        program = """
            end, address = udp(), socket.gethostbyname("once.test")
            for port in range(9000, 9079):
                end.sendto(bytes(60_000), (address, port))
                exchange(end, RESOLVER)
            exchange(end, RESOLVER, question(1, "release.test", 1))
            exchange(end, (address, 9079))
        """
        self.guest(program)
        reached = select.select(servers[:-1], [], [], 0)[0]
        self.assertEqual(reached, servers[: (4 << 20) // 60_000])

    @row("connections from published", "16,384")
    def test_published_connections(self):
        self.need_descriptors(18_000)
        program = """
            listener = socket.create_server(("", 80), backlog=0)
            pause()
            listener.setblocking(False)
            attempt(lambda _: listener.accept()[0].close(), range(17_000))
        """
        sandbox = self.start_guest(program, "-p", "8080:80", memory=GIB)
        for _ in range(16_386):
            client = self.enterContext(socket.create_connection(("127.0.0.1", 8080), TIMEOUT))
        self.assertEqual(bytes_until_end(client), 0)
        self.assertEqual(self.finish(sandbox), "16385 EAGAIN")  # Even a backlog of 0 holds one.

    @row("requests that wait", "32,768")
    def test_requests_to_an_egress_that_is_stuck(self):
        program = """
            sysctl("net.ipv4.ip_local_port_range", "1024 65535")
            pause()
            for count in range(40_000):
                kept.append(socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK))
                kept[-1].connect_ex((SERVER, 80))
                if error := kept[-1].getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    break
            print(count, errno.errorcode[error], flush=True)
            os._exit(0)
        """
        sandbox = self.start_guest(program, memory=GIB)
        self.suspend(pid_of("egress", sandbox.pid))
        count, error = self.finish(sandbox).split()
        self.assertEqual(error, "ENOBUFS")
        self.assertIn(int(count), range(32_768, 36_000))  # The channel holds some too.

    @row("connections being made", "32,768")
    def test_connections(self):
        """While they wait for a lookup, they take none of the host's descriptors."""
        program = """
            sysctl("net.ipv4.ip_local_port_range", "1024 65535")
            address = socket.gethostbyname("once.test"), 80
            poll = select.epoll()
            for _ in range(33_000):
                kept.append(socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK))
                kept[-1].connect_ex(address)
                poll.register(kept[-1], select.EPOLLOUT)
            first = min(number for number, _ in poll.poll()) - kept[0].fileno()
            error = kept[first].getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            print(first, errno.errorcode[error], flush=True)
            os._exit(0)
        """
        self.assertEqual(self.guest(program, memory=GIB), "32768 ENOBUFS")

    @row("egress's heap", "1 GiB")
    def test_heap(self):
        self.need_descriptors(18_000)
        self.serve([self.bound(port=443)], lambda server: self.enterContext(server.accept()[0]))
        program = r"""
            address = socket.gethostbyname("a.test"), 443
            # 64 KiB of a TLS hello that never ends, which egress keeps twice
            hello = b"\x16\3\1\3\xfb\1\xff\xff\xff".ljust(1024, b"\0") * 64
            poll = select.epoll()
            try:
                while len(kept) < 8500 and not poll.poll(0):
                    kept.append(socket.create_connection(address))
                    kept[-1].sendall(hello)
                    poll.register(kept[-1], select.EPOLLIN)
            except OSError:
                pass
            print(len(kept))
            for end in kept:
                end.close()
            until(lambda: socket.socket().connect_ex(address) == 0)
        """
        self.assertIn(int(self.guest(program, memory=3 * GIB)), range(2048, 8192))


class Times(NetworkBoundsTest):
    def seconds(self, program, *options):
        """What the program prints, and how long it took."""
        timed = f"start = time.monotonic()\n{program}\nprint(time.monotonic() - start)"
        output, _, seconds = self.guest(timed, *options).rpartition(" ")
        return output, float(seconds)

    @row("time for which a name", "10 s")
    def test_a_name_is_looked_up_again(self):
        self.ttl = 3600
        program = """
def is_held():  # The name server answers for it only once.
    time.sleep(0.2)
    return exchange(udp(), RESOLVER, question(1, "once.test", 1))[3] & 15
until(is_held)"""
        self.assertGreaterEqual(self.seconds(program)[1], 10 + 6)

    @row("time for a name server", "6 s")
    def test_a_name_server_that_is_silent(self):
        program = "print(exchange(udp(), RESOLVER, question(1, 'never.test', 1))[3] & 15)"
        output, seconds = self.seconds(program)
        self.assertEqual((output, seconds >= 6), ("2", True))

    @row("time for a name server", "3 s")
    def test_an_address_that_is_silent(self):
        self.bound(port=80).listen(0)
        self.enterContext(socket.create_connection((SERVER, 80)))  # It fills the backlog.
        self.bound(address=ADDRESSES[1], port=80)
        self.assertGreaterEqual(self.seconds("socket.create_connection(('a.test', 80))")[1], 3)

    @row("DNS connections", "30 s")
    def test_an_idle_dns_connection(self):
        output, seconds = self.seconds("print(ending(socket.create_connection(RESOLVER)))")
        self.assertEqual((output, seconds >= 30), ("closed", True))

    @row("a proxy's reply", "60 s")
    def test_a_proxy_that_is_silent(self):
        self.bound(port=3128)
        self.env["HTTPS_PROXY"] = f"http://{SERVER}:3128"
        output, seconds = self.seconds("attempt(socket.socket().connect, [('a.test', 443)])")
        self.assertEqual((output.split()[-1], seconds >= 60), ("ETIMEDOUT", True))

    @row("delivering what the guest sent", "2 s")
    def test_a_server_that_does_not_read(self):
        server = self.bound(port=443)
        program = r"""
            end, sent = socket.create_connection(("a.test", 443)), 0
            # An HTTP body stays with egress, where another protocol would get the host's socket.
            end.sendall(b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 999999999\r\n\r\n")
            while select.select([], [end], [], 1)[1]:
                sent += end.send(bytes(65536), socket.MSG_DONTWAIT)
            print(sent)
        """
        sent = int(self.guest(program))
        self.assertLess(bytes_until_end(self.enterContext(server.accept()[0])), sent)
