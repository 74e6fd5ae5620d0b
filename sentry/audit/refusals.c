/* Picks out the failed calls that the sandbox, and not the program, may be to blame for. */
#include <arpa/inet.h>

#include "abi/clone.h"
#include "base/prefix.h"
#include "sentry/audit/clues.h"
#include "sentry/config.h"
#include "sentry/net/inet.h"
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/vfs.h"

#define DNS_HEADER_BYTES 12
#define DNS_LABEL_MAX 63
#define DNS_NAME_MAX 255
#define SOCKET_TYPE_BITS 0xf
#define NAMESPACE_FLAGS                                                                            \
    (LINUX_CLONE_NEWNS | LINUX_CLONE_NEWCGROUP | LINUX_CLONE_NEWUTS | LINUX_CLONE_NEWIPC |         \
     LINUX_CLONE_NEWUSER | LINUX_CLONE_NEWPID | LINUX_CLONE_NEWNET)

enum use {
    USE_NONE,
    USE_ASKS, /* only whether it is there, or could be used */
    USE_READS,
    USE_OPENS, /* as the next argument says */
    USE_CHANGES,
};

/* The calls that take a path: which argument it is, and whether a directory comes before it. */
#define PLAIN(name, use, index) [LINUX_SYS_##name] = {USE_##use, index, false}
#define AT(name, use, index) [LINUX_SYS_##name] = {USE_##use, index, true}
static const struct path_call {
    uint8_t use, index;
    bool has_directory;
} path_calls[LINUX_SYSCALL_LIMIT] = {
    PLAIN(open, OPENS, 0),       AT(openat, OPENS, 1),         AT(openat2, READS, 1),
    PLAIN(stat, ASKS, 0),        PLAIN(lstat, ASKS, 0),        AT(newfstatat, ASKS, 1),
    AT(statx, ASKS, 1),          PLAIN(statfs, ASKS, 0),       PLAIN(access, ASKS, 0),
    AT(faccessat, ASKS, 1),      AT(faccessat2, ASKS, 1),      PLAIN(readlink, ASKS, 0),
    AT(readlinkat, ASKS, 1),     PLAIN(chdir, READS, 0),       PLAIN(execve, READS, 0),
    AT(execveat, READS, 1),      PLAIN(creat, CHANGES, 0),     PLAIN(truncate, CHANGES, 0),
    PLAIN(mkdir, CHANGES, 0),    AT(mkdirat, CHANGES, 1),      PLAIN(mknod, CHANGES, 0),
    AT(mknodat, CHANGES, 1),     PLAIN(rmdir, CHANGES, 0),     PLAIN(unlink, CHANGES, 0),
    AT(unlinkat, CHANGES, 1),    PLAIN(rename, CHANGES, 1),    AT(renameat, CHANGES, 3),
    AT(renameat2, CHANGES, 3),   PLAIN(link, CHANGES, 1),      AT(linkat, CHANGES, 3),
    PLAIN(symlink, CHANGES, 1),  AT(symlinkat, CHANGES, 2),    PLAIN(chmod, CHANGES, 0),
    AT(fchmodat, CHANGES, 1),    AT(fchmodat2, CHANGES, 1),    PLAIN(chown, CHANGES, 0),
    PLAIN(lchown, CHANGES, 0),   AT(fchownat, CHANGES, 1),     AT(utimensat, CHANGES, 1),
    PLAIN(setxattr, CHANGES, 0), PLAIN(lsetxattr, CHANGES, 0),
};

static bool is_in_system(const char *path)
{
    return has_prefix(path, "/usr/") || has_prefix(path, "/lib/") || has_prefix(path, "/lib64/") ||
           has_prefix(path, "/proc/") || has_prefix(path, "/sys/");
}

bool audit_ignores_missing(const char *path)
{
    return is_in_system(path) && !(trail_memory && atomic_load(&trail_memory->has_hidden_paths));
}

static bool is_in_project(const char *path)
{
    const struct sandbox_config *config = sandbox_config();
    for (size_t i = 0; i < config->mount_count; i++) {
        if (config->mounts[i].is_project && has_prefix(path, config->mounts[i].path))
            return true;
    }
    return false;
}

static bool make_absolute(struct task *task, int dirfd, const char *name, struct buffer *path)
{
    AUTO(file)
    struct file *file = dirfd == LINUX_AT_FDCWD ? NULL : fdtable_get_any(task->fds, dirfd);
    if (dirfd != LINUX_AT_FDCWD && (!file || !file->path.dentry))
        return false;
    path_format(NULL, file ? &file->path : &task->fs->cwd, path);
    buffer_puts(path, path->length > 1 ? "/" : "");
    buffer_puts(path, name);
    return !path->failed;
}

static void note_path(struct task *task, enum trail_kind kind, uint32_t number,
                      const struct syscall_args *args, const char *name, int dirfd)
{
    const uint32_t changing_flags = LINUX_O_ACCMODE | LINUX_O_CREAT | LINUX_O_TRUNC;
    const struct path_call *call = &path_calls[number];
    AUTO(buffer) struct buffer absolute = {0};
    if (name[0] != '/' && !make_absolute(task, dirfd, name, &absolute))
        return;
    const char *path = absolute.data ? absolute.data : name;
    bool changes = call->use == USE_CHANGES || kind == TRAIL_READ_ONLY ||
                   (call->use == USE_OPENS && (arg_u32(args, call->index + 1) & changing_flags));
    struct trail_entry entry = {
        {.kind = kind, .flags = changes ? TRAIL_CHANGES : 0, .value = (int32_t)number},
        {trail_text(path), trail_text(absolute.data ? name : NULL)}};
    if (kind != TRAIL_MISSING)
        clue_add(task, CLUES_REFUSED, &entry);
    else if (audit_ignores_missing(path))
        clue_remember(task, CLUES_MISSING_INSIDE, &entry);
    else if (is_in_project(path) && !has_prefix(name, "../"))
        clue_add(task, CLUES_MISSING_INSIDE, &entry);
    else
        clue_add(task, CLUES_MISSING_OUTSIDE, &entry);
}

static void note_path_call(struct task *task, enum trail_kind kind, uint32_t number,
                           const struct syscall_args *args)
{
    const struct path_call *call = &path_calls[number];
    char name[LINUX_PATH_MAX];
    if (call->use == USE_NONE || (call->use == USE_ASKS && kind != TRAIL_MISSING) ||
        guest_read_string(task, name, arg_addr(args, call->index), sizeof(name)) <= 0)
        return;
    note_path(task, kind, number, args, name,
              call->has_directory ? arg_i32(args, call->index - 1) : LINUX_AT_FDCWD);
}

static void note_missing_socket(struct task *task, const struct syscall_args *args)
{
    struct {
        struct linux_sockaddr_un un;
        char end;
    } address = {0};
    size_t length = MIN(arg_u32(args, 2), sizeof(address.un));
    if (guest_read(task, &address, arg_addr(args, 1), length) == 0 &&
        address.un.family == LINUX_AF_UNIX && address.un.path[0])
        note_path(task, TRAIL_MISSING, LINUX_SYS_connect, args, address.un.path, LINUX_AT_FDCWD);
}

/* Whether the call asked for a part that abi/syscalls.def lists as missing. */
static bool wants_missing_part(struct task *task, uint32_t number, const struct syscall_args *args,
                               int64_t error)
{
    uint64_t flags = arg_u64(args, 0);
    switch (number) {
    case LINUX_SYS_clone3:
        return guest_read(task, &flags, arg_addr(args, 0), sizeof(flags)) == 0 &&
               (flags & NAMESPACE_FLAGS);
    case LINUX_SYS_clone:
    case LINUX_SYS_unshare:
        return flags & NAMESPACE_FLAGS;
    case LINUX_SYS_socket:
        return arg_i32(args, 0) != LINUX_AF_NETLINK &&
               (arg_u32(args, 1) & SOCKET_TYPE_BITS) == LINUX_SOCK_RAW;
    default:
        return number == LINUX_SYS_mount && error == ENODEV;
    }
}

static bool is_unsupported(struct task *task, uint32_t number, const struct syscall_args *args,
                           int64_t error)
{
    if (number >= LINUX_SYSCALL_LIMIT)
        return true;
    if (error == ENOSYS) /* Every program's libc tries rseq. */
        return number != LINUX_SYS_rseq && syscall_table[number].support == SYSCALL_ABSENT;
    return wants_missing_part(task, number, args, error);
}

void audit_failed_call(struct task *task, uint32_t number, const struct syscall_args *args,
                       int64_t error)
{
    if (error == EAGAIN || !task->mm)
        return;
    if (is_unsupported(task, number, args, error))
        clue_add(
            task, CLUES_REFUSED,
            &(struct trail_entry){.event = {.kind = TRAIL_UNSUPPORTED, .value = (int32_t)number}});
    else if (error == ENOENT && number == LINUX_SYS_connect)
        note_missing_socket(task, args);
    else if (error == ENOENT)
        note_path_call(task, TRAIL_MISSING, number, args);
    else if (error == EROFS)
        note_path_call(task, TRAIL_READ_ONLY, number, args);
    else if (error == EACCES)
        note_path_call(task, TRAIL_FORBIDDEN, number, args);
    else if (error == EMFILE)
        audit_limit("descriptors");
}

static void add_for_current_task(struct trail_entry *entry)
{
    const struct task *task = task_current();
    if (task)
        clue_add(task, CLUES_REFUSED, entry);
}

void audit_limit(const char *name)
{
    add_for_current_task(&(struct trail_entry){{.kind = TRAIL_LIMIT}, {trail_text(name)}});
}

void audit_unreachable(int protocol, const uint8_t address[16], uint16_t port, bool is_local)
{
    char text[INET6_ADDRSTRLEN] = "";
    if (address_is_v4(address))
        inet_ntop(AF_INET, address + 12, text, sizeof(text));
    else
        inet_ntop(AF_INET6, address, text, sizeof(text));
    add_for_current_task(&(struct trail_entry){
        {.kind = is_local ? TRAIL_NO_LISTENER : TRAIL_NO_NETWORK, .value = port},
        {{0}, trail_text(text), trail_text(protocol == LINUX_IPPROTO_TCP ? "tcp" : "udp")}});
}

void audit_lost_query(const void *message, size_t length)
{
    const uint8_t *bytes = message;
    char name[DNS_NAME_MAX + 1];
    size_t used = 0;
    for (size_t at = DNS_HEADER_BYTES; at < length && bytes[at]; at += 1 + bytes[at]) {
        size_t label = bytes[at];
        if (label > DNS_LABEL_MAX || at + label >= length || used + label >= sizeof(name))
            return;
        memcpy(name + used, bytes + at + 1, label);
        used += label;
        name[used++] = '.';
    }
    if (used)
        add_for_current_task(&(struct trail_entry){{.kind = TRAIL_NO_NETWORK}, {{name, used - 1}}});
}
