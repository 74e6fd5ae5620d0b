/* Job-control stops. One thread begins a stop, every thread joins it, and the last to join tells
 * the parent. SIGCONT ends it at any stage. A traced thread joins by stopping for its tracer. */
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"

void group_stop_enlist(struct task *task)
{
    struct process_signals *group = &task->process->signals;
    if (!group->stop_signal || task->life != TASK_ALIVE || task->signals.stopped)
        return;
    task->signals.must_stop = true;
    if (!group->stopped && !task->signals.owes_stop) {
        task->signals.owes_stop = true;
        group->stops_awaited++;
    }
    if (task->trace.seized)
        ptrace_group_stop_changed(task);
    signal_alert(task);
}

void group_stop_begin(struct task *task, int signal)
{
    struct process *process = task->process;
    if (!task->signals.may_stop)
        return;
    if (!process->signals.stopped)
        process->signals.stop_signal = signal;
    list_for_each (thread, &process->tasks, struct task, process_link)
        group_stop_enlist(thread);
}

void group_stop_join(struct task *task)
{
    struct process *process = task->process;
    struct process_signals *group = &process->signals;
    bool counts = task->signals.owes_stop;
    task->signals.must_stop = task->signals.owes_stop = false;
    if (!counts || --group->stops_awaited || process->exiting)
        return;
    group->stopped = group->stop_unwaited = true;
    group->continue_unwaited = false;
    /* A parent that is the tracer hears of the stop as that. */
    if (!task->trace.tracer || task->trace.tracer->process != process->parent)
        child_announce_change(process->leader, process->parent, LINUX_CLD_STOPPED,
                              group->stop_signal);
    if (process->leads_command && !task->trace.tracer)
        command_stopped(process);
}

void group_stop_wait(struct task *task)
{
    guest_flush(task);
    task->signals.stopped = true;
    group_stop_join(task);
    while (task->signals.stopped && waitq_wait_killable(NULL, task) == 0) {
    }
    task->signals.stopped = false;
}

void group_stop_end(struct process *process)
{
    signal_discard(process, SIGNALS_STOPPING);
    list_for_each (task, &process->tasks, struct task, process_link) {
        struct task_signals *signals = &task->signals;
        signals->must_stop = signals->owes_stop = signals->may_stop = false;
        if (task->trace.seized)
            ptrace_group_stop_changed(task);
        if (signals->stopped) {
            signals->stopped = false;
            task_wake(task);
        }
    }

    struct process_signals *group = &process->signals;
    if (!group->stop_signal)
        return;
    group->stop_signal = 0;
    group->stops_awaited = 0;
    group->stopped = group->stop_unwaited = false;
    group->continue_unwaited = true;
    child_announce_change(process->leader, process->parent, LINUX_CLD_CONTINUED, LINUX_SIGCONT);
}
