/* Relays a guest socket's datagrams. Each peer has a host socket of its own, connected to the
 * address that was checked: so the host drops what others send, and reports the peer's errors. */
#include "egress/udp.h"

#include <string.h>

#include "base/alloc.h"
#include "base/list.h"
#include "egress/audit.h"
#include "egress/dns.h"
#include "egress/grounds.h"
#include "egress/loop.h"
#include "egress/protocol.h"
#include "egress/refusal.h"
#include "egress/report.h"
#include "egress/resolve.h"
#include "egress/synthetic.h"

#define PEERS_PER_RELAY_MAX 256 /* with more, the one unused for longest is dropped */
#define PEERS_MAX 4096
#define HELD_BYTES_MAX (4 * MIB) /* in all datagrams that wait for a lookup */
#define RECEIVE_BATCH 32
#define QUIC_PORT 443

struct held_datagram {
    struct list link;
    size_t length;
    uint8_t data[];
};

struct peer {
    struct list link, all_link;
    struct udp_relay *relay;
    struct ip_address address; /* as the guest knows it */
    uint16_t port;
    struct event_watch watch; /* has no descriptor during the lookup, nor for the resolver */
    struct grounds grounds;
    struct lookup lookup;
    struct list held;
    struct dns_client dns; /* `reply` is set if the peer is the resolver */
};

struct udp_state {
    struct list peers; /* the latest used first */
    size_t count;
};

static struct list all_peers = LIST_INITIALIZER(all_peers);
static size_t peer_count, held_bytes;

static void held_free(struct held_datagram *held)
{
    held_bytes -= sizeof(*held) + held->length;
    list_remove(&held->link);
    mem_free(held);
}

static void peer_free(struct peer *peer)
{
    list_for_each_safe (held, &peer->held, struct held_datagram, link)
        held_free(held);
    resolve_cancel(&peer->lookup);
    dns_forget(&peer->dns);
    event_watch_close(&peer->watch);
    list_remove(&peer->link);
    list_remove(&peer->all_link);
    peer->relay->state->count--;
    peer_count--;
    mem_free(peer);
}

static void peer_fail(const struct peer *peer, int error)
{
    peer->relay->fail(peer->relay, &peer->address, peer->port, error);
}

static void peer_ready(struct event_watch *watch, UNUSED uint32_t events)
{
    static uint8_t data[EGRESS_DATAGRAM_MAX];
    const struct peer *peer = container_of(watch, struct peer, watch);
    for (int i = 0; i < RECEIVE_BATCH; i++) {
        ssize_t length = recv(watch->fd, data, sizeof(data), 0);
        if (length < 0) {
            if (errno != EAGAIN)
                peer_fail(peer, -errno);
            return;
        }
        peer->relay->deliver(peer->relay, &peer->address, peer->port, data, (size_t)length);
    }
}

static void resolver_replied(struct dns_client *client, const uint8_t *message, size_t length)
{
    const struct peer *peer = container_of(client, struct peer, dns);
    peer->relay->deliver(peer->relay, &peer->address, peer->port, message, length);
}

static int peer_connect(struct peer *peer, const struct ip_address *address)
{
    union ip_sockaddr to;
    socklen_t length = address_to_sockaddr(address, peer->port, &to);
    audit_connect("udp", synthetic_name(&peer->address), address, peer->port);
    peer->watch.fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (peer->watch.fd < 0)
        return -errno;
    int error = connect(peer->watch.fd, &to.any, length) < 0
                    ? -errno
                    : event_watch_set(&peer->watch, EPOLLIN);
    if (error < 0)
        event_watch_close(&peer->watch);
    return error;
}

/* A datagram that finds no room is dropped, as on any network. */
static void peer_send(struct peer *peer, const void *data, size_t length)
{
    if (peer->dns.reply) {
        dns_ask(&peer->dns, data, length);
    } else if (peer->watch.fd >= 0) {
        if (send(peer->watch.fd, data, length, MSG_NOSIGNAL) < 0 && errno != EAGAIN)
            peer_fail(peer, -errno);
    } else {
        size_t bytes = sizeof(struct held_datagram) + length;
        struct held_datagram *held = held_bytes + bytes <= HELD_BYTES_MAX ? mem_alloc(bytes) : NULL;
        if (!held)
            return;
        held->length = length;
        memcpy(held->data, data, length);
        held_bytes += bytes;
        list_append(&peer->held, &held->link);
    }
}

/* QUIC's server name is not checked as TLS's is, so a name alone would open every site that shares
 * its address. Clients fall back to TCP. */
static bool is_unchecked_quic(const struct peer *peer)
{
    return peer->port == QUIC_PORT && peer->grounds.kind == GROUNDS_NAME &&
           rules_check_address(peer->relay->rules, &peer->grounds.address, peer->port) !=
               VERDICT_ALLOWED;
}

static int peer_connect_resolved(struct peer *peer, const struct ip_address *address)
{
    peer->grounds.kind = GROUNDS_NAME;
    peer->grounds.address = *address;
    if (!grounds_hold(&peer->grounds, peer->relay->rules))
        return -EACCES; /* The rules have changed since the lookup. */
    if (!is_unchecked_quic(peer))
        return peer_connect(peer, address);
    audit_refusal("quic", synthetic_name(&peer->address), address, peer->port);
    report_notice("refused UDP to port 443 (QUIC), whose server name cannot be checked; to allow "
                  "it, give --allow the server's address");
    return -EACCES;
}

static void peer_resolved(struct lookup *lookup, int error)
{
    struct peer *peer = container_of(lookup, struct peer, lookup);
    if (error < 0 && error != -EACCES)
        error = -EHOSTUNREACH;
    for (size_t i = 0; i < lookup->count && peer->watch.fd < 0; i++)
        error = peer_connect_resolved(peer, &lookup->addresses[i]);
    if (peer->watch.fd < 0) {
        peer_fail(peer, error);
        peer_free(peer);
        return;
    }
    list_for_each_safe (held, &peer->held, struct held_datagram, link) {
        peer_send(peer, held->data, held->length);
        held_free(held);
    }
}

static int peer_open(struct peer *peer)
{
    if (dns_serves(&peer->address, peer->port)) {
        peer->dns.reply = resolver_replied;
        return 0;
    }
    if (synthetic_contains(&peer->address)) {
        const char *name = synthetic_name(&peer->address);
        if (!name)
            return -EACCES;
        peer->grounds = (struct grounds){.kind = GROUNDS_NAME_ALONE, .port = peer->port};
        memcpy(peer->grounds.name, name, strnlen(name, NAME_BYTES - 1));
        return resolve_checked(&peer->lookup, name, peer->port);
    }
    peer->grounds =
        (struct grounds){.kind = GROUNDS_ADDRESS, .address = peer->address, .port = peer->port};
    enum verdict verdict = rules_check_address(peer->relay->rules, &peer->address, peer->port);
    if (verdict == VERDICT_ALLOWED)
        return peer_connect(peer, &peer->address);
    refusal_report(verdict, NULL, &peer->address, peer->port);
    return -EACCES;
}

static int peer_get(struct udp_relay *relay, const struct ip_address *to, uint16_t port,
                    struct peer **found)
{
    if (!relay->state) {
        relay->state = MEM_NEW(struct udp_state);
        if (!relay->state)
            return -ENOBUFS;
        list_init(&relay->state->peers);
    }
    struct udp_state *state = relay->state;
    list_for_each (known, &state->peers, struct peer, link) {
        if (known->port == port && address_equal(&known->address, to)) {
            list_remove(&known->link);
            list_prepend(&state->peers, &known->link);
            *found = known;
            return 0;
        }
    }

    struct peer *peer = peer_count < PEERS_MAX ? mem_alloc(sizeof(*peer)) : NULL;
    if (!peer)
        return -ENOBUFS;
    *peer = (struct peer){.relay = relay,
                          .address = *to,
                          .port = port,
                          .watch = {.fd = -1, .ready = peer_ready},
                          .lookup.done = peer_resolved};
    list_init(&peer->held);
    list_prepend(&state->peers, &peer->link);
    list_append(&all_peers, &peer->all_link);
    state->count++;
    peer_count++;
    int error = peer_open(peer);
    if (error < 0) {
        peer_free(peer);
        return error;
    }
    if (state->count > PEERS_PER_RELAY_MAX)
        peer_free(container_of(state->peers.prev, struct peer, link));
    *found = peer;
    return 0;
}

void udp_send(struct udp_relay *relay, const struct ip_address *to, uint16_t port, const void *data,
              size_t length)
{
    struct peer *peer = NULL;
    int error = port ? peer_get(relay, to, port, &peer) : -EINVAL;
    if (error < 0)
        relay->fail(relay, to, port, error);
    else
        peer_send(peer, data, length);
}

void udp_close(struct udp_relay *relay)
{
    if (!relay->state)
        return;
    list_for_each_safe (peer, &relay->state->peers, struct peer, link)
        peer_free(peer);
    mem_free(TAKE(relay->state));
}

void udp_review(void)
{
    list_for_each_safe (peer, &all_peers, struct peer, all_link) {
        if (!grounds_hold(&peer->grounds, peer->relay->rules) || is_unchecked_quic(peer))
            peer_free(peer);
    }
}
