/* NETLINK_ROUTE: the links, their addresses and their routes. Requests for changes are refused. */
#include <string.h>

#include "sentry/kernel/task.h"
#include "sentry/net/inet.h"
#include "sentry/net/interface.h"
#include "sentry/net/netlink.h"

/* The counters in a link's statistics. The first four are packets and bytes, in and out. */
#define LINK_COUNTERS 24

static void put_statistics(struct netlink_exchange *exchange, const struct interface *interface)
{
    struct interface counted = interface_with_traffic(interface);
    uint64_t wide[LINK_COUNTERS] = {counted.received.packets, counted.sent.packets,
                                    counted.received.bytes, counted.sent.bytes};
    uint32_t narrow[LINK_COUNTERS];
    for (size_t i = 0; i < LINK_COUNTERS; i++)
        narrow[i] = (uint32_t)wide[i];
    netlink_put(exchange, LINUX_IFLA_STATS64, wide, sizeof(wide));
    netlink_put(exchange, LINUX_IFLA_STATS, narrow, sizeof(narrow));
}

static void put_link(struct netlink_exchange *exchange, const struct interface *interface)
{
    static const uint8_t zeros[6];
    static const uint8_t everyone[6] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
    struct linux_ifinfomsg link = {
        .type = interface->hardware_type, .index = interface->index, .flags = interface->flags};
    netlink_begin(exchange, LINUX_RTM_NEWLINK, &link, sizeof(link));
    netlink_put(exchange, LINUX_IFLA_IFNAME, interface->name, strlen(interface->name) + 1);
    netlink_put_u32(exchange, LINUX_IFLA_TXQLEN, INTERFACE_QUEUE_LENGTH);
    netlink_put(exchange, LINUX_IFLA_OPERSTATE, &interface->state, 1);
    netlink_put(exchange, LINUX_IFLA_LINKMODE, zeros, 1);
    netlink_put_u32(exchange, LINUX_IFLA_MTU, interface->mtu);
    netlink_put_u32(exchange, LINUX_IFLA_GROUP, 0);
    netlink_put(exchange, LINUX_IFLA_QDISC, "noqueue", sizeof("noqueue"));
    netlink_put(exchange, LINUX_IFLA_ADDRESS, interface->hardware_address, sizeof(zeros));
    netlink_put(exchange, LINUX_IFLA_BROADCAST,
                interface->flags & LINUX_IFF_BROADCAST ? everyone : zeros, sizeof(zeros));
    put_statistics(exchange, interface);
}

static int answer_link(struct netlink_exchange *exchange)
{
    if (exchange->is_dump) {
        for_each_interface (interface)
            put_link(exchange, interface);
        return 0;
    }
    struct linux_ifinfomsg wanted;
    size_t length = 0;
    netlink_read_header(exchange, &wanted, sizeof(wanted));
    const char *name = netlink_find_attribute(exchange, sizeof(wanted), LINUX_IFLA_IFNAME, &length);
    if (wanted.index <= 0 && !name)
        return -EINVAL;
    const struct interface *interface =
        wanted.index > 0 ? interface_at(wanted.index) : interface_named(name, length);
    if (!interface)
        return -ENODEV;
    put_link(exchange, interface);
    return 0;
}

static uint8_t family_of(const uint8_t addr[16])
{
    return address_is_v4(addr) ? LINUX_AF_INET : LINUX_AF_INET6;
}

static void put_ip(struct netlink_exchange *exchange, uint16_t type, const uint8_t addr[16])
{
    size_t skipped = address_is_v4(addr) ? MAPPED_PREFIX_BYTES : 0;
    netlink_put(exchange, type, addr + skipped, 16 - skipped);
}

static void put_addresses(struct netlink_exchange *exchange, uint8_t family)
{
    static const uint32_t lasts_forever[4] = {UINT32_MAX, UINT32_MAX};
    for_each_address (address) {
        if (family_of(address->addr) != family)
            continue;
        struct linux_ifaddrmsg header = {family, address->prefix_length, LINUX_IFA_F_PERMANENT,
                                         address->scope, address->index};
        netlink_begin(exchange, LINUX_RTM_NEWADDR, &header, sizeof(header));
        put_ip(exchange, LINUX_IFA_ADDRESS, address->addr);
        if (family == LINUX_AF_INET) {
            const char *name = interface_name(address->index);
            put_ip(exchange, LINUX_IFA_LOCAL, address->addr);
            netlink_put(exchange, LINUX_IFA_LABEL, name, strlen(name) + 1);
        }
        netlink_put(exchange, LINUX_IFA_CACHEINFO, lasts_forever, sizeof(lasts_forever));
    }
}

/* The host's scope marks a route to the sandbox itself. */
static void put_route(struct netlink_exchange *exchange, const struct interface_route *route)
{
    bool is_local = route->scope == LINUX_RT_SCOPE_HOST;
    struct linux_rtmsg header = {.family = family_of(route->prefix),
                                 .destination_length = route->prefix_length,
                                 .table = is_local ? LINUX_RT_TABLE_LOCAL : LINUX_RT_TABLE_MAIN,
                                 .protocol = LINUX_RTPROT_KERNEL,
                                 .scope = route->scope,
                                 .type = is_local ? LINUX_RTN_LOCAL : LINUX_RTN_UNICAST};
    netlink_begin(exchange, LINUX_RTM_NEWROUTE, &header, sizeof(header));
    netlink_put_u32(exchange, LINUX_RTA_TABLE, header.table);
    if (route->prefix_length)
        put_ip(exchange, LINUX_RTA_DST, route->prefix);
    if (!address_is_any(route->gateway))
        put_ip(exchange, LINUX_RTA_GATEWAY, route->gateway);
    if (!address_is_any(route->source))
        put_ip(exchange, LINUX_RTA_PREFSRC, route->source);
    if (route->metric)
        netlink_put_u32(exchange, LINUX_RTA_PRIORITY, route->metric);
    netlink_put_u32(exchange, LINUX_RTA_OIF, route->index);
}

static void put_routes(struct netlink_exchange *exchange, uint8_t family)
{
    for_each_address (address) {
        if (address->index != LOOPBACK_INDEX || family_of(address->addr) != family)
            continue;
        struct interface_route local = {.index = LOOPBACK_INDEX,
                                        .prefix_length = address->prefix_length,
                                        .scope = LINUX_RT_SCOPE_HOST};
        uint8_t mask[16];
        address_subnet(address->addr, address->prefix_length, mask, local.prefix);
        memcpy(local.source, address->addr, sizeof(local.source));
        put_route(exchange, &local);
    }
    for_each_route (route) {
        if (family_of(route->prefix) == family)
            put_route(exchange, route);
    }
}

/* Lists the family that the request names, or both if it names neither. */
static int dump_networks(struct netlink_exchange *exchange,
                         void (*put)(struct netlink_exchange *, uint8_t family))
{
    uint8_t family;
    netlink_read_header(exchange, &family, sizeof(family));
    if (family != LINUX_AF_INET6)
        put(exchange, LINUX_AF_INET);
    if (family != LINUX_AF_INET)
        put(exchange, LINUX_AF_INET6);
    return 0;
}

static int answer_route_lookup(struct netlink_exchange *exchange)
{
    struct linux_rtmsg wanted;
    size_t length = 0;
    netlink_read_header(exchange, &wanted, sizeof(wanted));
    bool v6 = wanted.family == LINUX_AF_INET6;
    const uint8_t *given = netlink_find_attribute(exchange, sizeof(wanted), LINUX_RTA_DST, &length);
    if ((!v6 && wanted.family != LINUX_AF_INET) || !given || length != (v6 ? 16 : 4))
        return -EINVAL;
    uint8_t addr[16];
    if (v6)
        memcpy(addr, given, sizeof(addr));
    else
        address_from_v4(addr, given);
    static const struct interface_route local = {.index = LOOPBACK_INDEX,
                                                 .scope = LINUX_RT_SCOPE_HOST};
    const struct interface_route *found = address_is_local(addr) ? &local : route_towards(addr);
    if (!found)
        return -ENETUNREACH;
    struct interface_route route = *found;
    memcpy(route.prefix, addr, sizeof(addr));
    memcpy(route.source, address_towards(addr), sizeof(addr));
    route.prefix_length = 8 * length;
    put_route(exchange, &route);
    return 0;
}

/* Set-up scripts bring loopback up. Root may ask for flags that it has already, and nothing else.
 */
static int change_link(const struct netlink_exchange *exchange)
{
    struct linux_ifinfomsg wanted;
    netlink_read_header(exchange, &wanted, sizeof(wanted));
    if (!cred_capable(exchange->task->cred, LINUX_CAP_NET_ADMIN) ||
        exchange->payload_length != sizeof(wanted) || (exchange->request.flags & LINUX_NLM_F_EXCL))
        return -EPERM;
    const struct interface *interface = interface_at(wanted.index);
    if (!interface)
        return -ENODEV;
    return (wanted.flags ^ interface->flags) & wanted.change ? -EPERM : 0;
}

int netlink_answer_route(struct netlink_exchange *exchange)
{
    uint16_t type = exchange->request.type;
    interfaces_refresh();
    if ((type & LINUX_RTM_KIND_MASK) != LINUX_RTM_KIND_GET) {
        exchange->is_dump = false; /* Those flags mean something else in a change. */
        return type == LINUX_RTM_NEWLINK || type == LINUX_RTM_SETLINK ? change_link(exchange)
                                                                      : -EPERM;
    }
    switch (type) {
    case LINUX_RTM_GETLINK:
        return answer_link(exchange);
    case LINUX_RTM_GETADDR:
        return exchange->is_dump ? dump_networks(exchange, put_addresses) : -EOPNOTSUPP;
    case LINUX_RTM_GETROUTE:
        return exchange->is_dump ? dump_networks(exchange, put_routes)
                                 : answer_route_lookup(exchange);
    case LINUX_RTM_GETNEIGH: /* There are none. */
        return exchange->is_dump ? 0 : -ENOENT;
    default:
        return -EOPNOTSUPP;
    }
}
