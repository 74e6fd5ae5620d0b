/* What the sentry tells the supervisor about its guests, for --audit and --report, and what it
 * remembers in order to explain a command that fails. Nothing here blocks, unless it says so. */
#pragma once

#include <unistd.h>

#include "base/trail.h"
#include "sentry/syscalls/syscalls.h"

struct exec_strings;
struct path;

/* A file, or `name` in a directory. */
struct audit_place {
    const struct path *path;
    const char *name;
};

/* events.c */
void audit_record_change(struct task *task, enum trail_kind kind, int32_t value,
                         struct audit_place place, struct audit_place other);
/* After a change to a file. The kinds say what `value` and `other` are. */
static inline void audit_change(struct task *task, enum trail_kind kind, int32_t value,
                                struct audit_place place, struct audit_place other)
{
    if (unlikely(trail_is_wanted()))
        audit_record_change(task, kind, value, place, other);
}

static inline void audit_file(struct task *task, enum trail_kind kind, const struct path *path)
{
    audit_change(task, kind, 0, (struct audit_place){path, NULL}, (struct audit_place){0});
}

/* The task is about to run `program`. */
void audit_exec(struct task *task, const struct path *program, const struct exec_strings *strings);
/* The last thread of a process is ending, and still has its root. Blocks. */
void audit_exit(struct task *task);

/* refusals.c */
void audit_failed_call(struct task *task, uint32_t number, const struct syscall_args *args,
                       int64_t error);
/* Whether failing to find `path` is no news to the supervisor. Compilers miss thousands. */
bool audit_ignores_missing(const char *path);
/* The sandbox's limit `name`, such as "disk" or "pids", has made the current task's call fail. */
void audit_limit(const char *name);
/* Traffic found no network, or with `is_local` no listener. */
void audit_unreachable(int protocol, const uint8_t address[16], uint16_t port, bool is_local);
/* A datagram for a name server found none. */
void audit_lost_query(const void *message, size_t length);

/* clues.c */
extern uint64_t audit_call_count;
/* Follows a call that wrote `count` bytes to descriptor 2. */
void audit_error_output(struct task *task, uint32_t number, const struct syscall_args *args,
                        size_t count);

/* Follows every system call. */
static inline void audit_call(struct task *task, uint32_t number, const struct syscall_args *args,
                              int64_t result)
{
    audit_call_count++;
    if (unlikely(result < 0))
        audit_failed_call(task, number, args, -result);
    else if (unlikely(arg_i32(args, 0) == STDERR_FILENO) &&
             (number == LINUX_SYS_write || number == LINUX_SYS_writev))
        audit_error_output(task, number, args, (size_t)result);
}
