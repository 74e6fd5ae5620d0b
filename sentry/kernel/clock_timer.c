/* Timers on any clock, built on the event loop's monotonic ones. */
#include "sentry/kernel/clock_timer.h"

#include "sentry/kernel/task.h"
#include "sentry/kernel/timers.h"

/* The shortest time between two checks of a CPU clock, as a kernel's tick would have it. */
#define CPU_CHECK_MIN_NS NS_PER_MS
/* Reading a process's clock takes host calls for each thread, so each one adds to that time. */
#define CPU_CHECK_PER_THREAD_NS (50 * NS_PER_US)
/* The shortest time between two announcements of a periodic timer, so that its owner gets to run.
 * Expirations in between are still counted. */
#define PERIOD_MIN_NS (50 * NS_PER_US)

static int64_t now_ns(const struct clock_timer *timer)
{
    return timer->on_monotonic ? host_monotonic_ns() : clock_read(&timer->clock);
}

static void schedule(struct clock_timer *timer, int64_t now, int64_t least_ns)
{
    list_remove(&timer->dormant_link);
    if (!timer->armed) {
        timer_cancel(&timer->check);
        return;
    }
    int64_t wait_ns = timer->expires_ns - now;
    if (timer->clock.process && wait_ns > 0) {
        int64_t threads = timer->clock.task ? 1 : (int64_t)timer->clock.process->task_count;
        if (!timer->clock.task)
            wait_ns /= platform_info()->cpu_count;
        wait_ns = MAX(wait_ns, MAX(CPU_CHECK_MIN_NS, threads * CPU_CHECK_PER_THREAD_NS));
    }
    timer_arm(&timer->check, deadline_after(MAX(wait_ns, least_ns)));
}

static bool cpu_clock_runs(const struct clock *clock)
{
    if (clock->task)
        return clock->task->thread && !clock->task->sleeping;
    list_for_each (task, &clock->process->tasks, struct task, process_link) {
        if (task->thread && !task->sleeping)
            return true;
    }
    return false;
}

static void check_clock(struct timer *check)
{
    struct clock_timer *timer = container_of(check, struct clock_timer, check);
    int64_t now = now_ns(timer);
    if (now >= timer->expires_ns) {
        timer->expired(timer);
    } else if (!timer->clock.process || cpu_clock_runs(&timer->clock)) {
        schedule(timer, now, 0);
    } else {
        struct list *dormant = timers_dormant_list(timer->clock.process);
        if (dormant)
            list_append(dormant, &timer->dormant_link);
    }
}

void clock_timers_resume(struct list *dormant)
{
    list_for_each_safe (timer, dormant, struct clock_timer, dormant_link) {
        list_remove(&timer->dormant_link);
        timer_arm(&timer->check, deadline_after(CPU_CHECK_MIN_NS));
    }
}

void clock_timer_init(struct clock_timer *timer, struct clock *clock,
                      void (*expired)(struct clock_timer *timer))
{
    *timer = (struct clock_timer){.clock = *clock, .expired = expired, .check.fire = check_clock};
    *clock = (struct clock){0};
    list_init(&timer->dormant_link);
}

void clock_timer_cleanup(struct clock_timer *timer)
{
    clock_timer_set(timer, (struct timer_setting){0}, false);
    clock_cleanup(&timer->clock);
}

void clock_timer_set(struct clock_timer *timer, struct timer_setting setting, bool absolute)
{
    timer->armed = setting.value_ns != 0;
    timer->on_monotonic =
        !absolute && !timer->clock.process && timer->clock.host_clock == LINUX_CLOCK_REALTIME;
    int64_t now = timer->armed ? now_ns(timer) : 0;
    timer->expires_ns = absolute ? setting.value_ns : ns_add(now, setting.value_ns);
    timer->interval_ns = setting.interval_ns;
    schedule(timer, now, 0);
}

struct timer_setting clock_timer_get(const struct clock_timer *timer)
{
    struct timer_setting setting = {.interval_ns = timer->interval_ns};
    if (!timer->armed)
        return setting;
    int64_t left_ns = timer->expires_ns - now_ns(timer);
    if (left_ns > 0)
        setting.value_ns = left_ns;
    else if (timer->interval_ns != 0)
        setting.value_ns = timer->interval_ns - -left_ns % timer->interval_ns;
    return setting;
}

bool clock_timer_due(const struct clock_timer *timer)
{
    return timer->armed && now_ns(timer) >= timer->expires_ns;
}

uint64_t clock_timer_collect(struct clock_timer *timer)
{
    if (!timer->armed)
        return 0;
    int64_t now = now_ns(timer);
    if (now < timer->expires_ns)
        return 0;
    int64_t missed = 0;
    if (timer->interval_ns == 0) {
        timer->armed = false;
    } else {
        missed = (now - timer->expires_ns) / timer->interval_ns;
        timer->expires_ns =
            ns_add(timer->expires_ns + missed * timer->interval_ns, timer->interval_ns);
    }
    schedule(timer, now, PERIOD_MIN_NS);
    return (uint64_t)missed + 1;
}

void clock_timer_delay(struct clock_timer *timer, int64_t delay_ns)
{
    schedule(timer, now_ns(timer), delay_ns);
}

int guest_read_setting(struct task *task, guest_addr addr, struct timer_setting *setting)
{
    struct linux_itimerspec spec;
    int err = guest_read(task, &spec, addr, sizeof(spec));
    if (err == 0)
        err = timespec_parse(spec.value, &setting->value_ns);
    return err < 0 ? err : timespec_parse(spec.interval, &setting->interval_ns);
}

int guest_write_setting(struct task *task, guest_addr addr, struct timer_setting setting)
{
    struct linux_itimerspec spec = {timespec_from_ns(setting.interval_ns),
                                    timespec_from_ns(setting.value_ns)};
    return guest_write(task, addr, &spec, sizeof(spec));
}
