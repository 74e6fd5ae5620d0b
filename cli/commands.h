/* The subcommands. Each takes the NULL-terminated words after its name and returns an exit status.
 */
#pragma once

#include "base/macros.h"

int command_run(const char *const *words);
int command_policy(const char *const *words);
int command_doctor(const char *const *words);
int command_syscalls(const char *const *words);

/* Opens /dev/null for those of 0 to 2 that are closed. Call first. */
void fill_standard_descriptors(void);
/* For a command whose one option is a format: the index in `formats` of the one asked for, or -1 if
 * none is. Any other words end the process. */
int parse_format(const char *const *words, const char *const *formats, size_t count);
