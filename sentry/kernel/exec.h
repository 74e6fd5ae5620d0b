/* Replacing a process's program. */
#pragma once

#include "base/buffer.h"

struct task;

/* The arguments, then the environment, each string with its NUL. */
struct exec_strings {
    struct buffer text;
    size_t argc, envc;
};

/* Whether they are within the limit that RLIMIT_STACK sets. */
bool exec_strings_fit(const struct task *task, const struct exec_strings *strings);

/* execveat(2), with at least one argument. The task may have no address space yet. After the point
 * of no return it calls task_exec_begin, swaps `mm` and `thread`, and calls task_exec_finish.
 * Blocks. */
MUST_CHECK int exec_program(struct task *task, int dirfd, const char *path, int at_flags,
                            const struct exec_strings *strings);
