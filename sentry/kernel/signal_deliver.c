/* Taking signals on the way back to guest code, and Linux's rules for the call they interrupted. */
#include "sentry/kernel/core_dump.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/x86_64/cpu.h"

/* Turns a restart code into a repeat of the call or into EINTR. `action` is that of the handler
 * that is about to run, or NULL. */
static void settle_call(struct task *task, const struct linux_sigaction *action)
{
    int32_t number = cpu_call_number(task);
    if (number < 0)
        return;
    bool repeats = !action;
    switch (cpu_result(task)) {
    case -ERESTARTNOINTR:
        repeats = true;
        break;
    case -ERESTARTSYS:
        repeats = repeats || (action->flags & LINUX_SA_RESTART);
        break;
    case -ERESTART_RESTARTBLOCK:
        number = LINUX_SYS_restart_syscall;
        break;
    case -ERESTARTNOHAND:
        break;
    default:
        return;
    }
    if (repeats)
        cpu_repeat_call(task, number);
    else
        cpu_set_result(task, -EINTR);
}

static void force_bad_frame(struct task *task)
{
    signal_force(task, &(struct linux_siginfo){.signo = LINUX_SIGSEGV, .code = LINUX_SI_KERNEL});
}

static void run_handler(struct task *task, const struct linux_siginfo *info)
{
    struct task_signals *signals = &task->signals;
    struct linux_sigaction *slot = signal_action(task->process, info->signo), action = *slot;
    if (action.flags & LINUX_SA_RESETHAND)
        slot->handler = LINUX_SIG_DFL;
    settle_call(task, &action);
    bool stepping = task->trace.stepping;
    cpu_set_stepping(task, false);

    uint64_t old_mask = signals->has_saved_mask ? signals->saved_mask : signals->blocked;
    if (cpu_enter_handler(task, &action, info, old_mask) < 0) {
        if (info->signo == LINUX_SIGSEGV)
            slot->handler = LINUX_SIG_DFL;
        force_bad_frame(task);
        return;
    }
    signals->has_saved_mask = false;
    uint64_t itself = action.flags & LINUX_SA_NODEFER ? 0 : LINUX_SIGBIT(info->signo);
    signal_set_mask(task, signals->blocked | action.mask | itself);
    if (signals->alt_stack.flags & LINUX_SS_AUTODISARM)
        signal_clear_alt_stack(task);
    if (stepping)
        ptrace_report_handler(task);
}

int64_t signal_return(struct task *task)
{
    task->restart.resume = NULL;
    if (cpu_leave_handler(task) < 0) {
        force_bad_frame(task);
        return 0;
    }
    return cpu_result(task);
}

static void act_on(struct task *task, const struct linux_siginfo *info)
{
    switch (signal_effect(task->process, info->signo)) {
    case SIGNAL_IGNORED:
        break;
    case SIGNAL_HANDLED:
        run_handler(task, info);
        break;
    case SIGNAL_STOPS:
        /* Nobody would continue an orphaned group, so a terminal cannot stop one. */
        if (info->signo == LINUX_SIGSTOP || !pgroup_is_orphaned(task->process->pgroup))
            group_stop_begin(task, info->signo);
        break;
    case SIGNAL_KILLS:
        process_kill(task->process, info->signo);
        break;
    case SIGNAL_CRASHES:
        process_crash(task, info);
        break;
    }
}

bool signal_deliver(struct task *task)
{
    while (!signal_fatal_pending(task)) {
        struct linux_siginfo info;
        if (task->signals.must_stop && !task->trace.tracer) {
            group_stop_wait(task);
        } else if (task->signals.must_stop || task->trace.must_trap || task->trace.must_notify) {
            ptrace_report_trap(task);
        } else if (signal_take(task, ~task->signals.blocked, &info)) {
            if (!task->trace.tracer || ptrace_report_signal(task, &info))
                act_on(task, &info);
        } else if (task->signals.has_saved_mask) {
            settle_call(task, NULL);
            signal_restore_mask(task);
        } else {
            settle_call(task, NULL);
            task->signals.attention = false;
            return true;
        }
    }
    return false;
}

int signal_await(struct task *task, uint64_t set, int64_t deadline_ns, struct linux_siginfo *info)
{
    set &= ~SIGNALS_UNBLOCKABLE;
    int err = 0;
    while (!signal_take(task, set, info)) {
        if (err < 0)
            return err == -ETIMEDOUT ? -EAGAIN : -EINTR;
        if (deadline_ns <= host_monotonic_ns())
            return -EAGAIN;
        task->signals.awaited = set;
        err = task_sleep(task, deadline_ns);
        task->signals.awaited = 0;
        signal_review(task);
    }
    /* It may have been alerted to more than the one that it took. */
    signal_pass_on(task, set & task->signals.blocked);
    return info->signo;
}
