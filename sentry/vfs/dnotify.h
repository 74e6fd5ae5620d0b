/* Signals about an open directory. A request belongs to an open file in one descriptor table. */
#pragma once

#include "sentry/vfs/fdtable.h"

/* F_NOTIFY through descriptor `fd`. Blocks. */
MUST_CHECK int dnotify_set(struct task *task, struct file *file, int fd, uint32_t mask);
/* Call when a descriptor is closed, if the inode's `watches` is set. Blocks. */
void dnotify_descriptor_closed(struct file *file, const struct fdtable *table);

/* Has the file's signals name `fd`, and go to the task's process unless the file has an owner. */
MUST_CHECK int file_signal_caller(struct task *task, struct file *file, int fd);
