/* Consoles: ptys whose master is relayed to two host pipes. Our caller copies between those and the
 * user's terminal, which the sentry never holds. All of the relay runs in callbacks. */
#include "base/alloc.h"
#include "sentry/fs/pty/pty.h"

struct console {
    struct tty *tty; /* NULL once it is closed */
    struct watch input, output;
    struct waiter waiter; /* on the master's queue */
    bool awaits_room;     /* the input is not watched until the pty takes more */
    struct fiber *drainer;
    bool is_disowned;
    int late_output;
    struct timer disposal;
};

static void close_pipe(struct watch *watch)
{
    if (watch->fd < 0)
        return;
    watch_cancel(watch);
    host_close(fd_take(&watch->fd));
}

static void wake_drainer(const struct console *console)
{
    if (console->drainer)
        fiber_wake(console->drainer);
}

static void console_close(struct console *console)
{
    close_pipe(&console->input);
    close_pipe(&console->output);
    if (console->tty) {
        waitq_remove(&console->waiter);
        pty_close_master(TAKE(console->tty));
    }
    wake_drainer(console);
}

/* Writes until the pty is empty or the pipe is full. A broken pipe is left to its watch, since this
 * can run in the middle of a change to the pty. Late output that does not fit is dropped. */
static void send_output(struct console *console)
{
    int fd = console->is_disowned ? console->late_output : console->output.fd;
    while (tty_output_bytes(console->tty)) {
        const uint8_t *bytes;
        size_t length = tty_peek_output(console->tty, &bytes);
        int64_t count = host_call(SYS_write, fd, bytes, length);
        if (count < 0 && !console->is_disowned && watch_arm(&console->output, LINUX_POLLOUT) == 0)
            break;
        tty_consume_output(console->tty, count < 0 ? length : (size_t)count);
    }
    wake_drainer(console);
}

static void output_ready(struct watch *watch, uint32_t events)
{
    struct console *console = container_of(watch, struct console, output);
    if (events & (LINUX_POLLERR | LINUX_POLLHUP))
        console_close(console);
    else
        send_output(console);
}

static void input_ready(struct watch *watch, UNUSED uint32_t events)
{
    struct console *console = container_of(watch, struct console, input);
    uint8_t bytes[PAGE_BYTES];
    size_t room = tty_queue_room(&console->tty->typed);
    console->awaits_room = room == 0;
    if (console->awaits_room)
        return;
    int64_t count = host_call(SYS_read, watch->fd, bytes, MIN(room, sizeof(bytes)));
    bool ended = count <= 0 && count != -EAGAIN && count != -EINTR;

    struct guest_io src = guest_io_buffer(bytes, (size_t)MAX(count, 0));
    while (guest_io_left(&src) && tty_type(console->tty, &src) > 0)
        continue;
    if (ended || watch_arm(watch, LINUX_POLLIN) < 0)
        console_close(console);
}

static void master_changed(struct waiter *waiter, uint32_t events)
{
    struct console *console = container_of(waiter, struct console, waiter);
    if (events & LINUX_POLLIN)
        send_output(console);
    if (events & LINUX_POLLOUT && console->awaits_room)
        console->awaits_room = watch_arm(&console->input, LINUX_POLLIN) < 0;
    if (console->is_disowned && !console->tty->slaves)
        timer_arm(&console->disposal, 0); /* Not in the middle of a change to the pty. */
}

static void dispose(struct timer *timer)
{
    struct console *console = container_of(timer, struct console, disposal);
    console_close(console);
    mem_free(console);
}

int console_start(struct task *task, const struct console_config *config, struct console **out,
                  struct file **slave)
{
    struct console *console = *out = MEM_NEW(struct console);
    if (!console) {
        host_close(config->input_fd);
        host_close(config->output_fd);
        return -ENOMEM;
    }
    console->input = (struct watch){.fd = config->input_fd, .ready = input_ready};
    console->output = (struct watch){.fd = config->output_fd, .ready = output_ready};
    console->disposal.fire = dispose;
    struct tty *tty = NULL;
    int err = pty_new(task, &tty);
    if (err < 0)
        return err;
    console->tty = tty;
    tty->locked = false;
    tty->size = config->size;
    if (config->termios)
        tty_apply_settings(tty, &(struct linux_termios2){.base = *config->termios});
    console->waiter = (struct waiter){.events = WAIT_ALL_EVENTS, .wake = master_changed};
    waitq_add(&tty->master_queue, &console->waiter);

    tty_adopt(task->process, tty);
    err = pty_open_peer(task, tty, LINUX_O_RDWR, slave);
    return err == 0 && console->input.fd >= 0 ? watch_arm(&console->input, LINUX_POLLIN) : err;
}

void console_resize(struct console *console, const struct linux_winsize *size)
{
    if (console->tty)
        tty_resize(console->tty, size);
}

void console_drain(struct console *console, const bool *gives_up)
{
    size_t end = console->tty ? console->tty->output.head : 0;
    console->drainer = fiber_current();
    while (console->tty && tty_output_bytes(console->tty) && console->tty->output.tail < end &&
           !*gives_up)
        fiber_park();
    console->drainer = NULL;
}

void console_disown(struct console *console, int late_output)
{
    close_pipe(&console->input);
    close_pipe(&console->output);
    console->awaits_room = false;
    console->is_disowned = true;
    console->late_output = late_output;
    if (console->tty) {
        tty_abandon(console->tty);
        tty_start(console->tty);
        send_output(console);
    }
    if (!console->tty || !console->tty->slaves)
        timer_arm(&console->disposal, 0);
}
