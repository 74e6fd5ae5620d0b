/* The sandbox that a container's configuration describes. Failures end the process. */
#pragma once

#include "cli/oci/record.h"
#include "cli/policy/policy.h"

/* For the sentry, the gofer and egress. Call it inside the container's namespaces. */
void oci_make_policy(const struct oci_config *config, struct policy *policy);

/* annotations.c: what annotations add. An image can carry annotations of its own, so they can only
 * take access away, and none names a host path. */
struct options oci_make_options(const struct oci_config *config, const char *id,
                                const char *bundle);
/* Sets the limits that the guest is shown, and that on its processes. */
void oci_apply_resources(const struct cgroup_resources *resources, struct options *options);
