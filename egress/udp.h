/* Relays the datagrams of one guest socket, whatever carries them to egress. Every destination is
 * checked, and only peers that were sent to are heard. The resolver is served here too. */
#pragma once

#include "egress/rules.h"

/* Embed it, zeroed, and set the first three. The callbacks may be called from inside udp_send(),
 * and must not close the relay. Peers are given as the guest named them. */
struct udp_relay {
    const struct rules *rules;
    void (*deliver)(struct udp_relay *relay, const struct ip_address *from, uint16_t port,
                    const void *data, size_t length);
    /* `error` is a negative errno: -EACCES from the policy, -ECONNREFUSED from the peer... */
    void (*fail)(struct udp_relay *relay, const struct ip_address *to, uint16_t port, int error);
    struct udp_state *state; /* private */
};

void udp_send(struct udp_relay *relay, const struct ip_address *to, uint16_t port, const void *data,
              size_t length);
/* No callback follows. */
void udp_close(struct udp_relay *relay);
/* Forgets the peers, of every relay, that the rules no longer allow. */
void udp_review(void);
