/* Instructions for waiting and timing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Spin limits need no precision, so the counter's rate is assumed, not measured. */
#define CPU_TICKS_PER_US UINT64_C(2600)

static inline uint64_t cpu_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

#define CACHE_LINE_BYTES ((size_t)64)

/* A hint, which never faults. */
static inline void cpu_fetch_for_write(const void *line)
{
    __asm__ volatile("prefetchw (%0)" ::"r"(line));
}

static inline void cpu_relax(void)
{
    __builtin_ia32_pause();
}
