/* The ids of threads, processes, groups and sessions. */
#include "sentry/kernel/lifecycle.h"
#include "sentry/syscalls/syscalls.h"

SYSCALL(getpid)
{
    return task->process->pid;
}

SYSCALL(gettid)
{
    return task->tid;
}

SYSCALL(getppid)
{
    return task->process->parent->pid;
}

SYSCALL(getpgrp)
{
    return task->process->pgroup->id;
}

/* The group of thread `tid`, or of the caller if that is 0; NULL if there is no such thread. */
static const struct pgroup *pgroup_of(struct task *task, int32_t tid)
{
    const struct task *target = task_named(task, tid);
    return target ? target->process->pgroup : NULL;
}

SYSCALL(getpgid)
{
    const struct pgroup *pgroup = pgroup_of(task, arg_i32(args, 0));
    return pgroup ? pgroup->id : -ESRCH;
}

SYSCALL(getsid)
{
    const struct pgroup *pgroup = pgroup_of(task, arg_i32(args, 0));
    return pgroup ? pgroup->session->id : -ESRCH;
}

SYSCALL(setpgid)
{
    return process_set_pgroup(task->process, arg_i32(args, 0), arg_i32(args, 1));
}

SYSCALL(setsid)
{
    return process_new_session(task->process);
}
