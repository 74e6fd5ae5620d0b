/* Puts lookups, connections and refusals on the trail of egress. Call before the network hears of
 * them. A name or an address may be NULL. */
#pragma once

#include "egress/address.h"

void audit_lookup(const char *name, uint16_t type);
void audit_connect(const char *protocol, const char *name, const struct ip_address *address,
                   uint16_t port);
void audit_accept(const struct ip_address *peer, uint16_t guest_port);
void audit_refusal(const char *why, const char *name, const struct ip_address *address,
                   uint16_t port);
