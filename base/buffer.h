/* A growing byte buffer. A zeroed one is empty. A failed allocation sticks in `failed`, so that a
 * writer appends freely and checks once. Once it has data, a NUL follows the data. */
#pragma once

#include "base/macros.h"

struct buffer {
    char *data;
    size_t length, capacity;
    bool failed;
};

void buffer_append(struct buffer *buffer, const void *bytes, size_t length);
void buffer_puts(struct buffer *buffer, const char *text);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
/* Appends outside text with backslashes, quotes and all but printable ASCII as C escapes. */
void buffer_append_escaped(struct buffer *buffer, const char *text, size_t length);
/* Frees the data and leaves the buffer empty. Also serves `AUTO(buffer) struct buffer b = {0}`. */
void buffer_cleanup(struct buffer *buffer);
