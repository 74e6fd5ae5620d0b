/* The calls that make, read, remove and rename names. */
#include "sentry/audit/audit.h"
#include "sentry/syscalls/paths.h"

static int create_at(struct task *task, int dirfd, guest_addr addr, uint32_t mode, uint32_t rdev,
                     const char *target)
{
    UNZEROED char name[LINUX_PATH_MAX];
    int err = guest_read_path(task, name, addr);
    return err < 0 ? err : vfs_create(task, dirfd, name, mode, rdev, target, NULL);
}

static int mkdir_at(struct task *task, int dirfd, guest_addr name, uint32_t mode)
{
    mode &= LINUX_S_IRWXUGO | LINUX_S_ISVTX;
    return create_at(task, dirfd, name, LINUX_S_IFDIR | mode, 0, NULL);
}

SYSCALL(mkdir)
{
    return mkdir_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_u32(args, 1));
}

SYSCALL(mkdirat)
{
    return mkdir_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_u32(args, 2));
}

static int mknod_at(struct task *task, int dirfd, guest_addr name, uint32_t mode, uint32_t rdev)
{
    mode &= LINUX_S_IFMT | LINUX_S_IALLUGO;
    switch (mode & LINUX_S_IFMT) {
    case 0:
    case LINUX_S_IFREG:
        return create_at(task, dirfd, name, mode | LINUX_S_IFREG, 0, NULL);
    case LINUX_S_IFIFO:
    case LINUX_S_IFSOCK:
        return create_at(task, dirfd, name, mode, 0, NULL);
    case LINUX_S_IFCHR:
    case LINUX_S_IFBLK:
        return create_at(task, dirfd, name, mode, rdev, NULL);
    case LINUX_S_IFDIR:
        return -EPERM;
    default:
        return -EINVAL;
    }
}

SYSCALL(mknod)
{
    return mknod_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_u32(args, 1), arg_u32(args, 2));
}

SYSCALL(mknodat)
{
    return mknod_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_u32(args, 2), arg_u32(args, 3));
}

static int symlink_at(struct task *task, guest_addr target_addr, int dirfd, guest_addr name)
{
    char target[LINUX_PATH_MAX];
    int err = guest_read_path(task, target, target_addr);
    if (err < 0)
        return err;
    if (!target[0])
        return -ENOENT;
    return create_at(task, dirfd, name, LINUX_S_IFLNK | LINUX_S_IRWXUGO, 0, target);
}

SYSCALL(symlink)
{
    return symlink_at(task, arg_addr(args, 0), LINUX_AT_FDCWD, arg_addr(args, 1));
}

SYSCALL(symlinkat)
{
    return symlink_at(task, arg_addr(args, 0), arg_i32(args, 1), arg_addr(args, 2));
}

static int64_t readlink_at(struct task *task, int dirfd, guest_addr addr, guest_addr dst, int size)
{
    if (size <= 0)
        return -EINVAL;
    UNZEROED char name[LINUX_PATH_MAX];
    AUTO(path) struct path path = {0};
    uint32_t epoch = platform_paths_epoch();
    int64_t valid_until_ns = 0;
    int err = guest_read_path(task, name, addr);
    if (err == 0)
        err = vfs_resolve_timed(task, dirfd, name, AT_LOOKUP_FLAGS, &path, &valid_until_ns);
    if (err == -ENOENT && valid_until_ns && audit_ignores_missing(name))
        platform_offer_path(task->thread, PATH_MISSING, epoch, valid_until_ns - cache_now_ns());
    if (err < 0)
        return err;
    struct inode *inode = path_inode(&path);
    if (name[0] == '/' && inode_is_directory(inode))
        platform_offer_path(task->thread, PATH_DIRECTORY, epoch, valid_until_ns - cache_now_ns());
    if (inode_type(inode) != LINUX_S_IFLNK || !inode->ops->readlink)
        return name[0] ? -EINVAL : -ENOENT;

    AUTO(buffer) struct buffer target = {0};
    err = inode->ops->readlink(task, inode, &target);
    size_t length = MIN(target.length, (size_t)size);
    if (err == 0)
        err = target.failed ? -ENOMEM : guest_write(task, dst, target.data, length);
    return err < 0 ? err : (int64_t)length;
}

SYSCALL(readlink)
{
    return readlink_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_addr(args, 1),
                       arg_i32(args, 2));
}

SYSCALL(readlinkat)
{
    return readlink_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_addr(args, 2),
                       arg_i32(args, 3));
}

static int link_at(struct task *task, int old_dirfd, guest_addr old_addr, int new_dirfd,
                   guest_addr new_addr, int flags)
{
    if (flags & ~(LINUX_AT_SYMLINK_FOLLOW | LINUX_AT_EMPTY_PATH))
        return -EINVAL;
    if (!(flags & LINUX_AT_SYMLINK_FOLLOW))
        flags |= LINUX_AT_SYMLINK_NOFOLLOW;
    UNZEROED char name[LINUX_PATH_MAX];
    AUTO(path) struct path old = {0};
    int err = guest_resolve(task, old_dirfd, old_addr, flags, &old);
    if (err == 0)
        err = guest_read_path(task, name, new_addr);
    return err < 0 ? err : vfs_link(task, &old, new_dirfd, name);
}

SYSCALL(link)
{
    return link_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), LINUX_AT_FDCWD, arg_addr(args, 1), 0);
}

SYSCALL(linkat)
{
    return link_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_i32(args, 2), arg_addr(args, 3),
                   arg_i32(args, 4));
}

static int unlink_at(struct task *task, int dirfd, guest_addr addr, int flags)
{
    if (flags & ~LINUX_AT_REMOVEDIR)
        return -EINVAL;
    UNZEROED char name[LINUX_PATH_MAX];
    int err = guest_read_path(task, name, addr);
    return err < 0 ? err : vfs_unlink(task, dirfd, name, flags);
}

SYSCALL(unlink)
{
    return unlink_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), 0);
}

SYSCALL(rmdir)
{
    return unlink_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), LINUX_AT_REMOVEDIR);
}

SYSCALL(unlinkat)
{
    return unlink_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_i32(args, 2));
}

static int rename_at(struct task *task, int old_dirfd, guest_addr old_addr, int new_dirfd,
                     guest_addr new_addr, uint32_t flags)
{
    /* No filesystem here makes whiteouts. */
    if (flags != 0 && flags != LINUX_RENAME_NOREPLACE && flags != LINUX_RENAME_EXCHANGE)
        return -EINVAL;
    UNZEROED char old_name[LINUX_PATH_MAX];
    UNZEROED char new_name[LINUX_PATH_MAX];
    int err = guest_read_path(task, old_name, old_addr);
    if (err == 0)
        err = guest_read_path(task, new_name, new_addr);
    return err < 0 ? err : vfs_rename(task, old_dirfd, old_name, new_dirfd, new_name, flags);
}

SYSCALL(rename)
{
    return rename_at(task, LINUX_AT_FDCWD, arg_addr(args, 0), LINUX_AT_FDCWD, arg_addr(args, 1), 0);
}

SYSCALL(renameat)
{
    return rename_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_i32(args, 2), arg_addr(args, 3),
                     0);
}

SYSCALL(renameat2)
{
    return rename_at(task, arg_i32(args, 0), arg_addr(args, 1), arg_i32(args, 2), arg_addr(args, 3),
                     arg_u32(args, 4));
}
