/* Decodes, encodes and escapes UTF-8. */
#include "cli/utf8.h"

#include <string.h>

/* The first code point that takes this many bytes. */
static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};

size_t utf8_decode(const char *text, size_t available, uint32_t *code)
{
    const uint8_t *bytes = (const uint8_t *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
    if (length < 2 || length >= ARRAY_SIZE(lowest) || length > available)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < lowest[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

void utf8_append(struct buffer *out, uint32_t code)
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = ARRAY_SIZE(lowest) - 1;
    while (code < lowest[length])
        length--;
    uint8_t bytes[ARRAY_SIZE(lowest) - 1];
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        bytes[i] = 0x80 | (code & 0x3f);
    bytes[0] = (uint8_t)(leads[length] | code);
    buffer_append(out, bytes, length);
}

bool utf8_is_unprintable(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void utf8_escape(struct buffer *out, const char *bytes, size_t length, const char *kept)
{
    while (length) {
        uint32_t code = 0;
        size_t step = utf8_decode(bytes, length, &code);
        if (utf8_is_unprintable(code))
            step = 0;
        if (step || (*bytes && strchr(kept, *bytes)))
            buffer_append(out, bytes, MAX(step, 1));
        else
            buffer_printf(out, "\\x%02x", (uint8_t)*bytes);
        bytes += MAX(step, 1);
        length -= MAX(step, 1);
    }
}
