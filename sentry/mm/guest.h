/* The one way to copy to and from a guest.
 *
 * 1. `task` is the calling task. Copies never block, unless they say so.
 * 2. Guest memory changes under the reader: copy in, then check, then use the copy.
 * 3. A read may give the bytes as they were when the system call began, and a write may land only
 *    when it returns. Where another thread must see the order (futex words, thread ids), use
 *    mm_read and mm_write, which act at once. */
#pragma once

#include "base/macros.h"

struct task;

typedef struct {
    uint64_t raw;
} guest_addr;

static inline guest_addr guest_at(uint64_t raw)
{
    return (guest_addr){raw};
}

static inline guest_addr guest_plus(guest_addr addr, uint64_t offset)
{
    return (guest_addr){addr.raw + offset};
}

/* 0, or -EFAULT with any part copied. */
MUST_CHECK int guest_read(struct task *task, void *dst, guest_addr src, size_t length);
MUST_CHECK int guest_write(struct task *task, guest_addr dst, const void *src, size_t length);
/* The length; -EFAULT; or -ENAMETOOLONG if `capacity` bytes, which are copied, hold no NUL. */
MUST_CHECK int64_t guest_read_string(struct task *task, char *dst, guest_addr src, size_t capacity);
/* Lands the task's writes now, and makes its later reads fresh. Call before it stops for a tracer.
 */
void guest_flush(struct task *task);

struct guest_iovec {
    guest_addr base;
    uint64_t length;
};

/* A cursor over the bytes that a read fills or a write drains: guest ranges, or a sentry buffer.
 * A copy of the struct saves the position. */
struct guest_io {
    struct task *task;              /* NULL over a sentry buffer */
    uint64_t at;                    /* the next byte's address */
    size_t span;                    /* bytes left in this range */
    const struct guest_iovec *rest; /* the ranges after it */
    size_t left;                    /* bytes left in all */
};

/* Clamps the length to LINUX_MAX_RW_COUNT. */
struct guest_io guest_io_range(struct task *task, guest_addr addr, uint64_t length);
struct guest_io guest_io_buffer(void *bytes, size_t length);
/* Reads an iovec array, with readv's checks. The caller keeps `*storage` as long as `io`, then
 * passes it to mem_free. */
MUST_CHECK int guest_io_vector(struct task *task, guest_addr vector, uint64_t count,
                               struct guest_io *io, struct guest_iovec **storage);
/* Whether [addr, addr + length) lies below the end of user memory, mapped or not. */
bool guest_range_valid(guest_addr addr, uint64_t length);

static inline size_t guest_io_left(const struct guest_io *io)
{
    return io->left;
}

static inline void guest_io_limit(struct guest_io *io, size_t length)
{
    io->left = MIN(io->left, length);
}

void guest_io_skip(struct guest_io *io, size_t length);

/* These move up to `length` bytes and advance. They return the count, which is short at the end or
 * at a fault, or -EFAULT if a fault came first. */
MUST_CHECK int64_t guest_io_put(struct guest_io *io, const void *src, size_t length);
MUST_CHECK int64_t guest_io_get(struct guest_io *io, void *dst, size_t length);
MUST_CHECK int64_t guest_io_zero(struct guest_io *io, size_t length);
/* All of `length`, or -EFAULT. */
MUST_CHECK int guest_io_copy_out(struct guest_io *io, const void *src, size_t length);
MUST_CHECK int guest_io_copy_in(struct guest_io *io, void *dst, size_t length);

/* These spare a copy where they can, and else give NULL. The first is room for the next `*length`
 * bytes, which it may lessen; guest_io_commit then says how many were put there, and advances. The
 * second is all of the next `length` bytes, which may change under the reader. */
void *guest_io_room(struct guest_io *io, size_t *length);
void guest_io_commit(struct guest_io *io, size_t length);
const void *guest_io_view(struct guest_io *io, size_t length);

/* pread and pwrite of a host regular file or memfd, for all that is left or until a short count.
 * They return the count, or the error if nothing moved. Both block. */
MUST_CHECK int64_t guest_io_pread(struct guest_io *io, int host_fd, int64_t offset);
MUST_CHECK int64_t guest_io_pwrite(struct guest_io *io, int host_fd, int64_t offset);
