/* Puts a shared library's data back as it was when it was loaded. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct snapshot {
    uintptr_t *start, *saved;
    size_t words;
};

/* The first call saves the data of the library that add_fuzzed_library made. Call it before each
 * input, and not after, because the counters of coverage are among the data. */
void snapshot_restore(struct snapshot *snapshot);
