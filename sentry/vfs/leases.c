/* Leases: their holder is signalled when another guest opens the file, and that open waits. They do
 * not hold against host processes. */
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/dnotify.h"
#include "sentry/vfs/lock_table.h"
#include "sentry/vfs/poll.h"

static int64_t break_seconds = 45;
SYSCTL(lease_break_time, .path = "fs/lease-break-time", .values = &break_seconds, .count = 1,
       .max = INT32_MAX);

static bool is_breaking(const struct lock *lease)
{
    return lease->wanted_type != lease->type;
}

static struct lock *lease_of(struct file *file)
{
    struct lock request = lock_on_file(file, FAMILY_LEASE, LINUX_F_UNLCK, 0);
    return file->inode->locks ? lock_table_find_own(file->inode->locks, &request) : NULL;
}

static void lower_to(struct inode_locks *table, struct lock *lease, int type)
{
    if (type == LINUX_F_UNLCK) {
        struct lock request = lock_on_file(lease->file, FAMILY_LEASE, type, 0);
        lock_table_apply(table, &request);
    } else {
        lease->type = lease->wanted_type = type;
        lock_set_update(&table->held[FAMILY_LEASE], lease);
        waitq_wake_all(&table->changes, WAIT_ALL_EVENTS);
    }
}

static bool others_forbid(const struct inode_locks *table, const struct file *file, int type)
{
    const struct inode *inode = file->inode;
    /* One stands for all: a write lease is alone, and read leases are broken together. */
    const struct lock *lease = lock_set_first(&table->held[FAMILY_LEASE]);
    if (lease &&
        (lease->wanted_type == LINUX_F_UNLCK || (is_breaking(lease) && type == LINUX_F_WRLCK)))
        return true;
    if (type == LINUX_F_RDLCK)
        return inode->writers > 0;
    bool writes = file_writable(file);
    return inode->writers > (int)writes || inode->readers > (unsigned)!writes;
}

int lease_set(struct task *task, struct file *file, int fd, int type)
{
    if (task->cred->fsuid != file->inode->attr.uid && !cred_capable(task->cred, LINUX_CAP_LEASE))
        return -EACCES;
    if (inode_type(file->inode) != LINUX_S_IFREG ||
        (type != LINUX_F_RDLCK && type != LINUX_F_WRLCK && type != LINUX_F_UNLCK))
        return -EINVAL;
    AUTO(lock_table) struct inode_locks *table = lock_table_get(file->inode);
    if (!table)
        return -ENOMEM;
    if (type == LINUX_F_UNLCK ? !lease_of(file) : others_forbid(table, file, type))
        return -EAGAIN;

    int err = type == LINUX_F_UNLCK ? 0 : file_signal_caller(task, file, fd);
    if (err < 0)
        return err;
    struct lock request = lock_on_file(file, FAMILY_LEASE, type, task->process->pid);
    return lock_table_apply(table, &request);
}

int lease_get(struct file *file)
{
    const struct lock *lease = lease_of(file);
    return lease ? lease->wanted_type : LINUX_F_UNLCK;
}

/* Asks each lease above `allowed` to come down, and forces those whose time is up. Returns the next
 * deadline, or 0 if none is left. */
static int64_t press_holders(struct inode_locks *table, int allowed)
{
    int64_t next_ns = 0;
    struct lock reader = lock_on_file(NULL, FAMILY_LEASE, LINUX_F_RDLCK, 0);
    if (allowed == LINUX_F_RDLCK && !lock_table_conflict(table, &reader))
        return 0;
    for (struct lock *next = lock_set_first(&table->held[FAMILY_LEASE]); next;) {
        struct lock *lease = next;
        next = lock_set_next(lease);
        if (lease->type == allowed)
            continue;
        if (lease->wanted_type != allowed && lease->wanted_type != LINUX_F_UNLCK) {
            lease->wanted_type = allowed;
            lease->break_deadline_ns =
                break_seconds ? deadline_after(break_seconds * NS_PER_SEC) : DEADLINE_NEVER;
            async_signal_owner(lease->file, 0);
        }
        if (lease->break_deadline_ns <= host_monotonic_ns())
            lower_to(table, lease, lease->wanted_type);
        else if (!next_ns || lease->break_deadline_ns < next_ns)
            next_ns = lease->break_deadline_ns;
    }
    return next_ns;
}

int locks_break_lease(struct task *task, struct inode *inode, uint32_t open_flags)
{
    AUTO(lock_table) struct inode_locks *table = lock_table_get(inode);
    int allowed = (open_flags & LINUX_O_ACCMODE) == LINUX_O_RDONLY ? LINUX_F_RDLCK : LINUX_F_UNLCK;
    for (int64_t deadline_ns; (deadline_ns = press_holders(table, allowed));) {
        if (open_flags & LINUX_O_NONBLOCK)
            return -EWOULDBLOCK;
        int err = waitq_wait_until(&table->changes, task, WAIT_ALL_EVENTS, deadline_ns);
        if (err < 0 && err != -ETIMEDOUT)
            return err;
    }
    return 0;
}
