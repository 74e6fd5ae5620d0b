/* Who holds each port, and who receives on it. A closed connection frees its port at once: with no
 * packets in flight, there is no TIME_WAIT. */
#include "base/alloc.h"
#include "base/hash.h"
#include "base/host.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/net/inet.h"

struct port {
    struct hash_node node;
    uint32_t key;          /* the protocol and the number */
    struct list users;     /* of inet_socket.user_link */
    struct list receivers; /* of receiver_link: kept apart from a server's many connections */
};

static struct hash_table ports;
static int64_t ephemeral[2] = {32768, 60999};
SYSCTL(port_range, .path = "net/ipv4/ip_local_port_range", .values = ephemeral, .count = 2,
       .min = 1, .max = UINT16_MAX);

static uint32_t key_of(int protocol, uint16_t number)
{
    return (uint32_t)protocol << 16 | number;
}

static struct port *port_find(uint32_t key)
{
    hash_for_each_match (port, &ports, hash_u64(key), struct port, node) {
        if (port->key == key)
            return port;
    }
    return NULL;
}

/* Whether traffic to `addr` is within what the socket is bound to. */
static bool covers(const struct inet_socket *inet, const uint8_t addr[16])
{
    const uint8_t *bound = inet->local.addr;
    if (!address_is_any(bound))
        return address_same(bound, addr);
    if (address_is_v4(bound))
        return address_is_v4(addr);
    return !address_is_v4(addr) || !socket_option(&inet->socket, OPTION_IPV6_V6ONLY);
}

static bool may_share(const struct socket *socket, const struct socket *other)
{
    if (socket_option(socket, OPTION_REUSEADDR) && socket_option(other, OPTION_REUSEADDR) &&
        other->state != SOCKET_LISTENING)
        return true;
    return socket_option(socket, OPTION_REUSEPORT) && socket_option(other, OPTION_REUSEPORT) &&
           socket->uid == other->uid;
}

static bool has_conflict(const struct inet_socket *inet, const struct port *port)
{
    list_for_each (other, &port->users, struct inet_socket, user_link) {
        if (other != inet && (covers(inet, other->local.addr) || covers(other, inet->local.addr)) &&
            !may_share(&inet->socket, &other->socket))
            return true;
    }
    return false;
}

/* 0 if all are taken. Goes round from a random start, so a port is not soon used again. */
static uint16_t find_free_number(int protocol)
{
    static uint64_t cursor;
    if (cursor == 0)
        cursor = (uint32_t)hash_u64(0);
    int64_t count = ephemeral[1] - ephemeral[0] + 1;
    for (int64_t i = 0; i < count; i++) {
        uint16_t number = ephemeral[0] + ++cursor % count;
        if (!port_find(key_of(protocol, number)))
            return number;
    }
    return 0;
}

static void join(struct inet_socket *inet, struct port *port)
{
    inet->port = port;
    inet->local.port = (uint16_t)port->key;
    list_append(&port->users, &inet->user_link);
    if (inet->socket.type == LINUX_SOCK_DGRAM)
        list_prepend(&port->receivers, &inet->receiver_link);
}

int port_acquire(struct inet_socket *inet, uint16_t number)
{
    if (number == 0)
        number = find_free_number(inet->socket.protocol);
    uint32_t key = key_of(inet->socket.protocol, number);
    struct port *port = port_find(key);
    if (number == 0 || (port && has_conflict(inet, port)))
        return -EADDRINUSE;
    if (!port) {
        port = MEM_NEW(struct port);
        if (!port)
            return -ENOMEM;
        port->key = key;
        list_init(&port->users);
        list_init(&port->receivers);
        hash_insert(&ports, &port->node, hash_u64(key));
    }
    join(inet, port);
    return 0;
}

void port_share(struct inet_socket *inet, const struct inet_socket *listener)
{
    join(inet, listener->port);
}

void port_release(struct inet_socket *inet)
{
    struct port *port = TAKE(inet->port);
    inet_release_host_port(inet);
    list_remove(&inet->user_link);
    port_stop_receiving(inet);
    if (port && list_empty(&port->users)) {
        hash_remove(&ports, &port->node);
        mem_free(port);
    }
}

int port_start_receiving(struct inet_socket *inet)
{
    if (has_conflict(inet, inet->port))
        return -EADDRINUSE;
    list_append(&inet->port->receivers, &inet->receiver_link);
    return 0;
}

void port_stop_receiving(struct inet_socket *inet)
{
    list_remove(&inet->receiver_link);
}

/* 0 if the socket does not take such traffic; else the higher, the more exactly it asked for it. */
static int match(const struct inet_socket *inet, const struct endpoint *source,
                 const struct endpoint *destination)
{
    bool connected = inet->socket.state == SOCKET_CONNECTED;
    if (!covers(inet, destination->addr) || (connected && !endpoint_equal(&inet->remote, source)))
        return 0;
    return 1 + (inet->socket.family == LINUX_AF_INET) + 2 * !address_is_any(inet->local.addr) +
           4 * connected;
}

struct inet_socket *port_find_receiver(int protocol, const struct endpoint *source,
                                       const struct endpoint *destination)
{
    const struct port *port = port_find(key_of(protocol, destination->port));
    if (!port)
        return NULL;
    struct inet_socket *best = NULL;
    int best_score = 0;
    uint64_t best_draw = 0;
    list_for_each (inet, &port->receivers, struct inet_socket, receiver_link) {
        int score = match(inet, source, destination);
        /* Among equals with SO_REUSEPORT, each source draws the same winner every time. */
        uint64_t draw = socket_option(&inet->socket, OPTION_REUSEPORT)
                            ? hash_bytes(source, sizeof(*source), inet->socket.cookie)
                            : 0;
        if (score > best_score || (score && score == best_score && draw > best_draw)) {
            best = inet;
            best_score = score;
            best_draw = draw;
        }
    }
    return best;
}

bool port_has_twin(const struct inet_socket *inet)
{
    list_for_each (other, &inet->port->users, struct inet_socket, user_link) {
        if (other != inet && other->socket.state != SOCKET_IDLE &&
            endpoint_equal(&other->local, &inet->local) &&
            endpoint_equal(&other->remote, &inet->remote))
            return true;
    }
    return false;
}
