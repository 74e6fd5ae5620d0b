/* The counter behind eventfd(2). */
#pragma once

#include "sentry/vfs/file.h"

/* `flags` may have EFD_SEMAPHORE and O_NONBLOCK. NULL without memory. */
MUST_CHECK struct file *eventfd_new(uint32_t count, uint32_t flags);
bool file_is_eventfd(const struct file *file);
/* Adds one to an eventfd on the kernel's behalf. Never blocks: it may overflow the counter. */
void eventfd_signal(struct file *file);
