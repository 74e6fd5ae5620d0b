/* Descriptors that name a process, even once its pid has gone to another. */
#pragma once

#include "sentry/vfs/file.h"

struct process;

/* Returns a close-on-exec descriptor. `flags` may have O_NONBLOCK. */
MUST_CHECK int pidfd_install(struct task *task, struct process *process, uint32_t flags);
/* Borrowed; NULL if `file` is not a pidfd. */
struct process *pidfd_process(struct file *file);
