/* Tells from the guest's first bytes which protocol a connection carries, and hands it to the
 * filter for that. What the server says first decides nothing.
 *
 * Text that may yet become an HTTP request line is passed on as it comes, because another protocol
 * may wait for an answer to it. No server acts on a request before the line's end, which is held
 * back with the rest of the head. */
#include "egress/inspect.h"

#include <ctype.h>
#include <openssl/ssl.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/prefix.h"
#include "egress/claimed_name.h"
#include "egress/http_filter.h"
#include "egress/tls_bridge.h"

/* A first word may be anything for this long, and beyond that only a token, as a method is. */
#define ANY_WORD_BYTES_MAX 64
#define TOKEN_SIGNS "!#$%&'*+-.^_`|~"
/* A server may part a request line at any of these (RFC 9112 3). */
#define BLANKS " \t\v\f\r"

enum stage {
    STAGE_OPENING,
    STAGE_HTTP,
    STAGE_BRIDGE,
    STAGE_RAW,
    STAGE_REFUSED
};

struct inspect {
    char *name;
    enum stage stage;
    bool opens_tls; /* the host has secrets, and the guest has not chosen plain HTTP */
    struct buffer opening;
    size_t opening_sent, blank_bytes, word_bytes;
    struct tls_hello hello;
    struct http_filter http;
    struct tls_bridge *bridge;
    struct buffer reason;
};

struct inspect *inspect_new(const char *name)
{
    AUTO(mem) struct inspect *inspect = MEM_NEW(struct inspect);
    if (!inspect)
        return NULL;
    inspect->name = mem_strdup(name);
    if (!inspect->name)
        return NULL;
    inspect->opens_tls = secrets_exist_for(name);
    http_filter_init(&inspect->http, inspect->name, false, &inspect->reason);
    return TAKE(inspect);
}

static void forget_opening(struct inspect *inspect)
{
    buffer_cleanup(&inspect->opening);
    buffer_cleanup(&inspect->hello.message);
    inspect->opening_sent = inspect->blank_bytes = inspect->word_bytes = 0;
    inspect->hello.consumed = 0;
}

void inspect_free(struct inspect *inspect)
{
    if (!inspect)
        return;
    forget_opening(inspect);
    tls_bridge_free(inspect->bridge);
    http_filter_cleanup(&inspect->http);
    buffer_cleanup(&inspect->reason);
    mem_free(inspect->name);
    mem_free(inspect);
}

static enum stage send_opening(struct inspect *inspect, struct inspect_output *output,
                               enum stage next)
{
    buffer_append(&output->to_server, inspect->opening.data + inspect->opening_sent,
                  inspect->opening.length - inspect->opening_sent);
    inspect->opening_sent = inspect->opening.length;
    return next;
}

static enum stage refuse(struct inspect *inspect, const char *reason)
{
    buffer_puts(&inspect->reason, reason);
    return STAGE_REFUSED;
}

/* Some servers take any low version in the first record, and some skip alerts before it. */
static bool may_be_tls(const struct buffer *opening)
{
    uint8_t type = (uint8_t)opening->data[0], major = (uint8_t)opening->data[1];
    if (type < SSL3_RT_CHANGE_CIPHER_SPEC || type > SSL3_RT_APPLICATION_DATA)
        return false;
    return opening->length == 1 || major == SSL3_VERSION_MAJOR ||
           (type == SSL3_RT_HANDSHAKE && major < 0x10);
}

static enum stage open_tls(struct inspect *inspect, struct inspect_output *output)
{
    static const char alert[] = {SSL3_RT_ALERT, 3, 3, 0, 2, SSL3_AL_FATAL, TLS1_AD_ACCESS_DENIED};
    const struct buffer *opening = &inspect->opening;
    if (opening->length == 1)
        return STAGE_OPENING;
    int result = tls_hello_check(&inspect->hello, opening, inspect->name, &inspect->reason);
    if (result == 0)
        return STAGE_OPENING;
    if (result < 0) {
        buffer_append(&output->to_guest, alert, sizeof(alert));
        return STAGE_REFUSED;
    }
    if (!inspect->opens_tls)
        return send_opening(inspect, output, STAGE_RAW);
    if (output->guest_done)
        return refuse(inspect, "the server closed the connection before the TLS handshake");
    inspect->bridge = tls_bridge_new(inspect->name, &inspect->reason);
    return inspect->bridge &&
                   tls_bridge_feed(inspect->bridge, true, opening->data, opening->length, output)
               ? STAGE_BRIDGE
               : STAGE_REFUSED;
}

/* Whether a first line, from the blank after its first word, is one that a web server may serve. */
static bool is_request_line(const char *rest, size_t length)
{
    static const char version[] = "HTTP/";
    for (size_t i = 0; i + strlen(version) < length; i++)
        if (isspace((unsigned char)rest[i]) &&
            strncasecmp(rest + i + 1, version, strlen(version)) == 0)
            return true;
    rest += strspn(rest, BLANKS);
    return strncasecmp(rest, "http://", strlen("http://")) == 0 ||
           strncasecmp(rest, "https://", strlen("https://")) == 0;
}

static bool continues_word(unsigned char byte, size_t offset)
{
    return isgraph(byte) &&
           (offset < ANY_WORD_BYTES_MAX || isalnum(byte) || strchr(TOKEN_SIGNS, byte));
}

/* Servers built on http-parser read only the first letter of "HTTP/", or of Icecast's "ICE/". */
static bool is_loose_request_line(const char *line, const char *rest, size_t length)
{
#define AS_TEXT(number, name, text) #text,
    static const char *const methods[] = {HTTP_METHOD_MAP(AS_TEXT)};
    size_t method_length = (size_t)(rest - line);
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
        if (strlen(methods[i]) == method_length && memcmp(methods[i], line, method_length) == 0)
            return length &&
                   (memmem(rest + 1, length - 1, " H", 2) || memmem(rest + 1, length - 1, " I", 2));
    return false;
}

static enum stage open_text(struct inspect *inspect, struct inspect_output *output)
{
    const struct buffer *opening = &inspect->opening;
    inspect->blank_bytes += strspn(opening->data + inspect->blank_bytes, BLANKS "\n");
    const char *line = opening->data + inspect->blank_bytes, *end = opening->data + opening->length;
    while (continues_word((unsigned char)line[inspect->word_bytes], inspect->word_bytes))
        inspect->word_bytes++;
    const char *rest = line + inspect->word_bytes;
    if (rest < end && !isspace((unsigned char)*rest))
        return send_opening(inspect, output, STAGE_RAW);

    const char *unseen = MAX(rest, opening->data + inspect->opening_sent);
    const char *line_end = memchr(unseen, '\n', (size_t)(end - unseen));
    if (!line_end && opening->length <= HTTP_MAX_HEADER_SIZE)
        return send_opening(inspect, output, STAGE_OPENING);
    size_t length = (size_t)((line_end ? line_end : end) - rest);
    if (!line_end && (!length || rest[strspn(rest, BLANKS)] == '/'))
        return refuse(inspect, "an HTTP request line is too long");
    if (!is_request_line(rest, length) && !is_loose_request_line(line, rest, length))
        return send_opening(inspect, output, STAGE_RAW);
    if (has_prefix(line, "PRI * "))
        return refuse(inspect, "the host names in HTTP/2 without TLS cannot be checked; allow and "
                               "dial the server's address instead");

    if (inspect->opening_sent > inspect->blank_bytes)
        buffer_append(&inspect->http.sent_early, line,
                      inspect->opening_sent - inspect->blank_bytes);
    inspect->opens_tls = false;
    return STAGE_HTTP;
}

/* Takes bytes up to the end of a request after which another protocol may start. */
static size_t pass_http(struct inspect *inspect, const char *bytes, size_t length,
                        struct inspect_output *output)
{
    int64_t taken = http_filter_requests(&inspect->http, bytes, length, &output->to_server);
    if (taken < 0) {
        inspect->stage = STAGE_REFUSED;
        return length;
    }
    if (inspect->http.may_switch && !inspect->http.requests.in_message) {
        inspect->http.may_switch = false;
        inspect->stage = STAGE_OPENING;
    }
    return (size_t)taken;
}

/* Returns true if the opening turned out to be HTTP, and has moved to `replay`. */
static bool pass_opening(struct inspect *inspect, const char *bytes, size_t length,
                         struct inspect_output *output, struct buffer *replay)
{
    buffer_append(&inspect->opening, bytes, length);
    if (inspect->opening.failed)
        inspect->stage = STAGE_REFUSED;
    else if (may_be_tls(&inspect->opening))
        inspect->stage = open_tls(inspect, output);
    else
        inspect->stage = open_text(inspect, output);

    if (inspect->stage == STAGE_HTTP) {
        buffer_cleanup(replay);
        *replay = inspect->opening;
        inspect->opening = (struct buffer){0};
    }
    if (inspect->stage != STAGE_OPENING)
        forget_opening(inspect);
    return inspect->stage == STAGE_HTTP;
}

static void pass_clear(struct inspect *inspect, const char *bytes, size_t length,
                       struct inspect_output *output)
{
    AUTO(buffer) struct buffer replay = {0};
    while (length && inspect->stage != STAGE_REFUSED) {
        if (inspect->stage == STAGE_HTTP) {
            size_t taken = pass_http(inspect, bytes, length, output);
            bytes += taken;
            length -= taken;
        } else if (inspect->stage == STAGE_RAW) {
            buffer_append(&output->to_server, bytes, length);
            return;
        } else if (pass_opening(inspect, bytes, length, output, &replay)) {
            bytes = replay.data;
            length = replay.length;
        } else {
            return;
        }
    }
}

static enum inspect_verdict conclude(struct inspect *inspect, const struct inspect_output *output)
{
    if (output->to_guest.failed || output->to_server.failed)
        inspect->stage = STAGE_REFUSED;
    if (inspect->stage == STAGE_REFUSED)
        return INSPECT_REFUSED;
    return inspect->stage == STAGE_RAW ? INSPECT_RAW : INSPECT_MORE;
}

enum inspect_verdict inspect_from_guest(struct inspect *inspect, const void *bytes, size_t length,
                                        struct inspect_output *output)
{
    if (inspect->stage == STAGE_BRIDGE) {
        if (!tls_bridge_feed(inspect->bridge, true, bytes, length, output))
            inspect->stage = STAGE_REFUSED;
    } else if (length) {
        pass_clear(inspect, bytes, length, output);
    } else {
        /* One byte that might have begun a TLS record claims no name. */
        if (inspect->opening.length == 1)
            send_opening(inspect, output, inspect->stage);
        output->server_done = true;
    }
    return conclude(inspect, output);
}

enum inspect_verdict inspect_from_server(struct inspect *inspect, const void *bytes, size_t length,
                                         struct inspect_output *output)
{
    if (inspect->stage == STAGE_BRIDGE) {
        if (!tls_bridge_feed(inspect->bridge, false, bytes, length, output))
            inspect->stage = STAGE_REFUSED;
    } else if (inspect->stage != STAGE_REFUSED) {
        buffer_append(&output->to_guest, bytes, length);
        output->guest_done |= length == 0;
    }
    return conclude(inspect, output);
}

bool inspect_ignores_server(const struct inspect *inspect)
{
    return !inspect->opens_tls;
}

const char *inspect_reason(const struct inspect *inspect)
{
    return inspect->reason.length ? inspect->reason.data : "egress is out of memory";
}
