/* The table of streams. */
#include "egress/stream.h"

static struct hash_table streams;
static struct list all = LIST_INITIALIZER(all);

void stream_add(struct stream *stream)
{
    hash_insert(&streams, &stream->node, hash_u64(stream->id));
    list_append(&all, &stream->link);
}

void stream_remove(struct stream *stream)
{
    hash_remove(&streams, &stream->node);
    list_remove(&stream->link);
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

void streams_review(const struct rules *rules)
{
    list_for_each_safe (stream, &all, struct stream, link) {
        if (!grounds_hold(&stream->grounds, rules))
            stream->ops->cut(stream);
    }
}

void streams_close(void)
{
    list_for_each_safe (stream, &all, struct stream, link)
        stream->ops->hear(stream, &(struct egress_message){.type = EGRESS_CLOSE});
}
