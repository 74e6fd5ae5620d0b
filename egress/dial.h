/* Makes the connections that the sentry asks for. Each function sees to it that `request` is
 * answered, or returns the error to answer with. */
#pragma once

#include "egress/protocol.h"
#include "egress/rules.h"

MUST_CHECK int dial_tcp(const struct rules *rules, const struct egress_message *request);
MUST_CHECK int dial_granted(const struct egress_message *request);
