/* Carries the guest's UDP sockets, each over a socket pair, to and from the UDP relay. */
#pragma once

#include "egress/protocol.h"
#include "egress/rules.h"

#define DATAGRAM_SOCKETS_MAX 4096

/* Answers `request`, or returns the error to answer with. */
MUST_CHECK int datagrams_open(const struct rules *rules, const struct egress_message *request);
size_t datagrams_count(void);
