"""A stack limit raised while a program runs. Linux itself promises only 128 MiB of that."""

import signal

from harness import SandboxTest, both_platforms, needs

PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static int descend(int kibs)
{
    volatile char frame[1024 * 16];
    frame[0] = 1;
    return (kibs > 16 ? descend(kibs - 16) : 0) + 16 * frame[0];
}

int main(int argc, char **argv)
{
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    limit.rlim_cur = 512 << 20;
    if (argc != 2 || setrlimit(RLIMIT_STACK, &limit) < 0)
        return 1;
    printf("%d MiB\n", descend(atoi(argv[1]) * 1024) / 1024);
}
"""


@needs("gcc")
@both_platforms
class RaisedLimit(SandboxTest):
    def descend(self, mibs):
        self.write("descend.c", PROGRAM)
        self.succeed(self.native("gcc", "-o", "descend", "descend.c"))
        return self.sandbox("-q", "sh", "-c", f"ulimit -Ss 8192 && exec ./descend {mibs}")

    def test_the_stack_grows_to_the_new_limit(self):
        self.assertEqual(self.succeed(self.descend(300)), "300 MiB\n")

    def test_beyond_the_new_limit_comes_sigsegv(self):
        self.assertEqual(self.descend(520).returncode, 128 + signal.SIGSEGV)
