/* NETLINK_SOCK_DIAG: the lists of sockets that ss(8) asks for. */
#include <string.h>

#include "sentry/net/netlink.h"
#include "sentry/net/tcp.h"
#include "sentry/net/unix.h"

static void put_shutdown(struct netlink_exchange *exchange, uint16_t type,
                         const struct socket *socket)
{
    uint8_t bits = socket->read_shut | socket->write_shut << 1;
    netlink_put(exchange, type, &bits, sizeof(bits));
}

static void copy_address(uint8_t out[16], int family, const struct endpoint *endpoint)
{
    size_t skipped = family == LINUX_AF_INET ? MAPPED_PREFIX_BYTES : 0;
    memcpy(out, endpoint->addr + skipped, sizeof(endpoint->addr) - skipped);
}

static void put_inet(struct netlink_exchange *exchange, const struct socket *socket,
                     uint8_t extensions)
{
    const struct inet_socket *inet = inet_of(socket);
    uint32_t lengths[2];
    socket_queue_lengths(socket, lengths);
    struct linux_inet_diag_msg header = {
        .family = socket->family,
        .state = socket_tcp_state(socket),
        .id = {.local_port = __builtin_bswap16(inet->local.port),
               .remote_port = __builtin_bswap16(inet->remote.port),
               .cookie = {(uint32_t)socket->cookie, socket->cookie >> 32}},
        .receive_queue = lengths[0],
        .send_queue = lengths[1],
        .uid = socket->uid,
        .inode = socket_inode_number(socket),
    };
    copy_address(header.id.local, socket->family, &inet->local);
    copy_address(header.id.remote, socket->family, &inet->remote);
    netlink_begin(exchange, LINUX_SOCK_DIAG_BY_FAMILY, &header, sizeof(header));
    put_shutdown(exchange, LINUX_INET_DIAG_SHUTDOWN, socket);
    if (socket->family == LINUX_AF_INET6) {
        uint8_t v6_only = socket_option(socket, OPTION_IPV6_V6ONLY);
        netlink_put(exchange, LINUX_INET_DIAG_SKV6ONLY, &v6_only, sizeof(v6_only));
    }
    if (socket->protocol == LINUX_IPPROTO_TCP && (extensions >> (LINUX_INET_DIAG_INFO - 1) & 1)) {
        struct linux_tcp_info info;
        tcp_describe(socket, &info);
        netlink_put(exchange, LINUX_INET_DIAG_INFO, &info, sizeof(info));
    }
}

static bool is_in_states(const struct socket *socket, uint32_t states)
{
    return states >> socket_tcp_state(socket) & 1;
}

/* A request's filter program is not run: ss applies its filter to what it gets as well. */
static int dump_inet(struct netlink_exchange *exchange)
{
    struct linux_inet_diag_request wanted;
    netlink_read_header(exchange, &wanted, sizeof(wanted));
    if (wanted.protocol != LINUX_IPPROTO_TCP && wanted.protocol != LINUX_IPPROTO_UDP &&
        wanted.protocol != LINUX_IPPROTO_UDPLITE)
        return -ENOENT;
    list_for_each (socket, &sockets_all, struct socket, link) {
        if (socket->family == wanted.family && socket->protocol == wanted.protocol &&
            inet_is_listed(socket) && is_in_states(socket, wanted.states))
            put_inet(exchange, socket, wanted.extensions);
    }
    return 0;
}

static void put_unix(struct netlink_exchange *exchange, const struct socket *socket, uint32_t show)
{
    const struct socket_address *name = &unix_of(socket)->name;
    struct linux_unix_diag_msg header = {
        .family = LINUX_AF_UNIX,
        .type = socket->type,
        .state = socket_tcp_state(socket),
        .inode = socket_inode_number(socket),
        .cookie = {(uint32_t)socket->cookie, socket->cookie >> 32}};
    netlink_begin(exchange, LINUX_SOCK_DIAG_BY_FAMILY, &header, sizeof(header));
    if ((show & LINUX_UDIAG_SHOW_NAME) && unix_is_bound(socket))
        netlink_put(exchange, LINUX_UNIX_DIAG_NAME, name->bytes + sizeof(name->family),
                    name->length - sizeof(name->family));
    if ((show & LINUX_UDIAG_SHOW_PEER) && socket->peer)
        netlink_put_u32(exchange, LINUX_UNIX_DIAG_PEER, socket_inode_number(socket->peer));
    if (show & LINUX_UDIAG_SHOW_RQLEN) {
        uint32_t lengths[2];
        socket_queue_lengths(socket, lengths);
        netlink_put(exchange, LINUX_UNIX_DIAG_RQLEN, lengths, sizeof(lengths));
    }
    if (show & LINUX_UDIAG_SHOW_UID)
        netlink_put_u32(exchange, LINUX_UNIX_DIAG_UID, socket->uid);
    put_shutdown(exchange, LINUX_UNIX_DIAG_SHUTDOWN, socket);
}

static int answer_unix(struct netlink_exchange *exchange)
{
    struct linux_unix_diag_request wanted;
    netlink_read_header(exchange, &wanted, sizeof(wanted));
    list_for_each (socket, &sockets_all, struct socket, link) {
        if (socket->family != LINUX_AF_UNIX)
            continue;
        if (exchange->is_dump && is_in_states(socket, wanted.states)) {
            put_unix(exchange, socket, wanted.show);
        } else if (!exchange->is_dump && socket_inode_number(socket) == wanted.inode) {
            put_unix(exchange, socket, wanted.show);
            return 0;
        }
    }
    return exchange->is_dump ? 0 : -ENOENT;
}

int netlink_answer_diag(struct netlink_exchange *exchange)
{
    uint8_t family;
    netlink_read_header(exchange, &family, sizeof(family));
    if (exchange->request.type != LINUX_SOCK_DIAG_BY_FAMILY)
        return -EINVAL;
    if (family == LINUX_AF_UNIX)
        return answer_unix(exchange);
    if (family != LINUX_AF_INET && family != LINUX_AF_INET6)
        return -ENOENT;
    return exchange->is_dump ? dump_inet(exchange) : -EOPNOTSUPP;
}
