/* Counted host descriptors. */
#include "sentry/kernel/host_fd.h"

#include "base/alloc.h"
#include "base/host.h"

struct host_fd *host_fd_new(int fd)
{
    static uint64_t last_serial;
    struct host_fd *host = MEM_NEW(struct host_fd);
    if (host)
        *host = (struct host_fd){.refs = 1, .fd = fd, .serial = ++last_serial};
    else
        host_close(fd);
    return host;
}

struct host_fd *host_fd_get(struct host_fd *host)
{
    host->refs++;
    return host;
}

void host_fd_put(struct host_fd *host)
{
    if (--host->refs)
        return;
    host_close(host->fd);
    mem_free(host);
}
