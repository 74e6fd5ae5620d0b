"""The limits on processes, their memory and their timers; see bounds.py."""

from bounds import KIB, MIB, BoundsTest, guest_caps, row
from harness import staged, stockade

THREADS = """
attributes = ctypes.create_string_buffer(64)
libc.pthread_attr_init(attributes)
libc.pthread_attr_setstacksize(attributes, ctypes.c_long(32768))
libc.pthread_attr_setguardsize(attributes, ctypes.c_long(0))
def thread(_):
    if error := libc.pthread_create(ctypes.byref(ctypes.c_long()), attributes, libc.pause, None):
        raise OSError(error, "")
"""


class Processes(BoundsTest):
    def under(self, limit, program):
        return self.native("prlimit", limit, *self.command(*self.guest_words(program)))

    @row("a hard `ulimit -n`", "128")
    def test_the_hosts_limit_on_descriptors(self):
        command = self.command(*guest_caps(), "echo", "ran")
        self.succeed(self.native("prlimit", "--nofile=128", *command))
        for words in (command, (stockade(), "start", *guest_caps(), "box")):
            result = self.native("prlimit", "--nofile=127", *words)
            self.assert_fails(result, "ulimit -Hn")
            self.assertEqual(result.stdout, "")
        self.assertEqual(self.states(), {})

    @row("tasks", "131,072", "threads-max", "RLIMIT_NPROC", "--pids-limit")
    def test_tasks(self):
        self.assertEqual(self.guest("print(*sysctl('kernel.threads-max'))"), "131072")
        for setting, options, first in (
            ("sysctl('kernel.threads-max', 20)", (), 3),  # Init counts too.
            ("resource.setrlimit(resource.RLIMIT_NPROC, (20, 20)); os.setuid(1)", (), 2),
            ("", ("--pids-limit", 20), 2),
        ):
            program = f"{setting}\nattempt(lambda _: child(int), range({first}, 99))"
            self.assertEqual(self.guest(program, *options), "21 EAGAIN")

    @row("a hard `ulimit -f` on", "300 KiB")
    def test_the_hosts_limit_on_files(self):
        self.succeed(self.under(f"--fsize={300 * KIB}", "pass"))
        self.assert_fails(self.under(f"--fsize={200 * KIB}", "pass"), "ulimit -f")

    @row("a hard `ulimit -f` or", "256 KiB", "32 MiB")
    def test_threads_under_the_hosts_limits(self):
        for limit in (f"--fsize={32 * 256 * KIB}", f"--as={32 * 32 * MIB}"):
            result = self.under(limit, THREADS + "attempt(thread, range(2, 99))")
            self.assertEqual(self.succeed(result), "33 EAGAIN\n")

    @row("a hard `ulimit -f` or", "100")
    def test_processes_under_the_hosts_limit(self):
        program = "attempt(lambda _: os.posix_spawn('/bin/sleep', ['sleep', '99'], {}), range(200))"
        count, error = self.succeed(self.under(f"--as={1024 * MIB}", program)).split()
        self.assertIn(int(count), range(50, 128))
        self.assertIn(error, ("EAGAIN", "ENOMEM"))

    @row("the alignment of", "1 GiB")
    def test_alignment(self):
        program = """
            elf = bytearray(open("/bin/true", "rb").read())
            offset, size, count = struct.unpack_from("32xQ14xHH", elf)
            for at in range(offset, offset + size * count, size):
                if elf[at : at + 4] == struct.pack("I", 1):  # PT_LOAD
                    struct.pack_into("Q", elf, at + 48, 1 << 60)
            os.write(file := os.open("elf", os.O_WRONLY | os.O_CREAT, 0o755), elf)
            os.close(file)
            print(status(os.posix_spawn("elf", ["elf"], {})))
        """
        self.assertEqual(self.guest(program), "0")

    @row("process ids", "4,194,304")
    def test_process_ids(self):
        program = """
            attempt(lambda n: sysctl("kernel.pid_max", n), (4_194_304, 4_194_305))
            sysctl("kernel.ns_last_pid", 4_194_302)
            print(child(int), child(int))
        """
        self.assertEqual(self.guest(program), "4194305 EINVAL 4194303 300")

    @row("time for a killed thread", "500 ms")
    def test_a_killed_thread_that_stays_in_guest_code(self):
        tool = staged("tests/deaf_thread")
        result = self.sandbox("-q", *guest_caps(), "--read", tool, tool, "kill")
        self.assertGreaterEqual(int(self.succeed(result)), 500)

    @row("the list of mapped files", "4 MiB")
    def test_core_dump(self):
        program = """
            resource.setrlimit(resource.RLIMIT_CORE, (-1, -1))
            name = "/".join(["d" * 249] * 16)
            os.makedirs(os.path.dirname(name))
            file = os.open(name, os.O_RDWR | os.O_CREAT)
            for count in (1000, 50):
                for _ in range(count):
                    call(9, 0, 4096, mmap.PROT_READ, mmap.MAP_SHARED, file, 0)
                status(child(os.abort))
                (note_bytes,) = struct.unpack_from("96xQ", open("core", "rb").read(4096))
                print(note_bytes > 4_000_000)
                os.unlink("core")
        """
        self.assertEqual(self.guest(program), "True False")

    @row("growth of a stack", "64 GiB", "321 GiB")
    def test_stack(self):
        program = """
            top = ctypes.c_long.in_dll(libc, "__libc_stack_end").value
            reached = mmap.mmap(-1, 4096)
            def descend():
                resource.setrlimit(resource.RLIMIT_STACK, (-1, -1))
                for gib in range(1, 400):
                    ctypes.memset(top - (gib << 30), 1, 1)
                    struct.pack_into("i", reached, 0, gib)
            print(status(child(descend)), *struct.unpack_from("i", reached))
        """
        status, gib = map(int, self.guest(program).split())
        self.assertEqual(status, -11)
        self.assertIn(gib, range(64, 330))

    @row("rewritten sites", "256")
    def test_rewritten_sites(self):
        program = r"""
            # mov $SYS_getppid, %eax; syscall; ret
            site = b"\xb8\x6e\0\0\0\x0f\x05\xc3".rjust(128, b"\x90")
            with open("code", "wb") as file:
                file.write(site * 300)
            libc.mmap.restype = ctypes.c_void_p
            code = libc.mmap(0, 128 * 300, 5, mmap.MAP_PRIVATE, os.open("code", 0), 0)
            places = range(code, code + 128 * 300, 128)
            functions = map(ctypes.CFUNCTYPE(ctypes.c_int), places)
            assert {function() for function in functions for _ in range(40)} == {os.getppid()}
            print(sum(ctypes.string_at(place, 128) != site for place in places))
        """
        # Python's own calls have some of the room.
        self.assertIn(int(self.guest(program)), range(128, 257))

    @row("checks of a CPU timer", "1 ms")
    def test_cpu_timer(self):
        program = """
            signal.signal(signal.SIGPROF, lambda *_: kept.append(time.monotonic()))
            start = time.monotonic()
            signal.setitimer(signal.ITIMER_PROF, 1e-6, 1e-6)
            while len(kept) < 21:
                continue
            signal.setitimer(signal.ITIMER_PROF, 0)
            print(kept[20] - start >= 0.020)
        """
        self.assertEqual(self.guest(program), "True")

    @row("checks of a CPU timer", "50 µs")
    def test_cpu_timer_of_many_threads(self):
        program = f"""{THREADS}
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPROF])
for n in range(99):
    thread(n)
start = time.monotonic()
signal.setitimer(signal.ITIMER_PROF, 1e-6, 1e-6)
for _ in range(11):
    while not signal.sigtimedwait([signal.SIGPROF], 0):
        continue
print(time.monotonic() - start >= 10 * 100 * 50e-6)
"""
        self.assertEqual(self.guest(program), "True")

    @row("signals or wakes of one", "50 µs", "10 ms")
    def test_periodic_timer(self):
        program = """
            def overruns():
                signal.sigwait([signal.SIGALRM])
                return libc.syscall(225, 0)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
            start = time.monotonic()
            call(222, time.CLOCK_MONOTONIC, 0, bytes(8))
            call(223, 0, 0, struct.pack("4q", 0, 1, 0, 1), 0)  # each nanosecond
            total = sum(overruns() + 1 for _ in range(401))
            print(time.monotonic() - start >= 400 * 50e-6, total >= 400 * 50_000)
            call(226, 0)

            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
            start = time.monotonic()
            signal.setitimer(signal.ITIMER_REAL, 1e-6, 1e-6)
            time.sleep(0.002)  # Its first try comes before this ends.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
            signal.sigwait([signal.SIGALRM])
            print(time.monotonic() - start >= 0.010)
        """
        self.assertEqual(self.guest(program), "True True True")

    @row("`#!` lines", "255")
    def test_argument_of_an_interpreter(self):
        program = """
            os.write(file := os.open("s", os.O_WRONLY | os.O_CREAT, 0o755), LINE)
            os.close(file)
            os.execv("s", ["s"])
        """.replace("LINE", repr(b"#!/bin/echo ".ljust(256, b"x") + b"\n"))
        self.assertEqual(self.guest(program), "x" * (255 - len("#!/bin/echo ")) + " s")

    @row("the part of one mapping", "64 GiB")
    def test_search_for_resident_pages(self):
        program = """
            def resident_mib():
                return int(open("/proc/self/statm").read().split()[1]) >> 8
            area = mmap.mmap(-1, 65 << 30, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
            for start in ((64 << 30) - (32 << 20), 64 << 30):
                before = resident_mib()
                area[start : start + (32 << 20) : 4096] = bytes(8192)
                print(round((resident_mib() - before) / 32))
        """
        self.assertEqual(self.guest(program), "1 0")

    @row("robust futexes", "2,048")
    def test_robust_futexes(self):
        program = """
            words = (ctypes.c_long * 8192).from_buffer(mmap.mmap(-1, 65536))
            head, entries = ctypes.addressof(words), range(4, 4 + 2 * 2049, 2)
            def hold():
                words[:2] = head + 8 * entries[0], 8
                for at in entries:
                    words[at : at + 2] = head + 8 * (at + 2), os.getpid()
                words[entries[-1]] = head
                call(273, head, 24)
            holder = child(hold)
            status(holder)
            values = [words[at + 1] for at in entries]
            print(values.count(0x40000000), values[-1] == holder)
        """
        self.assertEqual(self.guest(program), "2048 True")
