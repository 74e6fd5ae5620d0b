/* From the master to the slave: the line discipline's signals, editing and echo.
 *
 * `input` holds finished lines in [input_tail, line_start) and the line being edited in
 * [line_start, input_head). Without ICANON there are no lines, and all of it can be read. */
#include "sentry/fs/pty/pty.h"

#define ENDS_LINE 0x100
#define END_OF_FILE ENDS_LINE /* ends a line, and has no byte of its own */

static uint16_t cell_at(const struct tty *tty, size_t position)
{
    return tty->input[position % TTY_INPUT_CELLS];
}

static bool reads_lines(const struct tty *tty)
{
    return tty_lflag(tty, LINUX_ICANON) && !tty_lflag(tty, LINUX_EXTPROC);
}

/* A setting of 0 turns its key off. */
static bool is_key(const struct tty *tty, uint8_t c, int key)
{
    return c && c == tty->settings.base.cc[key];
}

static bool is_extended_key(const struct tty *tty, uint8_t c, int key)
{
    return tty_lflag(tty, LINUX_IEXTEN) && is_key(tty, c, key);
}

static void store(struct tty *tty, uint16_t cell)
{
    /* The last cell is kept for the end of a line that is too long. */
    if (!(cell & ENDS_LINE) && tty->input_head - tty->input_tail >= TTY_INPUT_CELLS - 1)
        return;
    tty->input[tty->input_head++ % TTY_INPUT_CELLS] = cell;
    if (cell & ENDS_LINE)
        tty->line_start = tty->input_head;
}

/* The columns that the echo of anything but a tab takes. */
static unsigned echo_width(const struct tty *tty, uint8_t c)
{
    if (tty_is_control(c))
        return tty_lflag(tty, LINUX_ECHOCTL) ? 2 : 0;
    return tty_is_continuation(tty, c) ? 0 : 1;
}

static void echo(struct tty *tty, uint8_t c)
{
    if (c != '\t' && echo_width(tty, c) == 2) {
        tty_emit(tty, '^');
        c ^= 0x40;
    }
    tty_emit(tty, c);
}

static void finish_erasing(struct tty *tty)
{
    if (tty->erasing)
        tty_emit(tty, '/');
    tty->erasing = false;
}

static void echo_typed(struct tty *tty, uint8_t c)
{
    if (!tty_lflag(tty, LINUX_ECHO))
        return;
    finish_erasing(tty);
    if (tty->input_head == tty->line_start)
        tty->line_column = tty->column;
    echo(tty, c);
}

/* The column at which the echo of the line so far ends. */
static unsigned line_end_column(const struct tty *tty)
{
    unsigned column = tty->line_column;
    for (size_t at = tty->line_start; at != tty->input_head; at++) {
        uint8_t c = (uint8_t)cell_at(tty, at);
        column += c == '\t' ? TAB_COLUMNS - column % TAB_COLUMNS : echo_width(tty, c);
    }
    return column;
}

/* Takes the character in [input_head, end) off the screen. */
static void echo_erasure(struct tty *tty, size_t end, uint8_t key)
{
    uint8_t c = (uint8_t)cell_at(tty, tty->input_head);
    if (tty_lflag(tty, LINUX_ECHOPRT)) {
        if (!tty->erasing)
            tty_emit(tty, '\\');
        tty->erasing = true;
        for (size_t at = tty->input_head; at != end; at++)
            echo(tty, (uint8_t)cell_at(tty, at));
    } else if (is_key(tty, key, LINUX_VERASE) && !tty_lflag(tty, LINUX_ECHOE)) {
        echo(tty, key);
    } else if (c == '\t') {
        for (unsigned n = TAB_COLUMNS - line_end_column(tty) % TAB_COLUMNS; n; n--)
            tty_emit(tty, '\b');
    } else {
        for (unsigned n = echo_width(tty, c); n; n--) {
            tty_emit(tty, '\b');
            tty_emit(tty, ' ');
            tty_emit(tty, '\b');
        }
    }
}

/* False if the line has no whole character. */
static bool erase_character(struct tty *tty, uint8_t key)
{
    size_t end = tty->input_head, start = end;
    do {
        if (start == tty->line_start)
            return false;
    } while (tty_is_continuation(tty, (uint8_t)cell_at(tty, --start)));

    tty->input_head = start;
    if (tty_lflag(tty, LINUX_ECHO)) {
        echo_erasure(tty, end, key);
        if (start == tty->line_start)
            finish_erasing(tty);
    }
    return true;
}

static bool line_ends_in_word(const struct tty *tty)
{
    uint8_t c = (uint8_t)cell_at(tty, tty->input_head - 1);
    return c == '_' || c >= 0x80 || (c >= '0' && c <= '9') ||
           ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static void erase_word(struct tty *tty, uint8_t key)
{
    while (!line_ends_in_word(tty) && erase_character(tty, key))
        continue;
    while (line_ends_in_word(tty) && erase_character(tty, key))
        continue;
}

static void erase_line(struct tty *tty, uint8_t key)
{
    const uint32_t on_screen = LINUX_ECHO | LINUX_ECHOE | LINUX_ECHOK | LINUX_ECHOKE;
    if ((tty->settings.base.lflag & on_screen) == on_screen) {
        while (erase_character(tty, key))
            continue;
    } else if (tty->input_head != tty->line_start) {
        echo_typed(tty, key);
        if (tty_lflag(tty, LINUX_ECHO) && tty_lflag(tty, LINUX_ECHOK))
            tty_emit(tty, '\n');
        tty->input_head = tty->line_start;
    }
}

static void begin_quote(struct tty *tty)
{
    tty->quote_next = true;
    if (!tty_lflag(tty, LINUX_ECHO))
        return;
    finish_erasing(tty);
    if (tty_lflag(tty, LINUX_ECHOCTL)) {
        tty_emit(tty, '^');
        tty_emit(tty, '\b');
    }
}

static void reprint_line(struct tty *tty, uint8_t key)
{
    echo_typed(tty, key);
    tty_emit(tty, '\n');
    for (size_t at = tty->line_start; at != tty->input_head; at++)
        echo(tty, (uint8_t)cell_at(tty, at));
}

/* Whether `c` edits or ends the line. */
static bool handle_editing_key(struct tty *tty, uint8_t c)
{
    if (is_key(tty, c, LINUX_VERASE)) {
        erase_character(tty, c);
    } else if (is_extended_key(tty, c, LINUX_VWERASE)) {
        erase_word(tty, c);
    } else if (is_key(tty, c, LINUX_VKILL)) {
        erase_line(tty, c);
    } else if (is_extended_key(tty, c, LINUX_VLNEXT)) {
        begin_quote(tty);
    } else if (is_extended_key(tty, c, LINUX_VREPRINT) && tty_lflag(tty, LINUX_ECHO)) {
        reprint_line(tty, c);
    } else if (c == '\n') {
        if (tty_lflag(tty, LINUX_ECHO | LINUX_ECHONL))
            tty_emit(tty, c);
        store(tty, c | ENDS_LINE);
    } else if (is_key(tty, c, LINUX_VEOF)) {
        store(tty, END_OF_FILE);
    } else if (is_key(tty, c, LINUX_VEOL) || is_extended_key(tty, c, LINUX_VEOL2)) {
        echo_typed(tty, c);
        store(tty, c | ENDS_LINE);
    } else {
        return false;
    }
    return true;
}

static bool handle_flow_key(struct tty *tty, uint8_t c)
{
    if (!tty_iflag(tty, LINUX_IXON))
        return false;
    if (is_key(tty, c, LINUX_VSTART))
        tty_start(tty);
    else if (is_key(tty, c, LINUX_VSTOP))
        tty_stop(tty);
    else
        return false;
    return true;
}

static void discard_input(struct tty *tty)
{
    tty->input_tail = tty->line_start = tty->input_head;
    tty->erasing = tty->quote_next = false;
    tty_packet_report(tty, LINUX_TIOCPKT_FLUSHREAD, 0);
}

static bool handle_signal_key(struct tty *tty, uint8_t c)
{
    int signal = is_key(tty, c, LINUX_VINTR)   ? LINUX_SIGINT
                 : is_key(tty, c, LINUX_VQUIT) ? LINUX_SIGQUIT
                 : is_key(tty, c, LINUX_VSUSP) ? LINUX_SIGTSTP
                                               : 0;
    if (!signal || !tty_lflag(tty, LINUX_ISIG))
        return false;
    tty_signal_foreground(tty, signal);
    if (!tty_lflag(tty, LINUX_NOFLSH)) {
        tty_flush_output(tty);
        discard_input(tty);
    }
    if (tty_iflag(tty, LINUX_IXON))
        tty_start(tty);
    if (tty_lflag(tty, LINUX_ECHO))
        echo(tty, c);
    return true;
}

static void receive_text(struct tty *tty, uint8_t c)
{
    echo_typed(tty, c);
    if (c == 0xff && tty_iflag(tty, LINUX_PARMRK))
        store(tty, c);
    store(tty, c);
}

static void receive(struct tty *tty, uint8_t c)
{
    if (tty_iflag(tty, LINUX_ISTRIP))
        c &= 0x7f;
    if (tty_iflag(tty, LINUX_IUCLC) && tty_lflag(tty, LINUX_IEXTEN) && c >= 'A' && c <= 'Z')
        c |= 0x20;
    if (tty_lflag(tty, LINUX_EXTPROC)) {
        store(tty, c);
        return;
    }
    if (tty->quote_next) {
        tty->quote_next = false;
        receive_text(tty, c);
        return;
    }
    if (handle_flow_key(tty, c) || handle_signal_key(tty, c))
        return;
    if (tty_iflag(tty, LINUX_IXON) && tty_iflag(tty, LINUX_IXANY))
        tty_start(tty);
    if (c == '\r' && tty_iflag(tty, LINUX_IGNCR))
        return;

    bool was_return = c == '\r' && tty_iflag(tty, LINUX_ICRNL);
    if (was_return)
        c = '\n';
    else if (c == '\n' && tty_iflag(tty, LINUX_INLCR))
        c = '\r';
    if (reads_lines(tty) && handle_editing_key(tty, c))
        return;
    if (was_return && tty_lflag(tty, LINUX_ECHO)) {
        tty_emit(tty, c);
        store(tty, c);
    } else {
        receive_text(tty, c);
    }
}

static bool can_receive(const struct tty *tty)
{
    /* With no finished line to read, nothing but more input can make room. */
    return tty->input_head - tty->input_tail < TTY_INPUT_CELLS - 1 ||
           (reads_lines(tty) && tty->line_start == tty->input_tail);
}

void tty_process_input(struct tty *tty)
{
    struct tty_queue *typed = &tty->typed;
    if (typed->tail == typed->head || !can_receive(tty))
        return;
    do
        receive(tty, typed->bytes[typed->tail++ % TTY_QUEUE_BYTES]);
    while (typed->tail != typed->head && can_receive(tty));

    if (tty_has_input(tty, 1))
        waitq_wake_all(&tty->slave_queue, LINUX_POLL_READABLE);
    waitq_wake_all(&tty->master_queue,
                   LINUX_POLL_WRITABLE | (tty_output_bytes(tty) ? LINUX_POLL_READABLE : 0));
}

bool tty_can_type(const struct tty *tty)
{
    return !tty->master_stopped && tty_queue_room(&tty->typed);
}

int64_t tty_type(struct tty *tty, struct guest_io *src)
{
    struct tty_queue *typed = &tty->typed;
    size_t start = typed->head % TTY_QUEUE_BYTES;
    size_t room = MIN(tty_queue_room(typed), TTY_QUEUE_BYTES - start);
    int64_t count = tty_can_type(tty) ? guest_io_get(src, typed->bytes + start, room) : -EAGAIN;
    if (count <= 0)
        return count;
    typed->head += (size_t)count;
    tty_process_input(tty);
    return count;
}

static size_t readable_end(const struct tty *tty)
{
    return reads_lines(tty) ? tty->line_start : tty->input_head;
}

bool tty_has_input(const struct tty *tty, size_t wanted)
{
    return readable_end(tty) - tty->input_tail >= (reads_lines(tty) ? 1 : wanted);
}

size_t tty_input_bytes(const struct tty *tty)
{
    size_t count = 0;
    for (size_t at = tty->input_tail; at != readable_end(tty); at++)
        count += cell_at(tty, at) != END_OF_FILE;
    return count;
}

int64_t tty_take_input(struct tty *tty, struct guest_io *dst)
{
    uint8_t bytes[TTY_INPUT_CELLS];
    size_t count = 0, at = tty->input_tail;
    for (bool ended = false; !ended && at != readable_end(tty); at++) {
        uint16_t cell = cell_at(tty, at);
        if (cell != END_OF_FILE) {
            if (count == guest_io_left(dst))
                break;
            bytes[count++] = (uint8_t)cell;
        }
        ended = cell & ENDS_LINE;
    }
    tty->input_tail = at;
    /* The far end edits the lines, and sends the end of the file as a line of its own. */
    if (tty_lflag(tty, LINUX_EXTPROC) && tty_lflag(tty, LINUX_ICANON) && count == 1 &&
        at == tty->input_head && is_key(tty, bytes[0], LINUX_VEOF))
        count = 0;

    int err = guest_io_copy_out(dst, bytes, count);
    tty_process_input(tty);
    return err < 0 ? err : (int64_t)count;
}

void tty_flush_input(struct tty *tty)
{
    discard_input(tty);
    tty->typed.tail = tty->typed.head;
    waitq_wake_all(&tty->master_queue, LINUX_POLL_WRITABLE);
}

void tty_input_mode_changed(struct tty *tty)
{
    for (size_t at = tty->input_tail; at != tty->input_head; at++)
        tty->input[at % TTY_INPUT_CELLS] &= ~ENDS_LINE;
    /* What was typed ahead becomes one finished line. */
    if (reads_lines(tty) && tty->input_head != tty->input_tail)
        tty->input[(tty->input_head - 1) % TTY_INPUT_CELLS] |= ENDS_LINE;
    tty->line_start = tty->input_head;
    tty->erasing = tty->quote_next = false;
}
