/* The tracee's side of ptrace: the link to its tracer, and the stops that it reports. */
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/x86_64/cpu.h"

void ptrace_link(struct task *tracee, struct task *tracer)
{
    tracee->trace.tracer = tracer;
    list_append(&tracer->process->tracees, &tracee->trace.link);
}

void ptrace_unlink(struct task *tracee)
{
    struct task_trace *trace = &tracee->trace;
    list_remove(&trace->link);
    trace->tracer = NULL;
    trace->options = 0;
    trace->seized = trace->stops_at_calls = trace->skips_calls = false;
    trace->must_trap = trace->must_notify = false;
    if (tracee->life != TASK_ALIVE)
        return;
    /* The registers of a running task are out of reach; it will trap once more. */
    if (!tracee->in_guest)
        cpu_set_stepping(tracee, false);
    trace->stepping = false;
    group_stop_enlist(tracee);
    if (trace->stopped) {
        trace->stopped = false;
        task_wake(tracee);
    }
}

void ptrace_tracer_exited(struct task *tracer)
{
    /* Releasing one zombie can release another, so each turn starts afresh. */
    struct list own;
    list_init(&own);
    list_for_each_safe (tracee, &tracer->process->tracees, struct task, trace.link) {
        if (tracee->trace.tracer == tracer) {
            list_remove(&tracee->trace.link);
            list_append(&own, &tracee->trace.link);
        }
    }
    while (!list_empty(&own)) {
        struct task *tracee = list_first(&own, struct task, trace.link);
        if (tracee->trace.options & LINUX_PTRACE_O_EXITKILL)
            process_kill(tracee->process, LINUX_SIGKILL);
        ptrace_unlink(tracee);
        if (tracee->life == TASK_ZOMBIE)
            task_announce_exit(tracee);
    }
}

void ptrace_inherit(struct task *child, const struct task *parent)
{
    if (!parent->trace.tracer)
        return;
    ptrace_link(child, parent->trace.tracer);
    child->trace.options = parent->trace.options;
    child->trace.seized = parent->trace.seized;
    child->trace.privileged = parent->trace.privileged;
    if (child->trace.seized)
        child->trace.must_trap = true;
    else
        child->signals.queue.pending |= LINUX_SIGBIT(LINUX_SIGSTOP);
    signal_alert(child);
}

void ptrace_group_stop_changed(struct task *tracee)
{
    tracee->trace.must_notify = true;
    if (tracee->trace.listening)
        tracee->trace.stopped = false;
    signal_alert(tracee);
}

bool ptrace_wants(const struct task *task, int event)
{
    return task->trace.options >> event & 1;
}

/* Stops with `code` for wait4 and `cause` for SIGCHLD. Returns the signal to go on with. */
static int stop(struct task *task, int code, int cause, struct linux_siginfo *info)
{
    struct task_trace *trace = &task->trace;
    if (signal_fatal_pending(task))
        return 0;
    guest_flush(task);
    trace->stopped = true;
    trace->code = code;
    trace->info = info;
    trace->must_trap = false;
    child_announce_change(task, trace->tracer->process, cause, code & LINUX_STATUS_SIGNAL_MASK);

    while (trace->stopped && waitq_wait_killable(NULL, task) == 0) {
    }
    trace->stopped = trace->listening = false;
    while (trace->pinned)
        fiber_park();
    trace->info = NULL;
    signal_review(task);
    return signal_fatal_pending(task) ? 0 : trace->code;
}

/* A stop that no signal caused, with a siginfo made for it. */
static int stop_with_code(struct task *task, int code, int cause)
{
    struct linux_siginfo info = signal_info_from(task, code & LINUX_STATUS_SIGNAL_MASK, code);
    info.sender.pid = task->tid;
    return stop(task, code, cause, &info);
}

void ptrace_report_event(struct task *task, int event, uint64_t message)
{
    if (!ptrace_wants(task, event))
        return;
    task->trace.message = message;
    stop_with_code(task, LINUX_PTRACE_EVENT_CODE(event, LINUX_SIGTRAP), LINUX_CLD_TRAPPED);
}

void ptrace_report_exec(struct task *task)
{
    /* task_exec_begin has left the task's former id as the message. */
    if (ptrace_wants(task, LINUX_PTRACE_EVENT_EXEC))
        ptrace_report_event(task, LINUX_PTRACE_EVENT_EXEC, task->trace.message);
    else if (!task->trace.seized)
        signal_raise(task, LINUX_SIGTRAP);
}

static void report_call(struct task *task, uint64_t message)
{
    bool marked = task->trace.options & LINUX_PTRACE_O_TRACESYSGOOD;
    task->trace.message = message;
    int signal =
        stop_with_code(task, marked ? LINUX_PTRACE_CALL_STOP : LINUX_SIGTRAP, LINUX_CLD_TRAPPED);
    if (signal_valid(signal))
        signal_send_task(task, &(struct linux_siginfo){.signo = signal, .code = LINUX_SI_KERNEL});
}

bool ptrace_report_call_entry(struct task *task)
{
    bool skips = task->trace.skips_calls;
    if (skips || task->trace.stops_at_calls)
        report_call(task, LINUX_PTRACE_SYSCALL_ENTRY);
    return !skips && !signal_fatal_pending(task);
}

void ptrace_report_call_exit(struct task *task)
{
    bool must_settle = task->signals.attention;
    if (task->trace.stepping && !task->trace.skips_calls) {
        signal_force(task, &(struct linux_siginfo){.signo = LINUX_SIGTRAP,
                                                   .code = LINUX_TRAP_BRKPT,
                                                   .fault.addr = cpu_instruction(task)});
    } else if (task->trace.stops_at_calls) {
        report_call(task, LINUX_PTRACE_SYSCALL_EXIT);
    }
    task->signals.attention |= must_settle;
}

bool ptrace_report_signal(struct task *task, struct linux_siginfo *info)
{
    /* The tracer may turn the signal into one that stops. */
    task->signals.may_stop = true;
    task->trace.message = 0;
    int signal = stop(task, info->signo, LINUX_CLD_TRAPPED, info);
    if (!signal)
        return false;
    if (signal != info->signo)
        *info =
            signal_info_from(task->trace.tracer ? task->trace.tracer : task, signal, LINUX_SI_USER);
    if (!(task->signals.blocked & LINUX_SIGBIT(signal)))
        return true;
    signal_send_task(task, info);
    return false;
}

void ptrace_report_handler(struct task *task)
{
    if (task->trace.tracer)
        stop_with_code(task, LINUX_SIGTRAP, LINUX_CLD_TRAPPED);
}

void ptrace_report_trap(struct task *task)
{
    int signal = task->process->signals.stop_signal;
    if (!signal)
        signal = LINUX_SIGTRAP;
    group_stop_join(task);
    task->trace.must_notify = false;
    task->trace.message = 0;
    if (task->trace.seized)
        stop_with_code(task, LINUX_PTRACE_EVENT_CODE(LINUX_PTRACE_EVENT_STOP, signal),
                       LINUX_CLD_STOPPED);
    else
        stop(task, signal, LINUX_CLD_STOPPED, NULL);
}
