"""The limits of named sandboxes that take thousands of commands or processes; see bounds.py."""

import contextlib
import os
import subprocess

from bounds import GIB, MIB, PRELUDE, BoundsTest, guest_caps, row
from harness import stockade

ZOMBIES = """
stack = ctypes.create_string_buffer(65536)
top = ctypes.c_void_p(ctypes.addressof(stack) + len(stack))
for _ in range(65_536):
    assert libc.clone(libc._exit, top, 0x4100 | signal.SIGCHLD, None) > 0  # as vfork does
pause()
"""

CLIENTS = """
import select, socket, sys
def ask(client=None):
    if not client:
        client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        client.connect(sys.argv[1])
    client.send(b'{"request": "describe"}')
    return client
def is_served(client):
    return b"running" in client.recv(9999)
clients = [client for _ in range(2048) if is_served(client := ask())]
extra, poll = ask(), select.poll()
poll.register(extra, select.POLLIN)
assert all(is_served(ask(clients[0])) for _ in range(3))  # The supervisor has had its chance.
print(len(clients), poll.poll(0))
clients.pop().close()
print(is_served(extra))
"""


class Named(BoundsTest):
    @row("clients at once", "2,048")
    def test_clients(self):
        self.need_descriptors(4096)
        self.boot()
        result = self.native("python3", "-Sc", CLIENTS, self.state / "sandboxes/box/socket")
        self.assertEqual(self.succeed(result), "2048 []\nTrue\n")

    @row("commands at once", "1,024")
    @row("commands in `inspect`", "256")
    def test_commands(self):
        self.need_descriptors(8192)
        self.boot(memory=GIB)
        for _ in range(1024):
            self.ok("exec", "-d", "box", "sleep", "1000")
        self.assert_fails(self.capped("exec", "box", "true"), "as many commands")
        self.assertEqual(len(self.json("inspect", "box")["commands"]), 256)

    @row("`ps`", "65,536")
    def test_processes_in_ps(self):
        self.boot("-u", 0, "--pids-limit", 70_000, memory=GIB)
        program = ("python3", "-Sc", PRELUDE + ZOMBIES)
        self.await_pause(self.start_native(stockade(), "exec", "box", *program))
        self.assertEqual(self.succeed(self.capped("ps", "box")).count("\n"), 1 + 65_536)

    @row("generations in one chain", "4,096")
    def test_generations(self):
        self.leave("touch file")
        oldest = self.generation()
        for number in range(1, 4095):
            older = self.mkdir(oldest.with_name(f"{number:016x}"))
            self.write(older / "journal", "")
            (oldest / "parent").symlink_to(older.name)
            (older / "length").symlink_to("0")
            (self.mkdir(self.state / "sandboxes/box/snapshots") / f"s{number}").symlink_to(
                older.name
            )
            oldest = older
        self.succeed(self.capped("snapshot", "box", "last"))
        self.boot()
        self.inside("touch other")
        self.assert_fails(self.capped("snapshot", "box", "more"), "more than 4095 snapshots")

    @row("what a sentry that was taken over", "seven times", "200 MiB")
    def test_a_store_that_grows_far_past_the_limit(self):
        # The host writes here in place of a sentry that no longer keeps the limit.
        script = "echo; while :; do :; done"
        busy = self.start(*guest_caps(), "--name", "box", "--disk", "8m", "sh", "-c", script)
        busy.stdout.readline()
        for number in range((7 * 8 + 200) // 16 + 1):
            with open(self.generation() / f"draft-{number}", "wb") as file:
                os.posix_fallocate(file.fileno(), 0, 16 * MIB)
            with contextlib.suppress(subprocess.TimeoutExpired):
                busy.wait(1)  # The supervisor looks at least so often.
                break
        self.assertEqual(busy.wait(), 124)
        self.assertIn("--disk", busy.stderr.read())
