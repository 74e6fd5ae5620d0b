/* Instructions for waiting and timing. */
#pragma once

#include <stdint.h>

/* Spin limits need no precision, so the counter's rate is assumed, not measured. */
#define CPU_TICKS_PER_US UINT64_C(2600)

static inline uint64_t cpu_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

static inline void cpu_relax(void)
{
    __builtin_ia32_pause();
}
