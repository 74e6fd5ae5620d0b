/* The control messages of datagrams. */
#include "sentry/net/udp_control.h"

#include <string.h>

#include "sentry/net/interface.h"

/* An int from `min` to 255, where -1 keeps what is there. */
static int read_byte_value(const struct control_message *control, int32_t min, uint8_t *out)
{
    int32_t value;
    if (control->length != sizeof(value))
        return -EINVAL;
    memcpy(&value, control->data, sizeof(value));
    if (value < min || value > UINT8_MAX)
        return -EINVAL;
    if (value >= 0)
        *out = value;
    return 0;
}

static int choose_source(const uint8_t wanted[16], int32_t ifindex, uint8_t source[16])
{
    if (ifindex != 0 && !interface_at(ifindex))
        return -ENODEV;
    if (address_is_any(wanted))
        return 0;
    if (!address_is_local(wanted) || address_is_v4(wanted) != address_is_v4(source))
        return -EINVAL;
    memcpy(source, wanted, 16);
    return 0;
}

static int apply_v4(const struct control_message *control, struct message *message,
                    uint8_t source[16])
{
    if (control->type == LINUX_IP_TTL)
        return read_byte_value(control, 1, &message->ip.hop_limit);
    if (control->type == LINUX_IP_TOS && control->length == 1) {
        message->ip.traffic_class = (uint8_t)control->data[0];
        return 0;
    }
    if (control->type == LINUX_IP_TOS)
        return read_byte_value(control, 0, &message->ip.traffic_class);
    if (control->type != LINUX_IP_PKTINFO || control->length != sizeof(struct linux_in_pktinfo))
        return -EINVAL;
    const struct linux_in_pktinfo *info = (const struct linux_in_pktinfo *)control->data;
    uint8_t wanted[16];
    address_from_v4(wanted, info->local);
    return choose_source(wanted, info->ifindex, source);
}

static int apply_v6(const struct control_message *control, struct message *message,
                    uint8_t source[16])
{
    uint8_t unused;
    switch (control->type) {
    case LINUX_IPV6_HOPLIMIT:
        return read_byte_value(control, -1, &message->ip.hop_limit);
    case LINUX_IPV6_TCLASS:
        return read_byte_value(control, -1, &message->ip.traffic_class);
    case LINUX_IPV6_DONTFRAG:
        return read_byte_value(control, 0, &unused);
    case LINUX_IPV6_PKTINFO: {
        const struct linux_in6_pktinfo *info = (const struct linux_in6_pktinfo *)control->data;
        return control->length < sizeof(*info) ? -EINVAL
                                               : choose_source(info->addr, info->ifindex, source);
    }
    default:
        return -EINVAL;
    }
}

int udp_read_control(const struct socket *socket, struct socket_call *call, struct message *message,
                     uint8_t source[16])
{
    bool v4 = address_is_v4(message->ip.destination);
    message->ip.hop_limit = socket_option(socket, v4 ? OPTION_IP_TTL : OPTION_IPV6_HOPS);
    message->ip.traffic_class = socket_option(socket, v4 ? OPTION_IP_TOS : OPTION_IPV6_TCLASS);
    struct control_message control;
    int status;
    while ((status = control_next(call, &control)) > 0) {
        int err = 0;
        if (control.level == LINUX_IPPROTO_IP && v4)
            err = apply_v4(&control, message, source);
        else if (control.level == LINUX_IPPROTO_IPV6 && socket->family == LINUX_AF_INET6 &&
                 (!v4 || control.type == LINUX_IPV6_PKTINFO))
            err = apply_v6(&control, message, source);
        else if (control.level == LINUX_SOL_SOCKET && control.type != LINUX_SCM_RIGHTS &&
                 control.type != LINUX_SCM_CREDENTIALS)
            err = -EINVAL;
        if (err < 0)
            return err;
    }
    return status;
}

static void put_destination(const struct socket *socket, struct socket_call *call,
                            const struct message *message, int level, int type)
{
    struct endpoint destination = {.port = inet_of(socket)->local.port};
    struct socket_address address;
    memcpy(destination.addr, message->ip.destination, sizeof(destination.addr));
    endpoint_format(level == LINUX_IPPROTO_IP ? LINUX_AF_INET : LINUX_AF_INET6, &destination,
                    &address);
    control_put(call, level, type, address.bytes, address.length);
}

static int32_t arrival_index(const struct message *message)
{
    const struct interface_address *address = interface_address_find(message->ip.destination);
    return address ? address->index : LOOPBACK_INDEX;
}

static void annotate_v4(const struct socket *socket, struct socket_call *call,
                        const struct message *message)
{
    if (socket_option(socket, OPTION_IP_PKTINFO)) {
        struct linux_in_pktinfo info = {.ifindex = arrival_index(message)};
        memcpy(info.local, message->ip.destination + MAPPED_PREFIX_BYTES, sizeof(info.local));
        memcpy(info.destination, info.local, sizeof(info.local));
        control_put(call, LINUX_IPPROTO_IP, LINUX_IP_PKTINFO, &info, sizeof(info));
    }
    if (socket_option(socket, OPTION_IP_RECVTTL))
        control_put_int(call, LINUX_IPPROTO_IP, LINUX_IP_TTL, message->ip.hop_limit);
    if (socket_option(socket, OPTION_IP_RECVTOS))
        control_put(call, LINUX_IPPROTO_IP, LINUX_IP_TOS, &message->ip.traffic_class, 1);
    if (socket_option(socket, OPTION_IP_RECVORIGDSTADDR))
        put_destination(socket, call, message, LINUX_IPPROTO_IP, LINUX_IP_RECVORIGDSTADDR);
}

void udp_annotate(struct socket *socket, struct socket_call *call, const struct message *message)
{
    if (socket_option(socket, OPTION_IPV6_RECVPKTINFO)) {
        struct linux_in6_pktinfo info = {.ifindex = arrival_index(message)};
        memcpy(info.addr, message->ip.destination, sizeof(info.addr));
        control_put(call, LINUX_IPPROTO_IPV6, LINUX_IPV6_PKTINFO, &info, sizeof(info));
    }
    if (address_is_v4(message->ip.destination)) {
        annotate_v4(socket, call, message);
        return;
    }
    if (socket_option(socket, OPTION_IPV6_RECVHOPLIMIT))
        control_put_int(call, LINUX_IPPROTO_IPV6, LINUX_IPV6_HOPLIMIT, message->ip.hop_limit);
    if (socket_option(socket, OPTION_IPV6_RECVTCLASS))
        control_put_int(call, LINUX_IPPROTO_IPV6, LINUX_IPV6_TCLASS, message->ip.traffic_class);
    if (socket_option(socket, OPTION_IPV6_RECVORIGDSTADDR))
        put_destination(socket, call, message, LINUX_IPPROTO_IPV6, LINUX_IPV6_RECVORIGDSTADDR);
}

void udp_annotate_refusal(const struct socket *socket, struct socket_call *call,
                          const struct message *message)
{
    bool v4 = address_is_v4(message->ip.destination);
    struct {
        struct linux_sock_extended_err error;
        struct linux_sockaddr_in6 offender;
    } report = {.error = {.error = -message->ip.error,
                          .origin = v4 ? LINUX_SO_EE_ORIGIN_ICMP : LINUX_SO_EE_ORIGIN_ICMP6,
                          .type = v4 ? LINUX_ICMP_DEST_UNREACH : LINUX_ICMPV6_DEST_UNREACH,
                          .code = v4 ? LINUX_ICMP_PORT_UNREACH : LINUX_ICMPV6_PORT_UNREACH},
                .offender = message->from.in6};
    report.offender.port = 0;
    size_t length = sizeof(report.error) + message->from.length;
    if (socket->family == LINUX_AF_INET)
        control_put(call, LINUX_IPPROTO_IP, LINUX_IP_RECVERR, &report, length);
    else
        control_put(call, LINUX_IPPROTO_IPV6, LINUX_IPV6_RECVERR, &report, length);
}
