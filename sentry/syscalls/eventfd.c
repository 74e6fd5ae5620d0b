/* eventfd. */
#include "sentry/ipc/eventfd.h"

#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"

static int make_eventfd(struct task *task, uint32_t count, uint32_t flags)
{
    if (flags & ~(LINUX_EFD_SEMAPHORE | LINUX_O_NONBLOCK | LINUX_O_CLOEXEC))
        return -EINVAL;
    AUTO(file) struct file *file = eventfd_new(count, flags);
    return file ? fd_install(task, file, flags & LINUX_O_CLOEXEC) : -ENOMEM;
}

SYSCALL(eventfd)
{
    return make_eventfd(task, arg_u32(args, 0), 0);
}

SYSCALL(eventfd2)
{
    return make_eventfd(task, arg_u32(args, 0), arg_u32(args, 1));
}
