/* Making, changing and removing mounts; mount.h has the invariants. */
#include "sentry/vfs/mount.h"

#include <string.h>

#include "base/alloc.h"
#include "platform/platform.h"
#include "sentry/vfs/notify.h"

static struct list attached = LIST_INITIALIZER(attached);
static unsigned attached_count;
static int last_id = 1;
static struct mount pseudo = {.refs = 1, .id = 1};

struct mount *mount_pseudo(void)
{
    return &pseudo;
}

const struct list *mount_list(void)
{
    return &attached;
}

static struct filesystem *filesystem_of(const struct mount *mount)
{
    return mount->root->inode->fs;
}

static struct mount *mount_new(struct dentry *root, const char *source, uint32_t flags)
{
    struct mount *mount = MEM_NEW(struct mount);
    char *copy = mem_strdup(source ? source : "none");
    if (!mount || !copy) {
        mem_free(mount);
        mem_free(copy);
        return NULL;
    }
    last_id = last_id == INT32_MAX ? 2 : last_id + 1;
    *mount = (struct mount){.refs = 1,
                            .id = last_id,
                            .flags = flags & MOUNT_FLAGS,
                            .root = dentry_get(root),
                            .source = copy};
    list_init(&mount->link);
    filesystem_of(mount)->mount_count++;
    return mount;
}

void mount_put(struct mount *mount)
{
    mount->expiring = false;
    if (--mount->refs > 0)
        return;
    struct filesystem *fs = filesystem_of(mount);
    if (--fs->mount_count == 0) {
        dentry_forget_filesystem(fs);
        notify_self(mount->root->inode, LINUX_IN_UNMOUNT);
    }
    dentry_put(mount->root);
    mem_free(mount->source);
    mem_free(mount);
}

static void lock_mount(struct mount *mount)
{
    mount->locked = true;
    mount->locked_flags = mount->flags;
}

static void add_to_tree(struct mount *mount)
{
    list_append(&attached, &mount_get(mount)->link);
    mount->attached = true;
    attached_count++;
}

static void cover(struct mount *mount, const struct path *where)
{
    struct path top = path_uppermost(*where);
    mount->point = path_get(&top);
    mount->next_on_point = top.dentry->mounts;
    top.dentry->mounts = mount;
    platform_paths_changed();
}

/* Takes the mount off its point, which it still holds. */
static void uncover(struct mount *mount)
{
    struct mount **link = &mount->point.dentry->mounts;
    while (*link != mount)
        link = &(*link)->next_on_point;
    *link = mount->next_on_point;
    platform_paths_changed();
}

static int check_point(const struct path *where, const struct dentry *root)
{
    if (dentry_is_unlinked(where->dentry))
        return -ENOENT;
    if (!where->mount->attached)
        return -EINVAL;
    return inode_is_directory(path_inode(where)) == inode_is_directory(root->inode) ? 0 : -ENOTDIR;
}

/* Attaches a new mount of `root` and lends it to the caller. Does not block if it succeeds. */
static int attach(const struct path *where, struct dentry *root, const char *source, uint32_t flags,
                  struct mount **out)
{
    int err = check_point(where, root);
    if (err < 0)
        return err;
    if (attached_count >= MOUNT_COUNT_MAX)
        return -ENOSPC;
    AUTO(mount) struct mount *mount = mount_new(root, source, flags);
    if (!mount)
        return -ENOMEM;
    cover(mount, where);
    add_to_tree(mount);
    *out = mount;
    return 0;
}

static int attach_inode(const struct path *where, struct inode *inode, const char *source,
                        uint32_t flags, bool locked)
{
    AUTO(dentry) struct dentry *root = dentry_for_root(inode);
    if (!root)
        return -ENOMEM;
    struct mount *mount = NULL;
    int err = attach(where, root, source, flags, &mount);
    if (err == 0 && locked)
        lock_mount(mount);
    return err;
}

int mount_first(struct inode *root, uint32_t flags, struct path *out)
{
    AUTO(dentry) struct dentry *dentry = dentry_for_root(root);
    struct mount *mount = dentry ? mount_new(dentry, root->fs->type, flags) : NULL;
    if (!mount)
        return -ENOMEM;
    lock_mount(mount);
    add_to_tree(mount);
    *out = (struct path){mount, TAKE(dentry)};
    return 0;
}

int mount_add(const struct path *where, struct inode *root, const char *source, uint32_t flags)
{
    return attach_inode(where, root, source, flags, false);
}

int vfs_mount(const struct path *where, struct inode *root, const char *source,
              uint32_t mount_flags)
{
    return attach_inode(where, root, source, mount_flags, true);
}

int vfs_graft(const struct path *dir, const char *name, struct inode *root, const char *source,
              uint32_t mount_flags)
{
    if (!inode_is_directory(path_inode(dir)))
        return -ENOTDIR;
    if (strlen(name) > LINUX_NAME_MAX)
        return -ENAMETOOLONG;
    /* What a bind of the parent shows in the mount's place: a file that nobody can use. */
    AUTO(inode) struct inode *blank = inode_new_pseudo(NULL, inode_type(root));
    AUTO(dentry) struct dentry *point = blank ? dentry_graft(dir->dentry, name, blank) : NULL;
    if (!point)
        return -ENOMEM;
    blank->attr.ino = root->attr.ino;
    return vfs_mount(&(struct path){dir->mount, point}, root, source, mount_flags);
}

void vfs_set_mount_flags(const struct path *path, uint32_t mount_flags)
{
    path->mount->flags = mount_flags & MOUNT_FLAGS;
    lock_mount(path->mount);
}

static bool mount_is_within(const struct mount *mount, const struct mount *ancestor)
{
    while (mount && mount != ancestor)
        mount = mount->point.mount;
    return mount != NULL;
}

static int attach_copy(const struct path *where, const struct path *from, struct mount **out)
{
    int err = attach(where, from->dentry, from->mount->source, from->mount->flags, out);
    if (err == 0)
        (*out)->locked_flags = from->mount->locked_flags;
    return err;
}

/* Repeats under `copy` the mounts that lie under `original`, breadth first. */
static int copy_submounts(struct mount *original, struct mount *copy)
{
    struct pair {
        struct mount *original, *copy;
    };
    AUTO(mem) struct pair *queue = mem_array(attached_count, sizeof(*queue));
    if (!queue)
        return -ENOMEM;
    queue[0] = (struct pair){original, copy};
    for (size_t done = 0, count = 1; done < count; done++) {
        struct pair parent = queue[done];
        list_for_each (child, &attached, struct mount, link) {
            if (child == copy)
                break; /* The rest are copies. */
            if (child->point.mount != parent.original ||
                !dentry_is_within(child->point.dentry, parent.copy->root))
                continue;
            queue[count].original = child;
            int err = attach_copy(&(struct path){parent.copy, child->point.dentry},
                                  &(struct path){child, child->root}, &queue[count++].copy);
            if (err < 0)
                return err;
        }
    }
    return 0;
}

/* Takes a mount and all that lie under it out of the tree. Each lives while it is in use. */
static void detach(const struct mount *top)
{
    struct list doomed = LIST_INITIALIZER(doomed);
    list_for_each_safe (mount, &attached, struct mount, link) {
        if (!mount_is_within(mount, top))
            continue;
        uncover(mount);
        mount->attached = false;
        attached_count--;
        list_remove(&mount->link);
        list_append(&doomed, &mount->link);
    }
    while (!list_empty(&doomed)) {
        struct mount *mount = container_of(doomed.next, struct mount, link);
        list_remove(&mount->link);
        path_cleanup(&mount->point);
        mount_put(mount);
    }
}

int mount_bind(const struct path *where, const struct path *from, bool recursive)
{
    if (!from->mount->attached)
        return -EINVAL;
    struct mount *copy = NULL;
    int err = attach_copy(where, from, &copy);
    if (err < 0 || !recursive)
        return err;
    err = copy_submounts(from->mount, copy);
    if (err < 0)
        detach(copy);
    return err;
}

static bool is_removable(const struct path *path)
{
    return path_is_mount_root(path) && path->mount->attached && !path->mount->locked;
}

int mount_move(const struct path *where, const struct path *from)
{
    struct mount *mount = from->mount;
    if (!is_removable(from))
        return -EINVAL;
    int err = check_point(where, mount->root);
    if (err < 0)
        return err == -ENOTDIR ? -EINVAL : err;
    if (mount_is_within(path_uppermost(*where).mount, mount))
        return -ELOOP;
    AUTO(path) UNUSED struct path old_point = mount->point;
    uncover(mount);
    cover(mount, where);
    return 0;
}

static bool has_writers(const struct filesystem *fs)
{
    list_for_each (mount, &attached, struct mount, link) {
        if (mount->writers > 0 && filesystem_of(mount) == fs)
            return true;
    }
    return false;
}

int mount_change_flags(const struct path *path, uint32_t flags)
{
    struct mount *mount = path->mount;
    if (!path_is_mount_root(path) || !mount->attached)
        return -EINVAL;
    if (mount->locked_flags & ~flags & LINUX_MS_RDONLY)
        return -EPERM;
    bool read_only = flags & LINUX_MS_RDONLY;
    bool whole_filesystem = !(flags & LINUX_MS_BIND);
    if (read_only && (whole_filesystem ? has_writers(filesystem_of(mount)) : mount->writers > 0))
        return -EBUSY;
    if (whole_filesystem)
        filesystem_of(mount)->read_only = read_only;
    mount->flags = (flags & MOUNT_FLAGS) | mount->locked_flags;
    platform_paths_changed();
    return 0;
}

int mount_remove(struct path *path, int umount_flags)
{
    struct mount *mount = path->mount;
    if (!is_removable(path))
        return -EINVAL;
    bool expire = umount_flags & LINUX_MNT_EXPIRE;
    if (expire && (umount_flags & (LINUX_MNT_FORCE | LINUX_MNT_DETACH)))
        return -EINVAL;
    /* The tree and the caller have a reference each; a mount on top of it has one too. */
    if (mount->refs > 2 && !(umount_flags & LINUX_MNT_DETACH))
        return -EBUSY;
    if (expire && !mount->expiring) {
        path_cleanup(path); /* Any later use clears the mark. */
        mount->expiring = true;
        return -EAGAIN;
    }
    detach(mount);
    return 0;
}
