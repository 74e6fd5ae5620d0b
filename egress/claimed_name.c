/* Compares claimed names, and finds the one in a TLS ClientHello (RFC 8446 4.1.2, RFC 6066 3). */
#include "egress/claimed_name.h"

#include <openssl/ssl.h>
#include <string.h>
#include <strings.h>

#define SHOWN_BYTES_MAX 100

bool claimed_name_holds(const char *name, const char *claimed, size_t length, const char *what,
                        struct buffer *reason)
{
    if (length && claimed[length - 1] == '.')
        length--;
    if (length == strlen(name) && strncasecmp(name, claimed, length) == 0)
        return true;
    buffer_printf(reason, "%s names another host, \"", what);
    buffer_append_escaped(reason, claimed, MIN(length, SHOWN_BYTES_MAX));
    buffer_puts(reason, "\"");
    return false;
}

struct span {
    const char *bytes;
    size_t length;
};

static bool take(struct span *from, size_t length, struct span *taken)
{
    if (length > from->length)
        return false;
    *taken = (struct span){from->bytes, length};
    *from = (struct span){from->bytes + length, from->length - length};
    return true;
}

static bool take_number(struct span *from, size_t width, size_t *number)
{
    struct span digits;
    if (!take(from, width, &digits))
        return false;
    *number = 0;
    for (size_t i = 0; i < width; i++)
        *number = *number << 8 | (uint8_t)digits.bytes[i];
    return true;
}

/* A vector is led by its length, in `width` bytes. */
static bool take_vector(struct span *from, size_t width, struct span *vector)
{
    size_t length;
    return take_number(from, width, &length) && take(from, length, vector);
}

static int malformed(struct buffer *reason)
{
    buffer_puts(reason, "its TLS hello is malformed or too long");
    return -1;
}

static int check_body(struct span body, const char *name, struct buffer *reason)
{
    struct span skipped, extensions = {0};
    /* The version and random bytes, the session, the ciphers and the compression methods. */
    if (!take(&body, 2 + SSL3_RANDOM_SIZE, &skipped) || !take_vector(&body, 1, &skipped) ||
        !take_vector(&body, 2, &skipped) || !take_vector(&body, 1, &skipped) ||
        (body.length && !take_vector(&body, 2, &extensions)) || body.length)
        return malformed(reason);

    while (extensions.length) {
        size_t type;
        struct span data, list, claimed;
        if (!take_number(&extensions, 2, &type) || !take_vector(&extensions, 2, &data))
            return malformed(reason);
        if (type != TLSEXT_TYPE_server_name)
            continue;
        if (!take_vector(&data, 2, &list) || data.length || !take_number(&list, 1, &type) ||
            type != TLSEXT_NAMETYPE_host_name || !take_vector(&list, 2, &claimed) || list.length)
            return malformed(reason);
        if (!claimed_name_holds(name, claimed.bytes, claimed.length, "its TLS hello", reason))
            return -1;
    }
    return 1;
}

int tls_hello_check(struct tls_hello *hello, const struct buffer *stream, const char *name,
                    struct buffer *reason)
{
    for (;;) {
        struct span rest = {stream->data + hello->consumed, stream->length - hello->consumed};
        struct span version, fragment, body;
        size_t type = SSL3_RT_HANDSHAKE;
        bool whole = take_number(&rest, 1, &type) && take(&rest, 2, &version) &&
                     take_vector(&rest, 2, &fragment);
        if (type != SSL3_RT_HANDSHAKE)
            return malformed(reason);
        if (!whole)
            return stream->length > TLS_HELLO_BYTES_MAX ? malformed(reason) : 0;
        hello->consumed = stream->length - rest.length;
        buffer_append(&hello->message, fragment.bytes, fragment.length);

        struct span message = {hello->message.data, hello->message.length};
        if (hello->message.failed || !take_number(&message, 1, &type) ||
            type != SSL3_MT_CLIENT_HELLO)
            return malformed(reason);
        if (take_vector(&message, 3, &body))
            return message.length ? malformed(reason) : check_body(body, name, reason);
    }
}
