/* The tables of /proc/PID and /proc/PID/task/TID, and their short files. */
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "sentry/config.h"
#include "sentry/fs/proc/files.h"
#include "sentry/fs/synthetic.h"
#include "sentry/mm/mm.h"
#include "sentry/net/net.h"

#define OOM_SCORE_ADJ_MAX 1000
/* The older scale. */
#define OOM_ADJ_MAX 15
#define OOM_ADJ_DISABLE (-17)

static int follow_exe(const struct proc_request *request, struct path *out)
{
    const struct file *exe = request->mm ? mm_image(request->mm)->exe : NULL;
    if (!exe)
        return -ENOENT;
    *out = path_get(&exe->path);
    return 0;
}

static int follow_cwd(const struct proc_request *request, struct path *out)
{
    if (!request->target->fs)
        return -ENOENT;
    *out = path_get(&request->target->fs->cwd);
    return 0;
}

static int follow_root(const struct proc_request *request, struct path *out)
{
    if (!request->target->fs)
        return -ENOENT;
    *out = path_get(&request->target->fs->root);
    return 0;
}

/* The built-in process has no root of its own, and sees the caller's. */
static int print_mounts(const struct proc_request *request, bool mountinfo)
{
    struct task *viewer = request->target->process->is_builtin ? request->caller : request->target;
    if (!viewer->fs)
        return -EINVAL;
    vfs_show_mounts(viewer, mountinfo, request->out);
    return 0;
}

static int show_mounts(const struct proc_request *request)
{
    return print_mounts(request, false);
}

static int show_mountinfo(const struct proc_request *request)
{
    return print_mounts(request, true);
}

static int show_comm(const struct proc_request *request)
{
    buffer_printf(request->out, "%s\n", request->target->name);
    return 0;
}

static int store_comm(const struct proc_request *request, const char *text)
{
    struct task *target = request->target;
    if (target->process != request->caller->process)
        return -EINVAL;
    memset(target->name, 0, sizeof(target->name));
    memcpy(target->name, text, strnlen(text, sizeof(target->name) - 1));
    return 0;
}

static int show_children(const struct proc_request *request)
{
    list_for_each (child, &request->target->process->children, struct process, sibling_link)
        if (child->parent_task == request->target)
            buffer_printf(request->out, "%d ", child->pid);
    return 0;
}

static int show_personality(const struct proc_request *request)
{
    buffer_printf(request->out, "%08x\n", request->target->tuning.personality);
    return 0;
}

static int show_oom_score(const struct proc_request *request)
{
    int64_t adjustment = request->target->process->limits.oom_score_adj, score = 0;
    if (request->mm && adjustment != -OOM_SCORE_ADJ_MAX) {
        uint64_t share = mm_resident(request->mm, 0, UINT64_MAX, NULL) * OOM_SCORE_ADJ_MAX /
                         sandbox_config()->memory_bytes;
        score = (OOM_SCORE_ADJ_MAX + adjustment + (int64_t)share) * 2 / 3;
    }
    buffer_printf(request->out, "%" PRId64 "\n", score);
    return 0;
}

static int set_oom_score_adj(const struct proc_request *request, int64_t value)
{
    int *adjustment = &request->target->process->limits.oom_score_adj;
    if (value < MIN(*adjustment, 0) && !cred_capable(request->caller->cred, LINUX_CAP_SYS_RESOURCE))
        return -EACCES;
    *adjustment = (int)value;
    return 0;
}

static int show_oom_score_adj(const struct proc_request *request)
{
    buffer_printf(request->out, "%d\n", request->target->process->limits.oom_score_adj);
    return 0;
}

static int store_oom_score_adj(const struct proc_request *request, const char *text)
{
    int64_t value;
    int err = proc_parse_value(text, -OOM_SCORE_ADJ_MAX, OOM_SCORE_ADJ_MAX, &value);
    return err < 0 ? err : set_oom_score_adj(request, value);
}

static int show_oom_adj(const struct proc_request *request)
{
    int value =
        request->target->process->limits.oom_score_adj * -OOM_ADJ_DISABLE / OOM_SCORE_ADJ_MAX;
    buffer_printf(request->out, "%d\n", MIN(value, OOM_ADJ_MAX));
    return 0;
}

static int store_oom_adj(const struct proc_request *request, const char *text)
{
    int64_t value;
    int err = proc_parse_value(text, OOM_ADJ_DISABLE, OOM_ADJ_MAX, &value);
    if (err < 0)
        return err;
    return set_oom_score_adj(request, value == OOM_ADJ_MAX
                                          ? OOM_SCORE_ADJ_MAX
                                          : value * OOM_SCORE_ADJ_MAX / -OOM_ADJ_DISABLE);
}

static bool may_tune(const struct proc_request *request)
{
    return request->caller == request->target ||
           cred_capable(request->caller->cred, LINUX_CAP_SYS_NICE);
}

static int show_timer_slack(const struct proc_request *request)
{
    if (!may_tune(request))
        return -EPERM;
    buffer_printf(request->out, "%" PRIu64 "\n", request->target->tuning.timer_slack_ns);
    return 0;
}

static int store_timer_slack(const struct proc_request *request, const char *text)
{
    struct task_tuning *tuning = &request->target->tuning;
    int64_t value;
    if (proc_parse_value(text, 0, INT64_MAX, &value) < 0)
        return -EINVAL;
    if (!may_tune(request))
        return -EPERM;
    tuning->timer_slack_ns = value ? (uint64_t)value : tuning->default_timer_slack_ns;
    return 0;
}

static const struct proc_entry *net_entries(void)
{
    static struct proc_entry *table;
    if (table)
        return table;
    size_t count = 0;
    while (net_proc_files[count].name)
        count++;
    table = mem_array(count + 1, sizeof(*table));
    for (size_t i = 0; table && i < count; i++)
        table[i] = (struct proc_entry){PROC_FILE(net_proc_files[i].name, 0444),
                                       .print = net_proc_files[i].show, .pollable = true};
    return table;
}

/* Programs count a process's threads by this. */
static void describe_task_dir(const struct proc_request *request, struct inode_attr *attr)
{
    attr->nlink = 2 + (uint32_t)request->target->process->task_count;
}

static bool next_thread(const struct proc_request *request, uint64_t from,
                        struct proc_child *child);

static const struct proc_entry task_entries[] = {
    {PROC_FILE("stat", 0444), .show = proc_show_stat},
    {PROC_FILE("statm", 0444), .show = proc_show_statm},
    {PROC_FILE("status", 0444), .show = proc_show_status},
    {PROC_DIR("fd", 0500), .next = proc_next_fd, .open_to_self = true},
    {PROC_DIR("fdinfo", 0555), .next = proc_next_fdinfo, .private = true},
    {PROC_DIR("task", 0555), .next = next_thread, .describe = describe_task_dir,
     .process_only = true},
    {PROC_DIR("net", 0555), .make_children = net_entries},
    {PROC_LINK("exe"), .follow = follow_exe, .private = true},
    {PROC_LINK("cwd"), .follow = follow_cwd, .private = true},
    {PROC_LINK("root"), .follow = follow_root, .private = true},
    {PROC_FILE("auxv", 0400), .show = proc_show_auxv, .private = true},
    {PROC_FILE("cgroup", 0444), .text = "0::/\n"},
    {PROC_FILE("children", 0444), .show = show_children, .thread_only = true},
    {PROC_FILE("cmdline", 0444), .show = proc_show_cmdline},
    {PROC_FILE("comm", 0644), .show = show_comm, .store = store_comm, .open_to_self = true},
    {PROC_FILE("environ", 0400), .show = proc_show_environ, .private = true},
    {PROC_FILE("limits", 0444), .show = proc_show_limits},
    {PROC_FILE("maps", 0444), .show = proc_show_maps, .ioctl = proc_maps_ioctl, .private = true},
    {PROC_FILE("mem", 0600), .open = proc_open_mem, .private = true},
    {PROC_FILE("mountinfo", 0444), .show = show_mountinfo, .pollable = true},
    {PROC_FILE("mounts", 0444), .show = show_mounts, .pollable = true},
    {PROC_FILE("oom_adj", 0644), .show = show_oom_adj, .store = store_oom_adj},
    {PROC_FILE("oom_score", 0444), .show = show_oom_score},
    {PROC_FILE("oom_score_adj", 0644), .show = show_oom_score_adj, .store = store_oom_score_adj},
    {PROC_FILE("pagemap", 0400), .open = proc_open_pagemap, .private = true},
    {PROC_FILE("personality", 0400), .show = show_personality, .private = true},
    {PROC_FILE("smaps", 0444), .show = proc_show_smaps, .private = true},
    {PROC_FILE("smaps_rollup", 0444), .show = proc_show_smaps_rollup, .private = true},
    {PROC_FILE("timerslack_ns", 0666), .show = show_timer_slack, .store = store_timer_slack,
     .process_only = true},
    {PROC_FILE("wchan", 0444), .text = "0"},
    {0},
};

static bool task_child(struct proc_child *child, struct task *task, bool is_thread)
{
    static const struct proc_entry dir = {PROC_DIR("", 0555), .children = task_entries};
    child->task = task;
    child->is_thread = is_thread;
    return task && proc_numbered_child(child, &dir, "", (uint64_t)task->tid);
}

static bool next_thread(const struct proc_request *request, uint64_t from, struct proc_child *child)
{
    const struct process *process = request->target->process;
    struct task *best = from <= INT32_MAX ? task_find((int32_t)from) : NULL;
    if (best && best->process == process)
        return task_child(child, best, true);
    best = NULL;
    list_for_each (task, &process->tasks, struct task, process_link)
        if ((uint64_t)task->tid >= from && (!best || task->tid < best->tid))
            best = task;
    return task_child(child, best, true);
}

bool proc_next_process(UNUSED const struct proc_request *request, uint64_t from,
                       struct proc_child *child)
{
    const struct process *process = from <= INT32_MAX ? process_after((int32_t)from - 1) : NULL;
    return process && task_child(child, process->leader, false);
}

/* Any thread can be named here, though only leaders are listed. */
bool proc_find_process(UNUSED const struct proc_request *request, const char *name,
                       struct proc_child *child)
{
    struct task *task = task_find(synthetic_parse_number(name));
    return task && task_child(child, task, false);
}
