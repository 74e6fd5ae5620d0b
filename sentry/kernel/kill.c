/* Signals that one task sends to others: who may, and whom a pid stands for. */
#include <string.h>

#include "sentry/kernel/delivery.h"

/* How much of a siginfo Linux carries from sender to receiver. */
#define SIGINFO_KEPT_BYTES 48

static int check_sender(const struct task *sender, const struct task *target, int signal)
{
    if (signal && !signal_valid(signal))
        return -EINVAL;
    const struct cred *from = sender->cred, *to = target->cred;
    if (sender->process == target->process || from->euid == to->suid || from->euid == to->uid ||
        from->uid == to->suid || from->uid == to->uid || cred_capable(from, LINUX_CAP_KILL))
        return 0;
    bool same_session = sender->process->pgroup->session == target->process->pgroup->session;
    return signal == LINUX_SIGCONT && same_session ? 0 : -EPERM;
}

int kill_task(struct task *sender, struct task *target, const struct linux_siginfo *info)
{
    int err = check_sender(sender, target, info->signo);
    return err < 0 || !info->signo ? err : signal_send_task(target, info);
}

int kill_process(struct task *sender, struct process *target, const struct linux_siginfo *info)
{
    int err = check_sender(sender, target->leader, info->signo);
    return err < 0 || !info->signo ? err : signal_send_process(target, info);
}

static int kill_one_of_many(struct task *sender, struct process *target,
                            const struct linux_siginfo *info)
{
    int err = kill_process(sender, target, info);
    if (err == 0 && info->signo)
        target->signals.broadcasts++;
    return err;
}

/* Succeeds if any member got the signal. */
static int kill_pgroup(struct task *sender, struct pgroup *pgroup, const struct linux_siginfo *info)
{
    int result = -ESRCH;
    if (!pgroup)
        return result;
    list_for_each (member, &pgroup->members, struct process, pgroup_link) {
        int err = kill_one_of_many(sender, member, info);
        result = result == 0 ? 0 : err;
    }
    return result;
}

/* All but pid 1 and the sender. A lack of permission is not an error here. */
static int kill_all(struct task *sender, const struct linux_siginfo *info)
{
    int result = -ESRCH;
    for (struct process *target = process_after(INIT_PID); target;
         target = process_after(target->pid)) {
        if (target != sender->process) {
            int err = kill_one_of_many(sender, target, info);
            result = err == -EPERM ? 0 : err;
        }
    }
    return result;
}

int kill_by_pid(struct task *sender, int32_t pid, const struct linux_siginfo *info)
{
    if (pid > 0) {
        struct task *target = task_find(pid);
        return target ? kill_process(sender, target->process, info) : -ESRCH;
    }
    if (pid == -1)
        return kill_all(sender, info);
    if (pid == INT32_MIN)
        return -ESRCH;
    return kill_pgroup(sender, pid ? pgroup_find(-pid) : sender->process->pgroup, info);
}

int kill_read_info(struct task *sender, guest_addr addr, int32_t target_id,
                   struct linux_siginfo *info)
{
    memset(info, 0, sizeof(*info));
    int err = guest_read(sender, info, addr, SIGINFO_KEPT_BYTES);
    if (err < 0)
        return err;
    bool poses = info->code >= 0 || info->code == LINUX_SI_TKILL;
    return poses && target_id != sender->tid ? -EPERM : 0;
}
