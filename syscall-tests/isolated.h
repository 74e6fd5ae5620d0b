/* For tests that change their process for good, such as by giving up privilege. */
#pragma once

#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "testing.h"

#define NOBODY 65534

/* Forks a child in which a failed assertion ends the process. */
static inline pid_t fork_asserting(void)
{
    pid_t pid = fork();
    assert_ok(pid);
    if (pid == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        signal(SIGSEGV, SIG_DFL);
    }
    return pid;
}

/* Runs `body` in a child and returns its pid. */
static inline pid_t start_child(void (*body)(void))
{
    pid_t pid = fork_asserting();
    if (pid == 0) {
        body();
        _exit(0);
    }
    return pid;
}

#define CHILD_TEST_IF(condition, name)                                                             \
    static void name##_body(void);                                                                 \
    TEST(name)                                                                                     \
    {                                                                                              \
        if (!(condition))                                                                          \
            skip();                                                                                \
        assert_exits(start_child(name##_body), 0);                                                 \
    }                                                                                              \
    static void name##_body(void)

/* Declare a test that runs in a child; the second only for root. */
#define CHILD_TEST(name) CHILD_TEST_IF(1, name)
#define ROOT_CHILD_TEST(name) CHILD_TEST_IF(geteuid() == 0, name)

/* Leaves an ordinary user as it is. */
static inline void give_up_root(void)
{
    if (geteuid() != 0)
        return;
    assert_ok(setgroups(0, NULL));
    assert_ok(setgid(NOBODY));
    assert_ok(setuid(NOBODY));
}

/* Blocks `signal`, and returns the set with which to wait for it. */
static inline sigset_t block_signal(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    assert_ok(sigprocmask(SIG_BLOCK, &set, NULL));
    return set;
}
