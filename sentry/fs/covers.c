/* Masks, read-only paths, devices, and the copy that a tmpfs with "tmpcopyup" starts with. */
#include "sentry/fs/covers.h"

#include <string.h>

#include "sentry/fs/tmp/tmpfs.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/attr.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/name_sink.h"

#define NULL_DEVICE LINUX_MKDEV(1U, 3U)

int cover_new_device(struct task *task, uint32_t rdev, struct inode **node)
{
    AUTO(inode) struct inode *root = NULL;
    struct new_inode spec = {.mode = LINUX_S_IFCHR | 0666, .rdev = rdev, .open_flags = -1};
    int err = tmpfs_new(0, 0, 0, 0, &root);
    if (err == 0)
        err = root->ops->create(task, root, NULL, &spec, node);
    if (err == 0)
        (*node)->attr.nlink = 1;
    return err;
}

int cover_new_mask(struct task *task, bool is_directory, struct inode **root)
{
    return is_directory ? tmpfs_new(0755, 0, 0, 0, root)
                        : cover_new_device(task, NULL_DEVICE, root);
}

int cover_read_only(const struct path *where)
{
    int err = path_is_mount_root(where) ? 0 : mount_bind(where, where, true);
    struct path top = path_uppermost(*where);
    if (err == 0)
        vfs_set_mount_flags(&top, path_mount_flags(&top) | LINUX_MS_RDONLY);
    return err;
}

static int open_in(struct task *task, const struct path *dir, const char *name, uint32_t flags,
                   struct file **out)
{
    path_assign(&task->fs->cwd, dir);
    return vfs_open(task, LINUX_AT_FDCWD, name, flags | LINUX_O_NOFOLLOW, 0, out);
}

static int copy_bytes(struct task *task, const struct path *from, const struct path *to,
                      const char *name)
{
    AUTO(file) struct file *source = NULL;
    AUTO(file) struct file *target = NULL;
    int64_t result = open_in(task, from, name, LINUX_O_RDONLY | LINUX_O_NONBLOCK, &source);
    if (result == 0)
        result = open_in(task, to, name, LINUX_O_WRONLY, &target);
    for (int64_t count = 1; result >= 0 && count > 0;)
        result = count = vfs_sendfile(task, target, source, NULL, MIB);
    return (int)result;
}

static int copy_directory(struct task *task, const struct path *from, const struct path *to,
                          unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): to COVER_COPY_DEPTH_MAX */
static int copy_entry(struct task *task, const struct path *from, const struct path *to,
                      const char *name, unsigned depth)
{
    AUTO(file) struct file *found = NULL;
    int err = open_in(task, from, name, LINUX_O_PATH, &found);
    if (err < 0)
        return err;
    struct inode *inode = found->inode;
    const struct inode_attr attr = inode->attr;
    bool is_link = inode_type(inode) == LINUX_S_IFLNK;
    if (!is_link && !inode_is_regular(inode) && !inode_is_directory(inode))
        return 0;

    AUTO(buffer) struct buffer target = {0};
    AUTO(path) struct path made = {0};
    err = is_link ? inode->ops->readlink(task, inode, &target) : 0;
    path_assign(&task->fs->cwd, to);
    if (err == 0)
        err = target.failed
                  ? -ENOMEM
                  : vfs_create(task, LINUX_AT_FDCWD, name, attr.mode, 0, target.data, &made);
    if (err == 0 && !is_link)
        err = inode_is_regular(inode) ? copy_bytes(task, from, to, name)
                                      : copy_directory(task, &found->path, &made, depth + 1);
    if (err < 0)
        return err;
    struct inode *copy = path_inode(&made);
    struct inode_attr wanted = attr;
    wanted.mode &= LINUX_S_IALLUGO;
    return copy->ops->setattr(
        task, copy, NULL, ATTR_UID | ATTR_GID | ATTR_ATIME | ATTR_MTIME | (is_link ? 0 : ATTR_MODE),
        &wanted);
}

/* NOLINTNEXTLINE(misc-no-recursion): to COVER_COPY_DEPTH_MAX */
static int copy_directory(struct task *task, const struct path *from, const struct path *to,
                          unsigned depth)
{
    if (depth > COVER_COPY_DEPTH_MAX)
        return -ENAMETOOLONG;
    AUTO(file) struct file *dir = NULL;
    AUTO(buffer) struct buffer names = {0};
    struct name_sink listing = name_sink_into(&names);
    int err = open_in(task, from, ".", LINUX_O_RDONLY | LINUX_O_DIRECTORY, &dir);
    if (err == 0)
        err = vfs_readdir(task, dir, &listing.sink);
    if (names.failed)
        return -ENOMEM;
    for (size_t at = 0; err == 0 && at < names.length; at += strlen(names.data + at) + 1)
        err = copy_entry(task, from, to, names.data + at, depth);
    return err;
}

int cover_copy_up(struct task *task, const struct path *from, const struct path *to)
{
    AUTO(path) struct path cwd = path_get(&task->fs->cwd);
    int err = copy_directory(task, from, to, 0);
    path_assign(&task->fs->cwd, &cwd);
    return err;
}
