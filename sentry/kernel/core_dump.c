/* Whether a crash dumps core, and bringing the threads to rest for it. */
#include "sentry/kernel/core_dump.h"

#include "sentry/kernel/lifecycle.h"
#include "sentry/mm/mm.h"

/* On the stack of the thread that dumps; others reach it through the process, between blocks. */
struct core_dump {
    struct buffer notes;
    size_t threads; /* that have left their notes */
};

static bool may_dump(struct task *task)
{
    return !task->process->exiting && !signal_fatal_pending(task) &&
           mm_image(task->mm)->dumpable == 1 && task_rlimit(task, LINUX_RLIMIT_CORE) >= PAGE_BYTES;
}

void core_dump_join(struct task *task)
{
    struct process *process = task->process;
    if (!process->core_dump)
        return;
    AUTO(buffer) struct buffer own = {0};
    if (task->thread)
        core_note_thread(&own, task, process->exit_status);
    if (!process->core_dump)
        return;
    if (own.length && !own.failed)
        buffer_append(&process->core_dump->notes, own.data, own.length);
    buffer_cleanup(&own);
    process->core_dump->threads++;
    waitq_wake_all(&process->exit_events, WAIT_ALL_EVENTS);
    while (process->core_dump)
        fiber_park();
}

static bool gather_threads(struct task *task, struct core_dump *dump)
{
    struct process *process = task->process;
    process->core_dump = dump;
    list_for_each (other, &process->tasks, struct task, process_link) {
        if (other != task)
            task_kill(other, process->exit_status);
    }
    while (dump->threads < process->live_count) {
        if (waitq_wait_killable(&process->exit_events, task) < 0)
            return false;
    }
    return true;
}

static void release_threads(struct process *process)
{
    process->core_dump = NULL;
    list_for_each (task, &process->tasks, struct task, process_link) {
        if (task->life == TASK_ALIVE && task->fiber)
            fiber_wake(task->fiber);
    }
}

static void dump_core(struct task *task, const struct linux_siginfo *info)
{
    struct process *process = task->process;
    struct core_dump dump = {.threads = 1};
    /* A debugger takes the first thread for the one that crashed. */
    core_note_thread(&dump.notes, task, info->signo);
    core_note_process(&dump.notes, task, info);
    if (may_dump(task)) { /* Another thread may have crashed meanwhile. */
        process_settle_status(process, info->signo);
        bool written = gather_threads(task, &dump) && core_file_write(task, &dump.notes);
        if (signal_fatal_pending(task))
            process->exit_status = LINUX_SIGKILL;
        else if (written)
            process->exit_status |= LINUX_STATUS_DUMPED;
        release_threads(process);
    }
    buffer_cleanup(&dump.notes);
}

void process_crash(struct task *task, const struct linux_siginfo *info)
{
    if (may_dump(task))
        dump_core(task, info);
    /* To kill the process again would cut short the dump of a thread that crashed first. */
    if (!task->process->core_dump)
        process_kill(task->process, info->signo);
}
