"""The limits on sockets that stay inside the sandbox; see bounds.py."""

from bounds import MIB, BoundsTest, row


class Sockets(BoundsTest):
    @row("listen backlog", "4,096")
    def test_backlog(self):
        program = r"""
            listener = socket.socket(socket.AF_UNIX)
            listener.bind("\0queue")
            listener.listen(1_000_000)
            def connect(_):
                with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as end:
                    end.setblocking(False)
                    end.connect("\0queue")
            attempt(connect, range(9999))
        """
        self.assertEqual(self.guest(program), "4097 EAGAIN")  # As on Linux, one more fits.

    @row("`SO_SNDBUF`", "4 MiB", "256 MiB")
    def test_buffers(self):
        program = """
            end = socket.socket()
            for option, forced in ((socket.SO_SNDBUF, 32), (socket.SO_RCVBUF, 33)):
                for way in (option, forced):
                    end.setsockopt(socket.SOL_SOCKET, way, 1 << 30)
                    print(end.getsockopt(socket.SOL_SOCKET, option) // 2)
        """
        self.assertEqual(self.guest(program).split(), [str(4 * MIB), str(256 * MIB)] * 2)

    @row("errors kept for", "64")
    def test_error_queue(self):
        program = """
            end = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
            end.setsockopt(socket.IPPROTO_IP, 11, 1)  # IP_RECVERR
            for _ in range(70):
                end.sendto(b"x", ("127.0.0.1", 9))
                end.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            attempt(lambda _: end.recvmsg(9, 99, socket.MSG_ERRQUEUE), range(99))
        """
        self.assertEqual(self.guest(program), "64 EAGAIN")

    @row("epoll sets in a chain", "4,096")
    def test_paths_through_epoll_sets(self):
        program = """
            inner, leaves = select.epoll(), [select.epoll() for _ in range(64)]
            def widen(_):
                kept.append(select.epoll())
                for leaf in leaves:
                    kept[-1].register(leaf)
                inner.register(kept[-1])
                with select.epoll() as outer:
                    outer.register(inner)
            attempt(widen, range(1, 99))
        """
        # Each step adds 65 paths.
        self.assertEqual(self.guest(program), f"{4096 // 65 + 1} EINVAL")
