/* Words what egress does as events. */
#include "egress/audit.h"

#include "base/trail.h"

static void add(enum trail_kind kind, const char *name, const struct ip_address *address,
                const char *detail, uint16_t value)
{
    if (!trail_is_wanted())
        return;
    char text[ADDRESS_TEXT_BYTES];
    trail_add(&(struct trail_entry){{.kind = kind, .value = value},
                                    {trail_text(name),
                                     trail_text(address ? address_format(address, text) : NULL),
                                     trail_text(detail)}});
}

void audit_lookup(const char *name, uint16_t type)
{
    add(TRAIL_LOOKUP, name, NULL, NULL, type);
}

void audit_connect(const char *protocol, const char *name, const struct ip_address *address,
                   uint16_t port)
{
    add(TRAIL_CONNECT, name, address, protocol, port);
}

void audit_accept(const struct ip_address *peer, uint16_t guest_port)
{
    add(TRAIL_ACCEPT, NULL, peer, "tcp", guest_port);
}

void audit_refusal(const char *why, const char *name, const struct ip_address *address,
                   uint16_t port)
{
    add(TRAIL_NOT_ALLOWED, name, address, why, port);
}
