/* Making and ending tasks: the clone family, unshare and exit. */
#include "sentry/kernel/extensible.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/syscalls/syscalls.h"

SYSCALL(fork)
{
    return task_clone(task, &(struct clone_request){.exit_signal = LINUX_SIGCHLD});
}

SYSCALL(vfork)
{
    return task_clone(task, &(struct clone_request){.flags = LINUX_CLONE_VM | LINUX_CLONE_VFORK,
                                                    .exit_signal = LINUX_SIGCHLD});
}

SYSCALL(clone)
{
    uint32_t flags = arg_u32(args, 0);
    return task_clone(task, &(struct clone_request){.flags = flags & ~(uint32_t)LINUX_CSIGNAL,
                                                    .exit_signal = (int)(flags & LINUX_CSIGNAL),
                                                    .stack = arg_u64(args, 1),
                                                    .pidfd = arg_addr(args, 2),
                                                    .parent_tid = arg_addr(args, 2),
                                                    .child_tid = arg_addr(args, 3),
                                                    .tls = arg_u64(args, 4)});
}

static bool valid_clone_args(const struct linux_clone_args *given)
{
    const uint64_t known = LINUX_CLONE_CLEAR_SIGHAND | LINUX_CLONE_INTO_CGROUP | UINT32_MAX;
    const uint64_t retired = LINUX_CLONE_DETACHED | (LINUX_CSIGNAL & ~LINUX_CLONE_NEWTIME);
    uint64_t flags = given->flags;
    if ((flags & (~known | retired)) || given->exit_signal > LINUX_NSIG ||
        ((flags & LINUX_CLONE_SIGHAND) && (flags & LINUX_CLONE_CLEAR_SIGHAND)) ||
        ((flags & (LINUX_CLONE_THREAD | LINUX_CLONE_PARENT)) && given->exit_signal))
        return false;
    /* There is one pid namespace, so at most one id can be asked for. */
    return given->set_tid_size == (given->set_tid ? 1 : 0) && !given->stack == !given->stack_size &&
           guest_range_valid(guest_at(given->stack), given->stack_size);
}

SYSCALL(clone3)
{
    struct linux_clone_args given;
    if (arg_u64(args, 1) < LINUX_CLONE_ARGS_SIZE_VER0)
        return -EINVAL;
    int err =
        guest_read_extensible(task, &given, sizeof(given), arg_addr(args, 0), arg_u64(args, 1));
    if (err < 0)
        return err;
    if (!valid_clone_args(&given))
        return -EINVAL;
    if (given.flags & LINUX_CLONE_INTO_CGROUP)
        return -EBADF; /* No descriptor names a cgroup. */
    struct clone_request request = {.flags = given.flags,
                                    .exit_signal = (int)given.exit_signal,
                                    .stack = given.stack + given.stack_size,
                                    .tls = given.tls,
                                    .pidfd = guest_at(given.pidfd),
                                    .parent_tid = guest_at(given.parent_tid),
                                    .child_tid = guest_at(given.child_tid)};
    if (given.set_tid) {
        err = guest_read(task, &request.tid, guest_at(given.set_tid), sizeof(request.tid));
        if (err < 0 || request.tid < 1)
            return err < 0 ? err : -EINVAL;
    }
    return task_clone(task, &request);
}

SYSCALL(unshare)
{
    return task_unshare(task, arg_u64(args, 0));
}

SYSCALL(exit)
{
    task_kill(task, LINUX_STATUS_EXITED(arg_i32(args, 0)));
    return 0;
}

SYSCALL(exit_group)
{
    process_kill(task->process, LINUX_STATUS_EXITED(arg_i32(args, 0)));
    return 0;
}
