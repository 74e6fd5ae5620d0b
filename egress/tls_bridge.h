/* Two TLS connections back to back, with the HTTP filter between them. */
#pragma once

#include "egress/inspect.h"

/* What one side may send before both handshakes are over. */
#define TLS_EARLY_BYTES_MAX (1 * MIB)

struct tls_bridge;

/* Borrows `name` and `reason`, which a refusal is appended to. NULL without memory. */
MUST_CHECK struct tls_bridge *tls_bridge_new(const char *name, struct buffer *reason);
void tls_bridge_free(struct tls_bridge *bridge);
/* A `length` of 0 is that side's end of file. Returns false to refuse. */
MUST_CHECK bool tls_bridge_feed(struct tls_bridge *bridge, bool from_guest, const void *bytes,
                                size_t length, struct inspect_output *output);
