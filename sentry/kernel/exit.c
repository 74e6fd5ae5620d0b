/* The end of tasks and processes, and what it means for their children and parents. */
#include "base/chore.h"
#include "sentry/audit/audit.h"
#include "sentry/fs/pty/tty.h"
#include "sentry/kernel/core_dump.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"

/* How long a killed task has to come back from guest code. One that does keeps its memory for its
 * robust futexes; one that resists loses its host process. */
#define KILL_GRACE_NS (500 * NS_PER_MS)

static void kill_by_force(struct timer *timer)
{
    const struct task *task = container_of(timer, struct task, kill_timer);
    if (task->in_guest) {
        platform_kill(task->thread);
    } else if (task->thread) {
        /* It may only be waiting its turn. If its stub holds it up, the platform loses patience. */
        platform_interrupt(task->thread);
        timer_arm(timer, deadline_after(KILL_GRACE_NS));
    }
}

static void limit_resistance(struct task *task)
{
    task->kill_timer.fire = kill_by_force;
    if (!task->kill_timer.armed)
        timer_arm(&task->kill_timer, deadline_after(KILL_GRACE_NS));
}

void task_kill(struct task *task, int wait_status)
{
    if (task->life >= TASK_ZOMBIE)
        return;
    if (task->life == TASK_ALIVE && !signal_fatal_pending(task))
        task->exit_status = wait_status;
    task->signals.queue.pending |= LINUX_SIGBIT(LINUX_SIGKILL);
    task->signals.stopped = false;
    signal_alert(task);
    if (task != task_current())
        limit_resistance(task);
}

void process_settle_status(struct process *process, int wait_status)
{
    if (process->exiting)
        return;
    process->exiting = true;
    process->exit_status = wait_status;
    struct process_signals *signals = &process->signals;
    signals->stop_signal = 0;
    signals->stopped = signals->stop_unwaited = signals->continue_unwaited = false;
}

void process_kill(struct process *process, int wait_status)
{
    process_settle_status(process, wait_status);
    list_for_each (task, &process->tasks, struct task, process_link)
        task_kill(task, process->exit_status);
}

int task_exit_status(const struct task *task)
{
    return task->process->exiting ? task->process->exit_status : task->exit_status;
}

/* Sends a process's exit signal to its parent. False if the parent has no use for a zombie. */
static bool tell_parent(struct process *process)
{
    struct process *parent = process->parent;
    int signal = process->exit_signal;
    /* A program must not get a signal that the one before it asked for. */
    if (parent->exec_count != process->parent_exec_count || parent->is_builtin)
        signal = LINUX_SIGCHLD;
    const struct linux_sigaction *action = signal_action(parent, LINUX_SIGCHLD);
    bool may_decline = signal == LINUX_SIGCHLD && !process->leader->trace.tracer;
    bool ignores = may_decline && action->handler == LINUX_SIG_IGN;
    if (!ignores && signal_valid(signal)) {
        struct linux_siginfo info;
        child_describe_exit(process->leader, &info);
        info.signo = signal;
        signal_send_process(parent, &info);
    }
    waitq_wake_all(&parent->child_events, WAIT_ALL_EVENTS);
    return !ignores && !(may_decline && (action->flags & LINUX_SA_NOCLDWAIT));
}

static void tell_tracer(struct task *task)
{
    struct process *tracer = task->trace.tracer->process;
    struct linux_siginfo info;
    child_describe_exit(task, &info);
    signal_send_process(tracer, &info);
    waitq_wake_all(&tracer->child_events, WAIT_ALL_EVENTS);
}

void task_announce_exit(struct task *task)
{
    struct process *process = task->process;
    const struct task *tracer = task->trace.tracer;
    bool ends_process = task_is_leader(task) && process_has_ended(process);
    if (ends_process && process->leads_command)
        command_exited(process);
    waitq_wake_all(&process->exit_events, WAIT_ALL_EVENTS);

    if (tracer && !(ends_process && tracer->process == process->parent))
        tell_tracer(task);
    else if (!task_is_leader(task) || (ends_process && !tell_parent(process)))
        task_release(task);
}

void task_release(struct task *task)
{
    struct process *process = task->process;
    assert(task->life == TASK_ZOMBIE);
    if (task->trace.tracer)
        ptrace_unlink(task);
    task->life = TASK_REAPED;
    signal_queue_discard(&task->signals.queue, UINT64_MAX);
    pid_remove(PID_TASK, &task->entry);
    list_remove(&task->process_link);
    process->task_count--;
    usage_add(&process->past_usage, &task->past_usage);
    task_uncount(task);
    waitq_wake_all(&process->exit_events, WAIT_ALL_EVENTS);

    if (task_is_leader(task)) {
        signal_queue_discard(&process->signals.queue, UINT64_MAX);
        list_remove(&process->pgroup_link);
        process_set_parent(process, NULL);
    } else if (process_has_ended(process)) {
        task_announce_exit(process->leader);
    }
    task_put(task);
}

static struct task *live_thread(struct process *process)
{
    list_for_each (task, &process->tasks, struct task, process_link) {
        if (task->life == TASK_ALIVE)
            return task;
    }
    return NULL;
}

/* Who gets the children of an exiting thread: another thread, the nearest subreaper, pid 1, or
 * the built-in process. */
static struct task *find_heir(struct process *process)
{
    struct task *heir = live_thread(process);
    while (!heir) {
        process = process->parent;
        struct process *init = process->is_builtin ? process_find(INIT_PID) : NULL;
        if (init)
            heir = live_thread(init);
        if (!heir && (process->is_subreaper || process->is_builtin))
            heir = live_thread(process);
    }
    return heir;
}

static void hand_over_children(struct task *task)
{
    struct process *process = task->process;
    struct task *heir = find_heir(process);
    list_for_each_safe (child, &process->children, struct process, sibling_link) {
        if (child->parent_task != task)
            continue;
        process_set_parent(child, heir);
        list_for_each (thread, &child->tasks, struct task, process_link) {
            if (thread->parent_death_signal) {
                struct linux_siginfo info =
                    signal_info_from(task, thread->parent_death_signal, LINUX_SI_USER);
                signal_send_process(child, &info);
            }
        }
        if (heir->process == process)
            continue;
        child->exit_signal = LINUX_SIGCHLD;
        pgroup_check_orphaned(child, process);
        if (process_has_ended(child) && !child->leader->trace.tracer)
            task_announce_exit(child->leader);
    }
}

/* The tracer sees even a killed task stop once more. Only another kill cuts that short. */
static void report_exit(struct task *task)
{
    bool was_limited = task->kill_timer.armed;
    timer_cancel(&task->kill_timer);
    task->signals.queue.pending &= ~LINUX_SIGBIT(LINUX_SIGKILL);
    int status = task->exit_status;
    ptrace_report_event(task, LINUX_PTRACE_EVENT_EXIT, (uint64_t)task_exit_status(task));
    task_kill(task, status);
    if (was_limited)
        limit_resistance(task);
}

void task_exit(struct task *task)
{
    chores_run(); /* The sandbox may end with this task. */
    struct process *process = task->process;
    if (ptrace_wants(task, LINUX_PTRACE_EVENT_EXIT))
        report_exit(task);
    core_dump_join(task);
    task->life = TASK_EXITING;
    bool is_last = --process->live_count == 0;
    if (is_last) {
        process_settle_status(process, task->exit_status);
        timers_exit(process);
        audit_exit(task);
    } else if (!process->exiting) {
        signal_pass_on(task, ~task->signals.blocked);
        group_stop_join(task);
    }

    futex_task_release(task);
    task_release_vfork(task);
    task_drop_resources(task);
    const struct session *session = process->pgroup->session;
    if (is_last && session->id == process->pid && session->tty)
        tty_leader_exited(process);

    /* Nothing blocks from here on. */
    timer_cancel(&task->kill_timer);
    ptrace_tracer_exited(task);
    if (task->child_count)
        hand_over_children(task);
    if (is_last)
        pgroup_check_orphaned(process, process->parent);
    task->life = TASK_ZOMBIE;
    task->fiber = NULL;
    task_announce_exit(task);
}
