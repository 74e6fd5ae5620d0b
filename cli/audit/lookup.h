/* Looks up on the host a path that a guest chose. The guest must not be able to make the supervisor
 * wait for a server, or make the host mount or fetch anything. So outside the trees that the guest
 * is shown anyway, a lookup enters only filesystems that are on a local disk or in memory. */
#pragma once

#include <limits.h>

#include "cli/text.h"

/* Gives the mode of the absolute `path`, and in `real` the path with its links followed. 0 if it is
 * missing or out of bounds. `trees` are the host's paths of what is shown. */
uint32_t lookup_on_host(const struct strings *trees, const char *path, char real[PATH_MAX]);
