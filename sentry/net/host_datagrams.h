/* A UDP socket's way to the outside: a channel of its own to egress, opened by its first use. */
#pragma once

#include "sentry/net/egress.h"
#include "sentry/net/inet.h"
#include "sentry/net/message.h"

struct host_datagrams {
    /* Takes a datagram from `peer`; or, with `error`, an empty one for a failed send to it. */
    void (*arrived)(struct host_datagrams *self, const struct endpoint *peer,
                    struct message *message, int error);
    struct watch watch;
    struct waitq senders; /* that wait for room */
};

void host_datagrams_init(struct host_datagrams *self,
                         void (*arrived)(struct host_datagrams *, const struct endpoint *,
                                         struct message *, int));
/* Takes `fd` as its channel, even if it fails. */
MUST_CHECK int host_datagrams_adopt(struct host_datagrams *self, int fd);
/* Blocks while the channel opens or is full, so that the datagram has left the sentry when this
 * returns. Egress never waits to empty it, so this serves a nonblocking socket too. */
MUST_CHECK int host_datagrams_send(struct task *task, struct host_datagrams *self,
                                   const struct endpoint *peer, const struct message *message);
void host_datagrams_close(struct host_datagrams *self);
