/* Builds the sandbox's first tree from its configuration.
 *
 * What has to be made is made in the directory itself only if that lives in memory. In a host tree,
 * or in the project, whose changes must be the guest's alone, it is grafted on. */
#include "sentry/fs/mounts.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "sentry/config.h"
#include "sentry/fs/covers.h"
#include "sentry/fs/dev/dev.h"
#include "sentry/fs/host/host.h"
#include "sentry/fs/overlay/overlay.h"
#include "sentry/fs/overlay/stored/volumes.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/projects.h"
#include "sentry/fs/pty/tty.h"
#include "sentry/fs/tmp/tmpfs.h"
#include "sentry/ipc/mqueue.h"
#include "sentry/kernel/task.h"
#include "sentry/net/egress.h"
#include "sentry/net/net.h"
#include "store/journal.h"

#define MADE_PARENT_MODE 0755U
#define MADE_MOUNT_POINT_MODE 0644U
#define KERNEL_TREE_FLAGS (LINUX_MS_NOSUID | LINUX_MS_NODEV | LINUX_MS_NOEXEC)

struct kept_path {
    struct kept_path *next;
    struct path path;
};

struct builder {
    struct task *task;
    struct kept_path *to_seal; /* mounts that become read-only at the end */
    struct inode *loose_files; /* a tmpfs for files that are grafted on; NULL until needed */
};

/* A place for something new: its path, and the directory and name that this ends in. */
struct site {
    const char *path, *name;
    struct path dir;
};

static void site_cleanup(struct site *site)
{
    path_cleanup(&site->dir);
}

static int resolve(const struct builder *builder, const char *path, struct path *out)
{
    return vfs_resolve(builder->task, LINUX_AT_FDCWD, path, 0, out);
}

static bool is_in_memory(const struct path *path)
{
    const struct filesystem *fs = path_inode(path)->fs;
    if ((path_mount_flags(path) & LINUX_MS_RDONLY) || filesystem_is_project(fs))
        return false;
    return filesystem_is_tmpfs(fs) || filesystem_is_overlay(fs);
}

static int seal_later(struct builder *builder, const char *path)
{
    AUTO(mem) struct kept_path *kept = MEM_NEW(struct kept_path);
    int err = kept ? resolve(builder, path, &kept->path) : -ENOMEM;
    if (err < 0)
        return err;
    kept->next = builder->to_seal;
    builder->to_seal = TAKE(kept);
    return 0;
}

static int set_owner(struct task *task, struct inode *inode, const struct mount_config *entry)
{
    struct inode_attr attr = {.mode = entry->mode, .uid = entry->uid, .gid = entry->gid};
    unsigned fields = ATTR_UID | ATTR_GID | (inode_type(inode) == LINUX_S_IFLNK ? 0 : ATTR_MODE);
    return inode->ops->setattr(task, inode, NULL, fields, &attr);
}

/* Makes something in a directory that lives in memory. -EEXIST says that it must be grafted on. */
static int create_at(const struct builder *builder, const struct site *site, uint32_t mode,
                     const char *target, struct path *out)
{
    if (!is_in_memory(&site->dir))
        return -EEXIST;
    return vfs_create(builder->task, LINUX_AT_FDCWD, site->path, mode, 0, target, out);
}

static int make_directory_at(struct builder *builder, const struct site *site,
                             const struct mount_config *entry)
{
    AUTO(path) struct path made = {0};
    int err = create_at(builder, site, LINUX_S_IFDIR, NULL, &made);
    if (err != -EEXIST)
        return err < 0 ? err : set_owner(builder->task, path_inode(&made), entry);

    AUTO(inode) struct inode *root = NULL;
    err = tmpfs_new(entry->mode, entry->uid, entry->gid, 0, &root);
    if (err == 0)
        err = vfs_graft(&site->dir, site->name, root, "tmpfs", LINUX_MS_RELATIME);
    /* In a host tree, what was written here would seem to have reached the host. */
    if (err == 0 && !is_in_memory(&site->dir))
        err = seal_later(builder, site->path);
    return err;
}

/* Resolves the longest leading part of `path` that exists, by cutting it at slashes. */
static int resolve_existing(const struct builder *builder, char *path, struct path *out)
{
    int err = -ENOENT;
    for (char *slash; err == -ENOENT && (slash = strrchr(path, '/'));) {
        *slash = '\0';
        err = resolve(builder, slash == path ? "/" : path, out);
    }
    if (err == 0 && !inode_is_directory(path_inode(out)))
        return -ENOTDIR;
    return err;
}

/* Finds the directory that `path` is in, making what is missing of it. */
static int site_prepare(struct builder *builder, const char *path, struct site *site)
{
    static const struct mount_config parent = {.mode = MADE_PARENT_MODE};
    AUTO(mem) char *prefix = mem_strdup(path);
    int err = prefix ? resolve_existing(builder, prefix, &site->dir) : -ENOMEM;
    while (err == 0) {
        size_t length = strlen(prefix);
        if (!strchr(path + length + 1, '/')) {
            site->path = path;
            site->name = path + length + 1;
            return 0;
        }
        prefix[length] = '/';
        site->path = prefix;
        site->name = prefix + length + 1;
        err = make_directory_at(builder, site, &parent);
        path_cleanup(&site->dir);
        if (err == 0)
            err = resolve(builder, prefix, &site->dir);
    }
    return err;
}

static int make_directory(struct builder *builder, const struct mount_config *entry)
{
    AUTO(path) struct path existing = {0};
    int err = resolve(builder, entry->path, &existing);
    if (err == 0 && !inode_is_directory(path_inode(&existing)))
        return -ENOTDIR;
    if (err != -ENOENT)
        return err;
    AUTO(site) struct site site = {0};
    err = site_prepare(builder, entry->path, &site);
    return err < 0 ? err : make_directory_at(builder, &site, entry);
}

static int fill(struct task *task, struct inode *inode, const struct mount_config *entry)
{
    int err = set_owner(task, inode, entry);
    if (err < 0 || entry->kind != MOUNT_MAKE_FILE || !entry->content)
        return err;
    AUTO(file) struct file *file = NULL;
    err = inode->ops->open(task, inode, LINUX_O_WRONLY, &file);
    if (err < 0)
        return err;
    size_t length = strlen(entry->content);
    struct guest_io data = guest_io_buffer((char *)entry->content, length);
    int64_t written = file->ops->write(task, file, &(struct file_io){.data = &data});
    return written == (int64_t)length ? 0 : -ENOSPC;
}

static int graft_file(struct builder *builder, const struct site *site,
                      const struct mount_config *entry, uint32_t type)
{
    int err = builder->loose_files ? 0 : tmpfs_new(0, 0, 0, 0, &builder->loose_files);
    struct new_inode spec = {.mode = type | 0777, .target = entry->content, .open_flags = -1};
    AUTO(inode) struct inode *inode = NULL;
    if (err == 0)
        err = builder->loose_files->ops->create(builder->task, builder->loose_files, NULL, &spec,
                                                &inode);
    if (err == 0)
        err = fill(builder->task, inode, entry);
    if (err < 0)
        return err;
    inode->attr.nlink = 1;
    return vfs_graft(&site->dir, site->name, inode, "tmpfs", LINUX_MS_RDONLY);
}

/* A file, a socket or a symbolic link, in place of whatever had the name; but a stored file that
 * the guest has changed stays. */
static int make_file(struct builder *builder, const struct mount_config *entry)
{
    AUTO(site) struct site site = {0};
    int err = site_prepare(builder, entry->path, &site);
    if (err < 0 ||
        (entry->kind != MOUNT_MAKE_SOCKET && volumes_keep(path_inode(&site.dir), site.name)))
        return err;

    uint32_t type = entry->kind == MOUNT_MAKE_SYMLINK  ? LINUX_S_IFLNK
                    : entry->kind == MOUNT_MAKE_SOCKET ? LINUX_S_IFSOCK
                                                       : LINUX_S_IFREG;
    const char *target = type == LINUX_S_IFLNK ? entry->content : NULL;
    AUTO(path) struct path made = {0};
    err = create_at(builder, &site, type | 0777, target, &made);
    if (err == -EEXIST && is_in_memory(&site.dir) &&
        vfs_unlink(builder->task, LINUX_AT_FDCWD, entry->path, 0) == 0)
        err = create_at(builder, &site, type | 0777, target, &made);
    if (err == -EEXIST)
        return graft_file(builder, &site, entry, type);
    return err < 0 ? err : fill(builder->task, path_inode(&made), entry);
}

static int make_socket(struct builder *builder, const struct mount_config *entry)
{
    AUTO(path) struct path made = {0};
    int err = make_file(builder, entry);
    if (err == 0)
        err = resolve(builder, entry->path, &made);
    return err < 0 ? err : unix_grant(path_inode(&made), entry->path, entry->tree);
}

static int new_overlay(struct task *task, const struct mount_config *entry, struct inode **root)
{
    AUTO(inode) struct inode *lower = NULL;
    int err = hostfs_new(task, entry->tree, false, &lower);
    if (err == 0)
        err = entry->volume ? volumes_mount(task, entry, lower, root) : overlay_new(lower, root);
    return err < 0 || !entry->is_project ? err : projects_add(*root);
}

static int new_tree(struct task *task, const struct mount_config *entry, struct inode **root,
                    uint32_t *flags)
{
    *flags = LINUX_MS_RELATIME | entry->flags;
    switch (entry->kind) {
    case MOUNT_HOST_READ:
        *flags |= LINUX_MS_RDONLY;
        return hostfs_new(task, entry->tree, false, root);
    case MOUNT_HOST_WRITE:
        return hostfs_new(task, entry->tree, true, root);
    case MOUNT_HOST_COW:
        return new_overlay(task, entry, root);
    case MOUNT_PROC:
        *flags |= KERNEL_TREE_FLAGS;
        return procfs_new(root);
    case MOUNT_SYS:
        *flags |= KERNEL_TREE_FLAGS | LINUX_MS_RDONLY;
        return sysfs_new(root);
    case MOUNT_DEVPTS:
        return devpts_root(root);
    case MOUNT_MQUEUE:
        return mqueue_root(root);
    case MOUNT_CGROUP:
        *flags |= KERNEL_TREE_FLAGS | LINUX_MS_RDONLY;
        return cgroupfs_new(root);
    case MOUNT_DEVICE:
        return cover_new_device(task, entry->tree, root);
    case MOUNT_DEV:
        *flags |= LINUX_MS_NOSUID;
        return tmpfs_new(MADE_PARENT_MODE, 0, 0, entry->size, root);
    default:
        if (entry->volume)
            return volumes_mount(task, entry, NULL, root);
        return tmpfs_new(entry->mode, entry->uid, entry->gid, entry->size, root);
    }
}

static int attach(struct builder *builder, const char *path, struct inode *root, uint32_t flags)
{
    bool is_dir = inode_is_directory(root);
    if (!builder->task->fs) {
        if (!is_dir)
            return -ENOTDIR;
        builder->task->fs = fs_context_new_root(root, flags);
        return builder->task->fs ? 0 : -ENOMEM;
    }

    AUTO(path) struct path where = {0};
    int err = resolve(builder, path, &where);
    if (err == -ENOENT) {
        AUTO(site) struct site site = {0};
        uint32_t mode =
            is_dir ? LINUX_S_IFDIR | MADE_PARENT_MODE : LINUX_S_IFREG | MADE_MOUNT_POINT_MODE;
        err = site_prepare(builder, path, &site);
        if (err < 0)
            return err;
        err = create_at(builder, &site, mode, NULL, &where);
        if (err == -EEXIST)
            return vfs_graft(&site.dir, site.name, root, root->fs->type, flags);
    }
    if (err < 0)
        return err;
    if (is_dir != (inode_is_directory(path_inode(&where))))
        return is_dir ? -ENOTDIR : -EISDIR;
    return vfs_mount(&where, root, root->fs->type, flags);
}

static int mount_cgroup(struct builder *builder, const char *sys_path)
{
    AUTO(buffer) struct buffer path = {0};
    buffer_printf(&path, "%s/fs/cgroup", sys_path);
    AUTO(inode) struct inode *root = NULL;
    int err = path.failed ? -ENOMEM : cgroupfs_new(&root);
    return err < 0 ? err : attach(builder, path.data, root, KERNEL_TREE_FLAGS | LINUX_MS_RDONLY);
}

static int attach_copy(struct builder *builder, const char *path, struct inode *root,
                       uint32_t flags)
{
    AUTO(path) struct path covered = {0};
    AUTO(path) struct path top = {0};
    bool covers = resolve(builder, path, &covered) == 0;
    int err = attach(builder, path, root, flags);
    if (err < 0 || !covers)
        return err;
    err = resolve(builder, path, &top);
    return err < 0 ? err : cover_copy_up(builder->task, &covered, &top);
}

static int cover(struct builder *builder, const struct mount_config *entry)
{
    AUTO(path) struct path found = {0};
    uint32_t type = entry->mode & LINUX_S_IFMT;
    int err = resolve(builder, entry->path, &found);
    if (err < 0 && !type)
        return err == -ENOENT || err == -ENOTDIR ? 0 : err;
    if (entry->kind == MOUNT_READ_ONLY)
        return err < 0 ? err : cover_read_only(&found);
    AUTO(inode) struct inode *mask = NULL;
    bool is_directory = err < 0 ? type == LINUX_S_IFDIR : inode_is_directory(path_inode(&found));
    err = cover_new_mask(builder->task, is_directory, &mask);
    return err < 0 ? err : attach(builder, entry->path, mask, LINUX_MS_RDONLY);
}

static bool comes_later(const struct mount_config *entry, const char *path)
{
    const struct sandbox_config *config = sandbox_config();
    while (++entry < config->mounts + config->mount_count) {
        if (entry->kind < MOUNT_MASK && strcmp(entry->path, path) == 0)
            return true;
    }
    return false;
}

static int mount_tree(struct builder *builder, const struct mount_config *entry)
{
    AUTO(inode) struct inode *root = NULL;
    uint32_t flags = 0;
    int err = new_tree(builder->task, entry, &root, &flags);
    if (err == 0)
        err = (entry->copies_up ? attach_copy : attach)(builder, entry->path, root, flags);
    if (err == 0 && entry->read_only && !(flags & LINUX_MS_RDONLY))
        err = seal_later(builder, entry->path);
    if (err == 0 && entry->kind == MOUNT_SYS)
        err = mount_cgroup(builder, entry->path);
    if (err < 0 || entry->kind != MOUNT_DEV)
        return err;

    AUTO(path) struct path dev = {0};
    err = resolve(builder, entry->path, &dev);
    return err < 0 ? err : dev_populate(builder->task, &dev, !comes_later(entry, "/dev/shm"));
}

static int apply(struct builder *builder, const struct mount_config *entry)
{
    int err;
    if (entry->kind == MOUNT_MAKE_DIRECTORY)
        err = make_directory(builder, entry);
    else if (entry->kind == MOUNT_MAKE_FILE || entry->kind == MOUNT_MAKE_SYMLINK)
        err = make_file(builder, entry);
    else if (entry->kind == MOUNT_MAKE_SOCKET)
        err = make_socket(builder, entry);
    else if (entry->kind == MOUNT_MASK || entry->kind == MOUNT_READ_ONLY)
        err = cover(builder, entry);
    else
        err = mount_tree(builder, entry);

    if (entry->volume && (err == -EUCLEAN || err == -EPROTONOSUPPORT || err == -E2BIG))
        log_error("cannot open the files that are stored for \"%s\": %s; %s", entry->path,
                  journal_error_text(err),
                  entry->is_cache ? "`stockade caches --rm` removes the cache"
                                  : "roll the sandbox back to a snapshot, or remove it");
    else if (err == -ENOSPC)
        log_error("cannot set up \"%s\" in the sandbox: %s; raise --disk", entry->path,
                  error_text(err));
    else if (err < 0)
        log_error("cannot set up \"%s\" in the sandbox: %s; check the options that name this path "
                  "or one above it",
                  entry->path, error_text(err));
    return err;
}

/* Whether the configuration says where a granted socket goes. Otherwise it is where the host has
 * it. */
static bool is_placed(uint32_t socket)
{
    const struct sandbox_config *config = sandbox_config();
    for (size_t i = 0; i < config->mount_count; i++) {
        if (config->mounts[i].kind == MOUNT_MAKE_SOCKET && config->mounts[i].tree == socket)
            return true;
    }
    return false;
}

static void builder_finish(struct builder *builder)
{
    while (builder->to_seal) {
        AUTO(mem) struct kept_path *kept = builder->to_seal;
        builder->to_seal = kept->next;
        vfs_set_mount_flags(&kept->path, path_mount_flags(&kept->path) | LINUX_MS_RDONLY);
        path_cleanup(&kept->path);
    }
    if (builder->loose_files)
        inode_put(builder->loose_files);
}

int mounts_build(struct task *task)
{
    /* Its first reference is never dropped. */
    static struct cred all_powerful = {
        .refs = 1, .cap_effective = UINT64_MAX, .cap_permitted = UINT64_MAX};
    const struct sandbox_config *config = sandbox_config();
    struct builder builder = {.task = task};
    struct cred *own = task->cred;
    task->cred = &all_powerful;

    int err = 0;
    for (size_t i = 0; err == 0 && i < config->mount_count; i++) {
        err = apply(&builder, &config->mounts[i]);
        if (err == 0)
            task->fs->umask = 0;
    }
    for (uint32_t i = 0; err == 0 && egress_socket_path(i); i++) {
        if (is_placed(i))
            continue;
        err = apply(&builder, &(struct mount_config){.kind = MOUNT_MAKE_SOCKET,
                                                     .path = egress_socket_path(i),
                                                     .tree = i,
                                                     .mode = 0666,
                                                     .uid = config->uid,
                                                     .gid = config->gid});
    }
    builder_finish(&builder);
    volumes_built();
    task->cred = own;
    if (err == 0)
        task->fs->umask = config->umask;
    return err;
}
