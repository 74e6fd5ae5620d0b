/* Requests that change a writable tree.
 *
 * No change may alter what the rules cover. So a name that is hidden or protected is neither made
 * nor removed; an ancestor of one can only be made, as a directory; and a directory moves only to
 * where the rules are the same. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#include "gofer/serve.h"

#define PINNING_RULES (RULE_HIDE | RULE_PROTECT)

/* Only a rename can put a directory that has contents under a name. Holding this keeps that from
 * happening between a rename's checks and the rename. */
static pthread_mutex_t rename_lock = PTHREAD_MUTEX_INITIALIZER;

/* A name that is about to change. Zero it, and declare it AUTO(entry). */
struct entry {
    struct node *dir;
    const char *name;
    struct rule_state rules;
    struct node file; /* what has the name now, if `exists` */
    bool exists;
};

static void entry_cleanup(struct entry *entry)
{
    node_cleanup(&entry->file);
}

/* Checks that the rules let `name` be made. */
static int entry_check(struct entry *entry, struct node *dir, const char *name)
{
    if (!name_is_valid(name))
        return -EPROTO;
    int err = node_may_write(dir);
    if (err < 0)
        return err;
    entry->dir = dir;
    entry->name = name;
    rules_step(&dir->rules, name, &entry->rules);
    if ((entry->rules.matched & RULE_HIDE) || !(entry->rules.matched & RULE_ALLOW))
        return -EACCES;
    return entry->rules.matched & RULE_PROTECT ? -EROFS : 0;
}

static bool entry_is_pinned(const struct entry *entry)
{
    return entry->rules.pinned & PINNING_RULES;
}

/* Checks that the rules let `name` be removed or replaced, and finds what has it. */
static int entry_claim(struct entry *entry, struct node *dir, const char *name)
{
    int err = entry_check(entry, dir, name);
    if (err < 0 || entry_is_pinned(entry))
        return err < 0 ? err : -EBUSY;
    err = node_child(dir, name, &entry->file);
    if (err == -ENOENT) /* It may be there, and hidden by its number. */
        return entry->file.rules.matched & RULE_HIDE ? -EACCES : 0;
    entry->exists = err == 0;
    return err < 0 ? err : node_may_write(&entry->file);
}

static void report_touched(struct call *call, struct node *node)
{
    if (node_refresh(node) == 0)
        reply_add_node(call, node, "");
}

static void report_entry(struct call *call, struct entry *entry)
{
    if (entry->exists)
        report_touched(call, &entry->file);
    report_touched(call, entry->dir);
}

int64_t serve_may_change(struct call *call)
{
    struct rule_state rules;
    rules_step(&call->node.rules, call->name, &rules);
    if (rules.matched & RULE_PROTECT)
        return -EROFS;
    return rules.pinned & RULE_PROTECT ? -EBUSY : 0;
}

/* A directory's setgid bit only chooses the group of new files, and grants nothing. */
static uint32_t allowed_mode_bits(uint32_t type)
{
    return ACCESSPERMS | S_ISVTX | (S_ISDIR(type) ? S_ISGID : 0);
}

static int64_t set_mode(const struct node *node, uint32_t mode)
{
    uint32_t privileges = node->tree->is_container_root ? S_ISUID | S_ISGID : 0;
    if (S_ISLNK(node->attr.mode))
        return -EOPNOTSUPP;
    if (mode & ~allowed_mode_bits(node->attr.mode) & ~privileges)
        return -EPERM;
    return host_call(SYS_fchmodat, AT_FDCWD, fd_path(node->fd).text, mode);
}

static int64_t set_owner(const struct node *node, const struct gofer_request *request)
{
    if (!trees_make_container())
        return -EPERM;
    return host_call(SYS_fchownat, node->fd, "", request->uid, request->gid, AT_EMPTY_PATH);
}

/* Where the filesystem chooses owners itself, the file keeps that one, and gets no privileges. */
static int give_away(struct node *made, const struct gofer_request *request)
{
    bool has_owner = made->attr.uid == request->uid && made->attr.gid == request->gid;
    bool is_privileged = made->tree->is_container_root && S_ISREG(made->attr.mode) &&
                         (request->mode & (S_ISUID | S_ISGID));
    if (has_owner && !is_privileged)
        return 0;
    if ((has_owner || set_owner(made, request) == 0) && is_privileged)
        set_mode(made, request->mode & ALLPERMS);
    return node_refresh(made);
}

static int create_open_file(struct call *call, const char *name, int flags, struct node *made)
{
    uint32_t mode = call->request->mode & allowed_mode_bits(S_IFREG);
    int fd = (int)host_call(SYS_openat, call->node.fd, name, flags | O_RDWR, mode);
    *made = call->node;
    made->owns_fd = false;
    made->fd = fd;
    return reply_add_fd(call, fd);
}

static int create_named(struct call *call, struct node *made)
{
    struct node *dir = &call->node;
    uint32_t type = call->request->mode & S_IFMT;
    uint32_t mode = call->request->mode & allowed_mode_bits(type);
    AUTO(entry) struct entry entry = {0};
    int64_t err = entry_check(&entry, dir, call->name);
    if (err < 0 || (entry_is_pinned(&entry) && type != S_IFDIR))
        return err < 0 ? (int)err : -EROFS;

    if (type == S_IFREG && (call->request->flags & GOFER_AND_OPEN))
        return create_open_file(call, call->name, O_CREAT | O_EXCL, made);
    if (type == S_IFDIR)
        err = host_call(SYS_mkdirat, dir->fd, call->name, mode);
    else if (type == S_IFLNK)
        err = host_call(SYS_symlinkat, call->other_name, dir->fd, call->name);
    else if (type == S_IFREG || type == S_IFIFO || type == S_IFSOCK)
        err = host_call(SYS_mknodat, dir->fd, call->name, type | mode, 0);
    else
        err = -EPERM;
    return err < 0 ? (int)err : node_child(dir, call->name, made);
}

int64_t serve_create(struct call *call)
{
    AUTO(node) struct node made = {0};
    int err =
        *call->name ? create_named(call, &made) : create_open_file(call, ".", O_TMPFILE, &made);
    if (err == 0)
        err = node_refresh(&made);
    if (err == 0 && (call->request->flags & GOFER_SET_OWNER))
        err = give_away(&made, call->request);
    if (err < 0)
        return err;
    reply_add_node(call, &made, S_ISLNK(made.attr.mode) ? call->other_name : "");
    report_touched(call, &call->node);
    return 0;
}

int64_t serve_link(struct call *call)
{
    AUTO(node) struct node dir = {0};
    AUTO(entry) struct entry entry = {0};
    int64_t err = node_resolve(call->node.tree, call->other_path, &dir);
    if (err == 0)
        err = entry_check(&entry, &dir, call->other_name);
    if (err == 0 && entry_is_pinned(&entry))
        err = -EROFS;
    if (err == 0)
        err = host_call(SYS_linkat, AT_FDCWD, fd_path(call->node.fd).text, dir.fd, entry.name,
                        AT_SYMLINK_FOLLOW);
    if (err < 0)
        return err;
    report_touched(call, &call->node);
    report_touched(call, &dir);
    return 0;
}

int64_t serve_remove(struct call *call)
{
    AUTO(entry) struct entry entry = {0};
    int64_t err = entry_claim(&entry, &call->node, call->name);
    if (err < 0 || !entry.exists)
        return err < 0 ? err : -ENOENT;
    int flags = S_ISDIR(call->request->mode) ? AT_REMOVEDIR : 0;
    err = host_call(SYS_unlinkat, call->node.fd, entry.name, flags);
    if (err == 0)
        report_entry(call, &entry);
    return err;
}

static bool may_move(const struct entry *from, const struct entry *to)
{
    return !from->exists || !S_ISDIR(from->file.attr.mode) || rules_equal(&from->rules, &to->rules);
}

static int64_t rename_entry(struct call *call)
{
    uint32_t flags = call->request->mode;
    AUTO(node) struct node other_dir = {0};
    AUTO(entry) struct entry from = {0};
    AUTO(entry) struct entry to = {0};
    int64_t err = node_resolve(call->node.tree, call->other_path, &other_dir);
    if (err == 0)
        err = entry_claim(&from, &call->node, call->name);
    if (err == 0)
        err = entry_claim(&to, &other_dir, call->other_name);
    if (err < 0 || !from.exists)
        return err < 0 ? err : -ENOENT;
    if (!may_move(&from, &to) || ((flags & RENAME_EXCHANGE) && !may_move(&to, &from)))
        return -EBUSY;
    err = host_call(SYS_renameat2, from.dir->fd, from.name, to.dir->fd, to.name, flags);
    if (err < 0)
        return err;
    report_entry(call, &from);
    report_entry(call, &to);
    return 0;
}

int64_t serve_rename(struct call *call)
{
    if (call->request->mode & ~(uint32_t)(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return -EINVAL;
    pthread_mutex_lock(&rename_lock);
    int64_t err = rename_entry(call);
    pthread_mutex_unlock(&rename_lock);
    return err;
}

static int64_t set_size(const struct node *node, int64_t size)
{
    AUTO(fd) int fd = node_open(node, O_WRONLY);
    return fd < 0 ? fd : host_call(SYS_ftruncate, fd, size);
}

static int64_t set_times(const struct node *node, const struct gofer_request *request)
{
    struct linux_timespec omit = {.nsec = UTIME_OMIT};
    struct linux_timespec times[2] = {request->flags & GOFER_SET_ATIME ? request->atime : omit,
                                      request->flags & GOFER_SET_MTIME ? request->mtime : omit};
    return host_call(SYS_utimensat, AT_FDCWD, fd_path(node->fd).text, times, 0);
}

int64_t serve_setattr(struct call *call)
{
    const struct gofer_request *request = call->request;
    int64_t err = 0;
    if (request->flags & GOFER_SET_SIZE)
        err = set_size(&call->node, request->length);
    if (err == 0 && (request->flags & GOFER_SET_OWNER))
        err = set_owner(&call->node, request);
    if (err == 0 && (request->flags & GOFER_SET_MODE))
        err = set_mode(&call->node, request->mode);
    if (err == 0 && (request->flags & (GOFER_SET_ATIME | GOFER_SET_MTIME)))
        err = set_times(&call->node, request);
    report_touched(call, &call->node);
    return err;
}

int64_t serve_sync(struct call *call)
{
    const struct node *node = &call->node;
    AUTO(fd)
    int fd = S_ISDIR(node->attr.mode) ? node_open_directory(node) : node_open(node, O_RDONLY);
    if (fd < 0)
        return fd;
    return host_call(call->request->flags & GOFER_WHOLE ? SYS_syncfs : SYS_fsync, fd);
}
