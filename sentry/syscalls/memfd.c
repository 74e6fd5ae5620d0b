/* memfd_create. */
#include "abi/memfd.h"
#include "sentry/fs/tmp/tmpfs.h"
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"

#define EXEC_CHOICES (LINUX_MFD_EXEC | LINUX_MFD_NOEXEC_SEAL)

SYSCALL(memfd_create)
{
    uint32_t flags = arg_u32(args, 1);
    if ((flags & ~(LINUX_MFD_CLOEXEC | LINUX_MFD_ALLOW_SEALING | EXEC_CHOICES)) ||
        (flags & EXEC_CHOICES) == EXEC_CHOICES)
        return -EINVAL;

    char name[LINUX_MFD_NAME_MAX + 1];
    int64_t length = guest_read_string(task, name, arg_addr(args, 0), sizeof(name));
    if (length < 0)
        return length == -ENAMETOOLONG ? -EINVAL : length;

    AUTO(file) struct file *file = NULL;
    int err = tmpfs_new_memfd(task, name, flags, &file);
    return err < 0 ? err : fd_install(task, file, flags & LINUX_MFD_CLOEXEC);
}
