/* The life of a task: deliver its signals, run its guest code, serve what that asks for. */
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/x86_64/cpu.h"
#include "sentry/mm/mm.h"
#include "sentry/syscalls/syscalls.h"

/* Lets a tracer and seccomp filters see the call. False if it is not to run. */
static bool admit_call(struct task *task)
{
    cpu_set_result(task, -ENOSYS);
    if (task->trace.tracer && !ptrace_report_call_entry(task))
        return false;
    if (task->seccomp.mode && !seccomp_permits(task))
        return false;
    /* A tracer skips a call by changing its number, and may leave a result of its own. */
    return cpu_call_number(task) != -1;
}

static bool asks_for_restart(int64_t result)
{
    return result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK;
}

static void serve_call(struct task *task)
{
    if (likely(!task->trace.tracer && !task->seccomp.mode) || admit_call(task)) {
        int64_t result = syscall_dispatch(task);
        cpu_set_result(task, result);
        bool restarts = asks_for_restart(result);
        if (unlikely(restarts || task->signals.has_saved_mask)) {
            if (restarts || result == -EINTR)
                task->signals.attention = true;
            else
                signal_restore_mask(task);
        }
    }
    if (unlikely(task->trace.tracer))
        ptrace_report_call_exit(task);
}

static void serve_event(struct task *task, const struct platform_event *event)
{
    cpu_set_call_number(task, -1);
    if (event->kind == PLATFORM_FAULT) {
        cpu_note_fault(task, event);
        signal_force(task, &(struct linux_siginfo){.signo = event->signal,
                                                   .code = event->code,
                                                   .fault.addr = event->addr});
    } else if (event->kind == PLATFORM_DIED && !signal_fatal_pending(task)) {
        process_kill(task->process, LINUX_SIGKILL);
    }
}

void task_run(void *owner)
{
    AUTO(task) struct task *task = owner;
    if (task->set_child_tid.raw)
        IGNORE(mm_write(task->mm, task->set_child_tid, &task->tid, sizeof(task->tid)));

    while (likely(!task->signals.attention) || signal_deliver(task)) {
        struct platform_event event;
        task->futex.searches_at_resume = futex_searches;
        mm_run(task, &event);
        loan_settle(task);
        if (unlikely(event.kind != PLATFORM_SYSCALL))
            serve_event(task, &event);
        else if (likely(!task->signals.attention) || !signal_fatal_pending(task))
            serve_call(task);
    }
    loan_settle(task);
    task_exit(task);
}
