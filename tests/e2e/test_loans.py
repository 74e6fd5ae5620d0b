"""The stub answers reads and stats of unchanged host files by itself, and nobody can tell.

Each program runs natively too. Where two processes or threads take turns, they spin on shared
memory, because a system call would end the loan before the moment that matters.
"""

from harness import SandboxTest

PRELUDE = """
import ctypes, errno, fcntl, mmap, os, signal, struct, termios, threading
libc = ctypes.CDLL(None, use_errno=True)
turn = mmap.mmap(-1, 1)

def attempt(call, *arguments, **keywords):
    try:
        return call(*arguments, **keywords)
    except OSError as error:
        return errno.errorcode[error.errno]

def wait_for(value):
    while turn[0] != value:
        pass

def hand_over():
    turn[0] = 1
    wait_for(2)

def meanwhile(action):
    turn[0] = 0
    if os.fork() == 0:
        wait_for(1)
        action()
        turn[0] = 2
        os._exit(0)

def scan(**keywords):
    prefix = "" if keywords else "many/"
    return [attempt(lambda: os.lstat(f"{prefix}{i}", **keywords)[6]) for i in range(60)]

def scan_until_lent(**keywords):
    for _ in range(5):
        scan(**keywords)
"""


class Loans(SandboxTest):
    def setUp(self):
        super().setUp()
        self.write("small", "0123456789")
        self.write("large", bytes(range(251)) * 1000)
        for index in range(60):
            self.write(f"many/{index}", "x" * index)
            self.write(f"other/many/{index}", "y" * (index + 100))

    def check(self, program):
        return self.assert_same_as_native("python3", "-c", PRELUDE + program)

    def test_reads_seeks_and_closes(self):
        self.check("""
for name in ("small", "large", "large", "small") * 10:
    fd = os.open(name, os.O_RDONLY)
    seen = [os.fstat(fd).st_size, os.read(fd, 3), os.pread(fd, 4, 8), os.lseek(fd, -1, 1),
            attempt(os.lseek, fd, -9, 1), os.read(fd, 2000), os.lseek(fd, 5000, 0),
            os.read(fd, 7), attempt(fcntl.ioctl, fd, termios.TCGETS, bytes(64))]
    os.close(fd)
    print(fd, seen, attempt(os.close, fd), attempt(os.read, fd, 1))
""")

    def test_the_position_reaches_other_descriptors(self):
        output = self.check("""
fd = os.open("small", os.O_RDONLY)
print(os.read(fd, 4), os.read(os.dup(fd), 2), os.read(fd, 100), os.read(fd, 100))
""")
        self.assertEqual(output, "b'0123' b'45' b'6789' b''\n")

    def test_seeks_between_reads(self):
        self.check("""
fd = os.open("large", os.O_RDONLY)
for place in (*range(0, 260000, 9973), 2 ** 31 - 2, 2 ** 33):
    print(os.lseek(fd, place, 0), os.lseek(fd, 3, 1), os.read(fd, 5), os.lseek(fd, 0, 1),
          attempt(os.lseek, fd, -place - 9, 1), os.lseek(fd, -2, 1), os.pread(fd, 2, 0),
          os.lseek(fd, 1, 1), os.read(fd, 0), os.read(fd, 1), os.lseek(fd, -1, 2))
os.lseek(fd, 7, 0)
meanwhile(lambda: os.lseek(fd, 500, 0))
os.lseek(fd, 9, 0)
hand_over()
print(os.lseek(fd, 0, 1))
""")

    def test_a_bad_buffer_is_refused(self):
        self.check("""
for address in (8, 2 ** 63):
    fd = os.open("small", os.O_RDONLY)
    print(libc.read(fd, ctypes.c_ulong(address), 4), ctypes.get_errno(), os.read(fd, 4))
""")

    def test_another_process_s_write_shows_at_once(self):
        output = self.check("""
meanwhile(lambda: os.write(os.open("small", os.O_WRONLY | os.O_APPEND), b"more"))
fd = os.open("small", os.O_RDONLY)
os.read(fd, 8)
hand_over()
print(os.read(fd, 100), os.fstat(fd).st_size)
""")
        self.assertEqual(output, "b'89more' 14\n")

    def test_another_process_sees_the_position_and_the_close(self):
        output = self.check("""
parent = os.getpid()
meanwhile(lambda: print(open(f"/proc/{parent}/fdinfo/3").readline().split(), flush=True))
fd = os.open("small", os.O_RDONLY)
os.read(fd, 8)
hand_over()
os.close(fd)
meanwhile(lambda: print(os.path.exists(f"/proc/{parent}/fd/3"), flush=True))
os.close(os.open("small", os.O_RDONLY))
hand_over()
""")
        self.assertEqual(output, "['pos:', '8']\nFalse\n")

    def test_threads_share_positions_and_descriptor_numbers(self):
        self.check("""
def work(wrong):
    for _ in range(2000):
        fd = os.open("small", os.O_RDONLY)
        if os.read(fd, 4) + os.read(fd, 100) != b"0123456789" or fd > 6:
            wrong.append(fd)
        os.close(fd)
wrong = []
threads = [threading.Thread(target=work, args=(wrong,)) for _ in range(4)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(wrong, os.open("small", os.O_RDONLY))
""")

    def test_a_signal_at_the_open_spoils_nothing(self):
        self.check("""
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
seen = set()
for _ in range(5000):
    fd = os.open("small", os.O_RDONLY)
    seen.add((os.fstat(fd).st_size, os.read(fd, 100), fd))
    os.close(fd)
signal.setitimer(signal.ITIMER_REAL, 0)
print(seen)
""")

    def test_a_signal_at_a_seek_or_a_read_keeps_the_position(self):
        output = self.check("""
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
fd = os.open("large", os.O_RDONLY)
seen = {(os.lseek(fd, 100, 0), os.read(fd, 2), os.read(fd, 2), os.lseek(fd, 0, 1))
        for _ in range(20000)}
signal.setitimer(signal.ITIMER_REAL, 0)
print(seen)
""")
        self.assertEqual(output, "{(100, b'de', b'fg', 104)}\n")

    def test_a_watcher_hears_of_each_read(self):
        output = self.check("""
watcher = libc.inotify_init()
libc.inotify_add_watch(watcher, b".", 1)
os.read(os.open("small", os.O_RDONLY), 1)
print(struct.unpack("iI", os.read(watcher, 100)[:8]))
""")
        self.assertEqual(output, "(1, 1)\n")

    def test_a_scan_sees_each_change_at_once(self):
        changes = (
            "os.truncate('many/40', 3)",
            "os.unlink('many/41')",
            "os.rename('many/1', 'many/42')",
            "os.rename('many', 'gone')",
            "os.chmod('many', 0)",
        )
        for change in changes:
            with self.subTest(change):
                self.setUp()
                self.check(
                    f"meanwhile(lambda: {change})\nscan_until_lent()\nhand_over()\nprint(scan())"
                )

    def test_a_scan_sees_a_change_through_another_link(self):
        (self.project / "link").hardlink_to(self.project / "many/40")
        self.check(
            "meanwhile(lambda: os.truncate('link', 3))\nscan_until_lent()\nhand_over()\n"
            "print(scan())"
        )

    def test_a_scan_follows_its_starting_point(self):
        self.check("""
scan_until_lent()
os.chdir("other")
print(scan())
fd = os.open("many", os.O_RDONLY)
scan_until_lent(dir_fd=fd)
os.dup2(os.open("../many", os.O_RDONLY), fd)
print(scan(dir_fd=fd))
""")

    def test_a_scan_sees_a_file_that_is_mounted_over(self):
        program = PRELUDE + "scan_until_lent()\nprint(scan()[40])"
        shown = f"{self.project}/large:{self.project}/many/40:ro"
        self.assertEqual(self.python(program, "-v", shown), "251000\n")

    def test_a_scan_sees_no_hidden_file(self):
        program = PRELUDE + "scan_until_lent()\nprint(scan()[39:42])"
        self.assertEqual(self.python(program, "--hide", "many/40"), "[39, 'ENOENT', 41]\n")

    def test_tools_see_the_same_attributes(self):
        self.assert_same_as_native("sh", "-c", "stat -c '%n %s %a %h %Y %i' many/* other/many/*")
        self.assert_same_as_native("sh", "-c", "find . -size +30c -type f -printf '%p %s\\n'|sort")
