/* The timerfd calls. */
#include "sentry/kernel/timerfd.h"

#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"

SYSCALL(timerfd_create)
{
    int id = arg_i32(args, 0);
    uint32_t flags = arg_u32(args, 1);
    AUTO(clock) struct clock clock = {0};
    if ((flags & ~(LINUX_O_CLOEXEC | LINUX_O_NONBLOCK)) || clock_find(task, id, &clock) < 0 ||
        clock.process || id == LINUX_CLOCK_TAI)
        return -EINVAL;
    int err = clock_check_timers(task, id);
    if (err < 0)
        return err == -EOPNOTSUPP ? -EINVAL : err;

    AUTO(file) struct file *file = NULL;
    err = timerfd_new(&clock, id, flags & LINUX_O_NONBLOCK, &file);
    return err < 0 ? err : fd_install(task, file, flags & LINUX_O_CLOEXEC);
}

static int check_timerfd(const struct file *file)
{
    if (!file)
        return -EBADF;
    return file_is_timerfd(file) ? 0 : -EINVAL;
}

SYSCALL(timerfd_settime)
{
    uint32_t flags = arg_u32(args, 1);
    struct timer_setting setting;
    int err = guest_read_setting(task, arg_addr(args, 2), &setting);
    if (err < 0)
        return err;
    if (flags & ~(LINUX_TFD_TIMER_ABSTIME | LINUX_TFD_TIMER_CANCEL_ON_SET))
        return -EINVAL;
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    err = check_timerfd(file);
    if (err < 0)
        return err;
    struct timer_setting old = timerfd_get(file);
    timerfd_set(file, setting, flags);
    return arg_u64(args, 3) == 0 ? 0 : guest_write_setting(task, arg_addr(args, 3), old);
}

SYSCALL(timerfd_gettime)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    int err = check_timerfd(file);
    if (err < 0)
        return err;
    return guest_write_setting(task, arg_addr(args, 1), timerfd_get(file));
}
