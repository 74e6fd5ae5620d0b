/* flock. */
#include "abi/locks.h"
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/locks.h"

static int lock_type(uint32_t operation)
{
    switch (operation & ~(uint32_t)LINUX_LOCK_NB) {
    case LINUX_LOCK_SH:
        return LINUX_F_RDLCK;
    case LINUX_LOCK_EX:
        return LINUX_F_WRLCK;
    case LINUX_LOCK_UN:
        return LINUX_F_UNLCK;
    default:
        return -EINVAL;
    }
}

SYSCALL(flock)
{
    uint32_t operation = arg_u32(args, 1);
    int type = lock_type(operation);
    if (type < 0)
        return type;
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file || (type != LINUX_F_UNLCK && !file_readable(file) && !file_writable(file)))
        return -EBADF;
    return locks_flock(task, file, type, !(operation & LINUX_LOCK_NB));
}
