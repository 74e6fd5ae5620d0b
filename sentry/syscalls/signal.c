/* Receiving signals: dispositions, masks, stacks and waits. */
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/x86_64/cpu.h"
#include "sentry/syscalls/syscalls.h"

SYSCALL(rt_sigaction)
{
    int32_t signal = arg_i32(args, 0);
    guest_addr wanted = arg_addr(args, 1), previous = arg_addr(args, 2);
    struct linux_sigaction action;
    if (arg_u64(args, 3) != sizeof(action.mask))
        return -EINVAL;
    int err = wanted.raw ? guest_read(task, &action, wanted, sizeof(action)) : 0;
    if (err < 0)
        return err;
    if (!signal_valid(signal) || (wanted.raw && (LINUX_SIGBIT(signal) & SIGNALS_UNBLOCKABLE)))
        return -EINVAL;
    struct linux_sigaction old = *signal_action(task->process, signal);
    if (wanted.raw)
        signal_set_action(task->process, signal, &action);
    err = previous.raw ? guest_write(task, previous, &old, sizeof(old)) : 0;
    signal_lend_actions(task);
    return err;
}

SYSCALL(rt_sigprocmask)
{
    int32_t how = arg_i32(args, 0);
    guest_addr wanted = arg_addr(args, 1), previous = arg_addr(args, 2);
    uint64_t old = task->signals.blocked;
    if (arg_u64(args, 3) != sizeof(old))
        return -EINVAL;
    if (wanted.raw) {
        uint64_t set;
        int err = guest_read(task, &set, wanted, sizeof(set));
        if (err < 0)
            return err;
        if (how == LINUX_SIG_BLOCK)
            set = old | set;
        else if (how == LINUX_SIG_UNBLOCK)
            set = old & ~set;
        else if (how != LINUX_SIG_SETMASK)
            return -EINVAL;
        signal_set_mask(task, set);
    }
    return previous.raw ? guest_write(task, previous, &old, sizeof(old)) : 0;
}

SYSCALL(rt_sigpending)
{
    uint64_t set = signal_pending_set(task) & task->signals.blocked, size = arg_u64(args, 1);
    return size > sizeof(set) ? -EINVAL : guest_write(task, arg_addr(args, 0), &set, size);
}

SYSCALL(sigaltstack)
{
    guest_addr wanted = arg_addr(args, 0), previous = arg_addr(args, 1);
    struct linux_stack old = task->signals.alt_stack;
    old.flags &= LINUX_SS_AUTODISARM;
    if (!old.size)
        old.flags |= LINUX_SS_DISABLE;
    else if (signal_on_alt_stack(task, cpu_stack(task)))
        old.flags |= LINUX_SS_ONSTACK;
    if (wanted.raw) {
        struct linux_stack stack;
        int err = guest_read(task, &stack, wanted, sizeof(stack));
        if (err == 0)
            err = signal_set_alt_stack(task, &stack);
        if (err < 0)
            return err;
    }
    return previous.raw ? guest_write(task, previous, &old, sizeof(old)) : 0;
}

SYSCALL(pause)
{
    while (task_sleep(task, DEADLINE_NEVER) == 0) {
    }
    return -ERESTARTNOHAND;
}

SYSCALL(rt_sigsuspend)
{
    if (!arg_u64(args, 0))
        return arg_u64(args, 1) == sizeof(uint64_t) ? -EFAULT : -EINVAL;
    int err = signal_use_temporary_mask(task, arg_addr(args, 0), arg_u64(args, 1));
    return err < 0 ? err : sys_pause(task, args);
}

SYSCALL(rt_sigtimedwait)
{
    guest_addr result = arg_addr(args, 1), timeout = arg_addr(args, 2);
    uint64_t set;
    int64_t timeout_ns = DEADLINE_NEVER;
    int err = signal_read_set(task, arg_addr(args, 0), arg_u64(args, 3), &set);
    if (err == 0 && timeout.raw)
        err = guest_read_timespec(task, timeout, &timeout_ns);
    if (err < 0)
        return err;
    struct linux_siginfo info;
    int signal = signal_await(task, set, deadline_after(timeout_ns), &info);
    if (signal > 0 && result.raw)
        err = guest_write(task, result, &info, sizeof(info));
    return err < 0 ? err : signal;
}

SYSCALL(rt_sigreturn)
{
    return signal_return(task);
}

SYSCALL(restart_syscall)
{
    /* A copy, as the call may leave a new block. */
    struct restart_block block = task->restart;
    return block.resume ? block.resume(task, &block) : -EINTR;
}

static int set_signalfd(struct task *task, const struct syscall_args *args, uint32_t flags)
{
    uint64_t set;
    int err = signal_read_set(task, arg_addr(args, 1), arg_u64(args, 2), &set);
    return err < 0 ? err : signalfd_set(task, arg_i32(args, 0), set, flags);
}

SYSCALL(signalfd)
{
    return set_signalfd(task, args, 0);
}

SYSCALL(signalfd4)
{
    return set_signalfd(task, args, arg_u32(args, 3));
}
