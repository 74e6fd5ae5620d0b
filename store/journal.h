/* An index on disk. A journal is a series of batches, each of which counts wholly or not at all,
 * and a batch is a series of records. docs/storage.md gives the bytes. */
#pragma once

#include "store/layer.h"

#define JOURNAL_MAGIC 0x4a4b5453U /* "STKJ" */
#define JOURNAL_VERSION 1
#define JOURNAL_BATCH_MAX GIB

enum journal_batch_flag {
    JOURNAL_WHOLE = 1 << 0, /* in a journal's first batch: earlier journals do not count */
};

struct journal_batch {
    uint32_t magic;
    uint16_t version, flags;
    uint64_t length;   /* of the records that follow */
    int64_t synced;    /* how much of the journal was durable before this was written */
    uint64_t checksum; /* see journal_checksum */
};

enum journal_record_kind {
    JOURNAL_ORIGIN = 1, /* `other` is the parent; a layer_stamp and the name follow */
    JOURNAL_NODE,       /* `other` is the origin; a layer_attr follows */
    JOURNAL_DATA,       /* the node's bytes or link target follow */
    JOURNAL_XATTRS,     /* all of the node's extended attributes follow */
    JOURNAL_ENTRY,      /* `id` is the directory and `other` the node, or 0; the name follows */
    JOURNAL_NO_ENTRY,   /* the same, for an entry that has gone */
    JOURNAL_LAYER,      /* `id` is the root; the path follows */
};

/* What follows it is padded to a multiple of 8 bytes. */
struct journal_record {
    uint16_t kind, flags; /* the flags are an entry's */
    uint32_t length;      /* of what follows, without the padding */
    uint64_t id, other;
};

struct journal {
    int fd;
    bool is_complete; /* it is known to end at `length`, so that any flaw is damage */
    int64_t length;   /* after loading: where the last whole batch ends */
};

/* Reading. The errors are -EUCLEAN for damage, -EPROTONOSUPPORT for a newer version, -E2BIG past
 * LAYER_ITEMS_MAX, and the host's. */

/* Whether the journals before this one do not count. */
bool journal_is_whole(int fd);
/* Loads an empty index from journals, of which the newest is first. */
MUST_CHECK int journal_load(struct layer_index *index, struct journal *journals, size_t count);
/* Its steps: the records of one batch, which lie at `place`; then the check of the whole. */
MUST_CHECK int journal_apply(struct layer_index *index, const void *records,
                             struct layer_extent place);
MUST_CHECK int journal_finish(struct layer_index *index);
/* Reads exactly `length` bytes. */
MUST_CHECK int journal_read(int fd, void *bytes, size_t length, int64_t offset);
const char *journal_error_text(int error);

/* Writing. A batch is built in a buffer, which starts empty. */

/* Returns where in the batch the record's bytes are. */
size_t journal_put(struct buffer *batch, struct journal_record record, const void *bytes);
void journal_put_origin(struct buffer *batch, const struct layer_origin *origin);
void journal_put_node(struct buffer *batch, uint64_t id, const struct layer_origin *origin,
                      const struct layer_attr *attr);
/* Completes a batch that has records, and will be written at `offset`. */
MUST_CHECK int journal_close_batch(struct buffer *batch, int64_t offset, int64_t synced,
                                   uint16_t flags);
uint64_t journal_checksum(const struct journal_batch *header, const void *records, int64_t offset);

struct journal_sink {
    int (*write)(struct journal_sink *sink, const void *bytes, size_t length, int64_t offset);
    int64_t length; /* so far */
};
/* Writes a loaded index as one whole journal, and moves each node's `data` there. */
MUST_CHECK int journal_compact(struct layer_index *index, const struct journal *journals,
                               struct journal_sink *sink);
