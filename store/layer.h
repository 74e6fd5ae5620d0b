/* The index of a volume: for each tree of a sandbox, a layer of changes over a lower host tree.
 *
 * To find what a guest sees at a path, start at the layer's root and, for each name:
 * 1. If the directory has an entry for it, that decides. An entry without a node is a removal.
 * 2. Otherwise the name is looked up on the host, in the directory's `origin`. A directory without
 *    an origin was made by the guest, and shows nothing of the host.
 * A node whose origin is not at its own path has been renamed. Entries that share a node are hard
 * links. A node with neither LAYER_OWN_ATTR nor LAYER_OWN_DATA only leads to changes below it.
 *
 * The origins form a second tree: each lower file that the guest has changed, moved, replaced or
 * removed, and its ancestors, as it was when first touched. They stay when the nodes go, so every
 * file that was in a removed directory has one.
 *
 * A hostile sentry may have written any of it. A loaded index has only plain names (not empty, "."
 * or "..", without a slash, at most 255 bytes), each directory has one name, and neither tree has a
 * cycle. Their depth is not limited, and modes, owners, times and link targets are anything. */
#pragma once

#include "abi/time.h"
#include "base/buffer.h"
#include "base/hash.h"
#include "base/list.h"

#define LAYER_INLINE_MAX (16 * KIB) /* a longer file, or one that was mapped, is a blob */
#define LAYER_XATTRS_MAX (16 * MIB) /* of one node, together */
#define LAYER_ITEMS_MAX (1U << 24)  /* nodes, entries and origins together */
#define LAYER_ID_MAX (UINT64_C(1) << 47)

/* What a lower file was. `ino` is the host's, unless the file is on a mount inside its tree. */
struct layer_stamp {
    uint64_t ino;
    int64_t size;
    struct linux_timespec mtime, ctime;
    uint32_t mode, nlink;
};

struct layer_origin {
    uint64_t id;
    struct layer_origin *parent; /* NULL for a tree's root, whose name is "" */
    struct layer_stamp stamp;
    struct hash_node by_id, by_name;
    struct list link;
    char name[];
};

enum layer_node_flag {
    LAYER_OWN_ATTR = 1 << 0,   /* `attr` counts; otherwise the origin's present attributes do */
    LAYER_OWN_DATA = 1 << 1,   /* it has its own bytes or link target, rather than the origin's */
    LAYER_OWN_XATTRS = 1 << 2, /* likewise */
    LAYER_BLOB = 1 << 3,       /* its bytes are in the blob `id`, whose length beats `attr.size` */
    LAYER_CHANGED = 1 << 4,    /* otherwise than by a change of names */
    LAYER_MADE = 1 << 5,       /* by Stockade, as /etc/hosts is, and not touched by the guest */
};

struct layer_attr {
    uint64_t ino;
    int64_t size, blocks;
    struct linux_timespec atime, mtime, ctime;
    uint32_t mode, nlink, uid, gid, rdev, flags; /* the last are layer_node_flag bits */
};

/* Bytes in one of the journals that the index was loaded from. */
struct layer_extent {
    int64_t offset;
    uint32_t journal, length;
};

struct layer_node {
    uint64_t id;
    struct layer_attr attr;
    struct layer_origin *origin; /* NULL if the guest made it */
    struct layer_extent data;    /* with LAYER_OWN_DATA but not LAYER_BLOB */
    struct buffer xattrs;        /* for layer_next_xattr */
    struct list entries;         /* of a directory, by layer_entry.link */
    uint32_t names;              /* entries that lead to it */
    void *user;                  /* for the index's user; starts as NULL */
    struct hash_node by_id;
    struct list link;
};

enum layer_entry_flag {
    LAYER_COVERS_LOWER = 1 << 0, /* the directory's origin has had this name */
    LAYER_NAME_CHANGED = 1 << 1, /* the guest made, removed or replaced it */
};

struct layer_entry {
    struct layer_node *dir, *node;
    uint32_t flags;
    struct hash_node by_name;
    struct list link;
    char name[];
};

struct layer {
    struct layer_node *root; /* a directory, or a regular file that is shown by itself */
    struct list link;
    char path[]; /* where the guest has it */
};

struct layer_index {
    struct list layers;
    struct list nodes;   /* once loaded: those that can be reached, each after its directory */
    struct list origins; /* each after its parent */
    struct hash_table nodes_by_id, entries_by_name, origins_by_id, origins_by_name;
    uint64_t last_id; /* of nodes and origins */
};

void layer_index_init(struct layer_index *index);
void layer_index_cleanup(struct layer_index *index);
/* Frees the layers, nodes and entries, and keeps the origins. */
void layer_index_drop_nodes(struct layer_index *index);

/* Each gives NULL if there is none. */
struct layer *layer_find(const struct layer_index *index, const char *path);
struct layer_node *layer_find_node(const struct layer_index *index, uint64_t id);
struct layer_entry *layer_find_entry(const struct layer_index *index, const struct layer_node *dir,
                                     const char *name);
struct layer_origin *layer_find_origin(const struct layer_index *index,
                                       const struct layer_origin *parent, const char *name);

/* Adds an origin that is not there. NULL without memory. */
MUST_CHECK struct layer_origin *layer_add_origin(struct layer_index *index, uint64_t id,
                                                 struct layer_origin *parent, const char *name,
                                                 const struct layer_stamp *stamp);
/* Appends its path below the lower tree's root, which is "". */
void layer_origin_path(const struct layer_origin *origin, struct buffer *out);

struct layer_xattr {
    const char *name, *value;
    uint32_t size;
};
void layer_append_xattr(struct buffer *xattrs, const struct layer_xattr *xattr);
/* Takes the one at `*at`, which starts as 0, and moves on. False at the end, or if it is cut. */
bool layer_next_xattr(const struct buffer *xattrs, size_t *at, struct layer_xattr *out);
