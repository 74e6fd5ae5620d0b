/* In the sentry: puts the doorbell in a file with room for the counters; see stub_counts.h. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/host.h"
#include "platform/platform.h"
#include "tests/coverage/stub_counts.h"

typeof(platform_start) real_start __asm__("__real_platform_start");
typeof(platform_start) counting_start __asm__("__wrap_platform_start");

#ifndef COUNTS_DIRECTORY
#define COUNTS_DIRECTORY "" /* This build only compiles the file. */
#endif

static int counts_fd = -1;
static int (*make_real_memory)(uint64_t size);

/* Before the sentry is confined. One that cannot reach the directory goes uncounted. */
__attribute__((constructor)) static void make_counts_file(void)
{
    char path[] = COUNTS_DIRECTORY "/stub/XXXXXX";
    AUTO(fd) int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0 && ftruncate(fd, PAGE_BYTES + COUNTERS_BYTES) == 0)
        counts_fd = fd_take(&fd);
}

/* The doorbell is the first memory that a platform asks for. */
static int make_memory(uint64_t size)
{
    return counts_fd >= 0 ? fd_take(&counts_fd) : make_real_memory(size);
}

int counting_start(enum platform_kind kind, int stub_fd, const struct platform_services *services,
                   const char **step)
{
    struct platform_services counting = *services;
    make_real_memory = services->make_sealed_memory;
    counting.make_sealed_memory = make_memory;
    return real_start(kind, stub_fd, &counting, step);
}
