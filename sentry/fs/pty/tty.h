/* What the rest of the kernel needs from terminals. Every terminal is one of the sentry's ptys. */
#pragma once

#include "abi/termios.h"
#include "sentry/vfs/file.h"

struct process;

#define PTS_MAJOR 136U

/* Call when a session leader whose session has a terminal exits: hangs it up. */
void tty_leader_exited(struct process *leader);
/* vhangup(2), after its permission check: hangs up the task's terminal, if it has one. */
void tty_hang_up_own(struct task *task);
/* The device number and foreground group of the process's terminal; 0 and -1 if it has none. */
void tty_describe(const struct process *process, uint32_t *device, int32_t *foreground);

/* A reference to the root of the sandbox's one devpts filesystem. */
MUST_CHECK int devpts_root(struct inode **root);
/* These open /dev/ptmx, /dev/tty and a node of devpts, as inode_ops.open does. */
MUST_CHECK int ptmx_open(struct task *task, struct inode *node, uint32_t flags, struct file **out);
MUST_CHECK int tty_open_own(struct task *task, struct inode *node, uint32_t flags,
                            struct file **out);
MUST_CHECK int pts_open(struct task *task, struct inode *node, uint32_t flags, struct file **out);

/* The console: a pty whose master the sentry relays to the supervisor. */
struct console_config {
    /* Two host pipes whose ends here are O_NONBLOCK. `input_fd` may be -1. When the input ends, or
     * the output has no reader, the terminal is hung up. */
    int input_fd, output_fd;
    const struct linux_termios *termios; /* NULL for the defaults of a new pty */
    struct linux_winsize size;
};

struct console;

/* Makes a console the controlling terminal of a command's first task, which has its `fs`, and
 * returns its slave, open for reading and writing. Takes both descriptors. `*out` may be set even
 * on failure. Blocks. */
MUST_CHECK int console_start(struct task *task, const struct console_config *config,
                             struct console **out, struct file **slave);
/* Sends SIGWINCH. */
void console_resize(struct console *console, const struct linux_winsize *size);
/* Blocks until the output written so far is in the pipe or has no reader, or the fiber is woken
 * with `*gives_up` set. */
void console_drain(struct console *console, const bool *gives_up);
/* Closes the pipes, and gives up the caller's hold. Processes that still have the terminal open are
 * not hung up: it is no longer their controlling one, and its output goes to `late_output`, a pipe
 * that never blocks, if that is not -1. */
void console_disown(struct console *console, int late_output);
