"""Host trees, seen from inside: changes made on the host or by the guest, and ownership."""

import os
import textwrap
import time

from harness import SandboxTest, both_platforms, needs, staged

# A change on the host must show within this many seconds.
STALENESS = 0.05


class HostTree:
    """What holds whether writes go to the host or to a private copy."""

    def options(self):
        return (self.flag, self.project)

    def check(self, program, *options):
        return self.python(textwrap.dedent(program), *self.options(), *options)

    def converse(self, program):
        """A guest that prints a line when it is ready, and reads a line to go on."""
        guest = self.start("-q", *self.options(), "python3", "-uc", textwrap.dedent(program))
        self.assertEqual(guest.stdout.readline(), "ready\n")
        return guest

    def resume(self, guest):
        output, errors = guest.communicate("\n")
        self.assertEqual(guest.returncode, 0, errors)
        return output

    def test_a_long_mix_of_operations_gives_linuxs_results(self):
        program = """
            import os, random
            random.seed(2)
            fds = [os.open(".", os.O_RDONLY)]
            fd = lambda: random.choice(fds)
            path = lambda: "/".join(random.choices("abc", k=random.randint(1, 3)))
            facts = lambda s: s.st_mode if s.st_mode & 0o40000 else (s.st_nlink, s.st_size)
            def keep(flags):
                fds.append(os.open(path(), flags))
                if len(fds) > 8:
                    os.close(fds.pop(1))
            steps = '''os.mkdir(path()); os.mkdir(path()); os.rmdir(path()); os.unlink(path())
                os.rename(path(), path()); os.symlink(path(), path()); os.readlink(path())
                os.link(path(), path(), src_dir_fd=fds[0], follow_symlinks=False)
                facts(os.lstat(path())); facts(os.stat("a", dir_fd=fd())); facts(os.fstat(fd()))
                keep(os.O_RDWR | os.O_CREAT); keep(os.O_RDONLY); keep(os.O_RDWR | os.O_TRUNC)
                os.write(fd(), b"xyz"); os.pread(fd(), 99, 0); sorted(os.listdir(path()))
                os.fchmod(fd(), random.choice([0o700, 0o755]))'''.replace(";", "\\n").split("\\n")
            for step in random.choices(steps, k=5000):
                try:
                    print(step, eval(step))
                except OSError as error:
                    print(step, error.errno)
        """
        inside = self.check(program)
        twin = self.mkdir(self.root / "twin")
        native = self.succeed(self.native("python3", "-c", textwrap.dedent(program), cwd=twin))
        for index, pair in enumerate(zip(inside.splitlines(), native.splitlines(), strict=True)):
            self.assertEqual(*pair, f"at step {index}")

    def test_host_changes_show_in_time(self):
        for name in "grown", "replaced", "removed", "swapped/old":
            self.write(name, "old")
        os.symlink("grown", self.project / "link")
        guest = self.converse("""
            import os, select, sys
            def look():
                found = sorted(os.listdir()), os.listdir("swapped"), os.readlink("link")
                texts = [open(name).read() for name in ("grown", "replaced")]
                there = [os.path.exists(name) for name in ("removed", "added")]
                return *found, texts, there, os.stat("grown").st_size
            look()
            print("ready")
            while not select.select([sys.stdin], [], [], 0.001)[0]:
                try:
                    look()
                except FileNotFoundError:
                    pass
            print(look())
        """)
        self.write("grown", "longer")
        self.write("added", "")
        self.write("new", "new").rename(self.project / "replaced")
        (self.project / "removed").unlink()
        (self.project / "swapped").rename(self.root / "away")
        self.write("swapped/new", "")
        (self.project / "link").unlink()
        os.symlink("added", self.project / "link")
        time.sleep(STALENESS)
        names = ["added", "grown", "link", "replaced", "swapped"]
        expected = names, ["new"], "added", ["longer", "new"], [False, True], 6
        self.assertEqual(self.resume(guest), f"{expected}\n")

    def test_the_users_files_belong_to_the_guests_user(self):
        self.write("private", "text", mode=0o600)
        for user in "0:0", "1234:567":
            script = "stat -c %u:%g private /usr/bin; echo more >>private; touch new; rm new"
            self.assertEqual(self.sh(script, "-u", user, *self.options()), f"{user}\n0:0\n")

    def test_files_opened_during_a_scan_follow_the_host(self):
        for index in range(100):
            self.write(f"dir/file{index}", "old")
        guest = self.converse("""
            import mmap, os
            fds = {name: os.open(f"dir/{name}", os.O_RDONLY) for name in os.listdir("dir")}
            assert {os.pread(fd, 9, 1) for fd in fds.values()} == {b"ld"}
            print("ready")
            input()
            gone = [fds.pop(f"file{index}") for index in range(50)]
            assert {os.read(fd, 9) for fd in gone} == {b"old"}
            assert {os.lseek(fd, 0, os.SEEK_END) for fd in gone} == {3}
            assert {mmap.mmap(fd, 0, prot=mmap.PROT_READ)[:] for fd in gone} == {b"old"}
            maps = {mmap.mmap(fd, 0, prot=mmap.PROT_READ)[:] for fd in list(fds.values())[::2]}
            print(maps, {os.read(fd, 9) for fd in fds.values()})
        """)
        for index in range(50):
            os.unlink(self.project / f"dir/file{index}")
            self.write(f"dir/file{index + 50}", "newer")
        time.sleep(STALENESS)
        self.assertEqual(self.resume(guest), "{b'newer'} {b'newer'}\n")

    def test_a_directory_that_was_asked_about_often_follows_the_host(self):
        self.mkdir("dir")
        guest = self.converse("""
            import os
            path = os.path.abspath("dir")
            for _ in range(200):
                try:
                    print(os.readlink(path))
                except OSError:
                    pass
            print("ready")
            input()
            print(os.readlink(path))
        """)
        os.rmdir(self.project / "dir")
        os.symlink("far", self.project / "dir")
        time.sleep(STALENESS)
        self.assertEqual(self.resume(guest), "far\n")

    def test_a_search_for_missing_names_follows_the_host_and_the_guest(self):
        self.write("open/there", "")
        self.write("unlisted/there", "").parent.chmod(0o311)
        guest = self.converse("""
            import os
            def search(directory, *names):
                assert not any(os.path.exists(f"{directory}/{i}") for i in range(100))
                return [os.path.exists(f"{directory}/{name}") for name in names]
            search("open")
            open("open/own", "w").close()
            found = search("open", "there", "own", "late"), search("unlisted", "there")
            print("ready")
            input()
            print(*found, search("open", "late"))
        """)
        self.write("open/late", "")
        time.sleep(STALENESS)
        self.assertEqual(self.resume(guest), "[True, True, False] [True] [True]\n")

    def test_a_scan_by_names_from_elsewhere_follows_the_host(self):
        for index in range(200):
            self.write(f"{index // 100}/{index}", str(index))
        (self.project / "1").chmod(0o311)
        guest = self.converse("""
            def wrong():
                return [i for i in range(200) if open(f"{i // 100}/{i}").read() != str(i)]
            before = wrong()
            print("ready")
            input()
            print(before, wrong())
        """)
        self.write("0/70", "new")
        self.write("1/170", "new")
        time.sleep(STALENESS)
        self.assertEqual(self.resume(guest), "[] [70, 170]\n")

    def test_a_walk_down_a_tree_follows_the_host(self):
        for index in range(30):
            self.mkdir(f"top/{index % 3}/{index}").chmod(0o700 + index)
        guest = self.converse("""
            import os
            def modes():
                places = [place for place, _, _ in os.walk("top") if place.count("/") == 2]
                return {int(os.path.basename(p)): os.stat(p).st_mode & 0o77 for p in places}
            assert modes() == {index: index for index in range(30)}
            print("ready")
            input()
            print(modes()[7], len(modes()))
        """)
        (self.project / "top/1/7").chmod(0o750)
        (self.project / "top/2/8").rmdir()
        time.sleep(STALENESS)
        self.assertEqual(self.resume(guest), f"{0o50} 29\n")

    def test_a_scan_of_a_long_directory_follows_the_host(self):
        for index in range(2000):
            self.write(f"dir/{index}", "x" * (index % 7))
        guest = self.converse("""
            import os
            def size(name):
                return os.path.getsize(f"dir/{name}") if os.path.lexists(f"dir/{name}") else -1
            names = os.listdir("dir")
            print("ready")
            input()
            print(sorted(name for name in names if size(name) != int(name) % 7))
        """)
        self.write("dir/1000", "")
        os.unlink(self.project / "dir/1500")
        time.sleep(STALENESS)
        self.assertEqual(self.resume(guest), "['1000', '1500']\n")

    def test_a_copier_finds_every_extended_attribute(self):
        paths = [self.write(f"dir/{index}", "") for index in range(200)]
        try:
            for path in paths[::50]:
                os.setxattr(path, "user.a", b"")
        except OSError:
            self.skipTest("the host's filesystem has no extended attributes")
        guest = self.converse("""
            import os
            def marked():
                names = os.listdir("dir")
                return sorted(int(n) for n in names if os.listxattr(open(f"dir/{n}").name))
            before = marked()
            os.setxattr("dir/1", "user.a", b"")
            own = marked()
            print("ready")
            input()
            print(before, own[:3], marked()[:4])
        """)
        os.setxattr(paths[2], "user.a", b"")
        time.sleep(STALENESS)
        self.assertEqual(self.resume(guest), "[0, 50, 100, 150] [0, 1, 50] [0, 1, 2, 50]\n")

    def test_a_scan_needs_few_descriptors(self):
        for index in range(600):
            self.write(f"dir{index % 3}/file{index}", f"needle {index}\n")
        command = self.command("-q", *self.options(), "grep", "-rh", "needle")
        output = self.succeed(self.native("prlimit", "--nofile=128", *command))
        self.assertEqual(sorted(output.splitlines()), sorted(f"needle {i}" for i in range(600)))


@needs("python3")
@both_platforms
class CopyOnWrite(HostTree, SandboxTest):
    flag = "--cow"


@needs("python3")
@both_platforms
class Writable(HostTree, SandboxTest):
    flag = "--write"

    def test_changes_reach_the_host(self):
        self.write("log", "host\n")
        self.check("""
            import ctypes, mmap, os
            with open("log", "a") as log:
                log.write("guest\\n")
                log.flush()
                assert log.tell() == 11
                os.fsync(log.fileno())
            fd = os.open("mapped", os.O_RDWR | os.O_CREAT, 0o444)
            os.posix_fallocate(fd, 0, 5)
            mmap.mmap(fd, 5)[:] = b"bytes"
            nameless = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o640)
            os.write(nameless, b"late")
            here = os.open(".", os.O_RDONLY)
            os.link(f"/proc/self/fd/{nameless}", "named", dst_dir_fd=here)
            os.mkdir("dir")
            os.symlink("../log", "dir/link")
            AT_FDCWD, EXCHANGE = -100, 2
            assert ctypes.CDLL(None).renameat2(AT_FDCWD, b"named", AT_FDCWD, b"dir", EXCHANGE) == 0
            assert open("dir").read() == "late" and os.listdir("named") == ["link"]
            os.fsync(here)
        """)
        self.assertEqual((self.project / "named/link").read_text(), "host\nguest\n")
        self.assertEqual((self.project / "mapped").read_text(), "bytes")
        self.assertEqual((self.project / "dir").read_text(), "late")

    def test_holes_and_extended_attributes_are_the_hosts(self):
        program = """
            import os
            fd = os.open("sparse", os.O_RDWR | os.O_CREAT | os.O_EXCL)
            os.pwrite(fd, b"x", 1 << 20)
            print(os.lseek(fd, 0, os.SEEK_DATA), os.lseek(fd, 0, os.SEEK_HOLE))
            try:
                os.setxattr(fd, "user.note", b"value")
                print(os.getxattr("sparse", "user.note"), "user.note" in os.listxattr("sparse"))
                os.removexattr("sparse", "user.note")
                os.getxattr(fd, "user.note")
            except OSError as error:
                print(error.errno)
            os.unlink("sparse")
        """
        native = self.succeed(self.native("python3", "-c", textwrap.dedent(program)))
        self.assertEqual(self.check(program), native)

    def test_fallocate_does_not_shift_a_files_contents(self):
        result = self.sandbox(*self.options(), "fallocate", "-c", "-l4096", self.write("file", "x"))
        self.assertEqual(result.returncode, 1)
        self.assertIn("not supported", result.stderr)

    def test_fifos_and_sockets_work_inside(self):
        self.check("""
            import os, socket
            os.mkfifo("fifo")
            reader = os.open("fifo", os.O_RDONLY | os.O_NONBLOCK)
            os.write(os.open("fifo", os.O_WRONLY), b"piped")
            assert os.read(reader, 9) == b"piped"
            server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
            server.bind("socket")
            server.listen()
            client.connect("socket")
            client.send(b"sent")
            assert server.accept()[0].recv(9) == b"sent"
        """)
        self.assertTrue((self.project / "fifo").is_fifo())
        self.assertTrue((self.project / "socket").is_socket())

    def test_a_touched_file_is_not_newer_than_a_later_write(self):
        self.check("""
            import os
            for round in range(50):
                open("source", "w").close()
                os.utime("source")
                open(f"built{round}", "w").close()
                assert os.stat("source").st_mtime_ns <= os.stat(f"built{round}").st_mtime_ns
        """)

    def test_the_system_call_tests_pass_on_it(self):
        families = "descriptor directory file_lifetime inotify locks names open read_write splice"
        for family in families.split():
            with self.subTest(family):
                program = staged(f"syscall-tests/syscall-{family}")
                options = "--read", program, "-e", f"TMPDIR={self.project}", *self.options()
                self.succeed(self.sandbox(*options, program))
