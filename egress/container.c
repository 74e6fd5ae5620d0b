/* Binds and listens for a container's guest. */
#include "egress/container.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/host.h"
#include "egress/acceptor.h"
#include "egress/channel.h"
#include "egress/interfaces.h"
#include "egress/stream.h"

#define UNPRIVILEGED_PORT_FILE "/proc/sys/net/ipv4/ip_unprivileged_port_start"

struct tcp_port {
    struct stream stream;
    struct binding binding;
    struct acceptor acceptor;
};

static struct list bindings = LIST_INITIALIZER(bindings);
static int route_socket = -1;
static uint32_t first_unprivileged_port = IPPORT_RESERVED;

int container_enter(void)
{
    char text[sizeof("65535\n")] = "";
    AUTO(fd) int fd = (int)host_call(SYS_openat, AT_FDCWD, UNPRIVILEGED_PORT_FILE, O_RDONLY);
    if (host_call(SYS_read, fd, text, sizeof(text) - 1) > 0)
        first_unprivileged_port = (uint32_t)strtoul(text, NULL, 10);
    route_socket = interfaces_open();
    return MIN(route_socket, 0);
}

bool container_is_entered(void)
{
    return route_socket >= 0;
}

struct egress_address container_local_address(int fd)
{
    union ip_sockaddr own = {0};
    socklen_t length = sizeof(own);
    host_call(SYS_getsockname, fd, &own, &length);
    struct ip_address ip;
    uint16_t port = address_from_sockaddr(&own.any, &ip);
    return channel_address(&ip, port);
}

static void set_option(int fd, int level, int name, bool is_on)
{
    int value = is_on;
    host_call(SYS_setsockopt, fd, level, name, &value, sizeof(value));
}

int container_open_bound(const struct egress_address *local, uint32_t flags, int type)
{
    static const struct ip_address any_v6, any_v4 = {{[10] = 0xff, 0xff}};
    struct ip_address ip = channel_ip(local);
    type |= SOCK_NONBLOCK | SOCK_CLOEXEC;
    AUTO(fd) int fd = (int)host_call(SYS_socket, address_is_ipv4(&ip) ? AF_INET : AF_INET6, type);
    if (fd == -EAFNOSUPPORT && address_equal(&ip, &any_v6) && !(flags & EGRESS_V6_ONLY)) {
        ip = any_v4; /* The guest has IPv6 even where the host does not. */
        fd = (int)host_call(SYS_socket, AF_INET, type);
    }
    if (fd < 0)
        return fd;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, flags & EGRESS_REUSE_ADDRESS);
    set_option(fd, SOL_SOCKET, SO_REUSEPORT, flags & EGRESS_REUSE_PORT);
    if (!address_is_ipv4(&ip))
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, flags & EGRESS_V6_ONLY);
    union ip_sockaddr address;
    socklen_t length = address_to_sockaddr(&ip, local->port, &address);
    int err = (int)host_call(SYS_bind, fd, &address, length);
    return err < 0 ? err : fd_take(&fd);
}

/* The host lets sockets share a port if one user owns them, and egress's user is not the guest's.
 * So a guest may join only sockets of its own. */
static int check_sharing(const struct egress_message *request, int type)
{
    struct ip_address wanted = channel_ip(&request->local);
    list_for_each (binding, &bindings, struct binding, link) {
        struct ip_address held = channel_ip(&binding->local);
        if (binding->type == type && binding->local.port == request->local.port &&
            address_equal(&held, &wanted))
            return 0;
    }
    uint32_t flags = request->flags & EGRESS_V6_ONLY;
    if (type == SOCK_STREAM)
        flags |= EGRESS_REUSE_ADDRESS; /* Closed connections may still hold the port. */
    AUTO(fd) int probe = container_open_bound(&request->local, flags, type);
    return MIN(probe, 0);
}

int binding_open(struct binding *binding, const struct egress_message *request, int type)
{
    list_init(&binding->link);
    int err = request->flags & EGRESS_REUSE_PORT ? check_sharing(request, type) : 0;
    int fd = err < 0 ? err : container_open_bound(&request->local, request->flags, type);
    if (fd < 0)
        return fd;
    binding->type = type;
    binding->local = request->local;
    binding->local.port = container_local_address(fd).port;
    list_append(&bindings, &binding->link);
    return fd;
}

void binding_forget(struct binding *binding)
{
    list_remove(&binding->link);
}

static void release(struct stream *stream)
{
    struct tcp_port *port = container_of(stream, struct tcp_port, stream);
    stream_remove(stream);
    binding_forget(&port->binding);
    acceptor_close(&port->acceptor);
    mem_free(port);
}

static void hear(struct stream *stream, const struct egress_message *message)
{
    if (message->type == EGRESS_RESET || message->type == EGRESS_CLOSE)
        release(stream);
}

static const struct stream_ops port_ops = {.hear = hear, .cut = release};

static const struct grounds *describe(struct acceptor *acceptor, int fd,
                                      struct egress_message *message)
{
    message->local = container_local_address(fd);
    return &container_of(acceptor, struct tcp_port, acceptor)->stream.grounds;
}

int container_bind(const struct egress_message *request)
{
    AUTO(mem) struct tcp_port *port = MEM_NEW(struct tcp_port);
    int fd = port ? binding_open(&port->binding, request, SOCK_STREAM) : -ENOBUFS;
    if (fd < 0)
        return fd;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
    port->acceptor = (struct acceptor){.watch.fd = fd, .describe = describe};
    port->stream = (struct stream){.id = request->id, .ops = &port_ops};
    struct egress_message answer = {
        .id = request->id, .type = EGRESS_ANSWER, .local = port->binding.local};
    stream_add(&TAKE(port)->stream);
    channel_send(&answer, -1);
    return 0;
}

int container_listen(const struct egress_message *request)
{
    struct stream *stream = stream_find(request->id);
    if (!stream || stream->ops != &port_ops)
        return -EINVAL;
    struct acceptor *acceptor = &container_of(stream, struct tcp_port, stream)->acceptor;
    int err = (int)host_call(SYS_listen, acceptor->watch.fd, INT32_MAX);
    if (err < 0)
        return err;
    acceptor_start(acceptor);
    channel_send(&(struct egress_message){.id = request->id, .type = EGRESS_ANSWER}, -1);
    return 0;
}

int container_describe(const struct egress_message *request)
{
    static struct egress_network network;
    struct egress_message answer = {.id = request->id, .type = EGRESS_ANSWER};
    int err = interfaces_read(route_socket, &network);
    network.first_unprivileged_port = first_unprivileged_port;
    return err < 0 ? err : channel_send_enclosed(&answer, &network, sizeof(network));
}
