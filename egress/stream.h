/* The sockets that egress holds for the sentry, by their ids. */
#pragma once

#include "base/hash.h"
#include "base/list.h"
#include "egress/grounds.h"
#include "egress/protocol.h"

struct stream;

/* Each may free its stream, and no other. */
struct stream_ops {
    /* Takes the sentry's EGRESS_RESET, EGRESS_CLOSE, EGRESS_DETACH or EGRESS_ATTACH. */
    void (*hear)(struct stream *stream, const struct egress_message *message);
    /* Its grounds no longer hold. No byte may pass after this. */
    void (*cut)(struct stream *stream);
};

struct stream {
    uint64_t id;
    const struct stream_ops *ops;
    struct grounds grounds;
    struct hash_node node;
    struct list link;
};

void stream_add(struct stream *stream);
void stream_remove(struct stream *stream);
struct stream *stream_find(uint64_t id);
size_t stream_count(void);
/* Cuts those that `rules` do not allow. */
void streams_review(const struct rules *rules);
/* Tells each that the sentry has closed it. */
void streams_close(void);
