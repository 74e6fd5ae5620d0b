/* Holds the limits that the host does not, by looking at the sandbox as often as its headroom
 * needs, and not at all while it is idle. */
#pragma once

#include "cli/sandbox.h"

/* 0 means that the limit is not the monitor's to hold. */
struct monitor_orders {
    uint64_t memory_bytes, cpu_time_ns, milli_cpus;
    uint64_t disk_bytes; /* for writable host trees */
    uint64_t host_tasks; /* of the sentry and the guests */
    bool has_huge_pages;
    bool is_strict;   /* looks now and then even at a sandbox that seems idle */
    bool tracks_peak; /* of memory */
    bool looks_often; /* for a closer peak */
};

/* Starts it, or changes its orders. */
void monitor_order(const struct monitor_orders *orders);
/* Takes a last look, and lets a throttled sandbox go. */
void monitor_stop(void);

struct monitor_usage {
    uint64_t memory_bytes, peak_memory_bytes;
    int64_t cpu_ns;
};
/* Looks now, unless it has been stopped. */
struct monitor_usage monitor_usage(void);

unsigned host_cpu_count(void);
