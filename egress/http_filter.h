/* The rules for an HTTP/1.x connection: each request names the host that was dialled, and inside
 * TLS that we have opened, secrets go in and are masked on the way back. */
#pragma once

#include "egress/http_reader.h"

#define HTTP_PIPELINE_MAX 1024
#define WEBSOCKET_HEAD_BYTES_MAX 10

struct http_filter {
    const char *name;
    bool with_secrets;
    struct http_reader requests, responses;
    /* How the next request starts, if the server has been sent that already. */
    struct buffer sent_early;
    /* Without secrets: the last request asked for another protocol, which may follow it. */
    bool may_switch;

    /* With secrets. */
    struct buffer unanswered; /* a byte for each request */
    bool websocket;
    uint8_t frame_head[WEBSOCKET_HEAD_BYTES_MAX];
    size_t frame_head_length;
    uint64_t frame_left;
};

/* Borrows `name` and `reason`, which a refusal is appended to. */
void http_filter_init(struct http_filter *filter, const char *name, bool with_secrets,
                      struct buffer *reason);
void http_filter_cleanup(struct http_filter *filter);
/* Returns the bytes taken, which is all unless `may_switch` is then set, or -1 to refuse. */
MUST_CHECK int64_t http_filter_requests(struct http_filter *filter, const char *bytes,
                                        size_t length, struct buffer *out);
/* With secrets only. A `length` of 0 is the end. Returns false to refuse. */
MUST_CHECK bool http_filter_responses(struct http_filter *filter, const char *bytes, size_t length,
                                      struct buffer *out);
