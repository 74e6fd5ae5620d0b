/* The supervisor's own view of the container's files, which is what `podman cp` copies from and to.
 * The guest's view is the sentry's. This one has the same root and binds, and an empty read-only
 * directory wherever the files exist only in the sentry. Failures end the process. */
#pragma once

#include "cli/oci/config.h"

/* Builds it over the root's own path, in a new mount namespace, and makes the mount points and the
 * working directory that the image lacks. Returns a descriptor of its top. */
MUST_CHECK int tree_build(const struct oci_config *config);
/* Makes it our root directory. The tree is hostile, so from then on this process is kept from
 * opening or executing anything in it. */
void tree_enter(int root, const struct oci_config *config, bool may_pivot);
/* Opens `path` as if `root` were "/". Returns a descriptor, or a negative errno. */
MUST_CHECK int tree_open(int root, const char *path, int flags);

/* The home of `uid` by the /etc/passwd below `root`, or "/". */
const char *tree_find_home(int root, uint32_t uid);
