/* The sentry's configuration, in the form that sentry/control.h describes. */
#pragma once

#include "sentry/control.h"

/* Returns a memfd that holds it. Failure ends the process. */
int config_pack(const struct boot_config *config);
