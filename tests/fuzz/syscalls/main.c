/* Runs one input, then checks the library's heap for leaks and undoes all that the input did. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/snapshot.h"
#include "tests/fuzz/syscalls/harness.h"

#define BLOCKS_MAX (1 << 20)
#define FILE_BYTES_MAX (16 * MIB) /* Memfds are real. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined"), noinline))

void __asan_describe_address(void *address) __attribute__((weak)); /* NOLINT: the runtime's name */

/* In the order of allocation, and with those that were freed, until they are sorted. */
static struct block {
    char *start;
    size_t size;
    size_t serial;
    bool is_freed, is_reached;
} blocks[BLOCKS_MAX];
static size_t block_count, pending[BLOCKS_MAX], pending_count;
static unsigned until_failure;

static struct snapshot data;

void heap_fail_after(unsigned count)
{
    until_failure = count + 1;
}

static bool may_allocate(void)
{
    return block_count < BLOCKS_MAX / 2 && !(until_failure && --until_failure == 0);
}

static void *note(void *start, size_t size, bool is_freed)
{
    if (start)
        blocks[block_count] = (struct block){start, size, block_count, is_freed, false};
    block_count += start != NULL;
    return start;
}

/* The library is linked with --wrap for these. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__wrap_malloc(size_t size)
{
    return may_allocate() ? note(malloc(size), size, false) : NULL;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return may_allocate() ? note(calloc(count, size), count * size, false) : NULL;
}

void __wrap_free(void *block)
{
    free(note(block, 0, true));
}

void *__wrap_realloc(void *old, size_t size)
{
    void *block = __wrap_malloc(size);
    if (block && old) {
        memcpy(block, old, MIN(size, malloc_usable_size(old)));
        __wrap_free(old);
    }
    return block;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int compare_blocks(const void *left, const void *right)
{
    const struct block *a = left;
    const struct block *b = right;
    if (a->start != b->start)
        return (uintptr_t)a->start < (uintptr_t)b->start ? -1 : 1;
    return a->serial < b->serial ? -1 : 1;
}

/* The last record of each address says whether it is in use. */
static void keep_live_blocks(void)
{
    qsort(blocks, block_count, sizeof(*blocks), compare_blocks);
    size_t kept = 0;
    for (size_t i = 0; i < block_count; i++) {
        if (!blocks[i].is_freed && (i + 1 == block_count || blocks[i + 1].start != blocks[i].start))
            blocks[kept++] = blocks[i];
    }
    block_count = kept;
}

UNCHECKED static void reach_from(const uintptr_t *words, size_t count)
{
    uintptr_t lowest = (uintptr_t)blocks[0].start;
    uintptr_t span =
        (uintptr_t)blocks[block_count - 1].start + blocks[block_count - 1].size - lowest;
    for (const uintptr_t *word = words; word < words + count; word++) {
        if (*word - lowest >= span)
            continue;
        size_t low = 0;
        for (size_t high = block_count; high - low > 1;) {
            size_t middle = (low + high) / 2;
            *((uintptr_t)blocks[middle].start <= *word ? &low : &high) = middle;
        }
        if (*word - (uintptr_t)blocks[low].start < blocks[low].size && !blocks[low].is_reached) {
            blocks[low].is_reached = true;
            pending[pending_count++] = low;
        }
    }
}

static void free_heap(void)
{
    keep_live_blocks();
    if (block_count)
        reach_from(data.start, data.words);
    while (pending_count) {
        const struct block *block = &blocks[pending[--pending_count]];
        reach_from((const uintptr_t *)block->start, block->size / sizeof(uintptr_t));
    }
    bool leaks = false;
    for (size_t i = 0; i < block_count; i++) {
        if (!blocks[i].is_reached) {
            IGNORE(fprintf(stderr, "leaked %zu bytes\n", blocks[i].size));
            if (__asan_describe_address)
                __asan_describe_address(blocks[i].start);
            leaks = true;
        }
        free(blocks[i].start);
    }
    if (leaks)
        abort();
    block_count = 0;
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_BYTES_MAX, RLIM_INFINITY});
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct known_paths known;
    IGNORE(signal(SIGXFSZ, SIG_IGN)); /* libFuzzer handles it from after our initialisation. */
    snapshot_restore(&data);
    until_failure = 0;
    session_run(&(struct input){bytes, size}, &known);
    free_heap();
    return 0;
}
