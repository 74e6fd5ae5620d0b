/* process_vm_readv and process_vm_writev. */
#include "abi/fs.h"
#include "base/alloc.h"
#include "sentry/mm/mm.h"
#include "sentry/syscalls/syscalls.h"

#define CHUNK_BYTES (64 * KIB)

/* Returns the bytes moved, which is less than `length` at a fault on either side. */
static size_t move_chunk(struct mm *mm, guest_addr remote, struct guest_io *local, char *chunk,
                         size_t length, bool writes)
{
    if (writes) {
        int64_t got = guest_io_get(local, chunk, length);
        return got < 0 ? 0 : mm_write_some(mm, remote, chunk, (size_t)got);
    }
    int64_t put = guest_io_put(local, chunk, mm_read_some(mm, chunk, remote, length));
    return put < 0 ? 0 : (size_t)put;
}

static int64_t move(struct mm *mm, const struct guest_iovec *remote, size_t count,
                    struct guest_io *local, bool writes)
{
    AUTO(mem) char *chunk = mem_alloc(CHUNK_BYTES);
    if (!chunk)
        return -ENOMEM;
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        for (uint64_t done = 0; done < remote[i].length && guest_io_left(local);) {
            size_t length = MIN(MIN(remote[i].length - done, guest_io_left(local)), CHUNK_BYTES);
            size_t moved =
                move_chunk(mm, guest_plus(remote[i].base, done), local, chunk, length, writes);
            total += (int64_t)moved;
            done += moved;
            if (moved < length)
                return total ? total : -EFAULT;
        }
    }
    return total;
}

static int64_t process_vm(struct task *task, const struct syscall_args *args, bool writes)
{
    uint64_t count = arg_u64(args, 4);
    if (arg_u64(args, 5))
        return -EINVAL;
    struct guest_io local;
    AUTO(mem) struct guest_iovec *local_ranges = NULL;
    int err = guest_io_vector(task, arg_addr(args, 1), arg_u64(args, 2), &local, &local_ranges);
    if (err < 0 || guest_io_left(&local) == 0)
        return err;

    if (count > LINUX_IOV_MAX)
        return -EINVAL;
    AUTO(mem) struct guest_iovec *remote = mem_alloc(count * sizeof(*remote));
    err = remote ? guest_read(task, remote, arg_addr(args, 3), count * sizeof(*remote)) : -ENOMEM;
    for (size_t i = 0; err == 0 && i < count; i++)
        err = remote[i].length > INT64_MAX ? -EINVAL : 0;
    if (err < 0)
        return err;

    struct task *target = task_find(arg_i32(args, 0));
    if (!target || !target->mm)
        return -ESRCH;
    if (!cred_may_inspect(task, target, true))
        return -EPERM;
    return move(target->mm, remote, count, &local, writes);
}

SYSCALL(process_vm_readv)
{
    return process_vm(task, args, false);
}

SYSCALL(process_vm_writev)
{
    return process_vm(task, args, true);
}
