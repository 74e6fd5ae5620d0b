/* The top of /proc: the files about the sandbox as a whole. */
#include <inttypes.h>

#include "sentry/fs/proc/files.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/ipc/sysv.h"
#include "sentry/kernel/stats.h"
#include "sentry/kernel/system_names.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/locks.h"

#define PROC_MAGIC 0x9fa0
#define MEMINFO_WIDTH 24

/* The sandbox's CPU time in ticks. Which CPU did the work is not known, so they share
 * it evenly; and all the time that they did not work for this sandbox is idle. */
struct cpu_times {
    uint64_t user, system, idle;
};

static struct cpu_times cpu_times(const struct platform_usage *usage)
{
    static int64_t idle_ns; /* never goes back */
    int64_t cpus = platform_info()->cpu_count;
    int64_t now_idle_ns = stats_uptime_ns() - (usage->user_ns + usage->system_ns) / cpus;
    idle_ns = MAX(idle_ns, now_idle_ns);
    return (struct cpu_times){
        .user = proc_ticks(usage->user_ns),
        .system = proc_ticks(usage->system_ns),
        .idle = proc_ticks(idle_ns) * (uint64_t)cpus,
    };
}

/* The rest of the line for the CPU that is number `rank` of `count`. */
static void print_cpu_share(struct buffer *out, struct cpu_times all, unsigned rank, unsigned count)
{
    buffer_printf(out, " %" PRIu64 " 0 %" PRIu64 " %" PRIu64 " 0 0 0 0 0 0\n",
                  (all.user + rank) / count, (all.system + rank) / count,
                  (all.idle + rank) / count);
}

static void print_stat(struct buffer *out)
{
    const struct platform_info *info = platform_info();
    struct platform_usage usage;
    stats_usage(&usage);
    struct cpu_times times = cpu_times(&usage);
    buffer_puts(out, "cpu ");
    print_cpu_share(out, times, 0, 1);
    unsigned rank = 0;
    for (int cpu = 0; (cpu = cpu_mask_next(info->cpus, cpu)) >= 0; cpu++) {
        buffer_printf(out, "cpu%d", cpu);
        print_cpu_share(out, times, rank++, info->cpu_count);
    }

    size_t total, running;
    stats_count_tasks(&total, &running);
    buffer_printf(out,
                  "intr 0\nctxt %" PRIu64 "\nbtime %" PRId64 "\nprocesses %" PRIu64
                  "\nprocs_running %zu\nprocs_blocked 0\nsoftirq 0 0 0 0 0 0 0 0 0 0 0\n",
                  usage.voluntary_switches + usage.involuntary_switches,
                  (timespec_to_ns(clock_realtime()) - stats_uptime_ns()) / NS_PER_SEC,
                  task_totals()->created, running);
}

static void print_hundredths(struct buffer *out, uint64_t hundredths, char after)
{
    buffer_printf(out, "%" PRIu64 ".%02" PRIu64 "%c", hundredths / 100, hundredths % 100, after);
}

static void print_uptime(struct buffer *out)
{
    struct platform_usage usage;
    stats_usage(&usage);
    print_hundredths(out, proc_ticks(stats_uptime_ns()), ' ');
    print_hundredths(out, cpu_times(&usage).idle, '\n');
}

static void print_loadavg(struct buffer *out)
{
    uint64_t load[3];
    size_t total, running;
    stats_load(load);
    stats_count_tasks(&total, &running);
    for (int i = 0; i < 3; i++)
        print_hundredths(out, (load[i] * 100 + (1 << LOAD_SHIFT) / 2) >> LOAD_SHIFT, ' ');
    buffer_printf(out, "%zu/%zu %d\n", running, total, task_totals()->last_pid);
}

/* Sums what /proc/meminfo needs. */
static struct mm_totals all_mappings(void)
{
    struct mm_totals sum = {0};
    for (const struct process *p = process_after(0); p; p = process_after(p->pid)) {
        struct mm_totals totals = {0};
        if (p->leader->mm)
            mm_totals(p->leader->mm, &totals);
        sum.data += totals.data;
        sum.stack += totals.stack;
        sum.locked += totals.locked;
    }
    return sum;
}

/* The page cache and swap are the host's, so the sandbox has none. */
static void print_meminfo(struct buffer *out)
{
    struct memory_stats memory;
    stats_memory_now(&memory);
    struct mm_totals mapped = all_mappings();
    const struct {
        const char *label;
        uint64_t bytes;
    } lines[] = {
        {"MemTotal:", memory.total},
        {"MemFree:", memory.free},
        {"MemAvailable:", memory.free},
        {"Buffers:", 0},
        {"Cached:", 0},
        {"SwapCached:", 0},
        {"Active:", memory.resident},
        {"Inactive:", 0},
        {"Active(anon):", memory.resident},
        {"Inactive(anon):", 0},
        {"Active(file):", 0},
        {"Inactive(file):", 0},
        {"Unevictable:", mapped.locked},
        {"Mlocked:", mapped.locked},
        {"SwapTotal:", 0},
        {"SwapFree:", 0},
        {"Dirty:", 0},
        {"Writeback:", 0},
        {"AnonPages:", memory.resident},
        {"Mapped:", 0},
        {"Shmem:", 0},
        {"Slab:", memory.kernel},
        {"SReclaimable:", 0},
        {"SUnreclaim:", memory.kernel},
        {"CommitLimit:", memory.total},
        {"Committed_AS:", mapped.data + mapped.stack},
    };
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        proc_print_kib(out, lines[i].label, MEMINFO_WIDTH, lines[i].bytes);
}

static void print_vmstat(struct buffer *out)
{
    struct memory_stats memory;
    struct platform_usage usage;
    stats_memory_now(&memory);
    stats_usage(&usage);
    buffer_printf(out,
                  "nr_free_pages %" PRIu64 "\nnr_anon_pages %" PRIu64
                  "\npgpgin 0\npgpgout 0\npswpin 0\npswpout 0\npgfault %" PRIu64
                  "\npgmajfault %" PRIu64 "\n",
                  memory.free / PAGE_BYTES, memory.resident / PAGE_BYTES,
                  usage.minor_faults + usage.major_faults, usage.major_faults);
}

static void print_version(struct buffer *out)
{
    const struct system_names *names = system_names();
    buffer_printf(out, "%s version %s (stockade@stockade) (Stockade " STOCKADE_VERSION ") %s\n",
                  names->sysname, names->release, names->version);
}

static int show_self(const struct proc_request *request)
{
    buffer_printf(request->out, "%d", request->caller->process->pid);
    return 0;
}

static int show_thread_self(const struct proc_request *request)
{
    buffer_printf(request->out, "%d/task/%d", request->caller->process->pid, request->caller->tid);
    return 0;
}

static const struct proc_entry top_entries[] = {
    {PROC_LINK("self"), .show = show_self},
    {PROC_LINK("thread-self"), .show = show_thread_self},
    {PROC_LINK("mounts"), .text = "self/mounts"},
    {PROC_LINK("net"), .text = "self/net"},
    {PROC_DIR("sys", 0555), .make_children = proc_sysctl_entries},
    {PROC_FILE("cgroups", 0444),
     .text = "#subsys_name\thierarchy\tnum_cgroups\tenabled\ncpuset\t0\t1\t1\ncpu\t0\t1\t1\n"
             "cpuacct\t0\t1\t1\nblkio\t0\t1\t1\nmemory\t0\t1\t1\npids\t0\t1\t1\n"},
    {PROC_FILE("cmdline", 0444), .text = "\n"},
    {PROC_FILE("config.gz", 0444), .print = proc_print_kernel_config},
    {PROC_FILE("cpuinfo", 0444), .print = proc_print_cpuinfo},
    {PROC_FILE("devices", 0444),
     .text = "Character devices:\n  1 mem\n  5 /dev/tty\n  5 /dev/ptmx\n136 pts\n\n"
             "Block devices:\n"},
    {PROC_FILE("diskstats", 0444), .text = ""},
    {PROC_FILE("filesystems", 0444),
     .text = "nodev\tsysfs\nnodev\ttmpfs\nnodev\tproc\nnodev\tsockfs\nnodev\tpipefs\n"
             "nodev\tdevpts\nnodev\tmqueue\nnodev\toverlay\nnodev\tcgroup2\n"},
    {PROC_FILE("loadavg", 0444), .print = print_loadavg},
    {PROC_FILE("locks", 0444), .print = locks_show},
    {PROC_FILE("meminfo", 0444), .print = print_meminfo},
    {PROC_FILE("partitions", 0444), .text = "major minor  #blocks  name\n\n"},
    {PROC_FILE("stat", 0444), .print = print_stat},
    {PROC_FILE("swaps", 0444), .text = "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"},
    {PROC_FILE("sysvipc/msg", 0444), .print = sysv_show_msg},
    {PROC_FILE("sysvipc/sem", 0444), .print = sysv_show_sem},
    {PROC_FILE("sysvipc/shm", 0444), .print = sysv_show_shm},
    {PROC_FILE("tty/drivers", 0444),
     .text = "/dev/tty             /dev/tty        5       0 system:/dev/tty\n"
             "/dev/ptmx            /dev/ptmx       5       2 system\n"
             "pty_slave            /dev/pts      136 0-1048575 pty:slave\n"},
    {PROC_FILE("uptime", 0444), .print = print_uptime},
    {PROC_FILE("version", 0444), .print = print_version},
    {PROC_FILE("vmstat", 0444), .print = print_vmstat},
    {0},
};

int procfs_new(struct inode **root)
{
    static const struct proc_entry top = {PROC_DIR("", 0555), .children = top_entries,
                                          .next = proc_next_process, .find = proc_find_process};
    return proc_tree_new("proc", PROC_MAGIC, &top, root);
}
