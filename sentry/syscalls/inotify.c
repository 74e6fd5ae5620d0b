/* The inotify calls. */
#include "sentry/vfs/inotify.h"

#include "sentry/syscalls/paths.h"

static int64_t new_instance(struct task *task, uint32_t flags)
{
    if (flags & ~(uint32_t)(LINUX_O_NONBLOCK | LINUX_O_CLOEXEC))
        return -EINVAL;
    AUTO(file) struct file *file = NULL;
    int err = inotify_file_new(LINUX_O_RDONLY | (flags & LINUX_O_NONBLOCK), &file);
    return err < 0 ? err : fd_install(task, file, flags & LINUX_O_CLOEXEC);
}

SYSCALL(inotify_init)
{
    return new_instance(task, 0);
}

SYSCALL(inotify_init1)
{
    return new_instance(task, arg_u32(args, 0));
}

SYSCALL(inotify_add_watch)
{
    uint32_t mask = arg_u32(args, 2);
    if (mask == 0 || (mask & ~LINUX_IN_KNOWN))
        return -EINVAL;
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    if (!file_is_inotify(file) || ((mask & LINUX_IN_MASK_ADD) && (mask & LINUX_IN_MASK_CREATE)))
        return -EINVAL;

    AUTO(path) struct path path = {0};
    int at_flags = mask & LINUX_IN_DONT_FOLLOW ? LINUX_AT_SYMLINK_NOFOLLOW : 0;
    int err = guest_resolve(task, LINUX_AT_FDCWD, arg_addr(args, 1), at_flags, &path);
    if (err < 0)
        return err;

    struct inode *inode = path_inode(&path);
    if ((mask & LINUX_IN_ONLYDIR) && !inode_is_directory(inode))
        return -ENOTDIR;
    err = inode_permission(task, inode, MAY_READ);
    return err < 0 ? err : inotify_watch_add(file, inode, mask);
}

SYSCALL(inotify_rm_watch)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    return file_is_inotify(file) ? inotify_watch_remove(file, arg_i32(args, 1)) : -EINVAL;
}
