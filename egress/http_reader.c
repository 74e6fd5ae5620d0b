/* HTTP framing: collects heads, refuses ambiguous ones, and copies bodies. A response's body and
 * trailers are masked. Chunk extensions are dropped. */
#include "egress/http_reader.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static int refuse(struct http_reader *reader, const char *problem)
{
    if (!reader->reason->length)
        buffer_printf(reader->reason, "an HTTP %s %s",
                      reader->type == HTTP_REQUEST ? "request" : "response", problem);
    return -1;
}

bool http_reader_next(const struct http_reader *reader, struct http_field *field)
{
    const char *name = field->value ? strchr(field->value, '\0') + 1 : reader->fields.data;
    if (!name || name >= reader->fields.data + reader->fields.length)
        return false;
    *field = (struct http_field){name, strchr(name, '\0') + 1};
    return true;
}

bool http_field_is(const struct http_field *field, const char *name)
{
    return strcasecmp(field->name, name) == 0;
}

static int collect(struct http_reader *reader, struct buffer *into, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' && (text[i] != '\t' || into == &reader->start))
            return refuse(reader, "has a control character in its head");
    buffer_append(into, text, length);
    return into->failed ? -1 : 0;
}

static int on_start(http_parser *parser, const char *text, size_t length)
{
    struct http_reader *reader = parser->data;
    return collect(reader, &reader->start, text, length);
}

static void end_value(struct http_reader *reader)
{
    struct buffer *fields = &reader->fields;
    if (!reader->in_value)
        return;
    while (isblank((unsigned char)fields->data[fields->length - 1]))
        fields->length--;
    buffer_append(fields, "", 1);
    reader->in_value = false;
}

static int on_name(http_parser *parser, const char *text, size_t length)
{
    struct http_reader *reader = parser->data;
    end_value(reader);
    if (memchr(text, ' ', length))
        return refuse(reader, "has a space in the name of a header");
    return collect(reader, &reader->fields, text, length);
}

static int on_value(http_parser *parser, const char *text, size_t length)
{
    struct http_reader *reader = parser->data;
    if (!reader->in_value)
        buffer_append(&reader->fields, "", 1);
    reader->in_value = true;
    return collect(reader, &reader->fields, text, length);
}

static bool is_framing(const struct http_field *field)
{
    return http_field_is(field, "Content-Length") || http_field_is(field, "Transfer-Encoding");
}

/* At most one field gives the length, and the parser has read it as anyone would. */
static bool framing_is_sound(const struct http_reader *reader)
{
    const http_parser *parser = &reader->parser;
    unsigned found = 0;
    for (struct http_field field = {0}; http_reader_next(reader, &field);) {
        if (!is_framing(&field))
            continue;
        if (found)
            return false;
        if (strcasecmp(field.value, "chunked") == 0 && parser->http_minor == 1)
            found = F_CHUNKED;
        else if (*field.value && !field.value[strspn(field.value, "0123456789")])
            found = F_CONTENTLENGTH;
        else
            return false;
    }
    return found == (parser->flags & (F_CHUNKED | F_CONTENTLENGTH));
}

static int on_head(http_parser *parser)
{
    struct http_reader *reader = parser->data;
    end_value(reader);
    buffer_append(&reader->start, "", 0);
    if (reader->fields.failed || reader->start.failed)
        return -1;
    if (parser->http_major != 1 || parser->http_minor > 1)
        return refuse(reader, "is of another version than 1.0 or 1.1");
    if (!framing_is_sound(reader))
        return refuse(reader, "has ambiguous framing");
    enum http_head_verdict verdict = reader->head(reader, reader->out);
    reader->chunked = verdict == HTTP_HEAD_PASSED && (parser->flags & F_CHUNKED);
    buffer_cleanup(&reader->start);
    buffer_cleanup(&reader->fields);
    return verdict;
}

static void put_body(struct http_reader *reader, const char *bytes, size_t length)
{
    if (!length)
        return;
    if (reader->chunked)
        buffer_printf(reader->out, "%zx\r\n", length);
    buffer_append(reader->out, bytes, length);
    if (reader->chunked)
        buffer_puts(reader->out, "\r\n");
}

static int on_body(http_parser *parser, const char *bytes, size_t length)
{
    struct http_reader *reader = parser->data;
    if (reader->type == HTTP_REQUEST) {
        put_body(reader, bytes, length);
        return 0;
    }
    AUTO(buffer) struct buffer masked = {0};
    mask_feed(&reader->mask, bytes, length, &masked);
    put_body(reader, masked.data, masked.length);
    return masked.failed ? -1 : 0;
}

static int put_trailers(struct http_reader *reader)
{
    end_value(reader);
    if (reader->fields.failed)
        return -1;
    AUTO(buffer) struct buffer text = {0};
    buffer_puts(&text, "0\r\n");
    for (struct http_field field = {0}; http_reader_next(reader, &field);) {
        if (is_framing(&field) || http_field_is(&field, "Host"))
            return refuse(reader, "has a trailer that belongs in its head");
        buffer_printf(&text, "%s: %s\r\n", field.name, field.value);
    }
    buffer_puts(&text, "\r\n");
    if (reader->type == HTTP_REQUEST) {
        buffer_append(reader->out, text.data, text.length);
    } else {
        mask_feed(&reader->mask, text.data, text.length, reader->out);
        mask_flush(&reader->mask, reader->out);
    }
    return text.failed ? -1 : 0;
}

static int on_end(http_parser *parser)
{
    struct http_reader *reader = parser->data;
    AUTO(buffer) struct buffer held = {0};
    mask_flush(&reader->mask, &held);
    put_body(reader, held.data, held.length);
    if (held.failed || (reader->chunked && put_trailers(reader) < 0))
        return -1;
    http_reader_cleanup(reader);
    reader->in_message = false;
    http_parser_pause(parser, 1);
    return 0;
}

int64_t http_reader_feed(struct http_reader *reader, const char *bytes, size_t length,
                         struct buffer *out)
{
    static const http_parser_settings settings = {
        .on_url = on_start,
        .on_status = on_start,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    if (!reader->in_message) {
        http_parser_init(&reader->parser, reader->type);
        reader->parser.data = reader;
        reader->in_message = true;
    }
    reader->out = out;
    size_t taken = http_parser_execute(&reader->parser, &settings, bytes, length);
    enum http_errno error = HTTP_PARSER_ERRNO(&reader->parser);
    /* The receiver of a message that is cut short sees that for itself. */
    if (error == HPE_OK || error == HPE_PAUSED || error == HPE_INVALID_EOF_STATE)
        return length ? (int64_t)taken : 0;
    if (error == HPE_UNEXPECTED_CONTENT_LENGTH || error == HPE_INVALID_TRANSFER_ENCODING)
        return refuse(reader, "has ambiguous framing");
    if (!reader->reason->length) {
        refuse(reader, "cannot be read: ");
        buffer_puts(reader->reason, http_errno_description(error));
    }
    return -1;
}

void http_reader_cleanup(struct http_reader *reader)
{
    buffer_cleanup(&reader->start);
    buffer_cleanup(&reader->fields);
    mask_cleanup(&reader->mask);
}
