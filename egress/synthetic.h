/* The addresses that stand for names in the guest. A name has one of each family. */
#pragma once

#include "egress/rules.h"

/* With more names, the one unused for longest gives up its addresses. */
#define SYNTHETIC_MAX_NAMES 32768

bool synthetic_is_resolver(const struct ip_address *address);
/* In the ranges for names, given out or not. Such an address is never dialled as it is. */
bool synthetic_contains(const struct ip_address *address);
/* NULL if it stands for none. Copy the name before going back to the loop. */
const char *synthetic_name(const struct ip_address *address);
MUST_CHECK int synthetic_assign(const char *name, struct ip_address *ipv4, struct ip_address *ipv6);
/* From now on the range is like any other. */
void synthetic_disable(void);
