"""Random mappings in a small arena, of anonymous memory and of files that change meanwhile.

Left out, as kernels differ or POSIX leaves it open: `mremap` across mappings, bytes past a file's
end in its last page, and what a private mapping shows of a later change to its file.
"""

import ctypes
import itertools
import mmap
import os
from mmap import MAP_ANONYMOUS, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE

from .walk import PAGE, Walk, operation, raw

ARENA, PAGES = 0x2345_0000_0000, 24
FILE_PAGES = 6
NAMES = ("one", "two", "constant")
MAP_FIXED, MAP_FIXED_NOREPLACE = 0x10, 0x100000
MAY_MOVE_TO = 3
MADV_WIPEONFORK, MADV_KEEPONFORK = 18, 19
ADVICE = (
    mmap.MADV_DONTNEED,
    mmap.MADV_DONTFORK,
    mmap.MADV_DOFORK,
    MADV_WIPEONFORK,
    MADV_KEEPONFORK,
)
PROTECTIONS = (0, PROT_READ, PROT_READ | PROT_WRITE, PROT_READ | PROT_WRITE)


def at(page):
    return ARENA + page * PAGE


def layout():
    """The access and sharing of each page, however the kernel has merged the mappings."""
    pages = ["."] * PAGES
    with open("/proc/self/maps") as maps:
        for line in maps:
            if line.startswith(f"{ARENA:x}"[:6]):
                span, access, offset, _, _, *name = line.split()
                start, end = ((int(edge, 16) - ARENA) // PAGE for edge in span.split("-"))
                for page in range(max(start, 0), min(end, PAGES)):
                    is_file = name and name[0].endswith(NAMES)
                    pages[page] = access + (
                        f"{int(offset, 16) // PAGE + page - start}" * bool(is_file)
                    )
    return " ".join(pages)


class Memory(Walk):
    kind = "memory"

    def fill(self):
        for name in NAMES:
            with open(name, "wb") as file:
                file.write(self.noise(FILE_PAGES * PAGE))

    def begin(self):
        self.pipe, self.scratch = os.pipe(), os.memfd_create("scratch")
        *self.files, self.constant = (os.open(name, os.O_RDWR) for name in NAMES)
        self.files += [os.open(NAMES[0], os.O_RDONLY), os.memfd_create("memory")]
        self.pieces = [None] * PAGES  # Neighbours with one number are surely in one mapping.
        self.numbers = itertools.count()

    def end(self):
        self.call(self.contents)
        raw("munmap", ARENA, PAGES * PAGE)
        super().end()
        for name in NAMES:
            os.utime(name, (9, 9))

    def span(self):
        first = self.random.randrange(PAGES)
        return first, min(self.pick(1, 1, 2, 3, 5, 8), PAGES - first)

    def cut(self, first, count, is_mapped):
        """Notes that a call may have split mappings at the span's edges."""
        renamed = {}
        for page in range(first, PAGES):
            if page < first + count and is_mapped is not None:
                self.pieces[page] = -1 if is_mapped else None
            if self.pieces[page] is not None:
                key = (self.pieces[page], page < first + count)
                self.pieces[page] = renamed.setdefault(key, next(self.numbers))

    def peek(self, page):
        """Asks the kernel first, which gives EFAULT where a load would give a signal."""
        raw("write", self.pipe[1], at(page) + 8, 4)
        return os.read(self.pipe[0], 4), ctypes.string_at(at(page), PAGE)

    def poke(self, page, data):
        os.pwrite(self.scratch, data, 0)
        os.lseek(self.scratch, 0, os.SEEK_SET)
        raw("read", self.scratch, at(page) + 8, len(data))
        ctypes.memmove(at(page + 1) - len(data), data, len(data))

    def contents(self):
        for page in range(PAGES):
            self.call(self.peek, page)

    @operation(10)
    def map(self):
        (first, count), sharing = self.span(), self.pick(MAP_PRIVATE, MAP_SHARED)
        fd = self.pick(-1, *(self.files if sharing == MAP_SHARED else [self.constant]))
        flags = sharing | self.pick(MAP_FIXED, MAP_FIXED, MAP_FIXED_NOREPLACE)
        flags, offset = (flags | MAP_ANONYMOUS, 0) if fd < 0 else (flags, self.pick(0, 1, 4) * PAGE)
        if self.call(
            raw, "mmap", at(first), count * PAGE, self.pick(*PROTECTIONS), flags, fd, offset
        ):
            self.cut(first, count, True)

    @operation(2)
    def unmap(self):
        first, count = self.span()
        self.call(raw, "munmap", at(first), count * PAGE - self.pick(0, 1))
        self.cut(first, count, False)

    @operation(4)
    def protect(self):
        first, count = self.span()
        self.call(raw, "mprotect", at(first), count * PAGE, self.pick(*PROTECTIONS))
        self.cut(first, count, None)

    @operation(4)
    def advise(self):
        first, count = self.span()
        self.call(raw, "madvise", at(first), count * PAGE, self.pick(ADVICE[0], *ADVICE))
        self.cut(first, count, None)

    @operation(4)
    def remap(self):
        (first, count), (new, new_count) = self.span(), self.span()
        count = self.pieces[first : first + count].count(self.pieces[first])
        if self.pieces[first] is None:
            return
        flags = self.pick(0, MAY_MOVE_TO)
        if not flags:
            new, new_count = first, min(new_count, PAGES - first)
        if self.call(raw, "mremap", at(first), count * PAGE, new_count * PAGE, flags, at(new)):
            self.cut(first, count, False)
            self.cut(new, new_count, True)

    @operation(1)
    def sync(self):
        first, count = self.span()
        self.call(raw, "msync", at(first), count * PAGE, 1)

    @operation(12)
    def load(self):
        self.call(self.peek, self.random.randrange(PAGES))

    @operation(12)
    def store(self):
        self.call(self.poke, self.random.randrange(PAGES), self.noise(4))

    @operation(4)
    def read_file(self):
        self.call(os.pread, self.pick(*self.files, self.constant), FILE_PAGES * PAGE, 0)

    @operation(3)
    def change_file(self):
        fd, offset = self.pick(*self.files), self.random.randrange(FILE_PAGES + 1) * PAGE
        if self.some(1):
            self.call(os.ftruncate, fd, offset)
        else:
            self.call(os.pwrite, fd, self.noise(PAGE), offset)

    @operation(1)
    def show_layout(self):
        self.call(layout)

    @operation(0.3)
    def fork(self):
        """The child's notes come back through a pipe."""
        reader, writer = os.pipe()
        page, data = self.random.randrange(PAGES), self.noise(4)
        if (child := os.fork()) == 0:
            self.lines = []
            self.call(self.poke, page, data)
            self.contents()
            os.write(writer, "\n".join(self.lines).encode())
            os._exit(0)
        os.close(writer)
        with open(reader) as notes:
            self.lines += [f"child: {line.rstrip()}" for line in notes]
        self.lines.append(f"child's status: {os.waitpid(child, 0)[1]}")
