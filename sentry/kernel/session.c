/* Process groups and sessions. Each keeps its id from reuse for as long as it has references. */
#include "base/alloc.h"
#include "sentry/kernel/lifecycle.h"

struct session *session_get(struct session *session)
{
    session->refs++;
    return session;
}

void session_put(struct session *session)
{
    if (--session->refs)
        return;
    pid_remove(PID_SESSION, &session->entry);
    mem_free(session);
}

struct pgroup *pgroup_get(struct pgroup *pgroup)
{
    pgroup->refs++;
    return pgroup;
}

void pgroup_put(struct pgroup *pgroup)
{
    if (--pgroup->refs)
        return;
    pid_remove(PID_PGROUP, &pgroup->entry);
    session_put(pgroup->session);
    mem_free(pgroup);
}

void process_join_pgroup(struct process *process, struct pgroup *pgroup)
{
    struct pgroup *old = process->pgroup;
    process->pgroup = pgroup_get(pgroup);
    list_remove(&process->pgroup_link);
    list_append(&pgroup->members, &process->pgroup_link);
    if (old)
        pgroup_put(old);
}

/* Moves the process to the group in `session` that has its id, which may have to be made. */
static int lead_pgroup(struct process *process, struct session *session)
{
    struct pgroup *pgroup = pgroup_find_in(session, process->pid);
    if (!pgroup) {
        pgroup = MEM_NEW(struct pgroup);
        if (!pgroup)
            return -ENOMEM;
        pgroup->id = process->pid;
        pgroup->session = session_get(session);
        list_init(&pgroup->members);
        pid_insert(PID_PGROUP, &pgroup->entry, pgroup->id);
    }
    process_join_pgroup(process, pgroup);
    return 0;
}

int process_enter_session(struct process *process, struct session *session, int32_t id)
{
    if (session)
        return lead_pgroup(process, session);
    session = MEM_NEW(struct session);
    if (!session)
        return -ENOMEM;
    session->refs = 1;
    session->id = id;
    pid_insert(PID_SESSION, &session->entry, session->id);
    int err = lead_pgroup(process, session);
    session_put(session);
    return err;
}

int process_new_session(struct process *process)
{
    if (pgroup_find(process->pid))
        return -EPERM;
    int err = process_enter_session(process, NULL, process->pid);
    if (err < 0)
        return err;
    process->has_tty = false;
    return process->pid;
}

int process_set_pgroup(struct process *caller, int32_t pid, int32_t id)
{
    pid = pid ? pid : caller->pid;
    id = id ? id : pid;
    if (id < 0)
        return -EINVAL;
    const struct task *task = task_find(pid);
    if (!task)
        return -ESRCH;
    if (!task_is_leader(task))
        return -EINVAL;

    struct process *process = task->process;
    struct session *session = caller->pgroup->session;
    if (process != caller && process->parent != caller)
        return -ESRCH;
    if (process->pgroup->session != session)
        return -EPERM;
    if (process != caller && process->has_execed)
        return -EACCES;
    if (session->id == pid)
        return -EPERM;
    if (id == pid)
        return lead_pgroup(process, session);
    struct pgroup *pgroup = pgroup_find(id);
    if (!pgroup || pgroup->session != session)
        return -EPERM;
    process_join_pgroup(process, pgroup);
    return 0;
}

/* Whether `parent` could continue the group of `child`, as a shell does. The built-in process
 * stands for the user's shell to a command, and to nothing that it has adopted. */
static bool controls_job(const struct process *parent, const struct process *child)
{
    if (!parent || parent->pgroup == child->pgroup)
        return false;
    if (parent->is_builtin)
        return child->leads_command && child->pgroup->session->job_pid == child->pid;
    return parent->pgroup->session == child->pgroup->session;
}

bool pgroup_is_orphaned(const struct pgroup *pgroup)
{
    list_for_each (member, &pgroup->members, struct process, pgroup_link) {
        if (member->live_count && controls_job(member->parent, member))
            return false;
    }
    return true;
}

void pgroup_check_orphaned(const struct process *child, const struct process *parent)
{
    struct pgroup *pgroup = child->pgroup;
    if (!controls_job(parent, child) || !pgroup_is_orphaned(pgroup))
        return;
    list_for_each (member, &pgroup->members, struct process, pgroup_link) {
        if (member->signals.stopped) {
            signal_kernel_pgroup(pgroup, LINUX_SIGHUP);
            signal_kernel_pgroup(pgroup, LINUX_SIGCONT);
            return;
        }
    }
}
