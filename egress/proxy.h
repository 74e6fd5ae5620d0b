/* The upstream proxy: which connections use it, and its CONNECT handshake. No I/O. */
#pragma once

#include "base/buffer.h"

#define PROXY_REPLY_BYTES_MAX (16 * KIB)

/* Takes the host's HTTPS_PROXY, "[http://][user:password@]host[:port][/]", and NO_PROXY; either may
 * be NULL or empty. Returns NULL, or a constant text that says what is wrong. */
MUST_CHECK const char *proxy_configure(const char *url, const char *no_proxy);
/* A name or an address without brackets; NULL if there is no proxy. */
const char *proxy_host(void);
uint16_t proxy_port(void);

/* Whether a connection to `host`, a name or an address without brackets, goes through the proxy.
 * Those to localhost and loopback never do. */
bool proxy_applies(const char *host, uint16_t port);
/* Appends what to send once connected to the proxy. */
void proxy_request(const char *host, uint16_t port, struct buffer *request);
/* Judges all that the proxy has sent so far. Returns the length of a reply that opens the tunnel,
 * after which the bytes are the server's; 0 if more must come; -EACCES if the proxy wants
 * credentials or forbids it; -ECONNREFUSED for another status; or -EPROTO. */
MUST_CHECK int64_t proxy_reply(const char *bytes, size_t length);
