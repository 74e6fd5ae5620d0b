/* The two ends of a pty as open files: opening, blocking and polling. */
#include <stdio.h>

#include "base/alloc.h"
#include "sentry/fs/pty/pty.h"
#include "sentry/vfs/vfs.h"

#define VTIME_UNIT_NS (100 * NS_PER_MS)

static struct tty_file *end_of(struct file *file)
{
    return container_of(file, struct tty_file, file);
}

static int wait_for(struct task *task, struct tty_file *end, const struct file_io *io,
                    uint32_t events, int64_t deadline_ns)
{
    struct waitq *queue = end->is_master ? &end->tty->master_queue : &end->tty->slave_queue;
    return io->nonblock ? -EAGAIN : waitq_wait_until(queue, task, events, deadline_ns);
}

/* Both ends write until all is taken. */
static int64_t tty_write(struct task *task, struct file *file, struct file_io *io)
{
    struct tty_file *end = end_of(file);
    struct tty *tty = end->tty;
    int64_t total = 0, yield_at = TTY_QUEUE_BYTES, result = tty_file_hung_up(end) ? -EIO : 0;
    if (result == 0 && !end->is_master && tty_lflag(tty, LINUX_TOSTOP))
        result = tty_check_foreground(task, tty, LINUX_SIGTTOU);

    while (result >= 0 && guest_io_left(io->data)) {
        if (tty_file_hung_up(end))
            result = -EIO;
        else
            result = end->is_master ? tty_type(tty, io->data) : tty_print(tty, io->data);
        if (result == -EAGAIN)
            result = wait_for(task, end, io, LINUX_POLLOUT, DEADLINE_NEVER);
        else if (result > 0)
            total += result;
        /* A master's bytes can vanish as they come, so a long write may never have to wait. */
        if (total >= yield_at) {
            yield_at = total + TTY_QUEUE_BYTES;
            fiber_yield();
            if (signal_pending(task))
                break;
        }
    }
    return total ? total : result;
}

static int64_t take_output(struct tty *tty, struct guest_io *dst)
{
    int64_t total = 0;
    if (tty->packet_mode) {
        uint8_t news = tty->packet_news;
        tty->packet_news = LINUX_TIOCPKT_DATA;
        total = guest_io_put(dst, &news, 1);
        if (total < 0 || news != LINUX_TIOCPKT_DATA)
            return total;
    }
    while (guest_io_left(dst) && tty_output_bytes(tty)) {
        const uint8_t *bytes;
        size_t length = tty_peek_output(tty, &bytes);
        int64_t count = guest_io_put(dst, bytes, length);
        if (count < 0)
            return total ? total : count;
        tty_consume_output(tty, (size_t)count);
        total += count;
    }
    return total;
}

static bool has_news(const struct tty *tty)
{
    return tty->packet_mode && tty->packet_news;
}

static int64_t master_read(struct task *task, struct file *file, struct file_io *io)
{
    struct tty *tty = end_of(file)->tty;
    if (!guest_io_left(io->data))
        return 0;
    while (!has_news(tty) && !tty_output_bytes(tty)) {
        if (tty->slaves_gone)
            return -EIO;
        int err = wait_for(task, end_of(file), io, LINUX_POLLIN, DEADLINE_NEVER);
        if (err < 0)
            return err;
    }
    return take_output(tty, io->data);
}

/* Reads until it has `wanted` bytes, or `pause_ns` go by after a byte, or the deadline comes. */
static int64_t gather_input(struct task *task, struct tty_file *end, struct file_io *io,
                            int64_t wanted, int64_t pause_ns, int64_t deadline_ns)
{
    int64_t total = 0, result = 0;
    while (result >= 0 && guest_io_left(io->data)) {
        if (tty_file_hung_up(end)) {
            result = end->tty->node ? 0 : -EIO;
            break;
        }
        if (!tty_has_input(end->tty, 1)) {
            result = deadline_ns ? wait_for(task, end, io, LINUX_POLLIN, deadline_ns) : -ETIMEDOUT;
            continue;
        }
        result = tty_take_input(end->tty, io->data);
        total += MAX(result, 0);
        if (total >= wanted)
            break;
        if (pause_ns)
            deadline_ns = deadline_after(pause_ns);
    }
    return total || result == -ETIMEDOUT ? total : result;
}

static int64_t slave_read(struct task *task, struct file *file, struct file_io *io)
{
    struct tty_file *end = end_of(file);
    struct tty *tty = end->tty;
    if (tty_file_hung_up(end))
        return 0;
    int err = tty_check_foreground(task, tty, LINUX_SIGTTIN);
    if (err < 0)
        return err;

    int64_t wanted = tty->settings.base.cc[LINUX_VMIN];
    int64_t time_ns = tty->settings.base.cc[LINUX_VTIME] * VTIME_UNIT_NS;
    if (tty_lflag(tty, LINUX_ICANON))
        return gather_input(task, end, io, 0, 0, DEADLINE_NEVER);
    if (wanted)
        return gather_input(task, end, io, wanted, time_ns, DEADLINE_NEVER);
    return gather_input(task, end, io, 0, 0, time_ns ? deadline_after(time_ns) : 0);
}

static uint32_t master_poll(struct file *file, struct poll_table *table)
{
    struct tty *tty = end_of(file)->tty;
    poll_watch(table, &tty->master_queue);
    return (tty_output_bytes(tty) ? LINUX_POLL_READABLE : 0) |
           (has_news(tty) ? LINUX_POLL_READABLE | LINUX_POLLPRI : 0) |
           (tty_can_type(tty) ? LINUX_POLL_WRITABLE : 0) | (tty->slaves_gone ? LINUX_POLLHUP : 0);
}

static uint32_t slave_poll(struct file *file, struct poll_table *table)
{
    struct tty *tty = end_of(file)->tty;
    poll_watch(table, &tty->slave_queue);
    if (tty_file_hung_up(end_of(file)))
        return LINUX_POLL_READABLE | LINUX_POLL_WRITABLE | LINUX_POLLERR | LINUX_POLLHUP;
    const uint8_t *cc = tty->settings.base.cc;
    size_t wanted = cc[LINUX_VMIN] && !cc[LINUX_VTIME] ? cc[LINUX_VMIN] : 1;
    return (tty_has_input(tty, wanted) ? LINUX_POLL_READABLE : 0) |
           (tty_can_print(tty) ? LINUX_POLL_WRITABLE : 0);
}

static void master_describe(struct file *file, struct buffer *out)
{
    buffer_printf(out, "tty-index:\t%u\n", end_of(file)->tty->index);
}

static void master_release(struct file *file)
{
    pty_close_master(end_of(file)->tty);
    mem_free(end_of(file));
}

static void slave_release(struct file *file)
{
    struct tty *tty = end_of(file)->tty;
    if (--tty->slaves == 0) {
        tty->slaves_gone = true;
        waitq_wake_all(&tty->master_queue, LINUX_POLL_READABLE | LINUX_POLLHUP);
    }
    tty_put(tty);
    mem_free(end_of(file));
}

static const struct file_ops master_ops = {
    .read = master_read,
    .write = tty_write,
    .poll = master_poll,
    .ioctl = tty_ioctl,
    .describe = master_describe,
    .release = master_release,
};

static const struct file_ops slave_ops = {
    .read = slave_read,
    .write = tty_write,
    .poll = slave_poll,
    .ioctl = tty_ioctl,
    .release = slave_release,
};

int ptmx_open(struct task *task, struct inode *node, uint32_t flags, struct file **out)
{
    AUTO(mem) struct tty_file *end = MEM_NEW(struct tty_file);
    int err = end ? pty_new(task, &end->tty) : -ENOMEM;
    if (err < 0)
        return err;
    end->is_master = true;
    file_init(&end->file, &master_ops, node, flags & ~LINUX_O_NOCTTY);
    *out = &TAKE(end)->file;
    return 0;
}

static int open_slave(struct task *task, struct tty *tty, struct inode *node, uint32_t flags,
                      struct file **out)
{
    if (tty->exclusive && !cred_capable(task->cred, LINUX_CAP_SYS_ADMIN))
        return -EBUSY;
    if (tty->locked || !tty->node)
        return -EIO;
    struct tty_file *end = MEM_NEW(struct tty_file);
    if (!end)
        return -ENOMEM;
    file_init(&end->file, &slave_ops, node, flags & ~LINUX_O_NOCTTY);
    end->tty = tty;
    end->hangups = tty->hangups;
    tty->refs++;
    tty->slaves++;
    tty->slaves_gone = false;
    if (!(flags & LINUX_O_NOCTTY) && file_readable(&end->file))
        tty_adopt_on_open(task->process, tty);
    *out = &end->file;
    return 0;
}

int pts_open(struct task *task, struct inode *node, uint32_t flags, struct file **out)
{
    struct tty *tty = pty_of_node(node);
    return tty ? open_slave(task, tty, node, flags, out) : -EIO;
}

int tty_open_own(struct task *task, struct inode *node, uint32_t flags, struct file **out)
{
    struct tty *tty = tty_of(task->process);
    return tty ? open_slave(task, tty, node, flags, out) : -ENXIO;
}

int pty_open_peer(struct task *task, struct tty *tty, uint32_t flags, struct file **out)
{
    char name[32];
    snprintf(name, sizeof(name), "/dev/pts/%u", tty->index);
    AUTO(path) struct path path = {0};
    if (vfs_resolve(task, LINUX_AT_FDCWD, name, 0, &path) < 0 || path_inode(&path) != tty->node)
        return -ENODEV;
    flags &= LINUX_O_ACCMODE | LINUX_O_NOCTTY | LINUX_O_NONBLOCK | LINUX_O_APPEND;
    int err = open_slave(task, tty, tty->node, flags, out);
    if (err == 0)
        (*out)->path = path_get(&path);
    return err;
}
