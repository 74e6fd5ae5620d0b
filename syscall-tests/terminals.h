/* What tests of terminals share. Linux moves bytes through a pty in the background, so a test waits
 * for them with `expect` or `ready` before it looks at anything else. */
#pragma once

#include <termios.h>

#include "channels.h"
#include "files.h"

struct pty {
    int master, slave;
};

static inline struct pty open_pty(void)
{
    int master = must_open("/dev/ptmx", O_RDWR | O_NOCTTY);
    assert_ok(unlockpt(master));
    return (struct pty){master, must_open(ptsname(master), O_RDWR | O_NOCTTY)};
}

static inline void close_pty(struct pty pty)
{
    assert_ok(close(pty.slave));
    assert_ok(close(pty.master));
}

/* Reads until it has as many bytes as `text` has. */
static inline void expect(int fd, const char *text)
{
    char found[256] = "";
    for (size_t length = 0; length < strlen(text);) {
        ssize_t count = read(fd, found + length, strlen(text) - length);
        assert_true(count > 0);
        length += (size_t)count;
    }
    assert_string_equal(found, text);
}

/* Which of `events`, a hangup and an error hold now. */
static inline int ready(int fd, short events)
{
    struct pollfd entry = {.fd = fd, .events = events};
    assert_ok(poll(&entry, 1, 0));
    return entry.revents;
}

/* Runs `change` on `t`, the terminal's settings. */
#define CHANGE_SETTINGS(fd, change)                                                                \
    do {                                                                                           \
        struct termios t;                                                                          \
        assert_ok(tcgetattr(fd, &t));                                                              \
        change;                                                                                    \
        assert_ok(tcsetattr(fd, TCSANOW, &t));                                                     \
    } while (0)
