/* Counts the pages of a sandbox's memfds. No process need have them mapped or open: a guest can
 * fill one through a mapping and then drop the pages from its own resident size. */
#pragma once

#include "cli/sandbox.h"

/* False on a host without file leases. */
bool memfds_can_be_counted(void);
/* Call once the gofer has been started. */
void memfds_start_counting(const struct sandbox *sandbox);
bool memfds_are_counted(void);
/* Lets go of those that the sandbox has dropped, and returns the bytes in the rest. */
uint64_t memfds_measure(void);
