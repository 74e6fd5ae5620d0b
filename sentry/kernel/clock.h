/* Clocks, timeouts and CPU time. Guests read the host's clocks through its vDSO, so the sentry's
 * are the host's too. */
#pragma once

#include "abi/time.h"
#include "base/host.h"
#include "base/loop.h"
#include "platform/platform.h"
#include "sentry/mm/guest.h"

struct process;

/* A process's interval and POSIX timers and its RLIMIT_CPU watch; NULL until it has one. */
struct process_timers;

struct linux_timespec clock_realtime(void);
/* The monotonic time at which the sandbox started. */
int64_t clock_boot_ns(void);

/* Conversions saturate at DEADLINE_NEVER. */
int64_t timespec_to_ns(struct linux_timespec time);
struct linux_timespec timespec_from_ns(int64_t ns);
struct linux_timeval timeval_from_ns(int64_t ns);
int64_t ns_add(int64_t ns, int64_t duration_ns);
int64_t deadline_after(int64_t duration_ns);
/* -EINVAL if the time is negative or not normalised. */
MUST_CHECK int timespec_parse(struct linux_timespec time, int64_t *ns);
MUST_CHECK int timeval_parse(struct linux_timeval time, int64_t *ns);
/* Reads a timespec or timeval, and gives -EINVAL if it is negative or not normalised. */
MUST_CHECK int guest_read_timespec(struct task *task, guest_addr addr, int64_t *ns);
MUST_CHECK int guest_read_timeval(struct task *task, guest_addr addr, int64_t *ns);
MUST_CHECK int guest_write_timespec(struct task *task, guest_addr addr, int64_t ns);
/* The deadline at which `clock` will read `ns`. */
int64_t deadline_at(int clock, int64_t ns);

/* One of the host's clocks, or the CPU time of a process or of one of its threads. */
struct clock {
    int host_clock;          /* unless it has a process */
    struct process *process; /* a reference, or NULL */
    struct task *task;       /* a reference, or NULL for the whole process */
    bool user_only;          /* leaves out system time */
};

/* The clock that `id` names for `task`, or -EINVAL. */
MUST_CHECK int clock_find(struct task *task, int id, struct clock *clock);
struct clock clock_of_process(struct process *process, bool user_only);
/* Drops the references. Serves `AUTO(clock) struct clock clock = {0}`. */
void clock_cleanup(struct clock *clock);
int64_t clock_read(const struct clock *clock);
/* Whether the task may sleep or set a timer on the valid clock `id`: 0, -EOPNOTSUPP or -EPERM. */
MUST_CHECK int clock_check_timers(const struct task *task, int id);

/* Adds `part` to `total`; the peak resident size is the larger one. */
void usage_add(struct platform_usage *total, const struct platform_usage *part);
void task_usage(struct task *task, struct platform_usage *usage);
/* Of its live and ended threads. */
void process_usage(struct process *process, struct platform_usage *usage);
/* Writes a struct rusage. */
MUST_CHECK int guest_write_rusage(struct task *task, guest_addr addr,
                                  const struct platform_usage *usage);

/* Call for a new process once it has its limits and first task, at exec, and when it ends. */
void timers_fork(struct process *process);
void timers_exec(struct process *process);
void timers_exit(struct process *process);
/* Call when a task of a process that has `timers` wakes: its CPU time moves again. */
void timers_resume(struct process *process);
