/* How tightly each limit holds on this host, for `stockade doctor`. */
#pragma once

#define TIGHTNESS_COUNT 6

struct tightness {
    const char *flag;
    const char *holder; /* "cgroup", "supervisor" or "sentry" */
    const char *detail;
};

/* Makes a cgroup, to see whether it may, and removes it. */
void tightness_find(struct tightness rows[TIGHTNESS_COUNT]);
