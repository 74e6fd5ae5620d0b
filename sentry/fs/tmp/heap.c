/* File data on the sentry's heap: a tree of aligned chunks, each only as long as it must be.
 *
 * 1. `pages` has a bit for each page of the chunk that is charged; the others are holes.
 * 2. Whatever lies past `length`, in a hole, or past the end of the file reads as zeros. */
#include <string.h>

#include "base/alloc.h"
#include "base/host.h"
#include "sentry/fs/tmp/internal.h"
#include "sentry/kernel/budget.h"

/* Below the size at which malloc turns to the host for each block. */
#define CHUNK_PAGES 16U
#define CHUNK_BYTES (CHUNK_PAGES * PAGE_BYTES)

struct chunk {
    struct tree_node node;
    uint64_t start;
    uint32_t pages;
    size_t length, capacity;
    char *bytes;
};

static struct chunk *chunk_of(const struct tree_node *node)
{
    return node ? container_of(node, struct chunk, node) : NULL;
}

static bool starts_before(const struct tree_node *a, const struct tree_node *b)
{
    return chunk_of(a)->start < chunk_of(b)->start;
}

static struct chunk *chunk_next(const struct chunk *chunk)
{
    return chunk_of(tree_next(&chunk->node));
}

/* The chunk that holds `offset`, else the first one after it. */
static struct chunk *chunk_from(const struct tmp_inode *node, uint64_t offset)
{
    const struct tree_node *found = NULL;
    for (const struct tree_node *at = node->contents.chunks.root; at;) {
        if (chunk_of(at)->start + CHUNK_BYTES > offset) {
            found = at;
            at = at->left;
        } else {
            at = at->right;
        }
    }
    return chunk_of(found);
}

static struct chunk *chunk_make(struct tmp_inode *node, uint64_t offset)
{
    struct chunk *chunk = chunk_from(node, offset);
    if (chunk && chunk->start <= offset)
        return chunk;
    chunk = MEM_NEW(struct chunk);
    if (chunk) {
        chunk->start = ALIGN_DOWN(offset, CHUNK_BYTES);
        tree_insert(&node->contents.chunks, &chunk->node, starts_before);
    }
    return chunk;
}

static void chunk_free(struct tmp_inode *node, struct chunk *chunk)
{
    tree_remove(&node->contents.chunks, &chunk->node);
    size_t bytes = chunk->capacity;
    mem_free(chunk->bytes);
    mem_free(chunk);
    budget_freed(bytes);
}

static bool chunk_grow(struct chunk *chunk, size_t needed)
{
    if (needed <= chunk->capacity)
        return true;
    /* A file that has filled one chunk will probably fill the next. */
    const struct chunk *previous = chunk_of(tree_prev(&chunk->node));
    size_t capacity =
        previous && previous->length == CHUNK_BYTES && previous->start + CHUNK_BYTES == chunk->start
            ? CHUNK_BYTES
            : MIN(MAX(2 * chunk->capacity, needed), CHUNK_BYTES);
    char *bytes = mem_realloc(chunk->bytes, capacity);
    if (!bytes)
        return false;
    chunk->bytes = bytes;
    chunk->capacity = capacity;
    return true;
}

static void chunk_set_pages(struct tmp_inode *node, struct chunk *chunk, uint32_t pages)
{
    if (pages != chunk->pages)
        tmp_add_pages(node, __builtin_popcount(pages) - __builtin_popcount(chunk->pages));
    chunk->pages = pages;
}

/* Where `offset` falls in the chunk, or the end of the chunk that is nearer to it. */
static size_t chunk_clamp(const struct chunk *chunk, uint64_t offset)
{
    return offset > chunk->start ? MIN(offset - chunk->start, CHUNK_BYTES) : 0;
}

static uint32_t pages_below(size_t offset)
{
    return (1U << (offset / PAGE_BYTES)) - 1;
}

/* The pages that [from, to) of a chunk touches, and those that it covers. */
static uint32_t pages_touched(size_t from, size_t to)
{
    return pages_below(ALIGN_UP(to, PAGE_BYTES)) & ~pages_below(from);
}

static uint32_t pages_covered(size_t from, size_t to)
{
    return pages_below(to) & ~pages_below(ALIGN_UP(from, PAGE_BYTES));
}

static int64_t heap_read(struct tmp_inode *node, struct guest_io *data, int64_t offset)
{
    uint64_t at = (uint64_t)offset;
    while (guest_io_left(data) > 0) {
        const struct chunk *chunk = chunk_from(node, at);
        int64_t count;
        if (!chunk || chunk->start > at)
            count = guest_io_zero(data, chunk ? chunk->start - at : guest_io_left(data));
        else if (at - chunk->start >= chunk->length)
            count = guest_io_zero(data, chunk->start + CHUNK_BYTES - at);
        else
            count = guest_io_put(data, chunk->bytes + (at - chunk->start),
                                 chunk->start + chunk->length - at);
        if (count <= 0)
            return (int64_t)at > offset ? (int64_t)at - offset : count;
        at += (uint64_t)count;
    }
    return (int64_t)at - offset;
}

static int64_t chunk_write(struct tmp_inode *node, struct chunk *chunk, struct guest_io *data,
                           size_t from)
{
    size_t to = MIN(from + guest_io_left(data), CHUNK_BYTES);
    uint64_t room = tmp_free_pages(node);
    while (to > from && room < CHUNK_PAGES &&
           (uint64_t)__builtin_popcount(pages_touched(from, to) & ~chunk->pages) > room)
        to = ALIGN_DOWN(to - 1, PAGE_BYTES);
    if (to <= from || !chunk_grow(chunk, to))
        return disk_refuse(PAGE_BYTES);

    int64_t count = guest_io_get(data, chunk->bytes + from, to - from);
    if (count <= 0)
        return count;
    if (from > chunk->length)
        memset(chunk->bytes + chunk->length, 0, from - chunk->length);
    to = from + (size_t)count;
    chunk->length = MAX(chunk->length, to);
    chunk_set_pages(node, chunk, chunk->pages | pages_touched(from, to));
    return count;
}

static int64_t heap_write(struct tmp_inode *node, struct guest_io *data, int64_t offset)
{
    int64_t done = 0;
    while (guest_io_left(data) > 0) {
        uint64_t at = (uint64_t)(offset + done);
        struct chunk *chunk = chunk_make(node, at);
        int64_t count = chunk ? chunk_write(node, chunk, data, at - chunk->start) : -ENOSPC;
        if (chunk && !chunk->pages)
            chunk_free(node, chunk);
        if (count <= 0)
            return done ? done : count;
        done += count;
    }
    return done;
}

bool tmp_heap_takes(const struct tmp_inode *node, size_t count, size_t bytes)
{
    size_t ends = 2 * count;
    return tmp_free_pages(node) >= ends + bytes / PAGE_BYTES &&
           mem_has_room(2 * (ends * CHUNK_BYTES + bytes));
}

static void discard(struct tmp_inode *node, uint64_t start, uint64_t end)
{
    for (struct chunk *chunk = chunk_from(node, start), *next; chunk && chunk->start < end;
         chunk = next) {
        next = chunk_next(chunk);
        size_t from = chunk_clamp(chunk, start);
        size_t to = chunk_clamp(chunk, end);
        if (to >= chunk->length)
            chunk->length = MIN(chunk->length, from);
        else
            memset(chunk->bytes + from, 0, to - from);
        chunk_set_pages(node, chunk, chunk->pages & ~pages_covered(from, to));
        if (!chunk->pages)
            chunk_free(node, chunk);
    }
}

static int heap_resize(struct tmp_inode *node, int64_t size)
{
    if (size <= node->inode.attr.size)
        discard(node, (uint64_t)size, UINT64_MAX);
    return 0;
}

static int heap_punch(struct tmp_inode *node, int64_t offset, int64_t length)
{
    discard(node, (uint64_t)offset, (uint64_t)(offset + length));
    return 0;
}

static uint32_t pages_in_range(const struct chunk *chunk, uint64_t start, uint64_t end)
{
    return pages_touched(chunk_clamp(chunk, start), chunk_clamp(chunk, end));
}

static int heap_reserve(struct tmp_inode *node, int64_t offset, int64_t length)
{
    uint64_t start = ALIGN_DOWN((uint64_t)offset, PAGE_BYTES);
    uint64_t end = ALIGN_UP((uint64_t)(offset + length), PAGE_BYTES);
    uint64_t needed = (end - start) / PAGE_BYTES;
    for (const struct chunk *chunk = chunk_from(node, start); chunk && chunk->start < end;
         chunk = chunk_next(chunk))
        needed -= (uint64_t)__builtin_popcount(chunk->pages & pages_in_range(chunk, start, end));
    if (needed > tmp_free_pages(node))
        return disk_refuse(needed * PAGE_BYTES);

    for (uint64_t at = ALIGN_DOWN(start, CHUNK_BYTES); at < end; at += CHUNK_BYTES) {
        struct chunk *chunk = chunk_make(node, at);
        if (!chunk)
            return -ENOSPC;
        chunk_set_pages(node, chunk, chunk->pages | pages_in_range(chunk, start, end));
    }
    return 0;
}

static int64_t heap_find(struct tmp_inode *node, int64_t offset, bool data)
{
    uint64_t at = (uint64_t)offset;
    for (const struct chunk *chunk = chunk_from(node, at); chunk && (data || chunk->start <= at);
         chunk = chunk_next(chunk)) {
        uint32_t wanted = data ? chunk->pages : ~chunk->pages;
        wanted &= pages_in_range(chunk, at, UINT64_MAX);
        if (wanted)
            return (int64_t)MAX(at, chunk->start + (uint64_t)__builtin_ctz(wanted) * PAGE_BYTES);
        at = chunk->start + CHUNK_BYTES;
    }
    return data ? INT64_MAX : (int64_t)MIN(at, (uint64_t)INT64_MAX);
}

const struct tmp_store tmp_heap_store = {
    .read = heap_read,
    .write = heap_write,
    .resize = heap_resize,
    .reserve = heap_reserve,
    .punch = heap_punch,
    .find = heap_find,
};

/* Writes a run of charged pages, and reserves the part of it that has no bytes yet. */
static bool export_run(const struct chunk *chunk, size_t from, size_t to, int fd)
{
    size_t stored = MIN(MAX(chunk->length, from), to);
    if (stored > from && host_pwrite(fd, chunk->bytes + from, stored - from, chunk->start + from) !=
                             (int64_t)(stored - from))
        return false;
    return ALIGN_UP(stored, PAGE_BYTES) == to ||
           host_call(SYS_fallocate, fd, LINUX_FALLOC_FL_KEEP_SIZE, chunk->start + stored,
                     to - stored) == 0;
}

int tmp_heap_export(const struct tmp_inode *node, int fd)
{
    for (const struct chunk *chunk = chunk_from(node, 0); chunk; chunk = chunk_next(chunk)) {
        for (uint32_t left = chunk->pages; left;) {
            unsigned first = (unsigned)__builtin_ctz(left);
            size_t to = (first + (unsigned)__builtin_ctz(~(left >> first))) * PAGE_BYTES;
            if (!export_run(chunk, first * PAGE_BYTES, to, fd))
                return -ENOMEM;
            left &= ~pages_below(to);
        }
    }
    return 0;
}

void tmp_heap_free(struct tmp_inode *node)
{
    while (node->contents.chunks.root)
        chunk_free(node, chunk_of(tree_first(&node->contents.chunks)));
}
