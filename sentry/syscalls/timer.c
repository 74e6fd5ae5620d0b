/* Interval timers and POSIX timers. */
#include "sentry/kernel/timers.h"
#include "sentry/syscalls/syscalls.h"

SYSCALL(alarm)
{
    int64_t left_ns = itimer_get(task->process, LINUX_ITIMER_REAL).value_ns;
    struct timer_setting setting = {arg_u32(args, 0) * NS_PER_SEC, 0};
    int err = itimer_set(task->process, LINUX_ITIMER_REAL, setting);
    if (err < 0 || left_ns == 0)
        return err;
    /* To the nearest second, but 0 would mean that there was no alarm. */
    return (uint32_t)MAX(ns_add(left_ns, NS_PER_SEC / 2) / NS_PER_SEC, 1);
}

static int write_itimerval(struct task *task, guest_addr addr, struct timer_setting setting)
{
    int64_t value_ns = setting.value_ns == 0 ? 0 : MAX(setting.value_ns, NS_PER_US);
    struct linux_itimerval out = {timeval_from_ns(setting.interval_ns), timeval_from_ns(value_ns)};
    return guest_write(task, addr, &out, sizeof(out));
}

SYSCALL(getitimer)
{
    if (arg_u32(args, 0) > LINUX_ITIMER_PROF)
        return -EINVAL;
    return write_itimerval(task, arg_addr(args, 1), itimer_get(task->process, arg_i32(args, 0)));
}

SYSCALL(setitimer)
{
    struct linux_itimerval in = {0};
    if (arg_u64(args, 1) != 0 && guest_read(task, &in, arg_addr(args, 1), sizeof(in)) < 0)
        return -EFAULT;
    struct timer_setting setting;
    if (timeval_parse(in.value, &setting.value_ns) < 0 ||
        timeval_parse(in.interval, &setting.interval_ns) < 0 ||
        arg_u32(args, 0) > LINUX_ITIMER_PROF)
        return -EINVAL;
    struct timer_setting old = {0};
    if (arg_u64(args, 2) != 0)
        old = itimer_get(task->process, arg_i32(args, 0));
    int err = itimer_set(task->process, arg_i32(args, 0), setting);
    return err < 0 || arg_u64(args, 2) == 0 ? err : write_itimerval(task, arg_addr(args, 2), old);
}

SYSCALL(timer_create)
{
    struct linux_sigevent event;
    bool has_event = arg_u64(args, 1) != 0;
    if (has_event && guest_read(task, &event, arg_addr(args, 1), sizeof(event)) < 0)
        return -EFAULT;
    AUTO(clock) struct clock clock = {0};
    int err = clock_find(task, arg_i32(args, 0), &clock);
    if (err == 0)
        err = clock_check_timers(task, arg_i32(args, 0));
    if (err < 0)
        return err;
    int32_t id = posix_timer_new(task, &clock, has_event ? &event : NULL);
    if (id < 0)
        return id;
    err = guest_write(task, arg_addr(args, 2), &id, sizeof(id));
    if (err < 0)
        posix_timer_delete(posix_timer_find(task->process, id));
    return err;
}

SYSCALL(timer_settime)
{
    if (arg_u64(args, 2) == 0)
        return -EINVAL;
    struct timer_setting setting;
    int err = guest_read_setting(task, arg_addr(args, 2), &setting);
    if (err < 0)
        return err;
    struct signal_timer *timer = posix_timer_find(task->process, arg_i32(args, 0));
    if (!timer)
        return -EINVAL;
    struct timer_setting old = clock_timer_get(&timer->timer);
    if (setting.value_ns == 0)
        setting.interval_ns = 0;
    timer->overrun = 0;
    clock_timer_set(&timer->timer, setting, arg_i32(args, 1) & LINUX_TIMER_ABSTIME);
    return arg_u64(args, 3) == 0 ? 0 : guest_write_setting(task, arg_addr(args, 3), old);
}

SYSCALL(timer_gettime)
{
    const struct signal_timer *timer = posix_timer_find(task->process, arg_i32(args, 0));
    if (!timer)
        return -EINVAL;
    return guest_write_setting(task, arg_addr(args, 1), clock_timer_get(&timer->timer));
}

SYSCALL(timer_getoverrun)
{
    const struct signal_timer *timer = posix_timer_find(task->process, arg_i32(args, 0));
    return timer ? timer->overrun : -EINVAL;
}

SYSCALL(timer_delete)
{
    struct signal_timer *timer = posix_timer_find(task->process, arg_i32(args, 0));
    if (!timer)
        return -EINVAL;
    posix_timer_delete(timer);
    return 0;
}
