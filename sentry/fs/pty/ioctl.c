/* Terminal requests, but for those about settings and about jobs. */
#include <string.h>

#include "sentry/fs/pty/pty.h"
#include "sentry/vfs/fdtable.h"

void tty_resize(struct tty *tty, const struct linux_winsize *size)
{
    if (memcmp(size, &tty->size, sizeof(*size)) == 0)
        return;
    tty->size = *size;
    tty_signal_foreground(tty, LINUX_SIGWINCH);
}

static int set_size(struct task *task, struct tty *tty, guest_addr src)
{
    struct linux_winsize size;
    int err = guest_read(task, &size, src, sizeof(size));
    if (err == 0)
        tty_resize(tty, &size);
    return err;
}

static int set_switch(struct task *task, bool *on, guest_addr src)
{
    int32_t value;
    int err = guest_read(task, &value, src, sizeof(value));
    if (err == 0)
        *on = value;
    return err;
}

static int flush(struct tty_file *end, uint64_t which)
{
    struct tty *tty = end->tty;
    if (which > LINUX_TCIOFLUSH)
        return -EINVAL;
    if (which != LINUX_TCOFLUSH) {
        if (end->is_master)
            tty_consume_output(tty, tty_output_bytes(tty));
        else
            tty_flush_input(tty);
    }
    if (which != LINUX_TCIFLUSH) {
        if (end->is_master)
            tty->typed.tail = tty->typed.head;
        else
            tty_flush_output(tty);
    }
    return 0;
}

static void send_flow_key(struct tty_file *end, int key)
{
    struct tty *tty = end->tty;
    uint8_t c = tty->settings.base.cc[key];
    struct guest_io src = guest_io_buffer(&c, 1);
    if (c && end->is_master)
        tty_type(tty, &src);
    else if (c)
        tty_print(tty, &src);
}

static int control_flow(struct tty_file *end, uint64_t action)
{
    struct tty *tty = end->tty;
    if (action > LINUX_TCION)
        return -EINVAL;
    if (action == LINUX_TCIOFF || action == LINUX_TCION) {
        send_flow_key(end, action == LINUX_TCION ? LINUX_VSTART : LINUX_VSTOP);
    } else if (end->is_master) {
        tty->master_stopped = action == LINUX_TCOOFF;
        waitq_wake_all(&tty->master_queue, LINUX_POLL_WRITABLE);
    } else if (action == LINUX_TCOOFF) {
        tty->stopped_by_call = true;
        tty_stop(tty);
    } else if (tty->stopped_by_call) {
        tty->stopped_by_call = false;
        tty_start(tty);
    }
    return 0;
}

/* The requests that a background job may not make. */
static int change_line(struct task *task, struct tty_file *end, uint32_t request,
                       guest_addr argument)
{
    int err = end->is_master ? 0 : tty_check_foreground(task, end->tty, LINUX_SIGTTOU);
    if (err < 0)
        return err;
    bool other_discipline = false;
    switch (request) {
    case LINUX_TCFLSH:
        return flush(end, argument.raw);
    case LINUX_TCXONC:
        return control_flow(end, argument.raw);
    case LINUX_TIOCSETD:
        err = set_switch(task, &other_discipline, argument);
        return other_discipline ? -EINVAL : err;
    default:
        return 0; /* A pty has no break to send, and no output to wait for. */
    }
}

static int install_peer(struct task *task, struct tty *tty, uint32_t flags)
{
    AUTO(file) struct file *peer = NULL;
    int err = pty_open_peer(task, tty, flags, &peer);
    return err < 0 ? err : fd_install(task, peer, flags & LINUX_O_CLOEXEC);
}

static int master_ioctl(struct task *task, struct tty *tty, uint32_t request, guest_addr argument)
{
    switch (request) {
    case LINUX_TIOCGPTN:
        return tty_put_int(task, argument, (int32_t)tty->index);
    case LINUX_TIOCGPTLCK:
        return tty_put_int(task, argument, tty->locked);
    case LINUX_TIOCSPTLCK:
        return set_switch(task, &tty->locked, argument);
    case LINUX_TIOCGPKT:
        return tty_put_int(task, argument, tty->packet_mode);
    case LINUX_TIOCPKT:
        if (!tty->packet_mode)
            tty->packet_news = 0;
        return set_switch(task, &tty->packet_mode, argument);
    case LINUX_TIOCSIG:
        if (argument.raw != LINUX_SIGINT && argument.raw != LINUX_SIGQUIT &&
            argument.raw != LINUX_SIGTSTP)
            return -EINVAL;
        tty_signal_foreground(tty, (int)argument.raw);
        return 0;
    default:
        return -ENOTTY;
    }
}

int64_t tty_ioctl(struct task *task, struct file *file, uint32_t request, guest_addr argument)
{
    struct tty_file *end = container_of(file, struct tty_file, file);
    struct tty *tty = end->tty;
    if (tty_file_hung_up(end))
        return request == LINUX_TIOCSPGRP ? -ENOTTY : -EIO;

    switch (request) {
    case LINUX_TIOCGWINSZ:
        return guest_write(task, argument, &tty->size, sizeof(tty->size));
    case LINUX_TIOCSWINSZ:
        return set_size(task, tty, argument);
    case LINUX_FIONREAD:
        return tty_put_int(
            task, argument,
            (int32_t)(end->is_master ? tty_output_bytes(tty) : tty_input_bytes(tty)));
    case LINUX_TIOCOUTQ: /* Output counts as sent at once. */
    case LINUX_TIOCGETD: /* N_TTY is number 0. */
        return tty_put_int(task, argument, 0);
    case LINUX_TIOCGDEV:
        return tty_put_int(task, argument, (int32_t)LINUX_MKDEV(PTS_MAJOR, tty->index));
    case LINUX_TIOCEXCL:
    case LINUX_TIOCNXCL:
        tty->exclusive = request == LINUX_TIOCEXCL;
        return 0;
    case LINUX_TIOCGEXCL:
        return tty_put_int(task, argument, tty->exclusive);
    case LINUX_TCFLSH:
    case LINUX_TCXONC:
    case LINUX_TIOCSETD:
    case LINUX_TCSBRK:
    case LINUX_TCSBRKP:
    case LINUX_TIOCSBRK:
    case LINUX_TIOCCBRK:
        return change_line(task, end, request, argument);
    case LINUX_TIOCVHANGUP:
        if (!cred_capable(task->cred, LINUX_CAP_SYS_ADMIN))
            return -EPERM;
        tty_hang_up(tty);
        return 0;
    case LINUX_TIOCGPTPEER:
        return end->is_master ? install_peer(task, tty, (uint32_t)argument.raw) : -EIO;
    case LINUX_TIOCSTI:
        return -EIO; /* As Linux without CONFIG_LEGACY_TIOCSTI. */
    default:
        break;
    }
    int result = tty_settings_ioctl(task, tty, request, argument);
    if (result == -ENOTTY)
        result = tty_jobs_ioctl(task, end, request, argument);
    if (result == -ENOTTY && end->is_master)
        result = master_ioctl(task, tty, request, argument);
    return result;
}
