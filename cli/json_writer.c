/* Appends JSON to a buffer, one value at a time. */
#include "cli/json_writer.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/host.h"
#include "cli/masks.h"
#include "cli/utf8.h"

#define REPLACEMENT_CHARACTER 0xfffd

void json_cleanup(struct json *json)
{
    buffer_cleanup(&json->text);
}

static void begin_value(struct json *json, const char *key, const char *suffix)
{
    if (json->needs_comma)
        buffer_puts(&json->text, ",");
    json->needs_comma = true;
    if (!key)
        return;
    buffer_puts(&json->text, "\"");
    buffer_puts(&json->text, key);
    buffer_puts(&json->text, suffix);
    buffer_puts(&json->text, "\":");
}

void json_open(struct json *json, const char *key, char bracket)
{
    begin_value(json, key, "");
    buffer_append(&json->text, &bracket, 1);
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
    buffer_append(&json->text, &bracket, 1);
    json->needs_comma = true;
}

void json_number(struct json *json, const char *key, int64_t number)
{
    begin_value(json, key, "");
    buffer_printf(&json->text, "%" PRId64, number);
}

void json_boolean(struct json *json, const char *key, bool value)
{
    begin_value(json, key, "");
    buffer_puts(&json->text, value ? "true" : "false");
}

void json_seconds(struct json *json, const char *key, int64_t ns)
{
    begin_value(json, key, "");
    ns = MAX(ns, 0);
    buffer_printf(&json->text, "%" PRId64 ".%06" PRId64, ns / NS_PER_SEC,
                  ns % NS_PER_SEC / NS_PER_US);
}

void json_time(struct json *json, const char *key, int64_t monotonic_ns)
{
    int64_t ns = monotonic_ns - host_monotonic_ns() + host_clock_ns(CLOCK_REALTIME);
    struct tm parts = {0};
    char date[32] = "";
    gmtime_r(&(time_t){ns / NS_PER_SEC}, &parts);
    IGNORE(strftime(date, sizeof(date), "%FT%T", &parts));
    begin_value(json, key, "");
    buffer_printf(&json->text, "\"%s.%06" PRId64 "Z\"", date, ns % NS_PER_SEC / NS_PER_US);
}

/* Returns whether the string has the same bytes. */
static bool append_string(struct buffer *out, const char *bytes, size_t length)
{
    bool is_exact = true;
    size_t copied = 0;
    buffer_puts(out, "\"");
    for (size_t at = 0, size; at < length; at += size) {
        uint32_t code;
        size = utf8_decode(bytes + at, length - at, &code);
        bool is_syntax = code == '"' || code == '\\';
        if (size && !is_syntax && !utf8_is_unprintable(code))
            continue;
        buffer_append(out, bytes + copied, at - copied);
        if (size && is_syntax)
            buffer_printf(out, "\\%c", (char)code);
        else
            buffer_printf(out, "\\u%04x", size ? code : REPLACEMENT_CHARACTER);
        is_exact &= size > 0;
        size = MAX(size, 1);
        copied = at + size;
    }
    buffer_append(out, bytes + copied, length - copied);
    buffer_puts(out, "\"");
    return is_exact;
}

void json_word(struct json *json, const char *key, const char *word)
{
    begin_value(json, key, "");
    if (word)
        append_string(&json->text, word, strlen(word));
    else
        buffer_puts(&json->text, "null");
}

static bool append_hex(struct buffer *out, const char *bytes, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    buffer_puts(out, "\"");
    for (size_t i = 0; i < length; i++)
        buffer_append(out, (char[]){digits[(uint8_t)bytes[i] >> 4], digits[bytes[i] & 0xf]}, 2);
    buffer_puts(out, "\"");
    return true;
}

static bool append_list(struct buffer *out, const char *bytes, size_t length,
                        bool (*append)(struct buffer *, const char *, size_t))
{
    bool is_exact = true;
    buffer_puts(out, "[");
    for (size_t at = 0, size; at < length; at += size + 1) {
        size = strnlen(bytes + at, length - at);
        buffer_puts(out, at ? "," : "");
        is_exact &= append(out, bytes + at, size);
    }
    buffer_puts(out, "]");
    return is_exact;
}

static void add_text(struct json *json, const char *key, struct json_text text, bool is_list)
{
    AUTO(buffer) struct buffer masked = {0};
    buffer_append(&masked, text.bytes, text.length);
    json->text.failed |= masked.failed;
    if (masked.failed)
        return;
    masks_apply(masked.data, masked.length, text.is_cut);
    const char *bytes = masked.data ? masked.data : "";

    struct buffer *out = &json->text;
    begin_value(json, key, "");
    bool is_exact = is_list ? append_list(out, bytes, text.length, append_string)
                            : append_string(out, bytes, text.length);
    if (is_exact || !key)
        return;
    begin_value(json, key, "_hex");
    if (is_list)
        append_list(out, bytes, text.length, append_hex);
    else
        append_hex(out, bytes, text.length);
}

void json_text(struct json *json, const char *key, struct json_text text)
{
    add_text(json, key, text, false);
}

void json_string(struct json *json, const char *key, const char *text)
{
    add_text(json, key, (struct json_text){text, strlen(text), false}, false);
}

void json_text_list(struct json *json, const char *key, struct json_text texts)
{
    add_text(json, key, texts, true);
}
