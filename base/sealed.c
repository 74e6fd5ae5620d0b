/* See sealed.h. */
#include "base/sealed.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/host.h"

int sealed_memory_new(const char *name, uint64_t size)
{
    AUTO(fd) int fd = (int)host_call(SYS_memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int64_t err = fd < 0 ? fd : host_call(SYS_ftruncate, fd, size);
    if (err == 0)
        err = host_call(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    return err < 0 ? (int)err : fd_take(&fd);
}
