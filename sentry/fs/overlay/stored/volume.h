/* What the parts of a stored upper layer share. store/journal.h has the format.
 *
 * 1. Each anchored node has a record, which is also its upper inode.
 * 2. A change marks a record or a name as dirty. A commit puts all that is dirty in one batch
 *    without blocking, so the journal always ends at one instant of the sandbox's life. What
 *    is made and removed between two commits never reaches it.
 * 3. A record stays dirty until a batch with its present state has been written.
 * 4. A small file's bytes are on the heap while they are dirty, and then in a journal. A file that
 *    outgrows that, or is mapped, is a blob from then on, and is written in place.
 * 5. A blob that the journal may name is removed only once the journal durably does not. Only a
 *    full disk excepts those that the guest has unlinked. */
#pragma once

#include "sentry/fs/host/client.h"
#include "sentry/fs/overlay/stored/stored.h"
#include "store/journal.h"

/* Makes a number one that no blob has. */
#define DOOMED_BY_RENAME (UINT64_C(1) << 62)

struct loaded_journal {
    struct host_fd *host;
    int64_t length;
};

struct stored_volume {
    struct filesystem fs;     /* of the upper inodes */
    uint32_t number;          /* the gofer's */
    struct layer_index index; /* its nodes only until the tree is built */
    struct hash_table records;

    struct loaded_journal *journals; /* those that count, the newest first */
    size_t journal_count;
    int64_t synced; /* of the newest */
    uint64_t live_bytes, compact_above_bytes;

    struct list dirty_records, dirty_names;
    struct hash_table names;
    struct list *last_stored_origin;
    struct buffer doomed; /* the numbers of blobs to remove, maybe with DOOMED_BY_RENAME */
    uint64_t dirty_bytes;
    uint64_t changes, synced_changes; /* counts of those that fdatasync must not leave out */
    int error;                        /* of the last commit */
    struct mutex commit_lock;
    struct timer timer;
    struct list link;
    bool is_due, is_flushing;

    /* A seal holds `seal_lock`, and waits for the changes of blobs that are under way. */
    struct mutex seal_lock;
    struct fiber *sealer;
    unsigned blob_changes;
    struct gofer_lane commit_lane, copy_lane;
};

struct stored_record {
    struct inode upper;
    struct overlay_node *node; /* not counted */
    uint64_t id;
    struct layer_origin *origin;
    const char *layer_path; /* of a root */
    struct hash_node by_id;
    struct list dirty, names;
    bool is_put;    /* in the batch that is being written, and unchanged since */
    bool is_stored; /* the journal has it, maybe in an older state */
    bool was_put;   /* the journal may have it */
    bool is_made, is_blob, has_dirty_xattrs, has_stale_maps, was_replaced;

    struct mutex lock; /* held to write or resize */
    char *bytes;       /* dirty; NULL if `journal` has them, or if there are none */
    size_t capacity;
    struct host_fd *journal;
    int64_t offset, put_at;
    struct host_fd *reader, *writer;
    struct list warm;
    struct buffer xattrs;
    uint64_t weight;        /* in `live_bytes` */
    uint64_t charged, free; /* to the disk limit, and what it had at the start without charge */
};

static inline struct stored_record *record_of(struct inode *upper)
{
    return container_of(upper, struct stored_record, upper);
}

static inline struct stored_volume *volume_of(const struct stored_record *record)
{
    return container_of(record->upper.fs, struct stored_volume, fs);
}

/* What an inode costs of the disk limit, as on tmpfs; and about what it takes of a journal. */
#define RECORD_CHARGE_BYTES 512
#define RECORD_WEIGHT_BYTES 192
#define BLOCK_BYTES 512

/* record.c */

/* The node takes it. NULL without memory. */
MUST_CHECK struct stored_record *record_new(struct overlay_node *node, uint64_t id);
struct stored_record *record_find(const struct stored_volume *volume, uint64_t id);
/* Marks it dirty, with `bytes` more to write. */
void record_touch(struct stored_record *record, size_t bytes);
/* Call when its size or extended attributes have changed. */
void record_account(struct stored_record *record);
/* The two ends of a commit. `offset` is where the batch was written. */
void records_put(struct stored_volume *volume, struct buffer *batch);
void records_stored(struct stored_volume *volume, int64_t offset);
/* The newest journal is now this index, whole. */
void records_compacted(struct stored_volume *volume, const struct layer_index *index);
extern bool records_are_made; /* by Stockade, which is building the tree */

/* upper.c */

extern const struct inode_ops upper_ops;
/* Moves its bytes to the heap, with room for `size`, to be changed or written again. */
MUST_CHECK int upper_take_bytes(struct stored_record *record, size_t size);
void upper_drop_bytes(struct stored_record *record);

/* xattr.c: as in inode_ops. */

int upper_getxattr(struct task *task, struct inode *inode, const char *name, struct buffer *out);
int upper_setxattr(struct task *task, struct inode *inode, const char *name, const void *value,
                   size_t size, int flags);
int upper_listxattr(struct task *task, struct inode *inode, struct buffer *out);

/* blob.c */

/* A reference to a descriptor, which may be for writing unless `read_only`; NULL if the blob is
 * missing, and so empty. */
MUST_CHECK int blob_get_reader(struct stored_record *record, bool read_only, struct host_fd **out);
/* Between these two, no seal can begin. The first makes the file a blob of the newest generation,
 * keeping `limit` bytes at least, and the second takes its size. The caller holds the record's
 * lock. The first blocks. */
MUST_CHECK int blob_begin_change(struct stored_record *record, int64_t limit, struct host_fd **out);
void blob_end_change(struct stored_record *record, const struct host_fd *host);
void blob_release(struct stored_record *record);
/* Closes the descriptors for writing, once no change is under way. Holds `seal_lock`. Blocks. */
void blobs_rest(struct stored_volume *volume);

/* commit.c: all but the first block. */

void volume_schedule(struct stored_volume *volume);
/* Call before adding to what is dirty: waits, or fails, if the host is not keeping up. */
MUST_CHECK int volume_throttle(struct stored_volume *volume);
MUST_CHECK int volume_commit(struct stored_volume *volume, bool durable);
MUST_CHECK int volume_seal(struct stored_volume *volume);
/* Compacts the journal, if that is due. */
void volume_tidy(struct stored_volume *volume);

/* linked.c: sets `linked_path`, once the root has its record. */
void linked_name_layer(const struct overlay_node *root);

/* restore.c: builds the nodes of the layer at `path` under `root`, which is new. Blocks. */
MUST_CHECK int layer_restore(struct task *task, struct overlay_node *root, const char *path);
/* What a loaded node takes of a compacted journal, about. */
uint64_t layer_node_weight(const struct layer_node *node);
