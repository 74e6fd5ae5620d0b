/* Reading clocks and sleeping on them. The clocks are the host's, so nobody may set them. */
#include <string.h>
#include <time.h>

#include "sentry/kernel/clock_timer.h"
#include "sentry/syscalls/syscalls.h"

SYSCALL(clock_gettime)
{
    AUTO(clock) struct clock clock = {0};
    int err = clock_find(task, arg_i32(args, 0), &clock);
    return err < 0 ? err : guest_write_timespec(task, arg_addr(args, 1), clock_read(&clock));
}

SYSCALL(clock_getres)
{
    int id = arg_i32(args, 0);
    AUTO(clock) struct clock clock = {0};
    int err = clock_find(task, id, &clock);
    if (err < 0 || arg_u64(args, 1) == 0)
        return err;
    struct timespec resolution = {.tv_nsec = 1};
    if (id == LINUX_CLOCK_REALTIME_COARSE || id == LINUX_CLOCK_MONOTONIC_COARSE) {
        resolution.tv_nsec = NS_PER_SEC / LINUX_USER_HZ;
        if (platform_info()->vdso != 0) /* It answers this without a host call. */
            clock_getres(id, &resolution);
    }
    return guest_write_timespec(task, arg_addr(args, 1), resolution.tv_nsec);
}

SYSCALL(gettimeofday)
{
    struct linux_timeval now = timeval_from_ns(host_clock_ns(LINUX_CLOCK_REALTIME));
    const int32_t utc[2] = {0, 0};
    if (arg_u64(args, 0) != 0 && guest_write(task, arg_addr(args, 0), &now, sizeof(now)) < 0)
        return -EFAULT;
    return arg_u64(args, 1) == 0 ? 0 : guest_write(task, arg_addr(args, 1), utc, sizeof(utc));
}

SYSCALL(time)
{
    /* The vDSO's time() reads the coarse clock, and the two must not disagree. */
    int64_t now = host_clock_ns(LINUX_CLOCK_REALTIME_COARSE) / NS_PER_SEC;
    if (arg_u64(args, 0) != 0 && guest_write(task, arg_addr(args, 0), &now, sizeof(now)) < 0)
        return -EFAULT;
    return now;
}

SYSCALL(clock_settime)
{
    int id = arg_i32(args, 0);
    AUTO(clock) struct clock clock = {0};
    if (id > LINUX_CLOCK_REALTIME || clock_find(task, id, &clock) < 0)
        return -EINVAL;
    int64_t ns = 0;
    int err = guest_read_timespec(task, arg_addr(args, 1), &ns);
    return err < 0 ? err : -EPERM;
}

SYSCALL(settimeofday)
{
    int64_t unused = 0;
    int err = arg_u64(args, 0) == 0 ? 0 : guest_read_timeval(task, arg_addr(args, 0), &unused);
    if (err == 0 && arg_u64(args, 1) != 0)
        err = guest_read(task, &unused, arg_addr(args, 1), sizeof(unused));
    return err < 0 ? err : -EPERM;
}

/* Reports a clock that no time daemon in the sandbox has adjusted. */
static int64_t adjust_clock(struct task *task, int id, guest_addr addr)
{
    struct linux_timex timex;
    int err = guest_read(task, &timex, addr, sizeof(timex));
    AUTO(clock) struct clock clock = {0};
    if (err == 0)
        err = clock_find(task, id, &clock);
    if (err < 0)
        return err;
    if (id != LINUX_CLOCK_REALTIME)
        return -EOPNOTSUPP;
    uint32_t modes = timex.modes;
    if ((modes & LINUX_ADJ_ADJTIME) && !(modes & LINUX_ADJ_OFFSET))
        return -EINVAL;
    if (modes != 0 && modes != LINUX_ADJ_OFFSET_SS_READ)
        return -EPERM;

    memset(&timex, 0, sizeof(timex));
    timex.modes = modes;
    timex.maxerror = timex.esterror = LINUX_NTP_PHASE_LIMIT_US;
    timex.status = LINUX_STA_UNSYNC;
    timex.constant = 2;
    timex.precision = 1;
    timex.tolerance = LINUX_NTP_TOLERANCE;
    timex.time = timeval_from_ns(clock_read(&clock));
    timex.tick = NS_PER_SEC / NS_PER_US / LINUX_USER_HZ;
    err = guest_write(task, addr, &timex, sizeof(timex));
    return err < 0 ? err : LINUX_TIME_ERROR;
}

SYSCALL(adjtimex)
{
    return adjust_clock(task, LINUX_CLOCK_REALTIME, arg_addr(args, 0));
}

SYSCALL(clock_adjtime)
{
    return adjust_clock(task, arg_i32(args, 0), arg_addr(args, 1));
}

struct sleep {
    struct clock_timer timer;
    struct task *task;
};

static void end_sleep(struct clock_timer *timer)
{
    task_wake(container_of(timer, struct sleep, timer)->task);
}

/* Returns the time that is left, which is not 0 only after a signal. Takes `clock`. */
static int64_t sleep_until(struct task *task, struct clock *clock, int64_t end_ns)
{
    struct sleep sleep = {.task = task};
    clock_timer_init(&sleep.timer, clock, end_sleep);
    clock_timer_set(&sleep.timer, (struct timer_setting){end_ns, 0}, true);
    int64_t left_ns = 0;
    for (int err = 0; (left_ns = clock_timer_get(&sleep.timer).value_ns) > 0 && err == 0;)
        err = task_sleep(task, DEADLINE_NEVER);
    clock_timer_cleanup(&sleep.timer);
    return left_ns;
}

/* The words are the clock's id and the address for the time that is left. */
static int64_t sleep_relative(struct task *task, const struct restart_block *block)
{
    AUTO(clock) struct clock clock = {0};
    int err = clock_find(task, (int)block->words[0], &clock);
    if (err < 0)
        return err;
    int64_t left_ns = sleep_until(task, &clock, block->deadline_ns);
    if (left_ns == 0)
        return 0;
    if (block->words[1] != 0 && guest_write_timespec(task, guest_at(block->words[1]), left_ns) < 0)
        return -EFAULT;
    task->restart = *block;
    return -ERESTART_RESTARTBLOCK;
}

static int64_t sleep_on(struct task *task, int id, bool absolute, guest_addr request,
                        guest_addr remain)
{
    if (id == LINUX_CLOCK_REALTIME && !absolute)
        id = LINUX_CLOCK_MONOTONIC;
    AUTO(clock) struct clock clock = {0};
    int64_t ns = 0;
    int err = clock_find(task, id, &clock);
    if (err == 0)
        err = id == LINUX_CLOCK_THREAD_CPUTIME_ID ? -EOPNOTSUPP : clock_check_timers(task, id);
    if (err == 0)
        err = guest_read_timespec(task, request, &ns);
    if (err < 0)
        return err;
    if (clock.task == task)
        return -EINVAL;
    if (absolute)
        return sleep_until(task, &clock, ns) == 0 ? 0 : -ERESTARTNOHAND;
    struct restart_block block = {
        sleep_relative, ns_add(clock_read(&clock), ns), {(uint64_t)id, remain.raw}};
    return sleep_relative(task, &block);
}

SYSCALL(nanosleep)
{
    return sleep_on(task, LINUX_CLOCK_MONOTONIC, false, arg_addr(args, 0), arg_addr(args, 1));
}

SYSCALL(clock_nanosleep)
{
    return sleep_on(task, arg_i32(args, 0), arg_i32(args, 1) & LINUX_TIMER_ABSTIME,
                    arg_addr(args, 2), arg_addr(args, 3));
}
