/* The table of streams. */
#include "egress/stream.h"

static struct hash_table streams;

void stream_add(struct stream *stream)
{
    hash_insert(&streams, &stream->node, hash_u64(stream->id));
}

void stream_remove(struct stream *stream)
{
    hash_remove(&streams, &stream->node);
}

struct stream *stream_find(uint64_t id)
{
    hash_for_each_match (stream, &streams, hash_u64(id), struct stream, node) {
        if (stream->id == id)
            return stream;
    }
    return NULL;
}

size_t stream_count(void)
{
    return streams.count;
}
