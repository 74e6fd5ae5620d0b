/* What config.json asks of the container's kernel. */
#pragma once

#include "cli/oci/config.h"
#include "cli/policy/policy.h"

/* Checks the sysctls and compiles the seccomp profile. Call it first, before anything is made. */
void oci_prepare_kernel(const struct oci_config *config);
/* Fills in the trees, mounts, masks, granted sockets, sysctls and seccomp filter of `policy`. Call
 * it inside the container's namespaces, before any mount point is made. Failures end the process.
 */
void oci_describe_kernel(const struct oci_config *config, struct policy *policy);
