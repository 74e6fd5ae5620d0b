/* Turns a loaded layer back into overlay nodes, over the host tree as it is today. A file that took
 * its data from the host is left out if the host has lost it; a directory keeps the guest's part.
 */
#include <string.h>

#include "sentry/fs/overlay/stored/volume.h"
#include "sentry/kernel/budget.h"

uint64_t layer_node_weight(const struct layer_node *node)
{
    return RECORD_WEIGHT_BYTES + node->data.length + node->xattrs.length;
}

/* Replaces `*inode` with its child, or with NULL if the host shows none. */
static int step_down(struct task *task, struct inode **inode, const char *name)
{
    AUTO(inode) struct inode *dir = TAKE(*inode);
    if (!dir || !inode_is_directory(dir))
        return 0;
    struct lookup lookup = {.name = name, .rest = "", .valid_until_ns = DEADLINE_NEVER};
    int err = dir->ops->lookup(task, dir, &lookup);
    *inode = lookup.inode;
    return err == -ENOENT || err == -EACCES || err == -ESTALE || err == -ENAMETOOLONG ? 0 : err;
}

static int find_lower(struct task *task, const struct overlay_node *root,
                      const struct overlay_node *dir, const struct layer_origin *origin,
                      struct inode **out)
{
    if (origin->parent && origin->parent == dir->record->origin) {
        *out = dir->lower ? inode_get(dir->lower) : NULL;
        return step_down(task, out, origin->name);
    }
    AUTO(buffer) struct buffer path = {0};
    layer_origin_path(origin, &path);
    if (path.failed || !root->lower || !origin->parent)
        return path.failed ? -ENOMEM : 0;
    *out = inode_get(root->lower);
    int err = 0;
    for (char *rest = path.data; err == 0 && rest;)
        err = step_down(task, out, strsep(&rest, "/"));
    return err;
}

static void restore_upper(struct stored_record *record, struct layer_node *stored)
{
    struct stored_volume *volume = volume_of(record);
    struct inode_attr *attr = &record->upper.attr;
    record->node->upper = inode_get(&record->upper);
    record->xattrs = stored->xattrs;
    stored->xattrs = (struct buffer){0};
    record->is_blob = stored->attr.flags & LAYER_BLOB;
    if (record->is_blob) {
        attr->size = stored->attr.size;
        attr->blocks = MIN(stored->attr.blocks, INT32_MAX);
        record->upper.attr_valid_until_ns = 0;
    } else if (inode_is_directory(&record->node->inode)) {
        attr->size = PAGE_BYTES;
    } else if (record->node->own_data && stored->data.length > 0) {
        attr->size = stored->data.length;
        record->journal = host_fd_get(volume->journals[stored->data.journal].host);
        record->offset = stored->data.offset;
    }
    record_account(record);
    /* The default limit is on what one run adds. */
    if (!(sandbox_config()->limit_flags & LIMIT_DISK_ASKED)) {
        record->free = record->charged;
        record_account(record);
    }
}

static int restore_node(struct overlay_node *node, struct layer_node *stored)
{
    struct stored_record *record = record_new(node, stored->id);
    if (!record)
        return -ENOMEM;
    const struct layer_attr *from = &stored->attr;
    node->inode.attr = (struct inode_attr){from->ino,   from->mode,  from->nlink, from->uid,
                                           from->gid,   from->rdev,  from->size,  from->blocks,
                                           from->atime, from->mtime, from->ctime};
    node->own_data =
        !node->lower || (!inode_is_directory(&node->inode) && (from->flags & LAYER_OWN_DATA));
    node->own_attr = node->own_data || (from->flags & LAYER_OWN_ATTR);
    node->changed = from->flags & LAYER_CHANGED;
    node->anchored = true;
    if (stored->origin)
        node->lower_mtime = stored->origin->stamp.mtime;
    record->origin = stored->origin;
    record->weight = layer_node_weight(stored);
    record->is_stored = record->was_put = true;
    record->is_made = from->flags & LAYER_MADE;
    if (node->own_data || (from->flags & LAYER_OWN_XATTRS))
        restore_upper(record, stored);
    node_follow(node);
    stored->user = node;
    return 0;
}

/* A file with its own data needs its lower inode only to be found by the host's other names for it.
 */
static int find_needed_lower(struct task *task, const struct overlay_node *root,
                             const struct overlay_node *dir, const struct layer_node *stored,
                             struct inode **out)
{
    uint32_t type = stored->attr.mode & LINUX_S_IFMT;
    bool has_data = type != LINUX_S_IFDIR && (stored->attr.flags & LAYER_OWN_DATA);
    if (!stored->origin || (has_data && stored->origin->stamp.nlink <= 1))
        return 0;
    AUTO(inode) struct inode *lower = NULL;
    int err = find_lower(task, root, dir, stored->origin, &lower);
    if (lower && inode_type(lower) == type &&
        (!has_data || lower->attr.ino == stored->origin->stamp.ino))
        *out = TAKE(lower);
    return err;
}

/* Gives a reference, or NULL if it is left out. */
static int restore_child(struct task *task, const struct overlay_node *root,
                         const struct overlay_node *dir, struct layer_node *stored,
                         struct inode **out)
{
    struct overlay_node *node = stored->user;
    bool is_dir = (stored->attr.mode & LINUX_S_IFMT) == LINUX_S_IFDIR;
    if (node && overlay_of(node) == overlay_of(root))
        *out = inode_get(&node->inode);
    /* What Stockade made is made afresh, if this run has it at all. */
    if (node || (!is_dir && (stored->attr.flags & LAYER_MADE)))
        return 0;

    AUTO(inode) struct inode *lower = NULL;
    int err = find_needed_lower(task, root, dir, stored, &lower);
    if (err < 0 || (!lower && !is_dir && !(stored->attr.flags & LAYER_OWN_DATA)))
        return err;
    node = node_new(overlay_of(root));
    if (!node)
        return -ENOMEM;
    *out = &node->inode;
    node->lower = TAKE(lower);
    err = restore_node(node, stored);
    if (err == 0 && node->lower && !is_dir && node->lower->attr.nlink > 1)
        node_pin(node);
    return err;
}

static int restore_entries(struct task *task, const struct overlay_node *root,
                           const struct layer_node *stored)
{
    struct overlay_node *dir = stored->user;
    list_for_each (entry, &stored->entries, struct layer_entry, link) {
        AUTO(inode) struct inode *child = NULL;
        int err = entry->node ? restore_child(task, root, dir, entry->node, &child) : 0;
        if (err < 0)
            return err;
        if (entry->node && !child)
            continue;
        struct name_entry *added = names_add(&dir->names, entry->name, child);
        if (!added)
            return -ENOMEM;
        added->flags = (uint8_t)entry->flags;
    }
    return 0;
}

static int restore_linked(const struct overlay_node *root)
{
    struct overlay *overlay = overlay_of(root);
    linked_name_layer(root);
    const struct layer *layer = layer_find(&overlay->volume->index, overlay->linked_path);
    if (!layer || layer->root->user || (layer->root->attr.mode & LINUX_S_IFMT) != LINUX_S_IFDIR)
        return 0;
    overlay->linked = node_new(overlay);
    int err = overlay->linked ? restore_node(overlay->linked, layer->root) : -ENOMEM;
    if (err == 0)
        overlay->linked->record->layer_path = overlay->linked_path;
    return err;
}

int layer_restore(struct task *task, struct overlay_node *root, const char *path)
{
    const struct layer_index *index = &overlay_of(root)->volume->index;
    const struct layer *layer = layer_find(index, path);
    if (!layer || layer->root->user ||
        (layer->root->attr.mode & LINUX_S_IFMT) != inode_type(&root->inode))
        return -ENOENT;
    int err = restore_node(root, layer->root);
    if (err == 0)
        err = restore_linked(root);
    list_for_each (stored, &index->nodes, struct layer_node, link) {
        if (err == 0 && stored->user && overlay_of(stored->user) == overlay_of(root))
            err = restore_entries(task, root, stored);
    }
    return err;
}
