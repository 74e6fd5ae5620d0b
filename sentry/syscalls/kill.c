/* Sending signals. */
#include "sentry/kernel/delivery.h"
#include "sentry/syscalls/syscalls.h"

SYSCALL(kill)
{
    struct linux_siginfo info = signal_info_from(task, arg_i32(args, 1), LINUX_SI_USER);
    return kill_by_pid(task, arg_i32(args, 0), &info);
}

/* The thread must be in process `pid`, unless that is 0. */
static int kill_thread(struct task *task, int32_t pid, int32_t tid,
                       const struct linux_siginfo *info)
{
    if (tid <= 0)
        return -EINVAL;
    struct task *target = task_find(tid);
    if (!target || (pid && target->process->pid != pid))
        return -ESRCH;
    return kill_task(task, target, info);
}

SYSCALL(tkill)
{
    struct linux_siginfo info = signal_info_from(task, arg_i32(args, 1), LINUX_SI_TKILL);
    return kill_thread(task, 0, arg_i32(args, 0), &info);
}

SYSCALL(tgkill)
{
    int32_t pid = arg_i32(args, 0);
    struct linux_siginfo info = signal_info_from(task, arg_i32(args, 2), LINUX_SI_TKILL);
    return pid <= 0 ? -EINVAL : kill_thread(task, pid, arg_i32(args, 1), &info);
}

SYSCALL(rt_sigqueueinfo)
{
    int32_t pid = arg_i32(args, 0);
    struct linux_siginfo info;
    int err = kill_read_info(task, arg_addr(args, 2), pid, &info);
    if (err < 0)
        return err;
    info.signo = arg_i32(args, 1);
    return pid <= 0 ? -ESRCH : kill_by_pid(task, pid, &info);
}

SYSCALL(rt_tgsigqueueinfo)
{
    int32_t pid = arg_i32(args, 0), tid = arg_i32(args, 1);
    struct linux_siginfo info;
    int err = kill_read_info(task, arg_addr(args, 3), tid, &info);
    if (err != -EFAULT && (pid <= 0 || tid <= 0))
        return -EINVAL;
    info.signo = arg_i32(args, 2);
    return err < 0 ? err : kill_thread(task, pid, tid, &info);
}
