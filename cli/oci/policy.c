/* Words a container's configuration for the sentry and the gofer. */
#include "cli/oci/policy.h"

#include <unistd.h>

#include "cli/oci/kernel.h"

void oci_make_policy(const struct oci_config *config, struct policy *policy)
{
    static char hostname[HOSTNAME_BYTES_MAX + 1];
    gethostname(hostname, sizeof(hostname) - 1);
    struct sandbox_config *sandbox = &policy->sandbox;
    sandbox->hostname = hostname;
    sandbox->has_egress = true;
    oci_describe_kernel(config, policy);
}
