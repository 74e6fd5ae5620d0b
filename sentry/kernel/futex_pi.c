/* Priority-inheritance futexes. Priorities do not reach the host, so what remains is ownership.
 *
 * 1. The word names the owner; the sentry keeps no other record of it.
 * 2. A task sleeps only after it has seen FUTEX_WAITERS in the word. From then on guests leave the
 *    word alone, so the owner hands it over with a plain write, without blocking.
 * 3. Any other change of owner wakes the waiters, which start again from the word. */
#include "sentry/kernel/futex_queue.h"
#include "sentry/kernel/task.h"

/* How far a chain of owners that wait for each other is followed. */
#define OWNER_CHAIN_MAX 1024

struct pi_waiter {
    struct futex_waiter waiter;
    struct list link;
    bool granted, owner_died;
};

static struct list pi_waiters = LIST_INITIALIZER(pi_waiters);

static int32_t owner_of(uint32_t word)
{
    return (int32_t)(word & LINUX_FUTEX_TID_MASK);
}

static void restart_waiters(const struct futex *futex)
{
    for (struct futex_waiter *waiter = NULL; (waiter = futex_next(futex->key, NULL));)
        futex_wake_waiter(waiter);
}

/* 0 once the word has gone from `old` to `desired`; 1 if it had changed. */
static int swap_word(struct task *task, const struct futex *futex, uint32_t old, uint32_t desired)
{
    uint32_t found = old;
    int err = mm_compare_swap(task, futex->addr, &found, desired);
    return err < 0 ? err : found != old;
}

static int check_owner(const struct task *task, int32_t tid)
{
    const struct task *owner = task_find(tid);
    if (!owner || !owner->mm)
        return -ESRCH;
    for (int depth = 0; owner && owner->futex.pi_owner != 0; depth++) {
        if (owner->futex.pi_owner == task->tid || depth == OWNER_CHAIN_MAX)
            return -EDEADLK;
        owner = task_find(owner->futex.pi_owner);
    }
    return 0;
}

/* 0 once the task owns the futex; 1 to start again, with `*dead_owner` set if that is why. */
static int wait_for_owner(struct task *task, const struct futex *futex, int32_t owner,
                          int64_t deadline_ns, int32_t *dead_owner)
{
    struct pi_waiter pi = {.waiter = {.key = futex->key, .task = task, .kind = FUTEX_PI}};
    futex_enqueue(&pi.waiter);
    list_append(&pi_waiters, &pi.link);
    task->futex.pi_owner = owner;
    int err = futex_sleep(&pi.waiter, 1, deadline_ns);
    *dead_owner = pi.owner_died ? task->futex.pi_owner : 0;
    task->futex.pi_owner = 0;
    list_remove(&pi.link);
    if (err < 0)
        return err == -ERESTARTSYS ? -ERESTARTNOINTR : err;
    return !pi.granted;
}

/* One look at the word: 0 once the task owns the futex, and 1 to look again. */
static int lock_step(struct task *task, const struct futex *futex, bool try_only,
                     int64_t deadline_ns, int32_t *dead_owner)
{
    uint32_t word = 0;
    int err = futex_read(task, futex, &word);
    if (err < 0)
        return err;
    int32_t owner = owner_of(word);
    if (owner == task->tid)
        return -EDEADLK;
    const struct futex_waiter *first = futex_next(futex->key, NULL);
    if (first && first->kind != FUTEX_PI)
        return -EINVAL;

    if (owner == 0 || owner == *dead_owner) {
        uint32_t died = owner != 0 ? LINUX_FUTEX_OWNER_DIED : word & LINUX_FUTEX_OWNER_DIED;
        int result = swap_word(task, futex, word, (uint32_t)task->tid | died);
        if (result == 0)
            restart_waiters(futex);
        return result;
    }
    if (!(word & LINUX_FUTEX_WAITERS)) {
        err = swap_word(task, futex, word, word | LINUX_FUTEX_WAITERS);
        return err < 0 ? err : 1;
    }
    err = check_owner(task, owner);
    if (err < 0)
        return err;
    return try_only ? -EAGAIN : wait_for_owner(task, futex, owner, deadline_ns, dead_owner);
}

int futex_lock_pi(struct task *task, const struct futex *futex, bool try_only, int64_t deadline_ns)
{
    int32_t dead_owner = 0;
    for (;;) {
        int result = lock_step(task, futex, try_only, deadline_ns, &dead_owner);
        if (result <= 0)
            return result;
        if (signal_fatal_pending(task))
            return -ERESTARTNOINTR;
    }
}

/* To the waiter with the highest real-time priority that came first. */
static int hand_over(struct task *task, const struct futex *futex, struct futex_waiter *first)
{
    struct futex_waiter *heir = first;
    for (struct futex_waiter *other = first; other; other = futex_next(futex->key, other)) {
        if (other->kind != FUTEX_PI)
            return -EINVAL;
        if (other->task->tuning.priority > heir->task->tuning.priority)
            heir = other;
    }
    uint32_t word = (uint32_t)heir->task->tid | LINUX_FUTEX_WAITERS;
    int err = mm_write(task->mm, futex->addr, &word, sizeof(word));
    if (err < 0)
        return err;
    for (struct futex_waiter *other = first; other; other = futex_next(futex->key, other))
        other->task->futex.pi_owner = other == heir ? 0 : heir->task->tid;
    container_of(heir, struct pi_waiter, waiter)->granted = true;
    futex_wake_waiter(heir);
    return 0;
}

int futex_unlock_pi(struct task *task, const struct futex *futex)
{
    int result = 1;
    while (result == 1 && !signal_fatal_pending(task)) {
        uint32_t word = 0;
        int err = futex_read(task, futex, &word);
        if (err < 0)
            return err;
        if (owner_of(word) != task->tid)
            return -EPERM;
        struct futex_waiter *first = futex_next(futex->key, NULL);
        if (first)
            return hand_over(task, futex, first);
        result = swap_word(task, futex, word, 0);
    }
    restart_waiters(futex); /* those that came during the swap */
    return result == 1 ? -EAGAIN : result;
}

int futex_wait_requeue_pi(struct task *task, const struct futex *futex, uint32_t expected,
                          const struct futex *lock, int64_t deadline_ns)
{
    int err = futex_same(futex->key, lock->key) ? -EINVAL : futex_expect(task, futex, expected);
    if (err < 0)
        return err;
    struct futex_waiter waiter = {
        .key = futex->key, .task = task, .kind = FUTEX_REQUEUE_PI, .target = lock->key};
    futex_enqueue(&waiter);
    err = futex_sleep(&waiter, 1, deadline_ns);
    if (err < 0)
        return err == -ERESTARTSYS ? -ERESTARTNOINTR : err;
    /* The wake is spent, so the call cannot start over. */
    err = futex_lock_pi(task, lock, false, deadline_ns);
    return err == -ERESTARTNOINTR ? -EAGAIN : err;
}

/* Each waiter moves itself to the lock, in the order in which they are woken. */
int futex_requeue_pi(const struct futex *from, const struct futex *lock, int move_count)
{
    int done = 0;
    for (struct futex_waiter *waiter = NULL;
         done <= move_count && (waiter = futex_next(from->key, NULL)); done++) {
        if (waiter->kind != FUTEX_REQUEUE_PI || !futex_same(waiter->target, lock->key))
            return -EINVAL;
        futex_wake_waiter(waiter);
    }
    return done;
}

void futex_abandon_pi(const struct task *owner)
{
    list_for_each (pi, &pi_waiters, struct pi_waiter, link) {
        if (pi->waiter.task->futex.pi_owner == owner->tid) {
            pi->owner_died = true;
            futex_wake_waiter(&pi->waiter);
        }
    }
}
