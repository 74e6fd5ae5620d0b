/* The ends of pipes and FIFOs. An inode has a pipe for as long as some file has it open. */
#include "sentry/fs/pipe/pipe.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "sentry/fs/pipe/buffer.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"

#define PIPE_DEFAULT_BYTES (64 * KIB)
/* What a new pipe gets once the soft limit on pages is reached. */
#define PIPE_REDUCED_BYTES (2 * PAGE_BYTES)
#define PIPE_LARGEST_BYTES (2 * GIB)

static int64_t max_size = MIB;
/* These two limit all the pipes of the sandbox together; 0 is no limit. */
static int64_t pages_soft = 16384, pages_hard;
static int64_t pages_granted;

SYSCTL(pipe_max_size, .path = "fs/pipe-max-size", .values = &max_size, .count = 1,
       .min = PAGE_BYTES, .max = PIPE_LARGEST_BYTES);
SYSCTL(pipe_pages_soft, .path = "fs/pipe-user-pages-soft", .values = &pages_soft, .count = 1,
       .max = INT64_MAX);
SYSCTL(pipe_pages_hard, .path = "fs/pipe-user-pages-hard", .values = &pages_hard, .count = 1,
       .max = INT64_MAX);

struct pipe_file {
    struct file file;
    /* A FIFO's reader that found no writer sees no hangup until one has come and gone. */
    bool awaits_writer;
    unsigned writer_opens;
};

static bool exceeds(const struct task *task, int64_t limit, size_t more_bytes)
{
    return limit && pages_granted + (int64_t)(more_bytes / PAGE_BYTES) > limit &&
           !cred_capable(task->cred, LINUX_CAP_SYS_RESOURCE);
}

static bool above_max_size(const struct task *task, size_t size)
{
    return size > (size_t)max_size && !cred_capable(task->cred, LINUX_CAP_SYS_RESOURCE);
}

static void resize(struct pipe *pipe, size_t size)
{
    pages_granted += (int64_t)(size / PAGE_BYTES) - (int64_t)(pipe->size / PAGE_BYTES);
    pipe->size = size;
}

static int64_t set_size(const struct task *task, struct pipe *pipe, uint32_t wanted)
{
    if (wanted > PIPE_LARGEST_BYTES)
        return -EINVAL;
    size_t size = PAGE_BYTES;
    while (size < wanted)
        size *= 2;
    if (size > pipe->size &&
        (above_max_size(task, size) || exceeds(task, pages_soft, size - pipe->size) ||
         exceeds(task, pages_hard, size - pipe->size)))
        return -EPERM;
    pipe_catch_up(pipe);
    if (size < pipe->size - pipe_room(pipe))
        return -EBUSY;
    resize(pipe, size);
    waitq_wake_all(&pipe->write_queue, LINUX_POLL_WRITABLE);
    return (int64_t)size;
}

static int64_t pipe_file_read(struct task *task, struct file *file, struct file_io *io)
{
    return pipe_read(task, file->inode->fifo, io->data, io->nonblock);
}

static int64_t pipe_file_write(struct task *task, struct file *file, struct file_io *io)
{
    return pipe_write(task, file->inode->fifo, io->data, io->nonblock,
                      file->flags & LINUX_O_DIRECT);
}

static uint32_t pipe_file_poll(struct file *file, struct poll_table *table)
{
    const struct pipe_file *end = container_of(file, struct pipe_file, file);
    struct pipe *pipe = file->inode->fifo;
    uint32_t events = 0;
    pipe_recall(pipe);
    pipe->is_room_watched |= file_writable(file);
    if (file_readable(file)) {
        poll_watch(table, &pipe->read_queue);
        if (pipe->ring.length && !pipe->lent)
            events |= LINUX_POLL_READABLE;
        if (!pipe->writers && !(end->awaits_writer && end->writer_opens == pipe->writer_opens))
            events |= LINUX_POLLHUP;
    }
    if (file_writable(file)) {
        poll_watch(table, &pipe->write_queue);
        if (pipe_room(pipe) >= PAGE_BYTES)
            events |= LINUX_POLL_WRITABLE;
        if (!pipe->readers)
            events |= LINUX_POLLERR;
    }
    return events;
}

static int64_t pipe_file_ioctl(struct task *task, struct file *file, uint32_t request,
                               guest_addr argument)
{
    if (request != LINUX_FIONREAD)
        return -ENOTTY;
    pipe_catch_up(file->inode->fifo);
    int32_t length = (int32_t)file->inode->fifo->ring.length;
    return guest_write(task, argument, &length, sizeof(length));
}

static int64_t pipe_file_fcntl(struct task *task, struct file *file, int command, uint64_t argument)
{
    if (command == LINUX_F_SETPIPE_SZ)
        return set_size(task, file->inode->fifo, (uint32_t)argument);
    return command == LINUX_F_GETPIPE_SZ ? (int64_t)file->inode->fifo->size : -EINVAL;
}

static void pipe_file_release(struct file *file)
{
    struct pipe *pipe = file->inode->fifo;
    if (file_readable(file) && --pipe->readers == 0)
        waitq_wake_all(&pipe->write_queue, LINUX_POLL_WRITABLE | LINUX_POLLERR);
    if (file_writable(file) && --pipe->writers == 0)
        waitq_wake_all(&pipe->read_queue, LINUX_POLL_READABLE | LINUX_POLLHUP);
    if (!pipe->readers && !pipe->writers) {
        timer_cancel(&pipe->borrower.timer);
        pipe_consume(pipe, pipe->ring.length);
        ring_clear(&pipe->ring);
        resize(pipe, 0);
        mem_free(TAKE(file->inode->fifo));
    }
    mem_free(container_of(file, struct pipe_file, file));
}

static const struct file_ops pipe_file_ops = {
    .read = pipe_file_read,
    .write = pipe_file_write,
    .lend = pipe_lend,
    .take_back = pipe_take_back,
    .poll = pipe_file_poll,
    .ioctl = pipe_file_ioctl,
    .fcntl = pipe_file_fcntl,
    .release = pipe_file_release,
};

bool file_is_pipe(const struct file *file)
{
    return file->ops == &pipe_file_ops;
}

static struct pipe *pipe_state_new(const struct task *task)
{
    size_t size = PIPE_DEFAULT_BYTES;
    while (above_max_size(task, size))
        size /= 2;
    if (exceeds(task, pages_soft, size))
        size = MIN(size, PIPE_REDUCED_BYTES);
    struct pipe *pipe = exceeds(task, pages_hard, size) ? NULL : MEM_NEW(struct pipe);
    if (!pipe)
        return NULL;
    resize(pipe, size);
    list_init(&pipe->packets);
    waitq_init(&pipe->read_queue);
    waitq_init(&pipe->write_queue);
    return pipe;
}

/* A new reader, writer or both. NULL without memory. */
static struct file *open_end(const struct task *task, struct inode *inode, uint32_t flags)
{
    AUTO(mem) struct pipe_file *end = MEM_NEW(struct pipe_file);
    if (end && !inode->fifo)
        inode->fifo = pipe_state_new(task);
    if (!end || !inode->fifo)
        return NULL;

    struct pipe *pipe = inode->fifo;
    pipe_recall(pipe);
    file_init(&end->file, &pipe_file_ops, inode, flags);
    if (file_readable(&end->file)) {
        pipe->reader_opens++;
        if (pipe->readers++ == 0)
            waitq_wake_all(&pipe->write_queue, LINUX_POLLMSG);
    }
    if (file_writable(&end->file)) {
        pipe->writer_opens++;
        if (pipe->writers++ == 0)
            waitq_wake_all(&pipe->read_queue, LINUX_POLLMSG);
    }
    end->awaits_writer = !pipe->anonymous && !pipe->writers;
    end->writer_opens = pipe->writer_opens;
    return &TAKE(end)->file;
}

/* The peer may have closed its end again by the time that the opener runs, hence the counter. Its
 * arrival is announced as POLLMSG, which pollers of a pipe never see. */
static int wait_for_peer(struct task *task, struct waitq *queue, const unsigned *opens)
{
    for (unsigned before = *opens; *opens == before;) {
        int err = waitq_wait(queue, task, LINUX_POLLMSG);
        if (err < 0)
            return err;
    }
    return 0;
}

int fifo_open(struct task *task, struct inode *inode, uint32_t flags, struct file **out)
{
    uint32_t access = flags & LINUX_O_ACCMODE;
    bool nonblock = flags & LINUX_O_NONBLOCK;
    if (access == LINUX_O_ACCMODE || (flags & LINUX_O_DIRECT))
        return -EINVAL;
    if (access == LINUX_O_WRONLY && nonblock &&
        !(inode->fifo && (inode->fifo->readers || inode->fifo->anonymous)))
        return -ENXIO;
    AUTO(file) struct file *file = open_end(task, inode, flags);
    if (!file)
        return -ENOMEM;

    struct pipe *pipe = inode->fifo;
    int err = 0;
    if (!pipe->anonymous && !nonblock && !pipe->writers)
        err = wait_for_peer(task, &pipe->read_queue, &pipe->writer_opens);
    else if (!pipe->anonymous && !pipe->readers)
        err = wait_for_peer(task, &pipe->write_queue, &pipe->reader_opens);
    if (err == 0)
        *out = TAKE(file);
    return err;
}

int pipe_new(struct task *task, uint32_t flags, struct file *ends[2])
{
    AUTO(inode) struct inode *inode = inode_new_pseudo(task, LINUX_S_IFIFO | 0600);
    if (!inode)
        return -ENFILE;
    AUTO(file) struct file *writer = open_end(task, inode, LINUX_O_WRONLY | flags);
    AUTO(file) struct file *reader = open_end(task, inode, flags & LINUX_O_NONBLOCK);
    if (!writer || !reader)
        return -ENFILE;
    inode->fifo->anonymous = true;

    char name[32];
    (void)snprintf(name, sizeof(name), "pipe:[%" PRIu64 "]", inode->attr.ino);
    if (file_set_pseudo_path(reader, name) < 0 || file_set_pseudo_path(writer, name) < 0)
        return -ENOMEM;
    ends[0] = TAKE(reader);
    ends[1] = TAKE(writer);
    return 0;
}
