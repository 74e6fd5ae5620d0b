/* The extended attribute calls. Each comes in three forms, which differ in the first argument. */
#include "base/alloc.h"
#include "sentry/syscalls/paths.h"
#include "sentry/vfs/attr.h"

enum naming {
    BY_NAME,
    BY_LINK_NAME,
    BY_DESCRIPTOR,
};

static int find_file(struct task *task, const struct syscall_args *args, enum naming naming,
                     struct path *out)
{
    if (naming != BY_DESCRIPTOR)
        return guest_resolve(task, LINUX_AT_FDCWD, arg_addr(args, 0),
                             naming == BY_LINK_NAME ? LINUX_AT_SYMLINK_NOFOLLOW : 0, out);
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    *out = path_get(&file->path);
    return 0;
}

static int read_name(struct task *task, char name[LINUX_XATTR_NAME_MAX + 1], guest_addr addr)
{
    int64_t length = guest_read_string(task, name, addr, LINUX_XATTR_NAME_MAX + 1);
    if (length == 0 || length == -ENAMETOOLONG)
        return -ERANGE;
    return length < 0 ? (int)length : 0;
}

/* A size of 0 asks only for the length. */
static int64_t write_result(struct task *task, const struct buffer *result, guest_addr dst,
                            uint64_t size)
{
    if (result->failed)
        return -ENOMEM;
    if (size == 0 || result->length == 0)
        return (int64_t)result->length;
    if (result->length > MIN(size, LINUX_XATTR_SIZE_MAX))
        return size >= LINUX_XATTR_SIZE_MAX ? -E2BIG : -ERANGE;
    int err = guest_write(task, dst, result->data, result->length);
    return err < 0 ? err : (int64_t)result->length;
}

static int64_t get_attribute(struct task *task, const struct syscall_args *args, enum naming naming)
{
    char name[LINUX_XATTR_NAME_MAX + 1];
    AUTO(path) struct path path = {0};
    AUTO(buffer) struct buffer value = {0};
    int err = read_name(task, name, arg_addr(args, 1));
    if (err == 0)
        err = find_file(task, args, naming, &path);
    if (err == 0)
        err = vfs_getxattr(task, &path, name, &value);
    return err < 0 ? err : write_result(task, &value, arg_addr(args, 2), arg_u64(args, 3));
}

static int64_t set_attribute(struct task *task, const struct syscall_args *args, enum naming naming)
{
    uint64_t size = arg_u64(args, 3);
    int flags = arg_i32(args, 4);
    if (flags & ~(LINUX_XATTR_CREATE | LINUX_XATTR_REPLACE))
        return -EINVAL;
    char name[LINUX_XATTR_NAME_MAX + 1];
    int err = read_name(task, name, arg_addr(args, 1));
    if (err < 0)
        return err;
    if (size > LINUX_XATTR_SIZE_MAX)
        return -E2BIG;
    AUTO(mem) void *value = mem_alloc(size);
    if (!value)
        return -ENOMEM;
    AUTO(path) struct path path = {0};
    err = size > 0 ? guest_read(task, value, arg_addr(args, 2), size) : 0;
    if (err == 0)
        err = find_file(task, args, naming, &path);
    return err < 0 ? err : vfs_setxattr(task, &path, name, value, size, flags);
}

static int64_t list_attributes(struct task *task, const struct syscall_args *args,
                               enum naming naming)
{
    AUTO(path) struct path path = {0};
    AUTO(buffer) struct buffer names = {0};
    int err = find_file(task, args, naming, &path);
    if (err == 0)
        err = vfs_listxattr(task, &path, &names);
    return err < 0 ? err : write_result(task, &names, arg_addr(args, 1), arg_u64(args, 2));
}

static int64_t remove_attribute(struct task *task, const struct syscall_args *args,
                                enum naming naming)
{
    char name[LINUX_XATTR_NAME_MAX + 1];
    AUTO(path) struct path path = {0};
    int err = read_name(task, name, arg_addr(args, 1));
    if (err == 0)
        err = find_file(task, args, naming, &path);
    return err < 0 ? err : vfs_setxattr(task, &path, name, NULL, 0, LINUX_XATTR_REPLACE);
}

SYSCALL(getxattr)
{
    return get_attribute(task, args, BY_NAME);
}

SYSCALL(lgetxattr)
{
    return get_attribute(task, args, BY_LINK_NAME);
}

SYSCALL(fgetxattr)
{
    return get_attribute(task, args, BY_DESCRIPTOR);
}

SYSCALL(setxattr)
{
    return set_attribute(task, args, BY_NAME);
}

SYSCALL(lsetxattr)
{
    return set_attribute(task, args, BY_LINK_NAME);
}

SYSCALL(fsetxattr)
{
    return set_attribute(task, args, BY_DESCRIPTOR);
}

SYSCALL(listxattr)
{
    return list_attributes(task, args, BY_NAME);
}

SYSCALL(llistxattr)
{
    return list_attributes(task, args, BY_LINK_NAME);
}

SYSCALL(flistxattr)
{
    return list_attributes(task, args, BY_DESCRIPTOR);
}

SYSCALL(removexattr)
{
    return remove_attribute(task, args, BY_NAME);
}

SYSCALL(lremovexattr)
{
    return remove_attribute(task, args, BY_LINK_NAME);
}

SYSCALL(fremovexattr)
{
    return remove_attribute(task, args, BY_DESCRIPTOR);
}
