/* /proc/PID/stat, statm, status and limits. */
#include <inttypes.h>

#include "sentry/fs/proc/files.h"
#include "sentry/fs/pty/tty.h"
#include "sentry/kernel/budget.h"
#include "sentry/kernel/stats.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/fdtable.h"

/* The flags of /proc/PID/stat. */
#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define PF_RANDOMIZE 0x400000
/* That file has room for the classic signals only. */
#define CLASSIC_SIGNALS 0x7fffffff

struct footprint {
    struct mm_totals totals;
    uint64_t resident, in_files;
};

/* All zero without an address space. Blocks, so call it before looking at anything else. */
static struct footprint measure(struct mm *mm)
{
    struct footprint footprint = {0};
    if (!mm)
        return footprint;
    footprint.resident = mm_resident(mm, 0, UINT64_MAX, &footprint.in_files);
    mm_totals(mm, &footprint.totals);
    return footprint;
}

static uint64_t program_code_bytes(struct mm *mm)
{
    const struct mm_image *image = mm_image(mm);
    return ALIGN_UP(image->end_code, PAGE_BYTES) - ALIGN_DOWN(image->start_code, PAGE_BYTES);
}

static int32_t parent_pid(const struct process *process)
{
    return process->parent ? process->parent->pid : 0;
}

static void print_unsigned(struct buffer *out, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, " %" PRIu64, values[i]);
}

#define PRINT_FIELDS(out, ...)                                                                     \
    print_unsigned(out, (const uint64_t[]){__VA_ARGS__},                                           \
                   sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

/* Fields 1 to 22. */
static void print_stat_process(const struct proc_request *request)
{
    struct task *task = request->target;
    struct process *process = task->process;
    const struct platform_usage *children = &process->children_usage;
    struct platform_usage usage;
    if (request->whole_process)
        process_usage(process, &usage);
    else
        task_usage(task, &usage);
    uint32_t terminal;
    int32_t foreground;
    tty_describe(process, &terminal, &foreground);
    uint32_t flags = PF_RANDOMIZE | (process->has_execed ? 0 : PF_FORKNOEXEC) |
                     (task->life == TASK_ALIVE ? 0 : PF_EXITING);
    int priority = task->tuning.priority ? -1 - task->tuning.priority : 20 + task->tuning.nice;

    buffer_printf(request->out, "%d (%s) %c %d %d %d %u %d %u", task->tid, task->name,
                  task_state(task), parent_pid(process), process->pgroup->id,
                  process->pgroup->session->id, terminal, foreground, flags);
    PRINT_FIELDS(request->out, usage.minor_faults, children->minor_faults, usage.major_faults,
                 children->major_faults, proc_ticks(usage.user_ns), proc_ticks(usage.system_ns),
                 proc_ticks(children->user_ns), proc_ticks(children->system_ns));
    buffer_printf(request->out, " %d %d %zu 0 %" PRIu64, priority, task->tuning.nice,
                  process->task_count, proc_ticks(stats_since_boot_ns(task->start_ns)));
}

int proc_show_stat(const struct proc_request *request)
{
    static const struct mm_image hidden;
    struct footprint memory = measure(request->mm);
    const struct task *task = request->target;
    struct buffer *out = request->out;
    bool may_inspect = proc_may_inspect(request);
    const struct mm_image *image = request->mm && may_inspect ? mm_image(request->mm) : &hidden;
    struct signal_summary signals;
    signal_summarize(task, &signals);

    print_stat_process(request);
    PRINT_FIELDS(out, memory.totals.size, memory.resident / PAGE_BYTES,
                 task_rlimit(task, LINUX_RLIMIT_RSS), image->start_code, image->end_code,
                 image->start_stack, 0, 0, signals.pending & CLASSIC_SIGNALS,
                 signals.blocked & CLASSIC_SIGNALS, signals.ignored & CLASSIC_SIGNALS,
                 signals.caught & CLASSIC_SIGNALS, may_inspect && task->sleeping, 0, 0);
    buffer_printf(
        out, " %d %u %d %d", task == task->process->leader ? task->process->exit_signal : -1,
        task->thread ? platform_cpu(task->thread) : 0, task->tuning.priority, task->tuning.policy);
    PRINT_FIELDS(out, 0, 0, 0, image->start_data, image->end_data, image->start_brk,
                 image->arg_start, image->arg_end, image->env_start, image->env_end);
    buffer_printf(out, " %d\n", may_inspect ? task->exit_status : 0);
    return 0;
}

int proc_show_statm(const struct proc_request *request)
{
    struct footprint memory = measure(request->mm);
    buffer_printf(request->out, "%" PRIu64, memory.totals.size / PAGE_BYTES);
    PRINT_FIELDS(request->out, memory.resident / PAGE_BYTES, memory.in_files / PAGE_BYTES,
                 request->mm ? program_code_bytes(request->mm) / PAGE_BYTES : 0, 0,
                 (memory.totals.data + memory.totals.stack) / PAGE_BYTES, 0);
    buffer_puts(request->out, "\n");
    return 0;
}

static const char *state_name(char state)
{
    switch (state) {
    case 'R':
        return "running";
    case 'S':
        return "sleeping";
    case 'T':
        return "stopped";
    case 't':
        return "tracing stop";
    case 'Z':
        return "zombie";
    default:
        return "dead";
    }
}

static void print_identity(struct buffer *out, const struct task *task)
{
    const struct process *process = task->process;
    const struct cred *cred = task->cred;
    buffer_puts(out, "Name:\t");
    for (const char *c = task->name; *c; c++) {
        if (*c == '\n' || *c == '\\')
            buffer_puts(out, "\\");
        buffer_append(out, *c == '\n' ? "n" : c, 1);
    }
    if (task->fs)
        buffer_printf(out, "\nUmask:\t%04o", task->fs->umask);
    buffer_printf(out, "\nState:\t%c (%s)\nTgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\n",
                  task_state(task), state_name(task_state(task)), process->pid, task->tid,
                  parent_pid(process));
    buffer_printf(out, "TracerPid:\t%d\nUid:\t%u\t%u\t%u\t%u\nGid:\t%u\t%u\t%u\t%u\n",
                  task->trace.tracer ? task->trace.tracer->tid : 0, cred->uid, cred->euid,
                  cred->suid, cred->fsuid, cred->gid, cred->egid, cred->sgid, cred->fsgid);
    buffer_printf(out, "FDSize:\t%d\nGroups:\t", task->fds ? fdtable_size(task->fds) : 0);
    for (size_t i = 0; i < cred->group_count; i++)
        buffer_printf(out, "%s%u", i ? " " : "", cred->groups[i]);
    buffer_printf(out, " \nNStgid:\t%d\nNSpid:\t%d\nNSpgid:\t%d\nNSsid:\t%d\n", process->pid,
                  task->tid, process->pgroup->id, process->pgroup->session->id);
}

static void print_memory(const struct proc_request *request, const struct footprint *memory)
{
    struct platform_usage usage;
    process_usage(request->target->process, &usage);
    uint64_t program = MIN(program_code_bytes(request->mm), memory->totals.code);
    const struct {
        const char *label;
        uint64_t bytes;
    } lines[] = {
        {"VmPeak", memory->totals.peak_size},
        {"VmSize", memory->totals.size},
        {"VmLck", memory->totals.locked},
        {"VmPin", 0},
        {"VmHWM", MAX(usage.max_rss_kib * KIB, memory->resident)},
        {"VmRSS", memory->resident},
        {"RssAnon", memory->resident - memory->in_files},
        {"RssFile", memory->in_files},
        {"RssShmem", 0},
        {"VmData", memory->totals.data},
        {"VmStk", memory->totals.stack},
        {"VmExe", program},
        {"VmLib", memory->totals.code - program},
        {"VmPTE", 0},
        {"VmSwap", 0},
        {"HugetlbPages", 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        buffer_printf(request->out, "%s:\t%8" PRIu64 " kB\n", lines[i].label, lines[i].bytes / KIB);
    buffer_printf(request->out, "CoreDumping:\t%d\nTHP_enabled:\t%d\n",
                  request->target->process->core_dump != NULL,
                  !mm_image(request->mm)->no_huge_pages);
}

static void print_masks(struct buffer *out, const struct task *task)
{
    struct signal_summary signals;
    signal_summarize(task, &signals);
    const struct {
        const char *label;
        uint64_t bits;
    } lines[] = {
        {"SigPnd", signals.pending},
        {"ShdPnd", signals.shared_pending},
        {"SigBlk", signals.blocked},
        {"SigIgn", signals.ignored},
        {"SigCgt", signals.caught},
        {"CapInh", task->cred->cap_inheritable},
        {"CapPrm", task->cred->cap_permitted},
        {"CapEff", task->cred->cap_effective},
        {"CapBnd", task->cred->cap_bounding},
        {"CapAmb", task->cred->cap_ambient},
    };
    buffer_printf(out, "SigQ:\t%" PRIu64 "/%" PRIu64 "\n", signals.queued,
                  task_rlimit(task, LINUX_RLIMIT_SIGPENDING));
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        buffer_printf(out, "%s:\t%016" PRIx64 "\n", lines[i].label, lines[i].bits);
}

int proc_show_status(const struct proc_request *request)
{
    struct footprint memory = measure(request->mm);
    struct task *task = request->target;
    struct buffer *out = request->out;
    struct platform_usage usage;
    task_usage(task, &usage);

    print_identity(out, task);
    if (request->mm)
        print_memory(request, &memory);
    buffer_printf(out, "Threads:\t%zu\n", task->process->task_count);
    print_masks(out, task);
    buffer_printf(out,
                  "NoNewPrivs:\t%d\nSeccomp:\t%d\nSeccomp_filters:\t%u\n"
                  "Speculation_Store_Bypass:\tunknown\nCpus_allowed:\t",
                  task->no_new_privs, task->seccomp.mode, task->seccomp.filter_count);
    uint64_t cpus[CPU_MASK_WORDS];
    budget_trim_cpus(task->tuning.affinity, cpus);
    cpu_mask_print_hex(out, cpus);
    buffer_puts(out, "Cpus_allowed_list:\t");
    cpu_mask_print_list(out, cpus);
    buffer_printf(out,
                  "Mems_allowed:\t1\nMems_allowed_list:\t0\nvoluntary_ctxt_switches:\t%" PRIu64
                  "\nnonvoluntary_ctxt_switches:\t%" PRIu64 "\n",
                  task->sleeps, usage.involuntary_switches);
    return 0;
}

static void print_limit(struct buffer *out, uint64_t limit)
{
    if (limit == LINUX_RLIM_INFINITY)
        buffer_printf(out, "%-20s ", "unlimited");
    else
        buffer_printf(out, "%-20" PRIu64 " ", limit);
}

int proc_show_limits(const struct proc_request *request)
{
    static const struct {
        const char *name, *unit;
    } resources[LINUX_RLIM_NLIMITS] = {
        {"cpu time", "seconds"},    {"file size", "bytes"},      {"data size", "bytes"},
        {"stack size", "bytes"},    {"core file size", "bytes"}, {"resident set", "bytes"},
        {"processes", "processes"}, {"open files", "files"},     {"locked memory", "bytes"},
        {"address space", "bytes"}, {"file locks", "locks"},     {"pending signals", "signals"},
        {"msgqueue size", "bytes"}, {"nice priority", ""},       {"realtime priority", ""},
        {"realtime timeout", "us"},
    };
    struct buffer *out = request->out;
    buffer_printf(out, "%-25s %-20s %-20s %-10s\n", "Limit", "Soft Limit", "Hard Limit", "Units");
    for (int i = 0; i < LINUX_RLIM_NLIMITS; i++) {
        buffer_printf(out, "Max %-21s ", resources[i].name);
        print_limit(out, request->target->process->limits.rlimits[i].soft);
        print_limit(out, request->target->process->limits.rlimits[i].hard);
        buffer_printf(out, "%-*s\n", resources[i].unit[0] ? 10 : 0, resources[i].unit);
    }
    return 0;
}
