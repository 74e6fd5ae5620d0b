/* The read and write families, lseek, and copying between files. */
#include "base/alloc.h"
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"

enum direction {
    READING,
    WRITING,
};

/* The errors that win over those of the buffers. */
static int check_file(const struct file *file, enum direction direction, int64_t offset)
{
    if (!file)
        return -EBADF;
    if (offset != AT_POSITION && !file_has_position(file))
        return -ESPIPE;
    return (direction == READING ? file_readable(file) : file_writable(file)) ? 0 : -EBADF;
}

static int64_t move_range(struct task *task, const struct syscall_args *args,
                          enum direction direction, int64_t offset)
{
    /* Our own reference: another thread may close the descriptor while we block. */
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    int err = check_file(file, direction, offset);
    if (err < 0)
        return err;
    if (!guest_range_valid(arg_addr(args, 1), arg_u64(args, 2)))
        return -EFAULT;
    struct guest_io io = guest_io_range(task, arg_addr(args, 1), arg_u64(args, 2));
    if (direction == READING) {
        int64_t count = vfs_read_with(task, file, &io, offset, 0);
        if (!file->ops->lend)
            loan_offer_position(task, file, arg_i32(args, 0), false);
        else if (count > 0)
            loan_offer_stream(task, file, arg_i32(args, 0), (size_t)count);
        return count;
    }
    gathering_note_write(task, file, arg_i32(args, 0), arg_u64(args, 2));
    return vfs_write_with(task, file, &io, offset, 0);
}

static int64_t move_vector(struct task *task, const struct syscall_args *args,
                           enum direction direction, int64_t offset, uint32_t flags)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    AUTO(mem) struct guest_iovec *storage = NULL;
    struct guest_io io = {0};
    int err = check_file(file, direction, offset);
    if (err == 0)
        err = guest_io_vector(task, arg_addr(args, 1), arg_u32(args, 2), &io, &storage);
    if (err < 0 || guest_io_left(&io) == 0)
        return err;
    return direction == READING ? vfs_read_with(task, file, &io, offset, flags)
                                : vfs_write_with(task, file, &io, offset, flags);
}

SYSCALL(read)
{
    return move_range(task, args, READING, AT_POSITION);
}

SYSCALL(write)
{
    return move_range(task, args, WRITING, AT_POSITION);
}

SYSCALL(pread64)
{
    int64_t offset = arg_i64(args, 3);
    return offset < 0 ? -EINVAL : move_range(task, args, READING, offset);
}

SYSCALL(pwrite64)
{
    int64_t offset = arg_i64(args, 3);
    return offset < 0 ? -EINVAL : move_range(task, args, WRITING, offset);
}

SYSCALL(readv)
{
    return move_vector(task, args, READING, AT_POSITION, 0);
}

SYSCALL(writev)
{
    return move_vector(task, args, WRITING, AT_POSITION, 0);
}

SYSCALL(preadv)
{
    int64_t offset = arg_i64(args, 3);
    return offset < 0 ? -EINVAL : move_vector(task, args, READING, offset, 0);
}

SYSCALL(pwritev)
{
    int64_t offset = arg_i64(args, 3);
    return offset < 0 ? -EINVAL : move_vector(task, args, WRITING, offset, 0);
}

SYSCALL(preadv2)
{
    int64_t offset = arg_i64(args, 3);
    uint32_t flags = arg_u32(args, 5);
    return offset < AT_POSITION ? -EINVAL : move_vector(task, args, READING, offset, flags);
}

SYSCALL(pwritev2)
{
    int64_t offset = arg_i64(args, 3);
    uint32_t flags = arg_u32(args, 5);
    return offset < AT_POSITION ? -EINVAL : move_vector(task, args, WRITING, offset, flags);
}

SYSCALL(lseek)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    int64_t position = vfs_lseek(task, file, arg_i64(args, 1), arg_i32(args, 2));
    loan_offer_position(task, file, arg_i32(args, 0), true);
    return position;
}

/* An offset that the caller may pass by address, to be read and then updated. */
struct offset_argument {
    guest_addr addr;
    int64_t value;
};

static int offset_read(struct task *task, struct offset_argument *offset)
{
    return offset->addr.raw ? guest_read(task, &offset->value, offset->addr, sizeof(int64_t)) : 0;
}

static int offset_write(struct task *task, const struct offset_argument *offset)
{
    return offset->addr.raw ? guest_write(task, offset->addr, &offset->value, sizeof(int64_t)) : 0;
}

static int64_t *offset_if_given(struct offset_argument *offset)
{
    return offset->addr.raw ? &offset->value : NULL;
}

SYSCALL(sendfile)
{
    struct offset_argument offset = {.addr = arg_addr(args, 2)};
    if (offset_read(task, &offset) < 0)
        return -EFAULT;
    AUTO(file) struct file *out = fdtable_get(task->fds, arg_i32(args, 0));
    AUTO(file) struct file *in = fdtable_get(task->fds, arg_i32(args, 1));
    if (!in || !out)
        return -EBADF;
    int64_t result = vfs_sendfile(task, out, in, offset_if_given(&offset), arg_u64(args, 3));
    return offset_write(task, &offset) < 0 ? -EFAULT : result;
}

SYSCALL(copy_file_range)
{
    AUTO(file) struct file *in = fdtable_get(task->fds, arg_i32(args, 0));
    AUTO(file) struct file *out = fdtable_get(task->fds, arg_i32(args, 2));
    if (!in || !out)
        return -EBADF;
    struct offset_argument from = {.addr = arg_addr(args, 1)};
    struct offset_argument to = {.addr = arg_addr(args, 3)};
    if (offset_read(task, &from) < 0 || offset_read(task, &to) < 0)
        return -EFAULT;
    if (arg_u32(args, 5) != 0)
        return -EINVAL;
    int64_t result = vfs_copy_file_range(task, in, offset_if_given(&from), out,
                                         offset_if_given(&to), arg_u64(args, 4));
    if (result > 0 && (offset_write(task, &from) < 0 || offset_write(task, &to) < 0))
        return -EFAULT;
    return result;
}
