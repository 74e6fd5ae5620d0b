/* A loan lets a thread's stub answer the calls that are likely to follow one that the sentry has
 * served: reading and closing a file that was just opened, or looking at the other files of a
 * directory.
 *
 * 1. A thread has one loan at most, and the sentry ends it at the thread's next event, or sooner.
 * 2. It holds for a time, and only until the epoch of platform_paths_changed passes.
 * 3. It lies in memory that the guest can write, so the sentry never reads it back. All that
 *    returns is an outcome, which holds nothing that the guest could not have asked for. */
#pragma once

#include "abi/stat.h"
#include "base/macros.h"

#define LOAN_BYTES (120 * KIB)

enum loan_kind {
    LOAN_NONE,
    LOAN_FILE,
    LOAN_DIRECTORY,
};

/* A regular file that is open for reading, at position 0, through one descriptor. */
struct lent_file {
    int32_t fd;
    uint32_t length; /* of `bytes` */
    bool is_whole;
    struct linux_stat stat;
    struct linux_statx statx;
    _Alignas(64) char bytes[];
};

/* A call of the stat family, but for its path and its buffer. */
struct status_call {
    int32_t number, dirfd, flags;
    uint32_t mask;
};

#define LENT_PREFIX_MAX 512
#define LENT_ENTRIES_MAX 512
#define LENT_ENTRY_UNIT 8

/* What `call` stores for some of the names that can follow `prefix` in its path. */
struct lent_directory {
    struct status_call call;
    uint32_t result_bytes, prefix_length, slot_mask;
    /* Open addressing. Each is 0, or an entry's distance from this struct in LENT_ENTRY_UNITs. */
    uint16_t slots[2 * LENT_ENTRIES_MAX];
    char prefix[LENT_PREFIX_MAX];
    /* Each has `result_bytes`, then the name with its NUL. */
    _Alignas(LENT_ENTRY_UNIT) char entries[];
};

static inline uint32_t loan_hash(const char *text)
{
    uint32_t hash = 0;
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * 16777619; /* FNV's prime */
    return hash ^ hash >> 16;
}

struct loan_outcome {
    uint32_t progress; /* a file's position, or the number of answers from a directory */
    bool closed;
};

struct platform_thread;

/* LOAN_BYTES to fill, or NULL if the thread, which is in a call, can take no loan. The room is good
 * until something more is staged for the thread, which also voids the loan. */
void *platform_loan_room(struct platform_thread *thread);
/* `epoch` was read before the facts were. */
void platform_lend(struct platform_thread *thread, enum loan_kind kind, uint32_t epoch,
                   int64_t valid_ns);
/* The thread may be running. Never blocks. */
struct loan_outcome platform_end_loan(struct platform_thread *thread);
