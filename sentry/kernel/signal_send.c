/* Sending a signal: what it does at once, where it is queued, and which thread hears of it. */
#include "sentry/kernel/delivery.h"

bool signal_pending(const struct task *task)
{
    return task->signals.attention;
}

bool signal_fatal_pending(const struct task *task)
{
    return task->signals.queue.pending & LINUX_SIGBIT(LINUX_SIGKILL);
}

/* The signals that the task would wake for. */
static uint64_t open_set(const struct task *task)
{
    return ~task->signals.blocked | task->signals.awaited;
}

void signal_alert(struct task *task)
{
    task->signals.attention = true;
    if (task->sleeping)
        task_wake(task);
    else if (task->in_guest)
        platform_interrupt(task->thread);
}

void signal_review(struct task *task)
{
    task->signals.attention = (signal_pending_set(task) & open_set(task)) ||
                              task->signals.must_stop || task->trace.must_trap ||
                              task->trace.must_notify;
}

void signal_pass_on(struct task *task, uint64_t set)
{
    set &= task->process->signals.queue.pending;
    list_for_each (other, &task->process->tasks, struct task, process_link) {
        if (!set)
            return;
        if (other != task && other->life == TASK_ALIVE && (set & open_set(other))) {
            set &= ~open_set(other);
            signal_alert(other);
        }
    }
}

/* Does what the signal does by being sent. False if nothing is left to queue. */
static bool prepare(struct task *target, const struct linux_siginfo *info)
{
    int signal = info->signo;
    struct process *process = target->process;
    if (process->is_builtin || target->life == TASK_REAPED)
        return false;
    signal_recall_actions(process);
    if (process->is_unkillable && (LINUX_SIGBIT(signal) & SIGNALS_UNBLOCKABLE) &&
        info->code != LINUX_SI_KERNEL)
        return false;
    if (signal == LINUX_SIGKILL)
        process_kill(process, signal);
    if (process->exiting)
        return false;
    if (LINUX_SIGBIT(signal) & SIGNALS_STOPPING)
        signal_discard(process, LINUX_SIGBIT(LINUX_SIGCONT));
    else if (signal == LINUX_SIGCONT)
        group_stop_end(process);
    /* The disposition of a blocked signal may yet change, and a tracer sees them all. */
    return signal_effect(process, signal) != SIGNAL_IGNORED ||
           (target->signals.blocked & LINUX_SIGBIT(signal)) || target->trace.tracer;
}

static bool would_take(const struct task *task, int signal)
{
    return (open_set(task) & LINUX_SIGBIT(signal)) && task->life == TASK_ALIVE &&
           !task->signals.stopped && !task->trace.stopped && !signal_fatal_pending(task);
}

/* The leader if it would take the signal, else another thread that would, else NULL. */
static struct task *choose_thread(struct process *process, int signal)
{
    if (would_take(process->leader, signal))
        return process->leader;
    list_for_each (task, &process->tasks, struct task, process_link) {
        if (would_take(task, signal))
            return task;
    }
    return NULL;
}

/* Makes known a signal that is now pending for `task`, or for `process` if that is NULL. */
static void announce(struct process *process, struct task *task, int signal)
{
    waitq_wake_all(&process->signals.arrivals, LINUX_POLL_READABLE);
    if (!task)
        task = choose_thread(process, signal);
    if (!task || !would_take(task, signal))
        return;
    if (signal_effect(process, signal) == SIGNAL_KILLS && !task->trace.tracer &&
        !(task->signals.blocked & LINUX_SIGBIT(signal)))
        process_kill(process, signal);
    else
        signal_alert(task);
}

static struct signal_queue *queue_of(struct process *process, struct task *task)
{
    return task ? &task->signals.queue : &process->signals.queue;
}

static int send_to(struct process *process, struct task *task, const struct linux_siginfo *info)
{
    struct task *target = task ? task : process->leader;
    if (!prepare(target, info))
        return 0;
    int err = signal_queue_add(queue_of(process, task), target, info);
    if (err == 0)
        announce(process, task, info->signo);
    return err;
}

int signal_send_task(struct task *target, const struct linux_siginfo *info)
{
    return send_to(target->process, target, info);
}

int signal_send_process(struct process *target, const struct linux_siginfo *info)
{
    return send_to(target, NULL, info);
}

bool signal_send_queued(struct process *process, struct task *task, struct queued_signal *signal)
{
    if (!prepare(task ? task : process->leader, &signal->info))
        return false;
    if (list_empty(&signal->link)) {
        signal->payer = NULL;
        signal_queue_link(queue_of(process, task), signal);
        announce(process, task, signal->info.signo);
    }
    return true;
}

void signal_kernel_process(struct process *target, int signal)
{
    signal_send_process(target, &(struct linux_siginfo){.signo = signal, .code = LINUX_SI_KERNEL});
}

void signal_kernel_pgroup(struct pgroup *target, int signal)
{
    list_for_each (member, &target->members, struct process, pgroup_link) {
        member->signals.broadcasts++;
        signal_kernel_process(member, signal);
    }
}

struct linux_siginfo signal_info_from(const struct task *sender, int signal, int code)
{
    struct linux_siginfo info = {.signo = signal, .code = code, .bytes = {0}};
    info.sender.pid = sender->process->pid;
    info.sender.uid = sender->cred->uid;
    return info;
}

void signal_raise(struct task *task, int signal)
{
    struct linux_siginfo info = signal_info_from(task, signal, LINUX_SI_USER);
    signal_send_task(task, &info);
}

void signal_force(struct task *task, const struct linux_siginfo *info)
{
    if (signal_blocked_or_ignored(task, info->signo)) {
        signal_action(task->process, info->signo)->handler = LINUX_SIG_DFL;
        signal_set_mask(task, task->signals.blocked & ~LINUX_SIGBIT(info->signo));
    }
    if (signal_action(task->process, info->signo)->handler == LINUX_SIG_DFL && !task->trace.tracer)
        task->process->is_unkillable = false;
    signal_send_task(task, info);
}
