/* Places in the tree and their names, and each task's root and working directory. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/mount.h"

#define DEFAULT_UMASK 022

struct path path_get(const struct path *path)
{
    return (struct path){mount_get(path->mount), dentry_get(path->dentry)};
}

void path_cleanup(struct path *path)
{
    struct path old = *path;
    if (!old.dentry)
        return;
    *path = (struct path){0};
    dentry_put(old.dentry);
    mount_put(old.mount);
}

void path_assign(struct path *path, const struct path *value)
{
    AUTO(path) UNUSED struct path old = *path;
    *path = path_get(value);
}

struct inode *path_inode(const struct path *path)
{
    return path->dentry->inode;
}

uint32_t path_mount_flags(const struct path *path)
{
    const struct mount *mount = path->mount;
    bool read_only = mount->root && mount->root->inode->fs->read_only;
    return mount->flags | (read_only ? LINUX_MS_RDONLY : 0);
}

int path_mount_id(const struct path *path)
{
    return path->mount->id;
}

int path_check_writable(const struct path *path)
{
    return path_mount_flags(path) & LINUX_MS_RDONLY ? -EROFS : 0;
}

static void reverse_from(struct buffer *buffer, size_t start)
{
    for (size_t end = buffer->length; start + 1 < end; start++, end--) {
        char first = buffer->data[start];
        buffer->data[start] = buffer->data[end - 1];
        buffer->data[end - 1] = first;
    }
}

/* The names come last first, so each is written backwards and the whole is then turned round. */
bool path_append_name(const struct path *path, const struct path *root, struct buffer *out)
{
    size_t start = out->length;
    struct path at = *path;
    while (!path_equal(&at, root)) {
        if (path_is_mount_root(&at)) {
            if (!at.mount->point.dentry)
                break;
            at = at.mount->point;
            continue;
        }
        if (!at.dentry->parent)
            break;
        size_t name_start = out->length;
        buffer_puts(out, at.dentry->name);
        reverse_from(out, name_start);
        buffer_puts(out, "/");
        at.dentry = at.dentry->parent;
    }
    if (out->length == start)
        buffer_puts(out, "/");
    reverse_from(out, start);
    return path_equal(&at, root);
}

void path_format(struct task *task, const struct path *path, struct buffer *out)
{
    if (path->mount == mount_pseudo()) {
        buffer_puts(out, path->dentry->name);
        return;
    }
    path_append_name(path, task && task->fs ? &task->fs->root : &(struct path){0}, out);
    if (dentry_is_unlinked(path->dentry))
        buffer_puts(out, " (deleted)");
}

struct fs_context *fs_context_copy(const struct fs_context *fs)
{
    struct fs_context *copy = MEM_NEW(struct fs_context);
    if (copy)
        *copy = (struct fs_context){
            .refs = 1, .root = path_get(&fs->root), .cwd = path_get(&fs->cwd), .umask = fs->umask};
    return copy;
}

struct fs_context *fs_context_new_root(struct inode *root, uint32_t mount_flags)
{
    AUTO(path) struct path top = {0};
    if (mount_first(root, mount_flags, &top) < 0)
        return NULL;
    return fs_context_copy(&(struct fs_context){.root = top, .cwd = top, .umask = DEFAULT_UMASK});
}

struct fs_context *fs_context_get(struct fs_context *fs)
{
    fs->refs++;
    return fs;
}

void fs_context_put(struct fs_context *fs)
{
    if (--fs->refs > 0)
        return;
    path_cleanup(&fs->cwd);
    path_cleanup(&fs->root);
    mem_free(fs);
}

static int check_enterable(struct task *task, const struct path *path)
{
    struct inode *inode = path_inode(path);
    return inode_is_directory(inode) ? inode_permission(task, inode, MAY_EXEC) : -ENOTDIR;
}

int vfs_chdir(struct task *task, const struct path *path)
{
    int err = check_enterable(task, path);
    if (err < 0)
        return err;
    platform_paths_changed();
    path_assign(&task->fs->cwd, path);
    return 0;
}

int vfs_chroot(struct task *task, const struct path *path)
{
    int err = check_enterable(task, path);
    if (err < 0)
        return err;
    if (!cred_capable(task->cred, LINUX_CAP_SYS_CHROOT))
        return -EPERM;
    platform_paths_changed();
    path_assign(&task->fs->root, path);
    return 0;
}

int vfs_getcwd(struct task *task, struct buffer *out)
{
    const struct fs_context *fs = task->fs;
    if (dentry_is_unlinked(fs->cwd.dentry))
        return -ENOENT;
    if (!path_append_name(&fs->cwd, &fs->root, out)) {
        buffer_cleanup(out);
        buffer_puts(out, "(unreachable)");
        path_append_name(&fs->cwd, &fs->root, out);
    }
    if (out->failed)
        return -ENOMEM;
    return out->length < LINUX_PATH_MAX ? 0 : -ENAMETOOLONG;
}
