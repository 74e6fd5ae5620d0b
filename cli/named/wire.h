/* What a supervisor and its clients send each other: one JSON object in each SOCK_SEQPACKET
 * message, with any descriptors. A request names its type in "request". A reply that has "error" is
 * a refusal, in words for the user. */
#pragma once

#include "base/host.h"
#include "cli/json_values.h"
#include "cli/sandbox.h"

#define WIRE_BYTES_MAX (160 * KIB)

DEFINE_AUTO(object, struct json_object, json_object_put)

struct wire_message {
    struct json_object *body;
    int fds[HOST_MESSAGE_FDS_MAX]; /* whoever keeps one leaves -1 */
    size_t fd_count;
};
void wire_message_cleanup(struct wire_message *message);

/* NULL unless the bytes are one object. */
MUST_CHECK struct json_object *wire_parse(const char *bytes, size_t length);
/* Takes `body`. These two return 0 or a negative errno; -EPIPE once the peer has gone. */
MUST_CHECK int wire_send(int socket, struct json_object *body, const int *fds, size_t fd_count,
                         bool wait);
MUST_CHECK int wire_receive(int socket, struct wire_message *message); /* never waits */

/* A socket that listens at `name` in `directory`, or is connected to it; or a negative errno. The
 * path may have any length. */
MUST_CHECK int wire_listen(const char *directory, const char *name);
MUST_CHECK int wire_connect(const char *directory, const char *name);
bool wire_peer_is_us(int socket);

/* A missing value, or one of another type, reads as NULL, "" or 0. */
struct json_object *wire_get(const struct json_object *object, const char *key);
const char *wire_text(const struct json_object *object, const char *key);
int64_t wire_number(const struct json_object *object, const char *key);
/* As json_put. */
struct json_object *wire_put_outcome(struct json_object *object, const struct outcome *outcome);
/* Its reason is NULL if `object` has none. */
struct outcome wire_outcome(const struct json_object *object);

/* Commands travel packed, in a layout that both sides must share. This tells layouts apart. */
const char *wire_layout(void);
