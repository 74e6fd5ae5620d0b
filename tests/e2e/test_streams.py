"""The standard streams that a command inherits: pipes, files, sockets and /dev/null."""

import os
import signal
import socket
import subprocess

from harness import SandboxTest, both_platforms, needs

BY_NAME = """
    ln -s /dev/stderr /tmp/log; echo logged >/tmp/log; echo again >>/tmp/log
    touch /dev/stdout; cat /dev/stdin >/dev/stdout
    cat <(echo substituted) >>/proc/self/fd/1; echo last >>/dev/stdout
"""
WRITTEN_BY_NAME = ("typed\nsubstituted\nlast\n", "logged\nagain\n")


@both_platforms
class Streams(SandboxTest):
    def test_streams_open_by_name_for_any_user(self):
        for user in [], ["-u", "0"], ["-u", "1234"], ["-u", "777:777"]:
            result = self.sandbox("-q", *user, "bash", "-ec", BY_NAME, input="typed\n")
            self.assertEqual((self.succeed(result), result.stderr), WRITTEN_BY_NAME)

    def test_files_open_by_name(self):
        source, out, err = self.write("in", "typed\n"), self.write("out", ""), self.write("err", "")
        with source.open() as stdin, out.open("w") as stdout, err.open("w") as stderr:
            self.sh(BY_NAME, "-u", "777", stdin=stdin, stdout=stdout, stderr=stderr)
        self.assertEqual((out.read_text(), err.read_text()), WRITTEN_BY_NAME)

    def test_a_name_gives_no_more_access_than_the_stream(self):
        source = self.write(self.root / "source", "kept")
        with open(source) as stdin:
            result = self.sandbox("-q", "bash", "-c", "echo lost >/dev/stdin", stdin=stdin)
        self.assertIn("Permission denied", result.stderr)
        self.assertEqual(source.read_text(), "kept")

    def test_output_shares_its_offset_with_the_host(self):
        log = self.root / "log"
        with open(log, "wb", buffering=0) as stdout:
            stdout.write(b"before\n")
            self.sh("echo inside; echo named >/dev/stdout; echo again", stdout=stdout)
            stdout.write(b"after\n")
        self.assertEqual(log.read_text(), "before\ninside\nnamed\nagain\nafter\n")

    def test_input_shares_its_offset_with_the_host(self):
        with open(self.write(self.root / "lines", "one\ntwo\nthree\n"), "rb", 0) as stdin:
            stdin.read(4)
            self.assertEqual(self.sh("read -r line; echo $line", stdin=stdin), "two\n")
            self.assertEqual(stdin.read(), b"three\n")

    def test_much_data_passes_through_pipes(self):
        data = os.urandom(3 << 20)
        self.assertEqual(self.sandbox("-q", "cat", input=data, text=False).stdout, data)

    def test_a_named_pipe_serves_as_a_stream(self):
        os.mkfifo(self.root / "fifo")
        fifo = os.open(self.root / "fifo", os.O_RDWR)
        self.addCleanup(os.close, fifo)
        self.sh("echo through", stdout=fifo)
        self.assertEqual(self.sh("head -n 1", stdin=fifo), "through\n")

    def test_a_socket_serves_as_a_stream(self):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall(b"echoed")
            ours.shutdown(socket.SHUT_WR)
            self.sh("cat", stdin=theirs, stdout=theirs)
            self.assertEqual(ours.recv(99), b"echoed")

    def test_the_null_device_is_empty(self):
        self.sh('test -c /dev/stdin -a -z "$(cat)"; echo gone', stdout=subprocess.DEVNULL)

    def test_a_closed_pipe_raises_sigpipe(self):
        guest = self.start("-q", "yes")
        guest.stdout.read(1)
        guest.stdout.close()
        self.assertEqual(guest.wait(), 128 + signal.SIGPIPE)

    @needs("python3")
    def test_waiting_for_input_is_interruptible_and_leaves_the_host_alone(self):
        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, writer)
        program = """if True:
            import os, select, signal
            signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
            if os.fork() == 0:
                while open(f"/proc/{os.getppid()}/stat").read().split()[2] != "S":
                    os.sched_yield()
                os.kill(os.getppid(), signal.SIGALRM)
                os._exit(0)
            try:
                os.read(0, 1)
            except ZeroDivisionError:
                os.set_blocking(0, False)
            try:
                os.read(0, 1)
            except BlockingIOError:
                poller = select.epoll()
            poller.register(0, select.EPOLLIN | select.EPOLLET)
            for _ in range(2):
                os.write(1, b"ready\\n")
                poller.poll()
                os.write(1, os.read(0, 99))
        """
        guest = self.start("-q", "python3", "-c", program, stdin=reader)
        for line in "first\n", "second\n":
            self.assertEqual(guest.stdout.readline(), "ready\n")
            self.assertTrue(os.get_blocking(reader))
            os.write(writer, line.encode())
            self.assertEqual(guest.stdout.readline(), line)
        self.assertEqual(guest.wait(), 0)
