/* Shared memory that no holder can resize, so that none of them meets SIGBUS in it. */
#pragma once

#include "base/macros.h"

/* A memfd of `size` bytes that closes on exec, or a negative errno. */
MUST_CHECK int sealed_memory_new(const char *name, uint64_t size);
