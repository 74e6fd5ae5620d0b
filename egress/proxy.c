/* Reads HTTPS_PROXY and NO_PROXY as curl does, and speaks CONNECT (RFC 9110 9.3.6). No message
 * quotes the proxy's address, which may hold a password. */
#include "egress/proxy.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <http_parser.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "egress/secrets.h"

#define DEFAULT_PORT 80
#define ENTRY_BYTES_MAX 300
#define SEPARATORS ", \t"

static struct {
    char *host;
    uint16_t port;
    struct buffer credentials; /* in base64 */
    struct buffer exceptions;
} proxy;

static void append_unescaped(struct buffer *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        char byte = text[i];
        if (byte == '%' && i + 2 < length && isxdigit((unsigned char)text[i + 1]) &&
            isxdigit((unsigned char)text[i + 2])) {
            byte = (char)strtoul((char[]){text[i + 1], text[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        buffer_append(out, &byte, 1);
    }
}

const char *proxy_configure(const char *url, const char *no_proxy)
{
    mem_free(TAKE(proxy.host));
    buffer_cleanup(&proxy.credentials);
    buffer_cleanup(&proxy.exceptions);
    if (!url || !*url)
        return NULL;

    AUTO(buffer) struct buffer whole = {0};
    struct http_parser_url parts;
    buffer_printf(&whole, "%s%s", strstr(url, "://") ? "" : "http://", url);
    http_parser_url_init(&parts);
    if (whole.failed || whole.length > UINT16_MAX ||
        strncasecmp(whole.data, "http://", strlen("http://")) != 0 ||
        http_parser_parse_url(whole.data, whole.length, 0, &parts) != 0)
        return "HTTPS_PROXY must have the form http://[USER:PASSWORD@]HOST[:PORT]";

    AUTO(buffer) struct buffer plain = {0};
    if (parts.field_set & (1 << UF_USERINFO)) {
        const char *user = whole.data + parts.field_data[UF_USERINFO].off;
        size_t length = parts.field_data[UF_USERINFO].len;
        append_unescaped(&plain, user, length);
        if (!memchr(user, ':', length))
            buffer_puts(&plain, ":");
        base64_append(&proxy.credentials, plain.data, plain.length);
    }
    buffer_puts(&proxy.exceptions, no_proxy ? no_proxy : "");
    proxy.port = parts.field_set & (1 << UF_PORT) ? parts.port : DEFAULT_PORT;
    proxy.host =
        mem_strndup(whole.data + parts.field_data[UF_HOST].off, parts.field_data[UF_HOST].len);
    bool failed = plain.failed || proxy.credentials.failed || proxy.exceptions.failed;
    return failed || !proxy.host ? "out of memory" : NULL;
}

const char *proxy_host(void)
{
    return proxy.host;
}

uint16_t proxy_port(void)
{
    return proxy.port;
}

/* `entry` is an address, or a range if `bits` is not NULL. */
static bool range_covers(const char *entry, const char *bits, int family, const uint8_t *address)
{
    uint8_t base[sizeof(struct in6_addr)];
    unsigned long width = family == AF_INET ? 32 : 128, count = width;
    char *end = NULL;
    if (bits)
        count = strtoul(bits, &end, 10);
    if (inet_pton(family, entry, base) != 1 || count > width || (bits && (end == bits || *end)))
        return false;
    return memcmp(base, address, count / 8) == 0 &&
           (count % 8 == 0 || (base[count / 8] ^ address[count / 8]) >> (8 - count % 8) == 0);
}

/* A name covers those below it too, with or without a leading "." or "*.". */
static bool name_covers(const char *entry, const char *host)
{
    entry += strspn(entry, "*.");
    size_t length = strlen(entry), host_length = strlen(host);
    if (length && entry[length - 1] == '.')
        length--;
    if (!length || length > host_length)
        return false;
    const char *tail = host + host_length - length;
    return strncasecmp(tail, entry, length) == 0 && (tail == host || tail[-1] == '.');
}

/* Takes `entry` apart in place. */
static bool entry_covers(char *entry, const char *host, uint16_t port)
{
    if (strcmp(entry, "*") == 0)
        return true;
    char *colon = strrchr(entry, ':');
    if (colon && (colon == strchr(entry, ':') || colon[-1] == ']')) {
        if (strtoul(colon + 1, NULL, 10) != port)
            return false;
        *colon = '\0';
    }
    char *bits = strchr(entry, '/');
    if (bits)
        *bits++ = '\0';
    entry += *entry == '[';
    entry[strcspn(entry, "]")] = '\0';

    uint8_t address[sizeof(struct in6_addr)];
    int family = strchr(host, ':') ? AF_INET6 : AF_INET;
    if (inet_pton(family, host, address) == 1)
        return range_covers(entry, bits, family, address);
    return !bits && name_covers(entry, host);
}

static bool list_covers(const char *list, const char *host, uint16_t port)
{
    while (*list) {
        char entry[ENTRY_BYTES_MAX] = {0};
        size_t length = strcspn(list, SEPARATORS);
        if (length < sizeof(entry) && entry_covers(memcpy(entry, list, length), host, port))
            return true;
        list += length + strspn(list + length, SEPARATORS);
    }
    return false;
}

bool proxy_applies(const char *host, uint16_t port)
{
    return proxy.host &&
           !list_covers("localhost,127.0.0.0/8,::1,::ffff:127.0.0.0/104", host, port) &&
           !list_covers(proxy.exceptions.data, host, port);
}

void proxy_request(const char *host, uint16_t port, struct buffer *request)
{
    const char *open = strchr(host, ':') ? "[" : "", *close = *open ? "]" : "";
    buffer_printf(request, "CONNECT %s%s%s:%u HTTP/1.1\r\nHost: %s%s%s:%u\r\n", open, host, close,
                  port, open, host, close, port);
    if (proxy.credentials.length)
        buffer_printf(request, "Proxy-Authorization: Basic %s\r\n", proxy.credentials.data);
    buffer_puts(request, "\r\n");
}

static int stop_at_body(http_parser *parser)
{
    *(bool *)parser->data = true;
    return 2; /* what follows is not HTTP */
}

int64_t proxy_reply(const char *bytes, size_t length)
{
    static const http_parser_settings settings = {.on_headers_complete = stop_at_body};
    bool whole = false;
    http_parser parser;
    if (!length)
        return 0;
    http_parser_init(&parser, HTTP_RESPONSE);
    parser.data = &whole;
    size_t taken =
        http_parser_execute(&parser, &settings, bytes, MIN(length, PROXY_REPLY_BYTES_MAX));
    if (HTTP_PARSER_ERRNO(&parser) != HPE_OK)
        return -EPROTO;
    if (!whole)
        return length >= PROXY_REPLY_BYTES_MAX ? -EPROTO : 0;
    if (parser.status_code / 100 == 2)
        return (int64_t)taken;
    return parser.status_code == HTTP_STATUS_FORBIDDEN ||
                   parser.status_code == HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED
               ? -EACCES
               : -ECONNREFUSED;
}
