/* Running a test's code in a child, which may change its signals and its privilege for good. */
#pragma once

#include <grp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "testing.h"

#define CHILD_FAILED 99
#define NOBODY 65534

/* An assertion for any thread or process, however it was started. It ends the process. */
#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            dprintf(STDERR_FILENO, "%s:%d: %s (errno %d)\n", __FILE__, __LINE__, #condition,       \
                    errno);                                                                        \
            _exit(CHILD_FAILED);                                                                   \
        }                                                                                          \
    } while (0)
#define CHECK_FAILS(call, error) CHECK((long)(call) == -1 && errno == (error))

/* Forks a child that a fault or a failed assertion ends, where cmocka would go on to the next test.
 */
static inline pid_t fork_child(void)
{
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        (void)signal(SIGSEGV, SIG_DFL);
        (void)signal(SIGBUS, SIG_DFL);
    }
    return pid;
}

/* The same, and no signal is blocked, ignored or caught in it. */
static inline pid_t fork_clean(void)
{
    pid_t pid = fork_child();
    if (pid == 0) {
        for (int number = 1; number < NSIG; number++)
            (void)signal(number, SIG_DFL);
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
    }
    return pid;
}

static inline pid_t run_if_child(pid_t pid, void (*body)(void))
{
    if (pid == 0) {
        body();
        _exit(0);
    }
    return pid;
}

/* These run `body` in a child of either kind, and give its pid. */
#define start_child(body) run_if_child(fork_child(), body)
#define spawn(body) run_if_child(fork_clean(), body)

static inline void skip_unless(int condition)
{
    if (!condition)
        skip();
}
#define skip_unless_root() skip_unless(geteuid() == 0)

/* Declares a test whose body runs in a child, after the statement `first`. The child must end with
 * wait status `status`, whether or not it dumps core. */
#define TEST_FORKING(name, first, status)                                                          \
    static void name##_body(void);                                                                 \
    TEST(name)                                                                                     \
    {                                                                                              \
        first;                                                                                     \
        assert_int_equal(wait_status(spawn(name##_body)) & ~WCOREFLAG, (status));                  \
    }                                                                                              \
    static void name##_body(void)
#define TEST_ENDING(name, status) TEST_FORKING(name, (void)0, status)
#define TEST_IN_CHILD(name) TEST_ENDING(name, 0)
#define ROOT_TEST_IN_CHILD(name) TEST_FORKING(name, skip_unless_root(), 0)

/* Leaves an ordinary user as it is. */
static inline void drop_root(void)
{
    CHECK(geteuid() != 0 ||
          (setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0));
}

static inline sigset_t set_of(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

static inline void change_mask(int how, int number)
{
    sigset_t set = set_of(number);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
}

/* Blocks a signal, and returns the set with which to wait for it. */
static inline sigset_t block_signal(int number)
{
    change_mask(SIG_BLOCK, number);
    return set_of(number);
}
