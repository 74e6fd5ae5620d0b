/* Each look at the sandbox works out how much CPU time it can use before any limit could be passed,
 * and the next look comes when all cores together could have used that. Memory too is filled with
 * CPU time, at a rate that the host bounds. */
#include "cli/limits/monitor.h"

#include <sched.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/limits/limits.h"
#include "cli/limits/memory_meter.h"
#include "cli/limits/tree_growth.h"

/* What one core can fill in a microsecond. */
#define FILL_BYTES_PER_US 3000
#define HUGE_FILL_BYTES_PER_US 16000
/* The part of the memory limit by which it may be passed between two looks. */
#define OVERSHOOT_SHARE 8
/* Memory is measured exactly again once it may have grown by this part. */
#define REMEASURE_SHARE 16
#define CLONE_NS (50 * NS_PER_US)

#define INTERVAL_NS_MIN NS_PER_MS
#define INTERVAL_NS_MAX NS_PER_SEC
#define TASKS_INTERVAL_NS_MIN (50 * NS_PER_MS)
#define OFTEN_NS (20 * NS_PER_MS)
#define SHARE_PERIOD_NS (100 * NS_PER_MS)
/* For each core. Only a sentry that undoes SIGSTOP can run up so much. */
#define DEBT_NS_MAX (5 * NS_PER_SEC)
#define MILLI 1000
#define WAKING_SIGNAL SIGVTALRM

static void look(struct deadline *deadline);
static void wake(struct source *source, short revents);

static struct monitor_orders orders;
static struct monitor_usage usage;
static struct deadline next_look = {.fire = look};
static struct source waking = {.fd = -1, .events = POLLIN, .ready = wake};
static bool is_running, is_asleep, is_throttled;
static int64_t cores;
/* By the sandbox's CPU clock: when memory was last read, and when it could be too much. */
static int64_t memory_read_ns, memory_due_ns;
static uint64_t exact_bytes;
static struct {
    int64_t balance_ns, at_ns, cpu_ns;
} share;

unsigned host_cpu_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
}

static void hold_still(bool still)
{
    const struct sandbox *sandbox = sandbox_get();
    if (sandbox->sentry && !sandbox->is_paused)
        kill(-sandbox->sentry, still ? SIGSTOP : SIGCONT);
}

static struct census *count(void)
{
    struct census *census = census_take(sandbox_get());
    usage.cpu_ns = census->cpu_ns;
    return census;
}

static uint64_t note_exact(uint64_t bytes)
{
    usage.peak_memory_bytes = MAX(usage.peak_memory_bytes, bytes);
    return usage.memory_bytes = exact_bytes = bytes;
}

/* Processes that were already ending can skew one reading, even of a stopped sandbox. */
static uint64_t judge_memory(void)
{
    static uint64_t first_excess;
    uint64_t limit = orders.memory_bytes, bytes = memory_meter_exact(count());
    if (bytes > limit) {
        uint64_t again = memory_meter_exact(count());
        bytes = MIN(bytes, again);
    }
    if (note_exact(bytes) <= limit)
        return bytes;
    limits_end_for_memory();
    /* A sandbox that is ending may have time to write its files, but not to go on growing. */
    if (!first_excess)
        first_excess = bytes;
    else if (bytes > first_excess + limit / OVERSHOOT_SHARE)
        kill(-sandbox_get()->sentry, SIGKILL);
    return bytes;
}

static int64_t fill_ns(uint64_t used_bytes)
{
    uint64_t limit = orders.memory_bytes;
    uint64_t room = limit + limit / OVERSHOOT_SHARE - MIN(used_bytes, limit);
    uint64_t us = room / (orders.has_huge_pages ? HUGE_FILL_BYTES_PER_US : FILL_BYTES_PER_US);
    return (int64_t)MIN(us, INT32_MAX) * NS_PER_US;
}

/* Where a reading could outlast the headroom, the sandbox is stopped for it. So it gains nothing by
 * making readings slow. */
static void check_memory(struct census *census)
{
    static int64_t cost_ns;
    uint64_t limit = orders.memory_bytes, peak = usage.peak_memory_bytes;
    bool is_still = limit && cost_ns * cores > memory_due_ns - memory_read_ns;
    if (is_still)
        hold_still(true);
    int64_t start_ns = host_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t bytes = memory_meter_bound(census, orders.has_huge_pages);
    cost_ns = host_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;

    bool may_be_over =
        limit && bytes > MAX(limit, MIN(exact_bytes, limit) + limit / REMEASURE_SHARE);
    bool may_be_peak = orders.tracks_peak && bytes > peak + peak / REMEASURE_SHARE;
    if (may_be_over || (may_be_peak && limit && memory_meter_walk_bytes() > limit / 2)) {
        is_still = true;
        hold_still(true);
        bytes = judge_memory();
    } else if (may_be_peak) {
        uint64_t exact = memory_meter_exact(census);
        bytes = note_exact(MIN(bytes, exact));
    }
    if (is_still)
        hold_still(is_throttled);
    memory_read_ns = usage.cpu_ns;
    memory_due_ns = usage.cpu_ns + fill_ns(bytes);
}

static int64_t share_burst_ns(void)
{
    return SHARE_PERIOD_NS * (int64_t)orders.milli_cpus / MILLI;
}

/* Returns the time until the next look that the CPU share needs. */
static int64_t keep_share(void)
{
    int64_t now_ns = host_monotonic_ns(), milli = (int64_t)orders.milli_cpus;
    int64_t burst_ns = share_burst_ns();
    int64_t earned_ns = MIN(now_ns - share.at_ns, DEBT_NS_MAX) * milli / MILLI;
    share.balance_ns = MIN(share.balance_ns + earned_ns - (usage.cpu_ns - share.cpu_ns), burst_ns);
    share.at_ns = now_ns;
    share.cpu_ns = usage.cpu_ns;
    if (share.balance_ns < -DEBT_NS_MAX * cores)
        limits_end_for_cpu_share();

    bool was_throttled = is_throttled;
    is_throttled = share.balance_ns < 0;
    if (is_throttled || was_throttled)
        hold_still(is_throttled);
    if (is_throttled)
        return MIN((burst_ns / 2 - share.balance_ns) * MILLI / milli, SHARE_PERIOD_NS);
    return MAX(share.balance_ns, burst_ns / 2) / cores;
}

static int64_t time_to_next_look(uint64_t tasks)
{
    int64_t wait_ns = orders.looks_often ? OFTEN_NS : INTERVAL_NS_MAX;
    if (orders.memory_bytes)
        wait_ns = MIN(wait_ns, (memory_due_ns - usage.cpu_ns) / cores);
    if (orders.cpu_time_ns)
        wait_ns = MIN(wait_ns, ((int64_t)orders.cpu_time_ns - usage.cpu_ns) / cores);
    if (orders.host_tasks > tasks) {
        int64_t cloning_ns = (int64_t)(orders.host_tasks - tasks) * CLONE_NS;
        wait_ns = MIN(wait_ns, MAX(cloning_ns, TASKS_INTERVAL_NS_MIN));
    }
    return wait_ns;
}

static void stop_sleeping(void)
{
    census_disarm_alarms();
    is_asleep = false;
}

static void wake(struct source *source, UNUSED short revents)
{
    struct signalfd_siginfo info;
    while (read(source->fd, &info, sizeof(info)) > 0)
        continue;
    if (is_running)
        look(&next_look);
}

static bool fall_asleep(void)
{
    if (waking.fd < 0) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, WAKING_SIGNAL);
        sigprocmask(SIG_BLOCK, &set, NULL);
        waking.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
        if (waking.fd < 0)
            return false;
        source_add(&waking);
    }
    /* The second census sees a process that was started while the alarms were set. */
    if (!is_asleep)
        is_asleep = census_arm_alarms(WAKING_SIGNAL) && count()->was_idle;
    return is_asleep;
}

static void check_trees(void)
{
    const struct policy *policy = &sandbox_get()->policy;
    if (!trees_may_have_grown(policy, orders.disk_bytes))
        return;
    hold_still(true); /* No other limit is kept during the walk. */
    if (trees_have_grown(policy, orders.disk_bytes))
        limits_end_for_disk();
    hold_still(is_throttled);
}

static void look(struct deadline *deadline)
{
    if (!sandbox_get()->sentry)
        return; /* A failure has destroyed it, and its last output is being written. */
    struct census *census = count();
    bool was_idle = census->was_idle;
    uint64_t tasks = census->guest_count + census->sentry_threads;
    if (orders.cpu_time_ns && (uint64_t)usage.cpu_ns >= orders.cpu_time_ns)
        limits_end_for_cpu_time();
    if (orders.host_tasks && tasks > orders.host_tasks)
        limits_end_for_tasks();
    if (orders.disk_bytes && !was_idle)
        check_trees();

    /* A sandbox that uses little CPU time is read less often, but always before we sleep. */
    bool is_due = usage.cpu_ns - memory_read_ns >= (memory_due_ns - memory_read_ns) / 4;
    if ((orders.memory_bytes || orders.tracks_peak) &&
        (was_idle ? !is_asleep : is_due || orders.looks_often))
        check_memory(census);

    int64_t wait_ns = time_to_next_look(tasks);
    if (orders.milli_cpus) {
        int64_t share_ns = keep_share();
        wait_ns = is_throttled ? share_ns : MIN(wait_ns, share_ns);
    }
    if (was_idle && !is_throttled && fall_asleep()) {
        wait_ns = INTERVAL_NS_MAX;
        if (!orders.is_strict) {
            deadline_cancel(deadline);
            return;
        }
    } else {
        stop_sleeping();
    }
    if (is_running)
        deadline_set(deadline, (uint64_t)MAX(wait_ns, INTERVAL_NS_MIN));
}

static void stop_throttling(void)
{
    if (is_throttled)
        hold_still(false);
    is_throttled = false;
}

void monitor_order(const struct monitor_orders *new_orders)
{
    if (is_running)
        count();
    stop_sleeping();
    stop_throttling();
    orders = *new_orders;
    cores = host_cpu_count();
    if (orders.milli_cpus >= (uint64_t)cores * MILLI)
        orders.milli_cpus = 0;
    share.balance_ns = share_burst_ns();
    share.at_ns = host_monotonic_ns();
    share.cpu_ns = memory_read_ns = usage.cpu_ns;
    memory_due_ns = usage.cpu_ns + fill_ns(usage.memory_bytes);

    is_running = true;
    if (orders.disk_bytes)
        check_trees();
    int64_t wait_ns = time_to_next_look(0);
    if (orders.milli_cpus)
        wait_ns = MIN(wait_ns, share.balance_ns / cores);
    deadline_set(&next_look, (uint64_t)MAX(wait_ns, INTERVAL_NS_MIN));
}

void monitor_stop(void)
{
    if (is_running && orders.tracks_peak && sandbox_get()->sentry)
        count();
    is_running = false;
    deadline_cancel(&next_look);
    stop_sleeping();
    stop_throttling();
}

struct monitor_usage monitor_usage(void)
{
    if (is_running && sandbox_get()->sentry)
        note_exact(memory_meter_exact(count()));
    return usage;
}
