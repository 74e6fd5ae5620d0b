/* The chmod, chown, utime and truncate families. */
#include "sentry/vfs/attr.h"

#include "sentry/syscalls/paths.h"

#define US_PER_SEC (NS_PER_SEC / NS_PER_US)

static int resolve_at(struct task *task, int dirfd, guest_addr name, int flags, struct path *out)
{
    return flags & ~AT_LOOKUP_FLAGS ? -EINVAL : guest_resolve(task, dirfd, name, flags, out);
}

static int chmod_at(struct task *task, int dirfd, guest_addr name, uint32_t mode, int flags)
{
    AUTO(path) struct path path = {0};
    int err = resolve_at(task, dirfd, name, flags, &path);
    return err < 0 ? err : vfs_chmod(task, &path, NULL, mode);
}

SYSCALL(chmod)
{
    return chmod_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_u32(args, 1), 0);
}

SYSCALL(fchmodat)
{
    return chmod_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_u32(args, 2), 0);
}

SYSCALL(fchmodat2)
{
    return chmod_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_u32(args, 2), arg_i32(args, 3));
}

SYSCALL(fchmod)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    return file ? vfs_chmod(task, &file->path, file, arg_u32(args, 1)) : -EBADF;
}

static int chown_at(struct task *task, int dirfd, guest_addr name, uint32_t uid, uint32_t gid,
                    int flags)
{
    AUTO(path) struct path path = {0};
    int err = resolve_at(task, dirfd, name, flags, &path);
    return err < 0 ? err : vfs_chown(task, &path, NULL, uid, gid);
}

SYSCALL(chown)
{
    return chown_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_u32(args, 1), arg_u32(args, 2), 0);
}

SYSCALL(lchown)
{
    return chown_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_u32(args, 1), arg_u32(args, 2),
                    LINUX_AT_SYMLINK_NOFOLLOW);
}

SYSCALL(fchownat)
{
    return chown_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_u32(args, 2), arg_u32(args, 3),
                    arg_i32(args, 4));
}

SYSCALL(fchown)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    return file ? vfs_chown(task, &file->path, file, arg_u32(args, 1), arg_u32(args, 2)) : -EBADF;
}

/* A null name stands for the descriptor itself, and null times for now. */
static int set_times_at(struct task *task, int dirfd, guest_addr name,
                        const struct linux_timespec *times, int flags)
{
    static const struct linux_timespec now[2] = {{0, LINUX_UTIME_NOW}, {0, LINUX_UTIME_NOW}};
    if (!times)
        times = now;
    if (!name.raw && dirfd != LINUX_AT_FDCWD) {
        if (flags)
            return -EINVAL;
        AUTO(file) struct file *file = fdtable_get(task->fds, dirfd);
        return file ? vfs_set_times(task, &file->path, file, times) : -EBADF;
    }
    AUTO(path) struct path path = {0};
    int err = resolve_at(task, dirfd, name, flags, &path);
    return err < 0 ? err : vfs_set_times(task, &path, NULL, times);
}

SYSCALL(utimensat)
{
    struct linux_timespec times[2];
    guest_addr addr = arg_addr(args, 2);
    if (addr.raw) {
        if (guest_read(task, times, addr, sizeof(times)) < 0)
            return -EFAULT;
        if (times[0].nsec == LINUX_UTIME_OMIT && times[1].nsec == LINUX_UTIME_OMIT)
            return 0;
    }
    return set_times_at(task, arg_i32(args, 0), arg_addr(args, 1), addr.raw ? times : NULL,
                        arg_i32(args, 3));
}

static int set_timevals_at(struct task *task, int dirfd, guest_addr name, guest_addr addr)
{
    if (!addr.raw)
        return set_times_at(task, dirfd, name, NULL, 0);
    struct linux_timeval given[2];
    if (guest_read(task, given, addr, sizeof(given)) < 0)
        return -EFAULT;
    struct linux_timespec times[2];
    for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
        if (given[i].usec < 0 || given[i].usec >= US_PER_SEC)
            return -EINVAL;
        times[i] = (struct linux_timespec){given[i].sec, given[i].usec * NS_PER_US};
    }
    return set_times_at(task, dirfd, name, times, 0);
}

SYSCALL(futimesat)
{
    return set_timevals_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_addr(args, 2));
}

SYSCALL(utimes)
{
    return set_timevals_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_addr(args, 1));
}

SYSCALL(utime)
{
    int64_t seconds[2] = {0};
    guest_addr addr = arg_addr(args, 1);
    if (addr.raw && guest_read(task, seconds, addr, sizeof(seconds)) < 0)
        return -EFAULT;
    struct linux_timespec times[2] = {{seconds[0], 0}, {seconds[1], 0}};
    return set_times_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), addr.raw ? times : NULL, 0);
}

SYSCALL(truncate)
{
    int64_t size = arg_i64(args, 1);
    if (size < 0)
        return -EINVAL;
    AUTO(path) struct path path = {0};
    int err = guest_resolve(task, LINUX_AT_FDCWD, arg_addr(args, 0), 0, &path);
    return err < 0 ? err : vfs_truncate(task, &path, size);
}

SYSCALL(ftruncate)
{
    int64_t size = arg_i64(args, 1);
    if (size < 0)
        return -EINVAL;
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    if (!inode_is_regular(file->inode) || !file_writable(file))
        return -EINVAL;
    return vfs_resize(task, &file->path, file, size);
}
