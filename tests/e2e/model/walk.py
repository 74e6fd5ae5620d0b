"""A walk picks operations at random, and notes each call with its result.

Notes stay in memory, so that no call comes between those of the walk: one would end a stub's loan.
"""

import ctypes
import errno
import fcntl
import os
import random
import select
import struct
import termios
import zlib

PAGE = 4096
NOISE = random.Random(0).randbytes(1 << 18)
EVENTS = select.POLLIN | select.POLLOUT | select.POLLPRI | select.POLLRDHUP
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long
NUMBERS = {"mmap": 9, "mprotect": 10, "munmap": 11, "mremap": 25, "msync": 26, "madvise": 28}
NUMBERS.update(read=0, write=1, clone=56, tee=276, fallocate=285, renameat2=316)


def raw(name, *arguments):
    """A system call that Python does not offer as it is."""
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in arguments)
    result = libc.syscall(NUMBERS[name], *words)
    if result == -1:
        raise OSError(ctypes.get_errno(), name)
    return result


def brief(value):
    if isinstance(value, bytes) and len(value) > 24:
        return f"<{len(value)} bytes, {zlib.crc32(value):08x}>"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(brief, value))}]"
    return repr(value)


def unread(fd):
    return struct.unpack("i", fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))[0]


def ready(fd, events=EVENTS):
    poll = select.poll()
    poll.register(fd, events)
    return sum(found for _, found in poll.poll(0))


def operation(weight):
    def mark(method):
        method.weight = weight
        return method

    return mark


class Walk:
    """Descriptors have the same numbers everywhere, as each walk starts with only three."""

    def __init__(self, seed, lacks):
        self.random = random.Random(seed)
        self.lacks = lacks
        self.lines = []

    def fill(self):
        """Makes the files that are there before the first walk."""

    def begin(self):
        """Opens what the operations need."""

    def end(self):
        os.closerange(3, 256)

    def run(self, steps):
        methods = [getattr(self, name) for name in dir(self)]
        methods = [method for method in methods if hasattr(method, "weight")]
        # Each seed leaves some operations out, which lets the others reach rarer states.
        weights = [method.weight * self.pick(0.01, 1, 1, 3) for method in methods]
        self.begin()
        for method in self.random.choices(methods, weights, k=steps):
            method()
        self.end()

    def pick(self, *choices):
        return self.random.choice(choices)

    def some(self, *flags, chance=0.25):
        return sum(flag for flag in flags if self.random.random() < chance)

    def noise(self, size):
        start = self.random.randrange(len(NOISE) - size)
        return NOISE[start : start + size]

    def call(self, function, *arguments, **keywords):
        """Notes a call. Returns its result, or None if it failed."""
        result = None
        try:
            result = function(*arguments, **keywords)
            outcome = brief(result)
        except OSError as error:
            # Filesystems differ in which of these a directory with entries gives.
            outcome = errno.errorcode[error.errno].replace("ENOTEMPTY", "EEXIST")
        self.lines.append(f"{function.__name__} {brief(arguments)} {keywords or ''} -> {outcome}")
        return result
