"""Runs of the calls that a stub answers by itself, while a second process makes some of them.

The two take turns by spinning on shared memory, because a system call would end the loan.
"""

import functools
import mmap
import os
import pickle
import signal

from .files import status
from .walk import PAGE, Walk, libc, operation, raw, unread

FILES, OPEN_MAX = 40, 4
SIZES = (0, 1, 10, 1000, 1024, 1025, 20000, 130000)
PIECES = (0, 1, 1, 7, 100, 1024, 30000)
CLONE_FILES, PR_SET_PDEATHSIG = 0x400, 1


def append(path, data):
    with open(path, "ab", buffering=0) as file:
        return file.write(data)


class Partner:
    """A child that makes the calls that it is given."""

    def __init__(self, shares_descriptors, unwanted):
        self.memory = mmap.mmap(-1, 1 << 18)
        self.pid = raw("clone", signal.SIGCHLD | CLONE_FILES * shares_descriptors, 0)
        if self.pid == 0:
            try:
                libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # or a failed walk leaves it spinning
                if not shares_descriptors:
                    os.close(unwanted)
                self.serve()
            finally:
                os._exit(1)

    def send(self, value, turn):
        data = pickle.dumps(value)
        self.memory[1 : 1 + len(data)] = data
        self.memory[0] = turn

    def receive(self, turn):
        while self.memory[0] != turn:
            pass
        return pickle.loads(memoryview(self.memory)[1:])

    def serve(self):
        while True:
            function, arguments = self.receive(1)
            try:
                self.send(function(*arguments), 2)
            except OSError as error:
                self.send(error, 2)

    def ask(self, function, *arguments):
        self.send((function, arguments), 1)
        if isinstance(result := self.receive(2), OSError):
            raise result
        return result

    def end(self):
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)


class Loans(Walk):
    kind = "loans"

    def fill(self):
        os.mkdir("many")
        for name in range(FILES):
            append(f"many/{name}", self.noise(self.pick(*SIZES)))
            os.utime(f"many/{name}", (5, 5))

    def begin(self):
        self.log = os.open("log", os.O_RDWR | os.O_CREAT)
        self.reader, self.writer = os.pipe2(os.O_NONBLOCK)
        self.files = [os.open(self.path(), os.O_RDONLY | os.O_CREAT)]
        self.inherited = {self.log, self.writer, *self.files}
        self.in_pipe = self.scanned = 0
        self.shares = self.pick(True, False)
        self.partner = Partner(self.shares, self.reader)

    def end(self):
        self.partner.end()
        super().end()

    def path(self):
        return f"many/{self.random.randrange(FILES)}"

    def file(self):
        return self.pick(*self.files[-1:] * 6, *self.files)

    def run_length(self):
        return range(self.pick(1, 1, 3, 8))

    def anyone(self, function, fd, *arguments, chance=0.1):
        """As `call`, for a function of a descriptor. The partner may make it."""
        if (self.shares or fd in self.inherited) and self.some(1, chance=chance):
            function = functools.wraps(function)(functools.partial(self.partner.ask, function))
        return self.call(function, fd, *arguments)

    def keep(self, fd):
        self.files += [fd] if fd else []
        if len(self.files) > OPEN_MAX:
            self.close()

    @operation(8)
    def open(self):
        self.keep(self.call(os.open, self.path(), os.O_RDONLY))

    @operation(1)
    def duplicate(self):
        self.keep(self.call(os.dup, self.file()))

    @operation(5)
    def close(self):
        if len(self.files) > 1:
            self.files.remove(fd := self.file())
            self.inherited.discard(fd)
            self.anyone(os.close, fd)
            if self.some(1):
                self.anyone(status, fd)

    @operation(20)
    def read(self):
        fd = self.file()
        for _ in self.run_length():
            size, place = self.pick(*PIECES), self.pick(-1, 0, 0, 5, *SIZES)
            calls = (os.read, size), (os.lseek, place, self.pick(0, 0, 1, 2))
            function, *arguments = self.pick(*calls * 2, (os.pread, size, place), (status,))
            self.anyone(function, fd, *arguments)

    @operation(6)
    def scan(self):
        for _ in self.run_length():
            self.scanned += 1
            self.call(status, f"many/{self.scanned % FILES}")
            if self.some(1, chance=0.02):
                self.change(f"many/{(self.scanned + 1) % FILES}")

    @operation(1)
    def change(self, path=None):
        path = path or self.pick(self.path(), f"/proc/{os.getpid()}/fd/{self.file()}")
        changes = [(append, b"more"), (os.truncate, 5), (os.chmod, self.pick(0o600, 0o644))]
        if path.startswith("many"):
            changes += [(os.unlink,), (os.rename, self.path())]
        function, *arguments = self.pick(*changes)
        try:
            self.partner.ask(function, path, *arguments)
        except FileNotFoundError:
            self.lines.append(f"{function.__name__} -> ENOENT")

    @operation(6)
    def write(self):
        for _ in self.run_length():
            data, place = self.noise(self.pick(*PIECES)), self.pick(*SIZES)
            self.anyone(*self.pick((os.write, self.log, data), (os.pwrite, self.log, data, place)))
        look = self.pick((os.pread, 2000, 0), (os.lseek, 0, 1), (os.lseek, 0, 0), (status,))
        self.anyone(look[0], self.log, *look[1:], chance=0.5)

    @operation(10)
    def pass_bytes(self):
        for _ in self.run_length():
            if self.in_pipe < PAGE and self.some(1):
                self.in_pipe += self.anyone(os.write, self.writer, self.noise(1500), chance=0.5)
            self.in_pipe -= len(self.call(os.read, self.reader, self.pick(1, 1, 30, 900)) or b"")
        self.anyone(unread, self.writer, chance=0.5)
