/* A loan lets a thread's stub answer the calls that are likely to follow one that the sentry has
 * served: reading, seeking in and closing a file that was just used, reading on from a pipe,
 * looking at the other files of a directory, writing on to a file, or going through the actions of
 * all signals.
 *
 * 1. A thread has one loan at most, and the sentry ends it at the thread's next event, or sooner.
 * 2. It holds for a time, and only until the epoch of platform_paths_changed passes.
 * 3. It lies in memory that the guest can write, so the sentry never reads it back. All that
 *    returns is an outcome and the writes that were gathered, which hold nothing that the guest
 *    could not have asked for. */
#pragma once

#include "abi/signal.h"
#include "abi/stat.h"
#include "base/macros.h"

#define LOAN_BYTES (120 * KIB)

enum loan_kind {
    LOAN_NONE,
    LOAN_FILE,
    LOAN_DIRECTORY,
    LOAN_WRITES,
    LOAN_ACTIONS,
    LOAN_STREAM,
};

/* A regular file that is open for reading through one descriptor. */
struct lent_file {
    int32_t fd;
    uint32_t length; /* of `bytes` */
    bool is_whole;
    struct linux_stat stat;
    struct linux_statx statx;
    _Alignas(64) char bytes[];
};

/* The first bytes that wait in a pipe. Only a read that they fill is answered. */
struct lent_stream {
    int32_t fd;
    uint32_t length; /* of `bytes` */
    _Alignas(64) char bytes[];
};

/* A call of the stat family, but for its path and its buffer. */
struct status_call {
    int32_t number, dirfd, flags;
    uint32_t mask;
};

#define LENT_PREFIX_MAX 512
#define LENT_ENTRIES_MAX 512
#define LENT_SLOTS (2 * LENT_ENTRIES_MAX)
#define LENT_ENTRY_UNIT 8

/* What `call` stores for some of the names that can follow `prefix` in its path. */
struct lent_directory {
    struct status_call call;
    uint32_t result_bytes, prefix_length;
    /* Open addressing. Each is 0, or an entry's distance from this struct in LENT_ENTRY_UNITs. */
    uint16_t slots[LENT_SLOTS];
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

/* A new action is gathered, as a write of its bytes at the signal's number. */
struct lent_actions {
    uint64_t changed; /* the signals for which that has happened */
    struct linux_sigaction of[LINUX_NSIG];
};

/* Descriptors on which no write can fail. The stub keeps each write for the sentry to make later.
 */
#define WRITE_TARGETS 2
struct write_targets {
    int32_t fds[WRITE_TARGETS];   /* or -1 */
    bool discards[WRITE_TARGETS]; /* the bytes are not wanted */
};

#define GATHERED_BYTES_MAX (32 * KIB) /* in one write */
#define GATHERED_OFFSET_MAX (INT64_C(1) << 62)
/* Each takes a whole number of these from LOAN_BYTES, which bounds how many there are. */
#define GATHERED_UNIT 256
#define GATHERED_COUNT_MAX (LOAN_BYTES / GATHERED_UNIT)

/* Its bytes lie just below it, and the next write below those. */
struct gathered_write {
    uint32_t target, length;
    int64_t offset; /* or -1, for the file's position */
};

static inline bool gathered_is_sound(const struct gathered_write *write)
{
    return write->target < WRITE_TARGETS && write->length <= GATHERED_BYTES_MAX &&
           write->offset >= -1 && write->offset <= GATHERED_OFFSET_MAX;
}

static inline size_t gathered_size(size_t length)
{
    return ALIGN_UP(sizeof(struct gathered_write) + length, GATHERED_UNIT);
}

struct loan_outcome {
    /* A file's position; the bytes read from a stream; the number of answers from a directory; the
     * size of what was gathered. */
    uint32_t progress;
    bool closed;
};

struct platform_thread;

/* `bytes` to fill, or NULL if the thread, which is in a call, can take no such loan. The room is
 * good until something more is staged for the thread, which also voids the loan. */
void *platform_loan_room(struct platform_thread *thread, size_t bytes);
/* The outcome starts from `progress`. `epoch` was read before the facts were. */
void platform_lend(struct platform_thread *thread, enum loan_kind kind, uint32_t progress,
                   uint32_t epoch, int64_t valid_ns);
/* For both, the thread may be running. Neither blocks. */
uint32_t platform_loan_progress(const struct platform_thread *thread);
struct loan_outcome platform_end_loan(struct platform_thread *thread);

/* Lends no room, but the right to gather. False if the thread can take no loan. */
bool platform_lend_writes(struct platform_thread *thread, const struct write_targets *targets,
                          int64_t valid_ns);
/* Once a loan that gathers has ended: copies out the write that follows `*done` of the outcome's
 * progress, and advances. Returns its bytes, which the guest can still change, or NULL if there is
 * none. */
const void *platform_gathered(struct platform_thread *thread, uint32_t progress, uint32_t *done,
                              struct gathered_write *write);
