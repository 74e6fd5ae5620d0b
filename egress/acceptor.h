/* Accepts the connections of a listening socket, and donates them to the sentry. */
#pragma once

#include "egress/grounds.h"
#include "egress/loop.h"
#include "egress/protocol.h"

/* Zero it, and set `watch.fd` and `describe`. */
struct acceptor {
    struct event_watch watch;
    struct event_timer pause;
    /* Completes the EGRESS_INBOUND, which has its `peer`, and gives the connection's grounds. */
    const struct grounds *(*describe)(struct acceptor *acceptor, int fd,
                                      struct egress_message *message);
};

void acceptor_start(struct acceptor *acceptor);
/* Closes the socket. It need not have started. */
void acceptor_close(struct acceptor *acceptor);
