"""Random operations on a pipe and a FIFO that never block, with what poll and epoll say of them."""

import contextlib
import fcntl
import os
import select

from .walk import EVENTS, PAGE, Walk, operation, raw, ready, unread

ODD_SIZES = (0, 1, 100, 2000, PAGE + 1)
WHOLE_PAGES = (0, PAGE, PAGE, 3 * PAGE, 17 * PAGE)
ENDS_MAX = 8


class Pipes(Walk):
    """How much room a splice or a part of a page takes is not fixed. So a walk either fills its
    pipes with whole pages, or splices and keeps them nearly empty."""

    kind = "pipes"

    def fill(self):
        os.mkfifo("fifo")
        with open("file", "wb") as file:
            file.write(self.noise(3 * PAGE))

    def begin(self):
        self.splices = self.pick(True, False)
        self.sizes = ODD_SIZES if self.splices else WHOLE_PAGES
        self.file = os.open("file", os.O_RDWR)
        self.epoll = select.epoll()
        self.ends = []
        self.writes = 0
        self.make()

    def end(self):
        self.epoll.close()
        super().end()
        for name in ("fifo", "file"):
            os.utime(name, (9, 9))

    def one(self):
        return self.pick(*self.ends)

    def keep(self, *ends):
        for fd in filter(None, ends):
            self.ends.append(fd)
            self.epoll.register(fd, EVENTS)
        while len(self.ends) > ENDS_MAX:
            self.close()

    def make_room(self):
        self.writes += self.splices
        if self.writes > 2:  # Each may double the slots in use.
            self.writes = 0
            for fd in self.ends:
                with contextlib.suppress(OSError):
                    reader = os.open(f"/proc/self/fd/{fd}", os.O_NONBLOCK)
                    self.call(os.read, reader, 1 << 16)
                    os.close(reader)

    @operation(1)
    def make(self):
        self.keep(*self.call(os.pipe2, os.O_NONBLOCK))

    @operation(3)
    def open(self):
        path = self.pick("fifo", "fifo", f"/proc/self/fd/{self.one()}")
        self.keep(self.call(os.open, path, self.pick(0, 1, 2) | os.O_NONBLOCK))

    @operation(3)
    def close(self):
        if len(self.ends) > 1:
            self.call(os.close, self.ends.pop(self.random.randrange(len(self.ends))))

    @operation(12)
    def write(self):
        self.make_room()
        data = self.noise(self.pick(*self.sizes))
        self.call(os.writev, self.one(), [data[:3], data[3:]])

    @operation(10)
    def read(self):
        self.call(os.read, self.one(), self.pick(*self.sizes))

    @operation(6)
    def look(self):
        fd = self.one()
        self.call(ready, fd)
        self.call(unread, fd)

    @operation(2)
    def wait(self):
        self.lines.append(f"epoll -> {sorted(self.epoll.poll(0))}")

    @operation(1)
    def resize(self):
        if not self.splices:
            self.call(fcntl.fcntl, self.one(), fcntl.F_SETPIPE_SZ, self.pick(1, 5000, 16384, 65536))

    @operation(6)
    def splice(self):
        if not self.splices:
            return
        self.make_room()
        fd, other, size = self.one(), self.one(), self.pick(1, 100, 2000)
        way = self.pick("splice", "tee", "in", "out")
        if way == "splice":
            self.call(os.splice, fd, other, size)
        elif way == "tee":
            self.call(raw, "tee", fd, other, size, 0)
        elif way == "in":
            # From a part of the file that never changes: the pipe may share its page.
            self.call(os.splice, self.file, fd, size, offset_src=self.pick(0, 100))
        else:
            self.call(os.splice, fd, self.file, size, offset_dst=self.pick(PAGE, 2 * PAGE + 5))
