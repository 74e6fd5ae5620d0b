/* The options of IPv4 and IPv6 that are more than an integer to keep. There is no multicast. */
#include <string.h>

#include "sentry/net/inet.h"
#include "sentry/net/interface.h"

#define TOS_CONGESTION_BITS 3
#define IPV4_PACKET_MAX 65535

static bool has_level(const struct socket *socket, int level)
{
    return level == LINUX_IPPROTO_IP ||
           (level == LINUX_IPPROTO_IPV6 && socket->family == LINUX_AF_INET6);
}

/* The value is an address, or a request whose second field is one. */
static int set_multicast_source(struct inet_socket *inet, const struct option_call *call)
{
    uint8_t value[8], addr[16];
    size_t size = call->length >= sizeof(value) ? sizeof(value) : 4;
    int err = inet->socket.type == LINUX_SOCK_STREAM ? -EINVAL : option_read(call, value, size);
    if (err < 0)
        return err;
    address_from_v4(addr, value + size - 4);
    if (!address_is_any(addr) && !address_is_local(addr))
        return -EADDRNOTAVAIL;
    memcpy(inet->multicast_source, value + size - 4, 4);
    return 0;
}

static int set_v4_option(struct socket *socket, const struct option_call *call)
{
    switch (call->name) {
    case LINUX_IP_TOS: {
        int err = option_set_integer(socket, call);
        socket->options.values[OPTION_IP_TOS] &=
            socket->type == LINUX_SOCK_STREAM ? UINT8_MAX & ~TOS_CONGESTION_BITS : UINT8_MAX;
        return err;
    }
    case LINUX_IP_OPTIONS:
        return call->length ? -EINVAL : 0;
    case LINUX_IP_MULTICAST_IF:
        return set_multicast_source(inet_of(socket), call);
    case LINUX_IP_ADD_MEMBERSHIP:
        return -ENODEV;
    case LINUX_IP_DROP_MEMBERSHIP:
        return -EADDRNOTAVAIL;
    default:
        return option_set_integer(socket, call);
    }
}

int inet_set_option(struct socket *socket, const struct option_call *call)
{
    if (!has_level(socket, call->level))
        return -ENOPROTOOPT;
    if (call->level == LINUX_IPPROTO_IP)
        return set_v4_option(socket, call);
    switch (call->name) {
    case LINUX_IPV6_V6ONLY:
        return inet_of(socket)->port ? -EINVAL : option_set_integer(socket, call);
    case LINUX_IPV6_ADD_MEMBERSHIP:
        return -ENODEV;
    case LINUX_IPV6_DROP_MEMBERSHIP:
        return -EADDRNOTAVAIL;
    default:
        return option_set_integer(socket, call);
    }
}

int inet_get_option(struct socket *socket, const struct option_call *call, struct buffer *out)
{
    if (!has_level(socket, call->level))
        return socket->family == LINUX_AF_INET ? -EOPNOTSUPP : -ENOPROTOOPT;
    bool v4 = call->level == LINUX_IPPROTO_IP;
    if (call->name == (v4 ? LINUX_IP_MTU : LINUX_IPV6_MTU))
        return socket->state == SOCKET_CONNECTED
                   ? option_answer(out, v4 ? IPV4_PACKET_MAX : LOOPBACK_MTU)
                   : -ENOTCONN;
    if (v4 && call->name == LINUX_IP_OPTIONS)
        return 0;
    if (v4 && call->name == LINUX_IP_MULTICAST_IF) {
        buffer_append(out, inet_of(socket)->multicast_source, 4);
        return 0;
    }
    return option_get_integer(socket, call, out);
}
