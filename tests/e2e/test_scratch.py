"""In-memory filesystems, their limits, and mount points that the host does not have."""

import os

from harness import SandboxTest

FILL = """
import errno, itertools, mmap, os
def until_full(step):
    for count in itertools.count():
        try:
            step(count)
        except OSError as error:
            assert error.errno == errno.ENOSPC, error
            return count
def fill(path, mapped=False):
    fd = os.open(path, os.O_RDWR | os.O_CREAT)
    if mapped:
        os.write(fd, b"x")
        mmap.mmap(fd, 1).close()
    until_full(lambda _: os.write(fd, bytes(50000)))
    os.close(fd)
    return os.stat(path).st_size
"""


class Limits(SandboxTest):
    def test_a_tmpfs_holds_exactly_its_size(self):
        program = FILL + (
            "for mapped in (False, True):\n"
            "    print(fill('/scratch/f', mapped), os.statvfs('/scratch').f_bavail)\n"
            "    os.unlink('/scratch/f')\n"
            "print(os.statvfs('/scratch').f_bavail)"
        )
        output = self.python(program, "--tmpfs", "/scratch:size=1m")
        self.assertEqual(output, f"{1 << 20} 0\n{1 << 20} 0\n256\n")

    def test_the_disk_limit_covers_all_mounts_together(self):
        program = FILL + (
            "os.mknod('in-project')\n"
            "print(fill('/tmp/f'), fill('in-project'))\n"
            "os.unlink('/tmp/f')\n"
            "print(fill('in-project'))"
        )
        first, second, third = map(int, self.python(program, "--disk", "4m").split())
        self.assertTrue(3 << 20 < first <= 4 << 20, first)
        self.assertEqual(second, 0)
        self.assertAlmostEqual(third, first, delta=4096)

    def test_empty_files_count_too(self):
        program = FILL + "print(until_full(lambda count: os.mknod(f'/tmp/{count}')))"
        self.assertIn(int(self.python(program, "--disk", "1m")), range(1500, 2048))

    def test_all_space_comes_back(self):
        self.write("lower", "text")
        script = """
            before=$(stat -fc '%f %d' /tmp)
            for top in /tmp/top top; do
                mkdir -p $top/a/b; seq 50000 > $top/a/f; ln $top/a/f $top/g; ln -s target $top/l
                cp /bin/true $top/run; $top/run; mv $top/g $top/l; mkfifo $top/p; rm -r $top
            done
            echo more >> lower; rm lower
            until [ "$(stat -fc '%f %d' /tmp)" = "$before" ]; do :; done; echo same
        """
        self.assertEqual(self.sh(script), "same\n")

    def test_a_directory_holds_a_hundred_thousand_entries(self):
        program = (
            "import os\n"
            "os.mkdir('/tmp/d'); os.chdir('/tmp/d')\n"
            "for number in range(100000): os.mknod(str(number))\n"
            "print(len({os.unlink(entry.name) or entry.name for entry in os.scandir()}))\n"
            "os.rmdir('/tmp/d')"
        )
        self.assertEqual(self.python(program), "100000\n")


class MountPoints(SandboxTest):
    def test_missing_mount_points_never_reach_the_host(self):
        data = self.write(self.root / "data/file", "shown\n").parent
        self.write("own", "")
        for access in ("--read", "--write", "--cow"):
            with self.subTest(access):
                options = [access, self.project, "--tmpfs", self.project / "a/b"]
                options += ["-v", f"{data}/file:{self.project}/single:ro"]
                output = self.sh("echo made > a/b/f; cat a/b/f single; ls", *options)
                self.assertEqual(output, "made\nshown\na\nown\nsingle\n")
                self.assertEqual(os.listdir(self.project), ["own"])

    def test_a_mount_path_may_pass_through_a_symbolic_link(self):
        self.mkdir("real")
        (self.project / "link").symlink_to("real")
        output = self.sh("touch link/new/f; ls real/new", "--tmpfs", self.project / "link/new")
        self.assertEqual(output, "f\n")

    def test_a_mount_under_a_file_is_refused_with_its_path(self):
        path = self.write("file", "") / "below"
        result = self.sandbox("--tmpfs", path, "true")
        self.assertEqual(result.returncode, 125)
        self.assertIn(f'"{path}"', result.stderr)
        self.assertIn("Not a directory", result.stderr)
