/* The first values of a task's scheduling settings, and who may change them. */
#include "sentry/kernel/tuning.h"

#include <string.h>

#include "abi/scheduling.h"
#include "sentry/kernel/task.h"

#define TIMER_SLACK_DEFAULT_NS 50000
#define NICE_MAX (LINUX_PRIO_MAX - 1)

void tuning_init(struct task_tuning *tuning)
{
    *tuning = (struct task_tuning){.timer_slack_ns = TIMER_SLACK_DEFAULT_NS,
                                   .default_timer_slack_ns = TIMER_SLACK_DEFAULT_NS};
    memcpy(tuning->affinity, platform_info()->cpus, sizeof(tuning->affinity));
}

void tuning_fork(struct task_tuning *tuning)
{
    tuning->default_timer_slack_ns = tuning->timer_slack_ns;
    if (!tuning->reset_on_fork)
        return;
    tuning->reset_on_fork = false;
    tuning->nice = MAX(tuning->nice, 0);
    if (tuning->priority > 0) {
        tuning->policy = LINUX_SCHED_NORMAL;
        tuning->priority = tuning->nice = 0;
    }
}

struct task *task_named(struct task *task, int32_t tid)
{
    return tid == 0 ? task : task_find(tid);
}

bool tuning_is_privileged(const struct task *task)
{
    return cred_capable(task->cred, LINUX_CAP_SYS_NICE);
}

bool tuning_may_change(const struct task *task, const struct task *target)
{
    return task->cred->euid == target->cred->uid || task->cred->euid == target->cred->euid ||
           tuning_is_privileged(task);
}

bool tuning_may_schedule(const struct task *task, const struct task *target)
{
    return tuning_is_privileged(task) ||
           (tuning_may_change(task, target) &&
            !(target->cred->cap_permitted & ~task->cred->cap_permitted));
}

bool tuning_may_have_nice(const struct task *task, const struct task *target, int nice)
{
    return (uint64_t)(LINUX_PRIO_MAX - nice) <= task_rlimit(target, LINUX_RLIMIT_NICE) ||
           tuning_is_privileged(task);
}

int tuning_clamp_nice(int nice)
{
    return MAX(LINUX_PRIO_MIN, MIN(nice, NICE_MAX));
}
