/* A clock timer behind a descriptor. Expirations are counted when they are read. */
#include "sentry/kernel/timerfd.h"

#include <inttypes.h>

#include "base/alloc.h"

struct timerfd {
    struct file file;
    struct clock_timer timer;
    struct waitq queue;
    int clock_id;
    uint32_t set_flags;
};

static struct timerfd *timerfd_of(struct file *file)
{
    return container_of(file, struct timerfd, file);
}

static void timerfd_expired(struct clock_timer *timer)
{
    waitq_wake_all(&container_of(timer, struct timerfd, timer)->queue, LINUX_POLLIN);
}

static int64_t timerfd_read(struct task *task, struct file *file, struct file_io *io)
{
    struct timerfd *timerfd = timerfd_of(file);
    uint64_t count = 0;
    if (guest_io_left(io->data) < sizeof(count))
        return -EINVAL;
    while ((count = clock_timer_collect(&timerfd->timer)) == 0) {
        int err = io->nonblock ? -EAGAIN : waitq_wait(&timerfd->queue, task, LINUX_POLLIN);
        if (err < 0)
            return err;
    }
    int err = guest_io_copy_out(io->data, &count, sizeof(count));
    return err < 0 ? err : (int64_t)sizeof(count);
}

static uint32_t timerfd_poll(struct file *file, struct poll_table *table)
{
    poll_watch(table, &timerfd_of(file)->queue);
    return clock_timer_due(&timerfd_of(file)->timer) ? LINUX_POLLIN : 0;
}

static void timerfd_describe(struct file *file, struct buffer *out)
{
    const struct timerfd *timerfd = timerfd_of(file);
    struct timer_setting setting = clock_timer_get(&timerfd->timer);
    struct linux_timespec value = timespec_from_ns(setting.value_ns);
    struct linux_timespec interval = timespec_from_ns(setting.interval_ns);
    buffer_printf(out,
                  "clockid: %d\nticks: %d\nsettime flags: 0%o\n"
                  "it_value: (%" PRId64 ", %" PRId64 ")\nit_interval: (%" PRId64 ", %" PRId64 ")\n",
                  timerfd->clock_id, clock_timer_due(&timerfd->timer), timerfd->set_flags,
                  value.sec, value.nsec, interval.sec, interval.nsec);
}

static void timerfd_release(struct file *file)
{
    clock_timer_cleanup(&timerfd_of(file)->timer);
    mem_free(timerfd_of(file));
}

static const struct file_ops timerfd_ops = {
    .read = timerfd_read,
    .poll = timerfd_poll,
    .seek = file_seek_nowhere,
    .describe = timerfd_describe,
    .release = timerfd_release,
    .is_stream = true,
};

int timerfd_new(struct clock *clock, int clock_id, uint32_t flags, struct file **out)
{
    AUTO(mem) struct timerfd *timerfd = MEM_NEW(struct timerfd);
    if (!timerfd)
        return -ENOMEM;
    timerfd->clock_id = clock_id;
    waitq_init(&timerfd->queue);
    clock_timer_init(&timerfd->timer, clock, timerfd_expired);
    int err = file_init_anonymous(&timerfd->file, &timerfd_ops, "[timerfd]", LINUX_O_RDWR | flags);
    if (err == 0)
        *out = &TAKE(timerfd)->file;
    return err;
}

bool file_is_timerfd(const struct file *file)
{
    return file->ops == &timerfd_ops;
}

struct timer_setting timerfd_get(struct file *file)
{
    return clock_timer_get(&timerfd_of(file)->timer);
}

void timerfd_set(struct file *file, struct timer_setting setting, uint32_t flags)
{
    timerfd_of(file)->set_flags = flags;
    clock_timer_set(&timerfd_of(file)->timer, setting, flags & LINUX_TFD_TIMER_ABSTIME);
}
