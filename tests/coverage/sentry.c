/* In the sentry: puts the doorbell in a file with room for the counters; see stub_counts.h. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/host.h"
#include "base/sealed.h"
#include "tests/coverage/stub_counts.h"

typeof(sealed_memory_new) real_memory __asm__("__real_sealed_memory_new");
typeof(sealed_memory_new) counting_memory __asm__("__wrap_sealed_memory_new");

#ifndef COUNTS_DIRECTORY
#define COUNTS_DIRECTORY "" /* This build only compiles the file. */
#endif

static int counts_fd = -1;

/* Before the sentry is confined. One that cannot reach the directory goes uncounted. */
__attribute__((constructor)) static void make_counts_file(void)
{
    char path[] = COUNTS_DIRECTORY "/stub/XXXXXX";
    AUTO(fd) int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0 && ftruncate(fd, PAGE_BYTES + COUNTERS_BYTES) == 0)
        counts_fd = fd_take(&fd);
}

/* The doorbell is the sentry's only memory of one page. */
int counting_memory(const char *name, uint64_t size)
{
    return size == PAGE_BYTES && counts_fd >= 0 ? fd_take(&counts_fd) : real_memory(name, size);
}
