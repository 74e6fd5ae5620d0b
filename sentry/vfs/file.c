/* The life of an open file, and the operations that many types of file share. */
#include "sentry/vfs/file.h"

#include "base/alloc.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/locks.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/poll.h"

#define SETTABLE_FLAGS                                                                             \
    (LINUX_O_APPEND | LINUX_O_NONBLOCK | LINUX_O_ASYNC | LINUX_O_DIRECT | LINUX_O_NOATIME)

void file_init(struct file *file, const struct file_ops *ops, struct inode *inode, uint32_t flags)
{
    *file = (struct file){.refs = 1, .ops = ops, .inode = inode_get(inode), .flags = flags};
    list_init(&file->epoll_items);
}

struct file *file_get(struct file *file)
{
    file->refs++;
    return file;
}

static void file_release(struct file *file)
{
    struct inode *inode = file->inode;
    if (!(file->flags & LINUX_O_PATH))
        notify_path(&file->path,
                    file_writable(file) ? LINUX_IN_CLOSE_WRITE : LINUX_IN_CLOSE_NOWRITE);
    if (!list_empty(&file->epoll_items))
        epoll_file_released(file);
    if (inode->locks)
        locks_file_released(file);
    if (file->owner)
        async_file_released(file);
    if (file->is_counted)
        path_count_opener(&file->path, file->flags, -1);
    struct path path = file->path;
    file->ops->release(file);
    inode_put(inode);
    path_cleanup(&path);
}

void file_put(struct file *file)
{
    if (--file->refs == 0)
        file_release(file);
}

void file_free(struct file *file)
{
    mem_free(file);
}

bool file_readable(const struct file *file)
{
    uint32_t access = file->flags & (LINUX_O_ACCMODE | LINUX_O_PATH);
    return access == LINUX_O_RDONLY || access == LINUX_O_RDWR;
}

bool file_writable(const struct file *file)
{
    uint32_t access = file->flags & (LINUX_O_ACCMODE | LINUX_O_PATH);
    return access == LINUX_O_WRONLY || access == LINUX_O_RDWR;
}

int file_set_flags(struct task *task, struct file *file, int fd, uint32_t flags)
{
    uint32_t gained = flags & ~file->flags;
    if ((gained & LINUX_O_NOATIME) && !inode_owned_by(file->inode, task->cred))
        return -EPERM;
    if ((gained & LINUX_O_DIRECT) && !inode_is_regular(file->inode) &&
        inode_type(file->inode) != LINUX_S_IFIFO)
        return -EINVAL;
    if ((flags ^ file->flags) & LINUX_O_ASYNC) {
        int err = async_set(file, fd, flags & LINUX_O_ASYNC);
        if (err < 0)
            return err;
    }
    file->flags = (file->flags & ~SETTABLE_FLAGS) | (flags & SETTABLE_FLAGS);
    return 0;
}

int64_t file_seek(struct task *task, struct file *file, int64_t offset, int whence)
{
    int64_t base = whence == LINUX_SEEK_CUR ? file->position : 0;
    if (whence >= LINUX_SEEK_END) {
        int err = inode_refresh(task, file->inode);
        if (err < 0)
            return err;
        base = file->inode->attr.size;
    }
    if (whence == LINUX_SEEK_DATA || whence == LINUX_SEEK_HOLE) {
        if (offset < 0 || offset >= base)
            return -ENXIO;
        return whence == LINUX_SEEK_DATA ? offset : base;
    }
    int64_t position;
    return __builtin_add_overflow(base, offset, &position) || position < 0 ? -EINVAL : position;
}

int64_t file_seek_nowhere(UNUSED struct task *task, UNUSED struct file *file, UNUSED int64_t offset,
                          UNUSED int whence)
{
    return 0;
}

uint32_t file_poll(struct file *file, struct poll_table *table)
{
    return file->ops->poll ? file->ops->poll(file, table)
                           : LINUX_POLL_READABLE | LINUX_POLL_WRITABLE;
}
