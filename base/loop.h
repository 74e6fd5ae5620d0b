/* The sentry's main thread: sleeps until a timer is due or a host descriptor is ready, then runs
 * the callback under the kernel lock, and any fibers that it woke. It never ticks. */
#pragma once

#include "base/tree.h"

#define DEADLINE_NEVER INT64_MAX

/* Call before confinement ends and before any fiber, timer or watch. Takes the kernel lock. */
MUST_CHECK int loop_init(void);
_Noreturn void loop_run(void);
/* If the caller is the main thread, pins it to its CPU until it next sleeps. Other threads that run
 * fibers are pinned for good. */
void loop_keep_cpu(void);

/* A one-shot timer on the host's monotonic clock. Zero it and set `fire` before use. */
struct timer {
    void (*fire)(struct timer *timer);
    int64_t deadline_ns;
    bool armed;
    struct tree_node node;
};
/* Moves an armed timer. DEADLINE_NEVER cancels. Never fires from inside this call. */
void timer_arm(struct timer *timer, int64_t deadline_ns);
void timer_cancel(struct timer *timer);

/* Interest in a host descriptor. Zero it and set `fd` and `ready` before use. A
 * descriptor number can have one watch. */
struct watch {
    int fd;
    void (*ready)(struct watch *watch, uint32_t poll_events);
    bool registered;
    int set;
    uint32_t serial;
};
/* Calls `ready` once, when one of `poll_events`, an error or a hangup holds. Replaces the earlier
 * interest. Gives -EPERM for a descriptor that is always ready, such as a regular file. */
MUST_CHECK int watch_arm(struct watch *watch, uint32_t poll_events);
/* In place of that: calls `ready` with the events that hold, now and each time that one occurs.
 * Unless some task sleeps as below, that may be a few milliseconds late. */
MUST_CHECK int watch_edges(struct watch *watch, uint32_t poll_events);
/* Call before closing the descriptor or freeing the watch. */
void watch_cancel(struct watch *watch);

/* For a task about to look for events: runs the chores, and makes the late calls of watch_edges. */
void edges_collect(void);
/* Put these around a task's sleep that an edge may end. */
void edges_sleep_begin(void);
void edges_sleep_end(void);
