/* Listens on the host. */
#include "egress/listen.h"

#include <netinet/tcp.h>

#include "base/host.h"

int listen_at(const struct ip_address *ip, uint16_t port)
{
    static const int on = 1;
    union ip_sockaddr address;
    socklen_t length = address_to_sockaddr(ip, port, &address);
    AUTO(fd)
    int fd = (int)host_call(SYS_socket, address.any.sa_family,
                            SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return fd;
    host_call(SYS_setsockopt, fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    host_call(SYS_setsockopt, fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    if (!address_is_ipv4(ip))
        host_call(SYS_setsockopt, fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
    int err = (int)host_call(SYS_bind, fd, &address, length);
    if (err == 0)
        err = (int)host_call(SYS_listen, fd, INT32_MAX);
    return err < 0 ? err : fd_take(&fd);
}
