/* The CPUs that a task may run on, and the one that it does. */
#include <string.h>

#include "sentry/kernel/budget.h"
#include "sentry/syscalls/syscalls.h"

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
    if (!tuning_may_schedule(task, target))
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
