/* From the slave to the master: output processing, flow control and packet mode's reports. */
#include "sentry/fs/pty/pty.h"

/* Writes leave this much of the queue free, for echoes and for the growth of their last byte. */
#define ECHO_RESERVE_BYTES 2048
/* What counts as sent already, and so survives a flush. */
#define DELIVERED_BYTES 4095

static void put(struct tty *tty, uint8_t c)
{
    if (tty_queue_room(&tty->output))
        tty->output.bytes[tty->output.head++ % TTY_QUEUE_BYTES] = c;
}

static void emit_newline(struct tty *tty)
{
    if (tty_oflag(tty, LINUX_ONLCR | LINUX_ONLRET))
        tty->column = 0;
    tty->line_column = tty->column;
    if (tty_oflag(tty, LINUX_ONLCR))
        put(tty, '\r');
    put(tty, '\n');
}

static void emit_return(struct tty *tty)
{
    if (tty_oflag(tty, LINUX_ONOCR) && tty->column == 0)
        return;
    bool as_newline = tty_oflag(tty, LINUX_OCRNL);
    if (!as_newline || tty_oflag(tty, LINUX_ONLRET))
        tty->column = tty->line_column = 0;
    put(tty, as_newline ? '\n' : '\r');
}

static void emit_tab(struct tty *tty)
{
    unsigned width = TAB_COLUMNS - tty->column % TAB_COLUMNS;
    tty->column += width;
    if ((tty->settings.base.oflag & LINUX_TABDLY) != LINUX_XTABS) {
        put(tty, '\t');
        return;
    }
    while (width--)
        put(tty, ' ');
}

void tty_emit(struct tty *tty, uint8_t c)
{
    if (!tty_oflag(tty, LINUX_OPOST)) {
        put(tty, c);
    } else if (c == '\n') {
        emit_newline(tty);
    } else if (c == '\r') {
        emit_return(tty);
    } else if (c == '\t') {
        emit_tab(tty);
    } else {
        if (c == '\b' && tty->column)
            tty->column--;
        else if (!tty_is_control(c) && !tty_is_continuation(tty, c))
            tty->column++;
        put(tty, tty_oflag(tty, LINUX_OLCUC) && c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
    }
}

bool tty_can_print(const struct tty *tty)
{
    return !tty->stopped && tty_queue_room(&tty->output) > ECHO_RESERVE_BYTES;
}

int64_t tty_print(struct tty *tty, struct guest_io *src)
{
    if (!tty_can_print(tty))
        return -EAGAIN;
    UNZEROED uint8_t bytes[PAGE_BYTES];
    struct guest_io ahead = *src;
    int64_t length = guest_io_get(&ahead, bytes, sizeof(bytes));
    if (length < 0)
        return length;

    int64_t taken = 0;
    while (taken < length && tty_can_print(tty))
        tty_emit(tty, bytes[taken++]);
    guest_io_skip(src, (size_t)taken);
    waitq_wake_all(&tty->master_queue, LINUX_POLL_READABLE);
    return taken;
}

size_t tty_output_bytes(const struct tty *tty)
{
    return (tty->stopped ? tty->stopped_at : tty->output.head) - tty->output.tail;
}

size_t tty_peek_output(const struct tty *tty, const uint8_t **bytes)
{
    size_t start = tty->output.tail % TTY_QUEUE_BYTES;
    *bytes = tty->output.bytes + start;
    return MIN(tty_output_bytes(tty), TTY_QUEUE_BYTES - start);
}

void tty_consume_output(struct tty *tty, size_t count)
{
    tty->output.tail += count;
    waitq_wake_all(&tty->slave_queue, LINUX_POLL_WRITABLE);
}

void tty_flush_output(struct tty *tty)
{
    tty->output.head = tty->output.tail + MIN(tty_output_bytes(tty), DELIVERED_BYTES);
    tty->stopped_at = tty->output.head;
    tty_packet_report(tty, LINUX_TIOCPKT_FLUSHWRITE, 0);
    waitq_wake_all(&tty->slave_queue, LINUX_POLL_WRITABLE);
}

void tty_stop(struct tty *tty)
{
    if (tty->stopped)
        return;
    tty->stopped = true;
    tty->stopped_at = tty->output.head;
    tty_packet_report(tty, LINUX_TIOCPKT_STOP, LINUX_TIOCPKT_START);
}

void tty_start(struct tty *tty)
{
    if (!tty->stopped || tty->stopped_by_call)
        return;
    tty->stopped = false;
    tty_packet_report(tty, LINUX_TIOCPKT_START, LINUX_TIOCPKT_STOP);
    waitq_wake_all(&tty->slave_queue, LINUX_POLL_WRITABLE);
    if (tty_output_bytes(tty))
        waitq_wake_all(&tty->master_queue, LINUX_POLL_READABLE);
}

void tty_packet_report(struct tty *tty, uint8_t news, uint8_t outdated)
{
    if (!tty->packet_mode)
        return;
    tty->packet_news = (tty->packet_news & ~outdated) | news;
    waitq_wake_all(&tty->master_queue, LINUX_POLL_READABLE | LINUX_POLLPRI);
}
