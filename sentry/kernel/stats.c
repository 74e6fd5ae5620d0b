/* Figures for the sandbox as a whole, worked out when they are asked for. */
#include "sentry/kernel/stats.h"

#include "base/alloc.h"
#include "sentry/config.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/mm.h"

/* Counting resident memory visits every process, so a count is good for at least this many times
 * as long as it took. */
#define RESIDENT_REUSE_FACTOR 4
#define LOAD_PERIOD_NS (5 * NS_PER_SEC)

int64_t stats_uptime_ns(void)
{
    return host_clock_ns(LINUX_CLOCK_BOOTTIME);
}

int64_t stats_since_boot_ns(int64_t monotonic_ns)
{
    static int64_t suspended_ns;
    static bool measured;
    if (!measured)
        suspended_ns = stats_uptime_ns() - host_monotonic_ns();
    measured = true;
    return monotonic_ns + suspended_ns;
}

static uint64_t resident_bytes(int64_t max_age_ns)
{
    static uint64_t last;
    static int64_t counted_ns, took_ns; /* the first counts from the sandbox's start */
    int64_t start_ns = host_monotonic_ns() - clock_boot_ns();
    if (start_ns - counted_ns < MAX(max_age_ns, took_ns * RESIDENT_REUSE_FACTOR))
        return last;

    uint64_t total = 0;
    int32_t pid = 0;
    for (const struct process *process; (process = process_after(pid));) {
        pid = process->pid;
        if (!process->leader->mm)
            continue;
        AUTO(mm) struct mm *mm = mm_get(process->leader->mm);
        uint64_t in_files = 0;
        total += mm_resident(mm, 0, UINT64_MAX, &in_files);
        total -= in_files;
    }
    counted_ns = host_monotonic_ns() - clock_boot_ns();
    took_ns = counted_ns - start_ns;
    last = total;
    return total;
}

static void fill_memory(struct memory_stats *stats, int64_t max_age_ns)
{
    uint64_t resident = resident_bytes(max_age_ns), kernel = mem_in_use();
    stats->total = sandbox_config()->memory_bytes;
    stats->kernel = MIN(kernel, stats->total);
    stats->resident = MIN(resident, stats->total - stats->kernel);
    stats->free = stats->total - stats->kernel - stats->resident;
}

void stats_memory_now(struct memory_stats *stats)
{
    fill_memory(stats, 0);
}

void stats_memory(struct memory_stats *stats)
{
    fill_memory(stats, NS_PER_SEC);
}

void stats_usage(struct platform_usage *usage)
{
    *usage = task_totals()->ended_usage;
    for (struct task *task = task_after(0); task; task = task_after(task->tid)) {
        if (!task->mm)
            continue;
        struct platform_usage own;
        task_usage(task, &own);
        usage_add(usage, &own);
    }
}

static double power(double base, int64_t exponent)
{
    double result = 1;
    for (; exponent; exponent /= 2) {
        if (exponent % 2)
            result *= base;
        base *= base;
    }
    return result;
}

/* Linux samples its run queue every period. Nothing ticks here, so each period since the last call
 * is taken to have had the mean load of them all. */
void stats_load(uint64_t load[3])
{
    /* e to the power of minus one period over 1, 5 and 15 minutes. */
    static const double decay[3] = {0.920044, 0.983471, 0.994460};
    static double average[3];
    static int64_t last_ns, last_busy_ns;

    int64_t elapsed_ns = host_monotonic_ns() - clock_boot_ns() - last_ns;
    if (elapsed_ns >= LOAD_PERIOD_NS) {
        struct platform_usage usage;
        stats_usage(&usage);
        int64_t busy_ns = usage.user_ns + usage.system_ns - last_busy_ns;
        double recent = (double)busy_ns / (double)elapsed_ns;
        for (int i = 0; i < 3; i++)
            average[i] =
                recent + (average[i] - recent) * power(decay[i], elapsed_ns / LOAD_PERIOD_NS);
        last_ns += elapsed_ns;
        last_busy_ns += busy_ns;
    }
    for (int i = 0; i < 3; i++)
        load[i] = (uint64_t)(average[i] * (1 << LOAD_SHIFT));
}

void stats_count_tasks(size_t *total, size_t *running)
{
    *total = task_totals()->tasks;
    *running = 0;
    for (const struct task *task = task_after(0); task; task = task_after(task->tid))
        *running += task_state(task) == 'R';
}
