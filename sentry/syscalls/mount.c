/* mount and umount2, for a guest's root. Nothing here reaches a host filesystem or device. */
#include "sentry/vfs/mount.h"

#include <string.h>

#include "base/alloc.h"
#include "sentry/config.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/pty/tty.h"
#include "sentry/fs/tmp/tmpfs.h"
#include "sentry/syscalls/paths.h"

#define PROPAGATION_FLAGS                                                                          \
    (LINUX_MS_SHARED | LINUX_MS_PRIVATE | LINUX_MS_SLAVE | LINUX_MS_UNBINDABLE)
#define UMOUNT_FLAGS (LINUX_MNT_FORCE | LINUX_MNT_DETACH | LINUX_MNT_EXPIRE | LINUX_UMOUNT_NOFOLLOW)

/* The strings of a call; each is empty if its pointer was null. */
struct mount_request {
    char source[LINUX_PATH_MAX], type[LINUX_PATH_MAX], options[PAGE_BYTES];
    uint32_t flags;
};

/* Reads at least one digit, and advances `*text`. */
static bool parse_digits(const char **text, unsigned base, uint64_t *value)
{
    const char *start = *text;
    for (*value = 0; (unsigned)(**text - '0') < base; (*text)++) {
        if (__builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, **text - '0', value))
            return false;
    }
    return *text != start;
}

static bool parse_u32(const char *text, unsigned base, uint32_t *out)
{
    uint64_t value;
    if (!parse_digits(&text, base, &value) || *text || value >= UINT32_MAX)
        return false;
    *out = (uint32_t)value;
    return true;
}

/* A number of bytes, with k, m, g or t for a unit, or % for a share of the sandbox's memory. */
static bool parse_size(const char *text, uint64_t *size)
{
    static const char units[] = "kKmMgGtT";
    if (!parse_digits(&text, 10, size))
        return false;
    if (!*text)
        return true;
    const char *unit = strchr(units, *text);
    if (text[1] || (!unit && *text != '%'))
        return false;
    uint64_t factor = unit ? KIB << (unit - units) / 2 * 10 : sandbox_config()->memory_bytes / 100;
    return !__builtin_mul_overflow(*size, factor, size);
}

static int make_tmpfs(struct task *task, char *options, struct inode **root)
{
    uint32_t mode = LINUX_S_ISVTX | LINUX_S_IRWXUGO;
    uint32_t uid = task->cred->fsuid;
    uint32_t gid = task->cred->fsgid;
    uint64_t size = 0;
    for (char *value; (value = strsep(&options, ","));) {
        if (!*value)
            continue;
        const char *key = strsep(&value, "=");
        bool understood = value && ((strcmp(key, "size") == 0 && parse_size(value, &size)) ||
                                    (strcmp(key, "mode") == 0 && parse_u32(value, 8, &mode)) ||
                                    (strcmp(key, "uid") == 0 && parse_u32(value, 10, &uid)) ||
                                    (strcmp(key, "gid") == 0 && parse_u32(value, 10, &gid)));
        if (!understood)
            return -EINVAL;
    }
    return tmpfs_new(mode & LINUX_S_IALLUGO, uid, gid, size, root);
}

static int make_filesystem(struct task *task, struct mount_request *request, struct inode **root)
{
    if (strcmp(request->type, "tmpfs") == 0)
        return make_tmpfs(task, request->options, root);
    if (strcmp(request->type, "proc") == 0)
        return procfs_new(root);
    if (strcmp(request->type, "sysfs") == 0)
        return sysfs_new(root);
    if (strcmp(request->type, "devpts") == 0)
        return devpts_root(root);
    return request->type[0] ? -ENODEV : -EINVAL;
}

static int mount_new_filesystem(struct task *task, struct mount_request *request,
                                const struct path *where)
{
    AUTO(inode) struct inode *root = NULL;
    int err = make_filesystem(task, request, &root);
    if (err < 0)
        return err;
    return mount_add(where, root, request->source[0] ? request->source : NULL, request->flags);
}

static int bind_or_move(struct task *task, const struct mount_request *request,
                        const struct path *where)
{
    if (!request->source[0])
        return -EINVAL;
    AUTO(path) struct path from = {0};
    int err = vfs_resolve(task, LINUX_AT_FDCWD, request->source, 0, &from);
    if (err < 0)
        return err;
    return request->flags & LINUX_MS_BIND ? mount_bind(where, &from, request->flags & LINUX_MS_REC)
                                          : mount_move(where, &from);
}

/* Every mount is private, and making a private mount a slave leaves it so. */
static int change_propagation(const struct path *path, uint32_t flags)
{
    flags &= ~(LINUX_MS_REC | LINUX_MS_SILENT);
    bool stays_private = flags == LINUX_MS_PRIVATE || flags == LINUX_MS_SLAVE;
    return stays_private && path_is_mount_root(path) ? 0 : -EINVAL;
}

static int read_optional_string(struct task *task, char *dst, guest_addr src, size_t capacity)
{
    dst[0] = '\0';
    int64_t length = src.raw ? guest_read_string(task, dst, src, capacity) : 0;
    if (length >= 0)
        return 0;
    return length == -ENAMETOOLONG ? -EINVAL : (int)length;
}

static int read_request(struct task *task, const struct syscall_args *args,
                        struct mount_request *request)
{
    request->flags = arg_u32(args, 3);
    if ((request->flags & LINUX_MS_MGC_MSK) == LINUX_MS_MGC_VAL)
        request->flags &= ~LINUX_MS_MGC_MSK;
    int err = read_optional_string(task, request->type, arg_addr(args, 2), LINUX_PATH_MAX);
    if (err == 0)
        err = read_optional_string(task, request->source, arg_addr(args, 0), LINUX_PATH_MAX);
    if (err == 0)
        err = read_optional_string(task, request->options, arg_addr(args, 4), PAGE_BYTES);
    return err;
}

SYSCALL(mount)
{
    AUTO(mem) struct mount_request *request = mem_alloc(sizeof(*request));
    AUTO(path) struct path where = {0};
    int err = request ? read_request(task, args, request) : -ENOMEM;
    if (err == 0)
        err = guest_resolve(task, LINUX_AT_FDCWD, arg_addr(args, 1), 0, &where);
    if (err < 0)
        return err;
    uint32_t flags = request->flags;
    if (flags & LINUX_MS_NOUSER)
        return -EINVAL;
    if (!cred_capable(task->cred, LINUX_CAP_SYS_ADMIN))
        return -EPERM;
    if (flags & LINUX_MS_REMOUNT) {
        /* No filesystem here can change its options once it is made. */
        bool has_options = request->options[0] && !(flags & LINUX_MS_BIND);
        return has_options ? -EINVAL : mount_change_flags(&where, flags);
    }
    if ((flags & PROPAGATION_FLAGS) && !(flags & LINUX_MS_BIND))
        return change_propagation(&where, flags);
    if (flags & (LINUX_MS_BIND | LINUX_MS_MOVE))
        return bind_or_move(task, request, &where);
    return mount_new_filesystem(task, request, &where);
}

SYSCALL(umount2)
{
    int flags = arg_i32(args, 1);
    if (flags & ~UMOUNT_FLAGS)
        return -EINVAL;
    AUTO(path) struct path path = {0};
    int err = guest_resolve(task, LINUX_AT_FDCWD, arg_addr(args, 0),
                            flags & LINUX_UMOUNT_NOFOLLOW ? LINUX_AT_SYMLINK_NOFOLLOW : 0, &path);
    if (err < 0)
        return err;
    return cred_capable(task->cred, LINUX_CAP_SYS_ADMIN) ? mount_remove(&path, flags) : -EPERM;
}
