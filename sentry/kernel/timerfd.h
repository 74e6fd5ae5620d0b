/* The timer behind timerfd_create(2). */
#pragma once

#include "sentry/kernel/clock_timer.h"
#include "sentry/vfs/file.h"

/* `clock` is the one that `clock_id` names. `flags` may have O_NONBLOCK. */
MUST_CHECK int timerfd_new(struct clock *clock, int clock_id, uint32_t flags, struct file **out);
bool file_is_timerfd(const struct file *file);
struct timer_setting timerfd_get(struct file *file);
/* `flags` are TFD_TIMER_* bits. */
void timerfd_set(struct file *file, struct timer_setting setting, uint32_t flags);
