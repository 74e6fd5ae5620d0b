/* Counts the stub's lines for scripts/coverage, without a change to the stub's code or its filter.
 *
 * The stub can open nothing, but it is handed the doorbell's memory. So each sentry makes a file
 * that holds the doorbell's page and then the counters (sentry.c), the zygote maps the counters
 * and every guest inherits them (stub.c), and add_up.c makes one profile of all those files. */
#pragma once

#include "platform/stub/mailbox.h"

#define COUNTERS_BYTES (2 * PAGE_BYTES)

/* Where the compiler puts the counters. */
extern uint64_t counters_start[] __asm__("__start___llvm_prf_cnts")
    __attribute__((visibility("hidden")));
extern uint64_t counters_end[] __asm__("__stop___llvm_prf_cnts")
    __attribute__((visibility("hidden")));
