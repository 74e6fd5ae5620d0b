/* The state that the ends of one pipe share. Private to this folder.
 *
 * Linux keeps a pipe as pages, and programs see that in when it is full. So room is counted as if
 * the ring were pages: a partly read page and a packet each take a whole one. */
#pragma once

#include "sentry/fs/pipe/ring.h"
#include "sentry/vfs/file.h"

struct pipe {
    struct ring ring;
    size_t size;
    size_t unusable;     /* room that partly read pages take */
    struct list packets; /* the O_DIRECT writes that are still in the ring */
    size_t packet_slack; /* what they leave of their pages */
    bool lent;           /* a splice is writing out the first bytes; other readers wait */
    bool anonymous;
    bool is_room_watched; /* its writing end has been polled */
    struct {
        struct task *task;       /* or NULL */
        size_t length, consumed; /* of what its stub was lent */
        struct timer timer;
    } borrower;
    unsigned readers, writers;
    unsigned reader_opens, writer_opens; /* ever */
    struct waitq read_queue, write_queue;
};

size_t pipe_room(const struct pipe *pipe);
/* Blocks until there are bytes (1) or there never will be (0). */
MUST_CHECK int pipe_wait_for_data(struct task *task, struct pipe *pipe, bool nonblock);
/* Blocks until `length` bytes fit. Raises SIGPIPE along with -EPIPE. */
MUST_CHECK int pipe_wait_for_room(struct task *task, struct pipe *pipe, size_t length,
                                  bool nonblock);
/* Appends bytes, whether or not they fit, and wakes readers. Returns what ring_fill does. */
MUST_CHECK int64_t pipe_fill(struct pipe *pipe, struct guest_io *src, size_t length);
/* Drops the first bytes, and wakes writers. */
void pipe_consume(struct pipe *pipe, size_t length);

MUST_CHECK int64_t pipe_read(struct task *task, struct pipe *pipe, struct guest_io *dst,
                             bool nonblock);
MUST_CHECK int64_t pipe_write(struct task *task, struct pipe *pipe, struct guest_io *src,
                              bool nonblock, bool as_packets);

/* borrower.c */
/* The file operations `lend` and `take_back`. */
size_t pipe_lend(struct task *task, struct file *file, void *bytes, size_t length);
void pipe_take_back(struct file *file, size_t progress);
/* Drops what a stub has read. Call before looking at how full the pipe is. */
void pipe_catch_up(struct pipe *pipe);
/* Ends the stub's loan, if there is one. */
void pipe_recall(struct pipe *pipe);
