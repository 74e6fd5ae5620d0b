/* What the parts of tmpfs share.
 *
 * 1. A regular file's bytes are in `chunks`, on the sentry's heap, or in `memory`, a memfd that
 *    holds nothing else; never in both. They move to a memfd when the file is mapped, and may move
 *    back once it is no longer open.
 * 2. `attr.blocks` of a regular file is what its filesystem has been charged for it. Pages that
 *    were touched through a mapping are charged when the file is next written or looked at. */
#pragma once

#include "sentry/fs/tmp/names.h"
#include "sentry/vfs/file.h"

#define BLOCKS_PER_PAGE ((int64_t)PAGE_BYTES / 512)

struct tmp_contents {
    struct tree chunks;
    struct host_fd *memory;
    struct host_fd *read_only; /* `memory` opened again, or NULL */
    struct list idle_link;
    struct mutex change_lock; /* held to write or resize */
    unsigned opens, writable_maps;
    uint32_t seals;
};

struct tmp_inode {
    struct inode inode;
    struct list xattrs;
    size_t xattr_list_bytes;
    union {
        struct tmp_contents contents;
        struct name_table names;
        char *target;
    };
};

static inline struct tmp_inode *tmp_inode_of(struct inode *inode)
{
    return container_of(inode, struct tmp_inode, inode);
}

/* space.c: filesystems and their limits. */

MUST_CHECK struct filesystem *tmp_filesystem_new(uint64_t size);
/* The one for files outside the tree, borrowed. It counts as memory rather than as disk. */
struct filesystem *tmp_hidden_filesystem(void);
uint64_t tmp_next_ino(struct filesystem *fs);
uint64_t tmp_free_pages(const struct tmp_inode *node);
/* Changes `attr.blocks` and the charge, even past the limit. */
void tmp_add_pages(struct tmp_inode *node, int64_t pages);
/* What an inode or an extra link costs; link targets and extended attributes add their sizes. */
#define TMP_INODE_BYTES 512
MUST_CHECK int tmp_charge_metadata(struct filesystem *fs, size_t bytes);
void tmp_refund_metadata(struct filesystem *fs, size_t bytes);

/* inode.c */

MUST_CHECK int tmp_inode_new(struct filesystem *fs, const struct new_inode *spec,
                             struct inode **out);

/* xattr.c: as in inode_ops. */

int tmp_getxattr(struct task *task, struct inode *inode, const char *name, struct buffer *out);
int tmp_setxattr(struct task *task, struct inode *inode, const char *name, const void *value,
                 size_t size, int flags);
int tmp_listxattr(struct task *task, struct inode *inode, struct buffer *out);
void tmp_free_xattrs(struct tmp_inode *node);

/* file.c */

int tmp_open(struct task *task, struct inode *inode, uint32_t flags, struct file **out);
/* Obeys seals. Blocks. */
MUST_CHECK int tmp_resize(struct tmp_inode *node, int64_t size);

/* One of the two places for a file's bytes. Each keeps the charge; the caller keeps the size and
 * times, and sees that ranges end at or below INT64_MAX. */
struct tmp_store {
    /* `data` ends within the file. */
    int64_t (*read)(struct tmp_inode *node, struct guest_io *data, int64_t offset);
    /* Short, or -ENOSPC, at the limit. */
    int64_t (*write)(struct tmp_inode *node, struct guest_io *data, int64_t offset);
    /* Call before `attr.size` changes. */
    int (*resize)(struct tmp_inode *node, int64_t size);
    /* Neither changes the size. The first takes all of the range or none. */
    int (*reserve)(struct tmp_inode *node, int64_t offset, int64_t length);
    int (*punch)(struct tmp_inode *node, int64_t offset, int64_t length);
    /* The next data or hole from an offset within the file; at least the size if there is none. */
    int64_t (*find)(struct tmp_inode *node, int64_t offset, bool data);
};

/* heap.c: nothing here blocks. */

extern const struct tmp_store tmp_heap_store;
/* Whether there is room for `count` writes of `bytes` in all, wherever they fall. */
bool tmp_heap_takes(const struct tmp_inode *node, size_t count, size_t bytes);
/* Writes the chunks to a memfd of the file's size. */
MUST_CHECK int tmp_heap_export(const struct tmp_inode *node, int fd);
/* Frees the chunks and leaves the charge. */
void tmp_heap_free(struct tmp_inode *node);

/* memory.c: only reads, writes and reservations block. */

extern const struct tmp_store tmp_memory_store;
/* A reference to the file's memfd, to which its bytes move first if need be. The file is open. */
MUST_CHECK int tmp_memory_get(struct tmp_inode *node, bool writable, struct host_fd **out);
/* Asks the host how many pages the memfd has. */
void tmp_memory_recount(struct tmp_inode *node);
/* Call for a file with a memfd when it is first opened, last closed, and freed. */
void tmp_memory_busy(struct tmp_inode *node);
void tmp_memory_idle(struct tmp_inode *node);
void tmp_memory_free(struct tmp_inode *node);
