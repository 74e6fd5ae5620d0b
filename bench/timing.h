/* What the benchmark's programs share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline void require(bool holds, const char *what)
{
    if (!holds) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

static inline int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* run.py takes this line as the workload's time, and compares the other lines with native. */
static inline void report_time_each(int64_t start_ns, long operations)
{
    printf("ns_each=%.3f\n", (double)(now_ns() - start_ns) / (double)operations);
}
