/* The processes that nobody forks: the built-in one, and the first of each command. */
#include <string.h>

#include "sentry/control.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/vfs/fdtable.h"

static struct cred builtin_cred = {.refs = 1,
                                   .cap_effective = CRED_ALL_CAPS,
                                   .cap_permitted = CRED_ALL_CAPS,
                                   .cap_bounding = CRED_ALL_CAPS};
static struct task *builtin;

static int ignore_signals(struct process *process, uint64_t ignored)
{
    process->signals.actions = signal_actions_new(NULL);
    if (!process->signals.actions)
        return -ENOMEM;
    for (int signal = 1; signal <= LINUX_NSIG; signal++) {
        if (ignored & ~SIGNALS_UNBLOCKABLE & LINUX_SIGBIT(signal))
            signal_action(process, signal)->handler = LINUX_SIG_IGN;
    }
    return 0;
}

int task_start_builtin(void (*body)(void *task))
{
    builtin = task_new(NULL, &builtin_cred);
    /* Ignoring SIGCHLD is what makes it reap its children. */
    if (!builtin || ignore_signals(builtin->process, UINT64_MAX) < 0)
        return -ENOMEM;
    builtin->process->is_builtin = builtin->process->has_execed = true;
    limits_init(&builtin->process->limits, sandbox_config()->rlimits);
    tuning_init(&builtin->tuning);
    clock_boot_ns(); /* The first call fixes it. */
    memcpy(builtin->name, "init", sizeof("init"));
    builtin->fiber = fiber_new(body, builtin);
    return builtin->fiber ? 0 : -ENOMEM;
}

/* The first command decides whether the guest ever sees the built-in process. */
static int place_builtin(bool is_visible)
{
    if (!builtin->process->task_count) {
        task_publish(builtin, is_visible ? INIT_PID : 0);
        if (!is_visible)
            pid_remove(PID_TASK, &builtin->entry);
    }
    return builtin->tid && !builtin->process->pgroup ? process_new_session(builtin->process) : 0;
}

static struct cred *make_cred(const struct command_config *config)
{
    uint64_t usual = config->uid == 0 ? CRED_ALL_CAPS : 0;
    struct capability_sets sets = {
        .bounding = CRED_ALL_CAPS, .effective = usual, .permitted = usual};
    if (config->has_capabilities)
        sets = config->capabilities;
    struct cred cred = {.cap_bounding = sets.bounding & CRED_ALL_CAPS,
                        .cap_permitted = sets.permitted & CRED_ALL_CAPS,
                        .cap_inheritable = sets.inheritable & CRED_ALL_CAPS};
    cred.cap_effective = sets.effective & cred.cap_permitted;
    cred.cap_ambient = sets.ambient & cred.cap_permitted & cred.cap_inheritable;
    cred.uid = cred.euid = cred.suid = cred.fsuid = config->uid;
    cred.gid = cred.egid = cred.sgid = cred.fsgid = config->gid;
    return cred_copy_with_groups(&cred, config->groups, config->group_count);
}

static void note_privilege(struct cred *cred)
{
    static struct cred *first;
    if (!first)
        first = cred_get(cred);
    else if (!cred_same_privilege(cred, first))
        platform_separate_users();
}

/* A session that is not the process's own needs an id that no process has. */
static int enter_session(struct process *process, const struct command_config *config)
{
    if (config->leads_session)
        return process_enter_session(process, NULL, process->pid);
    const struct pgroup *shared = config->is_main ? builtin->process->pgroup : NULL;
    int32_t id = shared ? 0 : pid_next_free();
    int err = id < 0 ? id : process_enter_session(process, shared ? shared->session : NULL, id);
    if (err == 0)
        process->pgroup->session->job_pid = process->pid;
    return err;
}

/* All that can fail. */
static int equip(struct task *task, const struct command_config *config, void (*body)(void *task))
{
    struct process *process = task->process;
    process->pid = config->is_init ? INIT_PID : pid_next_free();
    int err = process->pid < 0 ? process->pid : pid_check_free(process->pid);
    if (err == 0)
        err = ignore_signals(process, config->ignored_signals);
    if (err == 0)
        err = enter_session(process, config);
    if (err < 0)
        return err;
    task->fds = fdtable_new();
    task->fiber = task->fds ? fiber_new(body, task) : NULL;
    if (task->fiber)
        return 0;
    list_remove(&process->pgroup_link);
    if (task->fds)
        fdtable_put(TAKE(task->fds));
    return -ENOMEM;
}

int task_start_command(const struct command_config *config, uint32_t id, void (*body)(void *task),
                       struct process **out)
{
    int err = place_builtin(!config->is_init);
    if (err < 0 || !task_may_create(builtin))
        return err < 0 ? err : -EAGAIN;
    AUTO(cred) struct cred *cred = make_cred(config);
    AUTO(task) struct task *task = cred ? task_new(NULL, cred) : NULL;
    if (!task)
        return -ENOMEM;
    err = equip(task, config, body);
    if (err < 0) {
        task_uncount(task);
        return err;
    }
    note_privilege(cred);

    struct process *process = task->process;
    process->command_id = id;
    process->leads_command = true;
    process->is_unkillable = config->is_init;
    task->no_new_privs = config->no_new_privs;
    limits_init(&process->limits, config->rlimits);
    tuning_init(&task->tuning);
    task_publish(task, process->pid);
    process_set_parent(process, builtin);
    timers_fork(process);
    task_get(task); /* for its fiber */
    *out = process_get(process);
    return 0;
}
