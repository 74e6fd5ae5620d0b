"""Locks and inotify between a guest and the host's own processes."""

import fcntl
import textwrap

from harness import SandboxTest, both_platforms

TRY_LOCKS = """
import fcntl, sys
file = open("locked", "r+")
def attempt(call, *arguments):
    try:
        call(file, fcntl.LOCK_EX | fcntl.LOCK_NB, *arguments)
    except BlockingIOError:
        return "held"
    return "free"
print(attempt(fcntl.flock), *(attempt(fcntl.lockf, 1, start) for start in (0, 5, 10)), flush=True)
"""

WATCH = """
import ctypes, os, struct, sys
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
CLOSE_WRITE, MOVED_TO, CREATE = 0x8, 0x80, 0x100
assert libc.inotify_add_watch(fd, b"site", CLOSE_WRITE | MOVED_TO | CREATE) == 1
def event():
    mask, name = struct.unpack("4xI8x16s", os.read(fd, 32))
    return mask, name.rstrip(b"\\0").decode()
if sys.argv[1] != "--read":
    os.mkdir("site/own")
    assert event()[1] == "own"
print(open("site/link").read(), flush=True)
while True:
    mask, name = event()
    print(mask, name, open("site/" + name).read(), flush=True)
"""


@both_platforms
class Locks(SandboxTest):
    def setUp(self):
        super().setUp()
        self.path = self.write("locked", "")

    def start_guest(self, program):
        return self.start("-q", "--write", self.project, "python3", "-uc", program)

    def test_a_guest_waits_for_the_hosts_locks(self):
        with self.path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            fcntl.lockf(file, fcntl.LOCK_EX, 1, 5)
            wait = (
                "fcntl.flock(file, fcntl.LOCK_EX); fcntl.lockf(file, fcntl.LOCK_EX); print('got')"
            )
            guest = self.start_guest(TRY_LOCKS + wait)
            self.assertEqual(guest.stdout.readline(), "held free held free\n")
        self.assertEqual(guest.communicate(), ("got\n", ""))

    def test_exclusive_locks_keep_out_shared_ones_both_ways(self):
        for lock in "flock", "lockf":
            with self.subTest(lock), open(self.write("ours", ""), "r+") as ours:
                getattr(fcntl, lock)(ours, fcntl.LOCK_EX)
                self.write("theirs", "")
                program = f"""
                    import fcntl
                    ours, theirs = open("ours", "r+"), open("theirs", "r+")
                    fcntl.{lock}(theirs, fcntl.LOCK_EX)
                    try:
                        fcntl.{lock}(ours, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    except BlockingIOError:
                        print("ready")
                    fcntl.{lock}(ours, fcntl.LOCK_SH)
                    print("got it")
                """
                guest = self.start_guest(textwrap.dedent(program))
                self.assertEqual(guest.stdout.readline(), "ready\n")
                with open(self.project / "theirs") as theirs, self.assertRaises(BlockingIOError):
                    getattr(fcntl, lock)(theirs, fcntl.LOCK_SH | fcntl.LOCK_NB)
                getattr(fcntl, lock)(ours, fcntl.LOCK_UN)
                self.assertEqual(guest.communicate(), ("got it\n", ""))

    def test_the_host_sees_what_any_guest_still_holds(self):
        guest = self.start_guest(
            textwrap.dedent("""
                import fcntl, os
                file = open("locked", "r+")
                fcntl.flock(file, fcntl.LOCK_SH)
                fcntl.lockf(file, fcntl.LOCK_SH, 1, 5)
                if os.fork() == 0:
                    fcntl.flock(open("locked"), fcntl.LOCK_SH)
                    fcntl.lockf(file, fcntl.LOCK_SH)
                    os._exit(0)
                os.wait()
                input("locked\\n")
                file.close()
                input("closed\\n")
            """)
        )
        for line, state in (("locked", "held free held free"), ("closed", "free free free free")):
            self.assertEqual(guest.stdout.readline().strip(), line)
            self.assertEqual(self.succeed(self.native("python3", "-c", TRY_LOCKS)).strip(), state)
            print(file=guest.stdin, flush=True)
        self.assertEqual(guest.wait(), 0)


@both_platforms
class Watching(SandboxTest):
    def test_a_watcher_hears_of_host_edits_and_then_reads_them(self):
        for access in ("--cow", "--read", "--write"):
            with self.subTest(access):
                self.setUp()
                page = self.write("site/page", "first")
                (self.project / "site/link").symlink_to("page")
                guest = self.start("-q", access, self.project, "python3", "-c", WATCH, access)
                self.assertEqual(guest.stdout.readline(), "first\n")
                page.write_text("edited")
                self.assertEqual(guest.stdout.readline(), "8 page edited\n")
                for name in ("link", "page"):
                    (self.project / "swap").symlink_to(self.write(f"other-{name}", "swapped"))
                    (self.project / "swap").rename(self.project / "site" / name)
                    self.assertEqual(guest.stdout.readline(), f"128 {name} swapped\n")
