/* In the stub: maps the counters before any of its own code runs; see stub_counts.h. */
#include <sys/mman.h>
#include <unistd.h>

#include "platform/stub/stub.h"
#include "tests/coverage/stub_counts.h"

_Noreturn void real_boot(uint64_t *initial_stack) __asm__("__real_stub_boot");
_Noreturn void counting_boot(uint64_t *initial_stack) __asm__("__wrap_stub_boot");

/* The compiled code adds this to the address of each counter. */
uint64_t counter_bias __asm__("__llvm_profile_counter_bias");

/* Inside the stub's image, where no guest can map anything. */
static _Alignas(PAGE_BYTES) char counters[COUNTERS_BYTES];

void counting_boot(uint64_t *initial_stack)
{
    counter_bias = (uint64_t)counters - (uint64_t)counters_start;
    if (host_call(SYS_lseek, STUB_FD_DOORBELL, 0, SEEK_END) > (int64_t)PAGE_BYTES)
        host_call(SYS_mmap, counters, sizeof(counters), PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_FIXED, STUB_FD_DOORBELL, PAGE_BYTES);
    real_boot(initial_stack);
}
