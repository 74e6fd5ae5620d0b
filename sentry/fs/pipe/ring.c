/* Byte rings. */
#include "sentry/fs/pipe/ring.h"

#include <string.h>

#include "base/alloc.h"

#define RING_FIRST_BYTES 512
/* A drained ring gives back storage above this size. */
#define RING_KEPT_BYTES MIB

static size_t index_of(const struct ring *ring, size_t offset)
{
    return (ring->head + offset) & (ring->capacity - 1);
}

static int reserve(struct ring *ring, size_t needed)
{
    if (needed <= ring->capacity)
        return 0;
    size_t capacity = MAX(ring->capacity, RING_FIRST_BYTES);
    while (capacity < needed)
        capacity *= 2;
    char *data = mem_alloc(capacity);
    if (!data)
        return -ENOMEM;
    if (ring->length) {
        size_t first = MIN(ring->length, ring->capacity - ring->head);
        memcpy(data, ring->data + ring->head, first);
        memcpy(data + first, ring->data, ring->length - first);
    }
    mem_free(ring->data);
    ring->data = data;
    ring->capacity = capacity;
    ring->head = 0;
    return 0;
}

int64_t ring_fill(struct ring *ring, struct guest_io *src, size_t length)
{
    if (length == 0)
        return 0;
    int err = reserve(ring, ring->length + length);
    if (err < 0)
        return err;
    size_t tail = index_of(ring, ring->length);
    size_t first = MIN(length, ring->capacity - tail);
    int64_t count = guest_io_get(src, ring->data + tail, first);
    if (count < 0)
        return count;
    if ((size_t)count == first && first < length) {
        int64_t more = guest_io_get(src, ring->data, length - first);
        count += MAX(more, 0);
    }
    ring->length += count;
    return count;
}

void *ring_room(struct ring *ring, size_t *length)
{
    if (reserve(ring, ring->length + *length) < 0)
        return NULL;
    size_t tail = index_of(ring, ring->length);
    *length = MIN(*length, ring->capacity - tail);
    return ring->data + tail;
}

int64_t ring_peek(const struct ring *ring, size_t offset, struct guest_io *dst, size_t length)
{
    assert(offset + length <= ring->length);
    if (length == 0)
        return 0;
    size_t start = index_of(ring, offset);
    size_t first = MIN(length, ring->capacity - start);
    int64_t count = guest_io_put(dst, ring->data + start, first);
    if (count == (int64_t)first && first < length) {
        int64_t more = guest_io_put(dst, ring->data, length - first);
        count += MAX(more, 0);
    }
    return count;
}

uint8_t ring_byte(const struct ring *ring, size_t offset)
{
    assert(offset < ring->length);
    return (uint8_t)ring->data[index_of(ring, offset)];
}

void ring_consume(struct ring *ring, size_t length)
{
    assert(length <= ring->length);
    ring->position += length;
    ring->length -= length;
    ring->head = ring->length ? index_of(ring, length) : 0;
    if (ring->length == 0 && ring->capacity > RING_KEPT_BYTES)
        ring_clear(ring);
}

void ring_clear(struct ring *ring)
{
    mem_free(ring->data);
    *ring = (struct ring){.position = ring_end(ring)};
}
