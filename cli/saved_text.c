/* Decodes text files. iconv would need modules that a static program cannot load. */
#include "cli/saved_text.h"

#include <string.h>

#include "cli/utf8.h"

#define BYTE_ORDER_MARK 0xfeff
#define HIGH_SURROGATES 0xd800
#define LOW_SURROGATES 0xdc00
#define SURROGATES_END 0xe000
#define FIRST_PAIRED 0x10000
#define CODE_POINT_MAX 0x10ffff
#define BAD_CODE_POINT UINT32_MAX

struct decoder {
    const uint8_t *next, *end;
    bool is_utf16, is_big_endian;
};

static uint32_t next_utf8(struct decoder *decoder)
{
    uint32_t point = 0;
    size_t length =
        utf8_decode((const char *)decoder->next, (size_t)(decoder->end - decoder->next), &point);
    decoder->next += length;
    return length ? point : BAD_CODE_POINT;
}

static uint32_t next_unit(struct decoder *decoder)
{
    if (decoder->end - decoder->next < 2)
        return BAD_CODE_POINT;
    const uint8_t *unit = decoder->next;
    decoder->next += 2;
    return (uint32_t)unit[!decoder->is_big_endian] << 8 | unit[decoder->is_big_endian];
}

static uint32_t next_utf16(struct decoder *decoder)
{
    uint32_t high = next_unit(decoder);
    if (high < HIGH_SURROGATES || high >= LOW_SURROGATES)
        return high;
    uint32_t low = next_unit(decoder);
    if (low < LOW_SURROGATES || low >= SURROGATES_END)
        return BAD_CODE_POINT;
    return FIRST_PAIRED + ((high - HIGH_SURROGATES) << 10) + (low - LOW_SURROGATES);
}

const char *saved_text_decode(const char *bytes, size_t length, const char **text)
{
    struct decoder decoder = {.next = (const uint8_t *)bytes,
                              .end = (const uint8_t *)bytes + length};
    decoder.is_big_endian = length >= 2 && memcmp(bytes, "\xfe\xff", 2) == 0;
    decoder.is_utf16 = decoder.is_big_endian || (length >= 2 && memcmp(bytes, "\xff\xfe", 2) == 0);
    AUTO(buffer) struct buffer decoded = {0};
    size_t line = 1;
    for (uint32_t last = '\n'; decoder.next < decoder.end;) {
        uint32_t point = decoder.is_utf16 ? next_utf16(&decoder) : next_utf8(&decoder);
        if (!point)
            return "it has NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8";
        if (point > CODE_POINT_MAX || (point >= HIGH_SURROGATES && point < SURROGATES_END))
            return text_format("line %zu is not valid %s; save it as UTF-8", line,
                               decoder.is_utf16 ? "UTF-16" : "UTF-8");
        if (point == BYTE_ORDER_MARK &&
            (last == '\n' || last == '\r')) /* `cat` leaves one where each file began */
            continue;
        line += point == '\r' || (point == '\n' && last != '\r');
        last = point;
        utf8_append(&decoded, point);
    }
    *text = text_format("%s", text_of(&decoded));
    return NULL;
}

const char *saved_text_read(const char *path, const char **text)
{
    AUTO(buffer) struct buffer content = {0};
    int err = text_read_bytes(path, &content);
    if (err == -EFBIG)
        return text_format("it is larger than %d MiB", (int)(TEXT_FILE_BYTES_MAX / MIB));
    return err < 0 ? error_text(err) : saved_text_decode(text_of(&content), content.length, text);
}
