/* The files of /proc/net. Where Linux shows a kernel address, they show zero. */
#include <inttypes.h>
#include <string.h>

#include "abi/netlink.h"
#include "sentry/net/inet.h"
#include "sentry/net/interface.h"
#include "sentry/net/net.h"
#include "sentry/net/unix.h"

#define UNIX_FLAG_ACCEPTS 0x10000
#define UNIX_UNCONNECTED 1
#define UNIX_CONNECTED 3
#define NO_PROTOCOL (-1)

/* An address is shown as 32-bit words in the machine's byte order. */
static void show_endpoint(struct buffer *out, int family, const struct endpoint *endpoint)
{
    uint32_t words[4];
    memcpy(words, endpoint->addr, sizeof(words));
    for (size_t i = family == LINUX_AF_INET ? 3 : 0; i < 4; i++)
        buffer_printf(out, "%08X", words[i]);
    buffer_printf(out, ":%04X ", endpoint->port);
}

static bool is_inet_of(const struct socket *socket, int family, int protocol)
{
    return socket->family == family && socket->protocol == protocol && inet_is_listed(socket);
}

static void show_inet(struct buffer *out, int family, int protocol)
{
    bool tcp = protocol == LINUX_IPPROTO_TCP, v4 = family == LINUX_AF_INET;
    buffer_printf(
        out, "  sl  %-*s %-*s st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode%s\n",
        v4 ? 13 : 37, "local_address", v4 ? 13 : 37, v4 ? "rem_address" : "remote_address",
        tcp ? "" : " ref pointer drops");
    unsigned row = 0;
    list_for_each (socket, &sockets_all, struct socket, link) {
        if (!is_inet_of(socket, family, protocol))
            continue;
        uint32_t lengths[2];
        socket_queue_lengths(socket, lengths);
        buffer_printf(out, "%4u: ", row++);
        show_endpoint(out, family, &inet_of(socket)->local);
        show_endpoint(out, family, &inet_of(socket)->remote);
        buffer_printf(
            out,
            "%02X %08X:%08X 00:00000000 00000000 %5u        0 %" PRIu64 " 1 0000000000000000 %s\n",
            socket_tcp_state(socket), socket->state == SOCKET_LISTENING ? 0 : lengths[1],
            lengths[0], socket->uid, socket_inode_number(socket), tcp ? "20 0 0 10 -1" : "0");
    }
}

#define DEFINE_INET_FILES(name, protocol)                                                          \
    static void show_##name(struct buffer *out)                                                    \
    {                                                                                              \
        show_inet(out, LINUX_AF_INET, protocol);                                                   \
    }                                                                                              \
    static void show_##name##6(struct buffer * out)                                                \
    {                                                                                              \
        show_inet(out, LINUX_AF_INET6, protocol);                                                  \
    }
DEFINE_INET_FILES(tcp, LINUX_IPPROTO_TCP)
DEFINE_INET_FILES(udp, LINUX_IPPROTO_UDP)
DEFINE_INET_FILES(udplite, LINUX_IPPROTO_UDPLITE)
DEFINE_INET_FILES(raw, NO_PROTOCOL)

/* The NULs of an abstract name are shown as "@". */
static void show_unix_name(struct buffer *out, const struct socket_address *name)
{
    size_t end = name->un.path[0] ? name->length - 1 : name->length;
    buffer_puts(out, " ");
    for (size_t i = sizeof(name->family); i < end; i++)
        buffer_append(out, name->bytes[i] ? (const char *)&name->bytes[i] : "@", 1);
}

static void show_unix(struct buffer *out)
{
    buffer_puts(out, "Num       RefCount Protocol Flags    Type St Inode Path\n");
    list_for_each (socket, &sockets_all, struct socket, link) {
        if (socket->family != LINUX_AF_UNIX)
            continue;
        buffer_printf(out, "0000000000000000: %08X 00000000 %08X %04X %02X %5" PRIu64,
                      socket->peer ? 3 : 2,
                      socket->state == SOCKET_LISTENING ? UNIX_FLAG_ACCEPTS : 0, socket->type,
                      socket->state == SOCKET_CONNECTED ? UNIX_CONNECTED : UNIX_UNCONNECTED,
                      socket_inode_number(socket));
        if (unix_is_bound(socket))
            show_unix_name(out, &unix_of(socket)->name);
        buffer_puts(out, "\n");
    }
}

static void show_netlink(struct buffer *out)
{
    buffer_puts(out, "sk               Eth Pid        Groups   Rmem     Wmem     Dump  Locks    "
                     "Drops    Inode\n");
    list_for_each (socket, &sockets_all, struct socket, link) {
        if (socket->family != LINUX_AF_NETLINK)
            continue;
        struct socket_address name = {0};
        socket->ops->local_name(socket, &name);
        buffer_printf(out,
                      "0000000000000000 %-3d %-10u %08x %-8zu 0        0     2        0        "
                      "%" PRIu64 "\n",
                      socket->protocol, name.nl.port, name.nl.groups, socket->message_bytes,
                      socket_inode_number(socket));
    }
}

static unsigned count_inet(int family, int protocol)
{
    unsigned count = 0;
    list_for_each (socket, &sockets_all, struct socket, link)
        count += is_inet_of(socket, family, protocol);
    return count;
}

static void show_sockstat(struct buffer *out)
{
    unsigned all = 0, tcp = count_inet(LINUX_AF_INET, LINUX_IPPROTO_TCP);
    list_for_each (socket, &sockets_all, struct socket, link)
        all++;
    buffer_printf(out,
                  "sockets: used %u\nTCP: inuse %u orphan 0 tw 0 alloc %u mem 0\n"
                  "UDP: inuse %u mem 0\nUDPLITE: inuse %u\nRAW: inuse 0\nFRAG: inuse 0 memory 0\n",
                  all, tcp, tcp + count_inet(LINUX_AF_INET6, LINUX_IPPROTO_TCP),
                  count_inet(LINUX_AF_INET, LINUX_IPPROTO_UDP),
                  count_inet(LINUX_AF_INET, LINUX_IPPROTO_UDPLITE));
}

static void show_sockstat6(struct buffer *out)
{
    buffer_printf(out,
                  "TCP6: inuse %u\nUDP6: inuse %u\nUDPLITE6: inuse %u\nRAW6: inuse 0\n"
                  "FRAG6: inuse 0 memory 0\n",
                  count_inet(LINUX_AF_INET6, LINUX_IPPROTO_TCP),
                  count_inet(LINUX_AF_INET6, LINUX_IPPROTO_UDP),
                  count_inet(LINUX_AF_INET6, LINUX_IPPROTO_UDPLITE));
}

static void show_dev(struct buffer *out)
{
    buffer_puts(out,
                "Inter-|   Receive                                                |  Transmit\n"
                " face |bytes    packets errs drop fifo frame compressed multicast|"
                "bytes    packets errs drop fifo colls carrier compressed\n");
    interfaces_refresh();
    for_each_interface (each) {
        struct interface interface = interface_with_traffic(each);
        buffer_printf(out,
                      "%6s: %7" PRIu64 " %7" PRIu64 "    0    0    0     0          0         0 "
                      "%8" PRIu64 " %7" PRIu64 "    0    0    0     0       0          0\n",
                      interface.name, interface.received.bytes, interface.received.packets,
                      interface.sent.bytes, interface.sent.packets);
    }
}

static uint32_t v4_word(const uint8_t addr[16])
{
    uint32_t word;
    memcpy(&word, addr + MAPPED_PREFIX_BYTES, sizeof(word));
    return word;
}

/* RTF_UP, and RTF_GATEWAY. */
static unsigned route_flags(const struct interface_route *route)
{
    return address_is_any(route->gateway) ? 1 : 3;
}

static void show_route(struct buffer *out)
{
    buffer_printf(
        out, "%-127s\n",
        "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT");
    interfaces_refresh();
    for_each_route (route) {
        uint8_t mask[16], prefix[16];
        address_subnet(route->prefix, route->prefix_length, mask, prefix);
        if (address_is_v4(route->prefix))
            buffer_printf(out, "%s\t%08X\t%08X\t%04X\t0\t0\t%u\t%08X\t0\t0\t0\n",
                          interface_name(route->index), v4_word(prefix), v4_word(route->gateway),
                          route_flags(route), route->metric, v4_word(mask));
    }
}

static void show_arp(struct buffer *out)
{
    buffer_puts(out, "IP address       HW type     Flags       HW address            Mask     "
                     "Device\n");
}

static void show_v6(struct buffer *out, const uint8_t addr[16])
{
    for (size_t i = 0; i < 16; i++)
        buffer_printf(out, "%02x", addr[i]);
}

static void show_if_inet6(struct buffer *out)
{
    interfaces_refresh();
    for_each_address (address) {
        if (address_is_v4(address->addr))
            continue;
        const char *scope = address->scope == LINUX_RT_SCOPE_HOST   ? "10"
                            : address->scope == LINUX_RT_SCOPE_LINK ? "20"
                                                                    : "00";
        show_v6(out, address->addr);
        buffer_printf(out, " %02x %02x %s 80 %8s\n", address->index, address->prefix_length, scope,
                      interface_name(address->index));
    }
}

static void show_ipv6_route(struct buffer *out)
{
    interfaces_refresh();
    buffer_printf(out, "%032x 80 %032x 00 %032x 00000000 00000001 00000000 80200001 %8s\n", 1, 0, 0,
                  interface_name(LOOPBACK_INDEX));
    for_each_route (route) {
        if (address_is_v4(route->prefix))
            continue;
        show_v6(out, route->prefix);
        buffer_printf(out, " %02x %032x 00 ", route->prefix_length, 0);
        show_v6(out, route->gateway);
        buffer_printf(out, " %08x 00000001 00000000 %08x %8s\n", route->metric, route_flags(route),
                      interface_name(route->index));
    }
}

const struct net_proc_file net_proc_files[] = {
    {"arp", show_arp},           {"dev", show_dev},
    {"if_inet6", show_if_inet6}, {"ipv6_route", show_ipv6_route},
    {"netlink", show_netlink},   {"raw", show_raw},
    {"raw6", show_raw6},         {"route", show_route},
    {"sockstat", show_sockstat}, {"sockstat6", show_sockstat6},
    {"tcp", show_tcp},           {"tcp6", show_tcp6},
    {"udp", show_udp},           {"udp6", show_udp6},
    {"udplite", show_udplite},   {"udplite6", show_udplite6},
    {"unix", show_unix},         {NULL, NULL},
};
