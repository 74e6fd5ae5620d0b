/* The byte queue inside a pipe or a stream socket. A zeroed one is empty.
 *
 * It has no limit of its own. Its storage comes with the first byte, grows on demand and is kept,
 * and a drained ring starts again at the front, so that a transfer is usually one guest copy. */
#pragma once

#include "sentry/mm/guest.h"

struct ring {
    char *data;
    size_t capacity, head, length;
    uint64_t position; /* how many bytes have ever left it */
};

/* The position that the next byte to enter will have. */
static inline uint64_t ring_end(const struct ring *ring)
{
    return ring->position + ring->length;
}

/* Appends `length` bytes. Returns the count, which is short at a fault, or -EFAULT or -ENOMEM. */
MUST_CHECK int64_t ring_fill(struct ring *ring, struct guest_io *src, size_t length);
/* For filling it in place: room for up to `*length` bytes that lie together, or NULL without
 * memory. Then say how many were written. */
MUST_CHECK void *ring_room(struct ring *ring, size_t *length);
static inline void ring_commit(struct ring *ring, size_t length)
{
    ring->length += length;
}
/* Copies out `length` bytes from `offset`, and keeps them. Returns the count, or -EFAULT. */
MUST_CHECK int64_t ring_peek(const struct ring *ring, size_t offset, struct guest_io *dst,
                             size_t length);
uint8_t ring_byte(const struct ring *ring, size_t offset);
void ring_consume(struct ring *ring, size_t length);
/* Drops the bytes and the storage. */
void ring_clear(struct ring *ring);
