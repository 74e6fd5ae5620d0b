/* Published ports: listeners on the host whose connections are donated to the sentry. */
#pragma once

#include "base/buffer.h"
#include "egress/grounds.h"

/* Adds to the next set of ports, as EGRESS_SET_PUBLISH's text says, or appends to `problem`. Owns
 * `fd`. If that is -1, it takes the present set's socket, or before confinement makes one. */
void publish_propose(char *text, int fd, struct buffer *problem);
/* Makes the next set the present one, or drops it. */
void publish_settle(bool accept);
bool publish_holds(const struct grounds *grounds);
