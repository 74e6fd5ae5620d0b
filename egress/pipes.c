/* The pool of pipes, which are made when they are first needed. */
#include "egress/pipes.h"

#include <fcntl.h>

#include "base/host.h"

/* Their pages count against an allowance that all of the user's programs share. */
#define PIPES_MAX 4

struct pipe *pipe_borrow(void)
{
    static struct pipe pipes[PIPES_MAX];
    for (struct pipe *pipe = pipes; pipe < pipes + PIPES_MAX; pipe++) {
        if (pipe->is_lent)
            continue;
        if (!pipe->is_open) {
            if (host_call(SYS_pipe2, pipe->ends, O_NONBLOCK | O_CLOEXEC) < 0)
                return NULL;
            host_call(SYS_fcntl, pipe->ends[0], F_SETPIPE_SZ, PIPE_BYTES);
        }
        pipe->is_open = pipe->is_lent = true;
        return pipe;
    }
    return NULL;
}

void pipe_return(struct pipe *pipe)
{
    if (!pipe)
        return;
    pipe->is_lent = false;
    if (pipe->length) {
        host_close(pipe->ends[0]);
        host_close(pipe->ends[1]);
        *pipe = (struct pipe){0};
    }
}

int64_t pipe_fill(struct pipe *pipe, int from)
{
    int64_t moved =
        host_call(SYS_splice, from, NULL, pipe->ends[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);
    pipe->length += (size_t)MAX(moved, 0);
    return moved;
}

int64_t pipe_drain(struct pipe *pipe, int to)
{
    int64_t moved =
        host_call(SYS_splice, pipe->ends[0], NULL, to, NULL, pipe->length, SPLICE_F_NONBLOCK);
    pipe->length -= (size_t)MAX(moved, 0);
    return moved;
}
