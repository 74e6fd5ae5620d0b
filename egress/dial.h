/* Makes the connections that the sentry asks for. Each function sees to it that request `id` is
 * answered, or returns the error to answer with. */
#pragma once

#include "egress/rules.h"

MUST_CHECK int dial_tcp(const struct rules *rules, uint64_t id, const struct ip_address *peer,
                        uint16_t port);
MUST_CHECK int dial_granted(uint64_t id, uint32_t index);
