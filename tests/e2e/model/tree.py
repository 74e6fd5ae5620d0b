"""What every filesystem says alike about a file, and about the tree in the working directory.

Left out: the order of a listing, inode numbers, blocks, a directory's size and link count, and any
time but an mtime that a walk has set.
"""

import os
import stat

from .walk import brief

SET_TIMES_END = 1_000_000


def facts(status):
    mtime = status.st_mtime_ns if status.st_mtime < SET_TIMES_END else "recent"
    if stat.S_ISDIR(status.st_mode):
        return stat.filemode(status.st_mode), mtime
    return stat.filemode(status.st_mode), mtime, status.st_nlink, status.st_size


def xattrs(file):
    names = sorted(name for name in os.listxattr(file) if name.startswith("user."))
    return [(name, os.getxattr(file, name)) for name in names]


def content(path):
    with open(path, "rb", buffering=0) as file:
        return file.read()


def describe(lacks, directory=".", first_names=None):
    """A line for each file. Hard links show as the first name that their inode had."""
    first_names = {} if first_names is None else first_names
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        status = os.lstat(entry.path)
        found = [facts(status), first_names.setdefault(status.st_ino, entry.path)]
        found.append(entry.is_dir(follow_symlinks=False))
        if entry.is_symlink():
            found.append(os.readlink(entry.path))
        elif status.st_mode & stat.S_IRUSR:
            found.append(entry.is_file() and content(entry.path))
            found.append("xattrs" in lacks or xattrs(entry.path))
        yield f"{entry.path} {brief(found)}"
        if stat.S_ISDIR(status.st_mode) and status.st_mode & 0o500 == 0o500:
            yield from describe(lacks, entry.path, first_names)
