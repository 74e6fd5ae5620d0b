/* The gofer sends us each memfd that it makes, and we keep an opening of our own. The host grants
 * a write lease on that only once no other opening, mapping or message holds the file. */
#include "cli/limits/memfds.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/host.h"
#include "cli/channel.h"
#include "gofer/policy.h"

#define SWEEP_COUNT_MIN 64
#define MEMFDS_PER_WAKING 64
#define BLOCK_BYTES 512
/* The host's inode and open files. */
#define MEMFD_BYTES (2 * KIB)

static void receive_memfds(struct source *source, short revents);

static struct source from_gofer = {.fd = -1, .events = POLLIN, .ready = receive_memfds};
static int *memfds;
static size_t memfd_count, sweep_count = SWEEP_COUNT_MIN;
static bool are_counted;

static int reopen(int fd)
{
    char path[32];
    IGNORE(snprintf(path, sizeof(path), "/proc/self/fd/%d", fd));
    return (int)host_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

static bool is_last_opening(int fd)
{
    return fcntl(fd, F_SETLEASE, F_WRLCK) == 0;
}

uint64_t memfds_measure(void)
{
    uint64_t bytes = 0;
    for (size_t i = memfd_count; i-- > 0;) {
        struct stat status;
        if (is_last_opening(memfds[i])) {
            host_close(memfds[i]);
            memfds[i] = memfds[--memfd_count];
        } else if (fstat(memfds[i], &status) == 0) {
            bytes += (uint64_t)status.st_blocks * BLOCK_BYTES + MEMFD_BYTES;
        }
    }
    sweep_count = memfd_count + memfd_count / 4 + SWEEP_COUNT_MIN;
    return bytes;
}

static void receive_memfds(struct source *source, UNUSED short revents)
{
    for (int i = 0; i < MEMFDS_PER_WAKING; i++) {
        char byte;
        AUTO(fd) int sent = -1;
        int64_t length = host_receive(source->fd, &byte, 1, &sent, &(size_t){1}, false);
        if (length == -EAGAIN)
            return;
        int own = length > 0 ? reopen(sent) : (int)length;
        if (length != 0 && own < 0)
            sandbox_end(REASON_FAILED, EXIT_STOCKADE_FAILED,
                        "cannot count the sandbox's shared memory: %s; raise `ulimit -Hn`",
                        error_text(own));
        if (length == 0 || own < 0) {
            source_close(source);
            return;
        }
        APPEND(memfds, memfd_count, own);
        if (memfd_count >= sweep_count)
            memfds_measure();
    }
}

bool memfds_can_be_counted(void)
{
    int first = memfd_create("stockade-probe", MFD_CLOEXEC);
    AUTO(fd) int own = reopen(first);
    host_close(first);
    return is_last_opening(own);
}

void memfds_start_counting(const struct sandbox *sandbox)
{
    are_counted = memfds_can_be_counted();
    if (!are_counted)
        return;
    AUTO(fd) int for_gofer = channel_make(&from_gofer.fd);
    struct gofer_sentry_notice notice = {.process_group = sandbox->sentry};
    /* If the gofer has died, supervising finds out how. */
    int64_t err = host_send(sandbox->gofer_control, &notice, sizeof(notice), &for_gofer, 1, true);
    if (err < 0 && err != -EPIPE && err != -ECONNRESET)
        FAIL("cannot configure the gofer: %s", error_text(err));
    source_add(&from_gofer);
}

bool memfds_are_counted(void)
{
    return are_counted;
}
