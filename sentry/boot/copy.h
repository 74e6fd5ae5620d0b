/* The guest's end of `stockade cp`, as a command built into the sentry. */
#pragma once

#include "sentry/vfs/vfs.h"

/* `argv` is "pack SOURCE", which writes a stream of base/archive.h to descriptor 1, or "unpack
 * SOURCE DESTINATION", which reads one from descriptor 0. It works with the task's credentials.
 * Returns an exit status, and writes the cause of a failure to descriptor 2. Blocks. */
int copy_builtin(struct task *task, const char *const *argv);
