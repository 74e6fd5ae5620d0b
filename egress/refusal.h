/* Tells the user, once each, what the policy refused and which flag would allow it. */
#pragma once

#include "egress/rules.h"

/* `name` or `address` may be NULL; with both, the name resolved to the address. `port` is 0 for a
 * lookup. */
void refusal_report(enum verdict verdict, const char *name, const struct ip_address *address,
                    uint16_t port);
