"""Host files that are removed, renamed or overwritten while in use behave as they do natively,
whether writes go to the host or to a private copy."""

import os

from harness import both_platforms, remove_tree
from test_overlay import TreeTest


class Cases:
    def test_a_deleted_file_stays_usable(self):
        self.check("""
            for name in "file", "new":
                fd = os.open(name, os.O_RDWR | os.O_CREAT)
                os.unlink(name)
                print(os.fstat(fd).st_nlink, os.pread(fd, 99, 0), os.path.exists(name))
                os.write(fd, b"new")
                os.ftruncate(fd, 6)
                os.fchmod(fd, 0o600)
                os.utime(fd, (5, 7))
                status = os.fstat(fd)
                print(status.st_nlink, status.st_mode, status.st_size, status.st_mtime)
                print(os.pread(fd, 99, 0), repr(get(f"/proc/self/fd/{fd}")))
                put(name, "another")
                print(os.pread(fd, 99, 0))
            os.mkdir("made")
            fd = os.open("made", os.O_RDONLY)
            os.rmdir("made")
            os.fchmod(fd, 0o711)
            print(os.fstat(fd).st_nlink, os.fstat(fd).st_mode)
        """)

    def test_a_directory_is_renamed_while_in_use(self):
        self.check("""
            top = os.getcwd()
            base, fd = os.open("dir", os.O_RDONLY), os.open("dir/sub/deep", os.O_RDWR)
            reader, sub = os.open("dir/inner", os.O_RDONLY), os.open("dir/sub", os.O_RDONLY)
            os.chdir("dir/sub")
            os.rename(top + "/dir", top + "/empty/moved")
            print(os.getcwd(), *(os.readlink(f"/proc/self/fd/{n}") for n in (fd, reader)))
            print(os.read(reader, 9), os.path.exists(top + "/dir"))
            os.write(fd, b"D")
            os.mkdir("made", dir_fd=sub)
            os.chmod("deep", 0o600)
            os.rename("inner", "renamed", src_dir_fd=base, dst_dir_fd=base)
            os.chdir(top)
            os.mkdir("dir")
        """)

    def test_old_descriptors_and_mappings_see_new_bytes(self):
        self.check("""
            reader = os.open("file", os.O_RDONLY)
            shared = mmap.mmap(reader, 0, prot=mmap.PROT_READ)
            inode = os.fstat(reader).st_ino
            print(os.read(reader, 4), shared[:])
            os.write(os.open("file", os.O_WRONLY), b"NEW TEXT, longer")
            print(os.read(reader, 99), shared[:])
            for fd in reader, os.open("file", os.O_RDONLY), os.open("file", os.O_RDWR):
                print(os.pread(fd, 99, 0), os.fstat(fd).st_size, os.fstat(fd).st_ino == inode)
                print(mmap.mmap(fd, 0, access=mmap.ACCESS_COPY)[:])
            put("file", "short")
            print(os.pread(reader, 99, 0), shared[:], os.stat("file").st_ino == inode)
        """)

    def test_deleting_and_changing_while_listing_gives_each_entry_once(self):
        for number in range(3000):
            path = self.write(f"big/{number:040}", "")
        os.link(path, self.project / "big/twin")
        os.symlink("../file", self.project / "big/link")
        output = self.check("""
            for number in range(3000, 3500):
                put(f"big/{number:040}", "")
            seen, waiting = [], set(os.listdir("big"))
            for entry in os.scandir("big"):
                status = os.lstat(entry.path)
                assert entry.inode() == status.st_ino, entry
                assert entry.is_symlink() == stat.S_ISLNK(status.st_mode), entry
                seen.append(entry.name)
                waiting -= {entry.name, "link"}
                os.unlink(entry.path)
                if waiting and len(seen) % 3 == 0:
                    os.chmod("big/" + waiting.pop(), 0o600)
            print(len(seen), len(set(seen)), attempt(os.rmdir, "big"))
        """)
        self.assertEqual(output.splitlines()[0], "3502 3502 ok")

    def test_hard_links_stay_one_file(self):
        self.check("""
            put("twin", "!", "a")
            os.link("file", "dir/third")
            put("dir/third", "!", "a")
            os.unlink("twin")
            os.link("dir/inner", "second")
            print(os.stat("dir/inner").st_nlink)
            os.unlink("second")
            os.chmod("dir/inner", 0o600)
        """)


@both_platforms
class CopyOnWrite(Cases, TreeTest):
    pass


@both_platforms
class Writable(Cases, TreeTest):
    def compare(self, *command):
        spare = self.root / "spare"
        self.succeed(self.native("cp", "-a", self.project, spare))
        inside = self.succeed(self.sandbox("-q", "--write", ".", *command))
        remove_tree(self.project)
        spare.rename(self.project)
        self.assertEqual(inside, self.succeed(self.native(*command)))
        return inside
