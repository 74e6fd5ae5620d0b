/* The growing byte buffer. */
#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

/* Makes room for `extra` bytes and the NUL. */
static bool reserve(struct buffer *buffer, size_t extra)
{
    if (buffer->failed || extra > SIZE_MAX / 4 - buffer->length) {
        buffer->failed = true;
        return false;
    }
    size_t needed = buffer->length + extra + 1;
    if (needed <= buffer->capacity)
        return true;
    size_t capacity = MAX(MAX(needed, buffer->capacity * 2), 128);
    char *data = mem_realloc(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t length)
{
    if (!reserve(buffer, length))
        return;
    if (length)
        memcpy(buffer->data + buffer->length, bytes, length);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

void buffer_puts(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t extra = 64; reserve(buffer, extra);) {
        size_t room = buffer->capacity - buffer->length;
        va_list args;
        va_start(args, format);
        int length = vsnprintf(buffer->data + buffer->length, room, format, args);
        va_end(args);
        if (length >= 0 && (size_t)length < room) {
            buffer->length += (size_t)length;
            return;
        }
        buffer->data[buffer->length] = '\0';
        buffer->failed = length < 0;
        extra = (size_t)length;
    }
}

void buffer_append_escaped(struct buffer *buffer, const char *text, size_t length)
{
    buffer_append(buffer, "", 0);
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte == '\\' || byte == '"')
            buffer_printf(buffer, "\\%c", byte);
        else if (byte == '\n')
            buffer_puts(buffer, "\\n");
        else if (byte == '\t')
            buffer_puts(buffer, "\\t");
        else if (byte < ' ' || byte > '~')
            buffer_printf(buffer, "\\x%02x", byte);
        else
            buffer_append(buffer, &byte, 1);
    }
}

void buffer_cleanup(struct buffer *buffer)
{
    mem_free(buffer->data);
    *buffer = (struct buffer){0};
}
