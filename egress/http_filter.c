/* Judges and rewrites the heads of requests and responses. No reason quotes a response, or a
 * request after the swap. */
#include "egress/http_filter.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "egress/claimed_name.h"

enum request_kind {
    REQUEST_ORDINARY,
    REQUEST_HEAD,
    REQUEST_WEBSOCKET
};

static enum http_head_verdict refuse(const struct http_filter *filter, const char *reason)
{
    buffer_puts(filter->requests.reason, reason);
    return HTTP_HEAD_REFUSED;
}

static bool authority_holds(const struct http_filter *filter, const char *text, size_t length)
{
    size_t end = length;
    while (end && isdigit((unsigned char)text[end - 1]))
        end--;
    if (end && text[end - 1] == ':')
        length = end - 1;
    return claimed_name_holds(filter->name, text, length, "an HTTP request",
                              filter->requests.reason);
}

static bool target_holds(const struct http_filter *filter)
{
    const char *target = filter->requests.start.data;
    if (filter->requests.parser.method == HTTP_CONNECT)
        return authority_holds(filter, target, strlen(target));
    if (target[0] == '/' || strcmp(target, "*") == 0)
        return true;
    const char *scheme_end = strstr(target, "://");
    const char *authority = scheme_end ? scheme_end + strlen("://") : target;
    return authority_holds(filter, authority, strcspn(authority, "/?"));
}

static bool host_holds(const struct http_filter *filter)
{
    size_t count = 0;
    for (struct http_field field = {0}; http_reader_next(&filter->requests, &field);) {
        if (!http_field_is(&field, "Host"))
            continue;
        if (!authority_holds(filter, field.value, strlen(field.value)))
            return false;
        count++;
    }
    if (count == 1 || (count == 0 && filter->requests.parser.http_minor == 0))
        return true;
    refuse(filter, "an HTTP request must have one Host header");
    return false;
}

/* Offers that would lead to bytes in which we cannot see a name or a secret. */
static bool is_dropped(const struct http_filter *filter, const struct http_field *field)
{
    if (http_field_is(field, "Upgrade"))
        return filter->with_secrets ? strcasecmp(field->value, "websocket") != 0
                                    : strcasestr(field->value, "h2c") != NULL;
    return filter->with_secrets &&
           (http_field_is(field, "Accept-Encoding") || http_field_is(field, "TE") ||
            http_field_is(field, "Sec-WebSocket-Extensions"));
}

/* Returns whether the request still offers an upgrade. */
static bool write_request(const struct http_filter *filter, struct buffer *head)
{
    const struct http_reader *reader = &filter->requests;
    bool upgrade = false;
    buffer_printf(head, "%s %s HTTP/1.%d\r\n", http_method_str(reader->parser.method),
                  reader->start.data, reader->parser.http_minor);
    for (struct http_field field = {0}; http_reader_next(reader, &field);) {
        if (is_dropped(filter, &field))
            continue;
        upgrade |= http_field_is(&field, "Upgrade");
        buffer_printf(head, "%s: ", field.name);
        if (filter->with_secrets && !http_field_is(&field, "Host"))
            secrets_swap(filter->name, field.name, field.value, head);
        else
            buffer_puts(head, field.value);
        buffer_puts(head, "\r\n");
    }
    buffer_puts(head, filter->with_secrets ? "Accept-Encoding: identity\r\n\r\n" : "\r\n");
    return upgrade;
}

static enum http_head_verdict judge_request(struct http_reader *reader, struct buffer *out)
{
    struct http_filter *filter = container_of(reader, struct http_filter, requests);
    const http_parser *parser = &reader->parser;
    bool tunnel = parser->method == HTTP_CONNECT;
    if (!target_holds(filter) || !host_holds(filter))
        return HTTP_HEAD_REFUSED;
    if (tunnel && (filter->with_secrets || (parser->flags & (F_CHUNKED | F_CONTENTLENGTH))))
        return refuse(filter, "an HTTP CONNECT can have neither a body nor a secret");
    if (filter->unanswered.length == HTTP_PIPELINE_MAX)
        return refuse(filter, "too many HTTP requests await their responses");

    AUTO(buffer) struct buffer head = {0};
    bool upgrade = write_request(filter, &head);
    if (filter->with_secrets) {
        char kind = upgrade ? REQUEST_WEBSOCKET : REQUEST_ORDINARY;
        if (parser->method == HTTP_HEAD)
            kind = REQUEST_HEAD;
        buffer_append(&filter->unanswered, &kind, 1);
    } else {
        filter->may_switch = upgrade || tunnel;
    }
    if (head.failed || filter->unanswered.failed || filter->sent_early.failed)
        return refuse(filter, "the head of an HTTP request is too long");

    size_t sent = filter->sent_early.length;
    if (sent && (sent > head.length || memcmp(head.data, filter->sent_early.data, sent) != 0))
        return refuse(filter, "an HTTP request line is malformed");
    buffer_append(out, head.data + sent, head.length - sent);
    buffer_cleanup(&filter->sent_early);
    return HTTP_HEAD_PASSED;
}

static enum http_head_verdict judge_response(struct http_reader *reader, struct buffer *out)
{
    struct http_filter *filter = container_of(reader, struct http_filter, responses);
    struct buffer *unanswered = &filter->unanswered;
    unsigned status = reader->parser.status_code;
    int kind = unanswered->length ? unanswered->data[0] : REQUEST_ORDINARY;
    bool interim = status < HTTP_STATUS_OK;
    bool bodiless = interim || kind == REQUEST_HEAD || status == HTTP_STATUS_NO_CONTENT ||
                    status == HTTP_STATUS_NOT_MODIFIED;
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
        if (kind != REQUEST_WEBSOCKET || unanswered->length != 1 || filter->requests.in_message)
            return refuse(filter, "the server switched protocols out of turn");
        filter->websocket = true;
    }
    if (!interim && unanswered->length)
        memmove(unanswered->data, unanswered->data + 1, unanswered->length--);

    AUTO(buffer) struct buffer head = {0};
    buffer_printf(&head, "HTTP/1.%d %03u %s\r\n", reader->parser.http_minor, status,
                  reader->start.data);
    for (struct http_field field = {0}; http_reader_next(reader, &field);) {
        if (http_field_is(&field, "Sec-WebSocket-Extensions") ||
            (!bodiless && http_field_is(&field, "Content-Encoding") && *field.value &&
             strcasecmp(field.value, "identity") != 0))
            return refuse(filter, "the server compressed a response unasked, so a secret in it "
                                  "could not be masked");
        buffer_printf(&head, "%s: %s\r\n", field.name, field.value);
    }
    buffer_puts(&head, "\r\n");
    if (head.failed)
        return HTTP_HEAD_REFUSED;
    mask_feed(&reader->mask, head.data, head.length, out);
    mask_flush(&reader->mask, out);
    return bodiless ? HTTP_HEAD_WITHOUT_BODY : HTTP_HEAD_PASSED;
}

/* Takes one byte of the head of a server's frame (RFC 6455 5.2). */
static int64_t read_frame_head(struct http_filter *filter, uint8_t byte, struct buffer *out)
{
    enum {
        RESERVED_BITS = 0x70,
        SCRAMBLED = 0x80,
        LENGTH_16 = 126,
        LENGTH_64 = 127
    };
    uint8_t *head = filter->frame_head;
    head[filter->frame_head_length++] = byte;
    if (filter->frame_head_length < 2)
        return 1;
    if ((head[0] & RESERVED_BITS) || (head[1] & SCRAMBLED))
        return refuse(filter, "the server sent an encoded WebSocket frame");
    size_t length = 2 + (head[1] == LENGTH_16 ? 2 : 0) + (head[1] == LENGTH_64 ? 8 : 0);
    if (filter->frame_head_length < length)
        return 1;
    for (size_t i = length == 2 ? 1 : 2; i < length; i++)
        filter->frame_left = filter->frame_left << 8 | head[i];
    buffer_append(out, head, length);
    filter->frame_head_length = 0;
    return 1;
}

/* Each frame is masked by itself, since the guest may wait for its last byte. */
static int64_t read_frames(struct http_filter *filter, const char *bytes, size_t length,
                           struct buffer *out)
{
    if (!length)
        return 0;
    if (!filter->frame_left)
        return read_frame_head(filter, (uint8_t)bytes[0], out);
    size_t taken = MIN(length, filter->frame_left);
    mask_feed(&filter->responses.mask, bytes, taken, out);
    filter->frame_left -= taken;
    if (!filter->frame_left)
        mask_flush(&filter->responses.mask, out);
    return (int64_t)taken;
}

void http_filter_init(struct http_filter *filter, const char *name, bool with_secrets,
                      struct buffer *reason)
{
    *filter = (struct http_filter){
        .name = name,
        .with_secrets = with_secrets,
        .requests = {.head = judge_request, .type = HTTP_REQUEST, .reason = reason},
        .responses = {.head = judge_response, .type = HTTP_RESPONSE, .reason = reason},
    };
}

void http_filter_cleanup(struct http_filter *filter)
{
    http_reader_cleanup(&filter->requests);
    http_reader_cleanup(&filter->responses);
    buffer_cleanup(&filter->sent_early);
    buffer_cleanup(&filter->unanswered);
}

int64_t http_filter_requests(struct http_filter *filter, const char *bytes, size_t length,
                             struct buffer *out)
{
    if (filter->websocket) {
        buffer_append(out, bytes, length);
        return (int64_t)length;
    }
    size_t done = 0;
    while (done < length) {
        int64_t taken = http_reader_feed(&filter->requests, bytes + done, length - done, out);
        if (taken < 0)
            return -1;
        done += (size_t)taken;
        if (filter->may_switch && !filter->requests.in_message)
            break;
    }
    return (int64_t)done;
}

bool http_filter_responses(struct http_filter *filter, const char *bytes, size_t length,
                           struct buffer *out)
{
    size_t done = 0;
    do {
        int64_t taken = filter->websocket ? read_frames(filter, bytes + done, length - done, out)
                                          : http_reader_feed(&filter->responses, bytes + done,
                                                             length - done, out);
        if (taken < 0)
            return false;
        done += (size_t)taken;
    } while (done < length);
    return true;
}
