"""Names, descriptors and mounts behave the same in every kind of tree that the sandbox shows."""

import errno

from harness import SandboxTest, both_platforms, needs, staged

MOUNTING = """
import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
REMOUNT, BIND = 32, 4096
def report(result):
    print(ctypes.get_errno() if result else 0)
def mount(source, target, flags):
    report(libc.mount(source, target, None, ctypes.c_ulong(flags), None))
"""


@both_platforms
class NamesInUse(SandboxTest):
    def run_lifetime_tests(self, directory, *options):
        program = staged("syscall-tests/syscall-file_lifetime")
        result = self.sandbox("--read", program, "-e", f"TMPDIR={directory}", *options, program)
        self.succeed(result)
        self.assertEqual(list(self.project.iterdir()), [])

    def test_in_memory(self):
        self.run_lifetime_tests("/tmp")

    def test_in_a_copy_on_write_tree(self):
        self.run_lifetime_tests(self.project)

    def test_in_a_writable_host_tree(self):
        self.run_lifetime_tests(self.project, "--write", self.project)


@needs("python3")
class NameCache(SandboxTest):
    def test_names_in_use_outlast_a_flood_of_others(self):
        program = """
import os
os.makedirs("/tmp/a/b")
os.chdir("/tmp/a/b")
print(sum(os.access(f"/tmp/{n}", os.F_OK) for n in range(300_000)))
os.rename("/tmp/a", "/tmp/c")
print(os.getcwd(), os.path.exists("/proc/self"))
"""
        self.assertEqual(self.python(program), "0\n/tmp/c/b True\n")

    def test_a_tree_may_be_deeper_than_any_path(self):
        program = """
import os
os.chdir("/tmp")
for _ in range(20_000):
    os.mkdir("d")
    os.chdir("d")
for _ in range(20_000):
    os.chdir("..")
    os.rmdir("d")
print(os.getcwd())
"""
        self.assertEqual(self.python(program), "/tmp\n")


@needs("python3")
class GuestMounts(SandboxTest):
    def test_guest_root_cannot_loosen_or_remove_what_the_policy_mounted(self):
        kept = self.write(self.root / "data" / "kept", "host")
        program = f"""{MOUNTING}
os.mkdir("/tmp/bound")
mount(None, b"/data", REMOUNT)
report(libc.umount(b"/data"))
mount(b"/data", b"/tmp/bound", BIND)
mount(None, b"/tmp/bound", REMOUNT | BIND)
report(libc.unlink(b"/tmp/bound/kept"))
report(libc.umount(b"/tmp/bound"))
"""
        output = self.python(program, "-u", "0", "-v", f"{kept.parent}:/data:ro")
        expected = [errno.EPERM, errno.EINVAL, 0, errno.EPERM, errno.EROFS, 0]
        self.assertEqual(list(map(int, output.split())), expected)
        self.assertEqual(kept.read_text(), "host")
