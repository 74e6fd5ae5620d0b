/* Closing, duplicating and controlling descriptors. */
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/dnotify.h"
#include "sentry/vfs/locks.h"
#include "sentry/vfs/poll.h"

SYSCALL(close)
{
    return fd_close(task, arg_i32(args, 0));
}

SYSCALL(close_range)
{
    uint32_t first = arg_u32(args, 0);
    uint32_t last = arg_u32(args, 1);
    uint32_t flags = arg_u32(args, 2);
    if (first > last || (flags & ~(LINUX_CLOSE_RANGE_UNSHARE | LINUX_CLOSE_RANGE_CLOEXEC)))
        return -EINVAL;
    int err = flags & LINUX_CLOSE_RANGE_UNSHARE ? fdtable_unshare(task) : 0;
    if (err < 0)
        return err;
    for (int fd = fdtable_next(task->fds, (int)MIN(first, FDTABLE_SLOTS_MAX));
         fd >= 0 && (uint32_t)fd <= last; fd = fdtable_next(task->fds, fd + 1)) {
        if (flags & LINUX_CLOSE_RANGE_CLOEXEC)
            fdtable_set_cloexec(task->fds, fd, true);
        else
            fd_close(task, fd);
    }
    return 0;
}

SYSCALL(dup)
{
    AUTO(file) struct file *file = fdtable_get_any(task->fds, arg_i32(args, 0));
    return file ? fd_install(task, file, false) : -EBADF;
}

static int64_t duplicate_onto(struct task *task, int old_fd, int new_fd, bool cloexec)
{
    AUTO(file) struct file *file = fdtable_get_any(task->fds, old_fd);
    if (!file)
        return -EBADF;
    if (old_fd == new_fd)
        return new_fd;
    return new_fd < fd_limit(task) ? fd_install_at(task, file, new_fd, cloexec) : -EBADF;
}

SYSCALL(dup2)
{
    return duplicate_onto(task, arg_i32(args, 0), arg_i32(args, 1), false);
}

SYSCALL(dup3)
{
    uint32_t flags = arg_u32(args, 2);
    if ((flags & ~LINUX_O_CLOEXEC) || arg_i32(args, 0) == arg_i32(args, 1))
        return -EINVAL;
    return duplicate_onto(task, arg_i32(args, 0), arg_i32(args, 1), flags);
}

/* The commands that need a file that is really open, not only O_PATH. */
static int64_t control_open_file(struct task *task, struct file *file, int fd, int command,
                                 uint64_t argument)
{
    switch (command) {
    case LINUX_F_SETFL:
        return file_set_flags(task, file, fd, (uint32_t)argument);
    case LINUX_F_GETLK:
    case LINUX_F_SETLK:
    case LINUX_F_SETLKW:
    case LINUX_F_OFD_GETLK:
    case LINUX_F_OFD_SETLK:
    case LINUX_F_OFD_SETLKW:
    case LINUX_F_GETLEASE:
    case LINUX_F_SETLEASE:
        return locks_fcntl(task, file, fd, command, argument);
    case LINUX_F_NOTIFY:
        return dnotify_set(task, file, fd, (uint32_t)argument);
    case LINUX_F_GETOWN:
    case LINUX_F_SETOWN:
    case LINUX_F_GETOWN_EX:
    case LINUX_F_SETOWN_EX:
    case LINUX_F_GETSIG:
    case LINUX_F_SETSIG:
        return async_fcntl(task, file, command, argument);
    case LINUX_F_GETPIPE_SZ:
    case LINUX_F_SETPIPE_SZ:
        if (inode_type(file->inode) != LINUX_S_IFIFO)
            return -EBADF;
        break;
    default:
        break;
    }
    return file->ops->fcntl ? file->ops->fcntl(task, file, command, argument) : -EINVAL;
}

static int64_t is_same_file(struct task *task, const struct file *file, int other_fd)
{
    AUTO(file) struct file *other = fdtable_get_any(task->fds, other_fd);
    return other ? other == file : -EBADF;
}

SYSCALL(fcntl)
{
    int fd = arg_i32(args, 0);
    int command = arg_i32(args, 1);
    AUTO(file) struct file *file = fdtable_get_any(task->fds, fd);
    if (!file)
        return -EBADF;
    switch (command) {
    case LINUX_F_DUPFD:
    case LINUX_F_DUPFD_CLOEXEC:
        if (arg_u32(args, 2) >= (uint32_t)fd_limit(task))
            return -EINVAL;
        return fd_install_from(task, file, arg_i32(args, 2), command == LINUX_F_DUPFD_CLOEXEC);
    case LINUX_F_DUPFD_QUERY:
        return is_same_file(task, file, arg_i32(args, 2));
    case LINUX_F_CREATED_QUERY:
        return file->created;
    case LINUX_F_GETFD:
        return fdtable_is_cloexec(task->fds, fd) ? LINUX_FD_CLOEXEC : 0;
    case LINUX_F_SETFD:
        fdtable_set_cloexec(task->fds, fd, arg_u32(args, 2) & LINUX_FD_CLOEXEC);
        return 0;
    case LINUX_F_GETFL:
        return file->flags;
    default:
        if (file->flags & LINUX_O_PATH)
            return -EBADF;
        return control_open_file(task, file, fd, command, arg_u64(args, 2));
    }
}

static int switch_flag(struct task *task, struct file *file, int fd, uint32_t flag,
                       guest_addr argument)
{
    int32_t enabled;
    int err = guest_read(task, &enabled, argument, sizeof(enabled));
    if (err < 0)
        return err;
    return file_set_flags(task, file, fd, enabled ? file->flags | flag : file->flags & ~flag);
}

static int report_bytes_left(struct task *task, struct file *file, guest_addr argument)
{
    int64_t position = vfs_lseek(task, file, 0, LINUX_SEEK_CUR);
    int err = position < 0 ? (int)position : inode_refresh(task, file->inode);
    int32_t left = (int32_t)(file->inode->attr.size - position);
    return err < 0 ? err : guest_write(task, argument, &left, sizeof(left));
}

static int report_bytes_used(struct task *task, struct inode *inode, guest_addr argument)
{
    if (!inode_is_regular(inode) && !inode_is_directory(inode))
        return -ENOTTY;
    int err = inode_refresh(task, inode);
    int64_t used = inode->attr.blocks * LINUX_STAT_BLOCK_BYTES;
    return err < 0 ? err : guest_write(task, argument, &used, sizeof(used));
}

SYSCALL(ioctl)
{
    int fd = arg_i32(args, 0);
    uint32_t request = arg_u32(args, 1);
    guest_addr argument = arg_addr(args, 2);
    AUTO(file) struct file *file = fdtable_get(task->fds, fd);
    if (!file)
        return -EBADF;
    switch (request) {
    case LINUX_FIOCLEX:
    case LINUX_FIONCLEX:
        fdtable_set_cloexec(task->fds, fd, request == LINUX_FIOCLEX);
        return 0;
    case LINUX_FIONBIO:
        return switch_flag(task, file, fd, LINUX_O_NONBLOCK, argument);
    case LINUX_FIOASYNC:
        return switch_flag(task, file, fd, LINUX_O_ASYNC, argument);
    case LINUX_FIOQSIZE:
        return report_bytes_used(task, file->inode, argument);
    case LINUX_FIGETBSZ:
        return guest_write(task, argument, &(int32_t){PAGE_BYTES}, sizeof(int32_t));
    case LINUX_FIONREAD:
        if (inode_is_regular(file->inode) && file_has_position(file))
            return report_bytes_left(task, file, argument);
        break;
    default:
        break;
    }
    return file->ops->ioctl ? file->ops->ioctl(task, file, request, argument) : -ENOTTY;
}
