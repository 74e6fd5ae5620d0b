/* Scheduling policies and their parameters. */
#include "abi/scheduling.h"
#include "sentry/kernel/extensible.h"
#include "sentry/syscalls/syscalls.h"

#define ROUND_ROBIN_SLICE_NS (100 * NS_PER_MS)
#define FAIR_SLICE_NS (4 * NS_PER_MS)
#define KEEP_POLICY (-1)

static int priority_max(int policy)
{
    if (policy == LINUX_SCHED_FIFO || policy == LINUX_SCHED_RR)
        return LINUX_RT_PRIORITY_MAX;
    bool known = policy == LINUX_SCHED_NORMAL || policy == LINUX_SCHED_BATCH ||
                 policy == LINUX_SCHED_IDLE || policy == LINUX_SCHED_DEADLINE;
    return known ? 0 : -EINVAL;
}

/* Whether the change stays within what the target's limits allow anyone. */
static bool is_modest(const struct task *task, const struct task *target,
                      const struct task_tuning *wanted)
{
    const struct task_tuning *old = &target->tuning;
    uint64_t rtprio = task_rlimit(target, LINUX_RLIMIT_RTPRIO);
    bool leaves_idle = old->policy == LINUX_SCHED_IDLE && wanted->policy != LINUX_SCHED_IDLE;
    if ((wanted->nice < old->nice || leaves_idle) &&
        !tuning_may_have_nice(task, target, wanted->nice))
        return false;
    if (wanted->priority > 0 && wanted->policy != old->policy && rtprio == 0)
        return false;
    if (wanted->priority > old->priority && (uint64_t)wanted->priority > rtprio)
        return false;
    return wanted->reset_on_fork || !old->reset_on_fork;
}

static int set_scheduling(struct task *task, struct task *target, const struct task_tuning *wanted)
{
    int max = priority_max(wanted->policy);
    if (max < 0 || wanted->priority < MIN(max, 1) || wanted->priority > max)
        return -EINVAL;
    if (wanted->policy == LINUX_SCHED_DEADLINE) /* We could keep no such promise. */
        return -EINVAL;
    if (!tuning_is_privileged(task) &&
        !(tuning_may_schedule(task, target) && is_modest(task, target, wanted)))
        return -EPERM;
    target->tuning = *wanted;
    return 0;
}

static int find_target(struct task *task, int32_t tid, struct task **target)
{
    if (tid < 0)
        return -EINVAL;
    *target = task_named(task, tid);
    return *target ? 0 : -ESRCH;
}

static int set_policy(struct task *task, int32_t tid, int policy, guest_addr param)
{
    if (param.raw == 0 || tid < 0)
        return -EINVAL;
    int32_t priority = 0;
    struct task *target = NULL;
    int err = guest_read(task, &priority, param, sizeof(priority));
    if (err == 0)
        err = find_target(task, tid, &target);
    if (err < 0)
        return err;
    struct task_tuning wanted = target->tuning;
    wanted.priority = priority;
    if (policy != KEEP_POLICY) {
        wanted.policy = policy & ~LINUX_SCHED_RESET_ON_FORK;
        wanted.reset_on_fork = policy & LINUX_SCHED_RESET_ON_FORK;
    }
    return set_scheduling(task, target, &wanted);
}

SYSCALL(sched_setscheduler)
{
    if (arg_i32(args, 1) < 0)
        return -EINVAL;
    return set_policy(task, arg_i32(args, 0), arg_i32(args, 1), arg_addr(args, 2));
}

SYSCALL(sched_setparam)
{
    return set_policy(task, arg_i32(args, 0), KEEP_POLICY, arg_addr(args, 1));
}

SYSCALL(sched_getscheduler)
{
    struct task *target = NULL;
    int err = find_target(task, arg_i32(args, 0), &target);
    if (err < 0)
        return err;
    return target->tuning.policy | (target->tuning.reset_on_fork ? LINUX_SCHED_RESET_ON_FORK : 0);
}

SYSCALL(sched_getparam)
{
    struct task *target = NULL;
    int err = arg_u64(args, 1) == 0 ? -EINVAL : find_target(task, arg_i32(args, 0), &target);
    if (err < 0)
        return err;
    return guest_write(task, arg_addr(args, 1), &target->tuning.priority, sizeof(int32_t));
}

/* A size that will not do is replaced with ours. */
static int read_attr(struct task *task, guest_addr addr, struct linux_sched_attr *attr)
{
    uint32_t size = 0;
    if (guest_read(task, &size, addr, sizeof(size)) < 0)
        return -EFAULT;
    size = size == 0 ? LINUX_SCHED_ATTR_SIZE_VER0 : size;
    int err = size < LINUX_SCHED_ATTR_SIZE_VER0
                  ? -E2BIG
                  : guest_read_extensible(task, attr, sizeof(*attr), addr, size);
    if (err != -E2BIG)
        return err;
    size = sizeof(*attr);
    IGNORE(guest_write(task, addr, &size, sizeof(size)));
    return -E2BIG;
}

SYSCALL(sched_setattr)
{
    if (arg_u64(args, 1) == 0 || arg_i32(args, 0) < 0 || arg_u32(args, 2) != 0)
        return -EINVAL;
    struct linux_sched_attr attr;
    struct task *target = NULL;
    int err = read_attr(task, arg_addr(args, 1), &attr);
    if (err == 0)
        err = find_target(task, arg_i32(args, 0), &target);
    if (err < 0)
        return err;
    if (attr.flags & ~(uint64_t)LINUX_SCHED_FLAG_ALL)
        return -EINVAL;
    if (attr.flags & LINUX_SCHED_FLAG_UTIL_CLAMP)
        return -EOPNOTSUPP;

    struct task_tuning wanted = target->tuning;
    if (!(attr.flags & LINUX_SCHED_FLAG_KEEP_POLICY)) {
        wanted.policy = (int)attr.policy;
        wanted.reset_on_fork = attr.flags & LINUX_SCHED_FLAG_RESET_ON_FORK;
    }
    if (!(attr.flags & LINUX_SCHED_FLAG_KEEP_PARAMS)) {
        wanted.priority = (int)attr.priority;
        if (wanted.policy == LINUX_SCHED_NORMAL || wanted.policy == LINUX_SCHED_BATCH)
            wanted.nice = tuning_clamp_nice(attr.nice);
    }
    return set_scheduling(task, target, &wanted);
}

SYSCALL(sched_getattr)
{
    uint32_t size = arg_u32(args, 2);
    if (arg_u64(args, 1) == 0 || size < LINUX_SCHED_ATTR_SIZE_VER0 || size > PAGE_BYTES ||
        arg_u32(args, 3) != 0)
        return -EINVAL;
    struct task *target = NULL;
    int err = find_target(task, arg_i32(args, 0), &target);
    if (err < 0)
        return err;
    const struct task_tuning *tuning = &target->tuning;
    struct linux_sched_attr attr = {
        .size = MIN(size, sizeof(attr)),
        .policy = (uint32_t)tuning->policy,
        .flags = tuning->reset_on_fork ? LINUX_SCHED_FLAG_RESET_ON_FORK : 0,
        .nice = tuning->priority > 0 ? 0 : tuning->nice,
        .priority = (uint32_t)tuning->priority,
    };
    return guest_write(task, arg_addr(args, 1), &attr, attr.size);
}

SYSCALL(sched_get_priority_max)
{
    return priority_max(arg_i32(args, 0));
}

SYSCALL(sched_get_priority_min)
{
    return MIN(priority_max(arg_i32(args, 0)), 1);
}

SYSCALL(sched_rr_get_interval)
{
    struct task *target = NULL;
    int err = find_target(task, arg_i32(args, 0), &target);
    if (err < 0)
        return err;
    int64_t slice_ns = target->tuning.policy == LINUX_SCHED_FIFO ? 0 : FAIR_SLICE_NS;
    if (target->tuning.policy == LINUX_SCHED_RR)
        slice_ns = ROUND_ROBIN_SLICE_NS;
    return guest_write_timespec(task, arg_addr(args, 1), slice_ns);
}

SYSCALL(sched_yield)
{
    fiber_yield();
    return 0;
}
