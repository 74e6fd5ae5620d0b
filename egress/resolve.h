/* Lookups on the host's behalf, by its resolv.conf and hosts file, with no search domains. */
#pragma once

#include "egress/rules.h"

#define RESOLVE_MAX_ADDRESSES 16

/* Call after the loop is set up and before confinement. Afterwards c-ares reads /etc/hosts at each
 * lookup, and makes UDP and TCP sockets. `rules` must last. With a container's
 * `resolver_file`, neither of the host's files counts. */
MUST_CHECK int resolve_init(const struct rules *rules, char *resolver_file);

/* Embed it, zeroed, and set `done`. */
struct lookup {
    /* `error` is 0 with at least one address, IPv4 first; -ENOENT if the name does not exist;
     * -ENODATA if it has no address; -EACCES if the policy refused; else -EAGAIN. It may free
     * the lookup. */
    void (*done)(struct lookup *lookup, int error);
    struct ip_address addresses[RESOLVE_MAX_ADDRESSES];
    size_t count;
    struct lookup_state *state; /* private */
};

/* Checks nothing: for names that the user gave, such as a proxy's. Gives 0, and then calls `done`
 * once, never from inside this call; or a negative errno. */
MUST_CHECK int resolve_start(struct lookup *lookup, const char *name);
/* The same for a name that the guest dials: checks name and port, and keeps only the addresses that
 * the policy allows. Tells the user of a refusal. */
MUST_CHECK int resolve_checked(struct lookup *lookup, const char *name, uint16_t port);
/* `done` will not be called. Harmless on a lookup that is not running. */
void resolve_cancel(struct lookup *lookup);

/* Asks for records of `type`. `done` gets the server's whole reply, or NULL, perhaps at once. */
void resolve_records(const char *name, uint16_t type,
                     void (*done)(void *context, const uint8_t *reply, size_t length),
                     void *context);
