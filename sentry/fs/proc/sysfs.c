/* /sys: the sandbox's CPUs, its one memory node and its network interfaces. */
#include <inttypes.h>

#include "sentry/fs/proc/files.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/kernel/stats.h"

#define SYSFS_MAGIC 0x62656572

static void print_cpu_list(struct buffer *out)
{
    cpu_mask_print_list(out, platform_info()->cpus);
}

static void print_cpu_mask(struct buffer *out)
{
    cpu_mask_print_hex(out, platform_info()->cpus);
}

static void print_highest_cpu(struct buffer *out)
{
    buffer_printf(out, "%zu\n", CPU_MASK_WORDS * 64 - 1);
}

static int show_own_number(const struct proc_request *request)
{
    buffer_printf(request->out, "%" PRIu64 "\n", request->key);
    return 0;
}

static int show_own_mask(const struct proc_request *request)
{
    uint64_t mask[CPU_MASK_WORDS] = {0};
    mask[request->key / 64] = UINT64_C(1) << request->key % 64;
    cpu_mask_print_hex(request->out, mask);
    return 0;
}

/* Each CPU is one core of one package, as in /proc/cpuinfo. */
static const struct proc_entry one_cpu_entries[] = {
    {PROC_FILE("online", 0444), .text = "1\n"},
    {PROC_LINK("node0"), .text = "../../node/node0"},
    {PROC_FILE("topology/core_id", 0444), .show = show_own_number},
    {PROC_FILE("topology/core_cpus", 0444), .show = show_own_mask},
    {PROC_FILE("topology/core_cpus_list", 0444), .show = show_own_number},
    {PROC_FILE("topology/thread_siblings", 0444), .show = show_own_mask},
    {PROC_FILE("topology/thread_siblings_list", 0444), .show = show_own_number},
    {PROC_FILE("topology/physical_package_id", 0444), .text = "0\n"},
    {PROC_FILE("topology/core_siblings", 0444), .print = print_cpu_mask},
    {PROC_FILE("topology/core_siblings_list", 0444), .print = print_cpu_list},
    {PROC_FILE("topology/package_cpus", 0444), .print = print_cpu_mask},
    {PROC_FILE("topology/package_cpus_list", 0444), .print = print_cpu_list},
    {0},
};

static bool next_cpu(UNUSED const struct proc_request *request, uint64_t from,
                     struct proc_child *child)
{
    static const struct proc_entry dir = {PROC_DIR("", 0755), .children = one_cpu_entries};
    int cpu = cpu_mask_next(platform_info()->cpus, from);
    return cpu >= 0 && proc_numbered_child(child, &dir, "cpu", (uint64_t)cpu);
}

static const struct proc_entry cpu_entries[] = {
    {PROC_FILE("online", 0444), .print = print_cpu_list},
    {PROC_FILE("possible", 0444), .print = print_cpu_list},
    {PROC_FILE("present", 0444), .print = print_cpu_list},
    {PROC_FILE("offline", 0444), .text = "\n"},
    {PROC_FILE("isolated", 0444), .text = "\n"},
    {PROC_FILE("kernel_max", 0444), .print = print_highest_cpu},
    {0},
};

static void print_node_meminfo(struct buffer *out)
{
    const int width = 31;
    struct memory_stats memory;
    stats_memory_now(&memory);
    proc_print_kib(out, "Node 0 MemTotal:", width, memory.total);
    proc_print_kib(out, "Node 0 MemFree:", width, memory.free);
    proc_print_kib(out, "Node 0 MemUsed:", width, memory.total - memory.free);
}

static const struct proc_entry node_entries[] = {
    {PROC_FILE("online", 0444), .text = "0\n"},
    {PROC_FILE("possible", 0444), .text = "0\n"},
    {PROC_FILE("has_cpu", 0444), .text = "0\n"},
    {PROC_FILE("has_memory", 0444), .text = "0\n"},
    {PROC_FILE("node0/cpulist", 0444), .print = print_cpu_list},
    {PROC_FILE("node0/cpumap", 0444), .print = print_cpu_mask},
    {PROC_FILE("node0/distance", 0444), .text = "10\n"},
    {PROC_FILE("node0/meminfo", 0444), .print = print_node_meminfo},
    {0},
};

static const struct proc_entry top_entries[] = {
    {PROC_DIR("block", 0755)},
    {PROC_DIR("bus", 0755)},
    {PROC_DIR("class", 0755), .children = sys_class_net},
    {PROC_DIR("dev/block", 0755)},
    {PROC_DIR("dev/char", 0755)},
    {PROC_DIR("devices/system/cpu", 0755), .children = cpu_entries, .next = next_cpu},
    {PROC_DIR("devices/system/node", 0755), .children = node_entries},
    {PROC_DIR("devices/virtual", 0755), .children = sys_virtual_net},
    {PROC_DIR("firmware", 0755)},
    {PROC_DIR("fs/cgroup", 0555)},
    {PROC_DIR("kernel", 0755)},
    {PROC_DIR("module", 0755)},
    {0},
};

int sysfs_new(struct inode **root)
{
    static const struct proc_entry top = {PROC_DIR("", 0555), .children = top_entries};
    return proc_tree_new("sysfs", SYSFS_MAGIC, &top, root);
}
