"""gdb and strace, tracing other programs inside the sandbox."""

from harness import SandboxTest, both_platforms, needs

PROGRAM = r"""
#include <pthread.h>
#include <stdio.h>

int twice(int number) { return 2 * number; }

void *work(void *argument)
{
    int answer = twice(*(int *)argument);
    printf("answer %d\n", answer);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return *(volatile int *)16;
    int input = 20;
    pthread_t thread;
    pthread_create(&thread, NULL, work, &input);
    return pthread_join(thread, NULL);
}
"""


@needs("gdb", "gcc")
@both_platforms
class Gdb(SandboxTest):
    def debug(self, *commands):
        self.write("job.c", PROGRAM)
        self.succeed(self.native("gcc", "-g", "-pthread", "-o", "job", "job.c"))
        options = [word for command in commands for word in ("-ex", command)]
        return self.succeed(self.sandbox("-q", "--", "gdb", "-nx", "-batch", *options, "./job"))

    def test_stops_at_a_breakpoint_in_a_thread_and_changes_its_course(self):
        output = self.debug(
            "break twice", "run", "backtrace", "set var number = 21", "finish", "next", "continue"
        )
        self.assertIn("Breakpoint 1, twice (number=20)", output)
        self.assertRegex(output, r"#1 .* in work \(")
        self.assertIn("Value returned is $1 = 42", output)
        self.assertIn("answer 42", output)
        self.assertIn("exited normally", output)

    def test_shows_where_a_program_crashed(self):
        output = self.debug("run crash", "print $_siginfo._sifields._sigfault.si_addr")
        self.assertIn("Program received signal SIGSEGV", output)
        self.assertIn("return *(volatile int *)16;", output)
        self.assertIn("$1 = (void *) 0x10", output)


@needs("strace")
@both_platforms
class Strace(SandboxTest):
    def test_follows_children_and_shows_calls_signals_and_exits(self):
        script = "/bin/echo hello | cat; cat /missing; kill -TERM $$"
        for options in ([], ["--seccomp-bpf", "-e", "trace=execve,write,openat"]):
            with self.subTest(options=options):
                result = self.sandbox("-q", "--", "strace", "-f", *options, "sh", "-c", script)
                self.assertEqual((result.returncode, result.stdout), (143, "hello\n"))
                self.assertIn('execve("/bin/echo", ["/bin/echo", "hello"]', result.stderr)
                self.assertIn('write(1, "hello\\n", 6', result.stderr)
                self.assertRegex(result.stderr, r'"/missing", O_RDONLY\) += -1 ENOENT')
                self.assertIn("+++ exited with 1 +++", result.stderr)
                self.assertIn("+++ killed by SIGTERM +++", result.stderr)

    def test_attaches_to_a_sleeping_process_and_leaves_it_running(self):
        output = self.sh("""
            sleep 1000 & sleeper=$!
            until grep -qs '(sleep) S' /proc/$sleeper/stat; do :; done
            strace -o /tmp/trace -p $sleeper & tracer=$!
            until grep -qs restart_syscall /tmp/trace; do :; done
            kill $tracer; wait $tracer || true
            grep TracerPid /proc/$sleeper/status
            kill $sleeper; wait $sleeper || echo $?
        """)
        self.assertEqual(output, "TracerPid:\t0\n143\n")
