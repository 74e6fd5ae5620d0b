/* Waiting for children and tracees, and describing what happened to them. */
#include <string.h>

#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"

#define NS_PER_TICK (NS_PER_SEC / LINUX_USER_HZ)

/* Fills in what SIGCHLD and waitid say about `child`. */
static void child_describe(struct task *child, int code, int status, struct linux_siginfo *info)
{
    struct platform_usage usage;
    task_usage(child, &usage);
    if (task_is_leader(child))
        usage_add(&usage, &child->process->past_usage);
    memset(info, 0, sizeof(*info));
    info->signo = LINUX_SIGCHLD;
    info->code = code;
    info->child.pid = child->tid;
    info->child.uid = child->cred->uid;
    info->child.status = status;
    info->child.utime = usage.user_ns / NS_PER_TICK;
    info->child.stime = usage.system_ns / NS_PER_TICK;
}

void child_describe_exit(struct task *child, struct linux_siginfo *info)
{
    int status = task_exit_status(child), signal = status & LINUX_STATUS_SIGNAL_MASK;
    int death = status & LINUX_STATUS_DUMPED ? LINUX_CLD_DUMPED : LINUX_CLD_KILLED;
    child_describe(child, signal ? death : LINUX_CLD_EXITED, signal ? signal : status >> 8, info);
}

void child_announce_change(struct task *child, struct process *parent, int code, int status)
{
    const struct linux_sigaction *action = signal_action(parent, LINUX_SIGCHLD);
    if (action->handler != LINUX_SIG_IGN && !(action->flags & LINUX_SA_NOCLDSTOP)) {
        struct linux_siginfo info;
        child_describe(child, code, status, &info);
        signal_send_process(parent, &info);
    }
    waitq_wake_all(&parent->child_events, WAIT_ALL_EVENTS);
}

/* One look at the children and tracees. */
struct search {
    struct task *waiter;
    const struct wait_request *request;
    struct wait_result *result;
    bool has_candidate; /* one that may yet have something to report */
};

static bool has_option(const struct search *search, uint32_t option)
{
    return search->request->options & option;
}

/* Whether the waiter stands in for `thread`, as threads of one process do for each other. */
static bool acts_for(const struct search *search, const struct task *thread)
{
    if (has_option(search, LINUX_WNOTHREAD))
        return thread == search->waiter;
    return thread && thread->process == search->waiter->process;
}

static void take_usage(struct search *search, struct process *process)
{
    process_usage(process, &search->result->usage);
    usage_add(&search->result->usage, &process->children_usage);
}

static void report_exit(struct search *search, struct task *zombie)
{
    struct process *waiter = search->waiter->process;
    child_describe_exit(zombie, &search->result->info);
    search->result->status = task_exit_status(zombie);
    take_usage(search, zombie->process);
    if (has_option(search, LINUX_WNOWAIT))
        return;
    if (!task_is_leader(zombie)) {
        task_release(zombie);
    } else if (zombie->process->parent == waiter) {
        usage_add(&waiter->children_usage, &search->result->usage);
        task_release(zombie);
    } else { /* The tracer has seen it, so now the parent may. */
        ptrace_unlink(zombie);
        task_announce_exit(zombie);
    }
}

static void report_change(struct search *search, struct task *child, int code, int status)
{
    child_describe(child, code, status, &search->result->info);
    search->result->status =
        code == LINUX_CLD_CONTINUED ? LINUX_STATUS_CONTINUED : LINUX_STATUS_STOPPED(status);
    take_usage(search, child->process);
}

static bool find_change(struct search *search, struct task *child, bool as_tracer)
{
    struct process_signals *signals = &child->process->signals;
    struct task_trace *trace = &child->trace;
    bool keep = has_option(search, LINUX_WNOWAIT);
    if (as_tracer && trace->stopped && !trace->listening && trace->code &&
        !signal_fatal_pending(child)) {
        report_change(search, child, LINUX_CLD_TRAPPED, trace->code);
        trace->code = keep ? trace->code : 0;
    } else if (!as_tracer && signals->stop_unwaited && has_option(search, LINUX_WSTOPPED)) {
        report_change(search, child, LINUX_CLD_STOPPED, signals->stop_signal);
        signals->stop_unwaited = keep;
    } else if (signals->continue_unwaited && has_option(search, LINUX_WCONTINUED)) {
        report_change(search, child, LINUX_CLD_CONTINUED, LINUX_SIGCONT);
        signals->continue_unwaited = keep;
    } else {
        return false;
    }
    return true;
}

/* True if `child` had something to report, which is then in the result. */
static bool consider(struct search *search, struct task *child)
{
    const struct process *process = child->process;
    bool as_tracer = acts_for(search, child->trace.tracer);
    if (!as_tracer) {
        bool is_clone = process->exit_signal != LINUX_SIGCHLD;
        if (!task_is_leader(child) || !acts_for(search, process->parent_task) ||
            (!has_option(search, LINUX_WALL) && is_clone != has_option(search, LINUX_WCLONE)))
            return false;
    }
    if (search->request->kind == LINUX_P_PGID && process->pgroup->id != search->request->id)
        return false;

    bool has_ended =
        task_is_leader(child) ? process_has_ended(process) : child->life == TASK_ZOMBIE;
    if (has_ended && (as_tracer || !child->trace.tracer)) {
        if (!has_option(search, LINUX_WEXITED))
            return false;
        report_exit(search, child);
        return true;
    }
    search->has_candidate = true;
    return find_change(search, child, as_tracer);
}

static bool look(struct search *search)
{
    struct process *process = search->waiter->process;
    if (search->request->kind == LINUX_P_PID) {
        struct task *child = task_find(search->request->id);
        return child && consider(search, child);
    }
    list_for_each (child, &process->children, struct process, sibling_link) {
        if (consider(search, child->leader))
            return true;
    }
    list_for_each (tracee, &process->tracees, struct task, trace.link) {
        if (consider(search, tracee))
            return true;
    }
    return false;
}

int32_t child_wait(struct task *task, const struct wait_request *request,
                   struct wait_result *result)
{
    for (;;) {
        struct search search = {.waiter = task, .request = request, .result = result};
        if (look(&search))
            return result->info.child.pid;
        if (!search.has_candidate)
            return -ECHILD;
        if (request->options & LINUX_WNOHANG)
            return 0;
        int err = waitq_wait(&task->process->child_events, task, WAIT_ALL_EVENTS);
        if (err < 0)
            return err;
    }
}
