/* Carries a stream between the guest's socket pair and a server, through a filter if it was dialled
 * by name. */
#pragma once

#include "egress/grounds.h"
#include "egress/protocol.h"

struct relay_terms {
    const struct grounds *grounds;
    bool may_detach;
    bool may_donate;   /* the server's socket, once nothing is left to check */
    const void *early; /* what has been read from the server already */
    size_t early_length;
};

/* Near this many descriptors, idle streams give up their pairs. */
void relay_set_descriptor_limit(uint64_t limit);
/* Sees to it that `answer` is sent with the guest's end, or returns the error to answer with. Owns
 * `server`, even then. */
MUST_CHECK int relay_start(const struct egress_message *answer, int server,
                           const struct relay_terms *terms);
size_t relay_count(void);
