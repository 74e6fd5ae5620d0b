/* Plans the rewriting of a system call site, so that it enters the stub without a signal.
 *
 * One whole instruction shortly before the call becomes a jump to a trampoline, which runs that
 * instruction and those after it, and then enters the stub. All later bytes stay, the call itself
 * included, so a jump to any of them and a restarted call still work, by the trap. */
#pragma once

#include "base/macros.h"

#define SITE_WINDOW_BYTES 96
#define SITE_JUMP_BYTES 5
#define SITE_TRAMPOLINE_BYTES 64
#define SITE_STEPS_MAX 8
/* A trampoline must lie this near its site. */
#define SITE_REACH_BYTES (GIB + GIB / 2)

struct site {
    uint64_t addr, trampoline;
    uint8_t original[SITE_JUMP_BYTES], jump[SITE_JUMP_BYTES];
    /* Where each instruction of the trampoline starts, and the one that it stands for. */
    uint8_t step_count, trampoline_offsets[SITE_STEPS_MAX], site_offsets[SITE_STEPS_MAX];
};

/* `window` holds the code that ends at `return_addr`, where a call that has just been made returns
 * to. Fills `site` and the trampoline's `code`; false unless the change is proved safe. */
bool site_plan(const uint8_t window[SITE_WINDOW_BYTES], uint64_t return_addr, uint64_t trampoline,
               struct site *site, uint8_t code[SITE_TRAMPOLINE_BYTES]);

/* The address in the guest's own code that `addr`, in the site's trampoline, stands for. */
uint64_t site_untranslate(const struct site *site, uint64_t addr);
