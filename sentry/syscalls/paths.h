/* Decoding the arguments that name a file. */
#pragma once

#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/vfs.h"

/* The flags with which a caller picks the file that a name stands for. */
#define AT_LOOKUP_FLAGS (LINUX_AT_SYMLINK_NOFOLLOW | LINUX_AT_EMPTY_PATH)

MUST_CHECK static inline int guest_read_path(struct task *task, char name[LINUX_PATH_MAX],
                                             guest_addr addr)
{
    int64_t length = guest_read_string(task, name, addr, LINUX_PATH_MAX);
    return length < 0 ? (int)length : 0;
}

/* vfs_resolve of a name in the guest's memory. Blocks. */
MUST_CHECK static inline int guest_resolve(struct task *task, int dirfd, guest_addr addr,
                                           int at_flags, struct path *out)
{
    char name[LINUX_PATH_MAX];
    int err = guest_read_path(task, name, addr);
    return err < 0 ? err : vfs_resolve(task, dirfd, name, at_flags, out);
}
