/* A container's own ports and interfaces. Egress shares its network namespace, and makes real there
 * what the guest binds. Each function answers `request`, or returns the error to answer with. */
#pragma once

#include "base/list.h"
#include "egress/address.h"
#include "egress/protocol.h"

/* Call before confinement. Until then, all of these requests break the protocol. */
MUST_CHECK int container_enter(void);
bool container_is_entered(void);

MUST_CHECK int container_bind(const struct egress_message *request);
MUST_CHECK int container_listen(const struct egress_message *request);
MUST_CHECK int container_describe(const struct egress_message *request);

/* Returns a new socket of `type`, bound with the egress_flag options in `flags`. */
MUST_CHECK int container_open_bound(const struct egress_address *local, uint32_t flags, int type);

/* A socket that is bound for the guest. */
struct binding {
    struct list link;
    struct egress_address local;
    int type;
};
/* Binds a new socket of `type` as `request` says, and returns it. */
MUST_CHECK int binding_open(struct binding *binding, const struct egress_message *request,
                            int type);
void binding_forget(struct binding *binding);
/* The address that the host has given the socket. */
struct egress_address container_local_address(int fd);
