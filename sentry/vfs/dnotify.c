/* F_NOTIFY: a signal when something happens in an open directory. */
#include "sentry/vfs/dnotify.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/inotify.h"
#include "sentry/vfs/poll.h"

struct dnotify {
    struct inode_listener listener;
    struct hash_node by_file;
    struct file *file; /* borrowed: `table` has a descriptor for it */
    const struct fdtable *table;
    uint32_t mask;
    uint32_t moved_cookie; /* of the last name that was moved away */
};

static struct hash_table notifications;

static int64_t is_enabled = 1;
SYSCTL(dir_notify, .path = "fs/dir-notify-enable", .values = &is_enabled, .count = 1);

static struct dnotify *find(const struct file *file, const struct fdtable *table)
{
    hash_for_each_match (found, &notifications, hash_u64((uintptr_t)file), struct dnotify,
                         by_file) {
        if (found->file == file && found->table == table)
            return found;
    }
    return NULL;
}

static void notify(struct inode_listener *listener, const struct inode_event *event)
{
    static const struct {
        uint32_t inotify, dnotify;
    } meanings[] = {
        {LINUX_IN_ACCESS, LINUX_DN_ACCESS},
        {LINUX_IN_MODIFY, LINUX_DN_MODIFY},
        {LINUX_IN_ATTRIB, LINUX_DN_ATTRIB},
        {LINUX_IN_CREATE | LINUX_IN_MOVED_TO, LINUX_DN_CREATE},
        {LINUX_IN_DELETE | LINUX_IN_MOVED_FROM, LINUX_DN_DELETE},
    };
    struct dnotify *dnotify = container_of(listener, struct dnotify, listener);
    uint32_t happened = 0;
    for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
        happened |= event->mask & meanings[i].inotify ? meanings[i].dnotify : 0;
    if (event->mask & LINUX_IN_MOVED_FROM)
        dnotify->moved_cookie = event->cookie;
    else if ((event->mask & LINUX_IN_MOVED_TO) && event->cookie == dnotify->moved_cookie)
        happened |= LINUX_DN_RENAME;

    if (!(happened & dnotify->mask))
        return;
    if (!(dnotify->mask & LINUX_DN_MULTISHOT))
        dnotify->mask = 0;
    async_signal_owner(dnotify->file, 0);
}

int file_signal_caller(struct task *task, struct file *file, int fd)
{
    if (async_fcntl(task, file, LINUX_F_GETOWN, 0) == 0 &&
        async_fcntl(task, file, LINUX_F_SETOWN, (uint64_t)task->process->pid) < 0)
        return -ENOMEM;
    return async_set(file, fd, true);
}

int dnotify_set(struct task *task, struct file *file, int fd, uint32_t mask)
{
    if (!(mask & ~LINUX_DN_MULTISHOT)) {
        dnotify_descriptor_closed(file, task->fds);
        return 0;
    }
    if (!inode_is_directory(file->inode))
        return -ENOTDIR;
    int err = file_signal_caller(task, file, fd);
    if (err < 0)
        return err;

    struct dnotify *dnotify = find(file, task->fds);
    if (dnotify) {
        dnotify->mask |= mask;
        return 0;
    }
    dnotify = MEM_NEW(struct dnotify);
    if (!dnotify)
        return -ENOMEM;
    *dnotify =
        (struct dnotify){.listener.notify = notify, .file = file, .table = task->fds, .mask = mask};
    hash_insert(&notifications, &dnotify->by_file, hash_u64((uintptr_t)file));
    err = inode_listen(file->inode, &dnotify->listener); /* It fails without blocking. */
    if (err < 0) {
        hash_remove(&notifications, &dnotify->by_file);
        mem_free(dnotify);
    }
    return err;
}

void dnotify_descriptor_closed(struct file *file, const struct fdtable *table)
{
    AUTO(mem) struct dnotify *dnotify = find(file, table);
    if (dnotify) {
        hash_remove(&notifications, &dnotify->by_file);
        inode_unlisten(file->inode, &dnotify->listener);
    }
}
