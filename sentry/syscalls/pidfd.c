/* Calls on process descriptors. */
#include "sentry/kernel/pidfd.h"

#include "sentry/fs/proc/proc.h"
#include "sentry/kernel/delivery.h"
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"

SYSCALL(pidfd_open)
{
    int32_t pid = arg_i32(args, 0);
    uint32_t flags = arg_u32(args, 1);
    if ((flags & ~(uint32_t)LINUX_O_NONBLOCK) || pid <= 0)
        return -EINVAL;
    struct process *process = process_find(pid);
    if (!process)
        return task_find(pid) ? -EINVAL : -ESRCH;
    return pidfd_install(task, process, flags);
}

SYSCALL(pidfd_send_signal)
{
    int32_t signal = arg_i32(args, 1);
    if (arg_u32(args, 3))
        return -EINVAL;
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    struct process *process = pidfd_process(file);
    if (!process)
        process = procfs_process_of(file);
    if (!process)
        return -EBADF;

    struct linux_siginfo info = signal_info_from(task, signal, LINUX_SI_USER);
    int err = arg_u64(args, 2) ? kill_read_info(task, arg_addr(args, 2), process->pid, &info) : 0;
    if (err != -EFAULT && info.signo != signal)
        return -EINVAL;
    if (err < 0)
        return err;
    return process->leader->life == TASK_REAPED ? -ESRCH : kill_process(task, process, &info);
}

SYSCALL(pidfd_getfd)
{
    if (arg_u32(args, 2))
        return -EINVAL;
    AUTO(file) struct file *handle = fdtable_get(task->fds, arg_i32(args, 0));
    const struct process *process = handle ? pidfd_process(handle) : NULL;
    if (!process)
        return -EBADF;
    struct task *owner = process->leader;
    if (owner->life != TASK_ALIVE)
        return -ESRCH;
    if (!cred_may_inspect(task, owner, true))
        return -EPERM;
    AUTO(file)
    struct file *file = owner->fds ? fdtable_get_any(owner->fds, arg_i32(args, 1)) : NULL;
    return file ? fd_install(task, file, true) : -EBADF;
}
