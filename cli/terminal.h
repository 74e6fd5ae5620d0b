/* The user's terminal. The sentry never holds it: the guest gets a pty of the sentry's, and the
 * supervisor copies bytes between the two through pipes. The sentry's log takes a pipe too. */
#pragma once

#include "sentry/control.h"

/* The descriptor for the sentry's log: standard error, or a pipe if that is a terminal. */
int terminal_open_log(void);
/* Decides which of the guest's `fd_count` descriptors are its console: those that are terminals
 * here and, if `forced`, the standard three. Appends the sentry's ends of the pipes to `fds`. */
void terminal_open_console(uint32_t fd_count, bool forced, struct console_settings *settings,
                           int *fds, size_t *count);

/* False if there is no terminal. */
bool terminal_size(struct linux_winsize *size);
/* Whether keys such as Ctrl-Z reach the guest as bytes, not as signals to the supervisor. */
bool terminal_is_raw(void);
/* Call after a message of ours: a raw terminal does not return its cursor by itself. */
void terminal_finish_line(void);
/* Whether the last keys that reached it so included the one that suspends a job. */
bool terminal_saw_suspend_key(void);

/* Shows the output that is left, and puts the terminal's modes back until the next wait. */
void terminal_release(void);
