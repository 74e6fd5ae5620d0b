/* The sandbox's processes as the host shows them, so that nothing rests on the sentry's word. Each
 * guest thread is a host process, and a child of the sentry's first thread. */
#pragma once

#include <time.h>

#include "cli/sandbox.h"

struct address_space;

struct member {
    pid_t pid;
    int64_t cpu_ns;
    /* memory_meter.c's: */
    struct address_space *space; /* NULL until it is known */
    uint64_t faults;
    int64_t faults_cpu_ns; /* `cpu_ns` when they were read */
};

struct census {
    struct member *guests; /* by pid */
    size_t guest_count;
    pid_t parts[PART_EGRESS + 1]; /* 0 for none */
    uint64_t sentry_threads;
    uint64_t other_faults; /* of the sentry, and of the guests that it has reaped */
    int64_t cpu_ns;        /* of all that ever were in the sandbox; never falls */
    bool was_idle;         /* nothing has run since the census before */
};

/* False if /proc does not show processes by the numbers that we know. */
bool census_is_possible(void);
/* Valid until the next one. */
struct census *census_take(const struct sandbox *sandbox);

struct proc_path {
    char text[24];
};
struct proc_path proc_path_of(pid_t pid);
uint64_t census_read_faults(pid_t pid);

/* Has `signal` sent to us once a process of the last census has run. The host looks at its
 * scheduler's ticks, so short bursts between them go unnoticed. False if it cannot. */
bool census_arm_alarms(int signal);
void census_disarm_alarms(void);
