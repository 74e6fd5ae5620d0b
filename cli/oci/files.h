/* The files that stockade-oci writes and reads. Failures end the process. */
#pragma once

#include <sys/types.h>

#include "cli/json_values.h"

/* Now, as RFC 3339 has it. */
const char *time_text(void);
/* Replaces a file in one step, so that no reader sees a part of it. */
void file_replace(int directory, const char *path, const char *text, mode_t mode);
/* Does nothing for NULL. */
void write_pid_file(const char *path, pid_t pid);
/* A whole file that the user named, or with "-" the standard input. Failure ends the process. */
const char *read_named_file(const char *path);
