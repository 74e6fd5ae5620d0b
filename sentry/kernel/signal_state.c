/* Dispositions, masks and alternate stacks. */
#include "base/alloc.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/x86_64/cpu.h"

#define IGNORED_BY_DEFAULT                                                                         \
    (LINUX_SIGBIT(LINUX_SIGCHLD) | LINUX_SIGBIT(LINUX_SIGCONT) | LINUX_SIGBIT(LINUX_SIGURG) |      \
     LINUX_SIGBIT(LINUX_SIGWINCH))
#define CRASH_BY_DEFAULT                                                                           \
    (SIGNALS_SYNCHRONOUS | LINUX_SIGBIT(LINUX_SIGQUIT) | LINUX_SIGBIT(LINUX_SIGABRT) |             \
     LINUX_SIGBIT(LINUX_SIGXCPU) | LINUX_SIGBIT(LINUX_SIGXFSZ))
#define KNOWN_ACTION_FLAGS                                                                         \
    (LINUX_SA_NOCLDSTOP | LINUX_SA_NOCLDWAIT | LINUX_SA_SIGINFO | LINUX_SA_EXPOSE_TAGBITS |        \
     LINUX_SA_RESTORER | LINUX_SA_ONSTACK | LINUX_SA_RESTART | LINUX_SA_NODEFER |                  \
     LINUX_SA_RESETHAND)

enum signal_effect signal_effect(const struct process *process, int signal)
{
    uint64_t handler = signal_action(process, signal)->handler, bit = LINUX_SIGBIT(signal);
    if (handler != LINUX_SIG_DFL)
        return handler == LINUX_SIG_IGN ? SIGNAL_IGNORED : SIGNAL_HANDLED;
    if ((bit & IGNORED_BY_DEFAULT) || (process->is_unkillable && !(bit & SIGNALS_UNBLOCKABLE)))
        return SIGNAL_IGNORED;
    if (bit & SIGNALS_STOPPING)
        return SIGNAL_STOPS;
    return bit & CRASH_BY_DEFAULT ? SIGNAL_CRASHES : SIGNAL_KILLS;
}

struct signal_actions *signal_actions_new(const struct signal_actions *source)
{
    struct signal_actions *actions = mem_alloc(sizeof(*actions));
    if (actions) {
        *actions = source ? *source : (struct signal_actions){0};
        actions->refs = 1;
    }
    return actions;
}

void signal_actions_put(struct signal_actions *actions)
{
    if (--actions->refs == 0)
        mem_free(actions);
}

void signal_actions_reset(struct signal_actions *actions)
{
    for (size_t i = 0; i < LINUX_NSIG; i++) {
        bool ignored = actions->of[i].handler == LINUX_SIG_IGN;
        actions->of[i] =
            (struct linux_sigaction){.handler = ignored ? LINUX_SIG_IGN : LINUX_SIG_DFL};
    }
}

void signal_set_action(struct process *process, int signal, const struct linux_sigaction *action)
{
    struct linux_sigaction *slot = signal_action(process, signal);
    *slot = *action;
    slot->flags &= KNOWN_ACTION_FLAGS;
    slot->mask &= ~SIGNALS_UNBLOCKABLE;
    if (signal_effect(process, signal) == SIGNAL_IGNORED)
        signal_discard(process, LINUX_SIGBIT(signal));
}

bool signal_blocked_or_ignored(const struct task *task, int signal)
{
    return (task->signals.blocked & LINUX_SIGBIT(signal)) ||
           signal_action(task->process, signal)->handler == LINUX_SIG_IGN;
}

void signal_set_mask(struct task *task, uint64_t mask)
{
    uint64_t newly_blocked = mask & ~task->signals.blocked;
    task->signals.blocked = mask & ~SIGNALS_UNBLOCKABLE;
    if (task->signals.attention)
        signal_pass_on(task, newly_blocked);
    signal_review(task);
}

int signal_read_set(struct task *task, guest_addr addr, uint64_t size, uint64_t *set)
{
    return size == sizeof(*set) ? guest_read(task, set, addr, sizeof(*set)) : -EINVAL;
}

int signal_use_temporary_mask(struct task *task, guest_addr mask, uint64_t size)
{
    if (!mask.raw)
        return 0;
    uint64_t set;
    int err = signal_read_set(task, mask, size, &set);
    if (err < 0)
        return err;
    task->signals.saved_mask = task->signals.blocked;
    task->signals.has_saved_mask = true;
    signal_set_mask(task, set);
    return 0;
}

void signal_restore_mask(struct task *task)
{
    if (!task->signals.has_saved_mask)
        return;
    task->signals.has_saved_mask = false;
    signal_set_mask(task, task->signals.saved_mask);
}

bool signal_on_alt_stack(const struct task *task, uint64_t pointer)
{
    const struct linux_stack *stack = &task->signals.alt_stack;
    return !(stack->flags & LINUX_SS_AUTODISARM) && stack_contains(stack, pointer);
}

int signal_set_alt_stack(struct task *task, const struct linux_stack *stack)
{
    if (signal_on_alt_stack(task, cpu_stack(task)))
        return -EPERM;
    uint32_t mode = stack->flags & ~LINUX_SS_AUTODISARM;
    if (mode != 0 && mode != LINUX_SS_ONSTACK && mode != LINUX_SS_DISABLE)
        return -EINVAL;
    struct linux_stack wanted = {.flags = stack->flags};
    if (mode != LINUX_SS_DISABLE) {
        if (stack->size < LINUX_MINSIGSTKSZ)
            return -ENOMEM;
        wanted.base = stack->base;
        wanted.size = stack->size;
    }
    task->signals.alt_stack = wanted;
    return 0;
}

void signal_clear_alt_stack(struct task *task)
{
    task->signals.alt_stack = (struct linux_stack){.flags = LINUX_SS_DISABLE};
}

void signal_summarize(const struct task *task, struct signal_summary *summary)
{
    signal_recall_actions(task->process);
    *summary = (struct signal_summary){.pending = task->signals.queue.pending,
                                       .shared_pending = task->process->signals.queue.pending,
                                       .blocked = task->signals.blocked & ~task->signals.awaited,
                                       .queued = task->owner ? task->owner->signals : 0};
    if (task->life != TASK_ALIVE)
        summary->pending &= ~LINUX_SIGBIT(LINUX_SIGKILL);
    for (int signal = 1; signal <= LINUX_NSIG; signal++) {
        uint64_t handler = signal_action(task->process, signal)->handler;
        if (handler == LINUX_SIG_IGN)
            summary->ignored |= LINUX_SIGBIT(signal);
        else if (handler != LINUX_SIG_DFL)
            summary->caught |= LINUX_SIGBIT(signal);
    }
}
