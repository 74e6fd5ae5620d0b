/* The names of a directory that lives in memory. A zeroed table is empty.
 *
 * Each entry keeps the position that it was added at, and positions are never used twice, so a
 * listing that is read in pieces gives each surviving name once. */
#pragma once

#include "base/hash.h"
#include "base/tree.h"
#include "sentry/vfs/inode.h"

struct name_entry {
    struct hash_node by_name;
    struct tree_node by_position;
    int64_t position;
    struct inode *inode; /* a reference; NULL hides the name, and is not listed */
    uint8_t flags;       /* for the table's user */
    char name[];
};

struct name_table {
    struct hash_table by_name;
    struct tree by_position;
    int64_t next_position;
};

struct name_entry *names_find(const struct name_table *table, const char *name);
/* Adds a name that is not there, and takes a reference to `inode`. NULL without memory. */
MUST_CHECK struct name_entry *names_add(struct name_table *table, const char *name,
                                        struct inode *inode);
/* Frees the entry. The caller has taken its inode. */
void names_remove(struct name_table *table, struct name_entry *entry);
/* Drops every entry, using little stack however deep the tree below is. Blocks. */
void names_clear(struct name_table *table);

/* The first entry at or after `position`, and the one after `entry`; NULL at the end. */
struct name_entry *names_from(const struct name_table *table, int64_t position);
struct name_entry *names_next(const struct name_entry *entry);
/* Lists the entries below position `end`. The sink sees position 0 as `base`, as `from` does. */
void names_list(const struct name_table *table, int64_t base, int64_t from, int64_t end,
                struct dir_sink *sink);
