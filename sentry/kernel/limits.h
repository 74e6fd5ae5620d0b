/* What a task or process keeps for rlimits, scheduling and prctl. A child gets a plain copy. */
#pragma once

#include "abi/resource.h"
#include "base/macros.h"

struct process;
struct task;

struct process_limits {
    struct linux_rlimit rlimits[LINUX_RLIM_NLIMITS];
    int oom_score_adj;
};

struct task_tuning {
    int nice, policy, priority, ioprio;
    bool reset_on_fork;
    uint64_t affinity[16];
    uint64_t timer_slack_ns, default_timer_slack_ns;
    uint32_t personality;
};

/* For a process that nobody forked. */
void limits_init(struct process_limits *limits, struct task_tuning *tuning,
                 const struct linux_rlimit rlimits[LINUX_RLIM_NLIMITS]);
/* Adjusts a child's copy. */
void tuning_fork(struct task_tuning *tuning);
/* The task that a call tunes or asks about: the caller if `tid` is 0. Borrowed, or NULL. */
struct task *task_named(struct task *task, int32_t tid);
/* The soft limit. */
uint64_t task_rlimit(const struct task *task, int resource);
/* Sets a limit of `target` on behalf of `task`, with setrlimit's checks. Blocks. */
MUST_CHECK int rlimit_set(struct task *task, struct process *target, int resource,
                          struct linux_rlimit limit);

/* What uname(2) reports; each string has room for 64 bytes and a NUL. */
struct system_names {
    char sysname[65], nodename[65], release[65], version[65], machine[65], domainname[65];
};
struct system_names *system_names(void);
