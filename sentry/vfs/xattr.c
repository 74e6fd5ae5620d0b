/* Extended attributes: who may see and change those of each namespace. Access control lists are
 * not supported, and so neither is the "system." namespace. */
#include <string.h>

#include "base/prefix.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/attr.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/notify.h"

static int check_user_namespace(struct task *task, struct inode *inode, unsigned may)
{
    /* The mode of any other type of file does not say who may use its storage. */
    if (!inode_is_regular(inode) && !inode_is_directory(inode))
        return may == MAY_WRITE ? -EPERM : -ENODATA;
    if (may == MAY_WRITE && inode_is_directory(inode) && (inode->attr.mode & LINUX_S_ISVTX) &&
        !inode_owned_by(inode, task->cred))
        return -EPERM;
    return inode_permission(task, inode, may);
}

static int check_namespace(struct task *task, struct inode *inode, const char *name, unsigned may)
{
    if (has_prefix(name, "user."))
        return check_user_namespace(task, inode, may);
    if (has_prefix(name, "trusted.")) {
        if (cred_capable(task->cred, LINUX_CAP_SYS_ADMIN))
            return 0;
        return may == MAY_WRITE ? -EPERM : -ENODATA;
    }
    if (!has_prefix(name, "security."))
        return -EOPNOTSUPP;
    int needed = strcmp(name, "security.capability") == 0 ? LINUX_CAP_SETFCAP : LINUX_CAP_SYS_ADMIN;
    return may == MAY_READ || cred_capable(task->cred, needed) ? 0 : -EPERM;
}

static int check_name(struct task *task, struct inode *inode, const char *name, unsigned may)
{
    int err = check_namespace(task, inode, name, may);
    if (err < 0)
        return err;
    return name[strcspn(name, ".") + 1] ? 0 : -EINVAL;
}

int vfs_getxattr(struct task *task, const struct path *path, const char *name, struct buffer *out)
{
    struct inode *inode = path_inode(path);
    int err = check_name(task, inode, name, MAY_READ);
    if (err < 0)
        return err;
    return inode->ops->getxattr ? inode->ops->getxattr(task, inode, name, out) : -EOPNOTSUPP;
}

int vfs_setxattr(struct task *task, const struct path *path, const char *name, const void *value,
                 size_t size, int flags)
{
    struct inode *inode = path_inode(path);
    int err = path_check_writable(path);
    if (err == 0)
        err = check_name(task, inode, name, MAY_WRITE);
    if (err < 0)
        return err;
    if (!inode->ops->setxattr)
        return -EOPNOTSUPP;
    err = inode->ops->setxattr(task, inode, name, value, size, flags);
    if (err == 0)
        notify_path(path, LINUX_IN_ATTRIB);
    return err;
}

int vfs_listxattr(struct task *task, const struct path *path, struct buffer *out)
{
    struct inode *inode = path_inode(path);
    AUTO(buffer) struct buffer all = {0};
    int err = inode->ops->listxattr ? inode->ops->listxattr(task, inode, &all) : 0;
    if (err < 0)
        return err;
    if (all.failed)
        return -ENOMEM;
    for (size_t at = 0; at < all.length; at += strlen(all.data + at) + 1) {
        const char *name = all.data + at;
        if (!has_prefix(name, "trusted.") || cred_capable(task->cred, LINUX_CAP_SYS_ADMIN))
            buffer_append(out, name, strlen(name) + 1);
    }
    return 0;
}
