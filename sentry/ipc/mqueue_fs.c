/* The names of POSIX message queues: one flat directory, which mq_open and mq_unlink change without
 * the VFS, so no lookup in it is ever cached. */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/synthetic.h"
#include "sentry/ipc/mqueue_queue.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/vfs.h"

/* What not even guest root can exceed. */
#define QUEUES_MAX 4096
#define MESSAGES_MAX 65536
#define MESSAGE_BYTES_MAX (16 << 20)
/* What RLIMIT_MSGQUEUE charges for each message besides its text. */
#define MESSAGE_OVERHEAD 96
#define STATUS_BYTES 80

static int64_t max_queues = 256, max_messages = 10, default_messages = 10;
static int64_t max_size = 8192, default_size = 8192;
#define MQUEUE_SYSCTL(name, value, least, most)                                                    \
    SYSCTL(name, .path = "fs/mqueue/" #name, .values = &(value), .count = 1, .min = (least),       \
           .max = (most))
MQUEUE_SYSCTL(queues_max, max_queues, 0, QUEUES_MAX);
MQUEUE_SYSCTL(msg_max, max_messages, 1, MESSAGES_MAX);
MQUEUE_SYSCTL(msg_default, default_messages, 1, MESSAGES_MAX);
MQUEUE_SYSCTL(msgsize_max, max_size, 128, MESSAGE_BYTES_MAX);
MQUEUE_SYSCTL(msgsize_default, default_size, 128, MESSAGE_BYTES_MAX);

static struct filesystem filesystem;
static struct inode directory;
static struct list queues = LIST_INITIALIZER(queues); /* oldest first, unlinked ones too */

static struct mqueue *queue_of(struct inode *inode)
{
    return container_of(inode, struct mqueue, inode);
}

static struct mqueue *find_queue(const char *name)
{
    list_for_each (queue, &queues, struct mqueue, link) {
        if (strcmp(queue->name, name) == 0)
            return queue;
    }
    return NULL;
}

static void queue_release(struct inode *inode)
{
    struct mqueue *queue = queue_of(inode);
    mqueue_drop_messages(queue);
    list_remove(&queue->link);
    mem_free(queue);
}

static const struct inode_ops queue_ops = {
    .setattr = synthetic_setattr,
    .open = mqueue_file_new,
    .release = queue_release,
};

static uint64_t cost(int64_t messages, int64_t size)
{
    return (uint64_t)messages * (uint64_t)(size + MESSAGE_OVERHEAD);
}

static int check_room(struct task *task, int64_t messages, int64_t size)
{
    bool privileged = cred_capable(task->cred, LINUX_CAP_SYS_RESOURCE);
    int64_t count = 0;
    uint64_t used = 0;
    list_for_each (queue, &queues, struct mqueue, link) {
        count++;
        if (queue->creator == task->cred->uid)
            used += cost(queue->max_messages, queue->max_size);
    }
    if (count >= (privileged ? QUEUES_MAX : max_queues))
        return -ENOSPC;
    if (messages <= 0 || messages > (privileged ? MESSAGES_MAX : max_messages) || size <= 0 ||
        size > (privileged ? MESSAGE_BYTES_MAX : max_size))
        return -EINVAL;
    return used + cost(messages, size) > task_rlimit(task, LINUX_RLIMIT_MSGQUEUE) ? -EMFILE : 0;
}

static void init_attributes(struct inode *inode, const struct inode_ops *ops, uint32_t mode)
{
    static uint64_t last_ino;
    synthetic_inode_init(inode, &filesystem, ops, ++last_ino, mode);
}

/* The directory holds one reference, and the caller gets another. */
static int create_queue(struct task *task, const char *name, uint32_t mode,
                        const struct linux_mq_attr *attr, struct inode **out)
{
    if (find_queue(name))
        return -EEXIST;
    int64_t messages = attr ? attr->maxmsg : MIN(default_messages, max_messages);
    int64_t size = attr ? attr->msgsize : MIN(default_size, max_size);
    int err = check_room(task, messages, size);
    if (err < 0)
        return err;
    struct mqueue *queue = MEM_NEW(struct mqueue);
    if (!queue)
        return -ENOMEM;
    init_attributes(&queue->inode, &queue_ops, LINUX_S_IFREG | (mode & ~LINUX_S_IFMT));
    queue->inode.attr.uid = task->cred->fsuid;
    queue->inode.attr.gid = task->cred->fsgid;
    queue->inode.attr.size = STATUS_BYTES;
    queue->max_messages = messages;
    queue->max_size = size;
    queue->creator = task->cred->uid;
    queue->position = (int64_t)queue->inode.attr.ino + DIR_FIRST_POSITION;
    snprintf(queue->name, sizeof(queue->name), "%s", name);
    waitq_init(&queue->changes);
    list_append(&queues, &queue->link);
    directory.attr.mtime = directory.attr.ctime = queue->inode.attr.ctime;
    *out = inode_get(&queue->inode);
    return 0;
}

static int directory_lookup(UNUSED struct task *task, UNUSED struct inode *dir,
                            struct lookup *lookup)
{
    struct mqueue *queue = find_queue(lookup->name);
    lookup->valid_until_ns = 0;
    lookup->inode = queue ? inode_get(&queue->inode) : NULL;
    return queue ? 0 : -ENOENT;
}

static int directory_create(struct task *task, UNUSED struct inode *dir, const char *name,
                            const struct new_inode *spec, struct inode **out)
{
    if (!name)
        return -EOPNOTSUPP;
    if ((spec->mode & LINUX_S_IFMT) != LINUX_S_IFREG)
        return -EPERM;
    return create_queue(task, name, spec->mode, NULL, out);
}

static int directory_remove(UNUSED struct task *task, struct inode *dir, UNUSED const char *name,
                            struct inode *victim)
{
    if (victim->attr.nlink == 0)
        return -ENOENT;
    queue_of(victim)->name[0] = '\0';
    victim->attr.nlink = 0;
    victim->attr.ctime = dir->attr.mtime = dir->attr.ctime = clock_realtime();
    inode_put(victim);
    return 0;
}

static int directory_list(UNUSED struct task *task, UNUSED struct file *file, int64_t position,
                          struct dir_sink *sink)
{
    list_for_each (queue, &queues, struct mqueue, link) {
        if (queue->name[0] != '\0' && queue->position >= position &&
            !sink->emit(sink, queue->name, queue->inode.attr.ino, LINUX_S_IFREG,
                        queue->position + 1))
            break;
    }
    return 0;
}

static int directory_open(UNUSED struct task *task, struct inode *inode, uint32_t flags,
                          struct file **out)
{
    static const struct file_ops ops = {
        .seek = file_seek, .readdir = directory_list, .release = file_free};
    return synthetic_file_new(&ops, inode, flags, out);
}

/* It keeps its first reference for good. */
static struct inode *the_directory(void)
{
    static const struct inode_ops ops = {
        .lookup = directory_lookup,
        .create = directory_create,
        .remove = directory_remove,
        .setattr = synthetic_setattr,
        .open = directory_open,
    };
    if (!directory.ops) {
        filesystem_init(&filesystem, "mqueue", LINUX_MQUEUE_MAGIC);
        init_attributes(&directory, &ops, LINUX_S_IFDIR | LINUX_S_ISVTX | 0777);
    }
    return &directory;
}

int mqueue_root(struct inode **root)
{
    *root = inode_get(the_directory());
    return 0;
}

static int check_name(const char *name)
{
    if (name[0] == '\0')
        return -ENOENT;
    if (strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return -EACCES;
    return strlen(name) > LINUX_NAME_MAX ? -ENAMETOOLONG : 0;
}

static int open_or_create(struct task *task, const char *name, uint32_t flags, uint32_t mode,
                          const struct linux_mq_attr *attr, struct inode **out)
{
    static const unsigned access[] = {MAY_READ, MAY_WRITE, MAY_READ | MAY_WRITE};
    struct mqueue *queue = find_queue(name);
    if (!queue) {
        if (!(flags & LINUX_O_CREAT))
            return -ENOENT;
        int err = inode_permission(task, the_directory(), MAY_WRITE | MAY_EXEC);
        return err < 0 ? err : create_queue(task, name, mode & ~task->fs->umask, attr, out);
    }
    if ((flags & LINUX_O_CREAT) && (flags & LINUX_O_EXCL))
        return -EEXIST;
    if ((flags & LINUX_O_ACCMODE) == LINUX_O_ACCMODE)
        return -EINVAL;
    *out = inode_get(&queue->inode);
    return inode_permission(task, *out, access[flags & LINUX_O_ACCMODE]);
}

int mqueue_open(struct task *task, const char *name, uint32_t flags, uint32_t mode,
                const struct linux_mq_attr *attr, struct file **out)
{
    AUTO(inode) struct inode *inode = NULL;
    AUTO(file) struct file *file = NULL;
    int err = check_name(name);
    if (err == 0)
        err = open_or_create(task, name, flags, mode, attr, &inode);
    if (err == 0)
        err = mqueue_file_new(task, inode, flags & (LINUX_O_ACCMODE | LINUX_O_NONBLOCK), &file);
    if (err < 0)
        return err;
    char shown[LINUX_NAME_MAX + 2];
    snprintf(shown, sizeof(shown), "/%s", name);
    err = file_set_pseudo_path(file, shown);
    if (err == 0)
        *out = TAKE(file);
    return err;
}

int mqueue_unlink(struct task *task, const char *name)
{
    int err = check_name(name);
    if (err < 0)
        return err;
    struct mqueue *queue = find_queue(name);
    if (!queue)
        return -ENOENT;
    AUTO(inode) struct inode *victim = inode_get(&queue->inode);
    err = inode_permission(task, &directory, MAY_WRITE | MAY_EXEC);
    if (err < 0)
        return err;
    const struct cred *cred = task->cred;
    if ((directory.attr.mode & LINUX_S_ISVTX) && cred->fsuid != victim->attr.uid &&
        cred->fsuid != directory.attr.uid && !cred_capable(cred, LINUX_CAP_FOWNER))
        return -EPERM;
    return directory_remove(task, &directory, name, victim);
}
