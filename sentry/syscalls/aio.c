/* io_setup and its kin. */
#include "sentry/vfs/aio.h"

#include "sentry/syscalls/syscalls.h"

SYSCALL(io_setup)
{
    guest_addr id = {0};
    if (guest_read(task, &id, arg_addr(args, 1), sizeof(id)) < 0)
        return -EFAULT;
    int64_t result = id.raw != 0 ? -EINVAL : aio_setup(task, arg_u32(args, 0));
    if (result < 0)
        return result;
    id = guest_at(result);
    int err = guest_write(task, arg_addr(args, 1), &id, sizeof(id));
    if (err < 0)
        IGNORE(aio_destroy(task, id));
    return err;
}

SYSCALL(io_destroy)
{
    return aio_destroy(task, arg_addr(args, 0));
}

SYSCALL(io_submit)
{
    return aio_submit(task, arg_addr(args, 0), arg_i64(args, 1), arg_addr(args, 2));
}

/* A request is complete by the time it has been submitted, so there is never one to cancel. */
SYSCALL(io_cancel)
{
    struct linux_iocb request;
    return guest_read(task, &request, arg_addr(args, 1), sizeof(request)) < 0 ? -EFAULT : -EINVAL;
}

SYSCALL(io_getevents)
{
    int64_t deadline_ns = DEADLINE_NEVER;
    if (arg_u64(args, 4) != 0) {
        struct linux_timespec timeout; /* Linux does not check this one. */
        if (guest_read(task, &timeout, arg_addr(args, 4), sizeof(timeout)) < 0)
            return -EFAULT;
        deadline_ns = deadline_after(timespec_to_ns(timeout));
    }
    return aio_collect(task, arg_addr(args, 0), arg_i64(args, 1), arg_i64(args, 2),
                       arg_addr(args, 3), deadline_ns);
}

SYSCALL(io_pgetevents)
{
    struct guest_iovec mask = {0};
    if (arg_u64(args, 5) != 0 && guest_read(task, &mask, arg_addr(args, 5), sizeof(mask)) < 0)
        return -EFAULT;
    int64_t result = signal_use_temporary_mask(task, mask.base, mask.length);
    if (result == 0)
        result = sys_io_getevents(task, args);
    return result == -EINTR ? -ERESTARTNOHAND : result;
}
