"""Egress's limits on addresses and DNS connections; see bounds.py."""

from bounds import row
from bounds_network import ADDRESSES, NetworkBoundsTest


class Network(NetworkBoundsTest):
    @row("addresses of a name", "8")
    def test_addresses(self):
        self.bound(address=ADDRESSES[7], port=8008)
        self.bound(address=ADDRESSES[8], port=8009)
        program = "attempt(lambda port: socket.create_connection(('a.test', port)), (8008, 8009))"
        self.assertEqual(self.guest(program), "8009 ECONNREFUSED")

    @row("DNS connections", "256", "4 KiB")
    def test_dns_connections(self):
        program = """
            import contextlib
            def ask(end, size):
                with contextlib.suppress(BrokenPipeError):
                    end.sendall(struct.pack("!H", size) + PING.ljust(size, bytes(1)))
                return ending(end)
            ends = [socket.create_connection(RESOLVER) for _ in range(257)]
            print(ask(ends[256], 99), ask(ends[255], 4096), ask(ends[254], 4097))
        """
        self.assertEqual(self.guest(program), "closed data closed")

    @row("a DNS reply", "4 KiB")
    def test_dns_reply(self):
        program = r"""
            text = bytearray(PING + b"\0" + struct.pack("!HHIH", 41, 65535, 0, 0))  # with EDNS
            text[11] = 1
            print(struct.unpack("!H", exchange(udp(), RESOLVER, text)[-8:-6])[0])
        """
        self.assertEqual(self.guest(program), "4096")

    @row("DNS connections", "8")
    def test_questions_on_one_connection(self):
        program = """
            def send(end, *texts):
                end.sendall(b"".join(struct.pack("!H", len(text)) + text for text in texts))
            ends = [socket.create_connection(RESOLVER) for _ in range(2)]
            for end, count in zip(ends, (8, 7)):
                send(end, *(question(n, f"never{n}.test", 16) for n in range(count)), PING)
            print(ending(ends[1]), select.select(ends[:1], [], [], 0)[0])
        """
        self.assertEqual(self.guest(program), "data []")
