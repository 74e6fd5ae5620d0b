/* The small text files of /proc and of cgroups. */
#pragma once

#include "base/macros.h"

#define KERNEL_TEXT_BYTES 4096

/* The start of a file, with a NUL after it; empty if it cannot be read. */
struct kernel_text {
    char bytes[KERNEL_TEXT_BYTES];
};
/* These return 0 or a negative errno. */
int kernel_file_read(const char *directory, const char *name, struct kernel_text *text);
/* From `marker` on, however much comes before it; empty if it is not there. */
int kernel_file_read_end(const char *directory, const char *name, const char *marker,
                         struct kernel_text *text);
/* Allocates nothing. */
int kernel_file_write(const char *directory, const char *name, const char *text);

/* The number after `key` on the line that starts with it; 0 if there is none. */
uint64_t kernel_text_value(const struct kernel_text *text, const char *key);
/* The same, straight from a file. The key "" gives its first number. */
uint64_t kernel_file_value(const char *directory, const char *name, const char *key);
