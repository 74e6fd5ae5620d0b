/* The console: a pty whose master is relayed to two host pipes. The supervisor copies between those
 * and the user's terminal, which the sentry never holds. All of the relay runs in callbacks. */
#include "sentry/fs/pty/pty.h"

static struct {
    struct tty *tty; /* NULL if there is none, or once it is closed */
    struct watch input, output;
    struct waiter waiter; /* on the master's queue */
    bool awaits_room;     /* the input is not watched until the pty takes more */
    struct fiber *drainer;
} console;

static void close_pipe(struct watch *watch)
{
    if (watch->fd < 0)
        return;
    watch_cancel(watch);
    host_close(fd_take(&watch->fd));
}

static void wake_drainer(void)
{
    if (console.drainer)
        fiber_wake(console.drainer);
}

static void console_close(void)
{
    waitq_remove(&console.waiter);
    close_pipe(&console.input);
    close_pipe(&console.output);
    pty_close_master(TAKE(console.tty));
    wake_drainer();
}

/* Writes until the pty is empty or the pipe is full. A broken pipe is left to its watch, since this
 * can run in the middle of a change to the pty. */
static void send_output(void)
{
    while (tty_output_bytes(console.tty)) {
        const uint8_t *bytes;
        size_t length = tty_peek_output(console.tty, &bytes);
        int64_t count = host_call(SYS_write, console.output.fd, bytes, length);
        if (count < 0 && watch_arm(&console.output, LINUX_POLLOUT) == 0)
            return;
        tty_consume_output(console.tty, count < 0 ? length : (size_t)count);
    }
    wake_drainer();
}

static void output_ready(UNUSED struct watch *watch, uint32_t events)
{
    if (events & (LINUX_POLLERR | LINUX_POLLHUP))
        console_close();
    else
        send_output();
}

static void input_ready(struct watch *watch, UNUSED uint32_t events)
{
    uint8_t bytes[PAGE_BYTES];
    size_t room = tty_queue_room(&console.tty->typed);
    console.awaits_room = room == 0;
    if (console.awaits_room)
        return;
    int64_t count = host_call(SYS_read, watch->fd, bytes, MIN(room, sizeof(bytes)));
    bool ended = count <= 0 && count != -EAGAIN && count != -EINTR;

    struct guest_io src = guest_io_buffer(bytes, (size_t)MAX(count, 0));
    while (guest_io_left(&src) && tty_type(console.tty, &src) > 0)
        continue;
    if (ended || watch_arm(watch, LINUX_POLLIN) < 0)
        console_close();
}

static void master_changed(UNUSED struct waiter *waiter, uint32_t events)
{
    if (events & LINUX_POLLIN)
        send_output();
    if (events & LINUX_POLLOUT && console.awaits_room)
        console.awaits_room = watch_arm(&console.input, LINUX_POLLIN) < 0;
}

int console_start(struct task *task, const struct console_config *config, struct file **out)
{
    console.input = (struct watch){.fd = config->input_fd, .ready = input_ready};
    console.output = (struct watch){.fd = config->output_fd, .ready = output_ready};
    int err = pty_new(task, &console.tty);
    if (err < 0) {
        close_pipe(&console.input);
        close_pipe(&console.output);
        return err;
    }
    struct tty *tty = console.tty;
    tty->locked = false;
    tty->size = config->size;
    if (config->termios)
        tty_apply_settings(tty, &(struct linux_termios2){.base = *config->termios});
    console.waiter = (struct waiter){.events = WAIT_ALL_EVENTS, .wake = master_changed};
    waitq_add(&tty->master_queue, &console.waiter);

    tty_adopt(task->process, tty);
    err = pty_open_peer(task, tty, LINUX_O_RDWR, out);
    if (err == 0 && console.input.fd >= 0) {
        err = watch_arm(&console.input, LINUX_POLLIN);
        if (err < 0)
            file_put(TAKE(*out));
    }
    if (err < 0)
        console_close();
    return err;
}

void console_resize(const struct linux_winsize *size)
{
    if (console.tty)
        tty_resize(console.tty, size);
}

void console_drain(void)
{
    console.drainer = fiber_current();
    while (console.tty && tty_output_bytes(console.tty))
        fiber_park();
    console.drainer = NULL;
}
