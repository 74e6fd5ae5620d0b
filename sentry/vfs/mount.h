/* The tree of mounts; there is one, shared by all tasks.
 *
 * 1. An attached mount holds its parent and the dentry that it covers, and the tree holds it.
 * 2. The mounts that the policy made are locked: a guest can neither remove nor move them, nor
 *    clear their flags, and a bind of one has the same flags locked. */
#pragma once

#include "sentry/vfs/dentry.h"
#include "sentry/vfs/vfs.h"

/* The most mounts that are attached at once. */
#define MOUNT_COUNT_MAX 4096

/* The MS_* flags that belong to one mount. */
#define MOUNT_FLAGS                                                                                \
    (LINUX_MS_RDONLY | LINUX_MS_NOSUID | LINUX_MS_NODEV | LINUX_MS_NOEXEC | LINUX_MS_NOSYMFOLLOW)

struct mount {
    unsigned refs;
    int id;
    uint32_t flags, locked_flags;
    bool locked;
    bool attached;
    bool expiring;    /* MNT_EXPIRE has marked it, and nothing has used it since */
    unsigned writers; /* regular files open for writing through it */
    struct dentry *root;
    struct path point; /* what it covers; zeroed for the first mount and for a detached one */
    struct mount *next_on_point;
    struct list link;
    char *source;
};

static inline struct mount *mount_get(struct mount *mount)
{
    mount->refs++;
    return mount;
}

/* Blocks. */
void mount_put(struct mount *mount);
DEFINE_AUTO(mount, struct mount, mount_put)

/* The one that files outside the tree are in. It has no root. */
struct mount *mount_pseudo(void);
/* The attached ones, oldest first, linked by `link`. */
const struct list *mount_list(void);
/* Makes the first mount, and gives its root. */
MUST_CHECK int mount_first(struct inode *root, uint32_t flags, struct path *out);

/* Borrows the mount directly on top of `dentry` in `mount`, or gives NULL. */
static inline struct mount *mount_on(const struct mount *mount, const struct dentry *dentry)
{
    struct mount *top = dentry->mounts;
    while (top && top->point.mount != mount)
        top = top->next_on_point;
    return top;
}

/* Borrows what is seen at `place`, through the mounts on top of it. */
static inline struct path path_uppermost(struct path place)
{
    for (struct mount *above; (above = mount_on(place.mount, place.dentry));)
        place = (struct path){above, above->root};
    return place;
}

static inline bool path_is_mount_root(const struct path *path)
{
    return path->dentry == path->mount->root;
}

static inline bool path_equal(const struct path *a, const struct path *b)
{
    return a->dentry == b->dentry && a->mount == b->mount;
}

/* Counts a regular file that is opened with `flags` in (+1) or out (-1) of its readers or writers.
 */
void path_count_opener(const struct path *path, uint32_t flags, int change);
/* 0, or -EROFS. */
MUST_CHECK int path_check_writable(const struct path *path);
/* Appends the absolute name of `path` as seen from `root`. If it is not under `root`, the name is
 * the one from the top of its tree, and the result is false. */
bool path_append_name(const struct path *path, const struct path *root, struct buffer *out);

/* What mount(2) and umount2(2) do once the caller's privilege is checked. All block. */
MUST_CHECK int mount_add(const struct path *where, struct inode *root, const char *source,
                         uint32_t flags);
MUST_CHECK int mount_bind(const struct path *where, const struct path *from, bool recursive);
MUST_CHECK int mount_move(const struct path *where, const struct path *from);
/* With MS_BIND in `flags` it changes one mount, else the filesystem too. */
MUST_CHECK int mount_change_flags(const struct path *path, uint32_t flags);
/* May drop `path`. */
MUST_CHECK int mount_remove(struct path *path, int umount_flags);
