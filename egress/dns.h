/* The guest's name server, at EGRESS_RESOLVER_TEXT. A name outside the policy goes nowhere. */
#pragma once

#include "egress/rules.h"

/* `rules` must last. `proxied`, which may be NULL, tells the names that an upstream proxy resolves:
 * they get their addresses without a lookup. */
void dns_init(const struct rules *rules, bool (*proxied)(const char *name));

/* From now on it answers in place of every name server. */
void dns_serve_all(void);
bool dns_serves(const struct ip_address *address, uint16_t port);

/* Serves DNS over TCP on a nonblocking stream socket, which it owns, even on failure. */
MUST_CHECK int dns_serve_stream(int fd);

/* One who asks. Zero it and set `reply` before use. */
struct dns_client {
    /* May be called from inside dns_ask(). Must not free the client. */
    void (*reply)(struct dns_client *client, const uint8_t *message, size_t length);
    bool stream;    /* replies need not fit a datagram */
    size_t waiting; /* questions not yet answered */
};
/* Replies once, unless the message is not a query at all. */
void dns_ask(struct dns_client *client, const uint8_t *message, size_t length);
/* Drops the replies that are still due. Call before freeing the client. */
void dns_forget(struct dns_client *client);
