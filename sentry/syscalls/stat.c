/* The stat, statfs and access families. */
#include "abi/stat.h"
#include "sentry/syscalls/paths.h"
#include "sentry/vfs/attr.h"
#include "sentry/vfs/mount.h"

#define STAT_FLAGS (AT_LOOKUP_FLAGS | LINUX_AT_NO_AUTOMOUNT | LINUX_AT_STATX_SYNC_TYPE)

static int write_stat(struct task *task, const struct inode *inode, guest_addr addr)
{
    const struct inode_attr *attr = &inode->attr;
    struct linux_stat stat = {.dev = inode->fs->dev,
                              .ino = attr->ino,
                              .nlink = attr->nlink,
                              .mode = attr->mode,
                              .uid = attr->uid,
                              .gid = attr->gid,
                              .rdev = attr->rdev,
                              .size = attr->size,
                              .block_size = PAGE_BYTES,
                              .blocks = attr->blocks,
                              .atime = attr->atime,
                              .mtime = attr->mtime,
                              .ctime = attr->ctime};
    return guest_write(task, addr, &stat, sizeof(stat));
}

/* With AT_EMPTY_PATH, the name may be a null pointer too. */
static int resolve_for_stat(struct task *task, int dirfd, guest_addr name, int flags,
                            struct path *out)
{
    if (flags & ~STAT_FLAGS)
        return -EINVAL;
    if (!name.raw && (flags & LINUX_AT_EMPTY_PATH))
        return vfs_resolve(task, dirfd, "", flags, out);
    return guest_resolve(task, dirfd, name, flags, out);
}

static int stat_at(struct task *task, int dirfd, guest_addr name, guest_addr addr, int flags)
{
    AUTO(path) struct path path = {0};
    int err = resolve_for_stat(task, dirfd, name, flags, &path);
    return err < 0 ? err : write_stat(task, path_inode(&path), addr);
}

SYSCALL(stat)
{
    return stat_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_addr(args, 1), 0);
}

SYSCALL(lstat)
{
    return stat_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_addr(args, 1),
                   LINUX_AT_SYMLINK_NOFOLLOW);
}

SYSCALL(newfstatat)
{
    return stat_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_addr(args, 2), arg_i32(args, 3));
}

SYSCALL(fstat)
{
    AUTO(file) struct file *file = fdtable_get_any(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    struct inode *inode = path_inode(&file->path);
    int err = inode_refresh(task, inode);
    return err < 0 ? err : write_stat(task, inode, arg_addr(args, 1));
}

static int write_statx(struct task *task, const struct path *path, guest_addr addr)
{
    const struct inode_attr *attr = &path_inode(path)->attr;
    uint32_t dev = path_inode(path)->fs->dev;
    struct linux_statx statx = {
        .mask = LINUX_STATX_BASIC_STATS | LINUX_STATX_MNT_ID,
        .block_size = PAGE_BYTES,
        .attributes = path_is_mount_root(path) ? LINUX_STATX_ATTR_MOUNT_ROOT : 0,
        .attributes_mask = LINUX_STATX_ATTR_MOUNT_ROOT,
        .nlink = attr->nlink,
        .uid = attr->uid,
        .gid = attr->gid,
        .mode = (uint16_t)attr->mode,
        .ino = attr->ino,
        .size = attr->size,
        .blocks = attr->blocks,
        .atime = attr->atime,
        .ctime = attr->ctime,
        .mtime = attr->mtime,
        .rdev_major = LINUX_MAJOR(attr->rdev),
        .rdev_minor = LINUX_MINOR(attr->rdev),
        .dev_major = LINUX_MAJOR(dev),
        .dev_minor = LINUX_MINOR(dev),
        .mount_id = path_mount_id(path),
    };
    return guest_write(task, addr, &statx, sizeof(statx));
}

SYSCALL(statx)
{
    int flags = arg_i32(args, 2);
    if ((arg_u32(args, 3) & LINUX_STATX_RESERVED) ||
        (flags & LINUX_AT_STATX_SYNC_TYPE) == LINUX_AT_STATX_SYNC_TYPE)
        return -EINVAL;
    AUTO(path) struct path path = {0};
    int err = resolve_for_stat(task, arg_i32(args, 0), arg_addr(args, 1), flags, &path);
    if (err < 0)
        return err;
    struct inode *inode = path_inode(&path);
    if ((flags & LINUX_AT_STATX_FORCE_SYNC) && inode->ops->refresh)
        err = inode->ops->refresh(task, inode);
    return err < 0 ? err : write_statx(task, &path, arg_addr(args, 4));
}

static int write_statfs(struct task *task, const struct path *path, guest_addr addr)
{
    struct filesystem *fs = path_inode(path)->fs;
    struct fs_usage usage = {0};
    int err = fs->usage ? fs->usage(fs, &usage) : 0;
    if (err < 0)
        return err;
    uint32_t flags = path_mount_flags(path);
    if (flags & LINUX_MS_NOSYMFOLLOW)
        flags ^= LINUX_MS_NOSYMFOLLOW | LINUX_ST_NOSYMFOLLOW;
    struct linux_statfs statfs = {.type = usage.magic ? usage.magic : fs->magic,
                                  .block_size = PAGE_BYTES,
                                  .blocks = usage.blocks,
                                  .free_blocks = usage.free_blocks,
                                  .available_blocks = usage.free_blocks,
                                  .files = usage.files,
                                  .free_files = usage.free_files,
                                  .id = fs->dev,
                                  .name_max = LINUX_NAME_MAX,
                                  .fragment_size = PAGE_BYTES,
                                  .flags = flags | LINUX_ST_VALID | LINUX_ST_RELATIME};
    return guest_write(task, addr, &statfs, sizeof(statfs));
}

SYSCALL(statfs)
{
    AUTO(path) struct path path = {0};
    int err = guest_resolve(task, LINUX_AT_FDCWD, arg_addr(args, 0), 0, &path);
    return err < 0 ? err : write_statfs(task, &path, arg_addr(args, 1));
}

SYSCALL(fstatfs)
{
    AUTO(file) struct file *file = fdtable_get_any(task->fds, arg_i32(args, 0));
    return file ? write_statfs(task, &file->path, arg_addr(args, 1)) : -EBADF;
}

static int access_at(struct task *task, int dirfd, guest_addr addr, uint32_t may, int flags)
{
    if ((may & ~(MAY_READ | MAY_WRITE | MAY_EXEC)) ||
        (flags & ~(AT_LOOKUP_FLAGS | LINUX_AT_EACCESS)))
        return -EINVAL;
    char name[LINUX_PATH_MAX];
    int err = guest_read_path(task, name, addr);
    return err < 0 ? err : vfs_access(task, dirfd, name, may, flags);
}

SYSCALL(access)
{
    return access_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_u32(args, 1), 0);
}

SYSCALL(faccessat)
{
    return access_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_u32(args, 2), 0);
}

SYSCALL(faccessat2)
{
    return access_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_u32(args, 2), arg_i32(args, 3));
}
