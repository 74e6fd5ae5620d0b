/* Nice values, I/O priorities, scheduling policies and affinity. The sentry keeps and checks them
 * as Linux does, but the host schedules guests without them. */
#include <string.h>

#include "abi/scheduling.h"
#include "sentry/kernel/budget.h"
#include "sentry/kernel/extensible.h"
#include "sentry/syscalls/syscalls.h"

#define NICE_MAX (LINUX_PRIO_MAX - 1)
#define ROUND_ROBIN_SLICE_NS (100 * NS_PER_MS)
#define FAIR_SLICE_NS (4 * NS_PER_MS)
#define KEEP_POLICY (-1)

static bool is_nice_capable(const struct task *task)
{
    return cred_capable(task->cred, LINUX_CAP_SYS_NICE);
}

static bool may_tune(const struct task *task, const struct task *target)
{
    return task->cred->euid == target->cred->uid || task->cred->euid == target->cred->euid ||
           is_nice_capable(task);
}

/* Nor may it slow a task down that holds capabilities which it lacks. */
static bool may_schedule(const struct task *task, const struct task *target)
{
    return is_nice_capable(task) ||
           (may_tune(task, target) && !(target->cred->cap_permitted & ~task->cred->cap_permitted));
}

static bool may_have_nice(const struct task *task, const struct task *target, int nice)
{
    return (uint64_t)(LINUX_PRIO_MAX - nice) <= task_rlimit(target, LINUX_RLIMIT_NICE) ||
           is_nice_capable(task);
}

static int clamp_nice(int nice)
{
    return MAX(LINUX_PRIO_MIN, MIN(nice, NICE_MAX));
}

/* The tasks that a PRIO_ kind and an id select: the first if `after` is NULL, else the next. */
static struct task *next_selected(struct task *task, uint32_t which, int32_t who,
                                  const struct task *after)
{
    if (which == LINUX_PRIO_PROCESS)
        return after ? NULL : task_named(task, who);
    if (who == 0)
        who = which == LINUX_PRIO_PGRP ? task->process->pgroup->id : (int32_t)task->cred->uid;
    for (struct task *next = task_after(after ? after->tid : 0); next;
         next = task_after(next->tid)) {
        if (which == LINUX_PRIO_PGRP ? next->process->pgroup->id == who
                                     : next->cred->uid == (uint32_t)who)
            return next;
    }
    return NULL;
}

SYSCALL(getpriority)
{
    if (arg_u32(args, 0) > LINUX_PRIO_USER)
        return -EINVAL;
    int result = -ESRCH;
    struct task *target = NULL;
    while ((target = next_selected(task, arg_u32(args, 0), arg_i32(args, 1), target))) {
        result = MAX(result, LINUX_PRIO_MAX - target->tuning.nice);
    }
    return result;
}

SYSCALL(setpriority)
{
    if (arg_u32(args, 0) > LINUX_PRIO_USER)
        return -EINVAL;
    int nice = clamp_nice(arg_i32(args, 2));
    int result = -ESRCH;
    struct task *target = NULL;
    while ((target = next_selected(task, arg_u32(args, 0), arg_i32(args, 1), target))) {
        if (may_tune(task, target) && nice < target->tuning.nice &&
            !may_have_nice(task, target, nice)) {
            result = -EACCES;
        } else if (!may_schedule(task, target)) {
            result = -EPERM;
        } else {
            target->tuning.nice = nice;
            result = result == -ESRCH ? 0 : result;
        }
    }
    return result;
}

static int ioprio_class(int ioprio)
{
    return ioprio >> LINUX_IOPRIO_CLASS_SHIFT & LINUX_IOPRIO_CLASS_MASK;
}

/* A task without an I/O class has the one that its CPU scheduling implies. */
static int effective_ioprio(const struct task_tuning *tuning)
{
    if (ioprio_class(tuning->ioprio) != LINUX_IOPRIO_CLASS_NONE)
        return tuning->ioprio;
    int class = tuning->priority > 0 ? LINUX_IOPRIO_CLASS_RT : LINUX_IOPRIO_CLASS_BE;
    if (tuning->policy == LINUX_SCHED_IDLE)
        class = LINUX_IOPRIO_CLASS_IDLE;
    return class << LINUX_IOPRIO_CLASS_SHIFT | (tuning->nice - LINUX_PRIO_MIN) / 5;
}

SYSCALL(ioprio_get)
{
    uint32_t which = arg_u32(args, 0) - LINUX_IOPRIO_WHO_PROCESS;
    if (which > LINUX_PRIO_USER)
        return -EINVAL;
    int best = -ESRCH;
    struct task *target = NULL;
    while ((target = next_selected(task, which, arg_i32(args, 1), target))) {
        if (which == LINUX_PRIO_PROCESS)
            return target->tuning.ioprio;
        int ioprio = effective_ioprio(&target->tuning);
        best = best < 0 ? ioprio : MIN(best, ioprio);
    }
    return best;
}

SYSCALL(ioprio_set)
{
    uint32_t which = arg_u32(args, 0) - LINUX_IOPRIO_WHO_PROCESS;
    int ioprio = (uint16_t)arg_u32(args, 2);
    int class = ioprio_class(ioprio);
    const struct cred *cred = task->cred;
    if (class == LINUX_IOPRIO_CLASS_RT && !is_nice_capable(task) &&
        !cred_capable(cred, LINUX_CAP_SYS_ADMIN))
        return -EPERM;
    if (class > LINUX_IOPRIO_CLASS_IDLE || which > LINUX_PRIO_USER ||
        (class == LINUX_IOPRIO_CLASS_NONE && (ioprio & LINUX_IOPRIO_LEVEL_MASK)))
        return -EINVAL;
    int result = -ESRCH;
    struct task *target = NULL;
    while ((target = next_selected(task, which, arg_i32(args, 1), target))) {
        if (target->cred->uid != cred->euid && target->cred->uid != cred->uid &&
            !is_nice_capable(task))
            return -EPERM;
        target->tuning.ioprio = ioprio;
        result = 0;
    }
    return result;
}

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
    if ((wanted->nice < old->nice || leaves_idle) && !may_have_nice(task, target, wanted->nice))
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
    if (!is_nice_capable(task) && !(may_schedule(task, target) && is_modest(task, target, wanted)))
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
            wanted.nice = clamp_nice(attr.nice);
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

/* The whole words that the highest CPU number needs. */
static size_t cpu_mask_bytes(void)
{
    size_t words = ARRAY_SIZE(platform_info()->cpus);
    while (words > 1 && platform_info()->cpus[words - 1] == 0)
        words--;
    return words * sizeof(uint64_t);
}

SYSCALL(sched_getaffinity)
{
    size_t size = cpu_mask_bytes();
    if (arg_u32(args, 1) < size || arg_u32(args, 1) % sizeof(uint64_t) != 0)
        return -EINVAL;
    const struct task *target = task_named(task, arg_i32(args, 0));
    if (!target)
        return -ESRCH;
    uint64_t mask[ARRAY_SIZE(target->tuning.affinity)];
    budget_trim_cpus(target->tuning.affinity, mask);
    int err = guest_write(task, arg_addr(args, 2), mask, size);
    return err < 0 ? err : (int64_t)size;
}

SYSCALL(sched_setaffinity)
{
    uint64_t mask[ARRAY_SIZE(task->tuning.affinity)] = {0};
    size_t size = cpu_mask_bytes();
    if (guest_read(task, mask, arg_addr(args, 2), MIN(arg_u32(args, 1), size)) < 0)
        return -EFAULT;
    struct task *target = task_named(task, arg_i32(args, 0));
    if (!target)
        return -ESRCH;
    if (!may_schedule(task, target))
        return -EPERM;
    uint64_t any = 0;
    for (size_t i = 0; i < ARRAY_SIZE(mask); i++) {
        mask[i] &= platform_info()->cpus[i];
        any |= mask[i];
    }
    if (any == 0)
        return -EINVAL;
    memcpy(target->tuning.affinity, mask, sizeof(mask));
    return 0;
}

SYSCALL(getcpu)
{
    const uint32_t cpu_and_node[] = {platform_cpu(task->thread), 0};
    for (int i = 0; i < 2; i++) {
        if (arg_u64(args, i) != 0 &&
            guest_write(task, arg_addr(args, i), &cpu_and_node[i], sizeof(uint32_t)) < 0)
            return -EFAULT;
    }
    return 0;
}

SYSCALL(sched_yield)
{
    fiber_yield();
    return 0;
}
