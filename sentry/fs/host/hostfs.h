/* What the files of the host filesystem share.
 *
 * 1. An inode knows the names by which it has been seen, and each name holds its directory. So an
 *    inode's path can always be spelled, and a rename moves all that is below it at once.
 * 2. What the gofer said is trusted for HOST_VALID_NS. The guest's own changes are applied at once.
 * 3. Nothing that frees an inode or a name blocks or asks the gofer, so an answer stays good while
 *    it is taken into the cache. */
#pragma once

#include "base/hash.h"
#include "sentry/fs/host/client.h"
#include "sentry/fs/host/host.h"

/* A change on the host must show within 50 ms. */
#define HOST_VALID_NS (45 * NS_PER_MS)

struct hostfs {
    struct filesystem fs;
    uint32_t tree;
    bool writable;
    struct host_inode *root;  /* counted: a tree lasts as long as the sandbox */
    struct hash_table inodes; /* by their host identity */
    struct gofer_lane lane;   /* for the parts that are on a slow filesystem */
    struct host_events *events;
    struct list changes; /* that are under way, by host_change.link */
};

struct host_inode {
    struct inode inode;
    struct gofer_id id;
    uint64_t birth;
    uint32_t flags; /* GOFER_ATTR_* */
    bool is_hashed;
    bool holds_slow_mount; /* so that looking at its entries may be slow */
    struct hash_node by_id;
    struct list names;  /* of host_name.link, the likeliest first; a directory has at most one */
    struct list recent; /* while in this list, the cache holds a reference */
    char *target;       /* of a symbolic link, once known */

    /* Kept in case they are needed again, while it is in the `warm` list. */
    struct list warm;
    struct host_fd *reader;
    struct host_listing *listing;
    struct host_bytes *bytes; /* read ahead, for the next open */

    struct list files;       /* open regular files, by host_file.link */
    struct host_fd *created; /* from its creation, for the open that follows */
    struct host_fd *lock_target;
    struct host_watch *watch;

    int64_t complete_until_ns; /* until then, a name that is not cached does not exist */
    unsigned misses;           /* lookups in it that needed the gofer, since it was listed */
    unsigned fruitless_walks;  /* those of them that found nothing */
    struct buffer used_names;  /* looked up in it since they were last renewed, each with its NUL */
    unsigned used_count;
    int64_t no_xattrs_until_ns;
    int64_t opened_ns;                   /* when it was last opened for reading */
    bool attr_foreseen, reader_foreseen; /* fetched ahead, and not used yet */
};

/* A name in a directory, or the knowledge that there is none. */
struct host_name {
    struct hash_node by_name;
    struct list link;         /* in its inode's names, or among the absent ones */
    struct host_inode *dir;   /* counted */
    struct host_inode *inode; /* not counted; NULL if the name does not exist */
    int64_t valid_until_ns;
    char text[];
};

/* A directory's entries at one moment: the gofer's records, and where each begins. */
struct host_listing {
    unsigned refs;
    int64_t valid_until_ns;
    struct buffer records, starts;
    size_t count;
    bool has_all_names;  /* so a name that it lacks does not exist */
    bool has_attrs;      /* in all of its records; they are cached one by one as they are wanted */
    uint32_t *by_name;   /* made at first need: open addressing, with 1 + an entry's index */
    size_t next_to_open; /* where opening ahead goes on */
    size_t next_to_stat; /* where a scan of attributes would miss next */
};

/* All of a small file at one moment. */
struct host_bytes {
    int64_t valid_until_ns;
    size_t length;
    char data[];
};

struct host_file {
    struct file file;
    struct list link;
    struct host_fd *host;     /* NULL until `bytes` will not do */
    struct host_bytes *bytes; /* only in a read-only tree */
};

extern const struct inode_ops host_inode_ops;

static inline struct host_inode *host_inode_of(struct inode *inode)
{
    return container_of(inode, struct host_inode, inode);
}

static inline struct hostfs *hostfs_of(const struct host_inode *inode)
{
    return container_of(inode->inode.fs, struct hostfs, fs);
}

static inline bool host_is_slow(const struct host_inode *inode)
{
    return inode->flags & GOFER_ATTR_SLOW;
}

/* cache.c. Inodes and names that it returns are borrowed, and good until the next block or
 * host_cache_trim. */

/* The inode with these attributes, updated or new. NULL without memory. */
struct host_inode *host_intern(struct hostfs *fs, const struct gofer_attr *attr, int64_t as_of_ns);
/* The same for a record, which also gives `dir` that name. */
MUST_CHECK int host_intern_child(struct host_inode *dir, const char *name,
                                 const struct gofer_attr *attr, int64_t as_of_ns,
                                 struct host_inode **out);
/* Updates the known inodes among an answer's records. */
void host_absorb(struct hostfs *fs, const struct gofer_answer *answer);
/* The host has freed it. The caller holds a reference. */
void host_inode_forget(struct host_inode *inode);
void host_inode_release(struct inode *base);
/* The number that guests see for a host inode. */
uint64_t host_guest_ino(const struct hostfs *fs, struct gofer_id id);
struct inode_attr host_guest_attr(const struct hostfs *fs, const struct gofer_attr *attr);

struct host_name *host_name_find(const struct host_inode *dir, const char *text);
/* Notes what a name leads to; NULL for nothing. */
MUST_CHECK int host_name_set(struct host_inode *dir, const char *text, struct host_inode *inode,
                             int64_t as_of_ns);
/* Makes the next lookup of the name, and the next listing, ask the host. */
void host_name_expire(struct host_inode *dir, const char *text);
static inline struct host_name *host_first_name(const struct host_inode *inode)
{
    return list_first(&inode->names, struct host_name, link);
}

/* Call when an inode's reader or listing has been set or used. */
void host_keep_warm(struct host_inode *inode);
/* Takes `fd` as the inode's reader, unless it has one. */
void host_keep_reader(struct host_inode *inode, int fd);
void host_cool(struct host_inode *inode);
void host_cool_all(void);
/* Brings the cache back within its limits. */
void host_cache_trim(void);

/* ask.c */

/* Sends a request about `inode`, filling in where that is, and where `other_dir` is if there is
 * one. -ESTALE if the host no longer has it there. Blocks. */
MUST_CHECK int64_t host_ask(struct host_inode *inode, struct host_inode *other_dir,
                            struct gofer_query *query, struct gofer_answer *answer);

/* lookup.c */

int host_lookup(struct task *task, struct inode *base, struct lookup *lookup);
/* Gives the inode a reader, if it has none. Blocks. */
MUST_CHECK int host_need_reader(struct host_inode *inode);
/* A current listing, as a new reference. Blocks. */
MUST_CHECK int host_list(struct host_inode *dir, struct host_listing **out);
int host_list_attrs(struct inode *base, size_t most, struct attr_sink *sink);

/* open_ahead.c */

/* Takes the file's bytes if they have been, or can now be, read ahead; else NULL. */
struct host_bytes *host_take_bytes(struct host_inode *inode);
/* Whether the inode is known to have no extended attributes. Call when they are wanted. */
bool host_lacks_xattrs(const struct host_inode *inode);

/* listing.c */

/* Replaces `dir->listing`. `flags` are those of GOFER_LIST. In a writable tree, the entries that
 * come with attributes are cached at once. Blocks. */
MUST_CHECK int host_listing_fetch(struct host_inode *dir, uint32_t flags);
/* The name's index in `dir->listing`, however old that is, or -1. */
int64_t host_listing_find(const struct host_inode *dir, const char *name);
const struct gofer_record *host_listing_at(const struct host_listing *listing, size_t index);
/* Caches what a current listing says of `name`. -EAGAIN if there is none, or it does not tell. */
MUST_CHECK int host_listing_intern(struct host_inode *dir, const char *name);
void host_listing_put(struct host_listing *listing);
MUST_CHECK int host_directory_open(struct host_inode *dir, uint32_t flags, struct file **out);

/* file.c */

int host_open(struct task *task, struct inode *base, uint32_t flags, struct file **out);
/* Some descriptor for the inode, borrowed, or NULL. */
struct host_fd *host_any_descriptor(const struct host_inode *inode);
/* ftruncate, if `file` is a host file that is open for writing; else -EBADF. Blocks. */
MUST_CHECK int host_file_truncate(struct file *file, int64_t size);
/* fsync of a directory, or syncfs. Blocks. */
MUST_CHECK int host_sync(struct host_inode *inode, bool whole_filesystem);
/* A descriptor that shares nothing with any other, or a negative errno. Blocks. */
MUST_CHECK int host_open_afresh(struct host_inode *inode, uint32_t access);

/* locks.c */

struct host_fd *host_file_lock_target(struct file *file);

/* watch.c */

void host_watch(struct inode *base, bool watched);

/* A change that the guest is making. The VFS reports it, so the host's report must be dropped. */
struct host_change {
    struct hostfs *fs;
    struct list link;
    struct host_inode *inodes[2];
    const char *names[2]; /* besides those of the inodes */
};
void host_change_cleanup(struct host_change *change);

/* Says that what the fields name is being changed, until the end of the scope. */
#define HOST_CHANGE(inode, ...)                                                                    \
    AUTO(host_change) struct host_change change_ = {.fs = hostfs_of(inode), __VA_ARGS__};          \
    list_append(&change_.fs->changes, &change_.link)
