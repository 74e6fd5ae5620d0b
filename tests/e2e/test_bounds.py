"""Input past a limit in the table of docs/limits.md is refused, within caps on memory and CPU time.

Each case is filed under the words that begin its row, with the number that the row must state.
"""

import re
import socket

from harness import REPOSITORY, not_sanitized, stockade
from named import NamedTest

MIB = 1 << 20
CAPS = ("prlimit", f"--data={256 * MIB}", "--cpu=30")
GUEST_CAPS = ("--memory", "256m", "--cpu-time", "60s")


def each(flag, count, form):
    return [word for number in range(count) for word in (flag, form.format(number))]


# The row, its number, options of `run`, and words of the refusal. A bytes word is a file's content.
OPTIONS = (
    ("a policy or presets file", "4 MiB", ["--policy", b"{}".ljust(4 * MIB + 1)], "4 ?MiB"),
    ("a policy or presets file", "4 MiB", ["--policy", "/dev/zero"], "larger than"),
    (
        "a policy or presets file",
        "16,384",
        ["--policy", b'{"a":[%s]}' % (b"0," * 16384)],
        "16,?384",
    ),
    ("a policy or presets file", "8 deep", ["--policy", b'{"a":' * 9999], "deep"),
    ("a policy or presets file", "255", ["--policy", b'{"%s": 0}' % (b"k" * 256)], "key"),
    ("an env file", "16 MiB", ["--env-file", "/dev/zero"], "16 ?MiB"),
    ("variables", "10,000", each("-e", 10_001, "V{}=x"), "10,?000"),
    ("the name of a sandbox", "64", ["--name", "n" * 65], "64"),
    ("the name of a sandbox", "64", ["--cache", "n" * 65 + ":/c"], "64"),
    ("a host name", "64", ["--hostname", "n" * 65], "64"),
    ("`--cpus`", "4,096", ["--cpus", "4097"], "--cpus"),
    ("`--pids-limit`", "4,194,304", ["--pids-limit", "4194305"], "--pids-limit"),
    ("the smallest `--memory`", "8 MiB", ["--memory", "8191k"], "8 ?MiB"),
    ("`--preserve-fds`", "32", ["--preserve-fds", "33"], "32"),
    ("host trees", "256", each("-v", 257, "/usr/bin:/mnt/{}:ro"), "256"),
    ("components in all", "4,096", each("--hide", 4097, "name{}"), "4,?096"),
    ("caches", "32", each("--cache", 33, "c{0}:/c{0}"), "32"),
    ("network rules", "1,024", each("--deny", 1025, "h{}.invalid"), "1,?024"),
    ("published ports", "256", each("-p", 257, "20{:03}:80"), "256"),
    ("granted sockets", "16", each("--socket", 17, "socket{}"), "16"),
    ("secrets", "64", each("--secret", 65, "S{}@h.invalid"), "64"),
    ("hosts of one secret", "64", ["--secret", "S0@" + "h.invalid," * 64 + "h.invalid"], "64"),
    ("a secret's value", "8,192", ["--secret", "LONG@h.invalid"], "8,?192"),
    ("a secret's value", "8 to", ["--secret", "SHORT@h.invalid"], "8"),
)

PRELUDE = """
import ctypes, errno, fcntl, os, resource, select, signal, socket, struct
libc = ctypes.CDLL(None, use_errno=True)
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
os.chdir("/tmp")
kept = []

def call(number, *words):
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in words)
    if libc.syscall(number, *words) == -1:
        raise OSError(ctypes.get_errno(), "")

def chain(n):
    os.symlink(f"link{n - 1}" if n > 1 else ".", f"link{n}")
    os.stat(f"link{n}")

def run(name, content, *arguments):
    with open(name, "wb", opener=lambda path, flags: os.open(path, flags, 0o755)) as file:
        file.write(content)
    os.waitpid(os.posix_spawn(name, [name, *arguments], {}), 0)

def nest(n):
    kept.append(select.epoll())
    if n > 1:
        kept[-1].register(kept[-2])

def send(control):
    ends = socket.socketpair()
    ends[0].sendmsg([b"x"], control)

def datagram(n):
    if n == 1:
        kept.append(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        kept[0].bind("\\0queue")
        kept.append(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        kept[1].setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
    kept[1].sendto(b"", socket.MSG_DONTWAIT, "\\0queue")

def seccomp(n):
    code = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000) * n)
    call(157, 38, 1, 0, 0, 0)
    call(317, 1, 0, struct.pack("HP", n, ctypes.addressof(code)))

def headers(n):
    elf = bytearray(open("/bin/true", "rb").read())
    offset, size, count = struct.unpack_from("32xQ14xHH", elf)
    table = elf[offset : offset + size * count].ljust(size * n, b"\\0")
    struct.pack_into("Q", elf, 32, len(elf))
    struct.pack_into("H", elf, 56, n)
    run("elf", elf + table)

def queue_signal():
    resource.setrlimit(resource.RLIMIT_SIGPENDING, (50, 50))
    signal.pthread_sigmask(signal.SIG_BLOCK, [40])
    call(129, os.getpid(), 40, struct.pack("3i116x", 40, 0, -1))

def descend(n):
    os.chdir("/host" if n == 1 else ".")
    os.mkdir("d" * 255)
    os.chdir("d" * 255)
    os.listdir()

def make_queue(n, size):
    call(240, b"q%d" % n, os.O_CREAT | os.O_RDWR, 0o600, struct.pack("3q40x", 0, 1, size))

def attempt(step, values):
    for n in values:
        try:
            step(n)
        except OSError as error:
            return print(n, errno.errorcode[error.errno])
    print("no refusal")
"""


def up_to(limit):
    """One more each time."""
    return range(1, limit + 2)


def around(limit):
    return range(limit, limit + 2)


# The row, its number, a call for `n`, the values of `n`, and the error that only the last gives.
CALLS = (
    ("symbolic links in one path", "40", "chain(n)", up_to(40), "ELOOP"),
    (
        "`#!` lines",
        "5 deep",
        "run(f's{n}', b'#!s%d' % (n - 1) if n > 1 else b'#!/bin/true')",
        up_to(5),
        "ELOOP",
    ),
    (
        "arguments and environment",
        "128 KiB",
        "run('s', b'#!/bin/true', 'x' * n)",
        around(131_071),
        "E2BIG",
    ),
    ("a program's ELF headers", "64 KiB", "headers(n)", around(65_536 // 56), "ENOEXEC"),
    ("the lowest address", "64 KiB", "call(9, n, 4096, 0, 0x32, -1, 0)", (65_536, 61_440), "EPERM"),
    (
        "descriptors in a table",
        "1,048,576",
        "call(160, 7, struct.pack('2Q', n, n))",
        around(MIB),
        "EPERM",
    ),
    ("ptys", "1,024", "os.open('/dev/ptmx', os.O_RDWR)", up_to(1024), "ENOSPC"),
    (
        "a pipe's size",
        "1 MiB",
        "os.setuid(1); fcntl.fcntl(os.pipe()[0], 1031, n)",
        around(MIB),
        "EPERM",
    ),
    ("epoll sets in a chain", "5", "nest(n)", up_to(5), "ELOOP"),
    ("descriptors in one message", "253", "send([(1, 1, bytes(4 * n))])", around(253), "EINVAL"),
    ("control messages", "128 KiB", "send([(0, 0, bytes(n))])", (130_000, 131_072), "ENOBUFS"),
    ("Unix datagrams", "512", "datagram(n)", up_to(513), "EAGAIN"),
    ("a seccomp filter", "4,096", "seccomp(n)", around(4096), "EINVAL"),
    ("queued signals", "SIGPENDING", "queue_signal()", up_to(50), "EAGAIN"),
    (
        "POSIX timers",
        "SIGPENDING",
        "resource.setrlimit(11, (50, 50)); call(222, 1, 0, bytes(8))",
        up_to(50),
        "EAGAIN",
    ),
    ("a path below", "16,383", "descend(n)", up_to(64), "ENAMETOOLONG"),
    (
        "messages in a POSIX",
        "16 MiB",
        "resource.setrlimit(12, (-1, -1)); make_queue(n, n)",
        around(16 * MIB),
        "EINVAL",
    ),
    (
        "one write to a file",
        "4,095",
        "os.write(os.open('/proc/self/comm', 1), b'x' * n)",
        around(4095),
        "EINVAL",
    ),
    ("inotify instances", "1,024", "call(253)", up_to(1024), "EMFILE"),
    (
        "names of one file's",
        "64 KiB",
        "os.setxattr('.', f'user.{n:0250}', b'')",
        up_to(256),
        "ENOSPC",
    ),
    ("System V segments", "4,096", "call(29, 0, 1, 0o600)", up_to(4096), "ENOSPC"),
    (
        "System V messages",
        "8 KiB",
        "call(69, libc.msgget(0, 0o600), b'\\1' + bytes(n + 7), n, 0)",
        around(8192),
        "EINVAL",
    ),
    ("POSIX queues", "256", "os.setuid(1); make_queue(n, 1)", up_to(256), "ENOSPC"),
    ("AIO events", "65,536", "call(206, n, ctypes.byref(ctypes.c_long()))", (65_536, 1), "EAGAIN"),
)


@not_sanitized("shadow memory is past the caps on memory")
class Bounds(NamedTest):
    def assert_documented(self, words, number):
        rows = (REPOSITORY / "docs/limits.md").read_text().splitlines()
        cells = [
            row.split(" | ") for row in rows if re.match(rf"\|[^|]*\| {re.escape(words)}", row)
        ]
        self.assertEqual(len(cells), 1, f"rows for {words}")
        self.assertIn(number, cells[0][2])
        self.assertIn("bounds", cells[0][-1])

    def attempt(self, step, values):
        """The first of the values for which a guest root's call fails, and the error."""
        program = f"{PRELUDE}\ndef step(n):\n    {step}\nattempt(step, {values!r})"
        command = self.command(
            "-q",
            *GUEST_CAPS,
            "-u",
            0,
            "-v",
            f"{self.mkdir(self.root / 'host')}:/host",
            "python3",
            "-Sc",
            program,
        )
        return self.succeed(self.native(*command, timeout=600))

    def assert_calls_are_refused(self, calls):
        for words, number, step, values, error in calls:
            with self.subTest(words):
                self.assertEqual(self.attempt(step, values), f"{values[-1]} {error}\n")
                self.assert_documented(words, number)


class QuickBounds(Bounds):
    def test_options(self):
        self.env.update({f"S{number}": f"value-{number:04}" for number in range(65)})
        self.env.update(LONG="x" * 8193, SHORT="x" * 7)
        for number in range(17):
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(self.project / f"socket{number}"))
        for words, number, options, refusal in OPTIONS:
            with self.subTest(words, number=number):
                options = [self.write("file", w) if isinstance(w, bytes) else w for w in options]
                result = self.native(*CAPS, stockade(), "run", *options, "echo", "ran")
                self.assertEqual((result.returncode, result.stdout), (125, ""))
                self.assertRegex(result.stderr, rf"\Astockade: .*{refusal}.*\n\Z")
                self.assert_documented(words, number)

    def test_calls(self):
        self.assert_calls_are_refused(CALLS)

    def test_stored_files(self):
        deep = "mkdir -p $(printf 'd/%.0s' $(seq {})); touch $_/file"
        for words, number, script, command, refusal in (
            ("entries in one `cp`", "128", deep.format(129), ("cp", "box:d", "copy"), "too long"),
            ("changed paths", "256", deep.format(257), ("diff", "box"), "256"),
            (
                "a file in a patch",
                "256 MiB",
                "truncate -s 257M f",
                ("diff", "--patch", "box"),
                "large",
            ),
        ):
            with self.subTest(words):
                self.boot()
                self.inside(script)
                result = self.native(*CAPS, stockade(), *command)
                self.ok("rm", "-f", "box")
                self.assertEqual(result.returncode, 125, result.stderr)
                self.assertIn(refusal, result.stderr)
                self.assert_documented(words, number)
