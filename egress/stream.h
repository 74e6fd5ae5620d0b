/* The streams that are being connected or relayed, by the sentry's ids. */
#pragma once

#include "base/hash.h"

struct stream {
    uint64_t id;
    /* The sentry has cancelled or reset it. May free it, and no other. */
    void (*reset)(struct stream *stream);
    struct hash_node node;
};

void stream_add(struct stream *stream);
void stream_remove(struct stream *stream);
struct stream *stream_find(uint64_t id);
size_t stream_count(void);
