/* A pseudoterminal, as the files of this folder share it.
 *
 *   master write -> typed -> line discipline -> input -> slave read
 *                                  | echo
 *   master read <- output <- output processing <- slave write
 *
 * 1. Nothing here blocks unless it says so, so the console can drive a master from callbacks.
 * 2. `typed` holds bytes only while `input` has no room for them.
 * 3. Ring positions only grow; they are reduced when a cell is addressed. */
#pragma once

#include "sentry/fs/pty/tty.h"
#include "sentry/kernel/task.h"

#define PTY_MAX 1024
#define TTY_INPUT_CELLS 4096 /* so a line has at most 4095 bytes before its end */
#define TTY_QUEUE_BYTES 16384
#define TAB_COLUMNS 8

struct tty_queue {
    size_t head, tail;
    uint8_t bytes[TTY_QUEUE_BYTES];
};

struct tty {
    unsigned refs;
    unsigned index;
    struct inode *node; /* in devpts; NULL once the master is closed */
    struct waitq master_queue, slave_queue;
    struct linux_termios2 settings;
    struct linux_termios locked_settings;
    struct linux_winsize size;

    unsigned slaves;     /* open files */
    unsigned hangups;    /* a slave file works only while this is what it was opened with */
    bool slaves_gone;    /* the last one was closed */
    bool locked;         /* until unlockpt */
    bool exclusive;      /* TIOCEXCL */
    bool packet_mode;    /* TIOCPKT */
    uint8_t packet_news; /* TIOCPKT_* bits that the master has not read */

    struct session *session;        /* of which it is the controlling terminal, or NULL */
    struct pgroup *foreground;      /* set if `session` is */
    struct pgroup *last_foreground; /* at a hangup; told when its leader exits */

    struct tty_queue typed;
    bool master_stopped; /* by TCOOFF */
    uint16_t input[TTY_INPUT_CELLS];
    size_t input_head, input_tail;
    size_t line_start; /* of the line being edited */
    bool quote_next;   /* after VLNEXT */
    bool erasing;      /* between ECHOPRT's backslash and slash */

    struct tty_queue output;
    size_t stopped_at; /* while stopped, the master reads no further than this */
    bool stopped, stopped_by_call;
    unsigned column, line_column;
};

struct tty_file {
    struct file file;
    struct tty *tty;
    unsigned hangups;
    bool is_master;
};

static inline bool tty_iflag(const struct tty *tty, uint32_t bits)
{
    return tty->settings.base.iflag & bits;
}

static inline bool tty_oflag(const struct tty *tty, uint32_t bits)
{
    return tty->settings.base.oflag & bits;
}

static inline bool tty_lflag(const struct tty *tty, uint32_t bits)
{
    return tty->settings.base.lflag & bits;
}

static inline bool tty_is_control(uint8_t c)
{
    return c < ' ' || c == 0x7f;
}

/* Whether `c` takes no column of its own, being a later byte of a UTF-8 character. */
static inline bool tty_is_continuation(const struct tty *tty, uint8_t c)
{
    return tty_iflag(tty, LINUX_IUTF8) && (c & 0xc0) == 0x80;
}

static inline size_t tty_queue_room(const struct tty_queue *queue)
{
    return TTY_QUEUE_BYTES - (queue->head - queue->tail);
}

static inline bool tty_file_hung_up(const struct tty_file *end)
{
    return !end->is_master && end->hangups != end->tty->hangups;
}

static inline int tty_put_int(struct task *task, guest_addr dst, int32_t value)
{
    return guest_write(task, dst, &value, sizeof(value));
}

/* devpts.c. A new pty is locked, belongs to the task, and has one reference: its master's. */
MUST_CHECK int pty_new(struct task *task, struct tty **out);
void tty_put(struct tty *tty);
/* Hangs up, removes the node and drops the master's reference. */
void pty_close_master(struct tty *tty);
/* Borrowed; NULL unless `node` is a live node of devpts. */
struct tty *pty_of_node(const struct inode *node);

/* files.c. Opens the slave through /dev/pts whatever its mode is. Blocks. */
MUST_CHECK int pty_open_peer(struct task *task, struct tty *tty, uint32_t flags, struct file **out);

/* input.c. Passes what it can of `typed` through the line discipline. */
void tty_process_input(struct tty *tty);
bool tty_can_type(const struct tty *tty);
/* What the master writes. Returns the count, -EAGAIN or -EFAULT. */
int64_t tty_type(struct tty *tty, struct guest_io *src);
/* Whether a read would find `wanted` bytes, or in canonical mode a line. */
bool tty_has_input(const struct tty *tty, size_t wanted);
size_t tty_input_bytes(const struct tty *tty);
/* Takes what is there, but at most one line. Returns the count or -EFAULT. */
int64_t tty_take_input(struct tty *tty, struct guest_io *dst);
void tty_flush_input(struct tty *tty);
/* Call when ICANON or EXTPROC has changed. */
void tty_input_mode_changed(struct tty *tty);

/* output.c. The first queues one byte, processed, without waking the master. */
void tty_emit(struct tty *tty, uint8_t c);
/* What the slave writes. Returns the count, -EAGAIN or -EFAULT. */
int64_t tty_print(struct tty *tty, struct guest_io *src);
bool tty_can_print(const struct tty *tty);
size_t tty_output_bytes(const struct tty *tty);
/* The first run of the bytes that the master may read, and then how many it took. */
size_t tty_peek_output(const struct tty *tty, const uint8_t **bytes);
void tty_consume_output(struct tty *tty, size_t count);
void tty_flush_output(struct tty *tty);
void tty_stop(struct tty *tty);
void tty_start(struct tty *tty);
/* Tells a master in packet mode of `news`, which replaces `outdated`. */
void tty_packet_report(struct tty *tty, uint8_t news, uint8_t outdated);

/* settings.c */
void tty_reset_settings(struct tty *tty);
void tty_apply_settings(struct tty *tty, const struct linux_termios2 *wanted);
/* The requests that get or set termios; -ENOTTY for others. */
int tty_settings_ioctl(struct task *task, struct tty *tty, uint32_t request, guest_addr argument);

/* ioctl.c */
int64_t tty_ioctl(struct task *task, struct file *file, uint32_t request, guest_addr argument);
void tty_resize(struct tty *tty, const struct linux_winsize *size);

/* jobs.c. The process's controlling terminal, borrowed, or NULL. */
struct tty *tty_of(const struct process *process);
/* Makes it the controlling terminal, with the process's group in the foreground. The second does
 * so only if open(2) would. */
void tty_adopt(struct process *process, struct tty *tty);
void tty_adopt_on_open(struct process *process, struct tty *tty);
/* Takes it from its session, and signals nobody. */
void tty_abandon(const struct tty *tty);
/* Stops a background group with `signal`: 0, -EIO or -ERESTARTSYS. */
MUST_CHECK int tty_check_foreground(struct task *task, const struct tty *tty, int signal);
void tty_signal_foreground(struct tty *tty, int signal);
void tty_hang_up(struct tty *tty);
/* The requests about sessions and groups; -ENOTTY for others. */
int tty_jobs_ioctl(struct task *task, struct tty_file *end, uint32_t request, guest_addr argument);
