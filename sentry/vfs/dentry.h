/* The cache of names, private to the VFS.
 *
 * 1. A dentry holds its parent and its inode. The cache holds each dentry that is in it.
 * 2. A positive dentry keeps its inode for life. A name that comes to mean another file gets a new
 *    dentry, and the old one leaves the cache but keeps its name and parent for /proc.
 * 3. A directory has one dentry, which moves when the directory is found under another name.
 * 4. Parents never form a cycle.
 * 5. Names change only under their filesystem's `names_lock`, between dentry_begin_change and
 *    dentry_end_change. A lookup that overlaps a change of its directory is made again. */
#pragma once

#include "base/hash.h"
#include "sentry/vfs/inode.h"

/* Unused dentries are evicted when the cache holds more than this. */
#define DENTRY_CACHE_MAX 131072

struct dentry {
    struct hash_node node;
    struct dentry *parent; /* NULL for the root of a filesystem, and outside the tree */
    struct inode *inode;   /* NULL if the name does not exist */
    struct mount *mounts;  /* those on top of it, linked by `next_on_point` */
    int64_t valid_until_ns;
    char *name;
    unsigned refs;
    unsigned changes; /* odd while a name in this directory is being changed */
    unsigned graft_count;
    bool cached;
    bool recently_used;
    bool removed;         /* unlinked or replaced through the VFS */
    bool grafted;         /* its filesystem knows nothing of it; never evicted */
    bool is_told_missing; /* a stub may believe that */
    struct list age_link;
    struct list children, sibling_link; /* the cached ones, grafts first */
    char first_name[];
};

/* The time against which cached answers are judged: read at first need, and only once. */
struct cache_clock {
    int64_t now_ns;
};
/* A time at which everything that can expire has expired. */
#define CACHE_ALL_EXPIRED (DEADLINE_NEVER - 1)

static inline bool cache_expired(struct cache_clock *clock, int64_t valid_until_ns)
{
    if (valid_until_ns == DEADLINE_NEVER)
        return false;
    if (!clock->now_ns)
        clock->now_ns = cache_now_ns();
    return clock->now_ns >= valid_until_ns;
}

/* One that is not in the cache; it takes references of its own. `parent` and `inode` may be NULL.
 */
MUST_CHECK struct dentry *dentry_new(struct dentry *parent, const char *name, struct inode *inode);
/* The dentry from which to mount `inode`. */
MUST_CHECK struct dentry *dentry_for_root(struct inode *inode);

static inline struct dentry *dentry_get(struct dentry *dentry)
{
    dentry->refs++;
    return dentry;
}

/* Blocks, as it may drop inodes. */
void dentry_put(struct dentry *dentry);
DEFINE_AUTO(dentry, struct dentry, dentry_put)

/* Borrows the cached child, unless it has expired; else NULL. */
struct dentry *dentry_find_fresh(struct dentry *dir, const char *name, size_t length,
                                 struct cache_clock *clock);
/* Asks the filesystem for `request->name`, and gives the child, positive or negative. Blocks. */
MUST_CHECK int dentry_ask(struct task *task, struct dentry *dir, const struct lookup *request,
                          struct dentry **out);
bool dentry_is_within(const struct dentry *dentry, const struct dentry *ancestor);

/* Whether it had a name and has lost it. */
static inline bool dentry_is_unlinked(const struct dentry *dentry)
{
    return dentry->parent && !dentry->cached;
}

static inline void dentry_begin_change(struct dentry *dir)
{
    dir->changes |= 1;
}

static inline void dentry_end_change(struct dentry *dir)
{
    dir->changes += dir->changes & 1;
}

/* Makes the next use ask the filesystem, which has just contradicted the cache. */
void dentry_distrust(struct dentry *dentry);

/* These record a change that the filesystem has made. The caller holds each dentry. All block. */
void dentry_created(struct dentry *negative, struct inode *inode);
void dentry_removed(struct dentry *dentry);
/* `moved` takes the name of `target`, which takes the old name in exchange, or else is removed. */
void dentry_renamed(struct dentry *moved, struct dentry *target, bool exchange);

/* Hides whatever `name` means in `dir` behind `inode`, for good. Blocks. */
MUST_CHECK struct dentry *dentry_graft(struct dentry *dir, const char *name, struct inode *inode);
/* Empties the cache of a filesystem that is no longer mounted. Blocks. */
void dentry_forget_filesystem(const struct filesystem *fs);
