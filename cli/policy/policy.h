/* What a sandbox may see and who its guest is: the user's options laid over the default policy. */
#pragma once

#include "cli/options.h"
#include "cli/presets/preset.h"

struct secret {
    const struct secret_option *option;
    const char *placeholder, *value;
};

/* For egress, and never for the sentry. */
struct network_policy {
    struct strings allow, deny; /* with the presets expanded */
    struct preset *presets;
    size_t preset_count;
    struct strings sockets; /* real paths */
    struct secret *secrets;
    size_t secret_count;
    const char *proxy, *no_proxy; /* the host's, or NULL */
    /* With secrets: the host's root certificates, and where the guest has them with our CA's. */
    const char *roots_file, *guest_bundle;
    /* With sandbox.shares_network: the container's resolv.conf, or NULL, and whether egress needs
     * CAP_NET_BIND_SERVICE for it. */
    const char *resolver_file;
    bool binds_low_ports;
};

struct policy {
    struct sandbox_config sandbox; /* for the sentry */
    struct mount_config *mounts;   /* the sandbox's */
    struct network_policy network;
    struct strings gofer_words; /* for the gofer; see gofer/policy.h */
    /* For each of the gofer's trees: its host path, and the flag that named it or NULL. */
    struct strings tree_paths, tree_flags;
    struct strings *tree_patterns; /* that each is limited to, if any */
};

/* Looks at the host's files and environment. A bad option ends the process. */
void policy_make(const struct options *options, struct policy *policy);
/* Adds the CA certificate that egress made to those that the guest trusts. */
void policy_trust(struct policy *policy, const char *certificate);
