/* Which of the guest's files a review reads. Holes and hard links cost the guest nothing, so that
 * is settled from the sizes, before any is read. */
#pragma once

#include "cli/review/nodes.h"

#define REVIEW_BYTES_MAX (64 * GIB)
/* What is read of files that together are larger than that. The smallest are taken. */
#define REVIEW_SMALL_BYTES_MAX (256 * MIB)

struct portion {
    uint64_t file_bytes_max; /* a larger file is put off, */
    bool has_named;          /* unless this is set and the user's paths cover it */
};

/* `top` may be NULL. `paths` are relative to it. */
struct portion portion_of(const struct guest_node *top, const struct strings *paths);
