/* What TCP and UDP share: addresses, ports, routes and the options of IP. */
#pragma once

#include "egress/protocol.h"
#include "sentry/net/socket.h"

/* An IPv4 address is held in its mapped form, ::ffff:a.b.c.d. */
#define MAPPED_PREFIX_BYTES 12
struct endpoint {
    uint8_t addr[16];
    uint16_t port; /* in host order */
};

struct inet_socket {
    struct socket socket;
    struct endpoint local, remote;
    bool address_chosen, port_chosen; /* by bind, so they outlast a connection */
    struct port *port;                /* NULL while it holds none */
    uint64_t host_port;               /* the id under which egress holds it too, or 0 */
    struct list user_link, receiver_link;
    uint8_t multicast_source[4];
};

static inline struct inet_socket *inet_of(const struct socket *socket)
{
    return container_of(socket, struct inet_socket, socket);
}

/* Whether lists of sockets show it: a TCP socket that is in use, or a UDP socket with a port. */
static inline bool inet_is_listed(const struct socket *socket)
{
    return socket->type == LINUX_SOCK_STREAM ? socket->state != SOCKET_IDLE
                                             : inet_of(socket)->port != NULL;
}

MUST_CHECK int inet_create(struct task *task, int family, int type, int protocol,
                           struct socket **out);
/* socket_new, for a struct that starts with an inet_socket. */
MUST_CHECK void *inet_new(size_t size, const struct socket_ops *ops, int family, int type,
                          int protocol);
struct socket *tcp_new(int family);
struct socket *udp_new(int family, int protocol);
/* Takes `fd`, its way to the port that egress has bound for it, even if it fails. */
MUST_CHECK int udp_adopt(struct socket *socket, int fd);

/* Addresses. */
bool address_is_v4(const uint8_t addr[16]);
bool address_is_any(const uint8_t addr[16]);
bool address_is_loopback(const uint8_t addr[16]);
/* Whether it is one of the sandbox's own. */
bool address_is_local(const uint8_t addr[16]);
bool address_same(const uint8_t a[16], const uint8_t b[16]);

static inline bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && address_same(a->addr, b->addr);
}

void address_from_v4(uint8_t addr[16], const uint8_t v4[4]);
/* Reads an address of `family`, or fails as connect does. */
MUST_CHECK int endpoint_parse(int family, const struct socket_address *address,
                              struct endpoint *out);
void endpoint_format(int family, const struct endpoint *endpoint, struct socket_address *out);

struct egress_address endpoint_to_egress(const struct endpoint *endpoint);
struct endpoint endpoint_from_egress(const struct egress_address *address);
/* Whether traffic that no socket of the guest's takes goes to egress, which has the last word. */
bool endpoint_leads_outside(const struct endpoint *destination);

/* The one place that decides where traffic may go. Turns a wildcard destination into loopback and
 * gives the address that the socket sends from; without a network, -ENETUNREACH for all that is not
 * in the sandbox. */
MUST_CHECK int inet_route(const struct inet_socket *inet, struct endpoint *destination,
                          uint8_t source[16]);

void inet_set_unprivileged_start(uint16_t port);

/* Operations. */
MUST_CHECK int inet_bind(struct task *task, struct socket *socket,
                         const struct socket_address *address);
void inet_local_name(const struct socket *socket, struct socket_address *out);
void inet_remote_name(const struct socket *socket, struct socket_address *out);
bool inet_has_remote(const struct socket *socket);
MUST_CHECK int inet_set_option(struct socket *socket, const struct option_call *call);
MUST_CHECK int inet_get_option(struct socket *socket, const struct option_call *call,
                               struct buffer *out);
/* Forgets the address and the port, unless bind chose them. */
void inet_forget_source(struct inet_socket *inet);

/* host_ports.c. Whether the socket's port must be bound in a container's network too. */
bool inet_has_real_ports(const struct inet_socket *inet);
/* Gives an idle socket `wanted`, with a free port for 0; -EINVAL if it has one. In a container
 * these two block, and the socket may change meanwhile. */
MUST_CHECK int inet_take_port(struct task *task, struct inet_socket *inet, struct endpoint wanted);
MUST_CHECK int inet_listen_on_host(struct task *task, struct inet_socket *inet);
void inet_release_host_port(struct inet_socket *inet);

/* Ports. Each protocol has its own. */

/* Takes `number` for the socket's local address, or a free port if that is 0. */
MUST_CHECK int port_acquire(struct inet_socket *inet, uint16_t number);
/* Lets an accepted connection use its listener's. */
void port_share(struct inet_socket *inet, const struct inet_socket *listener);
void port_release(struct inet_socket *inet);
/* Makes the socket one that port_find_receiver considers; a listener may be refused. */
MUST_CHECK int port_start_receiving(struct inet_socket *inet);
void port_stop_receiving(struct inet_socket *inet);
/* The listener or datagram socket that best matches, or NULL. */
struct inet_socket *port_find_receiver(int protocol, const struct endpoint *source,
                                       const struct endpoint *destination);
/* Whether another socket on its port has the same two endpoints. */
bool port_has_twin(const struct inet_socket *inet);
