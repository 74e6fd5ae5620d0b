/* Opening files by name. */
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "sentry/audit/audit.h"
#include "sentry/fs/dev/dev.h"
#include "sentry/fs/pipe/pipe.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/attr.h"
#include "sentry/vfs/locks.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/walk.h"

/* O_TMPFILE is this bit and O_DIRECTORY; O_SYNC is the next one and O_DSYNC. */
#define TMPFILE_BIT (LINUX_O_TMPFILE & ~LINUX_O_DIRECTORY)
#define SYNC_BIT (LINUX_O_SYNC & ~LINUX_O_DSYNC)
#define PATH_FLAGS (LINUX_O_PATH | LINUX_O_DIRECTORY | LINUX_O_NOFOLLOW | LINUX_O_CLOEXEC)
/* These act while opening, and the file does not keep them. */
#define MOMENTARY_FLAGS                                                                            \
    (LINUX_O_CREAT | LINUX_O_EXCL | LINUX_O_NOCTTY | LINUX_O_TRUNC | LINUX_O_CLOEXEC)
#define KNOWN_FLAGS                                                                                \
    (MOMENTARY_FLAGS | PATH_FLAGS | LINUX_O_ACCMODE | LINUX_O_APPEND | LINUX_O_NONBLOCK |          \
     LINUX_O_SYNC | LINUX_O_ASYNC | LINUX_O_DIRECT | LINUX_O_LARGEFILE | LINUX_O_NOATIME |         \
     LINUX_O_TMPFILE)
#define KNOWN_RESOLVE_FLAGS (LINUX_RESOLVE_CACHED * 2 - 1)
/* How often an open looks again at a name that others keep making, replacing or removing. */
#define OPEN_RACES_MAX 16

static int open_path_only(const struct path *path, uint32_t flags, struct file **out)
{
    static const struct file_ops ops = {.release = file_free};
    struct file *file = mem_alloc(sizeof(*file));
    if (!file)
        return -ENOMEM;
    file_init(file, &ops, path_inode(path), flags & ~MOMENTARY_FLAGS);
    file->path = path_get(path);
    *out = file;
    return 0;
}

static bool opens_for_writing(uint32_t flags)
{
    uint32_t access = flags & LINUX_O_ACCMODE;
    return access == LINUX_O_WRONLY || access == LINUX_O_RDWR;
}

void path_count_opener(const struct path *path, uint32_t flags, int change)
{
    if (opens_for_writing(flags)) {
        path_inode(path)->writers += change;
        path->mount->writers += change;
    } else if ((flags & LINUX_O_ACCMODE) == LINUX_O_RDONLY) {
        path_inode(path)->readers += change;
    }
}

static int open_by_type(struct task *task, struct inode *inode, uint32_t flags, struct file **out)
{
    uint32_t type = inode_type(inode);
    if (type == LINUX_S_IFREG || type == LINUX_S_IFDIR || inode->ops->opens_any_type)
        return inode->ops->open ? inode->ops->open(task, inode, flags, out) : -ENXIO;
    if (type == LINUX_S_IFIFO)
        return fifo_open(task, inode, flags, out);
    return type == LINUX_S_IFCHR ? dev_open(task, inode, flags, out) : -ENXIO;
}

/* Opens what the task has been found fit to open. */
static int open_checked(struct task *task, const struct path *path, uint32_t flags,
                        struct file **out)
{
    struct inode *inode = path_inode(path);
    bool is_regular = inode_is_regular(inode);
    if (is_regular && inode->writers < 0 && (opens_for_writing(flags) || (flags & LINUX_O_TRUNC)))
        return -ETXTBSY;
    /* Counted from here, so that no exec or new lease slips in while the open blocks. */
    if (is_regular)
        path_count_opener(path, flags, 1);
    int err = inode->locks ? locks_break_lease(task, inode, flags) : 0;
    AUTO(file) struct file *file = NULL;
    if (err == 0)
        err = open_by_type(task, inode, flags, &file);
    /* A device may give a file that is open already, and has its path. */
    bool is_new = err == 0 && !file->path.dentry;
    if (is_new) {
        file->path = path_get(path);
        file->flags &= ~MOMENTARY_FLAGS;
        file->is_counted = is_regular;
    } else if (is_regular) {
        path_count_opener(path, flags, -1);
    }
    if (err < 0)
        return err;

    notify_path(path, LINUX_IN_OPEN);
    if (is_regular && (flags & LINUX_O_TRUNC) && !inode->ops->opens_any_type)
        err = vfs_resize(task, path, file, 0);
    if (err == 0)
        *out = TAKE(file);
    return err;
}

static int check_openable(struct task *task, const struct path *path, uint32_t flags)
{
    struct inode *inode = path_inode(path);
    uint32_t type = inode_type(inode);
    uint32_t access = flags & LINUX_O_ACCMODE;
    unsigned may = access == LINUX_O_WRONLY ? 0 : MAY_READ;
    if (access != LINUX_O_RDONLY || (flags & LINUX_O_TRUNC))
        may |= MAY_WRITE;

    if (type == LINUX_S_IFLNK)
        return -ELOOP;
    if (type == LINUX_S_IFDIR && ((may & MAY_WRITE) || (flags & LINUX_O_CREAT)))
        return -EISDIR;
    if ((type == LINUX_S_IFCHR || type == LINUX_S_IFBLK) && (path->mount->flags & LINUX_MS_NODEV))
        return -EACCES;
    if (type == LINUX_S_IFREG && (may & MAY_WRITE) && path_check_writable(path) < 0)
        return -EROFS;
    int err = inode_permission_as(task, task->cred, inode, may);
    if (err < 0)
        return err;
    if ((flags & LINUX_O_NOATIME) && !inode_owned_by(inode, task->cred))
        return -EPERM;
    return (flags & LINUX_O_DIRECT) && type != LINUX_S_IFREG ? -EINVAL : 0;
}

static int open_existing(struct task *task, const struct path *path, uint32_t flags,
                         struct file **out)
{
    int err = check_openable(task, path, flags);
    if (err < 0)
        return err;
    err = open_checked(task, path, flags, out);
    if (err == 0 && (opens_for_writing(flags) || (flags & LINUX_O_TRUNC)))
        audit_file(task, TRAIL_WRITE, path);
    /* The walk found it, so the cache was behind. */
    return err == -ENOENT ? -ESTALE : err;
}

static int open_unnamed(struct task *task, const struct path *dir, uint32_t flags, uint32_t mode,
                        struct file **out)
{
    struct inode *parent = path_inode(dir);
    int err = path_check_writable(dir);
    if (err == 0)
        err = inode_permission_as(task, task->cred, parent, MAY_WRITE | MAY_EXEC);
    if (err < 0)
        return err;
    if (!parent->ops->create)
        return -EOPNOTSUPP;
    struct new_inode spec = {.mode = LINUX_S_IFREG | mode, .open_flags = (int)flags};
    new_inode_finish(task, parent, &spec);
    AUTO(inode) struct inode *inode = NULL;
    err = parent->ops->create(task, parent, NULL, &spec, &inode);
    if (err < 0)
        return err;
    inode->linkable = !(flags & LINUX_O_EXCL);

    char name[sizeof("#18446744073709551615")];
    IGNORE(snprintf(name, sizeof(name), "#%" PRIu64, inode->attr.ino));
    AUTO(dentry) struct dentry *dentry = dentry_new(dir->dentry, name, inode);
    if (!dentry)
        return -ENOMEM;
    dentry->removed = true;
    return open_checked(task, &(struct path){dir->mount, dentry}, flags & ~LINUX_O_TRUNC, out);
}

static int open_created(struct task *task, const struct path *path, uint32_t flags,
                        struct file **out)
{
    int err = open_checked(task, path, flags & ~LINUX_O_TRUNC, out);
    if (err == 0)
        (*out)->created = true;
    return err;
}

/* Makes the last component unless it exists; gives -EEXIST then. */
static int create_missing(struct walk *walk, uint32_t flags, uint32_t mode)
{
    if (walk->kind != COMPONENT_NAME)
        return -EEXIST;
    if (walk->has_slash)
        return -EISDIR;
    struct new_inode spec = {.mode = LINUX_S_IFREG | mode, .open_flags = (int)flags};
    return walk_create(walk, &spec);
}

static int open_or_create(struct walk *walk, uint32_t flags, uint32_t mode, struct file **out)
{
    int result = walk_to_parent(walk);
    for (int races = 0; result == 0;) {
        result = create_missing(walk, flags, mode);
        if (result == 0)
            return open_created(walk->task, &walk->at, flags, out);
        if (result != -EEXIST || (flags & LINUX_O_EXCL))
            return result;
        result = walk_last(walk);
        if (result == 0)
            return open_existing(walk->task, &walk->at, flags, out);
        if (result == WALK_AGAIN)
            result = walk_to_parent(walk);
        else if (result == -ENOENT && ++races < OPEN_RACES_MAX)
            result = 0;
    }
    return result;
}

static uint32_t walk_flags_for(uint32_t flags)
{
    const uint32_t exclusive = LINUX_O_CREAT | LINUX_O_EXCL;
    bool follow = !(flags & LINUX_O_NOFOLLOW) && (flags & exclusive) != exclusive;
    bool reads_only = !(flags & (LINUX_O_ACCMODE | LINUX_O_PATH | LINUX_O_CREAT | LINUX_O_TRUNC));
    return (follow ? WALK_FOLLOW : 0) | (flags & LINUX_O_DIRECTORY ? WALK_DIRECTORY : 0) |
           (reads_only ? WALK_WILL_OPEN : 0);
}

static int open_once(struct task *task, int dirfd, const char *name,
                     const struct linux_open_how *how, uint32_t walk_flags, struct file **out)
{
    uint32_t flags = (uint32_t)how->flags;
    if (!(flags & LINUX_O_PATH))
        flags |= LINUX_O_LARGEFILE | (flags & SYNC_BIT ? LINUX_O_DSYNC : 0);
    AUTO(walk) struct walk walk;
    int err = walk_start(&walk, task, dirfd, name,
                         walk_flags | walk_flags_for(flags) | (uint32_t)how->resolve);
    if (err < 0)
        return err;
    if (flags & LINUX_O_CREAT)
        return open_or_create(&walk, flags, (uint32_t)how->mode, out);
    err = walk_to_end(&walk);
    if (err < 0)
        return err;
    if (flags & LINUX_O_PATH)
        return open_path_only(&walk.at, flags, out);
    if (flags & TMPFILE_BIT)
        return open_unnamed(task, &walk.at, flags, (uint32_t)how->mode, out);
    return open_existing(task, &walk.at, flags, out);
}

struct linux_open_how open_how_from(uint32_t flags, uint32_t mode)
{
    flags &= flags & LINUX_O_PATH ? PATH_FLAGS : KNOWN_FLAGS;
    bool creates = flags & (LINUX_O_CREAT | TMPFILE_BIT);
    return (struct linux_open_how){.flags = flags, .mode = creates ? mode & LINUX_S_IALLUGO : 0};
}

int open_how_check(const struct linux_open_how *how)
{
    const uint64_t scopes = LINUX_RESOLVE_BENEATH | LINUX_RESOLVE_IN_ROOT;
    uint64_t flags = how->flags;
    struct linux_open_how tidy = open_how_from((uint32_t)flags, (uint32_t)how->mode);
    if (tidy.flags != flags || tidy.mode != how->mode)
        return -EINVAL;
    if (how->resolve > KNOWN_RESOLVE_FLAGS || (how->resolve & scopes) == scopes)
        return -EINVAL;
    if ((flags & LINUX_O_CREAT) && (flags & LINUX_O_DIRECTORY))
        return -EINVAL;
    if ((flags & TMPFILE_BIT) && (!(flags & LINUX_O_DIRECTORY) || !(flags & LINUX_O_ACCMODE)))
        return -EINVAL;
    bool changes = flags & (LINUX_O_CREAT | LINUX_O_TRUNC | TMPFILE_BIT);
    return changes && (how->resolve & LINUX_RESOLVE_CACHED) ? -EAGAIN : 0;
}

int vfs_open_how(struct task *task, int dirfd, const char *name, const struct linux_open_how *how,
                 struct file **out)
{
    int err = open_once(task, dirfd, name, how, 0, out);
    for (int races = 0; err == -ESTALE && races < OPEN_RACES_MAX; races++)
        err = open_once(task, dirfd, name, how, WALK_UNCACHED, out);
    return err == -ESTALE ? -ENOENT : err;
}

int vfs_open(struct task *task, int dirfd, const char *name, uint32_t flags, uint32_t mode,
             struct file **out)
{
    struct linux_open_how how = open_how_from(flags, mode);
    int err = open_how_check(&how);
    return err < 0 ? err : vfs_open_how(task, dirfd, name, &how, out);
}

static int open_exec_once(struct task *task, int dirfd, const char *name, uint32_t walk_flags,
                          struct file **out)
{
    AUTO(walk) struct walk walk;
    int err = walk_start(&walk, task, dirfd, name, walk_flags | WALK_WILL_OPEN);
    if (err == 0)
        err = walk_to_end(&walk);
    if (err < 0)
        return err;
    struct inode *inode = path_inode(&walk.at);
    if (inode_type(inode) == LINUX_S_IFLNK)
        return -ELOOP;
    if (!inode_is_regular(inode) || (walk.at.mount->flags & LINUX_MS_NOEXEC))
        return -EACCES;
    err = inode_permission_as(task, task->cred, inode, MAY_EXEC);
    if (err == 0)
        err = open_checked(task, &walk.at, LINUX_O_RDONLY | LINUX_O_LARGEFILE, out);
    return err == -ENOENT ? -ESTALE : err;
}

int vfs_open_exec(struct task *task, int dirfd, const char *name, int at_flags, struct file **out)
{
    uint32_t walk_flags = walk_flags_from_at(at_flags);
    int err = open_exec_once(task, dirfd, name, walk_flags, out);
    for (int races = 0; err == -ESTALE && races < OPEN_RACES_MAX; races++)
        err = open_exec_once(task, dirfd, name, walk_flags | WALK_UNCACHED, out);
    return err == -ESTALE ? -ENOENT : err;
}
