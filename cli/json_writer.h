/* Writes JSON that holds the guest's bytes, on one line. Unlike json-c's, it is valid UTF-8
 * whatever they are, and has no character that a terminal would obey. */
#pragma once

#include "base/buffer.h"

/* Zeroed, it is empty. A key is NULL in an array, and at the top. */
struct json {
    struct buffer text;
    bool needs_comma;
};

void json_cleanup(struct json *json);

/* `bracket` is one of "{[" and "}]". */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);
void json_number(struct json *json, const char *key, int64_t number);
void json_boolean(struct json *json, const char *key, bool value);
void json_seconds(struct json *json, const char *key, int64_t ns);
/* As RFC 3339, in UTC. */
void json_time(struct json *json, const char *key, int64_t monotonic_ns);
/* Our own plain ASCII, or null. */
void json_word(struct json *json, const char *key, const char *word);

struct json_text {
    const char *bytes;
    size_t length;
    bool is_cut;
};
/* Outside text, with the secrets masked. A byte that is not UTF-8 becomes U+FFFD, and then a second
 * key, which ends in "_hex", has all the bytes. */
void json_text(struct json *json, const char *key, struct json_text text);
void json_string(struct json *json, const char *key, const char *text);
/* The same for texts that each end in a NUL, as an array. */
void json_text_list(struct json *json, const char *key, struct json_text texts);
