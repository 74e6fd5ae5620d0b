/* usage: stub_call NUMBER ARGUMENT...
 *
 * A guest whose child makes a host call from the stub's own text, as any guest can. Given "w" on
 * its input it waits, and prints "killed". Given another byte it forks in the usual way, prints
 * "alive" and waits for the end of its input. It finds the stub through GS, so it prints "no stub"
 * if its code is never rewritten. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/stub/layout.h"

#define HOT_CALLS 200
#define SEARCH_BYTES 64

static void say_no_stub(__attribute__((unused)) int signal)
{
    _exit(write(STDOUT_FILENO, "no stub\n", 8) != 8);
}

static const char *find_syscall_instruction(void)
{
    const char *entry;
    for (int i = 0; i < HOT_CALLS; i++)
        (void)getppid();
    (void)signal(SIGSEGV, say_no_stub);
    __asm__ volatile("mov %%gs:%c1, %0" : "=r"(entry) : "i"(MAILBOX_ENTRY));
    /* The nearest, since what follows it is known: that entry. */
    for (const char *at = entry - 2; at >= entry - SEARCH_BYTES; at--) {
        if (memcmp(at, "\x0f\x05", 2) == 0)
            return at;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    long words[4] = {0};
    for (int i = 1; i < argc && i <= 4; i++)
        words[i - 1] = strtol(argv[i], NULL, 0);
    const char *instruction = find_syscall_instruction();
    pid_t caller = instruction ? fork() : -1;
    if (caller == 0)
        __asm__ volatile("xor %%r10d, %%r10d; jmp *%4" ::"a"(words[0]), "D"(words[1]),
                         "S"(words[2]), "d"(words[3]), "b"(instruction)
                         : "r10");
    int status = 0;
    if (caller < 0 || getchar() == 'w') {
        int failed = waitpid(caller, &status, 0) != caller;
        return failed ||
               puts(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL ? "killed" : "?") < 0;
    }
    pid_t other = fork();
    if (other == 0)
        _exit(0);
    if (waitpid(other, NULL, 0) != other || waitpid(caller, &status, WNOHANG) != 0)
        return 1;
    return puts("alive") < 0 || fflush(stdout) != 0 || getchar() != EOF;
}
