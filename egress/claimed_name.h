/* The names that a guest claims inside a stream, held against the name that it dialled. */
#pragma once

#include "base/buffer.h"

#define TLS_HELLO_BYTES_MAX (64 * KIB)

/* Whether `claimed`, less a final dot, is `name` in any case. If not, appends to `reason` that
 * `what` names another host. */
bool claimed_name_holds(const char *name, const char *claimed, size_t length, const char *what,
                        struct buffer *reason);

/* A ClientHello being put together from its records. Zero it at first, and free `message`. */
struct tls_hello {
    struct buffer message;
    size_t consumed;
};
/* Judges all that the guest has sent so far. Returns 1 for a whole hello that claims `name` or no
 * name, 0 if more must come, or -1 with a `reason`. */
int tls_hello_check(struct tls_hello *hello, const struct buffer *stream, const char *name,
                    struct buffer *reason);
