/* Reads clocks, converts times, and sums up what tasks have used. */
#include "sentry/kernel/clock.h"

#include "sentry/kernel/task.h"

struct linux_timespec clock_realtime(void)
{
    return timespec_from_ns(host_clock_ns(LINUX_CLOCK_REALTIME));
}

int64_t clock_boot_ns(void)
{
    static int64_t boot_ns;
    if (boot_ns == 0)
        boot_ns = host_monotonic_ns();
    return boot_ns;
}

int64_t ns_add(int64_t ns, int64_t duration_ns)
{
    int64_t sum = 0;
    if (__builtin_add_overflow(ns, duration_ns, &sum))
        return duration_ns < 0 ? INT64_MIN : DEADLINE_NEVER;
    return sum;
}

int64_t timespec_to_ns(struct linux_timespec time)
{
    int64_t ns = 0;
    if (__builtin_mul_overflow(time.sec, NS_PER_SEC, &ns))
        return time.sec < 0 ? INT64_MIN : DEADLINE_NEVER;
    return ns_add(ns, time.nsec);
}

struct linux_timespec timespec_from_ns(int64_t ns)
{
    struct linux_timespec time = {ns / NS_PER_SEC, ns % NS_PER_SEC};
    if (time.nsec < 0)
        return (struct linux_timespec){time.sec - 1, time.nsec + NS_PER_SEC};
    return time;
}

struct linux_timeval timeval_from_ns(int64_t ns)
{
    struct linux_timespec time = timespec_from_ns(ns);
    return (struct linux_timeval){time.sec, time.nsec / NS_PER_US};
}

int64_t deadline_after(int64_t duration_ns)
{
    return ns_add(host_monotonic_ns(), duration_ns);
}

int64_t deadline_at(int clock, int64_t ns)
{
    if (clock == LINUX_CLOCK_MONOTONIC || ns == DEADLINE_NEVER)
        return ns;
    /* Reading `clock` first can only make the deadline late, never early. */
    return deadline_after(ns_add(ns, -host_clock_ns(clock)));
}

int timespec_parse(struct linux_timespec time, int64_t *ns)
{
    if (time.sec < 0 || time.nsec < 0 || time.nsec >= NS_PER_SEC)
        return -EINVAL;
    *ns = timespec_to_ns(time);
    return 0;
}

int timeval_parse(struct linux_timeval time, int64_t *ns)
{
    if (time.usec < 0 || time.usec >= NS_PER_SEC / NS_PER_US)
        return -EINVAL;
    return timespec_parse((struct linux_timespec){time.sec, time.usec * NS_PER_US}, ns);
}

int guest_read_timespec(struct task *task, guest_addr addr, int64_t *ns)
{
    struct linux_timespec time;
    int err = guest_read(task, &time, addr, sizeof(time));
    return err < 0 ? err : timespec_parse(time, ns);
}

int guest_read_timeval(struct task *task, guest_addr addr, int64_t *ns)
{
    struct linux_timeval time;
    int err = guest_read(task, &time, addr, sizeof(time));
    return err < 0 ? err : timeval_parse(time, ns);
}

int guest_write_timespec(struct task *task, guest_addr addr, int64_t ns)
{
    struct linux_timespec time = timespec_from_ns(ns);
    return guest_write(task, addr, &time, sizeof(time));
}

struct clock clock_of_process(struct process *process, bool user_only)
{
    return (struct clock){.process = process_get(process), .user_only = user_only};
}

static int find_cpu_clock(struct task *task, int32_t id, bool of_thread, int kind,
                          struct clock *clock)
{
    struct task *target = id == 0 ? task : task_find(id);
    if (!target || kind > LINUX_CPUCLOCK_SCHED)
        return -EINVAL;
    if (of_thread ? target->process != task->process
                  : target != task && target->tid != target->process->pid)
        return -EINVAL;
    *clock = clock_of_process(target->process, kind == LINUX_CPUCLOCK_VIRT);
    if (of_thread)
        clock->task = task_get(target);
    return 0;
}

int clock_find(struct task *task, int id, struct clock *clock)
{
    if (id < 0)
        return find_cpu_clock(task, ~id >> LINUX_CPUCLOCK_ID_SHIFT, id & LINUX_CPUCLOCK_PERTHREAD,
                              id & LINUX_CPUCLOCK_KIND_MASK, clock);
    switch (id) {
    case LINUX_CLOCK_PROCESS_CPUTIME_ID:
    case LINUX_CLOCK_THREAD_CPUTIME_ID:
        return find_cpu_clock(task, 0, id == LINUX_CLOCK_THREAD_CPUTIME_ID, LINUX_CPUCLOCK_SCHED,
                              clock);
    case LINUX_CLOCK_REALTIME_ALARM:
        id = LINUX_CLOCK_REALTIME;
        break;
    case LINUX_CLOCK_BOOTTIME_ALARM:
        id = LINUX_CLOCK_BOOTTIME;
        break;
    default:
        if (id > LINUX_CLOCK_BOOTTIME && id != LINUX_CLOCK_TAI)
            return -EINVAL;
    }
    *clock = (struct clock){.host_clock = id};
    return 0;
}

void clock_cleanup(struct clock *clock)
{
    if (clock->task)
        task_put(TAKE(clock->task));
    if (clock->process)
        process_put(TAKE(clock->process));
}

int64_t clock_read(const struct clock *clock)
{
    if (!clock->process)
        return host_clock_ns(clock->host_clock);
    struct platform_usage usage;
    if (clock->task)
        task_usage(clock->task, &usage);
    else
        process_usage(clock->process, &usage);
    return usage.user_ns + (clock->user_only ? 0 : usage.system_ns);
}

int clock_check_timers(const struct task *task, int id)
{
    switch (id) {
    case LINUX_CLOCK_MONOTONIC_RAW:
    case LINUX_CLOCK_REALTIME_COARSE:
    case LINUX_CLOCK_MONOTONIC_COARSE:
        return -EOPNOTSUPP;
    case LINUX_CLOCK_REALTIME_ALARM:
    case LINUX_CLOCK_BOOTTIME_ALARM:
        return cred_capable(task->cred, LINUX_CAP_WAKE_ALARM) ? 0 : -EPERM;
    default:
        return 0;
    }
}

void usage_add(struct platform_usage *total, const struct platform_usage *part)
{
    total->user_ns += part->user_ns;
    total->system_ns += part->system_ns;
    total->max_rss_kib = MAX(total->max_rss_kib, part->max_rss_kib);
    total->minor_faults += part->minor_faults;
    total->major_faults += part->major_faults;
    total->voluntary_switches += part->voluntary_switches;
    total->involuntary_switches += part->involuntary_switches;
}

void task_usage(struct task *task, struct platform_usage *usage)
{
    *usage = (struct platform_usage){0};
    if (task->thread)
        platform_usage(task->thread, usage);
    usage_add(usage, &task->past_usage);
}

void process_usage(struct process *process, struct platform_usage *usage)
{
    *usage = process->past_usage;
    list_for_each (task, &process->tasks, struct task, process_link) {
        struct platform_usage part;
        task_usage(task, &part);
        usage_add(usage, &part);
    }
}

int guest_write_rusage(struct task *task, guest_addr addr, const struct platform_usage *usage)
{
    struct linux_rusage out = {
        .utime = timeval_from_ns(usage->user_ns),
        .stime = timeval_from_ns(usage->system_ns),
        .maxrss = usage->max_rss_kib,
        .minflt = usage->minor_faults,
        .majflt = usage->major_faults,
        .nvcsw = usage->voluntary_switches,
        .nivcsw = usage->involuntary_switches,
    };
    return guest_write(task, addr, &out, sizeof(out));
}
