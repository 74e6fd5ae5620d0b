/* What the rest of the kernel needs from epoll and signal-driven I/O. */
#pragma once

#include "sentry/vfs/file.h"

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
