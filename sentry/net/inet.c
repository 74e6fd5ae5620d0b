/* Internet addresses, binding and routing. */
#include "sentry/net/inet.h"

#include <string.h>

#include "sentry/audit/audit.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/net/egress.h"
#include "sentry/net/interface.h"

/* An IPv6 address may leave off its scope. */
#define SOCKADDR_IN6_MIN_BYTES offsetof(struct linux_sockaddr_in6, scope_id)

static const uint8_t any_v6[16];
static const uint8_t any_v4[16] = {[10] = 0xff, 0xff};

static int64_t unprivileged_start = 1024;
SYSCTL(unprivileged_start, .path = "net/ipv4/ip_unprivileged_port_start",
       .values = &unprivileged_start, .count = 1, .max = UINT16_MAX);

void inet_set_unprivileged_start(uint16_t port)
{
    unprivileged_start = port;
}

bool address_same(const uint8_t a[16], const uint8_t b[16])
{
    return memcmp(a, b, 16) == 0;
}

bool address_is_v4(const uint8_t addr[16])
{
    return memcmp(addr, any_v4, MAPPED_PREFIX_BYTES) == 0;
}

bool address_is_any(const uint8_t addr[16])
{
    return address_same(addr, any_v4) || address_same(addr, any_v6);
}

bool address_is_loopback(const uint8_t addr[16])
{
    return address_is_v4(addr) ? addr[MAPPED_PREFIX_BYTES] == 127
                               : address_same(addr, address_of_loopback(false));
}

bool address_is_local(const uint8_t addr[16])
{
    return address_is_loopback(addr) || interface_address_find(addr);
}

void address_from_v4(uint8_t addr[16], const uint8_t v4[4])
{
    memcpy(addr, any_v4, MAPPED_PREFIX_BYTES);
    memcpy(addr + MAPPED_PREFIX_BYTES, v4, 4);
}

int endpoint_parse(int family, const struct socket_address *address, struct endpoint *out)
{
    if (address->length < (family == LINUX_AF_INET ? sizeof(address->in) : SOCKADDR_IN6_MIN_BYTES))
        return -EINVAL;
    if (address->family != family)
        return -EAFNOSUPPORT;
    out->port = __builtin_bswap16(address->in.port);
    if (family == LINUX_AF_INET)
        address_from_v4(out->addr, address->in.addr);
    else
        memcpy(out->addr, address->in6.addr, sizeof(out->addr));
    return 0;
}

void endpoint_format(int family, const struct endpoint *endpoint, struct socket_address *out)
{
    out->in6 =
        (struct linux_sockaddr_in6){.family = family, .port = __builtin_bswap16(endpoint->port)};
    out->length = family == LINUX_AF_INET ? sizeof(out->in) : sizeof(out->in6);
    if (family == LINUX_AF_INET)
        memcpy(out->in.addr, endpoint->addr + MAPPED_PREFIX_BYTES, sizeof(out->in.addr));
    else
        memcpy(out->in6.addr, endpoint->addr, sizeof(out->in6.addr));
}

struct egress_address endpoint_to_egress(const struct endpoint *endpoint)
{
    struct egress_address address = {.port = endpoint->port};
    memcpy(address.ip, endpoint->addr, sizeof(address.ip));
    return address;
}

struct endpoint endpoint_from_egress(const struct egress_address *address)
{
    struct endpoint endpoint = {.port = address->port};
    memcpy(endpoint.addr, address->ip, sizeof(endpoint.addr));
    return endpoint;
}

bool endpoint_leads_outside(const struct endpoint *destination)
{
    const uint8_t *addr = destination->addr;
    if (!address_is_local(addr) || egress_shares_network())
        return true;
    return egress_has_host_port(destination->port) && address_is_loopback(addr) &&
           address_same(addr, address_towards(addr));
}

static bool is_v6_only(const struct socket *socket)
{
    return socket->family == LINUX_AF_INET6 && socket_option(socket, OPTION_IPV6_V6ONLY);
}

/* A container has no routes of ours, and egress may give it addresses that stand for names. */
static bool may_stand_for_name(const uint8_t addr[16])
{
    static const uint8_t v6_prefix[MAPPED_PREFIX_BYTES] = {EGRESS_RANGE_IPV6_PREFIX};
    uint32_t number;
    memcpy(&number, addr + MAPPED_PREFIX_BYTES, sizeof(number));
    return egress_shares_network() &&
           (address_is_v4(addr) || memcmp(addr, v6_prefix, sizeof(v6_prefix)) == 0) &&
           (__builtin_bswap32(number) ^ EGRESS_RANGE_IPV4) >> (32 - EGRESS_RANGE_IPV4_BITS) == 0;
}

int inet_route(const struct inet_socket *inet, struct endpoint *destination, uint8_t source[16])
{
    const uint8_t *bound = inet->local.addr;
    if (address_same(destination->addr, any_v6) && address_is_v4(bound))
        memcpy(destination->addr, any_v4, sizeof(any_v4));
    bool v4 = address_is_v4(destination->addr);
    if (v4 && is_v6_only(&inet->socket))
        return -ENETUNREACH;
    if (!address_same(bound, any_v6) && address_is_v4(bound) != v4)
        return v4 ? -ENETUNREACH : -EAFNOSUPPORT;

    memmove(source, address_is_local(bound) ? bound : address_towards(destination->addr), 16);
    if (address_is_any(destination->addr))
        memcpy(destination->addr, source, 16);
    if (address_is_local(destination->addr))
        return 0;
    if (!route_towards(destination->addr) && !may_stand_for_name(destination->addr)) {
        audit_unreachable(inet->socket.protocol, destination->addr, destination->port, false);
        return -ENETUNREACH;
    }
    return address_is_loopback(source) ? -EINVAL : 0;
}

static bool may_bind_address(const struct socket *socket, const uint8_t addr[16])
{
    bool is_group = address_is_v4(addr) ? addr[MAPPED_PREFIX_BYTES] >= 224 : addr[0] == 0xff;
    return address_is_any(addr) || address_is_local(addr) ||
           (is_group && socket->type == LINUX_SOCK_DGRAM) ||
           socket_option(socket, OPTION_IP_FREEBIND) || socket_option(socket, OPTION_IPV6_FREEBIND);
}

int inet_bind(struct task *task, struct socket *socket, const struct socket_address *address)
{
    struct inet_socket *inet = inet_of(socket);
    /* Old programs leave the family out of an IPv4 wildcard. */
    struct socket_address given = *address;
    if (given.family == LINUX_AF_UNSPEC &&
        memcmp(given.in.addr, any_v6, sizeof(given.in.addr)) == 0)
        given.family = LINUX_AF_INET;
    struct endpoint wanted;
    int err = endpoint_parse(socket->family, &given, &wanted);
    if (err < 0)
        return err;
    if (address_is_v4(wanted.addr) && is_v6_only(socket))
        return -EINVAL;
    if (!may_bind_address(socket, wanted.addr))
        return -EADDRNOTAVAIL;
    if (wanted.port && wanted.port < unprivileged_start &&
        !cred_capable(task->cred, LINUX_CAP_NET_BIND_SERVICE))
        return -EACCES;
    err = inet_take_port(task, inet, wanted);
    if (err < 0)
        return err;
    inet->address_chosen = !address_is_any(wanted.addr);
    inet->port_chosen = wanted.port;
    return 0;
}

void inet_forget_source(struct inet_socket *inet)
{
    if (!inet->address_chosen)
        memcpy(inet->local.addr, inet->socket.family == LINUX_AF_INET ? any_v4 : any_v6, 16);
    if (!inet->port_chosen) {
        port_release(inet);
        inet->local.port = 0;
    }
}

void inet_local_name(const struct socket *socket, struct socket_address *out)
{
    endpoint_format(socket->family, &inet_of(socket)->local, out);
}

void inet_remote_name(const struct socket *socket, struct socket_address *out)
{
    endpoint_format(socket->family, &inet_of(socket)->remote, out);
}

bool inet_has_remote(const struct socket *socket)
{
    return socket->state == SOCKET_CONNECTED && inet_of(socket)->remote.port;
}

void *inet_new(size_t size, const struct socket_ops *ops, int family, int type, int protocol)
{
    struct inet_socket *inet = socket_new(size, ops, family, type, protocol);
    if (inet) {
        list_init(&inet->user_link);
        list_init(&inet->receiver_link);
        inet_forget_source(inet);
    }
    return inet;
}

int inet_create(struct task *task, int family, int type, int protocol, struct socket **out)
{
    if (protocol < 0 || protocol >= LINUX_IPPROTO_MAX)
        return -EINVAL;
    interfaces_refresh();
    switch (type) {
    case LINUX_SOCK_STREAM:
        if (protocol != 0 && protocol != LINUX_IPPROTO_TCP)
            return -EPROTONOSUPPORT;
        *out = tcp_new(family);
        return 0;
    case LINUX_SOCK_DGRAM:
        if (protocol == (family == LINUX_AF_INET ? LINUX_IPPROTO_ICMP : LINUX_IPPROTO_ICMPV6))
            return -EACCES; /* as when no group may ping */
        if (protocol != 0 && protocol != LINUX_IPPROTO_UDP && protocol != LINUX_IPPROTO_UDPLITE)
            return -EPROTONOSUPPORT;
        *out = udp_new(family, protocol ? protocol : LINUX_IPPROTO_UDP);
        return 0;
    case LINUX_SOCK_RAW:
        return protocol && !cred_capable(task->cred, LINUX_CAP_NET_RAW) ? -EPERM : -EPROTONOSUPPORT;
    default:
        return -ESOCKTNOSUPPORT;
    }
}
