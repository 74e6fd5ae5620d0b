/* Turning a name into a place in the tree. Everything here blocks.
 *
 * A walk holds the place that it has reached, so a rename by another task while it is blocked
 * leaves it somewhere real. Symbolic links are read as text and resolved here, in the guest's tree,
 * and ".." follows dentries and mounts: no filesystem ever sees "." or "..". */
#pragma once

#include "sentry/vfs/mount.h"

/* The most symbolic links that one walk follows. */
#define WALK_LINKS_MAX 40

/* These join the RESOLVE_* bits of openat2. */
enum {
    WALK_FOLLOW = 1 << 8,     /* follow a link in the last place */
    WALK_DIRECTORY = 1 << 9,  /* the result must be a directory */
    WALK_EMPTY = 1 << 10,     /* "" names the descriptor itself */
    WALK_WILL_OPEN = 1 << 11, /* the result is about to be opened for reading */
    WALK_UNCACHED = 1 << 12,  /* trust nothing in the cache that can expire */
    WALK_TIMED = 1 << 13,     /* a stub may be told the result */
};

enum component {
    COMPONENT_NAME,
    COMPONENT_DOT,
    COMPONENT_DOT_DOT,
    COMPONENT_NONE, /* the path is "/", or empty */
};

struct walk {
    struct task *task;
    const struct cred *cred; /* the task's, unless the caller sets others after walk_start */
    uint32_t flags;
    struct path at;
    struct path scope; /* the root under RESOLVE_BENEATH or RESOLVE_IN_ROOT */
    struct cache_clock clock;
    const char *rest;      /* what follows the current component, without leading slashes */
    struct buffer spliced; /* holds `rest` once a link has been followed */
    int links;
    int64_t valid_until_ns; /* of the cached answer that expires first, among those it rests on */
    bool is_missing;        /* under WALK_TIMED: a cached name says so */

    /* The current component, which is still to be looked up in `at`. */
    enum component kind;
    bool has_slash; /* a slash follows it */
    size_t length;
    char name[LINUX_NAME_MAX + 1];
};

/* Begins at the root, the working directory or `dirfd`. Borrows `name`. Whether or not it fails,
 * `walk_cleanup` must follow, as `AUTO(walk) struct walk walk;` arranges. */
MUST_CHECK int walk_start(struct walk *walk, struct task *task, int dirfd, const char *name,
                          uint32_t flags);
void walk_cleanup(struct walk *walk);

/* Goes on until the current component is the last, and checks that `at` may be searched. */
MUST_CHECK int walk_to_parent(struct walk *walk);
/* walk_start, then walk_to_parent. */
MUST_CHECK int walk_start_to_parent(struct walk *walk, struct task *task, int dirfd,
                                    const char *name);
/* The dentry of the current component, a name; positive or negative, and under any mount. */
MUST_CHECK int walk_lookup(struct walk *walk, struct dentry **out);
/* Takes the last component. Gives WALK_AGAIN if that was a link, whose target is now `rest`; else
 * `at` is the result, with fresh attributes. */
#define WALK_AGAIN 1
MUST_CHECK int walk_last(struct walk *walk);
/* Goes all the way. */
MUST_CHECK int walk_to_end(struct walk *walk);

/* The WALK_* bits for AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
static inline uint32_t walk_flags_from_at(int at_flags)
{
    return (at_flags & LINUX_AT_SYMLINK_NOFOLLOW ? 0 : WALK_FOLLOW) |
           (at_flags & LINUX_AT_EMPTY_PATH ? WALK_EMPTY : 0);
}

/* Creates the last component in `at`, with the checks of mknod(2), and moves there. `spec` needs
 * no owner. For "." and the like it gives -EEXIST. */
MUST_CHECK int walk_create(struct walk *walk, struct new_inode *spec);
/* Fills in the owner of a file that is about to be made in `dir`, and applies the umask. */
void new_inode_finish(struct task *task, const struct inode *dir, struct new_inode *spec);
