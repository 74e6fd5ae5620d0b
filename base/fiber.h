/* Fibers, and the one kernel lock that they run under.
 *
 * 1. A fiber runs only while its host thread holds the kernel lock, so code between two blocking
 *    points is atomic. Timer and watch callbacks hold the lock too, and must not block.
 * 2. A fiber may resume on another host thread: keep nothing in thread-local storage, errno
 *    included, across a blocking point.
 * 3. "Blocks", in any header, means that other fibers may run before the call returns. */
#pragma once

#include "base/list.h"

/* Stacks have a guard page. Keep buffers of more than a few pages off them. */
#define FIBER_STACK_BYTES (128 * KIB)

struct fiber;

/* Makes a runnable fiber, which is freed when `entry` returns. NULL without memory. */
MUST_CHECK struct fiber *fiber_new(void (*entry)(void *owner), void *owner);
/* NULL in a callback. */
struct fiber *fiber_current(void);
void *fiber_owner(const struct fiber *fiber);

/* Blocks until fiber_wake. Wakes can be stale, so the caller loops on its condition. */
void fiber_park(void);
/* Makes a parked fiber runnable; does nothing to any other. */
void fiber_wake(struct fiber *fiber);
/* Blocks until the other runnable fibers and pending events have had a turn. */
void fiber_yield(void);

/* Has `catch_up` called once, before any other fiber runs or this one runs again. It may take free
 * mutexes, but must not block. A callback that it could mind calls fiber_catch_up first. */
void fiber_before_next(void (*catch_up)(void));
/* Makes that call now, if one is due. */
void fiber_catch_up(void);

/* Drops the kernel lock around a short host call or copy, staying on this host thread. Touch only
 * what no other fiber can reach until kernel_relock, which takes what kernel_unlock returned. */
MUST_CHECK struct fiber *kernel_unlock(void);
void kernel_relock(struct fiber *fiber);

/* Runs a host call that may take long (fsync, a write to a terminal) on a spare thread, without
 * the lock, and blocks until it returns. Nothing interrupts the wait. */
int64_t fiber_offload(int64_t (*call)(void *argument), void *argument);

/* A lock that may be held across blocking points. Nothing interrupts the wait. Zeroed is free. */
struct mutex {
    struct fiber *owner;
    struct fiber *first, *last;
};
void mutex_lock(struct mutex *mutex);
void mutex_unlock(struct mutex *mutex);
DEFINE_AUTO(mutex, struct mutex, mutex_unlock)
/* Holds `mutex` to the end of the scope. */
#define MUTEX_GUARD(held) AUTO(mutex) UNUSED struct mutex *guard_ = mutex_locked(held)
static inline struct mutex *mutex_locked(struct mutex *mutex)
{
    mutex_lock(mutex);
    return mutex;
}
