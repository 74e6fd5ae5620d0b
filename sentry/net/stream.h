/* Byte streams between two sockets, as Unix sockets and TCP both have them. */
#pragma once

#include "sentry/net/socket.h"

/* Sends all of the call's data to the peer, with its rights and sender if it names any, and its
 * last byte as urgent under MSG_OOB. With `cork`, the bytes are added to the peer's `held`.
 * Before each piece, `check` gives an error, or 0 only if there is a peer or a host stream. Blocks.
 */
MUST_CHECK int64_t stream_send(struct socket *socket, struct socket_call *call, bool cork,
                               int (*check)(struct socket *socket));
/* Lets the reader of `receiver` have what was held. */
void stream_uncork(struct socket *receiver);
/* Blocks. */
MUST_CHECK int64_t stream_receive(struct socket *socket, struct socket_call *call);
/* The poll bits that follow from the bytes queued in each direction. */
uint32_t stream_poll(struct socket *socket);
size_t stream_readable_bytes(const struct socket *socket);
bool stream_is_at_mark(const struct socket *socket);
