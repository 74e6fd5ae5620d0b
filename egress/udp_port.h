/* A UDP socket that a container's guest has bound. Anyone may send to it. It sends where the rules
 * allow, and to those that it has lately heard from. */
#pragma once

#include "egress/protocol.h"
#include "egress/udp.h"

struct udp_port;

/* Binds as `request` says, and fills in `local`. What arrives goes to the callbacks of `relay`,
 * which also carries what is sent to a name or to the resolver. */
MUST_CHECK int udp_port_open(const struct egress_message *request, struct udp_relay *relay,
                             struct egress_address *local, struct udp_port **out);
void udp_port_send(struct udp_port *port, const struct egress_address *to, const void *data,
                   size_t length);
/* Takes NULL too. */
void udp_port_close(struct udp_port *port);
