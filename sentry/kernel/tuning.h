/* A task's settings for scheduling. The sentry keeps and checks them as Linux does, but the host
 * schedules guests without them. A child gets a plain copy. */
#pragma once

#include "base/macros.h"

struct task;

struct task_tuning {
    int nice, policy, priority, ioprio;
    bool reset_on_fork;
    uint64_t affinity[16];
    uint64_t timer_slack_ns, default_timer_slack_ns;
    uint32_t personality;
};

/* For a task that nobody forked. */
void tuning_init(struct task_tuning *tuning);
/* Adjusts a child's copy. */
void tuning_fork(struct task_tuning *tuning);
/* The task that a call tunes or asks about: the caller if `tid` is 0. Borrowed, or NULL. */
struct task *task_named(struct task *task, int32_t tid);

/* Whether it has CAP_SYS_NICE. */
bool tuning_is_privileged(const struct task *task);
/* Whether `target` is the same user's, unless `task` is privileged. */
bool tuning_may_change(const struct task *task, const struct task *target);
/* Nor may it slow a task down that holds capabilities which it lacks. */
bool tuning_may_schedule(const struct task *task, const struct task *target);
bool tuning_may_have_nice(const struct task *task, const struct task *target, int nice);
int tuning_clamp_nice(int nice);
