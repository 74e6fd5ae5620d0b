/* The supervisor's side of the control channel to egress; see egress/config.h. */
#pragma once

#include "cli/policy/policy.h"

/* Sends the policy and waits until egress is ready. Returns its CA certificate, which is empty
 * without secrets, or NULL if egress has died. If it reports a failure, that ends the process. */
const char *egress_configure(int control, const struct options *options,
                             const struct network_policy *network, bool in_namespaces);
/* For a sandbox with a name: replaces the mode, the rules and the published ports, and cuts what
 * they no longer allow. Returns NULL, or why nothing has changed. If egress does not answer, the
 * old rules may still hold, so that ends the sandbox. */
const char *egress_update(int control, const struct options *options,
                          const struct network_policy *network);
/* For a container, whose guest may never open a socket: the process that would become egress waits
 * here for the sentry's first request. egress_hear then configures it. */
void egress_lie_dormant(void);
/* Passes a waiting notice on to the user. False if egress is gone. */
MUST_CHECK bool egress_hear(int control);
/* Once the sentry is gone: gives egress a moment to deliver what the guest has sent. */
void egress_finish(int control);
