/* A trail: the events that the sentry, the gofer or egress leaves for the supervisor.
 *
 * 1. It is a ring in shared memory with one writing process, so an event costs no host call and
 *    outlives its writer.
 * 2. Beside it is a SOCK_SEQPACKET socket, the bell. The supervisor's first message there carries
 *    the memory. The writer rings when the reader is asleep, or when the ring is full; then it
 *    waits for an answer, so that no event is lost on the way.
 * 3. The reader trusts nothing in the memory; see cli/audit/record.h. */
#pragma once

#include <stdatomic.h>
#include <string.h>

#include "base/macros.h"

#define TRAIL_RING_BYTES (256 * KIB)
#define TRAIL_TEXTS 3
#define TRAIL_TEXT_BYTES_MAX (24 * KIB) /* a longer text is cut */
#define TRAIL_ALIGNMENT 8

/* Each with its texts and its value. */
enum trail_kind {
    TRAIL_NOTHING,    /* an event that did not come about after all */
    TRAIL_EXEC,       /* program, working directory, arguments with their NULs; the parent's pid */
    TRAIL_EXIT,       /* the wait status */
    TRAIL_CREATE,     /* path, a symbolic link's target; the mode */
    TRAIL_WRITE,      /* path */
    TRAIL_ATTRIBUTES, /* path */
    TRAIL_LINK,       /* old path, new path */
    TRAIL_REMOVE,     /* path */
    TRAIL_RENAME,     /* old path, new path; RENAME_* flags */
    TRAIL_LOOKUP,     /* name; the DNS type */
    TRAIL_CONNECT,    /* name or socket path, address, protocol; port */
    TRAIL_ACCEPT,     /* none, address, protocol; the guest's port */
    /* Refusals: */
    TRAIL_MISSING,     /* path, the name as it was given; the call. The host may lack it too. */
    TRAIL_READ_ONLY,   /* the same */
    TRAIL_FORBIDDEN,   /* the same */
    TRAIL_NO_NETWORK,  /* name, address, protocol; port, or 0 for a lookup */
    TRAIL_NO_LISTENER, /* the same, on loopback */
    TRAIL_NOT_ALLOWED, /* name, address, why; the same */
    TRAIL_UNSUPPORTED, /* the call */
    TRAIL_LIMIT,       /* its name */
    TRAIL_LAST_WORDS,  /* what was last written to standard error; ends a command's clues */
    TRAIL_KIND_COUNT,
};

enum trail_flag {
    TRAIL_CUT = 1 << 0,     /* shifted by a text's index */
    TRAIL_CHANGES = 1 << 3, /* the refused call was to change something */
    /* Sent, perhaps once more, only to explain why a command failed. */
    TRAIL_CLUE = 1 << 4,
    TRAIL_SURVIVED = 1 << 5, /* its process succeeded, or had a child fail */
    TRAIL_RECENT = 1 << 6,   /* it was among that process's last calls */
};

/* In the ring, its texts follow without NULs, and then padding. */
struct trail_event {
    uint32_t kind; /* with TRAIL_PENDING while the outcome is open */
    uint32_t flags;
    int64_t time_ns; /* monotonic */
    uint32_t command;
    int32_t pid, value;
    uint32_t lengths[TRAIL_TEXTS];
};
#define TRAIL_PENDING (UINT32_C(1) << 31)

struct trail_memory {
    _Atomic uint64_t head, tail;  /* bytes written and read, ever */
    atomic_bool is_wanted;        /* without it, only clues are written */
    atomic_bool has_hidden_paths; /* without it, what the system's trees lack is of no interest */
    atomic_bool is_asleep;
    _Alignas(TRAIL_ALIGNMENT) char ring[TRAIL_RING_BYTES];
};

enum trail_bell {
    TRAIL_BELL_NEWS = 1,
    TRAIL_BELL_FULL,
};

struct trail_text {
    const char *bytes;
    size_t length;
};

static inline struct trail_text trail_text(const char *text)
{
    return (struct trail_text){text, text ? strlen(text) : 0};
}

/* An event before it is written. Its time and lengths are filled in then. */
struct trail_entry {
    struct trail_event event;
    struct trail_text texts[TRAIL_TEXTS];
};

/* Takes the bell. If that descriptor is closed, this process has no trail, which is no error. */
MUST_CHECK int trail_attach(int bell);

extern struct trail_memory *trail_memory; /* NULL without a trail */

static inline bool trail_is_wanted(void)
{
    return trail_memory && atomic_load_explicit(&trail_memory->is_wanted, memory_order_relaxed);
}

/* These two take one thread at a time, and wait while the ring is full. */
void trail_add(const struct trail_entry *entry);
/* For what is about to be done, so that it is on record even if the process is killed meanwhile.
 * Returns a place for trail_settle, or -EIO if the supervisor has gone. */
MUST_CHECK int64_t trail_add_pending(const struct trail_entry *entry);
/* Says what came of it. Any thread may call this at any time. */
void trail_settle(int64_t place, enum trail_kind kind);
