/* For tests that go past a limit in docs/limits.md: the caps of tests/e2e/bounds.py. */
#pragma once

#include <stdlib.h>
#include <sys/resource.h>

#include "base/macros.h"

/* Children inherit them. A sanitizer's shadow memory is past any such cap. */
static inline void cap_memory_and_cpu_time(void)
{
    if (!HAS_ADDRESS_SANITIZER &&
        (setrlimit(RLIMIT_DATA, &(struct rlimit){256 * MIB, 256 * MIB}) < 0 ||
         setrlimit(RLIMIT_CPU, &(struct rlimit){30, 30}) < 0))
        abort();
}
