/* Task and process objects: making, counting and freeing them.
 *
 * A task with references holds one on its process. A leader's struct is freed with the process, not
 * before, so that whoever holds a process can always look at its leader. */
#include "base/alloc.h"
#include "sentry/audit/audit.h"
#include "sentry/config.h"
#include "sentry/ipc/sysv.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/vfs.h"

#define THREADS_MAX_DEFAULT 131072
#define THREADS_MAX_LIMIT 0x3fffffff

static struct task_totals totals;
static int64_t threads_max = THREADS_MAX_DEFAULT;

SYSCTL(threads_max, .path = "kernel/threads-max", .values = &threads_max, .count = 1, .min = 1,
       .max = THREADS_MAX_LIMIT);

const struct task_totals *task_totals(void)
{
    return &totals;
}

static void task_free(struct task *task)
{
    seccomp_forget(task);
    cred_put(task->cred);
    mem_free(task);
}

struct process *process_get(struct process *process)
{
    process->refs++;
    return process;
}

void process_put(struct process *process)
{
    if (--process->refs)
        return;
    if (process->pgroup)
        pgroup_put(process->pgroup);
    if (process->signals.actions)
        signal_actions_put(process->signals.actions);
    task_free(process->leader);
    mem_free(process);
}

struct task *task_get(struct task *task)
{
    if (task->refs++ == 0)
        process_get(task->process);
    return task;
}

void task_put(struct task *task)
{
    if (--task->refs)
        return;
    struct process *process = task->process;
    if (!task_is_leader(task))
        task_free(task);
    process_put(process);
}

static struct process *process_new(struct task *leader)
{
    struct process *process = MEM_NEW(struct process);
    if (!process)
        return NULL;
    process->leader = leader;
    process->start_ns = leader->start_ns;
    process->exit_signal = LINUX_SIGCHLD;
    list_init(&process->children);
    list_init(&process->sibling_link);
    list_init(&process->tracees);
    list_init(&process->tasks);
    list_init(&process->pgroup_link);
    list_init(&process->signals.queue.entries);
    waitq_init(&process->signals.arrivals);
    waitq_init(&process->child_events);
    waitq_init(&process->exit_events);
    return process;
}

struct task *task_new(struct process *process, struct cred *cred)
{
    AUTO(mem) struct task *task = MEM_NEW(struct task);
    if (!task)
        return NULL;
    task->start_ns = host_monotonic_ns();
    task->owner = account_add_task(cred->uid);
    if (!task->owner)
        return NULL;
    task->process = process ? process : process_new(task);
    if (!task->process) {
        account_remove_task(task->owner);
        return NULL;
    }
    task->cred = cred_get(cred);
    list_init(&task->process_link);
    list_init(&task->mm_link);
    list_init(&task->trace.link);
    list_init(&task->signals.queue.entries);
    signal_clear_alt_stack(task);
    totals.tasks++;
    return task_get(TAKE(task));
}

bool task_may_create(const struct task *task)
{
    /* Pid 1 is not the guest's doing, so the user's limit leaves it out. */
    uint32_t limit = sandbox_config()->pids_limit;
    if (limit && totals.tasks > limit) {
        audit_limit("pids");
        return false;
    }
    if (totals.tasks >= (size_t)threads_max)
        return false;
    return task->owner->tasks < task_rlimit(task, LINUX_RLIMIT_NPROC) || task->cred->uid == 0 ||
           cred_capable(task->cred, LINUX_CAP_SYS_RESOURCE) ||
           cred_capable(task->cred, LINUX_CAP_SYS_ADMIN);
}

void task_publish(struct task *task, int32_t tid)
{
    struct process *process = task->process;
    task->tid = tid;
    pid_insert(PID_TASK, &task_get(task)->entry, tid);
    if (task_is_leader(task))
        process->pid = tid;
    list_append(&process->tasks, &task->process_link);
    process->task_count++;
    process->live_count++;
    totals.created++;
    totals.last_pid = tid;
}

void task_uncount(struct task *task)
{
    account_remove_task(TAKE(task->owner));
    totals.tasks--;
}

void task_drop_resources(struct task *task)
{
    if (task->mm)
        mm_leave(task);
    usage_add(&totals.ended_usage, &task->past_usage);
    sysv_task_exit(task);
    if (task->fds)
        fdtable_put(TAKE(task->fds));
    if (task->fs)
        fs_context_put(TAKE(task->fs));
}

void process_set_parent(struct process *process, struct task *parent)
{
    if (process->parent_task)
        process->parent_task->child_count--;
    process->parent_task = parent;
    if (parent)
        parent->child_count++;

    struct process *family = parent ? parent->process : NULL;
    if (family == process->parent)
        return;
    process->parent = family;
    list_remove(&process->sibling_link);
    if (family)
        list_append(&family->children, &process->sibling_link);
}

char task_state(const struct task *task)
{
    if (task->life >= TASK_ZOMBIE)
        return task->life == TASK_ZOMBIE ? 'Z' : 'X';
    if (task->trace.stopped)
        return 't';
    if (task->signals.stopped)
        return 'T';
    return task->sleeping || task->process->is_builtin ? 'S' : 'R';
}
