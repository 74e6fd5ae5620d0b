/* UTF-8 that comes from outside. */
#pragma once

#include "base/buffer.h"

/* The length of the character at `text`, of which at least one byte is `available`; 0 if it is
 * malformed. */
size_t utf8_decode(const char *text, size_t available, uint32_t *code);
void utf8_append(struct buffer *out, uint32_t code);

/* Controls, and what breaks a line or turns the text around. */
bool utf8_is_unprintable(uint32_t code);
/* Appends text for a terminal, with \xNN for each byte that is not printable and not in `kept`. */
void utf8_escape(struct buffer *out, const char *bytes, size_t length, const char *kept);
