/* Helpers for tests of memory. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "forking.h"

#define PAGE ((size_t)4096)
#define MIB ((size_t)1 << 20)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static inline char *map_pages(size_t count, int prot, int flags, int fd)
{
    char *pages = mmap(NULL, count * PAGE, prot, flags, fd, 0);
    assert_ptr_not_equal(pages, MAP_FAILED);
    return pages;
}

/* A memfd of `count` pages; page N is full of the byte 'a' + N. */
static inline int lettered_file(size_t count)
{
    int fd = memfd_create("pages", MFD_CLOEXEC);
    char page[PAGE];
    for (size_t i = 0; i < count; i++) {
        memset(page, 'a' + (int)i, PAGE);
        assert_int_equal(write(fd, page, PAGE), PAGE);
    }
    return fd;
}

/* Forks a child that is meant to fault, and leaves no core file. */
static inline pid_t fork_unguarded(void)
{
    pid_t pid = fork_child();
    if (pid == 0)
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    return pid;
}

/* The signal that touching `addr` raises, or 0. */
static inline int touch_signal(volatile char *addr, bool writes)
{
    pid_t pid = fork_unguarded();
    if (pid == 0) {
        char byte = *addr;
        if (writes)
            *addr = byte;
        _exit(0);
    }
    return wait_status(pid) & 0x7f;
}

static inline bool is_mapped(char *page)
{
    return msync(page, PAGE, MS_ASYNC) == 0;
}
