"""The sentry's limits that take seconds, or much memory, to reach; see bounds.py."""

from bounds import GIB, MIB, BoundsTest, assert_documented, row, up_to
from test_bounds_processes import THREADS

HELPERS = """
def watch(n):
    if n == 1:
        kept.extend(os.eventfd(0) for _ in range(1024))
    if n % 1024 == 1:
        kept.append(select.epoll())
    kept[-1].register(kept[n % 1024], select.EPOLLIN)

def notify(n):
    if n == 1:
        for name in range(1024):
            os.mknod(str(name))
    if n % 1024 == 1:
        kept.append(libc.inotify_init())
    call(254, kept[-1], b"%d" % (n % 1024), 2)

def lease(n):
    fcntl.fcntl(os.open("leased", os.O_RDONLY | os.O_CREAT), fcntl.F_SETLEASE, fcntl.F_RDLCK)
"""
CALLS = (
    ("System V queues", "32,000", "call(68, 0, 0o600)", up_to(32_000), "ENOSPC"),
    ("System V queues", "32,000", "call(64, 0, 1, 0o600)", up_to(32_000), "ENOSPC"),
    (
        "System V queues",
        "32,768",
        "sysctl('kernel.sem', '9 99999 9 99999'); call(64, 0, 1, 0o600)",
        up_to(32_768),
        "ENOSPC",
    ),
    ("inotify instances", "524,288", "notify(n)", up_to(524_288), "ENOSPC"),
    ("locks on one file", "65,536", "lease(n)", up_to(65_536), "ENOLCK"),
)
# Those that the sandbox has used some of already, so that the refusal comes a little sooner.
SHARED = (
    ("mounts", 4096, "os.mkdir(f'm{n}'); call(165, b'', b'm%d' % n, b'tmpfs', 0, 0)", "ENOSPC"),
    ("mappings in one", 65_500, "call(9, (1 << 44) + n * 8192, 4096, 0, 0x32, -1, 0)", "ENOMEM"),
)


class Kernel(BoundsTest):
    def test_calls(self):
        self.assert_calls_are_refused(CALLS, HELPERS)

    def test_calls_that_share_their_limit(self):
        for words, limit, step, error in SHARED:
            with self.subTest(words):
                program = f"def step(n):\n    {step}\nattempt(step, {up_to(limit)})"
                count, name = self.guest(program).split()
                self.assertEqual(name, error)
                self.assertGreater(int(count), limit - 200)
                assert_documented(self, words, f"{limit:,}")

    @row("items in all epoll sets", "1,048,576")
    def test_epoll_items(self):
        program = f"{HELPERS}attempt(watch, {up_to(MIB)})"
        self.assertEqual(self.guest(program, memory=GIB), "1048577 ENOSPC")

    @row("ephemeral ports", "32768 to 60999")
    def test_ports(self):
        program = """
            def bind(_):
                kept.append(socket.socket())
                kept[-1].bind(("127.0.0.1", 0))
            attempt(bind, range(30_000))
            ports = {end.getsockname()[1] for end in kept[:-1]}
            print(min(ports), max(ports))
            listener = kept[0]
            listener.listen()
            print(errno.errorcode[socket.socket().connect_ex(listener.getsockname())], flush=True)
            os._exit(0)
        """
        self.assertEqual(self.guest(program), "28232 EADDRINUSE 32768 60999 EADDRNOTAVAIL")

    @row("the sentry's heap", "2 GiB")
    def test_heap(self):
        program = """
            data = bytes(16 << 20)
            def fill(_):
                _, end = os.pipe()
                fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, len(data))
                os.write(end, data)
            attempt(fill, range(160))
        """
        count, error = self.guest(program, "--disk", "64m", memory=3 * GIB).split()
        self.assertEqual(error, "ENOMEM")
        self.assertIn(16 * int(count), range(2048, 2048 + 64))

    @row("threads in one address space", "8,192")
    def test_threads(self):
        program = THREADS + "attempt(thread, range(2, 9000))"
        self.assertEqual(self.guest(program, memory=2 * GIB), "8193 EAGAIN")

    @row("owners that wait", "1,024")
    def test_chain_of_pi_futexes(self):
        program = """
            import threading
            threading.stack_size(65536)
            words = (ctypes.c_uint * 2000)()
            def hold(own):
                words[own] = threading.get_native_id()
                if own == 0:
                    libc.pause()
                try:
                    call(202, ctypes.byref(words, 4 * (own - 1)), 6, 0, 0)  # FUTEX_LOCK_PI
                except OSError as error:
                    print(own - 1, errno.errorcode[error.errno], flush=True)
                    os._exit(0)
            for own in range(2000):
                threading.Thread(target=hold, args=[own], daemon=True).start()
                until(lambda: words[0] if own == 0 else words[own - 1] >> 31)
        """
        self.assertEqual(self.guest(program, memory=GIB), "1025 EDEADLOCK")
