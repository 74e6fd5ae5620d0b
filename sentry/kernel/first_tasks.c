/* The two processes that a sandbox starts with: the built-in pid 1, and the command. A failure here
 * ends the sentry, so nothing is undone. */
#include <string.h>

#include "sentry/config.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/vfs/fdtable.h"

#define ALL_CAPABILITIES ((UINT64_C(2) << LINUX_CAP_LAST_CAP) - 1)

static struct cred init_cred = {.refs = 1,
                                .cap_effective = ALL_CAPABILITIES,
                                .cap_permitted = ALL_CAPABILITIES,
                                .cap_bounding = ALL_CAPABILITIES};
static void (*command_setup)(struct task *task);

/* The caller gets a reference. */
static struct task *make_process(int32_t pid, struct cred *cred, uint64_t ignored_signals)
{
    struct task *task = cred ? task_new(NULL, cred) : NULL;
    if (!task)
        return NULL;
    struct process *process = task->process;
    process->signals.actions = signal_actions_new(NULL);
    if (!process->signals.actions)
        return NULL;
    for (int signal = 1; signal <= LINUX_NSIG; signal++) {
        if (ignored_signals & ~SIGNALS_UNBLOCKABLE & LINUX_SIGBIT(signal))
            signal_action(process, signal)->handler = LINUX_SIG_IGN;
    }
    task_publish(task, pid);
    return task;
}

static void run_command(void *owner)
{
    command_setup(owner);
    task_run(owner);
}

int task_start_first(void (*setup)(struct task *task))
{
    /* Ignoring SIGCHLD is what makes pid 1 reap its children. */
    AUTO(task) struct task *init = make_process(INIT_PID, &init_cred, UINT64_MAX);
    AUTO(cred) struct cred *cred = cred_new_initial();
    struct task *task = make_process(COMMAND_PID, cred, sandbox_config()->ignored_signals);
    if (!init || !task || process_new_session(init->process) < 0)
        return -ENOMEM;

    struct process *process = task->process;
    limits_init(&process->limits, &task->tuning);
    init->process->limits = process->limits;
    init->process->has_execed = true;
    init->tuning = task->tuning;
    memcpy(init->name, "init", sizeof("init"));

    process_set_parent(process, init);
    process_join_pgroup(process, init->process->pgroup);
    task->fds = fdtable_new();
    if (!task->fds || process_set_pgroup(process, 0, 0) < 0)
        return -ENOMEM;
    timers_fork(process);
    command_setup = setup;
    task->fiber = fiber_new(run_command, task);
    return task->fiber ? 0 : -ENOMEM;
}
