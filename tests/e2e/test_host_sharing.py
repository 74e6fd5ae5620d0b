"""Locks and inotify between a guest and the host's own processes."""

import fcntl
import textwrap

from harness import SandboxTest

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
import ctypes, os, struct
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
CLOSE_WRITE, MOVED_TO = 0x8, 0x80
assert libc.inotify_add_watch(fd, b"site", CLOSE_WRITE | MOVED_TO) == 1
print(open("site/page").read(), flush=True)
while True:
    name = os.read(fd, 32)[16:].rstrip(b"\\0").decode()
    print(name, open("site/page").read(), flush=True)
"""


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


class Watching(SandboxTest):
    def test_a_watcher_hears_of_host_edits_and_then_reads_them(self):
        for access in ("--cow", "--read", "--write"):
            with self.subTest(access):
                page = self.project / "site/page"
                page.unlink(missing_ok=True)
                self.write(page, "first")
                guest = self.start("-q", access, self.project, "python3", "-c", WATCH)
                self.assertEqual(guest.stdout.readline(), "first\n")
                page.write_text("edited")
                self.assertEqual(guest.stdout.readline(), "page edited\n")
                (self.project / "link").symlink_to(self.write("other", "swapped"))
                (self.project / "link").rename(page)
                self.assertEqual(guest.stdout.readline(), "page swapped\n")
