/* kcmp: whether two tasks share a resource. */
#include "sentry/kernel/lifecycle.h"
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"

/* 0 for the same object; else 1 or 2, in an order that says nothing of the sentry's addresses. */
static int compare(const void *first, const void *second)
{
    if (first == second)
        return 0;
    return hash_u64((uintptr_t)first) < hash_u64((uintptr_t)second) ? 1 : 2;
}

static struct file *file_of(const struct task *task, int fd)
{
    return task->fds ? fdtable_get_any(task->fds, fd) : NULL;
}

SYSCALL(kcmp)
{
    struct task *first = task_find(arg_i32(args, 0)), *second = task_find(arg_i32(args, 1));
    if (!first || !second)
        return -ESRCH;
    if (!cred_may_inspect(task, first, true) || !cred_may_inspect(task, second, true))
        return -EPERM;
    switch (arg_i32(args, 2)) {
    case LINUX_KCMP_FILE: {
        AUTO(file) struct file *one = file_of(first, arg_i32(args, 3));
        AUTO(file) struct file *other = file_of(second, arg_i32(args, 4));
        return one && other ? compare(one, other) : -EBADF;
    }
    case LINUX_KCMP_VM:
        return compare(first->mm, second->mm);
    case LINUX_KCMP_FILES:
        return compare(first->fds, second->fds);
    case LINUX_KCMP_FS:
        return compare(first->fs, second->fs);
    case LINUX_KCMP_SIGHAND:
        return compare(first->process->signals.actions, second->process->signals.actions);
    case LINUX_KCMP_IO:
        return 0; /* Neither has an I/O context, as on Linux until a scheduler needs one. */
    case LINUX_KCMP_SYSVSEM:
        return compare(first->sem_undo, second->sem_undo);
    case LINUX_KCMP_EPOLL_TFD:
        return -EOPNOTSUPP;
    default:
        return -EINVAL;
    }
}
