/* NETLINK_ROUTE: the links, their addresses and their routes. Requests for changes are refused. */
#include <string.h>

#include "sentry/kernel/task.h"
#include "sentry/net/inet.h"
#include "sentry/net/interface.h"
#include "sentry/net/netlink.h"

/* The counters in a link's statistics. The first four are packets and bytes, in and out. */
#define LINK_COUNTERS 24

#define OPERSTATE_UP 6

/* One family's side of an interface. */
struct network {
    const struct interface *interface;
    const struct interface_address *address;
    uint8_t family, size;
};

static struct network network_of(const struct interface *interface, bool v6)
{
    return v6 ? (struct network){interface, &interface->v6, LINUX_AF_INET6, 16}
              : (struct network){interface, &interface->v4, LINUX_AF_INET, 4};
}

static void put_statistics(struct netlink_exchange *exchange, const struct interface *interface)
{
    uint64_t wide[LINK_COUNTERS] = {interface->received.packets, interface->sent.packets,
                                    interface->received.bytes, interface->sent.bytes};
    uint32_t narrow[LINK_COUNTERS];
    for (size_t i = 0; i < LINK_COUNTERS; i++)
        narrow[i] = (uint32_t)wide[i];
    netlink_put(exchange, LINUX_IFLA_STATS64, wide, sizeof(wide));
    netlink_put(exchange, LINUX_IFLA_STATS, narrow, sizeof(narrow));
}

static void put_link(struct netlink_exchange *exchange, const struct interface *interface)
{
    static const uint8_t zeros[6];
    uint8_t state = interface == &loopback_interface ? 0 : OPERSTATE_UP;
    struct linux_ifinfomsg link = {.type = interface->hardware_type,
                                   .index = interface->index,
                                   .flags = interface->flags | LINUX_IFF_LOWER_UP};
    netlink_begin(exchange, LINUX_RTM_NEWLINK, &link, sizeof(link));
    netlink_put(exchange, LINUX_IFLA_IFNAME, interface->name, strlen(interface->name) + 1);
    netlink_put_u32(exchange, LINUX_IFLA_TXQLEN, INTERFACE_QUEUE_LENGTH);
    netlink_put(exchange, LINUX_IFLA_OPERSTATE, &state, 1);
    netlink_put(exchange, LINUX_IFLA_LINKMODE, zeros, 1);
    netlink_put_u32(exchange, LINUX_IFLA_MTU, interface->mtu);
    netlink_put_u32(exchange, LINUX_IFLA_GROUP, 0);
    netlink_put(exchange, LINUX_IFLA_QDISC, "noqueue", sizeof("noqueue"));
    netlink_put(exchange, LINUX_IFLA_ADDRESS, interface->hardware_address, sizeof(zeros));
    netlink_put(exchange, LINUX_IFLA_BROADCAST, zeros, sizeof(zeros));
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

static void put_ip(struct netlink_exchange *exchange, uint16_t type, const struct network *network,
                   const uint8_t addr[16])
{
    netlink_put(exchange, type, addr + 16 - network->size, network->size);
}

static void put_address(struct netlink_exchange *exchange, const struct network *network)
{
    static const uint32_t lasts_forever[4] = {UINT32_MAX, UINT32_MAX};
    const struct interface *interface = network->interface;
    struct linux_ifaddrmsg header = {
        network->family, network->address->prefix_length, LINUX_IFA_F_PERMANENT,
        interface == &loopback_interface ? LINUX_RT_SCOPE_HOST : LINUX_RT_SCOPE_UNIVERSE,
        interface->index};
    netlink_begin(exchange, LINUX_RTM_NEWADDR, &header, sizeof(header));
    put_ip(exchange, LINUX_IFA_ADDRESS, network, network->address->addr);
    if (network->family == LINUX_AF_INET) {
        put_ip(exchange, LINUX_IFA_LOCAL, network, network->address->addr);
        netlink_put(exchange, LINUX_IFA_LABEL, interface->name, strlen(interface->name) + 1);
    }
    netlink_put(exchange, LINUX_IFA_CACHEINFO, lasts_forever, sizeof(lasts_forever));
}

/* The scope tells the kind: to the sandbox itself, to the link, or through the gateway. */
static void put_route(struct netlink_exchange *exchange, const struct network *network,
                      const uint8_t prefix[16], uint8_t prefix_length, uint8_t scope)
{
    bool is_local = scope == LINUX_RT_SCOPE_HOST;
    struct linux_rtmsg header = {.family = network->family,
                                 .destination_length = prefix_length,
                                 .table = is_local ? LINUX_RT_TABLE_LOCAL : LINUX_RT_TABLE_MAIN,
                                 .protocol = LINUX_RTPROT_KERNEL,
                                 .scope = scope,
                                 .type = is_local ? LINUX_RTN_LOCAL : LINUX_RTN_UNICAST};
    netlink_begin(exchange, LINUX_RTM_NEWROUTE, &header, sizeof(header));
    netlink_put_u32(exchange, LINUX_RTA_TABLE, header.table);
    if (prefix_length)
        put_ip(exchange, LINUX_RTA_DST, network, prefix);
    if (scope == LINUX_RT_SCOPE_UNIVERSE)
        put_ip(exchange, LINUX_RTA_GATEWAY, network, network->address->gateway);
    put_ip(exchange, LINUX_RTA_PREFSRC, network, network->address->addr);
    netlink_put_u32(exchange, LINUX_RTA_OIF, network->interface->index);
}

static void put_routes(struct netlink_exchange *exchange, const struct network *network)
{
    bool is_loopback = network->interface == &loopback_interface;
    uint8_t mask[16], prefix[16];
    interface_subnet(network->address, mask, prefix);
    if (!is_loopback)
        put_route(exchange, network, prefix, 0, LINUX_RT_SCOPE_UNIVERSE);
    put_route(exchange, network, prefix, network->address->prefix_length,
              is_loopback ? LINUX_RT_SCOPE_HOST : LINUX_RT_SCOPE_LINK);
}

/* Lists the family that the request names, or both if it names neither. */
static int dump_networks(struct netlink_exchange *exchange,
                         void (*put)(struct netlink_exchange *, const struct network *))
{
    uint8_t family;
    netlink_read_header(exchange, &family, sizeof(family));
    for (int v6 = 0; v6 <= 1; v6++) {
        for_each_interface (interface) {
            struct network network = network_of(interface, v6);
            if (family == network.family || (family != LINUX_AF_INET && family != LINUX_AF_INET6))
                put(exchange, &network);
        }
    }
    return 0;
}

static int answer_route_lookup(struct netlink_exchange *exchange)
{
    struct linux_rtmsg wanted;
    size_t length = 0;
    netlink_read_header(exchange, &wanted, sizeof(wanted));
    bool v6 = wanted.family == LINUX_AF_INET6;
    struct network network = network_of(&loopback_interface, v6);
    const uint8_t *given = netlink_find_attribute(exchange, sizeof(wanted), LINUX_RTA_DST, &length);
    if (wanted.family != network.family || !given || length != network.size)
        return -EINVAL;
    uint8_t addr[16];
    if (v6)
        memcpy(addr, given, sizeof(addr));
    else
        address_from_v4(addr, given);
    if (!address_is_loopback(addr)) {
        if (!interface_at(OUTSIDE_INDEX))
            return -ENETUNREACH;
        network = network_of(&outside_interface, v6);
    }
    put_route(exchange, &network, addr, 8 * network.size,
              address_is_local(addr) ? LINUX_RT_SCOPE_HOST : LINUX_RT_SCOPE_UNIVERSE);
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
    if ((type & LINUX_RTM_KIND_MASK) != LINUX_RTM_KIND_GET) {
        exchange->is_dump = false; /* Those flags mean something else in a change. */
        return type == LINUX_RTM_NEWLINK || type == LINUX_RTM_SETLINK ? change_link(exchange)
                                                                      : -EPERM;
    }
    switch (type) {
    case LINUX_RTM_GETLINK:
        return answer_link(exchange);
    case LINUX_RTM_GETADDR:
        return exchange->is_dump ? dump_networks(exchange, put_address) : -EOPNOTSUPP;
    case LINUX_RTM_GETROUTE:
        return exchange->is_dump ? dump_networks(exchange, put_routes)
                                 : answer_route_lookup(exchange);
    case LINUX_RTM_GETNEIGH: /* There are none. */
        return exchange->is_dump ? 0 : -ENOENT;
    default:
        return -EOPNOTSUPP;
    }
}
