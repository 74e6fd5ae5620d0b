/* sendfile and copy_file_range: copying between files through a buffer in the sentry. The source
 * is read at an offset, so bytes that the destination does not take are not lost. */
#include "base/alloc.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/file.h"

#define COPY_CHUNK_BYTES (256 * KIB)

struct copy {
    struct file *in, *out;
    int64_t in_offset;
    int64_t out_offset; /* or AT_POSITION */
};

/* A pipe takes what fits, and is waited for only if that is nothing. */
static int64_t write_chunk(struct task *task, const struct copy *copy, void *bytes, size_t length,
                           bool is_first)
{
    struct guest_io src = guest_io_buffer(bytes, length);
    if (inode_type(copy->out->inode) == LINUX_S_IFIFO) {
        int64_t written = vfs_write_with(task, copy->out, &src, AT_POSITION, LINUX_RWF_NOWAIT);
        if (written != -EAGAIN || !is_first)
            return written;
        src = guest_io_buffer(bytes, MIN(length, LINUX_PIPE_BUF));
    }
    return vfs_write_with(task, copy->out, &src, copy->out_offset, 0);
}

/* Advances both offsets. Returns the count, or the error if nothing moved. */
static int64_t run_copy(struct task *task, struct copy *copy, size_t count)
{
    size_t capacity = MIN(count, COPY_CHUNK_BYTES);
    AUTO(mem) char *bytes = mem_alloc(capacity);
    if (!bytes)
        return -ENOMEM;
    size_t done = 0;
    while (done < count) {
        struct guest_io dst = guest_io_buffer(bytes, MIN(count - done, capacity));
        int64_t length = vfs_read_at(task, copy->in, &dst, copy->in_offset);
        int64_t written = length > 0 ? write_chunk(task, copy, bytes, length, done == 0) : length;
        if (written <= 0)
            return done > 0 ? (int64_t)done : written;
        done += written;
        copy->in_offset += written;
        if (copy->out_offset != AT_POSITION)
            copy->out_offset += written;
        if (written < length || signal_pending(task))
            break;
        if ((size_t)length == capacity && done < count)
            fiber_yield();
    }
    return (int64_t)done;
}

/* The offset that the caller named, or else the file's position. */
static int64_t starting_offset(struct task *task, struct file *file, const int64_t *named)
{
    if (!named)
        return vfs_lseek(task, file, 0, LINUX_SEEK_CUR);
    return *named < 0 ? -EINVAL : *named;
}

static void store_offset(struct task *task, struct file *file, int64_t *named, int64_t offset)
{
    if (named)
        *named = offset;
    else
        IGNORE(vfs_lseek(task, file, offset, LINUX_SEEK_SET));
}

int64_t vfs_sendfile(struct task *task, struct file *out, struct file *in, int64_t *in_offset,
                     uint64_t count)
{
    if (!file_readable(in))
        return -EBADF;
    if (in_offset && !file_has_position(in))
        return -ESPIPE;
    if (!file_writable(out))
        return -EBADF;
    bool appends = (out->flags & LINUX_O_APPEND) && inode_type(out->inode) != LINUX_S_IFIFO;
    if (count > INT64_MAX || appends || !file_has_position(in) || inode_is_directory(in->inode))
        return -EINVAL;
    struct copy copy = {in, out, starting_offset(task, in, in_offset), AT_POSITION};
    if (copy.in_offset < 0)
        return copy.in_offset;
    int64_t result = run_copy(task, &copy, MIN(count, LINUX_MAX_RW_COUNT));
    if (result > 0)
        store_offset(task, in, in_offset, copy.in_offset);
    return result;
}

static int check_copyable(const struct file *in, const struct file *out)
{
    if (inode_is_directory(in->inode) || inode_is_directory(out->inode))
        return -EISDIR;
    if (!inode_is_regular(in->inode) || !inode_is_regular(out->inode))
        return -EINVAL;
    if (!file_readable(in) || !file_writable(out) || (out->flags & LINUX_O_APPEND))
        return -EBADF;
    return in->inode->fs == out->inode->fs ? 0 : -EXDEV;
}

int64_t vfs_copy_file_range(struct task *task, struct file *in, int64_t *in_offset,
                            struct file *out, int64_t *out_offset, uint64_t count)
{
    int err = check_copyable(in, out);
    if (err == 0)
        err = inode_refresh(task, in->inode);
    if (err < 0)
        return err;
    struct copy copy = {in, out, starting_offset(task, in, in_offset),
                        starting_offset(task, out, out_offset)};
    if (copy.in_offset < 0 || copy.out_offset < 0)
        return -EINVAL;
    if (count > UINT64_MAX - (uint64_t)MAX(copy.in_offset, copy.out_offset))
        return -EOVERFLOW;
    if (copy.out_offset == INT64_MAX)
        return -EFBIG;
    count = MIN(count, (uint64_t)MAX(in->inode->attr.size - copy.in_offset, 0));
    uint64_t distance = MAX(copy.in_offset, copy.out_offset) - MIN(copy.in_offset, copy.out_offset);
    if (in->inode == out->inode && distance < count)
        return -EINVAL;
    int64_t result = run_copy(task, &copy, MIN(count, LINUX_MAX_RW_COUNT));
    if (result > 0) {
        store_offset(task, in, in_offset, copy.in_offset);
        store_offset(task, out, out_offset, copy.out_offset);
    }
    return result;
}
