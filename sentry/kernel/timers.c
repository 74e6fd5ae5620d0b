/* The timers of a process that send signals. A periodic one runs again when its signal is taken. */
#include "sentry/kernel/timers.h"

#include "base/alloc.h"
#include "sentry/kernel/task.h"

/* The shortest time between two tries of a periodic timer whose signal is ignored. */
#define IGNORED_RETRY_NS (10 * NS_PER_MS)

struct process_timers {
    struct signal_timer itimers[LINUX_ITIMER_PROF + 1];
    struct clock_timer cpu_limit;
    struct hash_table posix; /* of signal_timer.node, by id */
    int32_t next_id;
    struct list dormant; /* of clock_timer.dormant_link */
};

static void signal_taken(struct queued_signal *signal)
{
    struct signal_timer *timer = container_of(signal, struct signal_timer, signal);
    uint64_t count = clock_timer_collect(&timer->timer);
    timer->overrun = count == 0 ? 0 : (int32_t)MIN(count - 1, INT32_MAX);
    if (signal->info.code == LINUX_SI_TIMER)
        signal->info.timer.overrun = timer->overrun;
}

static void send_signal(struct clock_timer *expired)
{
    struct signal_timer *timer = container_of(expired, struct signal_timer, timer);
    if (timer->signal.info.signo == 0 || !list_empty(&timer->signal.link))
        return;
    if (timer->thread && !timer->thread->thread)
        return;
    if (!signal_send_queued(timer->process, timer->thread, &timer->signal)) {
        clock_timer_collect(expired);
        clock_timer_delay(expired, IGNORED_RETRY_NS);
    }
}

static void signal_timer_init(struct signal_timer *timer, struct process *process,
                              struct clock *clock, int signal, int code)
{
    clock_timer_init(&timer->timer, clock, send_signal);
    timer->process = process;
    list_init(&timer->signal.link);
    timer->signal.taken = signal_taken;
    timer->signal.info.signo = signal;
    timer->signal.info.code = code;
}

static void signal_timer_cleanup(struct signal_timer *timer)
{
    signal_cancel_queued(&timer->signal);
    clock_timer_cleanup(&timer->timer);
    if (timer->thread)
        task_put(timer->thread);
}

static int64_t limit_ns(uint64_t seconds)
{
    return seconds >= DEADLINE_NEVER / NS_PER_SEC ? DEADLINE_NEVER : (int64_t)seconds * NS_PER_SEC;
}

static void arm_cpu_limit(struct process *process)
{
    int64_t soft_ns = limit_ns(process->limits.rlimits[LINUX_RLIMIT_CPU].soft);
    struct timer_setting setting = {soft_ns == DEADLINE_NEVER ? 0 : MAX(soft_ns, 1), 0};
    clock_timer_set(&process->timers->cpu_limit, setting, true);
}

/* As on Linux, each SIGXCPU moves the soft limit on by a second. */
static void cpu_limit_reached(struct clock_timer *timer)
{
    struct process *process = timer->clock.process;
    struct linux_rlimit *limit = &process->limits.rlimits[LINUX_RLIMIT_CPU];
    if (limit->soft >= limit->hard) {
        signal_kernel_process(process, LINUX_SIGKILL);
        return;
    }
    limit->soft++;
    signal_kernel_process(process, LINUX_SIGXCPU);
    arm_cpu_limit(process);
}

/* Makes the timers on first use. NULL without memory. */
static struct process_timers *timers_of(struct process *process)
{
    static const int signals[] = {LINUX_SIGALRM, LINUX_SIGVTALRM, LINUX_SIGPROF};
    if (process->timers)
        return process->timers;
    struct process_timers *timers = MEM_NEW(struct process_timers);
    if (!timers)
        return NULL;
    for (int which = 0; which <= LINUX_ITIMER_PROF; which++) {
        struct clock clock = {.host_clock = LINUX_CLOCK_MONOTONIC};
        if (which != LINUX_ITIMER_REAL)
            clock = clock_of_process(process, which == LINUX_ITIMER_VIRTUAL);
        signal_timer_init(&timers->itimers[which], process, &clock, signals[which],
                          LINUX_SI_KERNEL);
    }
    struct clock clock = clock_of_process(process, false);
    clock_timer_init(&timers->cpu_limit, &clock, cpu_limit_reached);
    list_init(&timers->dormant);
    process->timers = timers;
    return timers;
}

struct timer_setting itimer_get(struct process *process, int which)
{
    if (!process->timers)
        return (struct timer_setting){0};
    return clock_timer_get(&process->timers->itimers[which].timer);
}

int itimer_set(struct process *process, int which, struct timer_setting setting)
{
    if (!timers_of(process))
        return -ENOMEM;
    if (which == LINUX_ITIMER_REAL && setting.value_ns == 0)
        setting.interval_ns = 0;
    clock_timer_set(&process->timers->itimers[which].timer, setting, false);
    return 0;
}

/* Finds the thread that `event` names, if it names one. */
static int check_event(struct task *task, const struct linux_sigevent *event, struct task **thread)
{
    if (event->notify == LINUX_SIGEV_NONE)
        return 0;
    if (event->notify == LINUX_SIGEV_THREAD_ID) {
        *thread = task_find(event->thread_id);
        if (!*thread || (*thread)->process != task->process)
            return -EINVAL;
    } else if (event->notify != LINUX_SIGEV_SIGNAL && event->notify != LINUX_SIGEV_THREAD) {
        return -EINVAL;
    }
    return event->signo < 1 || event->signo > LINUX_NSIG ? -EINVAL : 0;
}

static int32_t unused_id(struct process *process)
{
    int32_t id = 0;
    do {
        id = process->timers->next_id;
        process->timers->next_id = id == INT32_MAX ? 0 : id + 1;
    } while (posix_timer_find(process, id));
    return id;
}

int posix_timer_new(struct task *task, struct clock *clock, const struct linux_sigevent *event)
{
    struct task *thread = NULL;
    int err = event ? check_event(task, event, &thread) : 0;
    if (err < 0)
        return err;
    struct process_timers *timers = timers_of(task->process);
    if (!timers || timers->posix.count >= task_rlimit(task, LINUX_RLIMIT_SIGPENDING))
        return -EAGAIN;
    struct signal_timer *timer = MEM_NEW(struct signal_timer);
    if (!timer)
        return -EAGAIN;

    int signal = LINUX_SIGALRM;
    if (event)
        signal = event->notify == LINUX_SIGEV_NONE ? 0 : event->signo;
    signal_timer_init(timer, task->process, clock, signal, LINUX_SI_TIMER);
    timer->thread = thread ? task_get(thread) : NULL;
    timer->id = unused_id(task->process);
    timer->signal.info.timer.id = timer->id;
    timer->signal.info.timer.value = event ? event->value : (uint64_t)timer->id;
    hash_insert(&timers->posix, &timer->node, hash_u64(timer->id));
    return timer->id;
}

struct signal_timer *posix_timer_find(struct process *process, int32_t id)
{
    if (!process->timers)
        return NULL;
    hash_for_each_match (timer, &process->timers->posix, hash_u64(id), struct signal_timer, node) {
        if (timer->id == id)
            return timer;
    }
    return NULL;
}

void posix_timer_delete(struct signal_timer *timer)
{
    hash_remove(&timer->process->timers->posix, &timer->node);
    signal_timer_cleanup(timer);
    mem_free(timer);
}

int timers_watch_cpu_limit(struct process *process)
{
    bool limited = process->limits.rlimits[LINUX_RLIMIT_CPU].soft != LINUX_RLIM_INFINITY;
    if (!process->timers && (!limited || process->live_count == 0))
        return 0;
    if (!timers_of(process))
        return -ENOMEM;
    arm_cpu_limit(process);
    return 0;
}

struct list *timers_dormant_list(struct process *process)
{
    return process->live_count == 0 || !timers_of(process) ? NULL : &process->timers->dormant;
}

void timers_resume(struct process *process)
{
    clock_timers_resume(&process->timers->dormant);
}

void timers_fork(struct process *process)
{
    if (process->limits.rlimits[LINUX_RLIMIT_CPU].soft == LINUX_RLIM_INFINITY)
        return;
    if (timers_of(process))
        arm_cpu_limit(process);
    else /* It must not run without its limit. */
        signal_kernel_process(process, LINUX_SIGKILL);
}

void timers_exec(struct process *process)
{
    if (!process->timers)
        return;
    struct hash_table *posix = &process->timers->posix;
    for (struct hash_node *node = hash_next(posix, NULL), *next = NULL; node; node = next) {
        next = hash_next(posix, node);
        posix_timer_delete(container_of(node, struct signal_timer, node));
    }
    hash_destroy(posix);
}

void timers_exit(struct process *process)
{
    if (!process->timers)
        return;
    timers_exec(process);
    struct process_timers *timers = TAKE(process->timers);
    for (size_t i = 0; i < ARRAY_SIZE(timers->itimers); i++)
        signal_timer_cleanup(&timers->itimers[i]);
    clock_timer_cleanup(&timers->cpu_limit);
    clock_timers_resume(&timers->dormant); /* Other processes' timers get a last check. */
    mem_free(timers);
}
