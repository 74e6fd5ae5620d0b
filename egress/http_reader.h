/* One direction of HTTP/1.x, taken apart by http-parser and written out afresh, so that the
 * receiver cannot see other message boundaries than we did. */
#pragma once

#include <http_parser.h>

#include "egress/secrets.h"

struct http_field {
    const char *name, *value;
};

enum http_head_verdict {
    HTTP_HEAD_REFUSED = -1,
    HTTP_HEAD_PASSED,
    HTTP_HEAD_WITHOUT_BODY
};

struct http_reader {
    /* Set by the owner. `head` judges a whole head, whose framing is sound, and appends it. */
    enum http_head_verdict (*head)(struct http_reader *reader, struct buffer *out);
    enum http_parser_type type;
    struct buffer *reason;

    http_parser parser;
    struct buffer start;  /* the target of a request, or the phrase of a response */
    struct buffer fields; /* names and values in turn, each with its NUL */
    struct mask mask;     /* of a response's body */
    struct buffer *out;
    bool in_message, in_value, chunked;
};

/* Reads up to the end of one message, at which `in_message` turns false. Returns the bytes taken,
 * or -1 with a reason. A `length` of 0 is the end of the stream. */
MUST_CHECK int64_t http_reader_feed(struct http_reader *reader, const char *bytes, size_t length,
                                    struct buffer *out);
/* Steps through the head's fields, from a zeroed `field`. */
bool http_reader_next(const struct http_reader *reader, struct http_field *field);
bool http_field_is(const struct http_field *field, const char *name);
void http_reader_cleanup(struct http_reader *reader);
