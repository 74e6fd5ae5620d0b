/* The memory calls. */
#include "sentry/mm/calls.h"
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"

SYSCALL(mmap)
{
    uint32_t flags = arg_u32(args, 3);
    if (arg_u64(args, 5) % PAGE_BYTES)
        return -EINVAL;
    AUTO(file) struct file *file = NULL;
    if (!(flags & LINUX_MAP_ANONYMOUS) && !(file = fdtable_get(task->fds, arg_i32(args, 4))))
        return -EBADF;
    return mm_map(task, arg_addr(args, 0), arg_u64(args, 1), arg_u32(args, 2), flags, file,
                  arg_u64(args, 5));
}

SYSCALL(munmap)
{
    return mm_unmap(task, arg_addr(args, 0), arg_u64(args, 1));
}

SYSCALL(mprotect)
{
    return mm_protect(task, arg_addr(args, 0), arg_u64(args, 1), arg_u64(args, 2));
}

SYSCALL(mremap)
{
    return mm_remap(task, arg_addr(args, 0), arg_u64(args, 1), arg_u64(args, 2), arg_u64(args, 3),
                    arg_addr(args, 4));
}

SYSCALL(brk)
{
    return (int64_t)mm_brk(task, arg_u64(args, 0));
}

SYSCALL(madvise)
{
    return mm_advise(task, arg_addr(args, 0), arg_u64(args, 1), arg_i32(args, 2));
}

SYSCALL(msync)
{
    return mm_sync(task, arg_addr(args, 0), arg_u64(args, 1), arg_i32(args, 2));
}

SYSCALL(mincore)
{
    return mm_in_core(task, arg_addr(args, 0), arg_u64(args, 1), arg_addr(args, 2));
}

SYSCALL(mlock)
{
    return mm_lock(task, arg_addr(args, 0), arg_u64(args, 1), 0);
}

SYSCALL(mlock2)
{
    return mm_lock(task, arg_addr(args, 0), arg_u64(args, 1), arg_u32(args, 2));
}

SYSCALL(munlock)
{
    return mm_unlock(task, arg_addr(args, 0), arg_u64(args, 1));
}

SYSCALL(mlockall)
{
    return mm_lock_all(task, arg_u32(args, 0));
}

SYSCALL(munlockall)
{
    mm_unlock_all(task);
    return 0;
}
