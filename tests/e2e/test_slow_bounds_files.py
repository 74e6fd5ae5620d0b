"""The limits on what the sentry keeps of host, scratch and stored files; see bounds.py."""

import os
import unittest
from pathlib import Path

from bounds import MIB, BoundsTest, row
from harness import IS_ROOT, pid_of

counts_descriptors = unittest.skipUnless(IS_ROOT, "only root may list the sentry's descriptors")


class Files(BoundsTest):
    def descriptors_gained(self, work, check, *options):
        """The sentry's, by `work`. Then `check` must print True."""
        sandbox = self.start_guest(f"pause()\n{work}\npause()\nprint({check})", *options)
        descriptors = f"/proc/{pid_of('sentry', sandbox.pid)}/fd"
        before = len(os.listdir(descriptors))
        self.resume(sandbox)
        self.await_pause(sandbox)
        gained = len(os.listdir(descriptors)) - before
        self.assertEqual(self.finish(sandbox), "True")
        return gained

    @row("cached names", "131,072")
    def test_cache_of_names(self):
        """The sentry's memory grows with each half of the limit, and then no more."""
        program = """
            for half in range(4):
                pause()
                for n in range(half * 65_536, (half + 1) * 65_536):
                    os.access(f"{n:0200}", 0)
            pause()
        """
        sandbox = self.start_guest(program)
        status, sizes = Path(f"/proc/{pid_of('sentry', sandbox.pid)}/status"), []
        for half in range(5):
            if half:
                self.resume(sandbox)
                self.await_pause(sandbox)
            sizes.append(int(status.read_text().partition("RssAnon:")[2].split()[0]))
        self.finish(sandbox)
        self.assertGreater(sizes[2] - sizes[1], 4 * (sizes[4] - sizes[2]), sizes)
        self.assertGreater(sizes[2] - sizes[1], (sizes[1] - sizes[0]) / 2, sizes)

    @counts_descriptors
    @row("cached, but", "1,024")
    def test_cache_of_host_files(self):
        for number in range(17_000):
            self.write(str(number), str(number))
        reads = f"all(open(f'{self.project}/{{n}}').read() == str(n) for n in range(17_000))"
        misses = f"not any(os.access(f'{self.project}/no{{n}}', 0) for n in range(5000))"
        both = f"{reads} and {misses}"
        self.assertLessEqual(self.descriptors_gained(both, both, "--write", "."), 1024)

    @counts_descriptors
    @row("memfds kept for files", "128")
    def test_memfds(self):
        work = """
for n in range(300):
    with open(str(n), "wb+") as file:
        file.truncate(4096)
        with mmap.mmap(file.fileno(), 0) as mapping:
            mapping.write(b"%4096d" % n)"""
        check = "all(int(open(str(n)).read()) == n for n in range(300))"
        self.assertIn(self.descriptors_gained(work, check), range(120, 136))

    @counts_descriptors
    @row("blobs with a descriptor", "128")
    def test_blobs(self):
        work = f"""
os.chdir("{self.project}")
for n in range(600):
    with open(str(n), "wb") as file:
        file.write(b"%40000d" % n)"""
        check = "all(int(open(str(n)).read().strip()) == n for n in range(600))"
        self.assertIn(self.descriptors_gained(work, check, "--name", "box"), range(120, 136))

    @row("host events waiting", "16,384")
    def test_host_events(self):
        program = f"""
            sysctl("fs.inotify.max_queued_events", 100_000)
            events, seen = libc.inotify_init(), b""
            libc.inotify_add_watch(events, b"{self.project}", 0x100)  # IN_CREATE
            pause()
            seen += os.read(events, 1 << 20)
            pause()
            overflow = bytes([255] * 4 + [0, 64] + [0] * 10)
            while b"last" not in seen or overflow not in seen:
                seen += os.read(events, 1 << 20)
            print(seen.count(b"early"))
        """
        sandbox = self.start_guest(program)
        proceed = self.suspend(pid_of("sentry", sandbox.pid))
        for number in range(17_000):
            os.mknod(self.project / f"early{number}")
        proceed()
        self.resume(sandbox)
        self.await_pause(sandbox)
        os.mknod(self.project / "last")
        self.assertIn(int(self.finish(sandbox)), range(16_000, 16_385))

    @row("one stored file's extended", "16 MiB")
    def test_stored_attributes(self):
        program = f"""
            os.mknod(path := "{self.project}/file")
            attempt(lambda n: os.setxattr(path, f"user.{{n}}", bytes(65536)), range(300))
        """
        self.assertEqual(self.guest(program, "--name", "box"), "255 ENOSPC")

    @row("changes waiting in memory", "32 MiB")
    def test_changes_that_outrun_the_disk(self):
        program = f"""
            os.chdir("{self.project}")
            for n in range(20_000):
                with open(str(n), "wb") as file:
                    file.write(bytes(16_000))
        """
        self.guest(program, "--name", "box", memory=160 * MIB)
        self.assertEqual(self.look("ls | wc -l; wc -c <19999"), "20000\n16000\n")
