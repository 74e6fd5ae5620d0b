/* Event counters. Every change wakes the queue, even if the file was ready already, because
 * edge-triggered watchers count on that. Only eventfd_signal takes `count` to UINT64_MAX. */
#include "sentry/ipc/eventfd.h"

#include <inttypes.h>

#include "base/alloc.h"

struct eventfd {
    struct file file;
    struct waitq queue;
    uint64_t count;
    bool semaphore;
};

static struct eventfd *eventfd_of(struct file *file)
{
    return container_of(file, struct eventfd, file);
}

static int64_t eventfd_file_read(struct task *task, struct file *file, struct file_io *io)
{
    struct eventfd *event = eventfd_of(file);
    if (guest_io_left(io->data) < sizeof(uint64_t))
        return -EINVAL;
    while (event->count == 0) {
        int err = io->nonblock ? -EAGAIN : waitq_wait(&event->queue, task, LINUX_POLLIN);
        if (err < 0)
            return err;
    }
    uint64_t taken = event->semaphore ? 1 : event->count;
    event->count -= taken;
    waitq_wake_all(&event->queue, LINUX_POLLOUT);
    int err = guest_io_copy_out(io->data, &taken, sizeof(taken));
    return err < 0 ? err : (int64_t)sizeof(taken);
}

static int64_t eventfd_file_write(struct task *task, struct file *file, struct file_io *io)
{
    struct eventfd *event = eventfd_of(file);
    uint64_t added;
    if (guest_io_left(io->data) < sizeof(added))
        return -EINVAL;
    if (guest_io_copy_in(io->data, &added, sizeof(added)) < 0)
        return -EFAULT;
    if (added == UINT64_MAX)
        return -EINVAL;
    while (UINT64_MAX - event->count <= added) {
        int err = io->nonblock ? -EAGAIN : waitq_wait(&event->queue, task, LINUX_POLLOUT);
        if (err < 0)
            return err;
    }
    event->count += added;
    waitq_wake_all(&event->queue, LINUX_POLLIN);
    return sizeof(added);
}

static uint32_t eventfd_file_poll(struct file *file, struct poll_table *table)
{
    struct eventfd *event = eventfd_of(file);
    poll_watch(table, &event->queue);
    return (event->count > 0 ? LINUX_POLLIN : 0) |
           (event->count < UINT64_MAX - 1 ? LINUX_POLLOUT : 0) |
           (event->count == UINT64_MAX ? LINUX_POLLERR : 0);
}

static void eventfd_file_describe(struct file *file, struct buffer *out)
{
    const struct eventfd *event = eventfd_of(file);
    buffer_printf(out, "eventfd-count: %16" PRIx64 "\neventfd-semaphore: %d\n", event->count,
                  event->semaphore);
}

static void eventfd_file_release(struct file *file)
{
    mem_free(eventfd_of(file));
}

static const struct file_ops eventfd_file_ops = {
    .read = eventfd_file_read,
    .write = eventfd_file_write,
    .poll = eventfd_file_poll,
    .seek = file_seek_nowhere,
    .describe = eventfd_file_describe,
    .release = eventfd_file_release,
    .is_stream = true,
};

struct file *eventfd_new(uint32_t count, uint32_t flags)
{
    AUTO(mem) struct eventfd *event = MEM_NEW(struct eventfd);
    if (!event || file_init_anonymous(&event->file, &eventfd_file_ops, "[eventfd]",
                                      LINUX_O_RDWR | (flags & LINUX_O_NONBLOCK)) < 0)
        return NULL;
    waitq_init(&event->queue);
    event->count = count;
    event->semaphore = flags & LINUX_EFD_SEMAPHORE;
    return &TAKE(event)->file;
}

bool file_is_eventfd(const struct file *file)
{
    return file->ops == &eventfd_file_ops;
}

void eventfd_signal(struct file *file)
{
    struct eventfd *event = eventfd_of(file);
    if (event->count < UINT64_MAX)
        event->count++;
    waitq_wake_all(&event->queue, LINUX_POLLIN);
}
