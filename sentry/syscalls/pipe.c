/* Pipes and the splice family. */
#include "sentry/fs/pipe/pipe.h"

#include "abi/splice.h"
#include "base/alloc.h"
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fd_pair.h"
#include "sentry/vfs/fdtable.h"

static int make_pipe(struct task *task, guest_addr fds, uint32_t flags)
{
    if (flags & ~(LINUX_O_CLOEXEC | LINUX_O_NONBLOCK | LINUX_O_DIRECT))
        return -EINVAL;
    struct file *ends[2];
    int err = pipe_new(task, flags & ~LINUX_O_CLOEXEC, ends);
    return err < 0 ? err : fd_install_pair(task, ends, flags & LINUX_O_CLOEXEC, fds);
}

SYSCALL(pipe)
{
    return make_pipe(task, arg_addr(args, 0), 0);
}

SYSCALL(pipe2)
{
    return make_pipe(task, arg_addr(args, 0), arg_u32(args, 1));
}

static int read_offset(struct task *task, struct splice_end *end, guest_addr addr)
{
    end->at_offset = addr.raw != 0;
    return end->at_offset ? guest_read(task, &end->offset, addr, sizeof(end->offset)) : 0;
}

static int write_offset(struct task *task, const struct splice_end *end, guest_addr addr)
{
    return end->at_offset ? guest_write(task, addr, &end->offset, sizeof(end->offset)) : 0;
}

SYSCALL(splice)
{
    guest_addr in_offset = arg_addr(args, 1), out_offset = arg_addr(args, 3);
    if (arg_u64(args, 4) == 0)
        return 0;
    if (arg_u32(args, 5) & ~LINUX_SPLICE_F_ALL)
        return -EINVAL;
    AUTO(file) struct file *in_file = fdtable_get(task->fds, arg_i32(args, 0));
    AUTO(file) struct file *out_file = fdtable_get(task->fds, arg_i32(args, 2));
    if (!in_file || !out_file)
        return -EBADF;
    if ((in_offset.raw && file_is_pipe(in_file)) || (out_offset.raw && file_is_pipe(out_file)))
        return -ESPIPE;

    struct splice_end in = {.file = in_file}, out = {.file = out_file};
    if (read_offset(task, &out, out_offset) < 0 || read_offset(task, &in, in_offset) < 0)
        return -EFAULT;
    int64_t count = pipe_splice(task, &in, &out, arg_u64(args, 4), arg_u32(args, 5));
    if (count > 0 &&
        (write_offset(task, &out, out_offset) < 0 || write_offset(task, &in, in_offset) < 0))
        return -EFAULT;
    return count;
}

SYSCALL(tee)
{
    if (arg_u32(args, 3) & ~LINUX_SPLICE_F_ALL)
        return -EINVAL;
    if (arg_u64(args, 2) == 0)
        return 0;
    AUTO(file) struct file *in = fdtable_get(task->fds, arg_i32(args, 0));
    AUTO(file) struct file *out = fdtable_get(task->fds, arg_i32(args, 1));
    return in && out ? pipe_tee(task, in, out, arg_u64(args, 2), arg_u32(args, 3)) : -EBADF;
}

SYSCALL(vmsplice)
{
    if (arg_u32(args, 3) & ~LINUX_SPLICE_F_ALL)
        return -EINVAL;
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    AUTO(mem) struct guest_iovec *storage = NULL;
    struct guest_io memory;
    int err = guest_io_vector(task, arg_addr(args, 1), arg_u64(args, 2), &memory, &storage);
    return err < 0 ? err : pipe_vmsplice(task, file, &memory, arg_u32(args, 3));
}
