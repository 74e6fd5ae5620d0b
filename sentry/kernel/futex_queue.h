/* Futex operations, and the queues that they share.
 *
 * A waiter reads the word and joins its queue without blocking in between, so under the kernel lock
 * no wake is lost. Operations that block (a compare-and-swap does) look at the word again. */
#pragma once

#include "abi/futex.h"
#include "base/list.h"
#include "sentry/mm/mm.h"

/* A futex word of the calling task. */
struct futex {
    guest_addr addr;
    struct mm_key key;
};

enum futex_waiter_kind {
    FUTEX_PLAIN,
    FUTEX_PI,         /* waits to own the word */
    FUTEX_REQUEUE_PI, /* waits to be told to take `target` */
};

struct futex_waiter {
    struct list link; /* a wake takes it off its queue */
    struct mm_key key;
    struct task *task;
    uint32_t bitset;
    enum futex_waiter_kind kind;
    struct mm_key target;
};

MUST_CHECK int futex_find(struct task *task, guest_addr addr, bool private, struct futex *futex);
MUST_CHECK int futex_read(struct task *task, const struct futex *futex, uint32_t *value);
/* -EAGAIN unless the word holds `expected`. */
MUST_CHECK int futex_expect(struct task *task, const struct futex *futex, uint32_t expected);

static inline bool futex_same(struct mm_key a, struct mm_key b)
{
    return a.object == b.object && a.offset == b.offset;
}

/* Puts `waiter` at the end of the queue of its key. */
void futex_enqueue(struct futex_waiter *waiter);
/* The first waiter on `key` if `after` is NULL, else the next one; NULL at the end. */
struct futex_waiter *futex_next(struct mm_key key, const struct futex_waiter *after);
void futex_wake_waiter(struct futex_waiter *waiter);
/* Blocks until one of the queued `waiters` is woken, and returns its index; or -ETIMEDOUT or
 * -ERESTARTSYS. None is queued afterwards. */
MUST_CHECK int futex_sleep(struct futex_waiter *waiters, size_t count, int64_t deadline_ns);

/* These are futex(2)'s operations, with its results. Those that wait or change a word block. */
MUST_CHECK int futex_wait(struct task *task, const struct futex *futex, uint32_t expected,
                          uint32_t bitset, int64_t deadline_ns);
int futex_wake(const struct futex *futex, int count, uint32_t bitset);
MUST_CHECK int futex_requeue(const struct futex *from, const struct futex *to, int wake_count,
                             int move_count);
MUST_CHECK int futex_wake_op(struct task *task, const struct futex *first, int first_count,
                             const struct futex *second, int second_count, uint32_t operation);

/* With `try_only`, gives -EAGAIN rather than wait. */
MUST_CHECK int futex_lock_pi(struct task *task, const struct futex *futex, bool try_only,
                             int64_t deadline_ns);
MUST_CHECK int futex_unlock_pi(struct task *task, const struct futex *futex);
MUST_CHECK int futex_wait_requeue_pi(struct task *task, const struct futex *futex,
                                     uint32_t expected, const struct futex *lock,
                                     int64_t deadline_ns);
MUST_CHECK int futex_requeue_pi(const struct futex *from, const struct futex *lock, int move_count);
/* Lets those who wait for the PI futexes of `owner` take them. */
void futex_abandon_pi(const struct task *owner);
