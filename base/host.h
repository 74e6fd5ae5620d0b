/* Raw host system calls. They return a result or a negative errno and touch no thread-local state,
 * so they are safe on a fiber, which may resume on another thread. */
#pragma once

#include <sys/syscall.h>

#include "abi/x86_64/syscall_insn.h"
#include "base/macros.h"

#ifdef STOCKADE_SANITIZE
/* Defined in the programs that have tests/probe/, which checks buffers and injects faults. */
__attribute__((weak)) int64_t host_call_probed(int64_t number, int64_t a, int64_t b, int64_t c,
                                               int64_t d, int64_t e, int64_t f);
#define HOST_ENTRY (host_call_probed ? host_call_probed : syscall_insn)
#else
#define HOST_ENTRY syscall_insn
#endif

/* host_call(SYS_pread64, fd, buffer, size, offset): up to six integers or pointers. */
#define host_call(...) HOST_CALL_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define HOST_CALL_(number, a, b, c, d, e, f, ...)                                                  \
    HOST_ENTRY(number, (int64_t)(a), (int64_t)(b), (int64_t)(c), (int64_t)(d), (int64_t)(e),       \
               (int64_t)(f))

static inline void host_close(int fd)
{
    if (fd >= 0)
        host_call(SYS_close, fd);
}

/* For `AUTO(fd) int fd = ...`; a negative value is left alone. */
static inline void fd_cleanup(const int *fd)
{
    host_close(*fd);
}

static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* A host clock in nanoseconds, through the vDSO where it has one. */
int64_t host_clock_ns(int clock);
int64_t host_monotonic_ns(void);
/* Fills `bytes` from the host's generator. */
void host_random(void *bytes, size_t length);

/* pwrite, by a call that the sentry's filter needs anyway. */
MUST_CHECK int64_t host_pwrite(int fd, const void *bytes, size_t length, int64_t offset);

#define HOST_MESSAGE_FDS_MAX 64
/* One message with `fd_count` descriptors, which stay the caller's. Sends with MSG_NOSIGNAL, and
 * MSG_DONTWAIT unless `wait`. Returns the length. */
MUST_CHECK int64_t host_send(int socket, const void *bytes, size_t length, const int *fds,
                             size_t fd_count, bool wait);
/* Receives one message with MSG_CMSG_CLOEXEC, and MSG_DONTWAIT unless `wait`. `*fd_count` is the
 * room in `fds`, then the number received; both may be NULL. Returns the length, or 0 at the end.
 * A message that does not fit gives -EMSGSIZE, lost descriptors -EMFILE; none stay open then. */
MUST_CHECK int64_t host_receive(int socket, void *bytes, size_t capacity, int *fds,
                                size_t *fd_count, bool wait);
