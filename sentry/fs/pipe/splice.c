/* splice, tee and vmsplice. Bytes are copied: no page is ever shared with a file or a guest. */
#include "abi/splice.h"
#include "base/alloc.h"
#include "sentry/fs/pipe/buffer.h"
#include "sentry/fs/pipe/pipe.h"

/* The most that one call moves. */
#define SPLICE_CHUNK_BYTES MIB

static bool is_nonblocking(const struct file *file, uint32_t flags)
{
    return (flags & LINUX_SPLICE_F_NONBLOCK) || (file->flags & LINUX_O_NONBLOCK);
}

/* A copy of the pipe's first bytes, or NULL without memory. */
static char *copy_front(const struct pipe *pipe, size_t length)
{
    char *bytes = mem_alloc(length);
    if (bytes) {
        struct guest_io io = guest_io_buffer(bytes, length);
        IGNORE(ring_peek(&pipe->ring, 0, &io, length));
    }
    return bytes;
}

static int64_t between_pipes(struct task *task, struct file *in, struct file *out, size_t length,
                             uint32_t flags, bool consume)
{
    struct pipe *from = in->inode->fifo, *to = out->inode->fifo;
    bool nonblock = is_nonblocking(in, flags) || is_nonblocking(out, flags);
    if (from == to)
        return -EINVAL;
    do {
        int ready = pipe_wait_for_data(task, from, nonblock);
        if (ready < 0)
            return ready;
        int err = pipe_wait_for_room(task, to, ready ? PAGE_BYTES : 0, nonblock);
        if (err < 0 || !ready)
            return err;
    } while (from->ring.length == 0 || from->lent);

    length = MIN(length, MIN(from->ring.length, pipe_room(to)));
    AUTO(mem) char *bytes = copy_front(from, length);
    if (!bytes)
        return -ENOMEM;
    struct guest_io io = guest_io_buffer(bytes, length);
    int64_t count = pipe_fill(to, &io, length);
    if (count > 0 && consume)
        pipe_consume(from, count);
    return count;
}

static int64_t from_pipe(struct task *task, struct file *in, struct splice_end *out, size_t length,
                         uint32_t flags)
{
    struct pipe *pipe = in->inode->fifo;
    int ready = pipe_wait_for_data(task, pipe, is_nonblocking(in, flags));
    if (ready <= 0)
        return ready;
    length = MIN(length, pipe->ring.length);
    AUTO(mem) char *bytes = copy_front(pipe, length);
    if (!bytes)
        return -ENOMEM;

    struct guest_io io = guest_io_buffer(bytes, length);
    pipe->lent = true;
    int64_t count = out->at_offset ? vfs_write_at(task, out->file, &io, out->offset)
                                   : vfs_write(task, out->file, &io);
    pipe->lent = false;
    if (count > 0) {
        pipe_consume(pipe, count);
        out->offset += count;
    }
    if (pipe->ring.length || !pipe->writers)
        waitq_wake_all(&pipe->read_queue, LINUX_POLL_READABLE);
    return count;
}

static int64_t into_pipe(struct task *task, struct splice_end *in, struct file *out, size_t length,
                         uint32_t flags)
{
    struct pipe *pipe = out->inode->fifo;
    int err = pipe_wait_for_room(task, pipe, PAGE_BYTES, is_nonblocking(out, flags));
    if (err < 0)
        return err;
    length = MIN(length, pipe_room(pipe));
    AUTO(mem) char *bytes = mem_alloc(length);
    if (!bytes)
        return -ENOMEM;

    struct guest_io io = guest_io_buffer(bytes, length);
    int64_t count = in->at_offset ? vfs_read_at(task, in->file, &io, in->offset)
                                  : vfs_read(task, in->file, &io);
    if (count <= 0)
        return count;
    in->offset += count;
    /* If another writer took the room meanwhile, the pipe is overfull for a while. */
    io = guest_io_buffer(bytes, count);
    return pipe_fill(pipe, &io, count);
}

/* Directories and anonymous files, such as an eventfd, hold no bytes to splice. */
static bool can_splice(const struct splice_end *end)
{
    uint32_t type = inode_type(end->file->inode);
    if (type == LINUX_S_IFDIR || (type != LINUX_S_IFCHR && end->file->ops->is_stream) || type == 0)
        return false;
    return !end->at_offset || (end->file->ops->seek && end->offset >= 0);
}

int64_t pipe_splice(struct task *task, struct splice_end *in, struct splice_end *out, size_t length,
                    uint32_t flags)
{
    if (!file_readable(in->file) || !file_writable(out->file))
        return -EBADF;
    if (length > INT64_MAX)
        return -EINVAL;
    length = MIN(length, SPLICE_CHUNK_BYTES);
    if (file_is_pipe(in->file) && file_is_pipe(out->file))
        return between_pipes(task, in->file, out->file, length, flags, true);
    if (file_is_pipe(in->file) && can_splice(out) && !(out->file->flags & LINUX_O_APPEND))
        return from_pipe(task, in->file, out, length, flags);
    if (file_is_pipe(out->file) && can_splice(in))
        return into_pipe(task, in, out->file, length, flags);
    return -EINVAL;
}

int64_t pipe_tee(struct task *task, struct file *in, struct file *out, size_t length,
                 uint32_t flags)
{
    if (!file_readable(in) || !file_writable(out))
        return -EBADF;
    if (!file_is_pipe(in) || !file_is_pipe(out))
        return -EINVAL;
    return between_pipes(task, in, out, MIN(length, SPLICE_CHUNK_BYTES), flags, false);
}

int64_t pipe_vmsplice(struct task *task, struct file *file, struct guest_io *memory, uint32_t flags)
{
    if (guest_io_left(memory) == 0)
        return 0;
    if (!file_is_pipe(file))
        return -EBADF;
    struct pipe *pipe = file->inode->fifo;
    bool nonblock = flags & LINUX_SPLICE_F_NONBLOCK;
    if (!file_writable(file))
        return pipe_read(task, pipe, memory, nonblock);
    int err = pipe_wait_for_room(task, pipe, PAGE_BYTES, nonblock);
    return err < 0 ? err : pipe_fill(pipe, memory, MIN(guest_io_left(memory), pipe_room(pipe)));
}
