/* The charged heap, on top of malloc. */
#include "base/alloc.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/host.h"

#define HUGE_PAGE_BYTES (2 * MIB)

static size_t limit = SIZE_MAX / 2;
static atomic_size_t in_use;
static atomic_uintptr_t huge_until; /* the heap's end when it was last advised; 0 if it never is */

bool mem_has_room(size_t size)
{
    return size <= limit && mem_in_use() <= limit - size;
}

static void advise_new_heap(void)
{
    uintptr_t end = (uintptr_t)sbrk(0), start = atomic_exchange(&huge_until, end);
    if (end > start)
        host_call(SYS_madvise, ALIGN_DOWN(start, PAGE_BYTES), end - start, MADV_HUGEPAGE);
}

void mem_use_huge_pages(size_t small_bytes, size_t step_bytes)
{
    if (HAS_ADDRESS_SANITIZER)
        return; /* Its heap is elsewhere. */
    /* Skips ahead, so that the small part ends on a huge page boundary. */
    mallopt(M_TOP_PAD, (int)step_bytes);
    mallopt(M_TRIM_THRESHOLD, (int)(4 * step_bytes));
    uintptr_t end = (uintptr_t)sbrk(0), boundary = ALIGN_UP(end + small_bytes, HUGE_PAGE_BYTES);
    if (brk((void *)(boundary - small_bytes)) == 0)
        huge_until = boundary;
}

static void *charge(void *block)
{
    if (unlikely(huge_until && (uintptr_t)sbrk(0) > huge_until))
        advise_new_heap();
    if (block)
        atomic_fetch_add_explicit(&in_use, malloc_usable_size(block), memory_order_relaxed);
    return block;
}

void *mem_alloc(size_t size)
{
    return mem_has_room(size) ? charge(malloc(size ? size : 1)) : NULL;
}

void *mem_zalloc(size_t size)
{
    return mem_has_room(size) ? charge(calloc(1, size ? size : 1)) : NULL;
}

void *mem_array(size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? NULL : mem_zalloc(total);
}

void *mem_realloc(void *old, size_t size)
{
    size_t before = malloc_usable_size(old);
    if (size > before && !mem_has_room(size - before))
        return NULL;
    void *block = realloc(old, size ? size : 1);
    if (block)
        atomic_fetch_sub_explicit(&in_use, before, memory_order_relaxed);
    return charge(block);
}

char *mem_strndup(const char *text, size_t length)
{
    length = strnlen(text, length);
    char *copy = mem_alloc(length + 1);
    if (copy) {
        memcpy(copy, text, length);
        copy[length] = '\0';
    }
    return copy;
}

char *mem_strdup(const char *text)
{
    return mem_strndup(text, strlen(text));
}

void mem_free(void *block)
{
    if (!block)
        return;
    atomic_fetch_sub_explicit(&in_use, malloc_usable_size(block), memory_order_relaxed);
    free(block);
}

void mem_set_limit(size_t bytes)
{
    limit = bytes;
}

size_t mem_in_use(void)
{
    return atomic_load_explicit(&in_use, memory_order_relaxed);
}
