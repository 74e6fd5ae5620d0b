/* What every system call test includes: cmocka, and checks for the errno convention. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/wait.h>

#include <cmocka.h>

/* Declares a test that takes no fixture. */
#define TEST(name) static void name(__attribute__((unused)) void **state)

/* An address that no process has mapped. */
#define BAD_POINTER ((void *)0x1000)

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        long result_ = (long)(call);                                                               \
        assert_return_code(result_, errno);                                                        \
    } while (0)

#define assert_fails(call, error)                                                                  \
    do {                                                                                           \
        long result_ = (long)(call);                                                               \
        int errno_ = errno;                                                                        \
        assert_int_equal(result_, -1);                                                             \
        assert_int_equal(errno_, (error));                                                         \
    } while (0)

/* Reaps `pid` and returns its wait status. */
static inline int wait_status(pid_t pid)
{
    int status = 0;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return status;
}

#define assert_exits(pid, code) assert_int_equal(wait_status(pid), W_EXITCODE((code), 0))
#define assert_killed(pid, signal) assert_int_equal(wait_status(pid) & 0x7f, (signal))
