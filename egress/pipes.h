/* A few pipes, through which bulk streams are spliced. Each is lent for as long as it holds bytes.
 */
#pragma once

#include "base/macros.h"

#define PIPE_BYTES MIB

struct pipe {
    int ends[2];
    size_t length; /* of what it holds */
    bool is_open, is_lent;
};

/* An empty one, or NULL if all are lent. */
MUST_CHECK struct pipe *pipe_borrow(void);
/* Drops what it holds. Takes NULL too. */
void pipe_return(struct pipe *pipe);
/* Each returns the count of bytes moved, or a negative errno. */
MUST_CHECK int64_t pipe_fill(struct pipe *pipe, int from);
MUST_CHECK int64_t pipe_drain(struct pipe *pipe, int to);
