/* The table of secrets, the swap and the mask.
 *
 * How much the mask holds back never depends on whether the bytes begin a secret: a guest that can
 * make a server echo its guesses would otherwise learn the secret a byte at a time. */
#include "egress/secrets.h"

#include <openssl/evp.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "egress/inspect.h"

#define SECRET_BYTES_MIN 8
#define BASE64_GROUP 3

/* A form in which a secret may come back. In base64, the character on either side of `text` may
 * hold some of its bits. */
struct form {
    char *text;
    size_t length, before, after;
};

struct secret {
    char *placeholder, *value;
    struct buffer hosts; /* each with its NUL */
    struct form forms[1 + BASE64_GROUP];
};

static struct secret secrets[INSPECT_SECRETS_MAX];
static size_t secret_count;
static size_t longest_form;
static bool beyond_words; /* some secret has a space, or a byte outside ASCII */

void base64_append(struct buffer *out, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i += BASE64_GROUP) {
        unsigned char group[5];
        EVP_EncodeBlock(group, (const unsigned char *)bytes + i,
                        (int)MIN(length - i, BASE64_GROUP));
        buffer_append(out, group, 4);
    }
}

/* The base64 of `value` where `offset` other bytes of a group come before it. */
static struct form encoded_form(const char *value, size_t offset)
{
    AUTO(buffer) struct buffer plain = {0};
    AUTO(buffer) struct buffer encoded = {0};
    buffer_printf(&plain, "%*s%s", (int)offset, "", value);
    base64_append(&encoded, plain.data, plain.length);
    if (plain.failed || encoded.failed)
        return (struct form){0};
    size_t start = (offset * 8 + 5) / 6, length = plain.length * 8 / 6 - start;
    return (struct form){mem_strndup(encoded.data + start, length), length, offset != 0,
                         plain.length % BASE64_GROUP != 0};
}

static bool is_control(unsigned char byte)
{
    return byte < ' ' || byte == 0x7f;
}

static bool is_in_word(unsigned char byte)
{
    return byte > ' ' && byte < 0x7f;
}

static const char *secret_init(struct secret *secret, const char *placeholder, const char *value)
{
    size_t length = strlen(value);
    if (!*placeholder || length < SECRET_BYTES_MIN || length > INSPECT_SECRET_BYTES_MAX)
        return "a secret must have 8 to 8192 bytes";
    /* A server would trim them, and echo what the mask does not know. */
    if (value[0] == ' ' || value[length - 1] == ' ')
        return "a secret cannot start or end with a space";
    for (size_t i = 0; i < length; i++) {
        if (is_control((unsigned char)value[i]))
            return "a secret cannot hold a control character, such as a line end";
        beyond_words |= !is_in_word((unsigned char)value[i]);
    }
    secret->placeholder = mem_strdup(placeholder);
    secret->value = mem_strdup(value);
    secret->forms[BASE64_GROUP] = (struct form){.text = secret->value, .length = length};
    for (size_t offset = 0; offset < BASE64_GROUP; offset++) {
        struct form form = secret->forms[offset] = encoded_form(value, offset);
        if (!form.text)
            return "out of memory";
        longest_form = MAX(longest_form, form.before + form.length + form.after);
    }
    return secret->placeholder && secret->value ? NULL : "out of memory";
}

const char *inspect_add_secret(const char *placeholder, const char *value, const char *host)
{
    size_t index = 0;
    while (index < secret_count && strcmp(secrets[index].placeholder, placeholder) != 0)
        index++;
    if (index == INSPECT_SECRETS_MAX)
        return "there are more than 64 secrets";
    struct secret *secret = &secrets[index];
    if (index == secret_count) {
        const char *problem = secret_init(secret, placeholder, value);
        if (problem)
            return problem;
        secret_count++;
    }
    buffer_append(&secret->hosts, host, strlen(host) + 1);
    return secret->hosts.failed ? "out of memory" : NULL;
}

static bool secret_is_for(const struct secret *secret, const char *name)
{
    size_t name_length = strlen(name);
    for (size_t at = 0; at < secret->hosts.length;) {
        const char *host = secret->hosts.data + at;
        size_t length = strlen(host);
        if (strcasecmp(host, name) == 0)
            return true;
        if (strncmp(host, "*.", 2) == 0 && name_length >= length &&
            strcasecmp(host + 1, name + name_length - (length - 1)) == 0)
            return true;
        at += length + 1;
    }
    return false;
}

bool secrets_exist_for(const char *name)
{
    for (size_t i = 0; i < secret_count; i++)
        if (secret_is_for(&secrets[i], name))
            return true;
    return false;
}

/* Returns whether `text` held a placeholder. */
static bool swap_text(const char *name, const char *text, struct buffer *out)
{
    for (bool swapped = false;; swapped = true) {
        const struct secret *first = NULL;
        const char *first_at = NULL;
        for (size_t i = 0; i < secret_count; i++) {
            const char *at = strstr(text, secrets[i].placeholder);
            if (at && (!first || at < first_at) && secret_is_for(&secrets[i], name)) {
                first = &secrets[i];
                first_at = at;
            }
        }
        out->failed |= out->length > SECRETS_HEAD_BYTES_MAX;
        if (!first || out->failed) {
            buffer_puts(out, text);
            return swapped;
        }
        buffer_append(out, text, (size_t)(first_at - text));
        buffer_puts(out, first->value);
        text = first_at + strlen(first->placeholder);
    }
}

/* Appends nothing unless `value` is Basic credentials with a placeholder. */
static bool swap_basic(const char *name, const char *value, struct buffer *out)
{
    static const char scheme[] = "Basic ";
    if (strncasecmp(value, scheme, strlen(scheme)) != 0)
        return false;
    const char *encoded = value + strlen(scheme);
    size_t length = strlen(encoded);
    AUTO(mem) unsigned char *plain = mem_zalloc(length + 1);
    AUTO(buffer) struct buffer swapped = {0};
    if (!plain || EVP_DecodeBlock(plain, (const unsigned char *)encoded, (int)length) < 0 ||
        !swap_text(name, (const char *)plain, &swapped))
        return false;
    out->failed |= swapped.failed;
    buffer_puts(out, scheme);
    base64_append(out, swapped.data, swapped.length);
    return true;
}

void secrets_swap(const char *name, const char *field, const char *value, struct buffer *out)
{
    if (strcasecmp(field, "Authorization") != 0 || !swap_basic(name, value, out))
        swap_text(name, value, out);
}

static void mask_form(struct mask *mask, const struct form *form)
{
    const char *seen = mask->seen.data;
    size_t length = mask->seen.length;
    for (size_t at = 0; at < length; at++) {
        const char *found = memmem(seen + at, length - at, form->text, form->length);
        if (!found)
            return;
        at = (size_t)(found - seen);
        size_t start = at - MIN(at, form->before), end = at + form->length;
        if (start < at && !is_in_word((unsigned char)seen[start]))
            start = at;
        if (form->after && end < length && is_in_word((unsigned char)seen[end]))
            end++;
        memset(mask->masked.data + start, '*', end - start);
    }
}

static void keep_last(struct buffer *buffer, size_t count)
{
    memmove(buffer->data, buffer->data + buffer->length - count, count + 1);
    buffer->length = count;
}

void mask_feed(struct mask *mask, const char *bytes, size_t length, struct buffer *out)
{
    buffer_append(&mask->seen, bytes, length);
    buffer_append(&mask->masked, bytes, length);
    if (mask->seen.failed || mask->masked.failed) {
        out->failed = true;
        return;
    }
    for (size_t i = 0; i < secret_count; i++)
        for (size_t j = 0; j < ARRAY_SIZE(secrets[i].forms); j++)
            mask_form(mask, &secrets[i].forms[j]);

    size_t held = 0;
    for (; held < mask->seen.length && held + 1 < longest_form; held++) {
        unsigned char byte = (unsigned char)mask->seen.data[mask->seen.length - 1 - held];
        if (beyond_words ? is_control(byte) : !is_in_word(byte))
            break;
    }
    buffer_append(out, mask->masked.data, mask->masked.length - held);
    keep_last(&mask->seen, held);
    keep_last(&mask->masked, held);
}

void mask_flush(struct mask *mask, struct buffer *out)
{
    if (mask->seen.failed || mask->masked.failed)
        out->failed = true;
    else
        buffer_append(out, mask->masked.data, mask->masked.length);
    mask_cleanup(mask);
}

void mask_cleanup(struct mask *mask)
{
    buffer_cleanup(&mask->seen);
    buffer_cleanup(&mask->masked);
}
