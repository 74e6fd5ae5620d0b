/* Listing directories, and the task's root, working directory and umask. */
#include <string.h>

#include "abi/stat.h"
#include "base/alloc.h"
#include "sentry/syscalls/paths.h"

/* The most that one getdents call gives. */
#define LISTING_BYTES_MAX (128 * KIB)

struct listing {
    struct dir_sink sink;
    bool type_first; /* as getdents64 has it */
    bool is_full;
    char *bytes;
    size_t length, capacity;
    int64_t next_position;
};

static bool add_entry(struct dir_sink *sink, const char *name, uint64_t ino, uint32_t type,
                      int64_t next_position)
{
    struct listing *listing = container_of(sink, struct listing, sink);
    struct linux_dirent_header header = {.ino = ino, .next_position = next_position};
    size_t name_size = strlen(name) + 1;
    size_t length = ALIGN_UP(sizeof(header) + name_size + 1, sizeof(uint64_t));
    listing->is_full = length > listing->capacity - listing->length;
    if (listing->is_full)
        return false;

    char *entry = listing->bytes + listing->length;
    header.length = (uint16_t)length;
    memset(entry + length - sizeof(uint64_t), 0, sizeof(uint64_t));
    memcpy(entry, &header, sizeof(header));
    memcpy(entry + sizeof(header) + listing->type_first, name, name_size);
    entry[listing->type_first ? sizeof(header) : length - 1] = (char)LINUX_DIRENT_TYPE(type);
    listing->length += length;
    listing->next_position = next_position;
    return true;
}

static int64_t list_directory(struct task *task, const struct syscall_args *args, bool type_first)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    size_t capacity = MIN(arg_u32(args, 2), LISTING_BYTES_MAX);
    AUTO(mem) char *bytes = mem_alloc(capacity);
    if (!bytes)
        return -ENOMEM;
    struct listing listing = {
        .sink = {add_entry}, .type_first = type_first, .bytes = bytes, .capacity = capacity};

    MUTEX_GUARD(&file->position_lock);
    int err = vfs_readdir(task, file, &listing.sink);
    if (listing.length == 0)
        return listing.is_full ? -EINVAL : err;
    err = guest_write(task, arg_addr(args, 1), bytes, listing.length);
    if (err < 0)
        return err;
    file->position = listing.next_position;
    return (int64_t)listing.length;
}

SYSCALL(getdents)
{
    return list_directory(task, args, false);
}

SYSCALL(getdents64)
{
    return list_directory(task, args, true);
}

SYSCALL(getcwd)
{
    AUTO(buffer) struct buffer name = {0};
    int err = vfs_getcwd(task, &name);
    if (err < 0)
        return err;
    size_t size = name.length + 1;
    err = size > arg_u64(args, 1) ? -ERANGE : guest_write(task, arg_addr(args, 0), name.data, size);
    return err < 0 ? err : (int64_t)size;
}

SYSCALL(chdir)
{
    AUTO(path) struct path path = {0};
    int err = guest_resolve(task, LINUX_AT_FDCWD, arg_addr(args, 0), 0, &path);
    return err < 0 ? err : vfs_chdir(task, &path);
}

SYSCALL(fchdir)
{
    AUTO(file) struct file *file = fdtable_get_any(task->fds, arg_i32(args, 0));
    return file ? vfs_chdir(task, &file->path) : -EBADF;
}

SYSCALL(chroot)
{
    AUTO(path) struct path path = {0};
    int err = guest_resolve(task, LINUX_AT_FDCWD, arg_addr(args, 0), 0, &path);
    return err < 0 ? err : vfs_chroot(task, &path);
}

SYSCALL(umask)
{
    uint32_t old = task->fs->umask;
    task->fs->umask = arg_u32(args, 0) & LINUX_S_IRWXUGO;
    return old;
}
