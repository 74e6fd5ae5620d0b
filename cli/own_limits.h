/* The resource limits that Stockade was started with. They are the guest's too, while Stockade
 * itself takes all the descriptors that the hard limit allows. */
#pragma once

#include "abi/resource.h"

/* The least hard limit on descriptors under which a sandbox with every feature runs. */
#define OWN_DESCRIPTORS_MIN 128

/* Raises the soft limit on descriptors. Ends the program if that leaves too few for a sandbox. */
void own_limits_require(void);
struct linux_rlimit own_limit_at_start(int resource);
