/* Makes the socket of a published port. The supervisor links this too, because a confined egress
 * can listen on no new port. */
#pragma once

#include "egress/address.h"

/* Returns a nonblocking descriptor, or a negative errno. */
MUST_CHECK int listen_at(const struct ip_address *ip, uint16_t port);
