/* A host tree as a filesystem: attributes, and the changes that go through the gofer. */
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/prefix.h"
#include "sentry/config.h"
#include "sentry/fs/host/hostfs.h"
#include "sentry/fs/host/transfer.h"
#include "sentry/kernel/budget.h"
#include "sentry/vfs/attr.h"

/* The number of Linux's own filesystem of that name. statfs reports the host's. */
#define HOSTFS_MAGIC 0x00c0ffee

/* Sends a request whose reply describes the files that it touched, and takes that in. */
static int ask_and_absorb(struct host_inode *inode, struct host_inode *other_dir,
                          struct gofer_query *query, struct gofer_answer *answer)
{
    int err = (int)host_ask(inode, other_dir, query, answer);
    host_absorb(hostfs_of(inode), answer);
    return err == -ESTALE ? -ENOENT : err;
}

static int host_refresh(UNUSED struct task *task, struct inode *base)
{
    struct host_inode *inode = host_inode_of(base);
    int64_t valid_until_ns = cache_now_ns() + HOST_VALID_NS;
    const struct host_fd *open = host_any_descriptor(inode);
    struct stat status;
    if (open && !host_is_slow(inode) && host_read_status(open->fd, &base->attr, &status) == 0) {
        base->attr.mode = status.st_mode;
        if (sandbox_config()->keeps_owners) {
            base->attr.uid = status.st_uid;
            base->attr.gid = status.st_gid;
        }
        base->attr_valid_until_ns = valid_until_ns;
        return 0;
    }
    GOFER_ANSWER(answer);
    int err = ask_and_absorb(inode, NULL, &(struct gofer_query){.request.op = GOFER_STAT}, &answer);
    if (err != -ENOENT)
        return err;
    base->attr_valid_until_ns = valid_until_ns; /* It is gone, and stays as it was last seen. */
    return 0;
}

static int host_readlink(UNUSED struct task *task, struct inode *base, struct buffer *target)
{
    struct host_inode *inode = host_inode_of(base);
    if (!inode->target) {
        GOFER_ANSWER(answer);
        struct gofer_query query = {.request.op = GOFER_STAT};
        int err = ask_and_absorb(inode, NULL, &query, &answer);
        if (err < 0)
            return err;
        mem_free(inode->target);
        inode->target = mem_strdup(gofer_record_text((const struct gofer_record *)answer.body));
    }
    if (!inode->target)
        return -ENOMEM;
    buffer_puts(target, inode->target);
    return 0;
}

/* A file without a cached name cannot be reached, so its name is allocated while failure is still
 * harmless. Until it is settled, it is an entry that has expired. */
static int reserve_name(struct host_inode *dir, const char *name)
{
    return !name || host_name_find(dir, name) ? 0 : host_name_set(dir, name, NULL, -HOST_VALID_NS);
}

/* Notes the outcome of changing a name: after an error, all that is known is that we were wrong. */
static void settle_name(struct host_inode *dir, const char *name, struct host_inode *inode, int err,
                        const struct gofer_answer *answer)
{
    if (dir->listing)
        dir->listing->valid_until_ns = 0;
    if (err < 0 || host_name_set(dir, name, inode, answer->as_of_ns) < 0)
        host_name_expire(dir, name);
}

/* Not every host filesystem describes a file that has just lost a name, or does it right. */
static void lose_link(struct host_inode *inode, const struct gofer_answer *answer)
{
    struct inode_attr *attr = &inode->inode.attr;
    if (inode_is_directory(&inode->inode))
        attr->nlink = 0;
    else if (inode->inode.attr_valid_until_ns != answer->as_of_ns + HOST_VALID_NS && attr->nlink)
        attr->nlink--;
    if (attr->nlink == 0)
        host_inode_forget(inode);
}

static void ask_for_owner(struct gofer_request *request, uint32_t uid, uint32_t gid)
{
    request->flags |= sandbox_config()->keeps_owners ? GOFER_SET_OWNER : 0;
    request->uid = uid;
    request->gid = gid;
}

static int host_create(UNUSED struct task *task, struct inode *base, const char *name,
                       const struct new_inode *spec, struct inode **out)
{
    struct host_inode *dir = host_inode_of(base);
    int err = disk_charge_on_host(PAGE_BYTES);
    if (err < 0)
        return err;
    host_cache_trim();
    HOST_CHANGE(dir, .names = {name});
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request = {.op = GOFER_CREATE,
                                            .mode = spec->mode,
                                            .flags = spec->open_flags == -1 ? 0 : GOFER_AND_OPEN},
                                .texts = {[GOFER_NAME] = name, [GOFER_OTHER_NAME] = spec->target}};
    ask_for_owner(&query.request, spec->uid, spec->gid);
    err = reserve_name(dir, name);
    if (err == 0)
        err = ask_and_absorb(dir, NULL, &query, &answer);
    struct host_inode *made = NULL;
    if (err == 0) {
        made = host_intern(hostfs_of(dir), gofer_record_attr((const void *)answer.body),
                           answer.as_of_ns);
        err = made ? 0 : -ENOMEM;
    } else {
        disk_refund_on_host(PAGE_BYTES);
    }
    if (name)
        settle_name(dir, name, made, err, &answer);
    if (err < 0)
        return err;

    if (answer.fd_count && !made->created)
        made->created = host_fd_new(fd_take(&answer.fds[0]));
    if (inode_is_directory(&made->inode))
        made->complete_until_ns = answer.as_of_ns + HOST_VALID_NS;
    *out = inode_get(&made->inode);
    return 0;
}

static int host_link(UNUSED struct task *task, struct inode *dir_base, const char *name,
                     struct inode *base)
{
    struct host_inode *dir = host_inode_of(dir_base);
    struct host_inode *inode = host_inode_of(base);
    HOST_CHANGE(dir, .inodes = {inode}, .names = {name});
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request.op = GOFER_LINK, .texts[GOFER_OTHER_NAME] = name};
    int err = reserve_name(dir, name);
    if (err == 0)
        err = ask_and_absorb(inode, dir, &query, &answer);
    settle_name(dir, name, inode, err, &answer);
    return err;
}

static int host_remove(UNUSED struct task *task, struct inode *dir_base, const char *name,
                       struct inode *victim_base)
{
    struct host_inode *dir = host_inode_of(dir_base);
    struct host_inode *victim = host_inode_of(victim_base);
    HOST_CHANGE(dir, .inodes = {victim}, .names = {name});
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request = {.op = GOFER_REMOVE, .mode = inode_type(victim_base)},
                                .texts[GOFER_NAME] = name};
    int err = ask_and_absorb(dir, NULL, &query, &answer);
    settle_name(dir, name, NULL, err, &answer);
    if (err == 0)
        lose_link(victim, &answer);
    return err;
}

static int host_rename(UNUSED struct task *task, struct inode *old_base, const char *old_name,
                       struct inode *moved_base, struct inode *new_base, const char *new_name,
                       struct inode *replaced_base, uint32_t flags)
{
    struct host_inode *old_dir = host_inode_of(old_base);
    struct host_inode *new_dir = host_inode_of(new_base);
    struct host_inode *moved = host_inode_of(moved_base);
    struct host_inode *replaced = replaced_base ? host_inode_of(replaced_base) : NULL;
    HOST_CHANGE(old_dir, .inodes = {moved, replaced}, .names = {old_name, new_name});
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request = {.op = GOFER_RENAME, .mode = flags},
                                .texts = {[GOFER_NAME] = old_name, [GOFER_OTHER_NAME] = new_name}};
    int err = reserve_name(new_dir, new_name);
    if (err == 0)
        err = ask_and_absorb(old_dir, new_dir, &query, &answer);
    settle_name(old_dir, old_name, NULL, err, &answer);
    settle_name(new_dir, new_name, moved, err, &answer);
    if (flags & LINUX_RENAME_EXCHANGE)
        settle_name(old_dir, old_name, replaced, err, &answer);
    else if (err == 0 && replaced)
        lose_link(replaced, &answer);
    return err;
}

/* Outside a container, each file that the gofer makes is the host user's, and stays so. */
static bool keeps_owner(const struct inode *inode, unsigned fields, const struct inode_attr *attr)
{
    return (!(fields & ATTR_UID) || attr->uid == inode->attr.uid) &&
           (!(fields & ATTR_GID) || attr->gid == inode->attr.gid);
}

static int change_attr(struct inode *base, struct file *file, unsigned fields,
                       const struct inode_attr *attr)
{
    struct host_inode *inode = host_inode_of(base);
    if (!sandbox_config()->keeps_owners && !keeps_owner(base, fields, attr))
        return -EPERM;
    if (fields & ATTR_SIZE) {
        int err = host_file_truncate(file, attr->size);
        if (err != -EBADF && (err < 0 || !(fields &= ~ATTR_SIZE)))
            return err;
    }
    if (base->attr.nlink == 0 && !inode_is_regular(base)) {
        inode_assign(base, fields, attr); /* The host has freed it, so these are all there is. */
        return 0;
    }
    /* The host stamps files from a clock that lags ours, and lets any writer ask for that time. */
    const struct linux_timespec now = {.nsec = LINUX_UTIME_NOW};
    HOST_CHANGE(inode, .inodes = {inode});
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request = {.op = GOFER_SETATTR,
                                            .flags = (fields & ATTR_MODE ? GOFER_SET_MODE : 0) |
                                                     (fields & ATTR_SIZE ? GOFER_SET_SIZE : 0) |
                                                     (fields & ATTR_ATIME ? GOFER_SET_ATIME : 0) |
                                                     (fields & ATTR_MTIME ? GOFER_SET_MTIME : 0),
                                            .mode = attr->mode & ~LINUX_S_IFMT,
                                            .length = attr->size,
                                            .atime = fields & ATTR_ATIME_NOW ? now : attr->atime,
                                            .mtime = fields & ATTR_MTIME_NOW ? now : attr->mtime}};
    if (fields & (ATTR_UID | ATTR_GID))
        ask_for_owner(&query.request, fields & ATTR_UID ? attr->uid : ID_UNCHANGED,
                      fields & ATTR_GID ? attr->gid : ID_UNCHANGED);
    int err = ask_and_absorb(inode, NULL, &query, &answer);
    if (!inode->is_hashed) /* Then the answer has not found it. */
        base->attr_valid_until_ns = 0;
    return err;
}

static int host_setattr(UNUSED struct task *task, struct inode *base, struct file *file,
                        unsigned fields, const struct inode_attr *attr)
{
    int64_t growth = fields & ATTR_SIZE ? attr->size - base->attr.size : 0;
    int err = disk_charge_on_host((uint64_t)MAX(growth, 0));
    if (err < 0)
        return err;
    err = change_attr(base, file, fields, attr);
    disk_refund_on_host((uint64_t)MAX(err < 0 ? growth : -growth, 0));
    return err;
}

static bool is_served_xattr(const char *name)
{
    return has_prefix(name, GOFER_XATTR_PREFIX);
}

static int ask_for_data(struct inode *inode, enum gofer_op op, const char *name, struct buffer *out)
{
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request.op = op, .texts[GOFER_NAME] = name};
    int err = (int)host_ask(host_inode_of(inode), NULL, &query, &answer);
    if (err == 0)
        buffer_append(out, answer.body, answer.length);
    return err == -ESTALE ? -ENOENT : err;
}

static int host_getxattr(UNUSED struct task *task, struct inode *inode, const char *name,
                         struct buffer *out)
{
    return is_served_xattr(name) ? ask_for_data(inode, GOFER_GET_XATTR, name, out) : -ENODATA;
}

static int host_listxattr(UNUSED struct task *task, struct inode *base, struct buffer *out)
{
    struct host_inode *inode = host_inode_of(base);
    if (host_lacks_xattrs(inode))
        return 0;
    int64_t valid_until_ns = cache_now_ns() + HOST_VALID_NS;
    size_t before = out->length;
    int err = ask_for_data(base, GOFER_LIST_XATTR, NULL, out);
    if (err == 0 && out->length == before && !out->failed && !hostfs_of(inode)->writable)
        inode->no_xattrs_until_ns = valid_until_ns;
    return err;
}

static int host_setxattr(UNUSED struct task *task, struct inode *base, const char *name,
                         const void *value, size_t size, int flags)
{
    struct host_inode *inode = host_inode_of(base);
    HOST_CHANGE(inode, .inodes = {inode});
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request = {.op = GOFER_SET_XATTR,
                                            .flags = value ? 0 : GOFER_UNSET,
                                            .mode = (uint32_t)flags},
                                .texts[GOFER_NAME] = name,
                                .data = value,
                                .data_length = value ? size : 0};
    int err = ask_and_absorb(inode, NULL, &query, &answer);
    base->attr_valid_until_ns = 0;
    return err;
}

static void host_release(struct inode *base)
{
    if (base->attr.nlink == 0 && hostfs_of(host_inode_of(base))->writable)
        disk_refund_on_host(PAGE_BYTES + (inode_is_regular(base) ? (uint64_t)base->attr.size : 0));
    host_inode_release(base);
}

static bool host_is_settled(const struct inode *base)
{
    const struct host_inode *inode = container_of(base, struct host_inode, inode);
    return !hostfs_of(inode)->writable && !host_is_slow(inode);
}

const struct inode_ops host_inode_ops = {
    .lookup = host_lookup,
    .create = host_create,
    .link = host_link,
    .remove = host_remove,
    .rename = host_rename,
    .readlink = host_readlink,
    .refresh = host_refresh,
    .setattr = host_setattr,
    .open = host_open,
    .getxattr = host_getxattr,
    .setxattr = host_setxattr,
    .listxattr = host_listxattr,
    .watch = host_watch,
    .may_change = hostfs_may_change,
    .is_settled = host_is_settled,
    .list_attrs = host_list_attrs,
    .release = host_release,
};

int hostfs_may_change(struct inode *base, const char *name)
{
    struct host_inode *inode = host_inode_of(base);
    if (inode->flags & GOFER_ATTR_PROTECTED)
        return -EROFS;
    if (!name || !(inode->flags & GOFER_ATTR_RULED))
        return 0;
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request.op = GOFER_MAY_CHANGE, .texts[GOFER_NAME] = name};
    int err = (int)host_ask(inode, NULL, &query, &answer);
    return err == -ESTALE ? 0 : err; /* What the host has removed has no rules. */
}

static int hostfs_usage(struct filesystem *base, struct fs_usage *usage)
{
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request.op = GOFER_USAGE};
    int err = (int)host_ask(container_of(base, struct hostfs, fs)->root, NULL, &query, &answer);
    if (err < 0)
        return err;
    const struct gofer_usage *host = (const struct gofer_usage *)answer.body;
    *usage = (struct fs_usage){.magic = host->magic,
                               .blocks = host->blocks,
                               .free_blocks = host->free_blocks,
                               .files = host->files,
                               .free_files = host->free_files};
    return 0;
}

static int hostfs_sync(UNUSED struct task *task, struct filesystem *base)
{
    return host_sync(container_of(base, struct hostfs, fs)->root, true);
}

int hostfs_new(UNUSED struct task *task, uint32_t tree, bool writable, struct inode **root)
{
    GOFER_ANSWER(answer);
    int err =
        (int)gofer_ask(&(struct gofer_query){.request = {.op = GOFER_STAT, .tree = tree}}, &answer);
    struct hostfs *fs = err < 0 ? NULL : MEM_NEW(struct hostfs);
    if (!fs)
        return err < 0 ? err : -ENOMEM;
    filesystem_init(&fs->fs, "hostfs", HOSTFS_MAGIC);
    fs->fs.usage = hostfs_usage;
    fs->fs.sync = hostfs_sync;
    fs->tree = tree;
    list_init(&fs->changes);
    fs->writable = writable;
    fs->root = host_intern(fs, gofer_record_attr((const void *)answer.body), answer.as_of_ns);
    if (!fs->root)
        return -ENOMEM;
    inode_get(&fs->root->inode);
    *root = inode_get(&fs->root->inode);
    return 0;
}
