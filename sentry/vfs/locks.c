/* Taking, testing and waiting for flock, POSIX and OFD locks. */
#include "abi/locks.h"

#include "sentry/fs/host/host.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/lock_table.h"

/* The longest cycle of waiting processes that is reported as a deadlock. */
#define DEADLOCK_STEPS_MAX 32
/* The host does not say when its locks go, so a waiter asks again, less and less often. */
#define HOST_RETRY_FIRST_NS (1 * NS_PER_MS)
#define HOST_RETRY_LAST_NS (50 * NS_PER_MS)

struct posix_waiter {
    struct list link;
    const struct inode_locks *table;
    const struct lock *request;
};

static struct list posix_waiters = LIST_INITIALIZER(posix_waiters);

/* The lock that `owner` is waiting for, or NULL. */
static const struct lock *awaited_by(const void *owner)
{
    list_for_each (waiter, &posix_waiters, struct posix_waiter, link) {
        if (waiter->request->owner == owner)
            return lock_table_conflict(waiter->table, waiter->request);
    }
    return NULL;
}

static bool would_deadlock(const struct lock *request, const struct lock *blocker)
{
    for (int step = 0; blocker && step < DEADLOCK_STEPS_MAX; step++) {
        if (blocker->owner == request->owner)
            return true;
        blocker = awaited_by(blocker->owner);
    }
    return false;
}

static int wait_for_guest(struct task *task, struct inode_locks *table, const struct lock *request,
                          const struct lock *blocker)
{
    if (request->owner == request->file)
        return waitq_wait(&table->changes, task, WAIT_ALL_EVENTS);
    if (would_deadlock(request, blocker))
        return -EDEADLK;
    struct posix_waiter waiter = {.table = table, .request = request};
    list_append(&posix_waiters, &waiter.link);
    int err = waitq_wait(&table->changes, task, WAIT_ALL_EVENTS);
    list_remove(&waiter.link);
    return err;
}

static int acquire(struct task *task, struct inode_locks *table, const struct lock *request,
                   bool wait)
{
    for (int64_t pause_ns = HOST_RETRY_FIRST_NS;;) {
        const struct lock *blocker = lock_table_conflict(table, request);
        int err = blocker ? -EAGAIN : lock_table_apply(table, request);
        if (err != -EAGAIN || !wait)
            return err;
        if (blocker) {
            err = wait_for_guest(task, table, request, blocker);
        } else {
            err = task_sleep(task, deadline_after(pause_ns));
            pause_ns = MIN(2 * pause_ns, HOST_RETRY_LAST_NS);
        }
        if (err < 0 && err != -ETIMEDOUT)
            return err;
    }
}

/* The file's table, knowing where the host keeps its locks, if it does. Blocks. */
static struct inode_locks *table_for(struct file *file)
{
    struct inode_locks *table = lock_table_get(file->inode);
    if (table && !table->target && file->ops->lock_target) {
        struct host_fd *target = file->ops->lock_target(file);
        if (target && !table->target)
            table->target = host_fd_get(target);
    }
    return table;
}

int locks_flock(struct task *task, struct file *file, int type, bool wait)
{
    AUTO(lock_table) struct inode_locks *table = table_for(file);
    if (!table)
        return -ENOLCK;
    struct lock request = lock_on_file(file, FAMILY_FLOCK, LINUX_F_UNLCK, task->process->pid);
    const struct lock *own = lock_table_find_own(table, &request);
    if (own && own->type == type)
        return 0;
    /* A conversion gives up the old lock first, even if it then fails. */
    if (own)
        lock_table_apply(table, &request);
    request.type = type;
    return acquire(task, table, &request, wait);
}

static int decode_range(struct task *task, struct file *file, const struct linux_flock *user,
                        struct lock *request)
{
    int64_t base = 0;
    if (user->whence == LINUX_SEEK_CUR) {
        base = file->position;
    } else if (user->whence == LINUX_SEEK_END) {
        int err = inode_refresh(task, file->inode);
        if (err < 0)
            return err;
        base = file->inode->attr.size;
    } else if (user->whence != LINUX_SEEK_SET) {
        return -EINVAL;
    }

    if (__builtin_add_overflow(base, user->start, &request->start))
        return -EOVERFLOW;
    if (request->start < 0)
        return -EINVAL;
    if (user->length > 0 && __builtin_add_overflow(request->start, user->length - 1, &request->end))
        return -EOVERFLOW;
    if (user->length < 0) {
        request->end = request->start - 1;
        request->start += user->length;
    }
    bool known_type =
        user->type == LINUX_F_RDLCK || user->type == LINUX_F_WRLCK || user->type == LINUX_F_UNLCK;
    return known_type && request->start >= 0 ? 0 : -EINVAL;
}

/* Fills `answer` with the lock that is in the way, or sets only its type, to F_UNLCK. */
static int test(const struct inode_locks *table, const struct lock *request,
                struct linux_flock *answer)
{
    const struct lock *blocker = lock_table_conflict(table, request);
    const struct lock *range = blocker ? blocker : request;
    struct linux_flock found = {
        .start = range->start,
        .length = range->end == LOCK_TO_END ? 0 : range->end - range->start + 1,
        .pid = blocker ? blocker->pid : 0, /* as for a process in another pid namespace */
    };
    int type = range->type;
    if (!blocker && !table->target)
        type = LINUX_F_UNLCK;
    else if (!blocker &&
             gofer_test_lock(table->inode, table->target, &type, &found.start, &found.length) < 0)
        return -ENOLCK;

    if (type != LINUX_F_UNLCK)
        *answer = found;
    answer->type = (int16_t)type;
    return 0;
}

static int64_t range_fcntl(struct task *task, struct file *file, int command, guest_addr argument)
{
    bool tests = command == LINUX_F_GETLK || command == LINUX_F_OFD_GETLK;
    bool waits = command == LINUX_F_SETLKW || command == LINUX_F_OFD_SETLKW;
    bool is_posix =
        command == LINUX_F_GETLK || command == LINUX_F_SETLK || command == LINUX_F_SETLKW;
    struct linux_flock user;
    int err = guest_read(task, &user, argument, sizeof(user));
    if (err < 0)
        return err;
    if (tests && user.type != LINUX_F_RDLCK && user.type != LINUX_F_WRLCK)
        return -EINVAL;

    struct lock request = lock_on_file(file, FAMILY_RANGE, user.type, -1);
    err = decode_range(task, file, &user, &request);
    if (err < 0)
        return err;
    if (!tests && ((user.type == LINUX_F_RDLCK && !file_readable(file)) ||
                   (user.type == LINUX_F_WRLCK && !file_writable(file))))
        return -EBADF;
    if (is_posix) {
        request.owner = task->fds;
        request.pid = task->process->pid;
    } else if (user.pid != 0) {
        return -EINVAL;
    }

    AUTO(lock_table) struct inode_locks *table = table_for(file);
    if (!table)
        return -ENOLCK;
    if (!tests)
        return acquire(task, table, &request, waits);
    err = test(table, &request, &user);
    return err < 0 ? err : guest_write(task, argument, &user, sizeof(user));
}

int64_t locks_fcntl(struct task *task, struct file *file, int fd, int command, uint64_t argument)
{
    if (command == LINUX_F_SETLEASE)
        return lease_set(task, file, fd, (int)argument);
    if (command == LINUX_F_GETLEASE)
        return lease_get(file);
    return range_fcntl(task, file, command, guest_at(argument));
}

static void unlock_all(struct inode_locks *table, enum lock_family family, const void *owner)
{
    struct lock request = lock_on_file(NULL, family, LINUX_F_UNLCK, 0);
    request.owner = owner;
    lock_table_apply(table, &request);
}

void locks_descriptor_closed(struct file *file, struct fdtable *owner)
{
    AUTO(lock_table) struct inode_locks *table = lock_table_get(file->inode);
    unlock_all(table, FAMILY_RANGE, owner);
}

/* This also finds a POSIX lock that was granted after another thread had closed the descriptor. */
void locks_file_released(struct file *file)
{
    AUTO(lock_table) struct inode_locks *table = lock_table_get(file->inode);
    for (int family = 0; family < FAMILY_COUNT; family++) {
        for (const struct lock *lock; (lock = lock_set_taken_through(&table->held[family], file));)
            unlock_all(table, lock->family, lock->owner);
    }
}
