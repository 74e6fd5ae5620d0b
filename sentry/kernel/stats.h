/* Figures for the sandbox as a whole, as /proc and sysinfo(2) report them. Each is worked out when
 * asked for, so an idle sandbox keeps no books. */
#pragma once

#include "platform/platform.h"

/* Nanoseconds since boot. Guests read CLOCK_BOOTTIME from the host's vDSO and subtract start times
 * from it, so uptime and start times count from the host's boot too. */
int64_t stats_uptime_ns(void);
/* The uptime at a monotonic time. It is the same at each call, as tools tell processes apart by
 * their start times. */
int64_t stats_since_boot_ns(int64_t monotonic_ns);

struct memory_stats {
    uint64_t total, free; /* bytes */
    uint64_t resident;    /* the guests' anonymous pages */
    uint64_t kernel;      /* the sentry's heap */
};
/* Both block. The second may be a second behind: libc calls sysinfo before a large qsort, only to
 * learn the total, and a short job must not pay for a count. */
void stats_memory_now(struct memory_stats *stats);
void stats_memory(struct memory_stats *stats);

/* Of every task that has ever run. */
void stats_usage(struct platform_usage *usage);

#define LOAD_SHIFT 16
/* The CPUs in use over the last 1, 5 and 15 minutes, with LOAD_SHIFT bits of fraction. */
void stats_load(uint64_t load[3]);

void stats_count_tasks(size_t *total, size_t *running);
