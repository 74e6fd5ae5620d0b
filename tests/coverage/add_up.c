/* usage: add-up-stub FILE...
 *
 * Linked with the stub's objects, which it never runs, this has the same counters in the same
 * order. It adds those of each file to them, and so leaves a profile; see stub_counts.h. */
#include <err.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/host.h"
#include "tests/coverage/stub_counts.h"

extern uint64_t counter_bias __asm__("__llvm_profile_counter_bias");

int main(int argc, char **argv)
{
    uint64_t found[COUNTERS_BYTES / sizeof(uint64_t)];
    uint64_t *sums = (uint64_t *)((uint64_t)counters_start + counter_bias);
    size_t count = ((uint64_t)counters_end - (uint64_t)counters_start) / sizeof(uint64_t);
    if (count >= ARRAY_SIZE(found))
        errx(1, "the stub has %zu counters; raise COUNTERS_BYTES", count);
    for (int i = 1; i < argc; i++) {
        AUTO(fd) int fd = open(argv[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            err(1, "%s", argv[i]);
        if (pread(fd, found, sizeof(found), PAGE_BYTES) != sizeof(found))
            continue; /* Its sentry was killed while it started. */
        if (found[count] != 0)
            errx(1, "%s: a guest has written over its counters", argv[i]);
        for (size_t k = 0; k < count; k++)
            sums[k] += found[k];
    }
    return 0;
}
