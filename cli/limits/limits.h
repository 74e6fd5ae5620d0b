/* The sandbox's limits on CPU, memory, processes, disk and I/O, and its figures of use.
 *
 * A limit that was asked for goes into a cgroup where the host lets us make one. Otherwise, and for
 * the defaults, the monitor holds it. Neither trusts the sentry. */
#pragma once

#include "cli/sandbox.h"

#define REASON_MEMORY "memory"
#define REASON_CPU_TIME "cpu-time"
#define REASON_CPUS "cpus"
#define REASON_PIDS "pids"
#define REASON_DISK "disk"

extern const struct plugin limits_plugin;

/* For a front end that has the host hold the limits, as a container's cgroup does. Call it before
 * sandbox_launch: we then make no cgroup, open no path and leave the policy's limits alone. */
void limits_leave_to_host(void);
/* Sets the limits in `config`: those of `options`, else the defaults. */
void limits_configure(const struct options *options, struct sandbox_config *config);
/* Tells a running sentry the limits in the sandbox's policy. False if it does not listen. */
bool limits_tell_sentry(const struct sandbox *sandbox);
/* The most processes and threads that the sentry and `pids_limit` guests need of the host. */
uint64_t limits_host_tasks(uint64_t pids_limit);

/* So far, or in all once the sandbox has ended. They are 0 where unknown. */
uint64_t limits_peak_memory(void);
int64_t limits_cpu_ns(void);

/* For the monitor. */
void limits_end_for_memory(void);
void limits_end_for_cpu_time(void);
void limits_end_for_cpu_share(void);
void limits_end_for_tasks(void);
void limits_end_for_disk(void);
