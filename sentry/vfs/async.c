/* Signal-driven I/O: a file's owner, and O_ASYNC, which watches the file's wait queues as a poller
 * would, and turns each wake into a signal. */
#include "base/alloc.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/inotify.h"
#include "sentry/vfs/poll.h"

struct owner_waiter {
    struct waiter waiter;
    struct file_owner *owner;
};

struct file_owner {
    int type; /* F_OWNER_*, which names the one of the next three that may be set */
    struct task *task;
    struct process *process;
    struct pgroup *pgroup;
    uint32_t uid, euid; /* of whoever set the owner */
    int signal;         /* F_SETSIG's, or 0 */
    int fd;
    struct poll_table table;
    struct owner_waiter waiters[POLL_QUEUES_MAX];
    size_t waiter_count;
};

/* The si_code and si_band for a wake; the first row with one of its events applies. */
static const struct reason {
    uint32_t events;
    int code;
    uint32_t band;
} reasons[] = {
    {LINUX_POLLPRI, LINUX_POLL_PRI, LINUX_POLLPRI | LINUX_POLLRDBAND},
    {LINUX_POLLIN, LINUX_POLL_IN, LINUX_POLL_READABLE},
    {LINUX_POLLOUT, LINUX_POLL_OUT, LINUX_POLL_WRITABLE | LINUX_POLLWRBAND},
    {LINUX_POLLERR, LINUX_POLL_ERR, LINUX_POLLERR},
    {LINUX_POLLHUP, LINUX_POLL_HUP, LINUX_POLLHUP | LINUX_POLLERR},
};
static const struct reason message_reason = {0, LINUX_POLL_MSG,
                                             LINUX_POLL_READABLE | LINUX_POLLMSG};

static bool may_signal(const struct file_owner *owner, const struct task *target)
{
    const struct cred *cred = target->cred;
    return owner->euid == 0 || owner->euid == cred->uid || owner->euid == cred->suid ||
           owner->uid == cred->uid || owner->uid == cred->suid;
}

/* The owner's id, or 0 if there is none or it has gone. */
static int32_t owner_id(const struct file_owner *owner)
{
    if (owner->task && task_find(owner->task->tid) == owner->task)
        return owner->task->tid;
    if (owner->process && process_find(owner->process->pid) == owner->process)
        return owner->process->pid;
    return owner->pgroup && !list_empty(&owner->pgroup->members) ? owner->pgroup->id : 0;
}

/* To the owning thread, or else to `process`. A full real-time queue falls back on SIGIO. */
static void send_one(const struct file_owner *owner, struct process *process,
                     const struct linux_siginfo *info)
{
    if (!may_signal(owner, owner->task ? owner->task : process->leader))
        return;
    int err =
        owner->task ? signal_send_task(owner->task, info) : signal_send_process(process, info);
    if (err == -EAGAIN)
        signal_kernel_process(process, LINUX_SIGIO);
}

static void send_all(const struct file_owner *owner, const struct linux_siginfo *info)
{
    if (!owner_id(owner))
        return;
    if (!owner->pgroup) {
        send_one(owner, owner->task ? owner->task->process : owner->process, info);
        return;
    }
    list_for_each (process, &owner->pgroup->members, struct process, pgroup_link)
        send_one(owner, process, info);
}

static void send_io_signal(const struct file_owner *owner, const struct reason *reason)
{
    struct linux_siginfo info = {.signo = LINUX_SIGIO, .code = LINUX_SI_KERNEL, .bytes = {0}};
    if (owner->signal) {
        info.signo = owner->signal;
        info.code = reason->code;
        info.poll.band = reason->band;
        info.poll.fd = owner->fd;
    }
    send_all(owner, &info);
}

void async_signal_owner(struct file *file, int signal)
{
    if (!file->owner)
        return;
    if (signal)
        send_all(file->owner,
                 &(struct linux_siginfo){.signo = signal, .code = LINUX_SI_KERNEL, .bytes = {0}});
    else
        send_io_signal(file->owner, &message_reason);
}

static void wake_owner(struct waiter *waiter, uint32_t events)
{
    for (size_t i = 0; i < ARRAY_SIZE(reasons); i++) {
        if (events & reasons[i].events) {
            send_io_signal(container_of(waiter, struct owner_waiter, waiter)->owner, &reasons[i]);
            return;
        }
    }
}

static void watch_queue(struct poll_table *table, struct waitq *queue)
{
    struct file_owner *owner = container_of(table, struct file_owner, table);
    assert(owner->waiter_count < POLL_QUEUES_MAX);
    struct owner_waiter *slot = &owner->waiters[owner->waiter_count++];
    *slot = (struct owner_waiter){{.events = WAIT_ALL_EVENTS, .wake = wake_owner}, owner};
    waitq_add(queue, &slot->waiter);
}

static void stop_watching(struct file_owner *owner)
{
    while (owner->waiter_count)
        waitq_remove(&owner->waiters[--owner->waiter_count].waiter);
}

static void forget_target(struct file_owner *owner)
{
    if (owner->task)
        task_put(TAKE(owner->task));
    if (owner->process)
        process_put(TAKE(owner->process));
    if (owner->pgroup)
        pgroup_put(TAKE(owner->pgroup));
}

/* NULL without memory. */
static struct file_owner *owner_of(struct file *file)
{
    if (!file->owner)
        file->owner = MEM_NEW(struct file_owner);
    return file->owner;
}

/* The types that Linux gives signal-driven I/O. A signal never wakes one of them, as it would a
 * signalfd or an epoll set around one, so a wake and its signal cannot recurse. */
static bool signals_wakes(const struct file *file)
{
    uint32_t type = inode_type(file->inode);
    return type == LINUX_S_IFIFO || type == LINUX_S_IFSOCK || type == LINUX_S_IFCHR ||
           file_is_inotify(file);
}

int async_set(struct file *file, int fd, bool enabled)
{
    struct file_owner *owner = enabled ? owner_of(file) : file->owner;
    if (!owner)
        return enabled ? -ENOMEM : 0;
    stop_watching(owner);
    if (enabled) {
        owner->fd = fd;
        owner->table.watch = watch_queue;
        if (signals_wakes(file))
            file_poll(file, &owner->table);
    }
    return 0;
}

void async_file_released(struct file *file)
{
    stop_watching(file->owner);
    forget_target(file->owner);
    mem_free(TAKE(file->owner));
}

static int set_target(const struct task *task, struct file_owner *owner, int type, int32_t id)
{
    if (type < LINUX_F_OWNER_TID || type > LINUX_F_OWNER_PGRP)
        return -EINVAL;
    struct task *thread = task_find(id);
    struct pgroup *pgroup = pgroup_find(id);
    if (id && !thread && !pgroup)
        return -ESRCH;
    forget_target(owner);
    owner->type = type;
    owner->uid = task->cred->uid;
    owner->euid = task->cred->euid;
    if (type == LINUX_F_OWNER_TID && thread)
        owner->task = task_get(thread);
    else if (type == LINUX_F_OWNER_PID && thread)
        owner->process = process_get(thread->process);
    else if (type == LINUX_F_OWNER_PGRP && pgroup)
        owner->pgroup = pgroup_get(pgroup);
    return 0;
}

int64_t async_fcntl(struct task *task, struct file *file, int command, uint64_t argument)
{
    struct file_owner *owner = owner_of(file);
    if (!owner)
        return -ENOMEM;
    int32_t value = (int32_t)argument;
    struct linux_f_owner_ex record = {owner->type, owner_id(owner)};
    switch (command) {
    case LINUX_F_SETOWN:
        if (value == INT32_MIN)
            return -EINVAL;
        return value < 0 ? set_target(task, owner, LINUX_F_OWNER_PGRP, -value)
                         : set_target(task, owner, LINUX_F_OWNER_PID, value);
    case LINUX_F_GETOWN:
        return record.type == LINUX_F_OWNER_PGRP ? -record.pid : record.pid;
    case LINUX_F_SETOWN_EX:
        if (guest_read(task, &record, guest_at(argument), sizeof(record)) < 0)
            return -EFAULT;
        return set_target(task, owner, record.type, record.pid);
    case LINUX_F_GETOWN_EX:
        return guest_write(task, guest_at(argument), &record, sizeof(record));
    case LINUX_F_SETSIG:
        if (value < 0 || value > LINUX_NSIG)
            return -EINVAL;
        owner->signal = value;
        return 0;
    case LINUX_F_GETSIG:
        return owner->signal;
    default:
        return -EINVAL;
    }
}
