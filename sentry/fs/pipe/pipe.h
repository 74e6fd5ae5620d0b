/* Pipes and FIFOs, and the calls that move bytes through them. */
#pragma once

#include "sentry/vfs/file.h"

/* Opens a FIFO in any filesystem, as inode_ops.open does. Blocks until it has a peer. */
MUST_CHECK int fifo_open(struct task *task, struct inode *inode, uint32_t flags, struct file **out);
/* Makes a pipe: references to its reading and its writing end. Takes O_NONBLOCK and O_DIRECT. */
MUST_CHECK int pipe_new(struct task *task, uint32_t flags, struct file *ends[2]);
bool file_is_pipe(const struct file *file);

/* One side of a splice. */
struct splice_end {
    struct file *file;
    bool at_offset; /* use and advance `offset` in place of the file's position */
    int64_t offset;
};

/* The calls of the same names, with SPLICE_F_ flags. They block. */
MUST_CHECK int64_t pipe_splice(struct task *task, struct splice_end *in, struct splice_end *out,
                               size_t length, uint32_t flags);
MUST_CHECK int64_t pipe_tee(struct task *task, struct file *in, struct file *out, size_t length,
                            uint32_t flags);
MUST_CHECK int64_t pipe_vmsplice(struct task *task, struct file *file, struct guest_io *memory,
                                 uint32_t flags);
