/* Resource limits, scheduling settings and system names: their first values and their changes. */
#include "sentry/kernel/limits.h"

#include <stdio.h>
#include <string.h>

#include "abi/scheduling.h"
#include "sentry/config.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/kernel/timers.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/fdtable.h"

#define TIMER_SLACK_DEFAULT_NS 50000

static int64_t open_files_max = FDTABLE_SLOTS_MAX;
SYSCTL(nr_open, .path = "fs/nr_open", .values = &open_files_max, .count = 1, .min = 64,
       .max = FDTABLE_SLOTS_MAX);

void limits_init(struct process_limits *limits, struct task_tuning *tuning,
                 const struct linux_rlimit rlimits[LINUX_RLIM_NLIMITS])
{
    *limits = (struct process_limits){0};
    memcpy(limits->rlimits, rlimits, sizeof(limits->rlimits));
    struct linux_rlimit *files = &limits->rlimits[LINUX_RLIMIT_NOFILE];
    files->hard = MIN(files->hard, FDTABLE_SLOTS_MAX);
    files->soft = MIN(files->soft, files->hard);

    *tuning = (struct task_tuning){.timer_slack_ns = TIMER_SLACK_DEFAULT_NS,
                                   .default_timer_slack_ns = TIMER_SLACK_DEFAULT_NS};
    memcpy(tuning->affinity, platform_info()->cpus, sizeof(tuning->affinity));
    clock_boot_ns(); /* The first call fixes it. */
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

uint64_t task_rlimit(const struct task *task, int resource)
{
    return task->process->limits.rlimits[resource].soft;
}

int rlimit_set(struct task *task, struct process *target, int resource, struct linux_rlimit limit)
{
    struct linux_rlimit *slot = &target->limits.rlimits[resource];
    struct linux_rlimit old = *slot;
    if (limit.soft > limit.hard)
        return -EINVAL;
    if (resource == LINUX_RLIMIT_NOFILE && limit.hard > (uint64_t)open_files_max)
        return -EPERM;
    if (limit.hard > old.hard && !cred_capable(task->cred, LINUX_CAP_SYS_RESOURCE))
        return -EPERM;
    *slot = limit;
    if (resource == LINUX_RLIMIT_CPU && timers_watch_cpu_limit(target) < 0) {
        *slot = old;
        return -ENOMEM;
    }
    if (resource == LINUX_RLIMIT_STACK && target == task->process && limit.soft != old.soft)
        mm_stack_limit_changed(task);
    return 0;
}

struct system_names *system_names(void)
{
    static struct system_names names = {
        .sysname = "Linux",
        .release = "6.12.0-stockade",
        .version = "#1 SMP Stockade " STOCKADE_VERSION,
        .machine = "x86_64",
        .domainname = "(none)",
    };
    static bool named;
    if (!named) {
        named = true;
        snprintf(names.nodename, sizeof(names.nodename), "%s", sandbox_config()->hostname);
    }
    return &names;
}
