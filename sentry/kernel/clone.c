/* New threads and processes, and unshare. A child is built unseen, and published in one step that
 * cannot fail. */
#include <string.h>

#include "sentry/ipc/sysv.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/pidfd.h"
#include "sentry/kernel/x86_64/cpu.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/vfs.h"

#define NAMESPACE_FLAGS                                                                            \
    (LINUX_CLONE_NEWNS | LINUX_CLONE_NEWCGROUP | LINUX_CLONE_NEWUTS | LINUX_CLONE_NEWIPC |         \
     LINUX_CLONE_NEWUSER | LINUX_CLONE_NEWPID | LINUX_CLONE_NEWNET | LINUX_CLONE_NEWTIME)

/* Fails as a kernel built without namespaces does. */
static int refuse_namespaces(const struct task *task, uint64_t flags)
{
    if (!(flags & NAMESPACE_FLAGS))
        return 0;
    bool allowed = (flags & LINUX_CLONE_NEWUSER) || cred_capable(task->cred, LINUX_CAP_SYS_ADMIN);
    return allowed ? -EINVAL : -EPERM;
}

static int check_request(const struct task *task, const struct clone_request *request)
{
    uint64_t flags = request->flags;
    if (((flags & LINUX_CLONE_NEWNS) && (flags & LINUX_CLONE_FS)) ||
        ((flags & LINUX_CLONE_THREAD) && !(flags & LINUX_CLONE_SIGHAND)) ||
        ((flags & LINUX_CLONE_SIGHAND) && !(flags & LINUX_CLONE_VM)) ||
        ((flags & LINUX_CLONE_PIDFD) && (flags & (LINUX_CLONE_DETACHED | LINUX_CLONE_THREAD))))
        return -EINVAL;
    if ((flags & LINUX_CLONE_PARENT) && task->process->is_unkillable)
        return -EINVAL;
    if ((flags & LINUX_CLONE_PIDFD) && (flags & LINUX_CLONE_PARENT_SETTID) &&
        request->pidfd.raw == request->parent_tid.raw)
        return -EINVAL;
    int err = refuse_namespaces(task, flags);
    if (err < 0)
        return err;
    if ((flags & LINUX_CLONE_SETTLS) && request->tls >= LINUX_TASK_SIZE)
        return -EPERM;
    if (signal_pending(task))
        return -ERESTARTNOINTR;
    return task_may_create(task) ? 0 : -EAGAIN;
}

static int copy_actions(struct process *child, const struct process *parent, uint64_t flags)
{
    struct signal_actions *actions = parent->signals.actions;
    if (flags & LINUX_CLONE_SIGHAND)
        actions->refs++;
    else
        actions = signal_actions_new(actions);
    if (!actions)
        return -ENOMEM;
    if (flags & LINUX_CLONE_CLEAR_SIGHAND)
        signal_actions_reset(actions);
    child->signals.actions = actions;
    return 0;
}

/* Gives the child its share or its copy of all that can fail. Blocks. */
static int copy_resources(struct task *task, struct task *child, uint64_t flags)
{
    child->fds = flags & LINUX_CLONE_FILES ? fdtable_share(task->fds) : fdtable_copy(task->fds);
    child->fs = flags & LINUX_CLONE_FS ? fs_context_get(task->fs) : fs_context_copy(task->fs);
    if (!child->fds || !child->fs)
        return -ENOMEM;
    int err = task_is_leader(child) ? copy_actions(child->process, task->process, flags) : 0;
    if (err == 0)
        err = sysv_task_clone(task, child, flags & LINUX_CLONE_SYSVSEM);
    if (err < 0)
        return err;

    uint64_t broadcasts = task->process->signals.broadcasts;
    if (!(flags & LINUX_CLONE_THREAD))
        platform_expect_spawn(); /* Most new processes go on to exec. */
    err = mm_clone(task, child, flags & LINUX_CLONE_VM);
    if (err < 0)
        return err;
    /* A signal sent to the whole group meanwhile has missed the child: take it, then try again. */
    bool missed = task_is_leader(child) && broadcasts != task->process->signals.broadcasts;
    return missed || signal_fatal_pending(task) ? -ERESTARTNOINTR : 0;
}

static int32_t choose_id(const struct task *task, int32_t wanted)
{
    if (!wanted)
        return pid_next_free();
    int err = pid_check_free(wanted);
    if (err != -EINVAL && !cred_capable(task->cred, LINUX_CAP_SYS_ADMIN) &&
        !cred_capable(task->cred, LINUX_CAP_CHECKPOINT_RESTORE))
        return -EPERM;
    return err < 0 ? err : wanted;
}

/* Makes the child's pidfd, if one is wanted, and its fiber, which runs once the caller blocks. */
static int start_child(struct task *task, struct task *child, const struct clone_request *request)
{
    int fd = -1, err = 0;
    if (request->flags & LINUX_CLONE_PIDFD) {
        fd = pidfd_install(task, child->process, 0);
        if (fd < 0)
            return fd;
        err = mm_write(task->mm, request->pidfd, &fd, sizeof(fd));
    }
    child->fiber = err == 0 ? fiber_new(task_run, child) : NULL;
    if (child->fiber) {
        task_get(child);
        return 0;
    }
    if (fd >= 0)
        fd_close(task, fd);
    return err < 0 ? err : -ENOMEM;
}

static void inherit_task(struct task *child, const struct task *task,
                         const struct clone_request *request)
{
    uint64_t flags = request->flags;
    memcpy(child->name, task->name, sizeof(child->name));
    child->no_new_privs = task->no_new_privs;
    child->tuning = task->tuning;
    tuning_fork(&child->tuning);
    seccomp_inherit(child, task);
    signal_set_mask(child, task->signals.blocked);
    /* Two running tasks cannot share one alternate stack. */
    if ((flags & (LINUX_CLONE_VM | LINUX_CLONE_VFORK)) != LINUX_CLONE_VM)
        child->signals.alt_stack = task->signals.alt_stack;
    if (flags & LINUX_CLONE_CHILD_SETTID)
        child->set_child_tid = request->child_tid;
    if (flags & LINUX_CLONE_CHILD_CLEARTID)
        child->futex.clear_child_tid = request->child_tid;

    cpu_set_result(child, 0);
    cpu_set_call_number(child, cpu_call_number(task));
    child->trace.set_trap_flag = task->trace.set_trap_flag;
    cpu_set_stepping(child, false);
    if (request->stack)
        cpu_set_stack(child, request->stack);
    if (flags & LINUX_CLONE_SETTLS)
        cpu_set_tls(child, request->tls);
}

static void inherit_process(struct process *child, struct task *task,
                            const struct clone_request *request)
{
    const struct process *source = task->process;
    bool is_sibling = request->flags & LINUX_CLONE_PARENT;
    process_set_parent(child, is_sibling ? source->parent_task : task);
    child->exit_signal = is_sibling ? source->exit_signal : request->exit_signal;
    child->parent_exec_count = is_sibling ? source->parent_exec_count : source->exec_count;
    child->command_id = source->command_id;
    child->has_tty = source->has_tty;
    child->limits = source->limits;
    process_join_pgroup(child, source->pgroup);
    timers_fork(child);
}

/* The event that the caller's tracer wants to hear of this clone, or 0. */
static int traced_event(const struct task *task, const struct clone_request *request)
{
    int event = request->flags & LINUX_CLONE_VFORK      ? LINUX_PTRACE_EVENT_VFORK
                : request->exit_signal == LINUX_SIGCHLD ? LINUX_PTRACE_EVENT_FORK
                                                        : LINUX_PTRACE_EVENT_CLONE;
    return !(request->flags & LINUX_CLONE_UNTRACED) && ptrace_wants(task, event) ? event : 0;
}

void task_release_vfork(struct task *task)
{
    if (task->vfork_parent)
        task_wake(TAKE(task->vfork_parent));
}

static void await_vfork(struct task *task, struct task *child, int32_t tid)
{
    while (child->vfork_parent) {
        if (waitq_wait_killable(NULL, task) < 0) {
            child->vfork_parent = NULL;
            return;
        }
    }
    ptrace_report_event(task, LINUX_PTRACE_EVENT_VFORK_DONE, (uint64_t)tid);
}

int64_t task_clone(struct task *task, const struct clone_request *request)
{
    int err = check_request(task, request);
    if (err < 0)
        return err;
    uint64_t flags = request->flags;
    AUTO(task)
    struct task *child = task_new(flags & LINUX_CLONE_THREAD ? task->process : NULL, task->cred);
    if (!child)
        return -ENOMEM;
    err = copy_resources(task, child, flags);
    int32_t tid = err < 0 ? err : choose_id(task, request->tid);
    err = tid < 0 ? tid : start_child(task, child, request);
    if (err < 0) {
        task_drop_resources(child);
        task_uncount(child);
        return err;
    }

    inherit_task(child, task, request);
    task_publish(child, tid);
    if (task_is_leader(child))
        inherit_process(child->process, task, request);
    else
        group_stop_enlist(child);
    if (flags & LINUX_CLONE_PARENT_SETTID)
        IGNORE(mm_write(task->mm, request->parent_tid, &tid, sizeof(tid)));
    if (flags & LINUX_CLONE_VFORK)
        child->vfork_parent = task;

    int event = traced_event(task, request);
    if (event || (flags & LINUX_CLONE_PTRACE))
        ptrace_inherit(child, task);
    if (event)
        ptrace_report_event(task, event, (uint64_t)tid);
    if (flags & LINUX_CLONE_VFORK)
        await_vfork(task, child, tid);
    return tid;
}

int task_unshare(struct task *task, uint64_t flags)
{
    const uint64_t with_signals = LINUX_CLONE_SIGHAND | LINUX_CLONE_VM;
    const uint64_t with_threads = with_signals | LINUX_CLONE_THREAD;
    if (flags & ~(with_threads | LINUX_CLONE_FS | LINUX_CLONE_FILES | LINUX_CLONE_SYSVSEM |
                  NAMESPACE_FLAGS))
        return -EINVAL;
    /* These can be unshared only where they are not shared. */
    if (((flags & with_threads) && task->process->task_count > 1) ||
        ((flags & with_signals) && task->process->signals.actions->refs > 1) ||
        ((flags & LINUX_CLONE_VM) && task->mm_link.next != task->mm_link.prev))
        return -EINVAL;
    int err = refuse_namespaces(task, flags);
    if (err == 0 && (flags & LINUX_CLONE_FILES))
        err = fdtable_unshare(task);
    if (err < 0)
        return err;

    if ((flags & LINUX_CLONE_FS) && task->fs->refs > 1) {
        struct fs_context *shared = task->fs, *own = fs_context_copy(shared);
        if (!own)
            return -ENOMEM;
        task->fs = own;
        fs_context_put(shared);
    }
    if (flags & LINUX_CLONE_SYSVSEM)
        sysv_task_exit(task);
    return 0;
}
