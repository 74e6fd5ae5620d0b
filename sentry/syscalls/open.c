/* The open family. */
#include "sentry/kernel/extensible.h"
#include "sentry/syscalls/paths.h"

static int64_t open_how(struct task *task, int dirfd, guest_addr addr,
                        const struct linux_open_how *how)
{
    UNZEROED char name[LINUX_PATH_MAX];
    int err = open_how_check(how);
    if (err == 0)
        err = guest_read_path(task, name, addr);
    if (err < 0)
        return err;
    if (!fd_available(task))
        return -EMFILE; /* Before anything is created or truncated. */
    AUTO(file) struct file *file = NULL;
    err = vfs_open_how(task, dirfd, name, how, &file);
    int fd = err < 0 ? err : fd_install(task, file, how->flags & LINUX_O_CLOEXEC);
    if (fd >= 0)
        loan_offer_file(task, file, fd);
    return fd;
}

static int64_t open_at(struct task *task, int dirfd, guest_addr name, uint32_t flags, uint32_t mode)
{
    struct linux_open_how how = open_how_from(flags, mode);
    return open_how(task, dirfd, name, &how);
}

SYSCALL(open)
{
    return open_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_u32(args, 1), arg_u32(args, 2));
}

SYSCALL(openat)
{
    return open_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_u32(args, 2), arg_u32(args, 3));
}

SYSCALL(creat)
{
    return open_at(task, LINUX_AT_FDCWD, arg_addr(args, 0),
                   LINUX_O_CREAT | LINUX_O_WRONLY | LINUX_O_TRUNC, arg_u32(args, 1));
}

SYSCALL(openat2)
{
    struct linux_open_how how;
    if (arg_u64(args, 3) < sizeof(how))
        return -EINVAL;
    int err = guest_read_extensible(task, &how, sizeof(how), arg_addr(args, 2), arg_u64(args, 3));
    return err < 0 ? err : open_how(task, arg_i32(args, 0), arg_addr(args, 1), &how);
}
