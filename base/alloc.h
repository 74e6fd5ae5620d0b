/* The heap, with every byte charged against one limit, so that a guest cannot grow a process
 * without bound. Callers handle NULL. Thread-safe. */
#pragma once

#include "base/macros.h"

MUST_CHECK void *mem_alloc(size_t size);               /* not cleared */
MUST_CHECK void *mem_zalloc(size_t size);              /* cleared */
MUST_CHECK void *mem_array(size_t count, size_t size); /* cleared; checks the product */
/* On failure `old` stays valid. */
MUST_CHECK void *mem_realloc(void *old, size_t size);
MUST_CHECK char *mem_strndup(const char *text, size_t length);
MUST_CHECK char *mem_strdup(const char *text);
void mem_free(void *block);
#define MEM_NEW(type) ((type *)mem_zalloc(sizeof(type)))

/* Puts what the heap gains beyond `small_bytes` more on huge pages, `step_bytes` at a time. Page
 * faults and TLB misses would otherwise be most of the cost of a large cache. */
void mem_use_huge_pages(size_t small_bytes, size_t step_bytes);
void mem_set_limit(size_t bytes);
size_t mem_in_use(void);
/* Whether the limit leaves room for `size` more. */
bool mem_has_room(size_t size);

/* For `AUTO(mem) char *buffer = mem_alloc(...)`, with a pointer of any type. */
static inline void mem_cleanup(void *pointer)
{
    mem_free(*(void **)pointer);
}
