/* --strace. */
#pragma once

#include "sentry/syscalls/syscalls.h"

/* Runs `handler`, which is NULL for a call that is absent, and logs the call with its result. */
int64_t strace_call(struct task *task, uint32_t number, const struct syscall_args *args,
                    int64_t (*handler)(struct task *, const struct syscall_args *));
