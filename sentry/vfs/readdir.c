/* Listing a directory: "." and "..", then its grafts, then its filesystem's own entries, whose
 * positions are moved up to make room for the grafts. */
#include <string.h>

#include "sentry/vfs/notify.h"

/* Passes on the filesystem's entries, but for those that a graft hides. */
struct graft_filter {
    struct dir_sink sink;
    struct dir_sink *out;
    struct dentry *dir;
};

static bool emit_unless_hidden(struct dir_sink *sink, const char *name, uint64_t ino, uint32_t type,
                               int64_t next_position)
{
    struct graft_filter *filter = container_of(sink, struct graft_filter, sink);
    struct cache_clock clock = {CACHE_ALL_EXPIRED};
    const struct dentry *known = dentry_find_fresh(filter->dir, name, strlen(name), &clock);
    if (known && known->grafted)
        return true;
    /* Some filesystems mark the end with the highest position. */
    if (__builtin_add_overflow(next_position, filter->dir->graft_count, &next_position))
        next_position = INT64_MAX;
    return filter->out->emit(filter->out, name, ino, type, next_position);
}

static int list_with_grafts(struct task *task, struct file *file, int64_t position,
                            struct dir_sink *sink)
{
    struct dentry *dir = file->path.dentry;
    if (position == INT64_MAX)
        return 0;
    int64_t next = DIR_FIRST_POSITION;
    list_for_each (child, &dir->children, struct dentry, sibling_link) {
        if (!child->grafted)
            break;
        if (next++ >= position &&
            !sink->emit(sink, child->name, child->inode->attr.ino, inode_type(child->inode), next))
            return 0;
    }
    struct graft_filter filter = {{emit_unless_hidden}, sink, dir};
    return file->ops->readdir(task, file, MAX(position, next) - dir->graft_count, &filter.sink);
}

int vfs_readdir(struct task *task, struct file *file, struct dir_sink *sink)
{
    if (!inode_is_directory(file->inode) || !file->ops->readdir)
        return -ENOTDIR;
    const struct dentry *dir = file->path.dentry;
    if (dir->removed)
        return -ENOENT;
    notify_path(&file->path, LINUX_IN_ACCESS);
    const struct dentry *parent = dir->parent ? dir->parent : dir;
    int64_t position = file->position;
    if (position == 0 && !sink->emit(sink, ".", dir->inode->attr.ino, LINUX_S_IFDIR, ++position))
        return 0;
    if (position == 1 &&
        !sink->emit(sink, "..", parent->inode->attr.ino, LINUX_S_IFDIR, ++position))
        return 0;
    return dir->graft_count > 0 ? list_with_grafts(task, file, position, sink)
                                : file->ops->readdir(task, file, position, sink);
}
