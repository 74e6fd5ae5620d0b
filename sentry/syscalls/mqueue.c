/* POSIX message queues. */
#include "sentry/ipc/mqueue.h"

#include "sentry/syscalls/paths.h"
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"

SYSCALL(mq_open)
{
    struct linux_mq_attr attr;
    bool has_attr = arg_u64(args, 3) != 0;
    if (has_attr && guest_read(task, &attr, arg_addr(args, 3), sizeof(attr)) < 0)
        return -EFAULT;
    char name[LINUX_PATH_MAX];
    int err = guest_read_path(task, name, arg_addr(args, 0));
    if (err < 0)
        return err;
    if (!fd_available(task))
        return -EMFILE;
    AUTO(file) struct file *file = NULL;
    err = mqueue_open(task, name, arg_u32(args, 1), arg_u32(args, 2) & 07777,
                      has_attr ? &attr : NULL, &file);
    return err < 0 ? err : fd_install(task, file, true);
}

SYSCALL(mq_unlink)
{
    char name[LINUX_PATH_MAX];
    int err = guest_read_path(task, name, arg_addr(args, 0));
    return err < 0 ? err : mqueue_unlink(task, name);
}

static int read_deadline(struct task *task, guest_addr addr, int64_t *deadline_ns)
{
    int64_t ns = DEADLINE_NEVER;
    int err = addr.raw == 0 ? 0 : guest_read_timespec(task, addr, &ns);
    *deadline_ns = deadline_at(LINUX_CLOCK_REALTIME, ns);
    return err;
}

SYSCALL(mq_timedsend)
{
    int64_t deadline_ns = 0;
    int err = read_deadline(task, arg_addr(args, 4), &deadline_ns);
    if (err < 0)
        return err;
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    return mqueue_send(task, file, arg_addr(args, 1), arg_u64(args, 2), arg_u32(args, 3),
                       deadline_ns);
}

SYSCALL(mq_timedreceive)
{
    int64_t deadline_ns = 0;
    int err = read_deadline(task, arg_addr(args, 4), &deadline_ns);
    if (err < 0)
        return err;
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    uint32_t priority = 0;
    int64_t size =
        mqueue_receive(task, file, arg_addr(args, 1), arg_u64(args, 2), &priority, deadline_ns);
    if (size >= 0 && arg_u64(args, 3) != 0)
        err = guest_write(task, arg_addr(args, 3), &priority, sizeof(priority));
    return err < 0 ? err : size;
}

SYSCALL(mq_notify)
{
    struct linux_sigevent event;
    bool has_event = arg_u64(args, 1) != 0;
    if (has_event && guest_read(task, &event, arg_addr(args, 1), sizeof(event)) < 0)
        return -EFAULT;
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    return mqueue_notify(task, file, has_event ? &event : NULL);
}

SYSCALL(mq_getsetattr)
{
    struct linux_mq_attr wanted = {0};
    bool sets = arg_u64(args, 1) != 0;
    if (sets && guest_read(task, &wanted, arg_addr(args, 1), sizeof(wanted)) < 0)
        return -EFAULT;
    if (wanted.flags & ~LINUX_O_NONBLOCK)
        return -EINVAL;
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    struct linux_mq_attr old;
    int err = mqueue_attributes(file, &old);
    if (err < 0)
        return err;
    if (sets)
        file->flags = (file->flags & ~LINUX_O_NONBLOCK) | (uint32_t)wanted.flags;
    return arg_u64(args, 2) == 0 ? 0 : guest_write(task, arg_addr(args, 2), &old, sizeof(old));
}
