/* The timers of a process that send signals: interval timers, POSIX timers and RLIMIT_CPU. */
#pragma once

#include "base/hash.h"
#include "sentry/kernel/clock_timer.h"
#include "sentry/kernel/signal.h"

struct signal_timer {
    struct clock_timer timer;
    struct queued_signal signal; /* a signal number of 0 sends nothing */
    struct process *process;
    struct task *thread; /* a reference to the one thread that is signalled, or NULL */
    int32_t id, overrun;
    struct hash_node node;
};

/* The interval timer `which`, one of the valid LINUX_ITIMER_ values. */
struct timer_setting itimer_get(struct process *process, int which);
MUST_CHECK int itimer_set(struct process *process, int which, struct timer_setting setting);

/* timer_create(2). Takes the references in `clock`; `event` may be NULL. Returns the id. A process
 * has at most RLIMIT_SIGPENDING timers. */
MUST_CHECK int posix_timer_new(struct task *task, struct clock *clock,
                               const struct linux_sigevent *event);
/* Borrowed, or NULL. */
struct signal_timer *posix_timer_find(struct process *process, int32_t id);
void posix_timer_delete(struct signal_timer *timer);

/* Call after RLIMIT_CPU has changed. */
MUST_CHECK int timers_watch_cpu_limit(struct process *process);
/* Where timers on the CPU clocks of `process` wait for it to wake. NULL if it has ended, or without
 * memory. */
struct list *timers_dormant_list(struct process *process);
