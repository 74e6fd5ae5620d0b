"""What syscall-tests cannot try natively: guest root's powers, and the sandbox's own IPC."""

import socket

from harness import SandboxTest, both_platforms, needs


@both_platforms
class System(SandboxTest):
    def test_root_renames_the_sandbox_and_not_the_host(self):
        host_name = socket.gethostname()
        program = """
import ctypes, os, socket
socket.sethostname("renamed")
assert ctypes.CDLL(None).setdomainname(b"example", 7) == 0
print(os.uname().nodename, open("/proc/sys/kernel/domainname").read())
"""
        self.assertEqual(self.python(program, "-u", "0").split(), ["renamed", "example"])
        self.assertEqual(socket.gethostname(), host_name)

    def test_not_even_root_sets_the_clock(self):
        program = """
import time
try:
    time.clock_settime(time.CLOCK_REALTIME, time.time())
except PermissionError:
    print("refused")
"""
        self.assertEqual(self.python(program, "-u", "0"), "refused\n")

    def test_the_kernel_configuration_unpacks(self):
        self.assertIn("CONFIG_FUTEX=y", self.sh("zcat /proc/config.gz").split())

    @needs("ipcmk", "ipcs")
    def test_system_v_objects_are_listed_and_end_with_the_sandbox(self):
        count = "ipcs | grep -c '^0x' || true"
        self.assertEqual(self.sh(f"ipcmk -M 4096 -S 2 -Q >/dev/null; {count}"), "3\n")
        self.assertEqual(self.sh(count), "0\n")

    def test_message_queues_appear_as_files(self):
        program = """
import ctypes, os
rt = ctypes.CDLL("librt.so.1")
assert not os.path.exists("/dev/mqueue/jobs")
queue = rt.mq_open(b"/jobs", os.O_CREAT | os.O_RDWR, 0o600, None)
assert rt.mq_send(queue, b"hello", 5, 0) == 0
print(*os.listdir("/dev/mqueue"), open("/dev/mqueue/jobs").read().split()[0])
os.unlink("/dev/mqueue/jobs")
print(rt.mq_open(b"/jobs", os.O_RDWR))
"""
        self.assertEqual(self.python(program), "jobs QSIZE:5\n-1\n")
