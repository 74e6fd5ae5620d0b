/* A process's resource limits. A child gets a plain copy. */
#pragma once

#include "abi/resource.h"
#include "base/macros.h"

struct process;
struct task;

struct process_limits {
    struct linux_rlimit rlimits[LINUX_RLIM_NLIMITS];
    int oom_score_adj;
};

/* For a process that nobody forked. */
void limits_init(struct process_limits *limits,
                 const struct linux_rlimit rlimits[LINUX_RLIM_NLIMITS]);
/* The soft limit. */
uint64_t task_rlimit(const struct task *task, int resource);
/* Sets a limit of `target` on behalf of `task`, with setrlimit's checks. Blocks. */
MUST_CHECK int rlimit_set(struct task *task, struct process *target, int resource,
                          struct linux_rlimit limit);
