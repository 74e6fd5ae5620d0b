/* NETLINK_ROUTE: the loopback link, its addresses and its routes. Requests for changes are refused.
 */
#include <string.h>

#include "sentry/kernel/task.h"
#include "sentry/net/inet.h"
#include "sentry/net/interface.h"
#include "sentry/net/netlink.h"

/* The counters in a link's statistics. The first four are packets and bytes, in and out. */
#define LINK_COUNTERS 24

static const struct network {
    uint8_t family, size, prefix_length;
    uint8_t prefix[16], address[16];
} networks[] = {
    {LINUX_AF_INET, 4, 8, {127}, {127, 0, 0, 1}},
    {LINUX_AF_INET6, 16, 128, {[15] = 1}, {[15] = 1}},
};

static void put_statistics(struct netlink_exchange *exchange)
{
    uint64_t wide[LINK_COUNTERS] = {loopback_traffic.packets, loopback_traffic.packets,
                                    loopback_traffic.bytes, loopback_traffic.bytes};
    uint32_t narrow[LINK_COUNTERS];
    for (size_t i = 0; i < LINK_COUNTERS; i++)
        narrow[i] = (uint32_t)wide[i];
    netlink_put(exchange, LINUX_IFLA_STATS64, wide, sizeof(wide));
    netlink_put(exchange, LINUX_IFLA_STATS, narrow, sizeof(narrow));
}

static int check_link_request(const struct netlink_exchange *exchange)
{
    struct linux_ifinfomsg wanted;
    size_t length = 0;
    netlink_read_header(exchange, &wanted, sizeof(wanted));
    if (wanted.index > 0)
        return wanted.index == LOOPBACK_INDEX ? 0 : -ENODEV;
    const char *name = netlink_find_attribute(exchange, sizeof(wanted), LINUX_IFLA_IFNAME, &length);
    if (!name)
        return -EINVAL;
    length = strnlen(name, length);
    return length == strlen(LOOPBACK_NAME) && memcmp(name, LOOPBACK_NAME, length) == 0 ? 0
                                                                                       : -ENODEV;
}

static int answer_link(struct netlink_exchange *exchange)
{
    static const uint8_t zeros[6];
    int err = exchange->is_dump ? 0 : check_link_request(exchange);
    if (err < 0)
        return err;
    struct linux_ifinfomsg link = {.type = LINUX_ARPHRD_LOOPBACK,
                                   .index = LOOPBACK_INDEX,
                                   .flags = LOOPBACK_FLAGS | LINUX_IFF_LOWER_UP};
    netlink_begin(exchange, LINUX_RTM_NEWLINK, &link, sizeof(link));
    netlink_put(exchange, LINUX_IFLA_IFNAME, LOOPBACK_NAME, sizeof(LOOPBACK_NAME));
    netlink_put_u32(exchange, LINUX_IFLA_TXQLEN, LOOPBACK_QUEUE_LENGTH);
    netlink_put(exchange, LINUX_IFLA_OPERSTATE, zeros, 1);
    netlink_put(exchange, LINUX_IFLA_LINKMODE, zeros, 1);
    netlink_put_u32(exchange, LINUX_IFLA_MTU, LOOPBACK_MTU);
    netlink_put_u32(exchange, LINUX_IFLA_GROUP, 0);
    netlink_put(exchange, LINUX_IFLA_QDISC, "noqueue", sizeof("noqueue"));
    netlink_put(exchange, LINUX_IFLA_ADDRESS, zeros, sizeof(zeros));
    netlink_put(exchange, LINUX_IFLA_BROADCAST, zeros, sizeof(zeros));
    put_statistics(exchange);
    return 0;
}

static void put_address(struct netlink_exchange *exchange, const struct network *network)
{
    static const uint32_t lasts_forever[4] = {UINT32_MAX, UINT32_MAX};
    struct linux_ifaddrmsg header = {network->family, network->prefix_length, LINUX_IFA_F_PERMANENT,
                                     LINUX_RT_SCOPE_HOST, LOOPBACK_INDEX};
    netlink_begin(exchange, LINUX_RTM_NEWADDR, &header, sizeof(header));
    netlink_put(exchange, LINUX_IFA_ADDRESS, network->address, network->size);
    if (network->family == LINUX_AF_INET) {
        netlink_put(exchange, LINUX_IFA_LOCAL, network->address, network->size);
        netlink_put(exchange, LINUX_IFA_LABEL, LOOPBACK_NAME, sizeof(LOOPBACK_NAME));
    }
    netlink_put(exchange, LINUX_IFA_CACHEINFO, lasts_forever, sizeof(lasts_forever));
}

static void put_route(struct netlink_exchange *exchange, const struct network *network)
{
    struct linux_rtmsg header = {.family = network->family,
                                 .destination_length = network->prefix_length,
                                 .table = LINUX_RT_TABLE_LOCAL,
                                 .protocol = LINUX_RTPROT_KERNEL,
                                 .scope = LINUX_RT_SCOPE_HOST,
                                 .type = LINUX_RTN_LOCAL};
    netlink_begin(exchange, LINUX_RTM_NEWROUTE, &header, sizeof(header));
    netlink_put_u32(exchange, LINUX_RTA_TABLE, LINUX_RT_TABLE_LOCAL);
    netlink_put(exchange, LINUX_RTA_DST, network->prefix, network->size);
    netlink_put(exchange, LINUX_RTA_PREFSRC, network->address, network->size);
    netlink_put_u32(exchange, LINUX_RTA_OIF, LOOPBACK_INDEX);
}

/* Lists the family that the request names, or both if it names neither. */
static int dump_networks(struct netlink_exchange *exchange,
                         void (*put)(struct netlink_exchange *, const struct network *))
{
    uint8_t family;
    netlink_read_header(exchange, &family, sizeof(family));
    for (const struct network *network = networks; network < networks + ARRAY_SIZE(networks);
         network++) {
        if (family == network->family || (family != LINUX_AF_INET && family != LINUX_AF_INET6))
            put(exchange, network);
    }
    return 0;
}

static int answer_route_lookup(struct netlink_exchange *exchange)
{
    struct linux_rtmsg wanted;
    size_t length = 0;
    netlink_read_header(exchange, &wanted, sizeof(wanted));
    struct network route = networks[wanted.family == LINUX_AF_INET6];
    const uint8_t *given = netlink_find_attribute(exchange, sizeof(wanted), LINUX_RTA_DST, &length);
    if (wanted.family != route.family || !given || length != route.size)
        return -EINVAL;
    uint8_t addr[16];
    if (route.family == LINUX_AF_INET)
        address_from_v4(addr, given);
    else
        memcpy(addr, given, sizeof(addr));
    if (!address_is_local(addr))
        return -ENETUNREACH;
    memcpy(route.prefix, given, route.size);
    route.prefix_length = 8 * route.size;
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
    if (wanted.index != LOOPBACK_INDEX)
        return -ENODEV;
    return (wanted.flags ^ LOOPBACK_FLAGS) & wanted.change ? -EPERM : 0;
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
        return exchange->is_dump ? dump_networks(exchange, put_route)
                                 : answer_route_lookup(exchange);
    case LINUX_RTM_GETNEIGH: /* There are none. */
        return exchange->is_dump ? 0 : -ENOENT;
    default:
        return -EOPNOTSUPP;
    }
}
