/* Dumps links, addresses and routes by rtnetlink(7). */
#include "egress/interfaces.h"

#include <linux/rtnetlink.h>
#include <stdalign.h>
#include <string.h>

#include "base/host.h"
#include "egress/address.h"

#define REPLY_BYTES (32 * KIB) /* the most that the kernel puts in one */

/* Copies up to `capacity` bytes of an attribute that follows the message's own header. */
static bool attribute(const struct nlmsghdr *message, size_t header_bytes, uint16_t type,
                      void *value, size_t capacity)
{
    const char *bytes = (const char *)message;
    struct rtattr item;
    for (size_t at = NLMSG_SPACE(header_bytes); at + sizeof(item) <= message->nlmsg_len;
         at += RTA_ALIGN(item.rta_len)) {
        memcpy(&item, bytes + at, sizeof(item));
        if (item.rta_len < sizeof(item) || at + item.rta_len > message->nlmsg_len)
            break;
        if (item.rta_type == type) {
            memcpy(value, bytes + at + sizeof(item), MIN(capacity, item.rta_len - sizeof(item)));
            return true;
        }
    }
    return false;
}

/* A missing one is the family's wildcard. */
static bool ip_attribute(const struct nlmsghdr *message, size_t header_bytes, uint16_t type,
                         int family, uint8_t addr[16])
{
    struct ip_address ip = {0};
    bool found = attribute(message, header_bytes, type, &ip, sizeof(ip));
    if (family == AF_INET)
        ip = address_from_ipv4(ip.bytes);
    memcpy(addr, &ip, sizeof(ip));
    return found;
}

static void take_link(const struct nlmsghdr *message, struct egress_network *network)
{
    const struct ifinfomsg *link = NLMSG_DATA(message);
    const size_t size = sizeof(*link);
    if (network->interface_count == EGRESS_INTERFACES_MAX)
        return;
    struct interface *item = &network->interfaces[network->interface_count++];
    struct rtnl_link_stats64 counts = {0};
    attribute(message, size, IFLA_STATS64, &counts, sizeof(counts));
    *item = (struct interface){.index = link->ifi_index,
                               .flags = link->ifi_flags,
                               .hardware_type = link->ifi_type,
                               .sent = {counts.tx_packets, counts.tx_bytes},
                               .received = {counts.rx_packets, counts.rx_bytes}};
    attribute(message, size, IFLA_IFNAME, item->name, sizeof(item->name) - 1);
    attribute(message, size, IFLA_MTU, &item->mtu, sizeof(item->mtu));
    attribute(message, size, IFLA_ADDRESS, item->hardware_address, sizeof(item->hardware_address));
    attribute(message, size, IFLA_OPERSTATE, &item->state, sizeof(item->state));
}

static bool is_ip(int family)
{
    return family == AF_INET || family == AF_INET6;
}

static void take_address(const struct nlmsghdr *message, struct egress_network *network)
{
    const struct ifaddrmsg *address = NLMSG_DATA(message);
    if (!is_ip(address->ifa_family) || network->address_count == EGRESS_ADDRESSES_MAX)
        return;
    struct interface_address *item = &network->addresses[network->address_count++];
    item->index = (int32_t)address->ifa_index;
    item->prefix_length = address->ifa_prefixlen;
    item->scope = address->ifa_scope;
    if (!ip_attribute(message, sizeof(*address), IFA_LOCAL, address->ifa_family, item->addr))
        ip_attribute(message, sizeof(*address), IFA_ADDRESS, address->ifa_family, item->addr);
}

static void take_route(const struct nlmsghdr *message, struct egress_network *network)
{
    const struct rtmsg *route = NLMSG_DATA(message);
    const size_t size = sizeof(*route);
    if (!is_ip(route->rtm_family) || route->rtm_table != RT_TABLE_MAIN ||
        route->rtm_type != RTN_UNICAST || network->route_count == EGRESS_ROUTES_MAX)
        return;
    struct interface_route *item = &network->routes[network->route_count++];
    item->prefix_length = route->rtm_dst_len;
    item->scope = route->rtm_scope;
    ip_attribute(message, size, RTA_DST, route->rtm_family, item->prefix);
    ip_attribute(message, size, RTA_GATEWAY, route->rtm_family, item->gateway);
    ip_attribute(message, size, RTA_PREFSRC, route->rtm_family, item->source);
    attribute(message, size, RTA_PRIORITY, &item->metric, sizeof(item->metric));
    struct rtnexthop first = {0}; /* of a route with several */
    attribute(message, size, RTA_MULTIPATH, &first, sizeof(first));
    item->index = first.rtnh_ifindex;
    attribute(message, size, RTA_OIF, &item->index, sizeof(item->index));
}

static int dump(int fd, uint16_t type, struct egress_network *network,
                void (*take)(const struct nlmsghdr *, struct egress_network *))
{
    static alignas(struct nlmsghdr) char reply[REPLY_BYTES];
    const struct {
        struct nlmsghdr head;
        struct ifinfomsg of_any_family;
    } request = {.head = {sizeof(request), type, NLM_F_REQUEST | NLM_F_DUMP, 0, 0}};
    int64_t length = host_call(SYS_sendto, fd, &request, sizeof(request));
    while (length > 0) {
        struct sockaddr_nl sender = {0};
        socklen_t sender_bytes = sizeof(sender);
        length = host_call(SYS_recvfrom, fd, reply, sizeof(reply), 0, &sender, &sender_bytes);
        int64_t left = sender.nl_pid == 0 ? length : 0;
        for (const struct nlmsghdr *message = (const void *)reply; NLMSG_OK(message, left);
             message = NLMSG_NEXT(message, left)) {
            if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
                return message->nlmsg_type == NLMSG_DONE ? 0 : -EIO;
            take(message, network);
        }
    }
    return length < 0 ? (int)length : -EIO;
}

int interfaces_open(void)
{
    return (int)host_call(SYS_socket, AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC,
                          NETLINK_ROUTE);
}

int interfaces_read(int fd, struct egress_network *network)
{
    memset(network, 0, sizeof(*network));
    int err = dump(fd, RTM_GETLINK, network, take_link);
    if (err == 0)
        err = dump(fd, RTM_GETADDR, network, take_address);
    return err < 0 ? err : dump(fd, RTM_GETROUTE, network, take_route);
}
