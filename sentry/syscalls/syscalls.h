/* System call handlers and their arguments. A handler decodes, calls a subsystem, and returns a
 * result or a negative errno. */
#pragma once

#include "abi/syscall_table.h"
#include "sentry/kernel/task.h"

struct syscall_args {
    uint64_t raw[LINUX_SYSCALL_ARGS];
};

/* clang-format off */
static inline uint64_t arg_u64(const struct syscall_args *args, int n) { return args->raw[n]; }
static inline int64_t arg_i64(const struct syscall_args *args, int n) { return (int64_t)args->raw[n]; }
static inline uint32_t arg_u32(const struct syscall_args *args, int n) { return (uint32_t)args->raw[n]; }
static inline int32_t arg_i32(const struct syscall_args *args, int n) { return (int32_t)args->raw[n]; }
static inline guest_addr arg_addr(const struct syscall_args *args, int n) { return guest_at(args->raw[n]); }
/* clang-format on */

/* `SYSCALL(read) { ... }` defines sys_read, with `task` and `args` in scope. */
#define SYSCALL(name)                                                                              \
    int64_t sys_##name(UNUSED struct task *task, UNUSED const struct syscall_args *args)

#define FULL(number, name, ...) int64_t sys_##name(struct task *, const struct syscall_args *);
#define PARTIAL FULL
#define ABSENT(number, name)
#include "abi/syscalls.def"
#undef FULL
#undef PARTIAL
#undef ABSENT

/* Runs the call that the task's registers name, tracing it if asked, and returns its result. The
 * task loop stores that and handles restarts. Blocks. */
int64_t syscall_dispatch(struct task *task);
