/* Making, linking, removing and renaming names. Each change looks its names up under the
 * filesystem's `names_lock`, checks in Linux's order, asks the filesystem, and then updates the
 * cache and tells watchers. */
#include "sentry/audit/audit.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/walk.h"

static int64_t protected_hardlinks;
SYSCTL(protected_hardlinks, .path = "fs/protected_hardlinks", .values = &protected_hardlinks,
       .count = 1, .max = 1);

static struct inode *directory_of(const struct walk *walk)
{
    return walk->at.dentry->inode;
}

static struct audit_place place_of(const struct walk *walk)
{
    return (struct audit_place){&walk->at, walk->name};
}

static struct mutex *names_lock_of(const struct walk *walk)
{
    return &directory_of(walk)->fs->names_lock;
}

static int check_changeable(struct walk *walk)
{
    return inode_permission_as(walk->task, walk->cred, directory_of(walk), MAY_WRITE | MAY_EXEC);
}

/* Ends a change, and stops trusting `dentry` if the error shows that the cache was behind. */
static int end_change(struct walk *walk, struct dentry *dentry, int result)
{
    dentry_end_change(walk->at.dentry);
    if (result == -EEXIST || result == -ENOENT || result == -ESTALE)
        dentry_distrust(dentry);
    return result == -ESTALE ? -ENOENT : result;
}

/* The negative dentry for a name that is about to be made. */
static int lookup_free_name(struct walk *walk, bool for_directory, struct dentry **out)
{
    if (walk->kind != COMPONENT_NAME)
        return -EEXIST;
    int err = walk_lookup(walk, out);
    if (err < 0)
        return err;
    if ((*out)->inode)
        return -EEXIST;
    if (walk->has_slash && !for_directory)
        return -ENOENT;
    return path_check_writable(&walk->at);
}

void new_inode_finish(struct task *task, const struct inode *dir, struct new_inode *spec)
{
    const struct cred *cred = task->cred;
    uint32_t type = spec->mode & LINUX_S_IFMT;
    spec->uid = cred->fsuid;
    spec->gid = cred->fsgid;
    if (dir->attr.mode & LINUX_S_ISGID) {
        spec->gid = dir->attr.gid;
        if (type == LINUX_S_IFDIR)
            spec->mode |= LINUX_S_ISGID;
        else if ((spec->mode & LINUX_S_IXGRP) && !cred_in_group(cred, spec->gid) &&
                 !cred_capable(cred, LINUX_CAP_FSETID))
            spec->mode &= ~LINUX_S_ISGID;
    }
    if (type != LINUX_S_IFLNK)
        spec->mode &= ~task->fs->umask;
}

static bool needs_mknod_privilege(const struct new_inode *spec)
{
    uint32_t type = spec->mode & LINUX_S_IFMT;
    /* Character device 0 is a whiteout, which anybody may make. */
    return type == LINUX_S_IFBLK || (type == LINUX_S_IFCHR && spec->rdev != 0);
}

int walk_create(struct walk *walk, struct new_inode *spec)
{
    struct inode *dir = directory_of(walk);
    uint32_t type = spec->mode & LINUX_S_IFMT;
    MUTEX_GUARD(names_lock_of(walk));
    AUTO(dentry) struct dentry *dentry = NULL;
    int err = lookup_free_name(walk, type == LINUX_S_IFDIR, &dentry);
    if (err == 0)
        err = check_changeable(walk);
    if (err < 0)
        return err;
    if (needs_mknod_privilege(spec) && !cred_capable(walk->cred, LINUX_CAP_MKNOD))
        return -EPERM;
    if (!dir->ops->create)
        return spec->open_flags >= 0 ? -EACCES : -EPERM;

    new_inode_finish(walk->task, dir, spec);
    AUTO(inode) struct inode *inode = NULL;
    dentry_begin_change(walk->at.dentry);
    err = end_change(walk, dentry, dir->ops->create(walk->task, dir, walk->name, spec, &inode));
    if (err < 0)
        return err;
    dentry_created(dentry, inode);
    notify_name(dir, walk->name, inode, LINUX_IN_CREATE, 0);
    audit_change(walk->task, TRAIL_CREATE, (int32_t)spec->mode, place_of(walk),
                 (struct audit_place){NULL, spec->target});
    path_assign(&walk->at, &(struct path){walk->at.mount, dentry});
    return 0;
}

int vfs_create(struct task *task, int dirfd, const char *name, uint32_t mode, uint32_t rdev,
               const char *target, struct path *out)
{
    AUTO(walk) struct walk walk;
    int err = walk_start_to_parent(&walk, task, dirfd, name);
    if (err < 0)
        return err;
    struct new_inode spec = {.mode = mode, .rdev = rdev, .target = target, .open_flags = -1};
    err = walk_create(&walk, &spec);
    if (err == 0 && out)
        *out = path_get(&walk.at);
    return err;
}

/* Whether the task may pin a file by giving it another name. */
static bool may_hard_link(struct task *task, struct inode *inode)
{
    const uint32_t runs_as_group = LINUX_S_ISGID | LINUX_S_IXGRP;
    uint32_t mode = inode->attr.mode;
    if (!protected_hardlinks || inode_owned_by(inode, task->cred))
        return true;
    return inode_is_regular(inode) && !(mode & LINUX_S_ISUID) &&
           (mode & runs_as_group) != runs_as_group &&
           inode_permission_as(task, task->cred, inode, MAY_READ | MAY_WRITE) == 0;
}

static int check_linkable(struct walk *walk, const struct path *old)
{
    struct inode *inode = path_inode(old);
    if (old->mount != walk->at.mount)
        return -EXDEV;
    if (!may_hard_link(walk->task, inode))
        return -EPERM;
    int err = check_changeable(walk);
    if (err < 0)
        return err;
    if (inode->fs != directory_of(walk)->fs)
        return -EXDEV;
    if (!directory_of(walk)->ops->link || inode_is_directory(inode))
        return -EPERM;
    return inode->attr.nlink == 0 && !inode->linkable ? -ENOENT : 0;
}

int vfs_link(struct task *task, const struct path *old, int dirfd, const char *name)
{
    AUTO(walk) struct walk walk;
    int err = walk_start_to_parent(&walk, task, dirfd, name);
    if (err < 0)
        return err;
    MUTEX_GUARD(names_lock_of(&walk));
    AUTO(dentry) struct dentry *dentry = NULL;
    err = lookup_free_name(&walk, false, &dentry);
    if (err == 0)
        err = check_linkable(&walk, old);
    if (err < 0)
        return err;

    struct inode *dir = directory_of(&walk);
    struct inode *inode = path_inode(old);
    dentry_begin_change(walk.at.dentry);
    err = end_change(&walk, dentry, dir->ops->link(task, dir, walk.name, inode));
    if (err < 0)
        return err;
    inode->linkable = false;
    dentry_created(dentry, inode);
    notify_self(inode, LINUX_IN_ATTRIB);
    notify_name(dir, walk.name, inode, LINUX_IN_CREATE, 0);
    audit_change(task, TRAIL_LINK, 0, (struct audit_place){old, NULL}, place_of(&walk));
    return 0;
}

/* Whether `victim` may lose its name, by a call that expects a directory or a call that does not.
 */
static int check_removable(struct walk *walk, const struct dentry *victim, bool as_directory)
{
    const struct inode *dir = directory_of(walk);
    int err = check_changeable(walk);
    if (err < 0)
        return err;
    if (dir->attr.mode & LINUX_S_ISVTX) {
        err = inode_refresh(walk->task, victim->inode);
        if (err < 0)
            return err;
        if (dir->attr.uid != walk->cred->fsuid && !inode_owned_by(victim->inode, walk->cred))
            return -EPERM;
    }
    if (inode_is_directory(victim->inode) != as_directory)
        return as_directory ? -ENOTDIR : -EISDIR;
    return 0;
}

static bool is_pinned(const struct dentry *dentry)
{
    return dentry->mounts || dentry->grafted;
}

static int check_removable_component(enum component kind, bool as_directory)
{
    static const int rmdir_errors[] = {
        [COMPONENT_DOT] = -EINVAL, [COMPONENT_DOT_DOT] = -ENOTEMPTY, [COMPONENT_NONE] = -EBUSY};
    if (kind == COMPONENT_NAME)
        return 0;
    return as_directory ? rmdir_errors[kind] : -EISDIR;
}

/* Removes the last component, and gives a reference to what it stood for. */
static int remove_name(struct walk *walk, bool as_directory, struct inode **removed)
{
    struct inode *dir = directory_of(walk);
    MUTEX_GUARD(names_lock_of(walk));
    AUTO(dentry) struct dentry *victim = NULL;
    int err = walk_lookup(walk, &victim);
    if (err < 0)
        return err;
    if (!victim->inode)
        return -ENOENT;
    if (walk->has_slash && !as_directory)
        return inode_is_directory(victim->inode) ? -EISDIR : -ENOTDIR;
    err = check_removable(walk, victim, as_directory);
    if (err < 0)
        return err;
    if (!dir->ops->remove)
        return -EPERM;
    if (is_pinned(victim))
        return -EBUSY;
    if (victim->graft_count > 0)
        return -ENOTEMPTY;

    dentry_begin_change(walk->at.dentry);
    err = end_change(walk, victim, dir->ops->remove(walk->task, dir, walk->name, victim->inode));
    if (err < 0)
        return err;
    *removed = inode_get(victim->inode);
    if (!as_directory)
        notify_self(victim->inode, LINUX_IN_ATTRIB);
    audit_change(walk->task, TRAIL_REMOVE, 0, place_of(walk), (struct audit_place){0});
    dentry_removed(victim);
    return 0;
}

int vfs_unlink(struct task *task, int dirfd, const char *name, int at_flags)
{
    bool as_directory = at_flags & LINUX_AT_REMOVEDIR;
    AUTO(walk) struct walk walk;
    int err = walk_start_to_parent(&walk, task, dirfd, name);
    if (err == 0)
        err = check_removable_component(walk.kind, as_directory);
    if (err == 0)
        err = path_check_writable(&walk.at);
    AUTO(inode) struct inode *removed = NULL;
    if (err == 0)
        err = remove_name(&walk, as_directory, &removed);
    if (err == 0)
        notify_name(directory_of(&walk), walk.name, removed, LINUX_IN_DELETE, 0);
    return err;
}

/* A rename: the walks stand in the two directories. */
struct rename {
    struct walk *from, *to;
    struct dentry *moved, *target;
    uint32_t flags;
};

static int check_rename_shape(const struct rename *rename)
{
    const struct inode *replaced = rename->target->inode;
    bool exchange = rename->flags & LINUX_RENAME_EXCHANGE;
    if (replaced && (rename->flags & LINUX_RENAME_NOREPLACE))
        return -EEXIST;
    if (exchange && !replaced)
        return -ENOENT;
    if (exchange && rename->to->has_slash && !inode_is_directory(replaced))
        return -ENOTDIR;
    if (!inode_is_directory(rename->moved->inode) &&
        (rename->from->has_slash || (!exchange && rename->to->has_slash)))
        return -ENOTDIR;
    if (dentry_is_within(rename->to->at.dentry, rename->moved))
        return -EINVAL;
    if (dentry_is_within(rename->from->at.dentry, rename->target))
        return exchange ? -EINVAL : -ENOTEMPTY;
    return 0;
}

/* A directory that changes parents has its ".." rewritten. */
static int check_reparentable(const struct rename *rename, struct inode *inode)
{
    if (!inode_is_directory(inode) || rename->from->at.dentry == rename->to->at.dentry)
        return 0;
    return inode_permission(rename->from->task, inode, MAY_WRITE);
}

static int check_rename_rights(const struct rename *rename)
{
    struct inode *moved = rename->moved->inode;
    struct inode *replaced = rename->target->inode;
    bool exchange = rename->flags & LINUX_RENAME_EXCHANGE;
    int err = check_removable(rename->from, rename->moved, inode_is_directory(moved));
    if (err < 0)
        return err;
    err = replaced ? check_removable(rename->to, rename->target,
                                     inode_is_directory(exchange ? replaced : moved))
                   : check_changeable(rename->to);
    if (err < 0)
        return err;
    if (!directory_of(rename->from)->ops->rename)
        return -EPERM;
    err = check_reparentable(rename, moved);
    if (err == 0 && exchange)
        err = check_reparentable(rename, replaced);
    if (err < 0)
        return err;
    if (is_pinned(rename->moved) || is_pinned(rename->target))
        return -EBUSY;
    return !exchange && rename->target->graft_count > 0 ? -ENOTEMPTY : 0;
}

static void notify_move(const struct walk *from, const struct walk *to, struct inode *moved,
                        struct inode *replaced)
{
    uint32_t cookie = inotify_new_cookie();
    notify_name(directory_of(from), from->name, moved, LINUX_IN_MOVED_FROM, cookie);
    notify_name(directory_of(to), to->name, moved, LINUX_IN_MOVED_TO, cookie);
    if (replaced)
        notify_self(replaced, notify_mask_for(replaced, LINUX_IN_ATTRIB));
    notify_self(moved, LINUX_IN_MOVE_SELF);
}

static int carry_out_rename(const struct rename *rename)
{
    struct walk *from = rename->from;
    struct walk *to = rename->to;
    struct inode *moved = rename->moved->inode;
    struct inode *replaced = rename->target->inode;
    bool exchange = rename->flags & LINUX_RENAME_EXCHANGE;

    dentry_begin_change(from->at.dentry);
    dentry_begin_change(to->at.dentry);
    int err = directory_of(from)->ops->rename(from->task, directory_of(from), from->name, moved,
                                              directory_of(to), to->name, replaced, rename->flags);
    end_change(to, rename->target, err);
    err = end_change(from, rename->moved, err);
    if (err < 0)
        return err;
    notify_move(from, to, moved, exchange ? NULL : replaced);
    if (exchange)
        notify_move(to, from, replaced, NULL);
    audit_change(from->task, TRAIL_RENAME, (int32_t)rename->flags, place_of(from), place_of(to));
    dentry_renamed(rename->moved, rename->target, exchange);
    return 0;
}

static int rename_names(struct walk *from, struct walk *to, uint32_t flags)
{
    MUTEX_GUARD(names_lock_of(from));
    AUTO(dentry) struct dentry *moved = NULL;
    AUTO(dentry) struct dentry *target = NULL;
    int err = walk_lookup(from, &moved);
    if (err == 0)
        err = moved->inode ? walk_lookup(to, &target) : -ENOENT;
    if (err < 0)
        return err;
    struct rename rename = {from, to, moved, target, flags};
    err = check_rename_shape(&rename);
    if (err < 0 || moved->inode == target->inode)
        return err;
    err = check_rename_rights(&rename);
    return err < 0 ? err : carry_out_rename(&rename);
}

int vfs_rename(struct task *task, int old_dirfd, const char *old_name, int new_dirfd,
               const char *new_name, uint32_t flags)
{
    AUTO(walk) struct walk from;
    int err = walk_start_to_parent(&from, task, old_dirfd, old_name);
    if (err < 0)
        return err;
    AUTO(walk) struct walk to;
    err = walk_start_to_parent(&to, task, new_dirfd, new_name);
    if (err < 0)
        return err;
    if (from.at.mount != to.at.mount)
        return -EXDEV;
    if (from.kind != COMPONENT_NAME)
        return -EBUSY;
    if (to.kind != COMPONENT_NAME)
        return flags & LINUX_RENAME_NOREPLACE ? -EEXIST : -EBUSY;
    err = path_check_writable(&from.at);
    return err < 0 ? err : rename_names(&from, &to, flags);
}
