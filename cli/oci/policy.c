/* Words a container's configuration for the sentry and the gofer. */
#include "cli/oci/policy.h"

#include <string.h>
#include <unistd.h>

#include "abi/capability.h"
#include "cli/oci/kernel.h"

void oci_make_policy(const struct oci_config *config, struct policy *policy)
{
    static char hostname[HOSTNAME_BYTES_MAX + 1];
    gethostname(hostname, sizeof(hostname) - 1);
    struct sandbox_config *sandbox = &policy->sandbox;
    sandbox->hostname = hostname;
    sandbox->has_egress = sandbox->shares_network = true;
    policy->network.binds_low_ports =
        config->process.capabilities.bounding >> LINUX_CAP_NET_BIND_SERVICE & 1;
    for (size_t i = 0; i < config->mount_count; i++) {
        if (strcmp(config->mounts[i].destination, "/etc/resolv.conf") == 0)
            policy->network.resolver_file = config->mounts[i].source;
    }
    oci_describe_kernel(config, policy);
}
