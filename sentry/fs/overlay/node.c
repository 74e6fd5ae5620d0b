/* Overlay nodes: their identity, their lifetime, and how they come to be anchored. */
#include <string.h>

#include "base/alloc.h"
#include "platform/platform.h"
#include "sentry/fs/host/host.h"
#include "sentry/fs/overlay/stored/stored.h"
#include "sentry/fs/tmp/attr.h"

/* Above a host's inode numbers in practice, yet exact as a double, which JavaScript needs. */
#define FIRST_UPPER_INO (UINT64_C(1) << 48)

struct overlay_node *node_new(struct overlay *overlay)
{
    struct overlay_node *node = MEM_NEW(struct overlay_node);
    if (node) {
        inode_init(&node->inode, &overlay->fs, &overlay_inode_ops);
        list_init(&node->lower_listener.link);
    }
    return node;
}

static void leave_by_lower(struct overlay_node *node)
{
    if (node->in_by_lower)
        hash_remove(&overlay_of(node)->by_lower, &node->by_lower);
    node->in_by_lower = false;
}

/* Drops a reference to a directory without recursing through its ancestors. */
static void put_ancestors(struct overlay_node *node)
{
    while (node) {
        struct overlay_node *parent = NULL;
        if (node->inode.refs == 1) {
            leave_by_lower(node);
            parent = TAKE(node->parent);
        }
        inode_put(&node->inode);
        node = parent;
    }
}

static bool is_at_or_above(const struct overlay_node *node, const struct overlay_node *dir)
{
    while (dir && dir != node)
        dir = dir->parent;
    return dir;
}

bool node_found_at(struct overlay_node *node, struct overlay_node *parent, const char *name)
{
    if (node->anchored || (node->parent == parent && strcmp(node->name, name) == 0))
        return true;
    if (node->inode.refs > 1 && is_at_or_above(node, parent))
        return true;
    char *copy = mem_strdup(name);
    if (!copy)
        return false;
    struct overlay_node *old_parent = node->parent;
    mem_free(node->name);
    node->name = copy;
    node->parent = node_of(inode_get(&parent->inode));
    put_ancestors(old_parent);
    return true;
}

static struct overlay_node *get_or_add(struct overlay *overlay, struct inode *lower)
{
    uint64_t hash = hash_u64((uintptr_t)lower);
    hash_for_each_match (known, &overlay->by_lower, hash, struct overlay_node, by_lower) {
        if (known->lower == lower)
            return node_of(inode_get(&known->inode));
    }
    struct overlay_node *node = node_new(overlay);
    if (node) {
        node->lower = inode_get(lower);
        node->in_by_lower = true;
        hash_insert(&overlay->by_lower, &node->by_lower, hash);
    }
    return node;
}

struct overlay_node *node_for_lower(struct overlay *overlay, struct inode *lower,
                                    struct overlay_node *parent, const char *name)
{
    struct overlay_node *node = get_or_add(overlay, lower);
    if (!node)
        return NULL;
    node_follow(node);
    if (!parent) {
        node->anchored = true;
        leave_by_lower(node);
    } else if (!node_found_at(node, parent, name)) {
        inode_put(&node->inode);
        return NULL;
    }
    return node;
}

int node_make_upper(struct task *task, struct overlay_node *node, const struct new_inode *spec,
                    struct inode **out)
{
    struct inode *store = overlay_of(node)->store;
    return store ? store->ops->create(task, store, NULL, spec, out)
                 : stored_make_upper(node, spec, out);
}

int node_give_upper(struct task *task, struct overlay_node *node, const struct new_inode *spec)
{
    attr_init(&node->inode, spec);
    node->own_data = node->own_attr = node->anchored = true;
    int err = node_make_upper(task, node, spec, &node->upper);
    if (err < 0)
        return err;
    node->inode.attr.ino = FIRST_UPPER_INO + node->upper->attr.ino;
    node_follow(node);
    return 0;
}

int node_create(struct task *task, struct overlay *overlay, const struct new_inode *spec,
                struct overlay_node **out)
{
    struct overlay_node *node = node_new(overlay);
    int err = node ? node_give_upper(task, node, spec) : -ENOSPC;
    if (err == 0)
        *out = node;
    else if (node)
        inode_put(&node->inode);
    return err;
}

void node_follow(struct overlay_node *node)
{
    const struct inode *source = node_source(node);
    struct inode_attr *attr = &node->inode.attr;
    node->inode.attr_valid_until_ns = source->attr_valid_until_ns;
    attr->size = source->attr.size;
    attr->blocks = source->attr.blocks;
    if (node->own_data)
        return;

    if (!node->own_attr) {
        *attr = source->attr;
    } else if (memcmp(&node->lower_mtime, &source->attr.mtime, sizeof(node->lower_mtime)) != 0) {
        /* The host has changed contents that still show through. */
        attr->mtime = source->attr.mtime;
        attr->ctime = source->attr.ctime;
    }
    node->lower_mtime = source->attr.mtime;
}

int node_may_change(const struct overlay_node *node, const char *name)
{
    return node->lower ? hostfs_may_change(node->lower, name) : 0;
}

/* Enters the node and its ancestors in their directories. Doing it again is harmless. */
static int enter_names(struct overlay_node *node)
{
    for (; node->parent; node = node->parent) {
        if (names_find(&node->parent->names, node->name))
            continue;
        struct name_entry *entry = names_add(&node->parent->names, node->name, &node->inode);
        if (!entry)
            return -ENOSPC;
        entry->flags = ENTRY_COVERS_LOWER;
    }
    return 0;
}

void node_pin(struct overlay_node *node)
{
    if (!node->in_by_lower)
        hash_insert(&overlay_of(node)->by_lower, &node->by_lower, hash_u64((uintptr_t)node->lower));
    node->in_by_lower = node->pinned = true;
    inode_get(&node->inode);
}

/* Returns the reference that the node had to its directory. */
static struct overlay_node *settle(struct overlay_node *node)
{
    node->anchored = true;
    mem_free(TAKE(node->name));
    if (!inode_is_directory(&node->inode) && node->inode.attr.nlink > 1)
        node_pin(node);
    else
        leave_by_lower(node);
    return TAKE(node->parent);
}

int node_own_attr(struct overlay_node *node)
{
    int err = stored_anchor(node);
    if (err == 0)
        err = enter_names(node);
    if (err < 0)
        return err;
    if (!node->own_attr) {
        platform_paths_changed(); /* It is no longer settled. */
        stored_note_node(node);
    }
    node->own_attr = true;
    for (struct overlay_node *dir = node->anchored ? NULL : settle(node), *next; dir; dir = next) {
        next = dir->anchored ? NULL : settle(dir);
        inode_put(&dir->inode);
    }
    return 0;
}

void node_unlinked(struct overlay_node *node)
{
    if (node->inode.attr.nlink == 0 || !node->pinned)
        stored_let_go(node);
    if (node->inode.attr.nlink > 0)
        return;
    leave_by_lower(node);
    if (node->pinned) {
        node->pinned = false;
        inode_put(&node->inode);
    }
}

void node_release(struct inode *inode)
{
    struct overlay_node *node = node_of(inode);
    leave_by_lower(node);
    stored_release(node);
    names_clear(&node->names);
    if (node->upper)
        inode_put(node->upper);
    if (node->lower)
        inode_put(node->lower);
    put_ancestors(node->parent);
    mem_free(node->name);
    mem_free(node);
}
