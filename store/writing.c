/* Builds batches of records, and writes a whole index as them. */
#include <limits.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/alloc.h"
#include "store/journal.h"

#define COMPACT_BATCH_BYTES MIB

_Static_assert(sizeof(struct journal_batch) == 32 && sizeof(struct journal_record) == 24 &&
                   sizeof(struct layer_stamp) == 56 && sizeof(struct layer_attr) == 96 &&
                   __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "these are the stored format");

size_t journal_put(struct buffer *batch, struct journal_record record, const void *bytes)
{
    static const char zeros[sizeof(struct journal_batch)];
    if (batch->length == 0)
        buffer_append(batch, zeros, sizeof(zeros));
    buffer_append(batch, &record, sizeof(record));
    size_t at = batch->length;
    if (record.length > 0)
        buffer_append(batch, bytes, record.length);
    buffer_append(batch, zeros, ALIGN_UP(batch->length, sizeof(uint64_t)) - batch->length);
    return at;
}

void journal_put_origin(struct buffer *batch, const struct layer_origin *origin)
{
    char bytes[sizeof(origin->stamp) + NAME_MAX];
    size_t length = strnlen(origin->name, NAME_MAX);
    memcpy(bytes, &origin->stamp, sizeof(origin->stamp));
    memcpy(bytes + sizeof(origin->stamp), origin->name, length);
    struct journal_record record = {JOURNAL_ORIGIN, 0, (uint32_t)(sizeof(origin->stamp) + length),
                                    origin->id, origin->parent ? origin->parent->id : 0};
    journal_put(batch, record, bytes);
}

void journal_put_node(struct buffer *batch, uint64_t id, const struct layer_origin *origin,
                      const struct layer_attr *attr)
{
    struct journal_record record = {JOURNAL_NODE, 0, sizeof(*attr), id, origin ? origin->id : 0};
    journal_put(batch, record, attr);
}

uint64_t journal_checksum(const struct journal_batch *header, const void *records, int64_t offset)
{
    uint64_t seed =
        XXH3_64bits_withSeed(header, offsetof(struct journal_batch, checksum), (uint64_t)offset);
    return XXH3_64bits_withSeed(records, header->length, seed);
}

int journal_close_batch(struct buffer *batch, int64_t offset, int64_t synced, uint16_t flags)
{
    struct journal_batch header = {
        JOURNAL_MAGIC, JOURNAL_VERSION, flags, batch->length - sizeof(header), synced, 0};
    if (batch->failed || header.length > JOURNAL_BATCH_MAX)
        return -ENOMEM;
    header.checksum = journal_checksum(&header, batch->data + sizeof(header), offset);
    memcpy(batch->data, &header, sizeof(header));
    return 0;
}

struct compaction {
    struct journal_sink *sink;
    struct buffer batch;
    int error; /* the first */
};

/* The journal is made durable before anything reads it, so each batch vouches for those before. */
static void write_if_above(struct compaction *compaction, size_t bytes)
{
    struct journal_sink *sink = compaction->sink;
    struct buffer *batch = &compaction->batch;
    if (batch->length <= bytes && !batch->failed)
        return;
    if (compaction->error == 0)
        compaction->error = journal_close_batch(batch, sink->length, sink->length,
                                                sink->length == 0 ? JOURNAL_WHOLE : 0);
    if (compaction->error == 0)
        compaction->error = sink->write(sink, batch->data, batch->length, sink->length);
    sink->length += (int64_t)batch->length;
    batch->length = 0;
}

static void put_whole_node(struct compaction *compaction, struct layer_node *node,
                           const struct journal *journals, char *bytes)
{
    struct buffer *batch = &compaction->batch;
    journal_put_node(batch, node->id, node->origin, &node->attr);
    if (node->xattrs.length > 0)
        journal_put(
            batch,
            (struct journal_record){JOURNAL_XATTRS, 0, (uint32_t)node->xattrs.length, node->id, 0},
            node->xattrs.data);
    struct layer_extent *data = &node->data;
    if (data->length > 0 && compaction->error == 0) {
        compaction->error =
            journal_read(journals[data->journal].fd, bytes, data->length, data->offset);
        size_t at = journal_put(
            batch, (struct journal_record){JOURNAL_DATA, 0, data->length, node->id, 0}, bytes);
        *data = (struct layer_extent){compaction->sink->length + (int64_t)at, 0, data->length};
    }
}

int journal_compact(struct layer_index *index, const struct journal *journals,
                    struct journal_sink *sink)
{
    AUTO(mem) char *bytes = mem_alloc(LAYER_INLINE_MAX);
    struct compaction compaction = {.sink = sink, .error = bytes ? 0 : -ENOMEM};
    struct buffer *batch = &compaction.batch;
    list_for_each (origin, &index->origins, struct layer_origin, link) {
        journal_put_origin(batch, origin);
        write_if_above(&compaction, COMPACT_BATCH_BYTES);
    }
    list_for_each (node, &index->nodes, struct layer_node, link) {
        put_whole_node(&compaction, node, journals, bytes);
        write_if_above(&compaction, COMPACT_BATCH_BYTES);
    }
    list_for_each (dir, &index->nodes, struct layer_node, link) {
        list_for_each (entry, &dir->entries, struct layer_entry, link) {
            struct journal_record record = {JOURNAL_ENTRY, (uint16_t)entry->flags,
                                            (uint32_t)strlen(entry->name), dir->id,
                                            entry->node ? entry->node->id : 0};
            journal_put(batch, record, entry->name);
            write_if_above(&compaction, COMPACT_BATCH_BYTES);
        }
    }
    list_for_each (layer, &index->layers, struct layer, link) {
        struct journal_record record = {JOURNAL_LAYER, 0, (uint32_t)strlen(layer->path),
                                        layer->root->id, 0};
        journal_put(batch, record, layer->path);
    }
    write_if_above(&compaction, 0);
    buffer_cleanup(batch);
    return compaction.error;
}
