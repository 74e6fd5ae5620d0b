"""Quick checks of unmodified tools and runtimes. The heavy ones are in test_slow_toolchains."""

from pathlib import Path

from harness import SandboxTest, both_platforms, needs

THREADED_C = """
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static void *twice(void *number) { return (void *)((long)number * 2); }
int main(int argc, char **argv) {
    pthread_t thread;
    void *result;
    int status;
    pthread_create(&thread, NULL, twice, (void *)21);
    pthread_join(thread, &result);
    if (fork() == 0)
        _exit(3);
    wait(&status);
    printf("%ld %d\\n", (long)result, WEXITSTATUS(status));
    fflush(stdout);
    char *volatile block = malloc(8);
    if (argc > 1 && argv[1][0] == 'o')
        block[8] = 1;
    if (argc == 1)
        free(block);
    block = NULL;
}
"""


@both_platforms
class Runtimes(SandboxTest):
    def compile(self, *compiler):
        self.write("main.c", THREADED_C)
        self.succeed(self.native(*compiler, "-pthread", "-o", "main", "main.c"))

    @needs("musl-gcc")
    def test_musl_programs_run(self):
        for linking in ("-static", "-pie"):
            with self.subTest(linking):
                self.compile("musl-gcc", linking)
                self.assertEqual(self.sh("./main"), "42 3\n")

    @needs("gcc")
    def test_address_sanitizer_finds_overflows_and_leaks(self):
        self.compile("gcc", "-g", "-fsanitize=address")
        self.assertEqual(self.sh("./main"), "42 3\n")
        for fault, report in (("overflow", "heap-buffer-overflow"), ("leak", "8 byte(s) leaked")):
            with self.subTest(fault):
                result = self.sandbox("./main", fault)
                self.assertIn(report, result.stderr)
                self.assertRegex(result.stderr, r"in main \S*main\.c:\d+")
                self.assertEqual(result.returncode, 1)


class Packages(SandboxTest):
    @needs("dpkg", "dpkg-deb")
    def test_guest_root_installs_and_removes_a_debian_package(self):
        self.write(
            "package/DEBIAN/control",
            "Package: stockade-sample\nVersion: 1\nArchitecture: all\n"
            "Maintainer: Nobody <nobody@example.invalid>\nDescription: a sample\n",
        )
        self.write("package/DEBIAN/postinst", "#!/bin/sh\nstockade-sample >/etc/sample\n", 0o755)
        self.write("package/usr/bin/stockade-sample", "#!/bin/sh\necho installed\n", 0o755)
        script = """
            dpkg-deb --root-owner-group --build package sample.deb >&2
            dpkg -i sample.deb >&2
            cat /etc/sample; stat -c %U /usr/bin/stockade-sample
            dpkg -r stockade-sample >&2; test ! -e /usr/bin/stockade-sample
            dpkg -i sample.deb >&2; dpkg-query -Wf '${Status}' stockade-sample
        """
        self.assertEqual(self.sh(script, "-u", "0"), "installed\nroot\ninstall ok installed")
        self.assertFalse(Path("/usr/bin/stockade-sample").exists())
