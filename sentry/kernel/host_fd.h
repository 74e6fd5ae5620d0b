/* A counted host descriptor. Kernel objects hold host descriptors only through this type. */
#pragma once

#include "base/macros.h"

struct host_fd {
    unsigned refs;
    int fd;
    uint64_t serial; /* no other has had it */
};

/* Takes `fd`, and closes it if there is no memory. */
MUST_CHECK struct host_fd *host_fd_new(int fd);
struct host_fd *host_fd_get(struct host_fd *host);
void host_fd_put(struct host_fd *host);
DEFINE_AUTO(host_fd, struct host_fd, host_fd_put)
