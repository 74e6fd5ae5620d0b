/* What tests of files share: a scratch directory for each test, and short ways to fill it. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "forking.h"

#define BAD_FD 9999

/* Runs the test in a new directory under $TMPDIR, with a umask of 022. */
#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, enter_scratch, leave_scratch)

/* The absolute name of the scratch directory. */
static inline char *scratch(void)
{
    static char name[PATH_MAX];
    return name;
}

static inline int enter_scratch(__attribute__((unused)) void **state)
{
    const char *base = getenv("TMPDIR");
    char name[] = "scratch-XXXXXX";
    umask(022);
    return chdir(base ? base : "/tmp") || !mkdtemp(name) || chdir(name) ||
           !getcwd(scratch(), PATH_MAX);
}

static inline int remove_entry(const char *name, __attribute__((unused)) const struct stat *status,
                               __attribute__((unused)) int type,
                               __attribute__((unused)) struct FTW *place)
{
    return remove(name);
}

static inline int leave_scratch(__attribute__((unused)) void **state)
{
    if (getuid() == 0 && (seteuid(0) || setegid(0)))
        return -1;
    return chdir("/") || nftw(scratch(), remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* From here to the end of the test, the process has no privilege and owns the scratch directory. */
static inline void become_unprivileged(void)
{
    if (geteuid() != 0)
        return;
    assert_ok(chown(scratch(), NOBODY, NOBODY));
    assert_ok(setegid(NOBODY));
    assert_ok(seteuid(NOBODY));
}

static inline int must_open(const char *name, int flags)
{
    int fd = open(name, flags, 0644);
    assert_ok(fd);
    return fd;
}

/* Makes a file that holds `text`, and leaves it open for reading and writing, at its start. */
static inline int open_with(const char *name, const char *text)
{
    int fd = must_open(name, O_RDWR | O_CREAT | O_TRUNC);
    assert_int_equal(pwrite(fd, text, strlen(text), 0), strlen(text));
    return fd;
}

static inline void make_file(const char *name, const char *text)
{
    assert_ok(close(open_with(name, text)));
}

static inline void assert_fd_holds(int fd, const char *text)
{
    char found[256] = "";
    assert_int_equal(pread(fd, found, sizeof(found) - 1, 0), strlen(text));
    assert_string_equal(found, text);
}

static inline void assert_holds(const char *name, const char *text)
{
    int fd = must_open(name, O_RDONLY);
    assert_fd_holds(fd, text);
    assert_ok(close(fd));
}

static inline struct stat status_of(const char *name)
{
    struct stat status;
    assert_ok(lstat(name, &status));
    return status;
}

static inline struct stat status_of_fd(int fd)
{
    struct stat status;
    assert_ok(fstat(fd, &status));
    return status;
}

/* These two give a buffer that their next call reuses. */
static inline const char *proc_name_of(int fd)
{
    static char name[32];
    assert_ok(snprintf(name, sizeof(name), "/proc/self/fd/%d", fd));
    return name;
}

static inline const char *name_of_length(size_t length)
{
    static char name[PATH_MAX + 1];
    memset(name, 'n', length);
    name[length] = '\0';
    return name;
}

/* `name` must be the scratch directory's name and then `rest`. */
static inline void assert_in_scratch(const char *name, const char *rest)
{
    assert_memory_equal(name, scratch(), strlen(scratch()));
    assert_string_equal(name + strlen(scratch()), rest);
}

static inline void assert_fd_is_named(int fd, const char *rest)
{
    char name[PATH_MAX] = "";
    assert_ok(readlink(proc_name_of(fd), name, sizeof(name) - 1));
    assert_in_scratch(name, rest);
}
