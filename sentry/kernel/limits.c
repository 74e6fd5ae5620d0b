/* Resource limits: their first values and their changes. */
#include "sentry/kernel/limits.h"

#include <string.h>

#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/kernel/timers.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/fdtable.h"

static int64_t open_files_max = FDTABLE_SLOTS_MAX;
SYSCTL(nr_open, .path = "fs/nr_open", .values = &open_files_max, .count = 1, .min = 64,
       .max = FDTABLE_SLOTS_MAX);

void limits_init(struct process_limits *limits,
                 const struct linux_rlimit rlimits[LINUX_RLIM_NLIMITS])
{
    *limits = (struct process_limits){0};
    memcpy(limits->rlimits, rlimits, sizeof(limits->rlimits));
    struct linux_rlimit *files = &limits->rlimits[LINUX_RLIMIT_NOFILE];
    files->hard = MIN(files->hard, FDTABLE_SLOTS_MAX);
    files->soft = MIN(files->soft, files->hard);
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
