/* Controlling terminals, job control and hangups.
 *
 * A session and its terminal hold each other. After a hangup only the session's reference is left,
 * so that the group that was in the foreground hears of it when the leader exits. */
#include "sentry/fs/pty/pty.h"

static struct session *session_of(const struct process *process)
{
    return process->pgroup->session;
}

static bool leads_session(const struct process *process)
{
    return session_of(process)->id == process->pid;
}

struct tty *tty_of(const struct process *process)
{
    if (!process->has_tty)
        return NULL;
    struct tty *tty = session_of(process)->tty;
    return tty && tty->session == session_of(process) ? tty : NULL;
}

void tty_describe(const struct process *process, uint32_t *device, int32_t *foreground)
{
    const struct tty *tty = tty_of(process);
    *device = tty ? LINUX_MKDEV(PTS_MAJOR, tty->index) : 0;
    *foreground = tty ? tty->foreground->id : -1;
}

static void replace_group(struct pgroup **slot, struct pgroup *group)
{
    struct pgroup *old = *slot;
    *slot = group ? pgroup_get(group) : NULL;
    if (old)
        pgroup_put(old);
}

/* Ends the terminal's side of the bond. */
static void drop_session(struct tty *tty)
{
    if (!tty->session)
        return;
    for (struct process *p = process_after(0); p; p = process_after(p->pid))
        if (session_of(p) == tty->session)
            p->has_tty = false;
    replace_group(&tty->foreground, NULL);
    session_put(TAKE(tty->session));
}

/* Ends both sides. */
static void drop_terminal(struct session *session)
{
    struct tty *tty = TAKE(session->tty);
    if (!tty)
        return;
    if (tty->last_foreground && tty->last_foreground->session == session)
        replace_group(&tty->last_foreground, NULL);
    if (tty->session == session)
        drop_session(tty);
    tty_put(tty);
}

void tty_adopt(struct process *process, struct tty *tty)
{
    struct session *session = session_of(process);
    tty->refs++;
    drop_terminal(session);
    session->tty = tty;
    tty->session = session_get(session);
    replace_group(&tty->foreground, process->pgroup);
    process->has_tty = true;
}

void tty_abandon(const struct tty *tty)
{
    if (tty->session)
        drop_terminal(tty->session);
}

void tty_adopt_on_open(struct process *process, struct tty *tty)
{
    if (leads_session(process) && !tty_of(process) && !tty->session)
        tty_adopt(process, tty);
}

void tty_signal_foreground(struct tty *tty, int signal)
{
    if (tty->foreground)
        signal_kernel_pgroup(tty->foreground, signal);
}

int tty_check_foreground(struct task *task, const struct tty *tty, int signal)
{
    struct pgroup *own = task->process->pgroup;
    if (tty_of(task->process) != tty || own == tty->foreground)
        return 0;
    if (signal_blocked_or_ignored(task, signal))
        return signal == LINUX_SIGTTIN ? -EIO : 0;
    if (pgroup_is_orphaned(own))
        return -EIO;
    signal_kernel_pgroup(own, signal);
    return -ERESTARTSYS;
}

static void send_hangup(struct pgroup *group)
{
    signal_kernel_pgroup(group, LINUX_SIGHUP);
    signal_kernel_pgroup(group, LINUX_SIGCONT);
}

void tty_hang_up(struct tty *tty)
{
    struct process *leader = tty->session ? process_find(tty->session->id) : NULL;
    if (tty->session && tty->session->job_pid) {
        /* The console's session has no shell to pass the news on to its jobs. */
        struct process *command = process_find(tty->session->job_pid);
        if (command && session_of(command) == tty->session && command->pgroup != tty->foreground)
            send_hangup(command->pgroup);
        send_hangup(tty->foreground);
    } else if (leader) {
        signal_kernel_process(leader, LINUX_SIGHUP);
        signal_kernel_process(leader, LINUX_SIGCONT);
        replace_group(&tty->last_foreground, tty->foreground);
    }
    drop_session(tty);
    tty->hangups++;
    tty->stopped_by_call = false;
    tty_start(tty);
    tty_flush_input(tty);
    tty_reset_settings(tty);
    waitq_wake_all(&tty->slave_queue, LINUX_POLL_READABLE | LINUX_POLL_WRITABLE | LINUX_POLLHUP);
}

void tty_hang_up_own(struct task *task)
{
    struct tty *tty = tty_of(task->process);
    if (tty)
        tty_hang_up(tty);
}

void tty_leader_exited(struct process *leader)
{
    struct session *session = session_of(leader);
    struct tty *tty = session->tty;
    if (tty->session == session) {
        tty_signal_foreground(tty, LINUX_SIGHUP);
    } else if (tty->last_foreground && tty->last_foreground->session == session) {
        send_hangup(tty->last_foreground);
    }
    drop_terminal(session);
}

static int take_control(struct task *task, struct tty_file *end, bool steal)
{
    struct process *process = task->process;
    struct tty *tty = end->tty;
    bool is_admin = cred_capable(task->cred, LINUX_CAP_SYS_ADMIN);
    if (leads_session(process) && tty->session == session_of(process))
        return 0;
    if (!leads_session(process) || tty_of(process) || (tty->session && !(steal && is_admin)) ||
        (!file_readable(&end->file) && !is_admin))
        return -EPERM;
    if (tty->session)
        drop_terminal(tty->session);
    tty_adopt(process, tty);
    return 0;
}

static int give_up_control(struct process *process, struct tty_file *end)
{
    if (end->is_master || tty_of(process) != end->tty)
        return -ENOTTY;
    if (leads_session(process)) {
        send_hangup(end->tty->foreground);
        drop_terminal(session_of(process));
    }
    process->has_tty = false;
    return 0;
}

static int set_foreground(struct task *task, struct tty *tty, guest_addr src)
{
    int err = tty_check_foreground(task, tty, LINUX_SIGTTOU);
    if (err < 0)
        return err == -EIO ? -ENOTTY : err;
    int32_t id;
    err = guest_read(task, &id, src, sizeof(id));
    if (err < 0)
        return err;
    if (id < 0)
        return -EINVAL;
    if (tty_of(task->process) != tty)
        return -ENOTTY;
    struct pgroup *group = pgroup_find(id);
    if (!group || group->session != tty->session)
        return group || task_find(id) ? -EPERM : -ESRCH;
    replace_group(&tty->foreground, group);
    return 0;
}

int tty_jobs_ioctl(struct task *task, struct tty_file *end, uint32_t request, guest_addr argument)
{
    struct tty *tty = end->tty;
    bool may_ask = end->is_master || tty_of(task->process) == tty;
    switch (request) {
    case LINUX_TIOCSCTTY:
        return take_control(task, end, (int32_t)argument.raw == 1);
    case LINUX_TIOCNOTTY:
        return give_up_control(task->process, end);
    case LINUX_TIOCSPGRP:
        return set_foreground(task, tty, argument);
    case LINUX_TIOCGPGRP:
        return may_ask ? tty_put_int(task, argument, tty->session ? tty->foreground->id : 0)
                       : -ENOTTY;
    case LINUX_TIOCGSID:
        return may_ask && tty->session ? tty_put_int(task, argument, tty->session->id) : -ENOTTY;
    default:
        return -ENOTTY;
    }
}
