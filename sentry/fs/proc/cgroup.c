/* /sys/fs/cgroup: the sandbox's limits, as the one cgroup of a v2 hierarchy. Runtimes size their
 * heaps and thread pools from it. */
#include <inttypes.h>
#include <linux/magic.h>

#include "sentry/config.h"
#include "sentry/fs/proc/files.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/kernel/stats.h"

#define PERIOD_US 100000
#define MILLI 1000

static void print_limit(struct buffer *out, uint64_t limit, const char *end)
{
    if (limit)
        buffer_printf(out, "%" PRIu64 "%s", limit, end);
    else
        buffer_printf(out, "max%s", end);
}

static void print_memory_max(struct buffer *out)
{
    const struct sandbox_config *config = sandbox_config();
    print_limit(out, config->limit_flags & LIMIT_MEMORY_ASKED ? config->memory_bytes : 0, "\n");
}

static void print_memory_current(struct buffer *out)
{
    struct memory_stats memory;
    stats_memory(&memory);
    buffer_printf(out, "%" PRIu64 "\n", memory.total - memory.free);
}

static void print_memory_stat(struct buffer *out)
{
    struct memory_stats memory;
    stats_memory(&memory);
    buffer_printf(out,
                  "anon %" PRIu64 "\nfile 0\nkernel %" PRIu64 "\ninactive_file 0\nactive_file 0\n",
                  memory.resident, memory.kernel);
}

static void print_cpu_max(struct buffer *out)
{
    print_limit(out, sandbox_config()->milli_cpus * PERIOD_US / MILLI, " ");
    print_limit(out, PERIOD_US, "\n");
}

static void print_cpu_stat(struct buffer *out)
{
    struct platform_usage usage;
    stats_usage(&usage);
    int64_t user_us = usage.user_ns / NS_PER_US, system_us = usage.system_ns / NS_PER_US;
    buffer_printf(out, "usage_usec %" PRId64 "\nuser_usec %" PRId64 "\nsystem_usec %" PRId64 "\n",
                  user_us + system_us, user_us, system_us);
}

static void print_cpus(struct buffer *out)
{
    cpu_mask_print_list(out, platform_info()->cpus);
}

static void print_pids_max(struct buffer *out)
{
    print_limit(out, sandbox_config()->pids_limit, "\n");
}

static void print_pids_current(struct buffer *out)
{
    size_t total = 0, running = 0;
    stats_count_tasks(&total, &running);
    buffer_printf(out, "%zu\n", total);
}

static void print_processes(struct buffer *out)
{
    for (const struct process *process = process_after(0); process;
         process = process_after(process->pid))
        buffer_printf(out, "%d\n", process->pid);
}

static const struct proc_entry entries[] = {
    {PROC_FILE("cgroup.controllers", 0444), .text = "cpuset cpu memory pids\n"},
    {PROC_FILE("cgroup.procs", 0444), .print = print_processes},
    {PROC_FILE("cgroup.subtree_control", 0444), .text = "\n"},
    {PROC_FILE("cgroup.type", 0444), .text = "domain\n"},
    {PROC_FILE("cpu.max", 0444), .print = print_cpu_max},
    {PROC_FILE("cpu.stat", 0444), .print = print_cpu_stat},
    {PROC_FILE("cpu.weight", 0444), .text = "100\n"},
    {PROC_FILE("cpuset.cpus.effective", 0444), .print = print_cpus},
    {PROC_FILE("cpuset.mems.effective", 0444), .text = "0\n"},
    {PROC_FILE("memory.current", 0444), .print = print_memory_current},
    {PROC_FILE("memory.high", 0444), .text = "max\n"},
    {PROC_FILE("memory.low", 0444), .text = "0\n"},
    {PROC_FILE("memory.max", 0444), .print = print_memory_max},
    {PROC_FILE("memory.stat", 0444), .print = print_memory_stat},
    {PROC_FILE("memory.swap.current", 0444), .text = "0\n"},
    {PROC_FILE("memory.swap.max", 0444), .text = "0\n"},
    {PROC_FILE("pids.current", 0444), .print = print_pids_current},
    {PROC_FILE("pids.max", 0444), .print = print_pids_max},
    {0},
};

int cgroupfs_new(struct inode **root)
{
    static const struct proc_entry top = {PROC_DIR("", 0555), .children = entries};
    return proc_tree_new("cgroup2", CGROUP2_SUPER_MAGIC, &top, root);
}
