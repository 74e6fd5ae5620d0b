/* Numbers that look random, and are the same in each run. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* One below `limit`, which is at most 2^31. */
static inline size_t pick(size_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % limit;
}
