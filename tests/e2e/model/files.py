"""Random operations on names, contents and attributes, among few enough names that they collide.

No path leaves the case's folder: links hold neither `.` nor `..`, and `..` only follows a name.
"""

import errno
import fcntl
import mmap
import os
import stat
import struct

from . import tree
from .walk import PAGE, Walk, operation, raw

NAMES = "abcd"
OPEN_MAX = 8
AT_FDCWD = -100
KEEP_SIZE, PUNCH_HOLE = 1, 2
# Around a page, a file that a scan reads ahead, and a loan.
SIZES = (0, 1, 7, 100, 100, 1000, PAGE - 1, PAGE, PAGE + 1, 16384, 16385, 40000, 122000, 130000)


def status(file, **keywords):
    return tree.facts(os.stat(file, **keywords))


def listing(directory):
    return sorted(os.listdir(directory))


def scan(directory):
    return [
        (name, status(f"{directory}/{name}", follow_symlinks=False)) for name in listing(directory)
    ]


def same_file(fd, path):
    return os.path.samestat(os.fstat(fd), os.stat(path))


def mapped(fd, flags, data):
    """Stores `data`, if any, at the start of a mapping, and returns all of that."""
    size = os.fstat(fd).st_size
    if size <= len(data):
        return None
    with mmap.mmap(fd, size, flags, mmap.PROT_READ | (mmap.PROT_WRITE if data else 0)) as memory:
        if data:
            memory[: len(data)] = data
        return memory[:]


def lock(fd, command, kind, start, length):
    """Of a test, only whether there is a conflict: with several, any may be reported."""
    answer = fcntl.fcntl(fd, command, struct.pack("hhqqi4x", kind, 0, start, length, 0))
    return struct.unpack_from("h", answer)[0] == fcntl.F_UNLCK


class Files(Walk):
    kind = "files"

    def fill(self, directory=".", depth=0):
        for name in NAMES:
            path, chance = f"{directory}/{name}", self.random.random()
            if chance < 0.5 - 0.25 * depth:
                os.mkdir(path)
                self.fill(path, depth + 1)
            elif chance < 0.8:
                self.make(path, self.size())
                if chance > 0.7 and "links" not in self.lacks:
                    os.link(path, f"{directory}/{name}-link")
            elif chance < 0.9:
                os.symlink(self.plain_path(), path)
        if depth == 0:
            os.mkdir("many")
            for name in (*NAMES, *range(20)):
                self.make(f"many/{name}", self.pick(0, 10, 300))

    def make(self, path, size):
        with open(path, "wb") as file:
            file.write(self.noise(size))
        if "xattrs" not in self.lacks and self.some(1):
            os.setxattr(path, "user.a", b"first")
        os.utime(path, (5, 5))

    def begin(self):
        self.files, self.directories = [], []
        # Where rights are judged afresh, a walk either takes them away or holds on to directories.
        self.denies = "kept-rights" not in self.lacks or self.some(1, chance=0.5)
        self.relies_on_rights = "kept-rights" not in self.lacks or not self.denies

    def size(self):
        return self.pick(*SIZES)

    def plain_path(self):
        first = self.pick(*NAMES, *NAMES, "many", f"{self.pick(*NAMES)}-link")
        return "/".join([first, *self.random.choices(NAMES, k=self.pick(0, 0, 0, 1, 1, 2))])

    def path(self):
        if self.some(1, chance=0.9):
            return self.plain_path()
        return self.plain_path() + self.pick("/", "//", f"/../{self.pick(*NAMES)}", "/./a")

    def base(self):
        return self.pick(*self.directories) if self.directories and self.some(1) else AT_FDCWD

    def file(self):
        """A regular file's descriptor, or none that is open."""
        return self.pick(*self.files or [99])

    def target(self):
        return self.pick(self.path(), self.pick(*self.files, *self.directories, 99))

    def keep(self, fd):
        if fd is not None:
            kept = self.directories if stat.S_ISDIR(os.fstat(fd).st_mode) else self.files
            kept.append(fd)
            if len(kept) > (OPEN_MAX if kept is self.files or self.relies_on_rights else 0):
                self.call(os.close, kept.pop(self.random.randrange(len(kept))))

    def settle_time(self, file):
        """For after the calls whose effect on the mtime depends on the filesystem."""
        self.call(os.utime, file, (9, 9))

    @operation(12)
    def open(self):
        flags = self.pick(os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR)
        flags |= self.some(os.O_EXCL, os.O_APPEND, os.O_NOFOLLOW, chance=0.15)
        flags |= self.pick(0, 0, os.O_CREAT, os.O_CREAT | (os.O_TRUNC if flags & 3 else 0))
        mode = self.pick(0o666, 0o666, 0o755, 0o400 if self.denies else 0o600)
        self.keep(self.call(os.open, self.path(), flags, mode, dir_fd=self.base()))

    @operation(2)
    def open_directory(self):
        self.keep(self.call(os.open, self.path(), os.O_DIRECTORY, dir_fd=self.base()))

    @operation(1)
    def reopen(self):
        flags = self.pick(os.O_RDONLY, os.O_RDWR)
        self.keep(self.call(os.open, f"/proc/self/fd/{self.file()}", flags))

    @operation(1)
    def duplicate(self):
        self.keep(self.call(os.dup, self.file()))

    @operation(2)
    def close(self):
        if kept := self.pick(self.files, self.directories):
            self.call(os.close, kept.pop(self.random.randrange(len(kept))))

    @operation(10)
    def open_and_read(self):
        """The calls that a stub answers from a loan."""
        fd = self.call(os.open, self.path(), os.O_RDONLY)
        if fd is None:
            return
        if self.call(status, fd)[0].startswith("-"):
            for _ in range(self.pick(0, 1, 2, 5)):
                self.pick(self.read, self.read, self.seek)(fd)
        if self.some(1):
            self.keep(fd)
        else:
            self.call(os.close, fd)

    @operation(6)
    def read(self, fd=None):
        if self.some(1):
            self.call(os.pread, fd or self.file(), self.size(), self.size())
        else:
            self.call(os.read, fd or self.file(), self.size())

    @operation(3)
    def seek(self, fd=None):
        self.call(
            os.lseek, fd or self.file(), self.size() * self.pick(1, 1, -1), self.pick(0, 1, 2)
        )

    @operation(10)
    def write(self):
        fd, data = self.file(), self.noise(self.size())
        if self.some(1, chance=0.4):
            self.call(os.pwrite, fd, data, self.size())
        else:
            self.call(os.writev, fd, [data[:5], data[5:]])

    @operation(3)
    def truncate(self):
        target = self.pick(self.path(), self.file())
        self.call(os.truncate, target, self.size())
        self.settle_time(target)

    @operation(2)
    def allocate(self):
        if "holes" not in self.lacks:
            fd, mode = self.file(), self.pick(0, KEEP_SIZE, KEEP_SIZE | PUNCH_HOLE)
            self.call(raw, "fallocate", fd, mode, self.size(), self.size())
            self.settle_time(fd)

    @operation(2)
    def copy(self):
        """Within a page, as longer copies may be cut short."""
        source, sink = self.file(), self.file()
        if source != 99 and not os.path.sameopenfile(source, sink):
            self.call(os.sendfile, sink, source, self.pick(0, 50, PAGE), self.pick(1, 100))
            self.settle_time(sink)

    @operation(3)
    def map(self):
        fd, flags = self.file(), self.pick(mmap.MAP_SHARED, mmap.MAP_PRIVATE)
        data = self.noise(self.pick(0, 0, 20, PAGE + 1))
        self.call(mapped, fd, flags, data)
        if flags == mmap.MAP_SHARED:
            self.settle_time(fd)

    @operation(8)
    def look(self):
        self.call(status, self.target())
        self.call(status, self.path(), dir_fd=self.base(), follow_symlinks=False)

    @operation(2)
    def look_further(self):
        self.call(os.readlink, self.path(), dir_fd=self.base())
        self.call(os.access, self.path(), self.pick(os.F_OK, os.R_OK, os.W_OK))
        self.call(same_file, self.file(), self.path())

    @operation(3)
    def list(self):
        self.call(listing, self.target())

    @operation(2)
    def scan(self):
        for _ in range(self.pick(1, 4)):
            self.call(scan, self.pick("many", "many", self.plain_path()))

    @operation(4)
    def mkdir(self):
        self.call(os.mkdir, self.path(), dir_fd=self.base())

    @operation(6)
    def remove(self):
        self.call(self.pick(os.unlink, os.rmdir), self.path(), dir_fd=self.base())

    def renameat2(self, old_base, old, new_base, new, flags):
        try:
            return raw("renameat2", old_base, old, new_base, new, flags)
        except OSError as error:
            # Kernels differ in what they find first: a slash after a file, or an ancestor.
            has_slash = old.endswith(b"/") or new.endswith(b"/")
            if has_slash and error.errno in (errno.EINVAL, errno.ENOTEMPTY):
                raise OSError(errno.ENOTDIR, "") from None
            raise

    @operation(8)
    def rename(self):
        old, new, flags = self.path().encode(), self.path().encode(), self.pick(0, 0, 0, 1, 2)
        self.call(self.renameat2, self.base(), old, self.base(), new, flags)

    @operation(3)
    def link(self):
        bases = {"src_dir_fd": self.base(), "dst_dir_fd": self.base()}
        self.call(
            os.link, self.path(), self.path(), **bases, follow_symlinks=self.pick(True, False)
        )

    @operation(2)
    def symlink(self):
        self.call(os.symlink, self.plain_path(), self.path(), dir_fd=self.base())

    @operation(2)
    def chmod(self):
        modes = (0o755, 0o755, 0o700, *((0o555, 0o644, 0o300, 0) if self.denies else ()))
        self.call(os.chmod, self.target(), self.pick(*modes))

    @operation(2)
    def set_time(self):
        self.call(os.utime, self.target(), ns=(0, self.random.randrange(1000) * 10**9))

    @operation(3)
    def change_xattr(self):
        if "xattrs" not in self.lacks:
            target, name = self.target(), self.pick("user.a", "user.b")
            if self.some(1):
                self.call(os.removexattr, target, name)
            else:
                self.call(
                    os.setxattr, target, name, self.noise(self.pick(1, 20)), self.pick(0, 1, 2)
                )
            self.call(tree.xattrs, target)

    @operation(3)
    def lock(self):
        if not self.relies_on_rights:
            return
        kind = self.pick(fcntl.F_RDLCK, fcntl.F_WRLCK, fcntl.F_UNLCK)
        command = fcntl.F_OFD_SETLK
        if kind != fcntl.F_UNLCK:
            command = self.pick(command, fcntl.F_SETLK, fcntl.F_OFD_GETLK)
        self.call(lock, self.file(), command, kind, self.pick(0, 5, 10), self.pick(0, 5, 10))

    @operation(1)
    def flock(self):
        kind = self.pick(fcntl.LOCK_SH, fcntl.LOCK_EX, fcntl.LOCK_UN)
        self.call(fcntl.flock, self.file(), kind | fcntl.LOCK_NB)
