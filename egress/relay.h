/* Carries a stream between the guest's socket pair and a server, through a filter if it was dialled
 * by name. */
#pragma once

#include "base/macros.h"
#include "egress/protocol.h"

/* Call before confinement. */
MUST_CHECK int relay_init(void);
/* Sends `answer` with the guest's end, or returns the error to answer with. Owns `server`, even
 * then. `name` may be NULL. `early` is what has been read from the server already. */
MUST_CHECK int relay_start(const struct egress_message *answer, int server, const char *name,
                           const void *early, size_t early_length);
size_t relay_count(void);
