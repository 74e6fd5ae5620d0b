/* The one call about terminals that is not an ioctl. */
#include "sentry/fs/pty/tty.h"
#include "sentry/syscalls/syscalls.h"

SYSCALL(vhangup)
{
    if (!cred_capable(task->cred, LINUX_CAP_SYS_TTY_CONFIG))
        return -EPERM;
    tty_hang_up_own(task);
    return 0;
}
