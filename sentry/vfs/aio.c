/* A context is a file mapped into its guest, and its id is the address, as on Linux; so it lives as
 * long as the address space does. The page stays zero, which tells libaio not to look for a ring.
 */
#include "sentry/vfs/aio.h"

#include "base/alloc.h"
#include "sentry/ipc/eventfd.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/fdtable.h"

/* As on Linux, a context holds twice the events that were asked for, and at least this many. */
#define EVENTS_MIN 128
#define EVENTS_MAX (1 << 23)

struct aio_context {
    struct file file;
    const struct mm *mm; /* an identity: a fork inherits the mapping but not the context */
    struct waitq completions;
    int64_t charged; /* 0 once destroyed */
    size_t capacity, first, count, running;
    struct linux_io_event events[];
};

static int64_t events_in_use, max_events = 65536;
SYSCTL(aio_nr, .path = "fs/aio-nr", .values = &events_in_use, .count = 1);
SYSCTL(aio_max_nr, .path = "fs/aio-max-nr", .values = &max_events, .count = 1, .max = INT64_MAX);

static struct aio_context *context_of(struct file *file)
{
    return container_of(file, struct aio_context, file);
}

static int context_map(UNUSED struct task *task, UNUSED struct file *file,
                       struct file_mapping *mapping)
{
    mapping->host = NULL;
    return 0;
}

static void context_end(struct aio_context *context)
{
    events_in_use -= context->charged;
    context->charged = 0;
    waitq_wake_all(&context->completions, LINUX_POLLIN);
}

static void context_release(struct file *file)
{
    context_end(context_of(file));
    mem_free(context_of(file));
}

static const struct file_ops context_ops = {.map = context_map, .release = context_release};

/* A reference to the context's file, or NULL. */
static struct file *find_context(struct task *task, guest_addr id)
{
    struct mm_region region;
    if (!mm_region_from(task->mm, id.raw, &region) || region.start != id.raw || !region.file ||
        region.file->ops != &context_ops)
        return NULL;
    const struct aio_context *context = context_of(region.file);
    return context->mm == task->mm && context->charged > 0 ? file_get(region.file) : NULL;
}

int64_t aio_setup(struct task *task, uint32_t events)
{
    size_t capacity = MAX(2 * (size_t)events, EVENTS_MIN);
    if (events == 0 || capacity > EVENTS_MAX)
        return -EINVAL;
    if (events > max_events - events_in_use)
        return -EAGAIN;
    AUTO(mem)
    struct aio_context *context =
        mem_zalloc(sizeof(*context) + capacity * sizeof(context->events[0]));
    if (!context)
        return -ENOMEM;
    int err = file_init_anonymous(&context->file, &context_ops, "[aio]", LINUX_O_RDWR);
    if (err < 0)
        return err;
    context->mm = task->mm;
    context->capacity = capacity;
    context->charged = events;
    events_in_use += events;
    waitq_init(&context->completions);
    AUTO(file) struct file *file = &TAKE(context)->file;
    return mm_map(task, guest_at(0), PAGE_BYTES, LINUX_PROT_READ | LINUX_PROT_WRITE,
                  LINUX_MAP_PRIVATE, file, 0);
}

int aio_destroy(struct task *task, guest_addr id)
{
    AUTO(file) struct file *file = find_context(task, id);
    if (!file)
        return -EINVAL;
    context_end(context_of(file));
    return mm_unmap(task, id, PAGE_BYTES);
}

/* Fails if the request is malformed. What the transfer itself gives goes to `*result`. */
static int transfer(struct task *task, struct file *file, const struct linux_iocb *request,
                    int64_t *result)
{
    uint16_t opcode = request->opcode;
    bool writes = opcode == LINUX_IOCB_CMD_PWRITE || opcode == LINUX_IOCB_CMD_PWRITEV;
    if (!(writes ? file_writable(file) : file_readable(file)))
        return -EBADF;
    if (!(writes ? file->ops->write : file->ops->read))
        return -EINVAL;

    guest_addr buffer = guest_at(request->buffer);
    struct guest_io data = guest_io_range(task, buffer, request->length);
    AUTO(mem) struct guest_iovec *vector = NULL;
    int err = 0;
    if (opcode == LINUX_IOCB_CMD_PREADV || opcode == LINUX_IOCB_CMD_PWRITEV)
        err = guest_io_vector(task, buffer, request->length, &data, &vector);
    else if (!guest_range_valid(buffer, guest_io_left(&data)))
        err = -EFAULT;
    if (err < 0)
        return err;
    if (request->offset < 0)
        return -EINVAL;

    int64_t offset = file_has_position(file) ? request->offset : AT_POSITION;
    *result =
        (writes ? vfs_write_with : vfs_read_with)(task, file, &data, offset, request->rw_flags);
    if (*result <= -ERESTARTSYS)
        *result = -EINTR;
    return 0;
}

static int perform(struct task *task, struct file *file, const struct linux_iocb *request,
                   int64_t *result)
{
    switch (request->opcode) {
    case LINUX_IOCB_CMD_PREAD:
    case LINUX_IOCB_CMD_PWRITE:
    case LINUX_IOCB_CMD_PREADV:
    case LINUX_IOCB_CMD_PWRITEV:
        return transfer(task, file, request, result);
    case LINUX_IOCB_CMD_FSYNC:
    case LINUX_IOCB_CMD_FDSYNC:
        if (request->buffer || request->offset || request->length || request->rw_flags ||
            !file->ops->sync)
            return -EINVAL;
        *result = vfs_fsync(task, file, request->opcode == LINUX_IOCB_CMD_FDSYNC);
        return 0;
    default:
        return -EINVAL;
    }
}

static int submit_one(struct task *task, struct aio_context *context, guest_addr addr)
{
    struct linux_iocb request;
    if (guest_read(task, &request, addr, sizeof(request)) < 0)
        return -EFAULT;
    if (request.reserved != 0 || request.length > INT64_MAX)
        return -EINVAL;
    if (context->count + context->running >= context->capacity)
        return -EAGAIN;
    bool signals = request.flags & LINUX_IOCB_FLAG_RESFD;
    AUTO(file) struct file *file = fdtable_get(task->fds, request.fd);
    AUTO(file) struct file *eventfd = signals ? fdtable_get(task->fds, request.result_fd) : NULL;
    if (!file || (signals && !eventfd))
        return -EBADF;
    if (eventfd && !file_is_eventfd(eventfd))
        return -EINVAL;

    struct linux_io_event event = {.data = request.data, .iocb = addr.raw};
    context->running++;
    int err = perform(task, file, &request, &event.result);
    context->running--;
    if (err < 0)
        return err;
    guest_flush(task); /* Another thread may collect the event before this call returns. */
    context->events[(context->first + context->count++) % context->capacity] = event;
    waitq_wake_all(&context->completions, LINUX_POLLIN);
    if (eventfd)
        eventfd_signal(eventfd);
    return 0;
}

int64_t aio_submit(struct task *task, guest_addr id, int64_t count, guest_addr requests)
{
    AUTO(file) struct file *file = find_context(task, id);
    if (count < 0 || !file)
        return -EINVAL;
    count = MIN(count, (int64_t)context_of(file)->capacity);
    for (int64_t done = 0; done < count; done++) {
        guest_addr request = {0};
        int err = guest_read(task, &request, guest_plus(requests, done * sizeof(request)),
                             sizeof(request));
        if (err == 0)
            err = submit_one(task, context_of(file), request);
        if (err < 0)
            return done > 0 ? done : err;
    }
    return count;
}

static int take_event(struct task *task, struct aio_context *context, guest_addr addr)
{
    int err = guest_write(task, addr, &context->events[context->first], sizeof(context->events[0]));
    if (err == 0) {
        context->first = (context->first + 1) % context->capacity;
        context->count--;
    }
    return err;
}

int64_t aio_collect(struct task *task, guest_addr id, int64_t least, int64_t most,
                    guest_addr events, int64_t deadline_ns)
{
    AUTO(file) struct file *file = find_context(task, id);
    if (!file || least < 0 || least > most)
        return -EINVAL;
    struct aio_context *context = context_of(file);
    int64_t done = 0;
    int err = 0;
    while (err == 0 && done < most && (context->count > 0 || done < least)) {
        if (context->count > 0) {
            err = take_event(task, context, guest_plus(events, done * sizeof(context->events[0])));
            done += err == 0;
        } else if (context->charged == 0) {
            err = -EINVAL;
        } else {
            err = waitq_wait_until(&context->completions, task, LINUX_POLLIN, deadline_ns);
        }
    }
    if (done > 0 || err == -ETIMEDOUT)
        return done;
    return err == -ERESTARTSYS ? -EINTR : err;
}
