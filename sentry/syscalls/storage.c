/* Allocating and syncing a file's storage, and advice about it. The host does all caching and
 * reading ahead, so advice is checked and needs no action. */
#include "sentry/syscalls/paths.h"

#define SYNC_RANGE_FLAGS                                                                           \
    (LINUX_SYNC_FILE_RANGE_WAIT_BEFORE | LINUX_SYNC_FILE_RANGE_WRITE |                             \
     LINUX_SYNC_FILE_RANGE_WAIT_AFTER)

SYSCALL(fallocate)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    return vfs_fallocate(task, file, arg_i32(args, 1), arg_i64(args, 2), arg_i64(args, 3));
}

SYSCALL(fsync)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    return file ? vfs_fsync(task, file, false) : -EBADF;
}

SYSCALL(fdatasync)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    return file ? vfs_fsync(task, file, true) : -EBADF;
}

SYSCALL(sync)
{
    vfs_sync_all(task);
    return 0;
}

SYSCALL(syncfs)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    struct filesystem *fs = file->inode->fs;
    return fs->sync ? fs->sync(task, fs) : 0;
}

SYSCALL(sync_file_range)
{
    int64_t offset = arg_i64(args, 1);
    int64_t length = arg_i64(args, 2);
    uint32_t flags = arg_u32(args, 3);
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    if ((flags & ~SYNC_RANGE_FLAGS) || offset < 0 || length < 0 || length > INT64_MAX - offset)
        return -EINVAL;
    if (!inode_is_regular(file->inode) && !inode_is_directory(file->inode))
        return -ESPIPE;
    /* Only a caller that waits for its own write-out is promised anything. */
    bool waits =
        (flags & LINUX_SYNC_FILE_RANGE_WRITE) && (flags & LINUX_SYNC_FILE_RANGE_WAIT_AFTER);
    return waits && file->ops->sync ? file->ops->sync(task, file, true) : 0;
}

SYSCALL(fadvise64)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    if (inode_type(file->inode) == LINUX_S_IFIFO)
        return -ESPIPE;
    return arg_i64(args, 2) < 0 || arg_u32(args, 3) > LINUX_POSIX_FADV_NOREUSE ? -EINVAL : 0;
}

SYSCALL(readahead)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file || !file_readable(file))
        return -EBADF;
    return inode_is_regular(file->inode) && arg_i64(args, 2) >= 0 ? 0 : -EINVAL;
}
