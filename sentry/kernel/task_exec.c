/* What exec does to a task and its process, apart from their memory. */
#include <string.h>

#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/x86_64/cpu.h"
#include "sentry/vfs/fdtable.h"

/* Whether nothing is left of the other threads but, perhaps, a zombie leader. */
static bool is_alone(const struct task *task)
{
    const struct process *process = task->process;
    if (task_is_leader(task))
        return process->task_count == 1;
    return process->task_count == 2 && process->leader->life == TASK_ZOMBIE;
}

static int end_other_threads(struct task *task)
{
    struct process *process = task->process;
    list_for_each (other, &process->tasks, struct task, process_link) {
        if (other != task)
            task_kill(other, 0);
    }
    int err = 0;
    while (err == 0 && !is_alone(task))
        err = waitq_wait_killable(&process->exit_events, task);
    /* The threads that were alerted to the process's signals have gone. */
    signal_review(task);
    return err;
}

/* The task and the zombie leader swap ids and roles, and the zombie goes. */
static void become_leader(struct task *task)
{
    struct process *process = task->process;
    struct task *old = process->leader;
    pid_remove(PID_TASK, &old->entry);
    pid_remove(PID_TASK, &task->entry);
    old->tid = task->tid;
    task->tid = process->pid;
    pid_insert(PID_TASK, &old->entry, old->tid);
    pid_insert(PID_TASK, &task->entry, task->tid);
    task->start_ns = old->start_ns;
    process->leader = task;
    if (old->trace.tracer)
        waitq_wake_all(&old->trace.tracer->process->child_events, WAIT_ALL_EVENTS);
    task_release(old);
}

int task_exec_begin(struct task *task)
{
    /* This also settles a race of two threads: the first to get here has killed the other. */
    if (signal_fatal_pending(task))
        return -ERESTARTNOINTR;
    task->trace.message = (uint64_t)task->tid;
    if (task->process->task_count > 1 && end_other_threads(task) < 0)
        return -ERESTARTNOINTR;
    /* Robust futexes name their owner by the id that it has now. */
    if (task->mm)
        futex_task_release(task);
    task->futex = (struct task_futex){0};
    if (!task_is_leader(task))
        become_leader(task);
    task_release_vfork(task);
    return 0;
}

static int reset_actions(struct process *process)
{
    struct signal_actions *actions = process->signals.actions;
    if (actions->refs > 1) {
        struct signal_actions *own = signal_actions_new(actions);
        if (!own)
            return -ENOMEM;
        signal_actions_put(actions);
        process->signals.actions = own;
    }
    signal_actions_reset(process->signals.actions);
    return 0;
}

void task_exec_finish(struct task *task, struct cred *cred, const char *name)
{
    struct process *process = task->process;
    cred_install(task, cred);
    memset(task->name, 0, sizeof(task->name));
    memcpy(task->name, name, strnlen(name, sizeof(task->name) - 1));

    process->has_execed = true;
    process->exec_count++;
    process->exit_signal = LINUX_SIGCHLD;
    task->restart.resume = NULL;
    task->trace.set_trap_flag = false;
    cpu_set_call_number(task, LINUX_SYS_execve);
    signal_clear_alt_stack(task);
    timers_exec(process);
    if (reset_actions(process) < 0 || fdtable_unshare(task) < 0) {
        process_kill(process, LINUX_SIGSEGV);
        return;
    }
    fdtable_exec(task->fds);
    if (task->trace.tracer)
        ptrace_report_exec(task);
}
