/* Resource limits and usage. */
#include "sentry/syscalls/syscalls.h"

/* Either address may be absent. */
static int exchange_limit(struct task *task, int32_t pid, uint32_t resource,
                          const guest_addr *new_addr, const guest_addr *old_addr)
{
    struct linux_rlimit limit;
    if (new_addr && guest_read(task, &limit, *new_addr, sizeof(limit)) < 0)
        return -EFAULT;
    struct task *target = task_named(task, pid);
    if (!target)
        return -ESRCH;
    if (target != task && !cred_has_only_ids(target->cred, task->cred->uid, task->cred->gid) &&
        !cred_capable(task->cred, LINUX_CAP_SYS_RESOURCE))
        return -EPERM;
    if (resource >= LINUX_RLIM_NLIMITS)
        return -EINVAL;
    struct linux_rlimit old = target->process->limits.rlimits[resource];
    int err = new_addr ? rlimit_set(task, target->process, (int)resource, limit) : 0;
    return err < 0 || !old_addr ? err : guest_write(task, *old_addr, &old, sizeof(old));
}

SYSCALL(getrlimit)
{
    guest_addr old_addr = arg_addr(args, 1);
    return exchange_limit(task, 0, arg_u32(args, 0), NULL, &old_addr);
}

SYSCALL(setrlimit)
{
    guest_addr new_addr = arg_addr(args, 1);
    return exchange_limit(task, 0, arg_u32(args, 0), &new_addr, NULL);
}

SYSCALL(prlimit64)
{
    guest_addr new_addr = arg_addr(args, 2);
    guest_addr old_addr = arg_addr(args, 3);
    return exchange_limit(task, arg_i32(args, 0), arg_u32(args, 1), new_addr.raw ? &new_addr : NULL,
                          old_addr.raw ? &old_addr : NULL);
}

SYSCALL(getrusage)
{
    struct platform_usage usage;
    switch (arg_i32(args, 0)) {
    case LINUX_RUSAGE_SELF:
        process_usage(task->process, &usage);
        break;
    case LINUX_RUSAGE_THREAD:
        task_usage(task, &usage);
        break;
    case LINUX_RUSAGE_CHILDREN:
        usage = task->process->children_usage;
        break;
    default:
        return -EINVAL;
    }
    return guest_write_rusage(task, arg_addr(args, 1), &usage);
}

static int64_t ticks(int64_t ns)
{
    return ns / (NS_PER_SEC / LINUX_USER_HZ);
}

SYSCALL(times)
{
    if (arg_u64(args, 0) != 0) {
        struct platform_usage own;
        process_usage(task->process, &own);
        const struct platform_usage *children = &task->process->children_usage;
        struct linux_tms out = {ticks(own.user_ns), ticks(own.system_ns), ticks(children->user_ns),
                                ticks(children->system_ns)};
        if (guest_write(task, arg_addr(args, 0), &out, sizeof(out)) < 0)
            return -EFAULT;
    }
    return ticks(host_monotonic_ns());
}
