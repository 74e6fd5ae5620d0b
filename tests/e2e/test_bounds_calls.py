"""The limits at which one system call fails with an errno; see bounds.py."""

from bounds import MIB, BoundsTest, around, up_to

HELPERS = """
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

def make_queue(n, size, count=1):
    call(240, b"q%d" % n, os.O_CREAT | os.O_RDWR, 0o600, struct.pack("3q40x", 0, count, size))

def lock(n):
    kept[:] = kept or [open("locked", "w")]
    fcntl.lockf(kept[0], fcntl.LOCK_EX, 1, n * 40_503 % 65_537 * 2)

def semaphores(count, *operations):
    call(65, libc.semget(0, count, 0o600), b"".join(operations), len(operations))

def in_flight(n):
    if n == 1:
        resource.setrlimit(resource.RLIMIT_NOFILE, (50, 50))
        os.setuid(1)
        kept.extend(socket.socketpair())
    socket.send_fds(kept[0], [b"x"], [0])

def fill_queue(n):
    kept[:] = kept or [libc.msgget(0, 0o600)]
    call(69, kept[0], b"\\1" + bytes(1031), 1024, 0o4000)  # IPC_NOWAIT

def script(n):
    run("script", b"#!" + b"/bin/true".rjust(n - 2, b"/") + b"\\n")

def arguments(n):
    resource.setrlimit(resource.RLIMIT_STACK, (-1, -1))
    run("script", b"#!/bin/true", *["x" * 65_536] * n)

def arguments_under(stack, n):
    resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))
    run("script", b"#!/bin/true", *["x" * 1015] * n)  # 1 KiB, with its end and its pointer

def udp(n, family=socket.AF_INET, address="127.0.0.1"):
    socket.socket(family, socket.SOCK_DGRAM).sendto(bytes(n), (address, 9))

def descriptor(n):
    resource.setrlimit(resource.RLIMIT_NOFILE, (1 << 20, 1 << 20))
    fcntl.fcntl(0, fcntl.F_DUPFD, (1 << 20) - 1)

def join_group(n):
    socket.socket(socket.AF_NETLINK, socket.SOCK_RAW).setsockopt(270, 1, n)
"""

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
    ("locks on one file", "65,536", "lock(n)", up_to(65_536), "ENOLCK"),
    ("a path; one name", "4,095", "os.stat('/' * n)", around(4095), "ENAMETOOLONG"),
    ("a path; one name", "255", "os.mkdir('n' * n)", around(255), "ENAMETOOLONG"),
    ("buffers in one", "1,024", "os.writev(1, [b''] * n)", around(1024), "EINVAL"),
    ("groups of a process", "65,536", "call(116, n, bytes(4 * n))", around(65_536), "EINVAL"),
    (
        "one extended attribute",
        "64 KiB",
        "os.setxattr('.', 'user.a', bytes(n))",
        around(65_536),
        "E2BIG",
    ),
    ("semaphores in a set", "32,000", "call(64, 0, n, 0o600)", around(32_000), "EINVAL"),
    ("semaphores in a set", "500", "semaphores(1, *[bytes(6)] * n)", around(500), "E2BIG"),
    (
        "semaphores in a set",
        "32,767",
        "semaphores(1, *[struct.pack('3h', 0, step, 0) for step in (n - 1, 1)])",
        around(32_767),
        "ERANGE",
    ),
    ("a seccomp filter", "32,768", "seccomp(4092)", up_to(8), "ENOMEM"),
    ("descriptors in one message", "RLIMIT_NOFILE", "in_flight(n)", up_to(51), "ETOOMANYREFS"),
    ("System V messages", "16 KiB", "fill_queue(n)", up_to(16), "EAGAIN"),
    ("`#!` lines", "255", "script(n)", around(255), "ENOEXEC"),
    ("arguments and environment", "6 MiB", "arguments(n)", around(95), "E2BIG"),
    (
        "messages in a POSIX",
        "65,536",
        "resource.setrlimit(12, (-1, -1)); make_queue(n, 1, n)",
        around(65_536),
        "EINVAL",
    ),
    ("a UDP datagram", "65,507", "udp(n)", around(65_507), "EMSGSIZE"),
    ("a UDP datagram", "65,527", "udp(n, socket.AF_INET6, '::1')", around(65_527), "EMSGSIZE"),
    ("arguments and environment", "quarter", "arguments_under(4 << 20, n)", around(1023), "E2BIG"),
    ("arguments and environment", "128 KiB", "arguments_under(1 << 18, n)", around(127), "E2BIG"),
    ("descriptors in a table", "1,048,576", "descriptor(n)", up_to(1), "EMFILE"),
    ("System V segments", "32,768", "sysctl('kernel.shmmni', n)", around(32_768), "EINVAL"),
    ("System V queues", "32,768", "sysctl('kernel.msgmni', n)", around(32_768), "EINVAL"),
    ("POSIX queues", "4,096", "make_queue(n, 1)", up_to(4096), "ENOSPC"),
    ("POSIX queues", "RLIMIT_MSGQUEUE", "make_queue(n, 400_000)", up_to(2), "EMFILE"),
    ("a pipe's size", "2 GiB", "call(72, os.pipe()[0], 1031, n)", around(2048 * MIB), "EINVAL"),
    ("AIO events", "4,194,304", "call(206, n, bytes(8))", (4 * MIB + 1,), "EINVAL"),
    ("netlink groups", "64", "join_group(n)", around(64), "EINVAL"),
    ("a link's target", "4,095", "os.symlink('t' * n, str(n))", around(4095), "ENAMETOOLONG"),
    ("a memfd's name", "249", "os.memfd_create('n' * n)", around(249), "EINVAL"),
    (
        "one extended attribute",
        "255",
        "os.setxattr('.', 'user.'.ljust(n, 'n'), b'')",
        around(255),
        "ERANGE",
    ),
)


class Calls(BoundsTest):
    def test_calls(self):
        self.assert_calls_are_refused(CALLS, HELPERS)
