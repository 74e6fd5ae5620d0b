"""The tools that read /proc and /sys show the sandbox, and agree with each other."""

import os
import re

from harness import UID, SandboxTest, both_platforms, needs

# Starts `sleep` as a job, and waits until it sleeps.
SLEEPER = """
sleep 100 3</etc/passwd &
until grep -q '(sleep) S' /proc/$!/stat; do :; done
"""


@both_platforms
class Monitors(SandboxTest):
    @needs("ps")
    def test_ps_lists_the_sandboxs_processes_and_no_others(self):
        listing = self.sh(SLEEPER + "exec ps -e -o pid=,ppid=,uid=,state=,tty=,comm=")
        init, ps, sleep = [line.split() for line in listing.splitlines()]
        self.assertEqual(init, ["1", "0", "0", "S", "?", "init"])
        self.assertEqual(ps, ["2", "1", str(UID), "R", "?", "ps"])
        self.assertEqual(sleep[1:], ["2", str(UID), "S", "?", "sleep"])

    @needs("ps")
    def test_ps_shows_arguments_age_and_size(self):
        age, resident, size, *words = self.sh(SLEEPER + "ps -o etimes=,rss=,vsz=,args= $!").split()
        self.assertLess(int(age), 60)
        self.assertTrue(0 < int(resident) < int(size) < 100_000, (resident, size))
        self.assertEqual(words, ["sleep", "100"])

    @needs("ps", "script")
    def test_ps_knows_a_terminal_and_its_foreground(self):
        self.assertRegex(
            self.sh("script -qec 'ps -o tty=,stat= -C ps' /dev/null"), r"^pts/0 +R.*\+"
        )

    @needs("top")
    def test_top_sums_up_the_sandbox(self):
        screen = self.sh(SLEEPER + "exec top -b -n 2 -d 0.1")
        self.assertRegex(screen, r"Tasks: +3 total, +1 running, +2 sleeping")
        self.assertRegex(screen, r"load average: \d")
        self.assertRegex(screen, r" S .* sleep\n")

    @needs("lsof")
    def test_lsof_names_open_and_mapped_files(self):
        listing = self.sh(SLEEPER + "lsof -p $!")
        self.assertRegex(listing, rf"cwd +DIR .* {re.escape(str(self.project))}\n")
        self.assertRegex(listing, r"txt +REG .*/sleep\n")
        self.assertRegex(listing, r"mem +REG .*/libc\.so\.6\n")
        self.assertRegex(listing, r"3r +REG .* /etc/passwd\n")

    @needs("lscpu", "free", "vmstat", "uptime", "pmap", "findmnt", "sysctl")
    def test_system_tools_find_what_they_need(self):
        script = "lscpu; free; vmstat; uptime; pmap -x $$; findmnt; sysctl -a"
        result = self.sandbox("-q", "bash", "-ec", script)
        self.assertEqual(result.stderr, "")
        self.assertRegex(self.succeed(result), rf"\nCPU\(s\): +{len(os.sched_getaffinity(0))}\n")

    def test_the_processor_is_the_hosts(self):
        self.assert_same_as_native("grep", "-m4", "-E", "^(vendor|model|cpu fam)", "/proc/cpuinfo")
        self.assertIn("sse2", self.sh("grep -m1 ^flags /proc/cpuinfo").split())

    def test_every_file_can_be_read(self):
        find = "find /proc/[a-z]* /proc/$$ /sys -type f"
        find += " ! -name mem ! -name pagemap ! -name timerslack_ns ! -path '*/fdinfo/*'"
        self.assertGreater(int(self.sh(f"set -o pipefail; {find} | xargs cat | wc -l")), 500)

    def test_root_changes_settings_within_their_range(self):
        script = """
            echo renamed >/proc/sys/kernel/hostname; uname -n
            cd /proc/sys/kernel/pty; echo 1 >max
            for bad in -1 99999 99999999999999999999 1x ' '; do echo "$bad" >max || cat max; done
            exec 3<>/dev/ptmx; cat nr; (exec 4<>/dev/ptmx) || echo full
            echo 5 >nr || echo fixed
        """
        self.assertEqual(
            self.sh(script, "-u", "0").split(), ["renamed", *"111111", "full", "fixed"]
        )

    def test_psutil(self):
        if self.native("python3", "-c", "import psutil").returncode:
            self.skipTest("not installed: psutil")
        program = """
import os, socket, threading, time, psutil
me = psutil.Process()
assert psutil.pids() == [1, 2]
me.as_dict()
assert abs(me.create_time() - time.time()) < 60
assert me.cwd() == os.getcwd() and me.environ()["USER"] == "tester"
threading.Thread(target=threading.Event().wait, daemon=True).start()
assert len(me.threads()) == me.num_threads() == 2
held = open("/etc/passwd")
assert [(f.path, f.fd, f.mode) for f in me.open_files()] == [(held.name, held.fileno(), "r")]
server = socket.create_server(("127.0.0.1", 0))
assert [(c.pid, tuple(c.laddr)) for c in psutil.net_connections()] == [(2, server.getsockname())]

free, resident = psutil.virtual_memory().available, me.memory_info().rss
block = b"x" * (64 << 20)
assert 60 << 20 < me.memory_info().rss - resident < 70 << 20
while psutil.virtual_memory().available > free - (60 << 20):
    pass
busy = psutil.cpu_times().user
while psutil.cpu_times().user == busy:
    sum(range(100000))
psutil.swap_memory(), psutil.cpu_stats(), psutil.cpu_freq(), psutil.disk_partitions(all=True)
print(psutil.cpu_count(), list(psutil.net_io_counters(pernic=True)))
"""
        self.assertEqual(self.python(program), f"{len(os.sched_getaffinity(0))} ['lo']\n")
