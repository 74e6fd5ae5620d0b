/* Reading, writing, seeking, syncing and allocating: what is common to all types of file. */
#include "sentry/kernel/task.h"
#include "sentry/vfs/attr.h"
#include "sentry/vfs/notify.h"

#define KNOWN_RWF_FLAGS (LINUX_RWF_NOAPPEND * 2 - 1)

typedef int64_t transfer_fn(struct task *task, struct file *file, struct file_io *io);

static int check_rwf_flags(uint32_t flags)
{
    const uint32_t opposed = LINUX_RWF_APPEND | LINUX_RWF_NOAPPEND;
    if (flags > KNOWN_RWF_FLAGS)
        return -EOPNOTSUPP;
    return (flags & opposed) == opposed ? -EINVAL : 0;
}

static struct file_io describe_io(const struct file *file, struct guest_io *data, int64_t offset,
                                  uint32_t flags)
{
    return (struct file_io){.data = data,
                            .offset = offset == AT_POSITION ? 0 : offset,
                            .nonblock =
                                (file->flags & LINUX_O_NONBLOCK) || (flags & LINUX_RWF_NOWAIT),
                            .at_position = offset == AT_POSITION};
}

static int64_t transfer_at_offset(struct task *task, struct file *file, struct file_io *io,
                                  transfer_fn *move)
{
    if (io->offset < 0 || guest_io_left(io->data) > (uint64_t)(INT64_MAX - io->offset))
        return -EINVAL;
    return move(task, file, io);
}

static int64_t transfer(struct task *task, struct file *file, struct file_io *io, transfer_fn *move)
{
    if (!file_has_position(file))
        return move(task, file, io);
    if (!io->at_position)
        return transfer_at_offset(task, file, io, move);
    /* A device can wait without end, and a wait for the lock cannot be interrupted. */
    AUTO(mutex) UNUSED struct mutex *guard = NULL;
    if (inode_is_regular(file->inode))
        guard = mutex_locked(&file->position_lock);
    io->offset = file->position;
    int64_t result = transfer_at_offset(task, file, io, move);
    if (result > 0)
        file->position = io->offset;
    return result;
}

int64_t vfs_read_with(struct task *task, struct file *file, struct guest_io *dst, int64_t offset,
                      uint32_t flags)
{
    if (offset != AT_POSITION && !file_has_position(file))
        return -ESPIPE;
    if (!file_readable(file))
        return -EBADF;
    int err = check_rwf_flags(flags);
    if (err < 0)
        return err;
    if (inode_is_directory(file->inode))
        return -EISDIR;
    if (!file->ops->read)
        return -EINVAL;
    struct file_io io = describe_io(file, dst, offset, flags);
    int64_t result = transfer(task, file, &io, file->ops->read);
    if (result > 0)
        notify_path(&file->path, LINUX_IN_ACCESS);
    return result;
}

/* Shortens a write so that it ends within RLIMIT_FSIZE, or fails it if it begins beyond. */
static int limit_write(struct task *task, struct file *file, struct file_io *io)
{
    uint64_t limit = task_rlimit(task, LINUX_RLIMIT_FSIZE);
    if (likely(limit == LINUX_RLIM_INFINITY))
        return 0;
    int err = io->append ? inode_refresh(task, file->inode) : 0;
    uint64_t start = io->append ? file->inode->attr.size : io->offset;
    if (err == 0)
        err = vfs_check_size_limit(task, start + 1);
    if (err == 0)
        guest_io_limit(io->data, limit - start);
    return err;
}

static int64_t write_regular(struct task *task, struct file *file, struct file_io *io)
{
    if (guest_io_left(io->data) == 0)
        return 0;
    int err = limit_write(task, file, io);
    if (err == 0 && unlikely(file->inode->attr.mode & (LINUX_S_ISUID | LINUX_S_ISGID)))
        err = vfs_drop_privileges(task, &file->path, file);
    return err < 0 ? err : file->ops->write(task, file, io);
}

static int sync_if_asked(struct task *task, struct file *file, uint32_t flags)
{
    bool whole = (file->flags & LINUX_O_SYNC) == LINUX_O_SYNC || (flags & LINUX_RWF_SYNC);
    bool data = (file->flags & LINUX_O_DSYNC) || (flags & LINUX_RWF_DSYNC);
    return (whole || data) && file->ops->sync ? file->ops->sync(task, file, !whole) : 0;
}

int64_t vfs_write_with(struct task *task, struct file *file, struct guest_io *src, int64_t offset,
                       uint32_t flags)
{
    if (offset != AT_POSITION && !file_has_position(file))
        return -ESPIPE;
    if (!file_writable(file))
        return -EBADF;
    int err = check_rwf_flags(flags);
    if (err < 0)
        return err;
    if (!file->ops->write)
        return -EINVAL;
    bool is_regular = inode_is_regular(file->inode);
    struct file_io io = describe_io(file, src, offset, flags);
    io.append = (flags & LINUX_RWF_APPEND) ||
                ((file->flags & LINUX_O_APPEND) && !(flags & LINUX_RWF_NOAPPEND));
    int64_t result = transfer(task, file, &io, is_regular ? write_regular : file->ops->write);
    if (result <= 0)
        return result;
    notify_path(&file->path, LINUX_IN_MODIFY);
    err = is_regular ? sync_if_asked(task, file, flags) : 0;
    return err < 0 ? err : result;
}

int64_t vfs_read(struct task *task, struct file *file, struct guest_io *dst)
{
    return vfs_read_with(task, file, dst, AT_POSITION, 0);
}

int64_t vfs_write(struct task *task, struct file *file, struct guest_io *src)
{
    return vfs_write_with(task, file, src, AT_POSITION, 0);
}

int64_t vfs_read_at(struct task *task, struct file *file, struct guest_io *dst, int64_t offset)
{
    return offset < 0 ? -EINVAL : vfs_read_with(task, file, dst, offset, 0);
}

int64_t vfs_write_at(struct task *task, struct file *file, struct guest_io *src, int64_t offset)
{
    return offset < 0 ? -EINVAL : vfs_write_with(task, file, src, offset, 0);
}

int64_t vfs_lseek(struct task *task, struct file *file, int64_t offset, int whence)
{
    if (whence < 0 || whence > LINUX_SEEK_MAX)
        return -EINVAL;
    if (!file->ops->seek)
        return -ESPIPE;
    MUTEX_GUARD(&file->position_lock);
    int64_t position = file->ops->seek(task, file, offset, whence);
    if (position >= 0)
        file->position = position;
    return position;
}

int vfs_fsync(struct task *task, struct file *file, bool data_only)
{
    return file->ops->sync ? file->ops->sync(task, file, data_only) : -EINVAL;
}

static bool is_known_allocation_mode(int mode)
{
    bool keeps_size = mode & LINUX_FALLOC_FL_KEEP_SIZE;
    switch (mode & ~LINUX_FALLOC_FL_KEEP_SIZE) {
    case 0:
    case LINUX_FALLOC_FL_ZERO_RANGE:
    case LINUX_FALLOC_FL_UNSHARE_RANGE:
        return true;
    case LINUX_FALLOC_FL_PUNCH_HOLE:
        return keeps_size;
    case LINUX_FALLOC_FL_COLLAPSE_RANGE:
    case LINUX_FALLOC_FL_INSERT_RANGE:
        return !keeps_size;
    default:
        return false;
    }
}

int vfs_fallocate(struct task *task, struct file *file, int mode, int64_t offset, int64_t length)
{
    if (offset < 0 || length <= 0)
        return -EINVAL;
    if (!is_known_allocation_mode(mode))
        return -EOPNOTSUPP;
    if (!file_writable(file))
        return -EBADF;
    if (!inode_is_regular(file->inode))
        return inode_type(file->inode) == LINUX_S_IFIFO ? -ESPIPE : -ENODEV;
    int64_t end;
    if (__builtin_add_overflow(offset, length, &end))
        return -EFBIG;
    if (!file->ops->allocate)
        return -EOPNOTSUPP;
    int err = 0;
    if (!(mode & LINUX_FALLOC_FL_KEEP_SIZE) && end > file->inode->attr.size)
        err = vfs_check_size_limit(task, end);
    if (err == 0)
        err = vfs_drop_privileges(task, &file->path, file);
    if (err == 0)
        err = file->ops->allocate(task, file, mode, offset, length);
    if (err == 0)
        notify_path(&file->path, LINUX_IN_MODIFY);
    return err;
}
