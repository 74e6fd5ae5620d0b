/* Fetching ahead is paid for with credit: a miss earns a little, an item that was fetched ahead and
 * then used earns more, and each item fetched ahead costs one. So wrong guesses waste only a
 * fraction of what the misses cost anyway. Private to lookup.c and open_ahead.c. */
#pragma once

#include "sentry/fs/host/hostfs.h"

#define CREDIT_MAX 8192
#define CREDIT_PER_MISS 2
#define CREDIT_PER_HIT 8
/* For guessing a directory's entries from its size. */
#define DIRECTORY_BYTES_PER_ENTRY 64
/* Listing so many names costs about as much as one walk. */
#define NAMES_PER_WALK 64

static inline void earn(int64_t *credit, int64_t amount)
{
    *credit = MAX(MIN(*credit + amount, CREDIT_MAX), -CREDIT_MAX);
}

static inline void note_use(bool *was_foreseen, int64_t *credit)
{
    if (*was_foreseen)
        earn(credit, CREDIT_PER_HIT);
    *was_foreseen = false;
}

static inline int64_t likely_entries(const struct host_inode *dir)
{
    return dir->listing ? (int64_t)dir->listing->count
                        : dir->inode.attr.size / DIRECTORY_BYTES_PER_ENTRY;
}

/* Call when a file in `dir` must be opened and has no reader. Does not block. */
void open_ahead(struct host_inode *dir);
/* Call when a file has been opened for reading. */
void note_opened(struct host_inode *inode, int64_t now_ns);
