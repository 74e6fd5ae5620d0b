/* Egress's confinement. */
#pragma once

#include "egress/settings.h"

/* Fails the start if `result` is negative: "egress cannot WHAT". */
void jail_need(int64_t result, const char *what);
/* Afterwards the hosts file is the only one that can be opened. */
void jail_enter(const struct settings *settings);
