/* A terminal's termios, and the three layouts in which guests get and set it. */
#include <string.h>

#include "sentry/fs/pty/pty.h"

#define CONTROL(letter) ((letter)&0x1f)

enum layout {
    TERMIO,
    TERMIOS,
    TERMIOS2
};

void tty_reset_settings(struct tty *tty)
{
    static const struct linux_termios2 defaults = {
        .base.iflag = LINUX_ICRNL | LINUX_IXON,
        .base.oflag = LINUX_OPOST | LINUX_ONLCR,
        .base.cflag = LINUX_B38400 | LINUX_CS8 | LINUX_CREAD,
        .base.lflag = LINUX_ISIG | LINUX_ICANON | LINUX_ECHO | LINUX_ECHOE | LINUX_ECHOK |
                      LINUX_ECHOCTL | LINUX_ECHOKE | LINUX_IEXTEN,
        .base.cc =
            {
                [LINUX_VINTR] = CONTROL('C'),
                [LINUX_VQUIT] = CONTROL('\\'),
                [LINUX_VERASE] = 0x7f,
                [LINUX_VKILL] = CONTROL('U'),
                [LINUX_VEOF] = CONTROL('D'),
                [LINUX_VMIN] = 1,
                [LINUX_VSTART] = CONTROL('Q'),
                [LINUX_VSTOP] = CONTROL('S'),
                [LINUX_VSUSP] = CONTROL('Z'),
                [LINUX_VREPRINT] = CONTROL('R'),
                [LINUX_VDISCARD] = CONTROL('O'),
                [LINUX_VWERASE] = CONTROL('W'),
                [LINUX_VLNEXT] = CONTROL('V'),
            },
        .input_speed = 38400,
        .output_speed = 38400,
    };
    tty->settings = defaults;
}

/* The bits per second that a CBAUD code stands for. */
static uint32_t speed_of(uint32_t code, uint32_t other)
{
    static const uint32_t speeds[2][16] = {
        {0, 50, 75, 110, 134, 150, 200, 300, 600, 1200, 1800, 2400, 4800, 9600, 19200, 38400},
        {0, 57600, 115200, 230400, 460800, 500000, 576000, 921600, 1000000, 1152000, 1500000,
         2000000, 2500000, 3000000, 3500000, 4000000},
    };
    return code == LINUX_BOTHER ? other : speeds[!!(code & LINUX_CBAUDEX)][code & 15];
}

static void keep_locked(struct linux_termios *now, const struct linux_termios *old,
                        const struct linux_termios *locked)
{
    now->iflag ^= (now->iflag ^ old->iflag) & locked->iflag;
    now->oflag ^= (now->oflag ^ old->oflag) & locked->oflag;
    now->cflag ^= (now->cflag ^ old->cflag) & locked->cflag;
    now->lflag ^= (now->lflag ^ old->lflag) & locked->lflag;
    if (locked->line)
        now->line = old->line;
    for (int i = 0; i < LINUX_NCCS; i++)
        if (locked->cc[i])
            now->cc[i] = old->cc[i];
}

static bool has_usual_flow_keys(const struct linux_termios *termios)
{
    return termios->iflag & LINUX_IXON && termios->cc[LINUX_VSTOP] == CONTROL('S') &&
           termios->cc[LINUX_VSTART] == CONTROL('Q');
}

void tty_apply_settings(struct tty *tty, const struct linux_termios2 *wanted)
{
    const struct linux_termios old = tty->settings.base;
    struct linux_termios *now = &tty->settings.base;
    *now = wanted->base;
    keep_locked(now, &old, &tty->locked_settings);
    now->cflag = (now->cflag & ~(LINUX_CSIZE | LINUX_PARENB)) | LINUX_CS8 | LINUX_CREAD;
    uint32_t input_code = now->cflag >> LINUX_IBSHIFT & LINUX_CBAUD;
    tty->settings.output_speed = speed_of(now->cflag & LINUX_CBAUD, wanted->output_speed);
    tty->settings.input_speed =
        input_code ? speed_of(input_code, wanted->input_speed) : tty->settings.output_speed;

    if (has_usual_flow_keys(now) != has_usual_flow_keys(&old))
        tty_packet_report(tty,
                          has_usual_flow_keys(now) ? LINUX_TIOCPKT_DOSTOP : LINUX_TIOCPKT_NOSTOP,
                          LINUX_TIOCPKT_DOSTOP | LINUX_TIOCPKT_NOSTOP);
    if ((old.lflag | now->lflag) & LINUX_EXTPROC)
        tty_packet_report(tty, LINUX_TIOCPKT_IOCTL, 0);
    if ((old.lflag ^ now->lflag) & (LINUX_ICANON | LINUX_EXTPROC))
        tty_input_mode_changed(tty);
    if (old.iflag & ~now->iflag & LINUX_IXON)
        tty_start(tty);
    tty_process_input(tty);
    waitq_wake_all(&tty->slave_queue, LINUX_POLL_READABLE | LINUX_POLL_WRITABLE);
}

static int write_termio(struct task *task, guest_addr dst, const struct linux_termios *from)
{
    struct linux_termio termio;
    memset(&termio, 0, sizeof(termio));
    termio.iflag = (uint16_t)from->iflag;
    termio.oflag = (uint16_t)from->oflag;
    termio.cflag = (uint16_t)from->cflag;
    termio.lflag = (uint16_t)from->lflag;
    termio.line = from->line;
    memcpy(termio.cc, from->cc, sizeof(termio.cc));
    return guest_write(task, dst, &termio, sizeof(termio));
}

/* Leaves alone what the old struct has no room for. */
static int read_termio(struct task *task, struct linux_termios *to, guest_addr src)
{
    struct linux_termio termio;
    int err = guest_read(task, &termio, src, sizeof(termio));
    if (err < 0)
        return err;
    to->iflag = (to->iflag & ~0xffffU) | termio.iflag;
    to->oflag = (to->oflag & ~0xffffU) | termio.oflag;
    to->cflag = (to->cflag & ~0xffffU) | termio.cflag;
    to->lflag = (to->lflag & ~0xffffU) | termio.lflag;
    to->line = termio.line;
    memcpy(to->cc, termio.cc, sizeof(termio.cc));
    return 0;
}

/* A pty's output counts as sent at once, so there is never any to wait for. */
static int set_settings(struct task *task, struct tty *tty, guest_addr src, enum layout layout,
                        bool flush)
{
    int err = tty_check_foreground(task, tty, LINUX_SIGTTOU);
    if (err < 0)
        return err;
    struct linux_termios2 wanted = tty->settings;
    size_t size = layout == TERMIOS2 ? sizeof(wanted) : sizeof(wanted.base);
    err = layout == TERMIO ? read_termio(task, &wanted.base, src)
                           : guest_read(task, &wanted, src, size);
    if (err < 0)
        return err;
    if (flush)
        tty_flush_input(tty);
    tty_apply_settings(tty, &wanted);
    return 0;
}

static int lock_settings(struct task *task, struct tty *tty, guest_addr src)
{
    if (!cred_capable(task->cred, LINUX_CAP_SYS_ADMIN))
        return -EPERM;
    struct linux_termios locked;
    int err = guest_read(task, &locked, src, sizeof(locked));
    if (err == 0)
        tty->locked_settings = locked;
    return err;
}

static int set_carrier(struct task *task, struct tty *tty, guest_addr src)
{
    int32_t ignore;
    int err = guest_read(task, &ignore, src, sizeof(ignore));
    if (err == 0)
        tty->settings.base.cflag =
            (tty->settings.base.cflag & ~LINUX_CLOCAL) | (ignore ? LINUX_CLOCAL : 0);
    return err;
}

int tty_settings_ioctl(struct task *task, struct tty *tty, uint32_t request, guest_addr argument)
{
    switch (request) {
    case LINUX_TCGETA:
        return write_termio(task, argument, &tty->settings.base);
    case LINUX_TCGETS:
        return guest_write(task, argument, &tty->settings.base, sizeof(tty->settings.base));
    case LINUX_TCGETS2:
        return guest_write(task, argument, &tty->settings, sizeof(tty->settings));
    case LINUX_TCSETA:
    case LINUX_TCSETAW:
    case LINUX_TCSETAF:
        return set_settings(task, tty, argument, TERMIO, request == LINUX_TCSETAF);
    case LINUX_TCSETS:
    case LINUX_TCSETSW:
    case LINUX_TCSETSF:
        return set_settings(task, tty, argument, TERMIOS, request == LINUX_TCSETSF);
    case LINUX_TCSETS2:
    case LINUX_TCSETSW2:
    case LINUX_TCSETSF2:
        return set_settings(task, tty, argument, TERMIOS2, request == LINUX_TCSETSF2);
    case LINUX_TIOCGLCKTRMIOS:
        return guest_write(task, argument, &tty->locked_settings, sizeof(tty->locked_settings));
    case LINUX_TIOCSLCKTRMIOS:
        return lock_settings(task, tty, argument);
    case LINUX_TIOCGSOFTCAR:
        return tty_put_int(task, argument, !!(tty->settings.base.cflag & LINUX_CLOCAL));
    case LINUX_TIOCSSOFTCAR:
        return set_carrier(task, tty, argument);
    default:
        return -ENOTTY;
    }
}
