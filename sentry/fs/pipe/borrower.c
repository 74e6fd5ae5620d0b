/* Lends a pipe's first bytes to the stub of its only reader; see sentry/vfs/loans.h.
 *
 * They stay in the ring until someone looks: the reader at its next event, a writer that wants
 * room, or a timer on behalf of one that is already waiting. A writer that polls could see that
 * delay, so its pipe lends nothing. */
#include "sentry/fs/pipe/buffer.h"
#include "sentry/kernel/task.h"

#define TERM_NS (4 * NS_PER_MS)

static void end_term(struct timer *timer)
{
    pipe_recall(container_of(timer, struct pipe, borrower.timer));
}

size_t pipe_lend(struct task *task, struct file *file, void *bytes, size_t length)
{
    struct pipe *pipe = file->inode->fifo;
    length = MIN(length, pipe->ring.length);
    if (!length || !pipe->anonymous || pipe->readers > 1 || pipe->lent || pipe->is_room_watched ||
        !list_empty(&pipe->packets))
        return 0;
    struct guest_io io = guest_io_buffer(bytes, length);
    IGNORE(ring_peek(&pipe->ring, 0, &io, length));
    pipe->borrower.task = task;
    pipe->borrower.length = length;
    pipe->borrower.consumed = 0;
    /* Moving a timer can cost a host call, so one serves for all the loans of a term. */
    if (!pipe->borrower.timer.armed) {
        pipe->borrower.timer.fire = end_term;
        timer_arm(&pipe->borrower.timer, host_monotonic_ns() + TERM_NS);
    }
    return length;
}

/* The guest can claim any progress. */
static void consume_to(struct pipe *pipe, size_t progress)
{
    size_t before = pipe->borrower.consumed;
    progress = MIN(progress, pipe->borrower.length);
    if (progress > before) {
        pipe->borrower.consumed = progress;
        pipe_consume(pipe, progress - before);
    }
}

void pipe_take_back(struct file *file, size_t progress)
{
    struct pipe *pipe = file->inode->fifo;
    pipe->borrower.task = NULL;
    consume_to(pipe, progress);
}

void pipe_catch_up(struct pipe *pipe)
{
    if (pipe->borrower.task)
        consume_to(pipe, platform_loan_progress(pipe->borrower.task->thread));
}

void pipe_recall(struct pipe *pipe)
{
    if (pipe->borrower.task)
        loan_recall(pipe->borrower.task);
}
