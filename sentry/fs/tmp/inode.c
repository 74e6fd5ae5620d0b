/* tmpfs inodes and directories. Each name holds a reference to its inode. */
#include <string.h>

#include "abi/memfd.h"
#include "base/alloc.h"
#include "sentry/fs/tmp/attr.h"
#include "sentry/fs/tmp/internal.h"
#include "sentry/fs/tmp/tmpfs.h"

/* What each name, "." and ".." too, adds to a directory's size, as on Linux. */
#define DIR_ENTRY_BYTES INT64_C(20)

static struct name_table *names_of(struct inode *dir)
{
    return &tmp_inode_of(dir)->names;
}

static struct name_entry *add_name(struct inode *dir, const char *name, struct inode *inode)
{
    struct name_entry *entry = names_add(names_of(dir), name, inode);
    if (entry)
        dir->attr.size += DIR_ENTRY_BYTES;
    return entry;
}

static void remove_name(struct inode *dir, struct name_entry *entry)
{
    AUTO(inode) UNUSED struct inode *inode = TAKE(entry->inode);
    names_remove(names_of(dir), entry);
    dir->attr.size -= DIR_ENTRY_BYTES;
}

static bool has_children(struct inode *inode)
{
    return inode_is_directory(inode) && names_of(inode)->by_name.count > 0;
}

/* The charge for an inode covers its first name. */
static size_t extra_names(const struct inode *inode)
{
    return !inode_is_directory(inode) && inode->attr.nlink > 1 ? inode->attr.nlink - 1 : 0;
}

static void refund_name(const struct inode *inode)
{
    if (extra_names(inode))
        tmp_refund_metadata(inode->fs, TMP_INODE_BYTES);
}

static int tmp_lookup(UNUSED struct task *task, struct inode *dir, struct lookup *lookup)
{
    const struct name_entry *entry = names_find(names_of(dir), lookup->name);
    lookup->inode = entry ? inode_get(entry->inode) : NULL;
    return entry ? 0 : -ENOENT;
}

static int tmp_create(UNUSED struct task *task, struct inode *dir, const char *name,
                      const struct new_inode *spec, struct inode **out)
{
    AUTO(inode) struct inode *inode = NULL;
    int err = tmp_inode_new(dir->fs, spec, &inode);
    if (err < 0)
        return err;
    if (name) {
        if (!add_name(dir, name, inode))
            return -ENOSPC;
        attr_linked(dir, inode);
        inode->attr.atime = inode->attr.mtime = inode->attr.ctime;
    }
    *out = TAKE(inode);
    return 0;
}

static int tmp_link(UNUSED struct task *task, struct inode *dir, const char *name,
                    struct inode *inode)
{
    size_t cost = inode->attr.nlink ? TMP_INODE_BYTES : 0;
    int err = tmp_charge_metadata(dir->fs, cost);
    if (err < 0)
        return err;
    if (!add_name(dir, name, inode)) {
        tmp_refund_metadata(dir->fs, cost);
        return -ENOSPC;
    }
    attr_linked(dir, inode);
    return 0;
}

static int tmp_remove(UNUSED struct task *task, struct inode *dir, const char *name,
                      struct inode *victim)
{
    if (has_children(victim))
        return -ENOTEMPTY;
    refund_name(victim);
    attr_unlinked(dir, victim);
    remove_name(dir, names_find(names_of(dir), name));
    return 0;
}

static int tmp_rename(UNUSED struct task *task, struct inode *old_dir, const char *old_name,
                      struct inode *moved, struct inode *new_dir, const char *new_name,
                      struct inode *replaced, uint32_t flags)
{
    bool exchange = flags & LINUX_RENAME_EXCHANGE;
    if (replaced && !exchange && has_children(replaced))
        return -ENOTEMPTY;
    struct name_entry *from = names_find(names_of(old_dir), old_name);
    struct name_entry *to =
        replaced ? names_find(names_of(new_dir), new_name) : add_name(new_dir, new_name, NULL);
    if (!to)
        return -ENOSPC;

    if (replaced && !exchange)
        refund_name(replaced);
    attr_renamed(old_dir, moved, new_dir, replaced, exchange);
    from->inode = replaced;
    to->inode = moved;
    if (!exchange)
        remove_name(old_dir, from);
    return 0;
}

static int tmp_readlink(UNUSED struct task *task, struct inode *inode, struct buffer *target)
{
    buffer_append(target, tmp_inode_of(inode)->target, (size_t)inode->attr.size);
    attr_accessed(inode);
    return target->failed ? -ENOMEM : 0;
}

/* Only a file with a memfd ever expires. */
static int tmp_refresh(UNUSED struct task *task, struct inode *inode)
{
    if (inode_is_regular(inode) && tmp_inode_of(inode)->contents.memory)
        tmp_memory_recount(tmp_inode_of(inode));
    return 0;
}

static int tmp_setattr(UNUSED struct task *task, struct inode *inode, UNUSED struct file *file,
                       unsigned fields, const struct inode_attr *attr)
{
    if (inode_is_regular(inode)) {
        struct tmp_inode *node = tmp_inode_of(inode);
        if ((fields & ATTR_MODE) && (node->contents.seals & LINUX_F_SEAL_EXEC) &&
            ((attr->mode ^ inode->attr.mode) & 0111))
            return -EPERM;
        int err = fields & ATTR_SIZE ? tmp_resize(node, attr->size) : 0;
        if (err < 0)
            return err;
    }
    attr_apply(inode, fields, attr);
    return 0;
}

static void tmp_inode_release(struct inode *inode)
{
    struct tmp_inode *node = tmp_inode_of(inode);
    size_t charged = (1 + extra_names(inode)) * TMP_INODE_BYTES;
    if (inode_is_regular(inode)) {
        tmp_memory_free(node);
        tmp_heap_free(node);
        tmp_add_pages(node, -inode->attr.blocks / BLOCKS_PER_PAGE);
    } else if (inode_is_directory(inode)) {
        names_clear(&node->names);
    } else if (inode_type(inode) == LINUX_S_IFLNK) {
        charged += (size_t)inode->attr.size;
        mem_free(node->target);
    }
    tmp_free_xattrs(node);
    tmp_refund_metadata(inode->fs, charged);
    mem_free(node);
}

static const struct inode_ops tmp_inode_ops = {
    .lookup = tmp_lookup,
    .create = tmp_create,
    .link = tmp_link,
    .remove = tmp_remove,
    .rename = tmp_rename,
    .readlink = tmp_readlink,
    .refresh = tmp_refresh,
    .setattr = tmp_setattr,
    .open = tmp_open,
    .getxattr = tmp_getxattr,
    .setxattr = tmp_setxattr,
    .listxattr = tmp_listxattr,
    .release = tmp_inode_release,
};

int tmp_inode_new(struct filesystem *fs, const struct new_inode *spec, struct inode **out)
{
    uint32_t type = spec->mode & LINUX_S_IFMT;
    size_t target_length = type == LINUX_S_IFLNK ? strlen(spec->target) : 0;
    AUTO(mem) char *target = type == LINUX_S_IFLNK ? mem_strdup(spec->target) : NULL;
    AUTO(mem) struct tmp_inode *node = MEM_NEW(struct tmp_inode);
    if (!node || (type == LINUX_S_IFLNK && !target))
        return -ENOSPC;
    int err = tmp_charge_metadata(fs, TMP_INODE_BYTES + target_length);
    if (err < 0)
        return err;

    inode_init(&node->inode, fs, &tmp_inode_ops);
    attr_init(&node->inode, spec);
    node->inode.attr.ino = tmp_next_ino(fs);
    list_init(&node->xattrs);
    if (type == LINUX_S_IFREG) {
        list_init(&node->contents.idle_link);
        node->contents.seals = LINUX_F_SEAL_SEAL;
    } else if (type == LINUX_S_IFDIR) {
        node->inode.attr.size = 2 * DIR_ENTRY_BYTES;
    } else if (type == LINUX_S_IFLNK) {
        node->inode.attr.size = (int64_t)target_length;
        node->target = TAKE(target);
    }
    *out = &TAKE(node)->inode;
    return 0;
}

int tmpfs_new(uint32_t mode, uint32_t uid, uint32_t gid, uint64_t size, struct inode **root)
{
    struct filesystem *fs = tmp_filesystem_new(size);
    if (!fs)
        return -ENOMEM;
    struct new_inode spec = {
        .mode = LINUX_S_IFDIR | (mode & ~LINUX_S_IFMT), .uid = uid, .gid = gid};
    int err = tmp_inode_new(fs, &spec, root);
    if (err == 0)
        (*root)->attr.nlink = 2;
    filesystem_put(fs);
    return err;
}
