/* The table of futex waiters, the plain operations on it, and what a task releases as it ends. */
#include "base/hash.h"
#include "sentry/kernel/futex_queue.h"
#include "sentry/kernel/task.h"

/* A task has at most LINUX_FUTEX_WAITV_MAX waiters, and nearly always one. */
#define FUTEX_BUCKETS 4096

struct bucket {
    struct list waiters;
    uint64_t searched_at; /* futex_searches, when someone last looked for a waiter here */
};

uint64_t futex_searches;

static struct bucket *bucket_of(struct mm_key key)
{
    static struct bucket buckets[FUTEX_BUCKETS];
    struct bucket *bucket = &buckets[hash_bytes(&key, sizeof(key), 0) % FUTEX_BUCKETS];
    if (!bucket->waiters.next)
        list_init(&bucket->waiters);
    return bucket;
}

int futex_find(struct task *task, guest_addr addr, bool private, struct futex *futex)
{
    if (addr.raw % sizeof(uint32_t) != 0)
        return -EINVAL;
    if (!guest_range_valid(addr, sizeof(uint32_t)))
        return -EFAULT;
    *futex = (struct futex){addr, {task->mm, addr.raw}};
    return private ? 0 : mm_key_at(task->mm, addr, &futex->key);
}

int futex_read(struct task *task, const struct futex *futex, uint32_t *value)
{
    return mm_read(task->mm, value, futex->addr, sizeof(*value));
}

int futex_expect(struct task *task, const struct futex *futex, uint32_t expected)
{
    uint32_t value = 0;
    int err = futex_read(task, futex, &value);
    if (err < 0)
        return err;
    return value == expected ? 0 : -EAGAIN;
}

void futex_enqueue(struct futex_waiter *waiter)
{
    list_append(&bucket_of(waiter->key)->waiters, &waiter->link);
}

struct futex_waiter *futex_next(struct mm_key key, const struct futex_waiter *after)
{
    struct bucket *bucket = bucket_of(key);
    bucket->searched_at = ++futex_searches;
    for (struct list *link = after ? after->link.next : bucket->waiters.next;
         link != &bucket->waiters; link = link->next) {
        struct futex_waiter *waiter = container_of(link, struct futex_waiter, link);
        if (futex_same(waiter->key, key))
            return waiter;
    }
    return NULL;
}

void futex_wake_waiter(struct futex_waiter *waiter)
{
    list_remove(&waiter->link);
    task_wake(waiter->task);
}

int futex_sleep(struct futex_waiter *waiters, size_t count, int64_t deadline_ns)
{
    int result = 0;
    for (bool done = false; !done;) {
        result = task_sleep(waiters->task, deadline_ns);
        done = result < 0;
        for (size_t i = 0; i < count; i++) {
            if (list_empty(&waiters[i].link)) {
                result = (int)i;
                done = true;
            }
        }
    }
    for (size_t i = 0; i < count; i++)
        list_remove(&waiters[i].link);
    return result;
}

int futex_wait(struct task *task, const struct futex *futex, uint32_t expected, uint32_t bitset,
               int64_t deadline_ns)
{
    /* The word as it was when the call began will do, unless a wake may have been missed since. */
    uint32_t value = 0;
    bool quiet = bucket_of(futex->key)->searched_at <= task->futex.searches_at_resume;
    int err = quiet ? guest_read(task, &value, futex->addr, sizeof(value))
                    : futex_read(task, futex, &value);
    if (err < 0 || value != expected)
        return err < 0 ? err : -EAGAIN;
    struct futex_waiter waiter = {.key = futex->key, .task = task, .bitset = bitset};
    futex_enqueue(&waiter);
    return futex_sleep(&waiter, 1, deadline_ns);
}

int futex_wake(const struct futex *futex, int count, uint32_t bitset)
{
    int woken = 0;
    struct futex_waiter *next = futex_next(futex->key, NULL);
    while (next) {
        struct futex_waiter *waiter = next;
        if (waiter->kind != FUTEX_PLAIN)
            return -EINVAL;
        next = futex_next(futex->key, waiter);
        if (!(waiter->bitset & bitset))
            continue;
        futex_wake_waiter(waiter);
        if (++woken >= count) /* As on Linux, a count of 0 still wakes one. */
            break;
    }
    return woken;
}

int futex_requeue(const struct futex *from, const struct futex *to, int wake_count, int move_count)
{
    int done = 0;
    struct futex_waiter *next = futex_next(from->key, NULL);
    for (; next && done - wake_count < move_count; done++) {
        struct futex_waiter *waiter = next;
        if (waiter->kind != FUTEX_PLAIN)
            return -EINVAL;
        next = futex_next(from->key, waiter);
        if (done < wake_count) {
            futex_wake_waiter(waiter);
        } else if (!futex_same(from->key, to->key)) {
            list_remove(&waiter->link);
            waiter->key = to->key;
            futex_enqueue(waiter);
        }
    }
    return done;
}

static int32_t signed_12_bits(uint32_t field)
{
    return (int32_t)((field & 0xfff) ^ 0x800) - 0x800;
}

static uint32_t operate(uint32_t code, uint32_t value, uint32_t operand)
{
    switch (code) {
    case LINUX_FUTEX_OP_SET:
        return operand;
    case LINUX_FUTEX_OP_ADD:
        return value + operand;
    case LINUX_FUTEX_OP_OR:
        return value | operand;
    case LINUX_FUTEX_OP_ANDN:
        return value & ~operand;
    default:
        return value ^ operand;
    }
}

/* 1 or 0, or -ENOSYS. */
static int compare(uint32_t code, int32_t value, int32_t operand)
{
    switch (code) {
    case LINUX_FUTEX_OP_CMP_EQ:
        return value == operand;
    case LINUX_FUTEX_OP_CMP_NE:
        return value != operand;
    case LINUX_FUTEX_OP_CMP_LT:
        return value < operand;
    case LINUX_FUTEX_OP_CMP_LE:
        return value <= operand;
    case LINUX_FUTEX_OP_CMP_GT:
        return value > operand;
    case LINUX_FUTEX_OP_CMP_GE:
        return value >= operand;
    default:
        return -ENOSYS;
    }
}

int futex_wake_op(struct task *task, const struct futex *first, int first_count,
                  const struct futex *second, int second_count, uint32_t operation)
{
    uint32_t code = operation >> 28 & 7;
    uint32_t operand = (uint32_t)signed_12_bits(operation >> 12);
    if (operation >> 28 & LINUX_FUTEX_OP_OPARG_SHIFT)
        operand = 1U << (operand & 31);
    if (code > LINUX_FUTEX_OP_XOR)
        return -ENOSYS;

    uint32_t found = 0;
    int err = futex_read(task, second, &found);
    for (uint32_t tried = ~found; err == 0 && tried != found;) {
        if (signal_fatal_pending(task))
            return -EINTR;
        tried = found;
        err = mm_compare_swap(task, second->addr, &found, operate(code, tried, operand));
    }
    if (err < 0)
        return err;

    int holds = compare(operation >> 24 & 15, (int32_t)found, signed_12_bits(operation));
    if (holds < 0)
        return holds;
    int woken = futex_wake(first, first_count, LINUX_FUTEX_BITSET_MATCH_ANY);
    if (woken < 0 || !holds)
        return woken;
    int more = futex_wake(second, second_count, LINUX_FUTEX_BITSET_MATCH_ANY);
    return more < 0 ? more : woken + more;
}

/* The other side of a robust or tid futex waits without FUTEX_PRIVATE_FLAG. */
static void wake_one_at(struct task *task, guest_addr addr)
{
    struct futex futex;
    if (futex_find(task, addr, false, &futex) == 0)
        futex_wake(&futex, 1, LINUX_FUTEX_BITSET_MATCH_ANY);
}

/* Marks the futex of the list entry `link` as having lost its owner, if that is `task`. */
static int release_robust(struct task *task, uint64_t link, uint64_t offset, bool pending)
{
    bool is_pi = link & 1;
    guest_addr addr = guest_at(ALIGN_DOWN(link, 2) + offset);
    uint32_t found = 0;
    if (addr.raw % sizeof(found) != 0)
        return -EINVAL;
    int err = mm_read(task->mm, &found, addr, sizeof(found));
    if (err < 0)
        return err;
    /* It may have ended between unlocking and waking. */
    bool wake = pending && (found & LINUX_FUTEX_TID_MASK) == 0;
    /* Only the waiters bit of a held futex can change under us, and only once. */
    for (int try = 0; try < 2 && (found & LINUX_FUTEX_TID_MASK) == (uint32_t)task->tid; try++) {
        uint32_t tried = found;
        err = mm_compare_swap(task, addr, &found,
                              (tried & LINUX_FUTEX_WAITERS) | LINUX_FUTEX_OWNER_DIED);
        if (err < 0)
            return err;
        if (found == tried) {
            wake = found & LINUX_FUTEX_WAITERS;
            break;
        }
    }
    if (wake && !is_pi)
        wake_one_at(task, addr);
    return 0;
}

static void release_robust_list(struct task *task, guest_addr list)
{
    struct linux_robust_list_head head;
    if (mm_read(task->mm, &head, list, sizeof(head)) < 0)
        return;
    uint64_t link = head.first;
    for (int i = 0; i < LINUX_ROBUST_LIST_LIMIT && ALIGN_DOWN(link, 2) != list.raw; i++) {
        /* Once the futex is released its entry may be freed, so the successor comes first. */
        uint64_t next = 0;
        int err = mm_read(task->mm, &next, guest_at(ALIGN_DOWN(link, 2)), sizeof(next));
        if (link != head.pending && release_robust(task, link, head.futex_offset, false) < 0)
            return;
        if (err < 0)
            return;
        link = next;
    }
    if (head.pending != 0)
        release_robust(task, head.pending, head.futex_offset, true);
}

void futex_task_release(struct task *task)
{
    struct task_futex held = task->futex;
    task->futex = (struct task_futex){0};
    if (!task->mm)
        return;
    if (held.robust_list.raw != 0)
        release_robust_list(task, held.robust_list);
    futex_abandon_pi(task);
    if (held.clear_child_tid.raw != 0) {
        uint32_t zero = 0;
        IGNORE(mm_write(task->mm, held.clear_child_tid, &zero, sizeof(zero)));
        wake_one_at(task, held.clear_child_tid);
    }
}
