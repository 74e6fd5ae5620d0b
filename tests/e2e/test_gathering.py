"""The stub gathers small writes to files in memory, and nobody can tell.

As in test_loans.py, each program runs natively too, and processes take turns without system calls.
"""

from harness import SandboxTest
from test_loans import PRELUDE

WRITER = """
import resource, time
fd = os.open("out", os.O_RDWR | os.O_CREAT | os.O_TRUNC)

def write_many(fd=fd, count=200):
    return sum(os.write(fd, b"%03d " % i) for i in range(count))

def say(*values):
    os.write(1, f"{values}\\n".encode())
"""


class Gathering(SandboxTest):
    def check(self, program):
        return self.assert_same_as_native("python3", "-c", PRELUDE + WRITER + program)

    def test_order_positions_and_sizes(self):
        self.check("""
import hashlib, random
random.seed(1)
again = os.open("out", os.O_WRONLY | os.O_APPEND)
for step in range(5000):
    data = random.randbytes(random.choice((0, 1, 240, 241, 4096, 32768, 32769)) if step % 9 == 0
                            else step % 50)
    target = random.choice((fd, fd, again))
    if step % 3:
        assert os.write(target, data) == len(data)
    else:
        assert os.pwrite(target, data, random.randrange(1 << 20)) == len(data)
say(os.lseek(fd, 0, os.SEEK_CUR), os.lseek(again, 0, os.SEEK_CUR))
say(hashlib.sha256(open("out", "rb").read()).hexdigest())
""")

    def test_another_process_sees_them_at_once(self):
        for look in (
            'os.stat("out").st_size',
            "os.pread(fd, 9, 790)",
            "os.lseek(fd, 0, 1)",
            "mmap.mmap(fd, 0)[-9:]",
        ):
            with self.subTest(look):
                self.check(f"meanwhile(lambda: say({look})); write_many(); hand_over()")

    def test_a_mapping_sees_them_without_any_call(self):
        self.check("""
write_many()
view = mmap.mmap(fd, 800)
os.lseek(fd, 0, os.SEEK_SET)
say(all(os.write(fd, b"x") and view[i] == ord("x") for i in range(800)))
""")

    def test_another_process_changes_the_file(self):
        for change in (
            "os.ftruncate(fd, 10)",
            "os.write(fd, b'between')",
            "os.lseek(fd, 7, 0)",
            "resource.prlimit(os.getppid(), resource.RLIMIT_FSIZE, (900, 900))",
        ):
            with self.subTest(change):
                self.check(f"""
meanwhile(lambda: {change})
write_many(); hand_over()
say(attempt(write_many), os.pread(fd, 2000, 0))
""")

    def test_another_thread_replaces_the_descriptor(self):
        self.check("""
def replace():
    wait_for(1)
    os.dup2(os.open("out", os.O_RDONLY), fd)
    turn[0] = 2
threading.Thread(target=replace).start()
write_many(); hand_over()
say(attempt(write_many), os.fstat(fd).st_size)
""")

    def test_a_writer_that_is_killed_loses_nothing(self):
        self.check("""
child = os.fork()
if child == 0:
    write_many(); hand_over()
wait_for(1)
os.kill(child, signal.SIGKILL)
say(os.wait()[1], os.fstat(fd).st_size)
""")

    def test_errors(self):
        self.check("""
null = os.open("/dev/null", os.O_WRONLY)
for target in (fd, null):
    for address in (0, 1 << 63):
        write_many(target)
        say(libc.write(target, ctypes.c_void_p(address), 5), ctypes.get_errno())
    write_many(target)
    say(attempt(os.pwrite, target, b"x", -1), attempt(os.pwrite, target, b"xy", (1 << 63) - 1))
    say(write_many(target), attempt(os.write, -1, b"x"))
os.close(null)
say(attempt(os.write, null, b"x"), os.fstat(fd).st_size)
""")

    def test_seals_and_watches_take_effect(self):
        self.check("""
sealed = os.memfd_create("sealed", os.MFD_ALLOW_SEALING)
meanwhile(lambda: fcntl.fcntl(sealed, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW))
write_many(sealed); hand_over()
say(attempt(write_many, sealed))
os.wait()
watch = libc.inotify_init()
libc.inotify_add_watch(watch, b"out", 2)
turn[0] = 0
if os.fork() == 0:
    for step in range(1, 100):
        os.read(watch, 16)
        turn[0] = step
    os._exit(0)
for step in range(1, 100):
    os.write(fd, b"x")
    wait_for(step)
say(os.wait()[1])
""")

    def test_the_time_is_that_of_the_write(self):
        self.check("""
write_many()
written = time.time_ns()
while time.time_ns() < written + 50_000_000:
    pass
say(os.fstat(fd).st_mtime_ns <= written)
""")

    def test_a_full_filesystem_refuses_the_write_that_does_not_fit(self):
        program = """
fd, total = os.open("/scratch/out", os.O_WRONLY | os.O_CREAT), 0
while isinstance(count := attempt(os.write, fd, b"x" * 1000), int):
    total += count
print(count, total, os.fstat(fd).st_size)
"""
        output = self.python(PRELUDE + program, "--tmpfs", "/scratch:size=8m")
        self.assertEqual(output, f"ENOSPC {8 << 20} {8 << 20}\n")
