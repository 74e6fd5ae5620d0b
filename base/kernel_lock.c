/* The kernel lock. Holders are mostly brief and on another core, and a sleeper's core is slow to
 * wake, so a waiter spins first. */
#include <linux/futex.h>
#include <stdatomic.h>

#include "abi/x86_64/cpu.h"
#include "base/host.h"
#include "base/runner.h"

#define SPIN_TICKS (30 * CPU_TICKS_PER_US)

enum {
    FREE,
    HELD,
    CONTENDED
};

static _Alignas(64) atomic_uint state;

static bool try_lock(void)
{
    unsigned expected = FREE;
    return atomic_compare_exchange_strong(&state, &expected, HELD);
}

void runner_lock(void)
{
    if (likely(try_lock()))
        return;
    for (uint64_t start = cpu_ticks(); cpu_ticks() - start < SPIN_TICKS; cpu_relax()) {
        if (atomic_load_explicit(&state, memory_order_relaxed) == FREE && try_lock())
            return;
    }
    while (atomic_exchange(&state, CONTENDED) != FREE)
        host_call(SYS_futex, &state, FUTEX_WAIT_PRIVATE, CONTENDED);
}

void runner_unlock(void)
{
    if (unlikely(atomic_exchange(&state, FREE) == CONTENDED))
        host_call(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 1);
}
