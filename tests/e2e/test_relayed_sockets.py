"""A connection that egress relays behaves as one that it hands over."""

import os
import resource
import signal

from harness import pid_of
from lab import WEB, LabTest
from outside_streams import StreamBehaviour, echo, read_all
from servers import Echo

DESCRIPTORS = 256

# An unfinished request line keeps each connection under egress's eye.
MANY = f"""
clients = [dial() for _ in range({DESCRIPTORS * 3 // 4})]
for word in (b"GET /", b"more"):
    for s in clients:
        s.setblocking(False)
        assert s.send(word) == len(word)
        s.setblocking(True)
    for s in clients:
        assert s.recv(len(word), MSG_WAITALL) == word
for s in clients[::2]:
    s.shutdown(SHUT_WR)
    assert s.recv(1) == b""
"""


def limit_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))


class RelayedSockets(StreamBehaviour, LabTest):
    address, name = WEB, "allowed.test"

    def test_idle_connections_take_one_descriptor_each(self):
        program = self.program(MANY, self.serve(Echo, WEB))
        self.python(program, "--allow", self.name, preexec_fn=limit_descriptors)

    def test_an_idle_connection_hears_its_server_and_can_be_closed(self):
        server = self.bound()
        server.listen(DESCRIPTORS)
        count = DESCRIPTORS * 3 // 4

        def work():
            peers = [self.closing(server.accept()[0]) for _ in range(count)]
            peers[0].sendall(b"news")
            peers[1].close()
            return [read_all(peer) for peer in peers[2:]]

        result = self.in_background(work)
        text = f"""
            clients = [dial() for _ in range({count})]
            assert (clients[0].recv(4), clients[1].recv(4)) == (b"news", b"")
            clients[2].close()
            """
        program = self.program(text, server.getsockname()[1])
        self.python(program, "--allow", self.name, preexec_fn=limit_descriptors)
        self.assertEqual(result(), [b""] * (count - 2))

    def test_egress_steps_out_once_nothing_is_left_to_check(self):
        server = self.bound()
        self.serve_once(server, echo)
        text = """
            s = dial()
            for _ in range(3):
                s.sendall(b"\\0")
                assert s.recv(1) == b"\\0"
            print(flush=True)
            input()
            s.sendall(b"on")
            print(s.recv(2, MSG_WAITALL), flush=True)
            """
        program = self.program(text, server.getsockname()[1])
        guest = self.start("-q", "--allow", self.name, "python3", "-c", program)
        guest.stdout.readline()
        egress = pid_of("egress", guest.pid)
        os.kill(egress, signal.SIGSTOP)
        try:
            print(file=guest.stdin, flush=True)
            self.assertEqual(guest.stdout.readline(), "b'on'\n")
        finally:
            os.kill(egress, signal.SIGCONT)
