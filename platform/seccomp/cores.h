/* What the sentry knows of each core, and where it wants guests and spinning workers to run.
 *
 * The kernel lock guards this state. Workers read the atomics without it. */
#pragma once

#include "platform/internal.h"

/* Holds for a time, which grows while its cause keeps coming back. */
struct mark {
    _Atomic uint64_t until, length;
};

struct core {
    atomic_uint busy_threads; /* those that last reported from it */
    unsigned chatty_threads;  /* of those */
    uint64_t last_call;
    struct mark crowded;
    unsigned quick_handoffs;    /* by yielding, since the last slow one */
    _Atomic uint64_t vacant_at; /* when its worker last found that nothing else wants it */
    uint64_t shared_since;      /* 0 while one guest at most runs on it */
    unsigned failed_moves;
};
extern struct core cores[WORKERS_MAX];

static inline unsigned core_index(const struct core *core)
{
    return (unsigned)(core - cores);
}

static inline struct core *core_of(const struct platform_thread *thread)
{
    return &cores[thread->cpu % WORKERS_MAX];
}

bool cpu_allowed(unsigned cpu);
/* Whether other work wants the cores, so that waiting takes time from that work and from ours. The
 * host would have used an idle one, so a delay on any core speaks for all. */
bool cores_are_scarce(void);
void cores_mark_scarce(void);
/* Whether, beyond that, each yield there gives it away for a time slice. */
bool core_is_crowded(const struct core *core);
/* Whether its worker may spin. */
bool core_is_spare(const struct core *core);
/* Whether guests leave some core free. */
bool cores_suffice(void);
/* The next core after `after` that has no guest; NULL if the search comes back to `home`. */
struct core *core_next_without_guests(const struct core *home, const struct core *after);

/* The thread has become busy (+1), or is no longer (-1). */
void cores_count(const struct platform_thread *thread, int change);
/* It has reported, after running its own code for `ran_ticks`. */
void cores_note_call(struct platform_thread *thread, uint32_t ran_ticks, uint64_t now);
/* Its handoff has, or has not, waited out a time slice that was not the sentry's own. */
void cores_note_handoff(const struct platform_thread *thread, bool was_slow);
/* It is about to run guest code, and may be told to move. Returns a core whose worker should wake
 * and see whether it is vacant, or NULL. */
struct core *cores_place(struct platform_thread *thread, uint64_t now);
