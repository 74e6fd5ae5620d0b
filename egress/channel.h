/* Egress's end of the channel to the sentry. */
#pragma once

#include "egress/protocol.h"
#include "egress/rules.h"

/* Sends the hello and begins to serve. `rules` must last. */
MUST_CHECK int channel_start(const struct rules *rules);
/* Tells the sentry what has changed with the rules. */
void channel_send_news(void);
/* Serves the requests that have been sent so far. */
void channel_serve(void);

/* Sends in order, now or later. Owns `fd`, which may be negative: it goes with the message, or for
 * EGRESS_RESET is closed after it. */
void channel_send(const struct egress_message *message, int fd);
/* Answers request `id` with a negative errno. */
void channel_fail(uint64_t id, int error);
/* Makes a socket pair of `type`, sends one end with `answer`, and returns the other. On failure it
 * sends nothing. */
MUST_CHECK int channel_send_pair(const struct egress_message *answer, int type);
/* Sends `message` with a socket from which `bytes` can be read. On failure it sends nothing. */
MUST_CHECK int channel_send_enclosed(const struct egress_message *message, const void *bytes,
                                     size_t length);
bool channel_is_open(void);
/* Whether messages are waiting for the sentry to make room. */
bool channel_is_congested(void);

struct egress_address channel_address(const struct ip_address *ip, uint16_t port);
struct ip_address channel_ip(const struct egress_address *address);
/* The guest's end of a connection with `peer`. The host's own addresses stay hidden. */
struct egress_address channel_local_address(const struct ip_address *peer, uint16_t port);
