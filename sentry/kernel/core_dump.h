/* Core dumps.
 *
 * 1. The thread that takes the signal writes the dump, with its own credentials and directory.
 * 2. The process's other threads are killed first. Each leaves its notes and then waits at the
 *    start of its exit, so that the memory stays as the crash left it.
 * 3. Only SIGKILL cuts a dump short. */
#pragma once

#include "base/buffer.h"
#include "sentry/kernel/task.h"

/* Ends the calling task's process with the signal in `info`, and dumps core if it may. Blocks. */
void process_crash(struct task *task, const struct linux_siginfo *info);
/* Call as a task begins to exit: takes its part in a dump, if one is under way. Blocks. */
void core_dump_join(struct task *task);

/* core_notes.c */
void core_note(struct buffer *notes, const char *owner, uint32_t type, const void *bytes,
               size_t length);
/* Appends the notes on the calling thread, or on its process. The first blocks. */
void core_note_thread(struct buffer *notes, struct task *task, int signal);
void core_note_process(struct buffer *notes, struct task *task, const struct linux_siginfo *info);

/* core_file.c: writes "core" in the working directory. False if that could not begin. Blocks. */
bool core_file_write(struct task *task, const struct buffer *notes);
