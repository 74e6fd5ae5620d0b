/* Nice values and I/O priorities. */
#include "abi/scheduling.h"
#include "sentry/syscalls/syscalls.h"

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
    int nice = tuning_clamp_nice(arg_i32(args, 2));
    int result = -ESRCH;
    struct task *target = NULL;
    while ((target = next_selected(task, arg_u32(args, 0), arg_i32(args, 1), target))) {
        if (tuning_may_change(task, target) && nice < target->tuning.nice &&
            !tuning_may_have_nice(task, target, nice)) {
            result = -EACCES;
        } else if (!tuning_may_schedule(task, target)) {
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
    if (class == LINUX_IOPRIO_CLASS_RT && !tuning_is_privileged(task) &&
        !cred_capable(cred, LINUX_CAP_SYS_ADMIN))
        return -EPERM;
    if (class > LINUX_IOPRIO_CLASS_IDLE || which > LINUX_PRIO_USER ||
        (class == LINUX_IOPRIO_CLASS_NONE && (ioprio & LINUX_IOPRIO_LEVEL_MASK)))
        return -EINVAL;
    int result = -ESRCH;
    struct task *target = NULL;
    while ((target = next_selected(task, which, arg_i32(args, 1), target))) {
        if (target->cred->uid != cred->euid && target->cred->uid != cred->uid &&
            !tuning_is_privileged(task))
            return -EPERM;
        target->tuning.ioprio = ioprio;
        result = 0;
    }
    return result;
}
