/* Gives the sentry a connected TCP socket of the host's. */
#pragma once

#include "egress/grounds.h"
#include "egress/protocol.h"

/* From now on egress keeps a descriptor of each, so that it can cut them. */
void donations_keep(void);
/* Sends `fd` with `message`, or returns the error to answer with. Owns `fd`, even then. */
MUST_CHECK int donate(struct egress_message message, int fd, const struct grounds *grounds);
