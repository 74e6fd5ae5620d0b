/* Who may access a file, and who may change its mode, owner, times and size. */
#include "sentry/vfs/attr.h"

#include "sentry/audit/audit.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/locks.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/walk.h"

static int check_access(struct task *task, const struct cred *cred, const struct path *path,
                        unsigned may)
{
    struct inode *inode = path_inode(path);
    uint32_t mount_flags = path_mount_flags(path);
    if ((may & MAY_EXEC) && inode_is_regular(inode) && (mount_flags & LINUX_MS_NOEXEC))
        return -EACCES;
    bool is_stored =
        inode_is_regular(inode) || inode_is_directory(inode) || inode_type(inode) == LINUX_S_IFLNK;
    if ((may & MAY_WRITE) && is_stored && (mount_flags & LINUX_MS_RDONLY))
        return -EROFS;
    int err = (may & MAY_WRITE) && inode->ops->may_change ? inode->ops->may_change(inode, NULL) : 0;
    return err < 0 ? err : inode_permission_as(task, cred, inode, may);
}

int vfs_access(struct task *task, int dirfd, const char *name, unsigned may, int at_flags)
{
    AUTO(cred) struct cred *cred = NULL;
    cred = at_flags & LINUX_AT_EACCESS ? cred_get(task->cred) : cred_for_access(task->cred);
    if (!cred)
        return -ENOMEM;
    AUTO(walk) struct walk walk;
    int err = walk_start(&walk, task, dirfd, name, walk_flags_from_at(at_flags));
    walk.cred = cred;
    if (err == 0)
        err = walk_to_end(&walk);
    return err < 0 ? err : check_access(task, cred, &walk.at, may);
}

static uint32_t events_for(unsigned fields)
{
    unsigned times = fields & (ATTR_ATIME | ATTR_MTIME);
    uint32_t mask = 0;
    if ((fields & (ATTR_MODE | ATTR_UID | ATTR_GID)) || times == (ATTR_ATIME | ATTR_MTIME))
        mask |= LINUX_IN_ATTRIB;
    if ((fields & ATTR_SIZE) || times == ATTR_MTIME)
        mask |= LINUX_IN_MODIFY;
    return times == ATTR_ATIME ? mask | LINUX_IN_ACCESS : mask;
}

static int apply(struct task *task, const struct path *path, struct file *file, unsigned fields,
                 const struct inode_attr *attr)
{
    struct inode *inode = path_inode(path);
    if (!inode->ops->setattr)
        return fields == ATTR_SIZE ? 0 : -EPERM; /* A generated file has no size to lose. */
    int err = inode->ops->setattr(task, inode, file, fields, attr);
    if (inode_type(inode) != LINUX_S_IFREG)
        platform_paths_changed();
    if (err == 0 && fields)
        notify_path(path, events_for(fields));
    /* An open file that changes its size is on record since it was opened. */
    if (err == 0 && fields && !(file && fields == ATTR_SIZE))
        audit_file(task, fields == ATTR_SIZE ? TRAIL_WRITE : TRAIL_ATTRIBUTES, path);
    return err;
}

/* The checks that every change begins with. */
static int prepare(struct task *task, const struct path *path)
{
    int err = path_check_writable(path);
    return err < 0 ? err : inode_refresh(task, path_inode(path));
}

static bool may_keep_setgid(const struct cred *cred, uint32_t gid)
{
    return cred_in_group(cred, gid) || cred_capable(cred, LINUX_CAP_FSETID);
}

/* The setuid and setgid bits that a change of contents or owner takes away. */
static uint32_t privilege_bits(const struct cred *cred, const struct inode *inode)
{
    uint32_t mode = inode->attr.mode;
    bool loses_setgid = (mode & LINUX_S_IXGRP) || !may_keep_setgid(cred, inode->attr.gid);
    return mode & (loses_setgid ? LINUX_S_ISUID | LINUX_S_ISGID : LINUX_S_ISUID);
}

int vfs_chmod(struct task *task, const struct path *path, struct file *file, uint32_t mode)
{
    const struct inode *inode = path_inode(path);
    int err = prepare(task, path);
    if (err < 0)
        return err;
    if (inode_type(inode) == LINUX_S_IFLNK)
        return -EOPNOTSUPP;
    if (!inode_owned_by(inode, task->cred))
        return -EPERM;
    if (!may_keep_setgid(task->cred, inode->attr.gid))
        mode &= ~LINUX_S_ISGID;
    return apply(task, path, file, ATTR_MODE, &(struct inode_attr){.mode = mode & LINUX_S_IALLUGO});
}

static bool may_chown(const struct cred *cred, const struct inode_attr *old, uint32_t uid,
                      uint32_t gid)
{
    if (cred_capable(cred, LINUX_CAP_CHOWN))
        return true;
    bool is_owner = old->uid == cred->fsuid;
    return (uid == ID_UNCHANGED || (is_owner && uid == old->uid)) &&
           (gid == ID_UNCHANGED || (is_owner && (gid == old->gid || cred_in_group(cred, gid))));
}

int vfs_chown(struct task *task, const struct path *path, struct file *file, uint32_t uid,
              uint32_t gid)
{
    const struct inode *inode = path_inode(path);
    int err = prepare(task, path);
    if (err < 0)
        return err;
    uint32_t lost = inode_is_directory(inode) ? 0 : privilege_bits(task->cred, inode);
    if (!may_chown(task->cred, &inode->attr, uid, gid) ||
        (lost && !inode_owned_by(inode, task->cred)))
        return -EPERM;
    unsigned fields = (uid == ID_UNCHANGED ? 0 : ATTR_UID) | (gid == ID_UNCHANGED ? 0 : ATTR_GID) |
                      (lost ? ATTR_MODE : 0);
    struct inode_attr attr = {
        .mode = inode->attr.mode & LINUX_S_IALLUGO & ~lost, .uid = uid, .gid = gid};
    return apply(task, path, file, fields, &attr);
}

static bool is_valid_time(struct linux_timespec time)
{
    return time.nsec == LINUX_UTIME_NOW || time.nsec == LINUX_UTIME_OMIT ||
           (time.nsec >= 0 && time.nsec < NS_PER_SEC);
}

/* Stores the time that `given` stands for, and returns the fields to set. */
static unsigned choose_time(struct linux_timespec given, struct linux_timespec *time,
                            unsigned field, unsigned now_field)
{
    if (given.nsec == LINUX_UTIME_OMIT)
        return 0;
    *time = given.nsec == LINUX_UTIME_NOW ? clock_realtime() : given;
    return given.nsec == LINUX_UTIME_NOW ? field | now_field : field;
}

int vfs_set_times(struct task *task, const struct path *path, struct file *file,
                  const struct linux_timespec times[2])
{
    struct inode *inode = path_inode(path);
    if (!is_valid_time(times[0]) || !is_valid_time(times[1]))
        return -EINVAL;
    int err = prepare(task, path);
    if (err == 0 && !inode_owned_by(inode, task->cred)) {
        /* Whoever may write a file could move both its times to now in any case. */
        bool is_touch = times[0].nsec == LINUX_UTIME_NOW && times[1].nsec == LINUX_UTIME_NOW;
        err = is_touch ? inode_permission_as(task, task->cred, inode, MAY_WRITE) : -EPERM;
    }
    if (err < 0)
        return err;
    struct inode_attr attr = {0};
    unsigned fields = choose_time(times[0], &attr.atime, ATTR_ATIME, ATTR_ATIME_NOW) |
                      choose_time(times[1], &attr.mtime, ATTR_MTIME, ATTR_MTIME_NOW);
    if ((fields & ATTR_ATIME_NOW) && (fields & ATTR_MTIME_NOW))
        attr.atime = attr.mtime;
    return apply(task, path, file, fields, &attr);
}

int vfs_drop_privileges(struct task *task, const struct path *path, struct file *file)
{
    struct inode *inode = path_inode(path);
    if (cred_capable(task->cred, LINUX_CAP_FSETID) || !inode->ops->setattr)
        return 0;
    uint32_t lost = privilege_bits(task->cred, inode);
    if (!lost)
        return 0;
    struct inode_attr attr = {.mode = inode->attr.mode & LINUX_S_IALLUGO & ~lost};
    return inode->ops->setattr(task, inode, file, ATTR_MODE, &attr);
}

int vfs_check_size_limit(struct task *task, uint64_t size)
{
    if (size <= task_rlimit(task, LINUX_RLIMIT_FSIZE))
        return 0;
    signal_raise(task, LINUX_SIGXFSZ);
    return -EFBIG;
}

int vfs_resize(struct task *task, const struct path *path, struct file *file, int64_t size)
{
    int err = size > path_inode(path)->attr.size ? vfs_check_size_limit(task, size) : 0;
    if (err == 0)
        err = vfs_drop_privileges(task, path, file);
    return err < 0 ? err : apply(task, path, file, ATTR_SIZE, &(struct inode_attr){.size = size});
}

int vfs_truncate(struct task *task, const struct path *path, int64_t size)
{
    struct inode *inode = path_inode(path);
    if (!inode_is_regular(inode))
        return inode_is_directory(inode) ? -EISDIR : -EINVAL;
    int err = path_check_writable(path);
    if (err == 0)
        err = inode_permission(task, inode, MAY_WRITE);
    if (err < 0)
        return err;
    if (inode->writers < 0)
        return -ETXTBSY;
    path_count_opener(path, LINUX_O_WRONLY, 1);
    if (inode->locks)
        err = locks_break_lease(task, inode, LINUX_O_WRONLY);
    if (err == 0)
        err = vfs_resize(task, path, NULL, size);
    path_count_opener(path, LINUX_O_WRONLY, -1);
    return err;
}
