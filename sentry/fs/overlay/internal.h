/* What the parts of the overlay share.
 *
 * The upper layer has two parts. The index is the tree of nodes and their `names`, with the
 * attributes of whatever has changed. The store is another filesystem, a tmpfs or a volume (see
 * stored/), of which only unnamed inodes are used, through inode_ops and file_ops; they hold data,
 * link targets and extended attributes. So renaming a directory or linking a file touches the index
 * alone, except as detach.c says.
 *
 * 1. A name in a directory's `names` decides; any other is looked up in `lower`.
 * 2. A node that only mirrors its lower inode is found through `by_lower`, and lives as long as the
 *    VFS holds it. It remembers where it was found.
 * 3. Before its first change a node is anchored: it and its ancestors enter their parents' `names`.
 *    From then on nothing that the host does to those names affects it.
 * 4. An anchored file whose lower inode has several links stays in `by_lower`, and alive, until its
 *    last link goes, as its other names still lead there. */
#pragma once

#include "sentry/fs/tmp/names.h"
#include "sentry/vfs/inotify.h"

/* Flags of a name_entry. */
enum {
    ENTRY_COVERS_LOWER = 1 << 0, /* the lower directory has had this name */
    ENTRY_CHANGED = 1 << 1,      /* the guest made, removed or replaced it */
};

struct overlay {
    struct filesystem fs;
    /* It has one of these two: a tmpfs directory that makes unnamed inodes, or a place on disk. */
    struct inode *store;
    struct stored_volume *volume;
    struct filesystem *upper_fs;
    bool copies_moves; /* see detach.c */
    bool is_touched;   /* with a volume: by this run's guests */
    struct hash_table by_lower;
    struct overlay_node *linked; /* see stored/linked.c; NULL until needed */
    char linked_path[32];
};

struct overlay_node {
    struct inode inode;
    struct inode *lower; /* NULL if the guest made it */
    struct inode *upper; /* NULL until needed; it has the extended attributes if it exists */
    bool own_data;       /* `upper` has the data or link target too, or `names` all names */
    bool own_attr;       /* `attr` no longer follows `lower` */
    bool changed;        /* otherwise than by a change of names */
    bool anchored, in_by_lower, pinned;
    struct linux_timespec lower_mtime; /* as last seen */
    struct hash_node by_lower;
    struct stored_record *record; /* with a volume, once it is anchored */

    /* Until it is anchored: a reference to its directory, and its name there. */
    struct overlay_node *parent;
    char *name;

    struct name_table names;

    /* All open files of a regular file share one file of the layer that has its data. */
    struct file *backing;
    unsigned opens;
    struct mutex copy_lock;

    struct inode_listener lower_listener;
    /* Private to overlay_changed. */
    struct overlay_node *next_visit;
    const char *visit_name;
};

static inline struct overlay_node *node_of(struct inode *inode)
{
    return container_of(inode, struct overlay_node, inode);
}

static inline struct overlay *overlay_of(const struct overlay_node *node)
{
    return container_of(node->inode.fs, struct overlay, fs);
}

/* The inode that has its data. */
static inline struct inode *node_source(const struct overlay_node *node)
{
    return node->own_data ? node->upper : node->lower;
}

/* Whether `err` came from a lower file that the host keeps shut but that has nothing to copy, as
 * with a package manager's lock files, which a guest root expects to open. */
static inline bool node_is_shut_but_empty(const struct overlay_node *node, int err)
{
    return err == -EACCES && node->lower && node->lower->attr.size == 0;
}

/* overlay.c: the root of an overlay on a volume, which has no record yet. `lower` may be NULL. */
MUST_CHECK struct overlay_node *
overlay_new_stored(struct stored_volume *volume, struct filesystem *upper_fs, struct inode *lower);

/* node.c */

/* One with nothing in it. NULL without memory. */
MUST_CHECK struct overlay_node *node_new(struct overlay *overlay);
/* An upper inode for the node, which does not take it yet. Blocks. */
MUST_CHECK int node_make_upper(struct task *task, struct overlay_node *node,
                               const struct new_inode *spec, struct inode **out);
/* Makes a new node a file of the guest's own. Blocks. */
MUST_CHECK int node_give_upper(struct task *task, struct overlay_node *node,
                               const struct new_inode *spec);
/* Lets the other names of its lower inode find an anchored node. */
void node_pin(struct overlay_node *node);
/* A reference to the node for `lower`, which was just found as `name` in `parent`. */
MUST_CHECK struct overlay_node *node_for_lower(struct overlay *overlay, struct inode *lower,
                                               struct overlay_node *parent, const char *name);
/* Notes the name that it would be anchored at, which differs after a rename on the host or through
 * another hard link. False without memory. Blocks. */
MUST_CHECK bool node_found_at(struct overlay_node *node, struct overlay_node *parent,
                              const char *name);
/* A node with no name and no lower inode. Blocks. */
MUST_CHECK int node_create(struct task *task, struct overlay *overlay, const struct new_inode *spec,
                           struct overlay_node **out);
/* Takes over the attributes that the node does not keep itself. */
void node_follow(struct overlay_node *node);
/* Asks the policy, as hostfs_may_change does. Blocks. */
MUST_CHECK int node_may_change(const struct overlay_node *node, const char *name);
/* Anchors it and gives it attributes of its own. Blocks. */
MUST_CHECK int node_own_attr(struct overlay_node *node);
/* Call when the node has lost a name; the caller holds it. */
void node_unlinked(struct overlay_node *node);
void node_release(struct inode *inode);

/* inode.c */

extern const struct inode_ops overlay_inode_ops;

/* copy_up.c: these anchor the node too, and block. */

MUST_CHECK int copy_up_xattrs(struct task *task, struct overlay_node *node);
/* Copies the first `limit` bytes at most, and redirects open files and shared mappings. */
MUST_CHECK int copy_up_data(struct task *task, struct overlay_node *node, int64_t limit);

/* detach.c: call before an anchored node is moved or linked. Blocks. */
MUST_CHECK int overlay_detach(struct task *task, struct overlay_node *node);

/* file.c */

int overlay_open_file(struct task *task, struct overlay_node *node, uint32_t flags,
                      struct file **out);
/* file_ops.sync for what has no data of its own. */
int overlay_sync_names(struct task *task, struct file *file, bool data_only);
/* Opens an inode of either layer for the overlay's own use. Blocks. */
MUST_CHECK int layer_open(struct task *task, struct inode *inode, bool writable, struct file **out);

/* listing.c */

int overlay_open_dir(struct overlay_node *dir, uint32_t flags, struct file **out);
/* Lists it from the start. Blocks. */
MUST_CHECK int overlay_list(struct task *task, struct overlay_node *dir, struct dir_sink *sink);
/* 0 or -ENOTEMPTY. Blocks. */
MUST_CHECK int overlay_check_empty(struct task *task, struct overlay_node *dir);

/* names.c */

/* Readies `name` in `dir` for a change, and what it leads to, which is `child` or nothing. Blocks.
 */
MUST_CHECK int overlay_prepare(struct task *task, struct inode *dir, const char *name,
                               struct inode *child);
/* As in inode_ops: */
int overlay_lookup(struct task *task, struct inode *dir, struct lookup *lookup);
int overlay_create(struct task *task, struct inode *dir, const char *name,
                   const struct new_inode *spec, struct inode **out);
int overlay_link(struct task *task, struct inode *dir, const char *name, struct inode *inode);
int overlay_remove(struct task *task, struct inode *dir, const char *name, struct inode *victim);
int overlay_rename(struct task *task, struct inode *old_dir, const char *old_name,
                   struct inode *moved, struct inode *new_dir, const char *new_name,
                   struct inode *replaced, uint32_t flags);
