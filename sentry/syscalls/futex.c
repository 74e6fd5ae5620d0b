/* futex, futex_waitv, and the addresses that a task's exit releases. */
#include "base/alloc.h"
#include "sentry/kernel/futex_queue.h"
#include "sentry/syscalls/syscalls.h"

static int64_t wait_or_restart(struct task *task, const struct restart_block *block);

/* A wait with a timeout keeps its deadline over a restart, and a handler always ends it. */
static int64_t wait_at(struct task *task, guest_addr addr, bool private, uint32_t expected,
                       uint32_t bitset, int64_t deadline_ns)
{
    struct futex futex;
    int err = futex_find(task, addr, private, &futex);
    if (err == 0)
        err = futex_wait(task, &futex, expected, bitset, deadline_ns);
    if (err != -ERESTARTSYS || deadline_ns == DEADLINE_NEVER)
        return err;
    task->restart =
        (struct restart_block){wait_or_restart, deadline_ns, {addr.raw, private, expected, bitset}};
    return -ERESTART_RESTARTBLOCK;
}

static int64_t wait_or_restart(struct task *task, const struct restart_block *block)
{
    return wait_at(task, guest_at(block->words[0]), block->words[1], (uint32_t)block->words[2],
                   (uint32_t)block->words[3], block->deadline_ns);
}

static bool takes_clock(int command)
{
    return command == LINUX_FUTEX_WAIT_BITSET || command == LINUX_FUTEX_WAIT_REQUEUE_PI ||
           command == LINUX_FUTEX_LOCK_PI2;
}

/* Leaves `*deadline_ns` alone for a command without a timeout. */
static int read_deadline(struct task *task, int command, bool realtime, guest_addr timeout,
                         int64_t *deadline_ns)
{
    bool timed =
        takes_clock(command) || command == LINUX_FUTEX_WAIT || command == LINUX_FUTEX_LOCK_PI;
    if (!timed || timeout.raw == 0)
        return 0;
    int err = guest_read_timespec(task, timeout, deadline_ns);
    if (err < 0)
        return err;
    if (command == LINUX_FUTEX_WAIT)
        *deadline_ns = deadline_after(*deadline_ns);
    else if (realtime || command == LINUX_FUTEX_LOCK_PI)
        *deadline_ns = deadline_at(LINUX_CLOCK_REALTIME, *deadline_ns);
    return 0;
}

static int on_two_futexes(struct task *task, const struct syscall_args *args, int command,
                          const struct futex *first, int64_t deadline_ns)
{
    struct futex second;
    int err =
        futex_find(task, arg_addr(args, 4), arg_i32(args, 1) & LINUX_FUTEX_PRIVATE_FLAG, &second);
    if (err < 0)
        return err;
    int count = arg_i32(args, 2);
    int second_count = arg_i32(args, 3);
    if (command == LINUX_FUTEX_WAKE_OP)
        return futex_wake_op(task, first, count, &second, second_count, arg_u32(args, 5));
    if (command == LINUX_FUTEX_WAIT_REQUEUE_PI)
        return futex_wait_requeue_pi(task, first, arg_u32(args, 2), &second, deadline_ns);

    bool is_pi = command == LINUX_FUTEX_CMP_REQUEUE_PI;
    if (count < 0 || second_count < 0 ||
        (is_pi && (count != 1 || futex_same(first->key, second.key))))
        return -EINVAL;
    err = command == LINUX_FUTEX_REQUEUE ? 0 : futex_expect(task, first, arg_u32(args, 5));
    if (err < 0)
        return err;
    return is_pi ? futex_requeue_pi(first, &second, second_count)
                 : futex_requeue(first, &second, count, second_count);
}

SYSCALL(futex)
{
    int operation = arg_i32(args, 1);
    int command = operation & ~(LINUX_FUTEX_PRIVATE_FLAG | LINUX_FUTEX_CLOCK_REALTIME);
    bool private = operation & LINUX_FUTEX_PRIVATE_FLAG;
    bool realtime = operation & LINUX_FUTEX_CLOCK_REALTIME;
    int64_t deadline_ns = DEADLINE_NEVER;
    int err = read_deadline(task, command, realtime, arg_addr(args, 3), &deadline_ns);
    if (err < 0)
        return err;
    if (command < 0 || command == LINUX_FUTEX_FD || command > LINUX_FUTEX_LOCK_PI2 ||
        (realtime && !takes_clock(command)))
        return -ENOSYS;

    bool has_bitset = command == LINUX_FUTEX_WAIT_BITSET || command == LINUX_FUTEX_WAKE_BITSET;
    uint32_t bitset = has_bitset ? arg_u32(args, 5) : LINUX_FUTEX_BITSET_MATCH_ANY;
    if (bitset == 0)
        return -EINVAL;
    if (command == LINUX_FUTEX_WAIT || command == LINUX_FUTEX_WAIT_BITSET)
        return wait_at(task, arg_addr(args, 0), private, arg_u32(args, 2), bitset, deadline_ns);

    struct futex futex;
    err = futex_find(task, arg_addr(args, 0), private, &futex);
    if (err < 0)
        return err;
    switch (command) {
    case LINUX_FUTEX_WAKE:
    case LINUX_FUTEX_WAKE_BITSET:
        return futex_wake(&futex, arg_i32(args, 2), bitset);
    case LINUX_FUTEX_LOCK_PI:
    case LINUX_FUTEX_LOCK_PI2:
    case LINUX_FUTEX_TRYLOCK_PI:
        return futex_lock_pi(task, &futex, command == LINUX_FUTEX_TRYLOCK_PI, deadline_ns);
    case LINUX_FUTEX_UNLOCK_PI:
        return futex_unlock_pi(task, &futex);
    default:
        return on_two_futexes(task, args, command, &futex, deadline_ns);
    }
}

/* Checks every entry before it compares any word, as Linux does. */
static int prepare_waiters(struct task *task, const struct linux_futex_waitv *entries, size_t count,
                           struct futex_waiter *waiters)
{
    for (size_t i = 0; i < count; i++) {
        if ((entries[i].flags & ~LINUX_FUTEX_PRIVATE_FLAG) != LINUX_FUTEX2_SIZE_U32 ||
            entries[i].reserved != 0 || entries[i].value > UINT32_MAX)
            return -EINVAL;
    }
    int mismatch = 0;
    for (size_t i = 0; i < count; i++) {
        struct futex futex;
        int err = futex_find(task, guest_at(entries[i].addr),
                             entries[i].flags & LINUX_FUTEX_PRIVATE_FLAG, &futex);
        if (err < 0)
            return err;
        if (mismatch == 0)
            mismatch = futex_expect(task, &futex, (uint32_t)entries[i].value);
        waiters[i] = (struct futex_waiter){
            .key = futex.key, .task = task, .bitset = LINUX_FUTEX_BITSET_MATCH_ANY};
    }
    return mismatch;
}

SYSCALL(futex_waitv)
{
    size_t count = arg_u32(args, 1);
    if (arg_u32(args, 2) != 0 || count == 0 || count > LINUX_FUTEX_WAITV_MAX ||
        arg_u64(args, 0) == 0)
        return -EINVAL;
    int64_t deadline_ns = DEADLINE_NEVER;
    if (arg_u64(args, 3) != 0) {
        int clock = arg_i32(args, 4);
        if (clock != LINUX_CLOCK_REALTIME && clock != LINUX_CLOCK_MONOTONIC)
            return -EINVAL;
        int err = guest_read_timespec(task, arg_addr(args, 3), &deadline_ns);
        if (err < 0)
            return err;
        deadline_ns = deadline_at(clock, deadline_ns);
    }

    struct linux_futex_waitv entries[LINUX_FUTEX_WAITV_MAX];
    AUTO(mem) struct futex_waiter *waiters = mem_array(count, sizeof(*waiters));
    if (!waiters)
        return -ENOMEM;
    int err = guest_read(task, entries, arg_addr(args, 0), count * sizeof(entries[0]));
    if (err == 0)
        err = prepare_waiters(task, entries, count, waiters);
    if (err < 0)
        return err;
    for (size_t i = 0; i < count; i++)
        futex_enqueue(&waiters[i]);
    return futex_sleep(waiters, count, deadline_ns);
}

SYSCALL(set_tid_address)
{
    task->futex.clear_child_tid = arg_addr(args, 0);
    return task->tid;
}

SYSCALL(set_robust_list)
{
    if (arg_u64(args, 1) != sizeof(struct linux_robust_list_head))
        return -EINVAL;
    task->futex.robust_list = arg_addr(args, 0);
    return 0;
}

SYSCALL(get_robust_list)
{
    struct task *target = task_named(task, arg_i32(args, 0));
    if (!target)
        return -ESRCH;
    if (!cred_may_inspect(task, target, true))
        return -EPERM;
    uint64_t size = sizeof(struct linux_robust_list_head);
    int err = guest_write(task, arg_addr(args, 2), &size, sizeof(size));
    if (err < 0)
        return err;
    return guest_write(task, arg_addr(args, 1), &target->futex.robust_list, sizeof(guest_addr));
}
