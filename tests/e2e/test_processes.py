"""The command's place among the sandbox's processes, and processes in large numbers."""

from harness import SandboxTest, both_platforms


@both_platforms
class Processes(SandboxTest):
    def test_the_command_has_none_of_inits_protection(self):
        self.assertEqual(self.sandbox("-q", "sh", "-c", "kill $$; echo alive").returncode, 143)

    def test_pid_1_cannot_be_killed_or_stopped(self):
        script = "kill -KILL 1; kill -STOP 1; echo $PPID; cut -d' ' -f2,3 /proc/1/stat"
        self.assertEqual(self.sh(script, "-u", "0"), "1\n(init) S\n")

    def test_orphans_are_reaped_though_the_command_never_waits(self):
        output = self.python("""
import os, subprocess
orphan = int(subprocess.check_output(["sh", "-c", "sleep 1000 >&- & echo $!"]))
print(open(f"/proc/{orphan}/stat").read().split()[3])
os.kill(orphan, 9)
while os.path.exists(f"/proc/{orphan}"):
    pass
""")
        self.assertEqual(output, "1\n")

    def test_kill_all_spares_the_sender(self):
        script = "sleep 1000 & kill -KILL -1; wait $! || echo $?"
        self.assertEqual(self.sh(script), "137\n")

    def test_namespaces_are_refused_as_by_a_kernel_without_them(self):
        result = self.sandbox("-q", "-u", "0", "unshare", "--user", "true")
        self.assertEqual(result.stderr, "unshare: unshare failed: Invalid argument\n")

    def test_ids_wrap_around_those_in_use(self):
        output = self.sh(
            """
            echo 305 > /proc/sys/kernel/pid_max
            until [ "${!:-0}" -ge 300 ]; do true & wait; done
            sleep 1000 & held=$!
            for _ in $(seq 12); do true & wait $!; echo $(($! != held && $! < 305)); done | uniq
            """,
            "-u",
            "0",
        )
        self.assertEqual(output, "1\n")

    def test_the_thread_limit_makes_fork_fail_until_a_child_is_reaped(self):
        output = self.python(
            """
import os
with open("/proc/sys/kernel/threads-max", "w") as limit:
    limit.write("20")
for _ in range(2):
    made = 0
    try:
        while made < 100:
            os.fork() or os._exit(0)
            made += 1
    except BlockingIOError:
        print(made)
    os.wait()
""",
            "-u",
            "0",
        )
        self.assertEqual(output, "18\n1\n")

    def test_hundreds_of_threads_end_with_their_process(self):
        output = self.python("""
import os, threading
threading.stack_size(1 << 17)
for _ in range(500):
    threading.Thread(target=threading.Event().wait).start()
print(len(os.listdir("/proc/self/task")), flush=True)
os._exit(0)
""")
        self.assertEqual(output, "501\n")
