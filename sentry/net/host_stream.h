/* A stream socket whose other end is outside the sandbox, behind a descriptor from egress.
 *
 * 1. A send goes straight to the host, or is a chore if the host is sure to take it. So no byte is
 *    lost when the sentry ends.
 * 2. A large receive goes straight to the guest. Polls, peeks and small receives read ahead into
 *    the socket's ring, and so does the end of the stream, with all that came before it.
 * 3. The connection changes state only in the event loop, in edges_collect, or by the guest's own
 * shutdown. */
#pragma once

#include "sentry/net/egress.h"
#include "sentry/net/socket.h"

/* The least that is asked of the host at a time. */
#define READ_AHEAD_BYTES (4 * KIB)

struct host_stream_owner {
    void (*established)(struct socket *socket, const struct egress_message *answer);
    /* The connection has failed with `error`, or is over. Must call host_stream_close. */
    void (*finished)(struct socket *socket, int error);
};

/* Sets `socket->host`, and asks egress for the connection that `request` describes. */
MUST_CHECK int host_stream_connect(struct socket *socket, const struct host_stream_owner *owner,
                                   struct egress_message request);
/* The same for a TCP connection that exists. Takes `fd`, even if it fails. */
MUST_CHECK int host_stream_adopt(struct socket *socket, const struct host_stream_owner *owner,
                                 const struct egress_message *message, int fd);
/* Clears `socket->host`, if it is set. With `reset`, the peer sees an error, not an end. */
void host_stream_close(struct socket *socket, bool reset);

/* The rest need `socket->host`. */

/* Whether the host may hold bytes, and room for bytes. Each change to true wakes the socket. */
bool host_stream_may_read(const struct socket *socket);
bool host_stream_may_write(const struct socket *socket);
/* For poll: whether a send is sure to take something. */
bool host_stream_is_writable(struct socket *socket);
/* Reads until the ring holds `wanted` bytes or the host has no more. */
void host_stream_read_ahead(struct socket *socket, size_t wanted);
/* With an empty ring: reads some bytes into `data` and returns the count, or else reads ahead. */
size_t host_stream_read(struct socket *socket, struct guest_io *data);
/* Waits once, as socket_wait does. A detached stream is waited for even by a nonblocking call. */
MUST_CHECK int host_stream_await_room(struct socket *socket, struct socket_call *call);
/* Sends what the host takes now, which may be nothing. */
MUST_CHECK int64_t host_stream_write(struct socket *socket, struct guest_io *data);
/* Half-closes it. This may finish it. */
void host_stream_end(struct socket *socket);
/* Passes on to a host TCP socket the options that find a dead peer. */
void host_stream_option_changed(const struct socket *socket, size_t slot);
