/* Waiting for files to become ready: poll, select, epoll and signal-driven I/O. */
#pragma once

#include "sentry/vfs/file.h"

/* Waits take a deadline; this one has always passed, and costs no look at the clock. */
#define DEADLINE_PASSED 0

/* Blocks until some descriptor has one of its `events` or of `always`, fills every `revents`, and
 * returns how many are set: 0 at the deadline, or -ERESTARTNOHAND. */
MUST_CHECK int poll_descriptors(struct task *task, struct linux_pollfd *fds, size_t count,
                                uint32_t always, int64_t deadline_ns);
/* The same over select's three guest bitmaps, any of which may be null. */
MUST_CHECK int poll_bitmaps(struct task *task, int count, const guest_addr sets[3],
                            int64_t deadline_ns);

/* NULL without memory. */
MUST_CHECK struct file *epoll_new(void);
/* epoll_ctl, once both descriptors are looked up. `file` is open as `fd`. */
MUST_CHECK int epoll_control(struct file *epoll_file, int operation, struct file *file, int fd,
                             struct linux_epoll_event event);
/* Blocks until it can write between one and `capacity` events, and returns their number: 0 at the
 * deadline, or -EINTR. */
MUST_CHECK int epoll_collect(struct task *task, struct file *epoll_file, guest_addr events,
                             int capacity, int64_t deadline_ns);
/* Call when a file's last reference goes, before `release`, if `epoll_items` is not empty. */
void epoll_file_released(struct file *file);

/* F_SETOWN, F_GETOWN, their _EX forms, F_SETSIG and F_GETSIG. */
MUST_CHECK int64_t async_fcntl(struct task *task, struct file *file, int command,
                               uint64_t argument);
/* O_ASYNC has been set or cleared through `fd`. */
MUST_CHECK int async_set(struct file *file, int fd, bool enabled);
/* Sends the file's owner, if it has one, `signal` (SIGURG), or its I/O signal if that is 0. */
void async_signal_owner(struct file *file, int signal);
/* Call when a file's last reference goes, before `release`, if `owner` is set. */
void async_file_released(struct file *file);
