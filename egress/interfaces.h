/* Asks the host's kernel about the network namespace that egress is in. */
#pragma once

#include "base/macros.h"
#include "egress/network.h"

/* Call before confinement. Returns the socket to ask on. */
MUST_CHECK int interfaces_open(void);
MUST_CHECK int interfaces_read(int fd, struct egress_network *network);
