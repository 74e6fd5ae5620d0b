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
