/* What the rest of the kernel needs from System V IPC. */
#pragma once

#include "base/buffer.h"

struct task;

/* For a new task: CLONE_SYSVSEM shares the parent's semaphore adjustments. */
MUST_CHECK int sysv_task_clone(struct task *parent, struct task *child, bool share);
void sysv_task_exit(struct task *task);

/* The text of /proc/sysvipc/shm, sem and msg. */
void sysv_show_shm(struct buffer *out);
void sysv_show_sem(struct buffer *out);
void sysv_show_msg(struct buffer *out);
