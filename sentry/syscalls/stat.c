/* The stat, statfs and access families. */
#include "abi/syscall_table.h"
#include "sentry/syscalls/paths.h"
#include "sentry/vfs/attr.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/status.h"

#define STAT_FLAGS (AT_LOOKUP_FLAGS | LINUX_AT_NO_AUTOMOUNT | LINUX_AT_STATX_SYNC_TYPE)

static int write_stat(struct task *task, const struct inode *inode, guest_addr addr)
{
    struct linux_stat stat = stat_of(inode->fs, &inode->attr);
    return guest_write(task, addr, &stat, sizeof(stat));
}

static int write_statx(struct task *task, const struct path *path, int flags, guest_addr addr)
{
    struct inode *inode = path_inode(path);
    int err = 0;
    if ((flags & LINUX_AT_STATX_FORCE_SYNC) && inode->ops->refresh)
        err = inode->ops->refresh(task, inode);
    struct linux_statx statx = statx_of(path, &inode->attr, false);
    return err < 0 ? err : guest_write(task, addr, &statx, sizeof(statx));
}

static int stat_at(struct task *task, struct status_call call, guest_addr name_addr,
                   guest_addr addr)
{
    if (call.flags & ~STAT_FLAGS)
        return -EINVAL;
    /* With AT_EMPTY_PATH, the name may be a null pointer too. */
    UNZEROED char name[LINUX_PATH_MAX];
    name[0] = '\0';
    int err = 0;
    if (name_addr.raw || !(call.flags & LINUX_AT_EMPTY_PATH))
        err = guest_read_path(task, name, name_addr);
    AUTO(path) struct path path = {0};
    if (err == 0)
        err = vfs_resolve(task, call.dirfd, name, call.flags, &path);
    if (err < 0)
        return err;
    err = call.number == LINUX_SYS_statx ? write_statx(task, &path, call.flags, addr)
                                         : write_stat(task, path_inode(&path), addr);
    if (err == 0 && inode_is_regular(path_inode(&path)))
        loan_offer_directory(task, &call, name);
    return err;
}

SYSCALL(stat)
{
    struct status_call call = {LINUX_SYS_stat, LINUX_AT_FDCWD, 0, 0};
    return stat_at(task, call, arg_addr(args, 0), arg_addr(args, 1));
}

SYSCALL(lstat)
{
    struct status_call call = {LINUX_SYS_lstat, LINUX_AT_FDCWD, LINUX_AT_SYMLINK_NOFOLLOW, 0};
    return stat_at(task, call, arg_addr(args, 0), arg_addr(args, 1));
}

SYSCALL(newfstatat)
{
    struct status_call call = {LINUX_SYS_newfstatat, arg_i32(args, 0), arg_i32(args, 3), 0};
    return stat_at(task, call, arg_addr(args, 1), arg_addr(args, 2));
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

SYSCALL(statx)
{
    struct status_call call = {LINUX_SYS_statx, arg_i32(args, 0), arg_i32(args, 2),
                               arg_u32(args, 3)};
    if ((call.mask & LINUX_STATX_RESERVED) ||
        (call.flags & LINUX_AT_STATX_SYNC_TYPE) == LINUX_AT_STATX_SYNC_TYPE)
        return -EINVAL;
    return stat_at(task, call, arg_addr(args, 1), arg_addr(args, 4));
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
    UNZEROED char name[LINUX_PATH_MAX];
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
