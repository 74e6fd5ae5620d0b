/* Files on their way through Unix sockets, as SCM_RIGHTS sends them. */
#pragma once

#include "sentry/net/control.h"

struct rights {
    struct list link; /* private */
    size_t count;
    struct file *files[];
};

/* Adds the descriptors that `message` names to the call's rights. */
MUST_CHECK int rights_add(struct socket_call *call, const struct control_message *message);
/* Gives the receiver descriptors for as many of the files as it has room for. */
void rights_deliver(struct socket_call *call, const struct rights *rights);
/* Blocks. */
void rights_free(struct rights *rights);
/* Frees the sockets that nothing but each other's queues keeps alive. Blocks. */
void rights_collect(void);
