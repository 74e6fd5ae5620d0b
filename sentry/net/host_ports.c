/* A container's ports, which egress binds in the real network before the sentry counts them held.
 */
#include <string.h>

#include "base/host.h"
#include "sentry/net/egress.h"
#include "sentry/net/inet.h"

/* The host may pick a port that a connection within the sandbox holds. */
#define PICKS_MAX 16

bool inet_has_real_ports(const struct inet_socket *inet)
{
    return egress_shares_network() && inet->socket.protocol != LINUX_IPPROTO_UDPLITE;
}

static struct egress_message request_for(const struct socket *socket, const struct endpoint *local)
{
    return (struct egress_message){
        .type = socket->type == LINUX_SOCK_DGRAM ? EGRESS_BIND_UDP : EGRESS_BIND,
        .local = endpoint_to_egress(local),
        .flags = (socket_option(socket, OPTION_REUSEADDR) ? EGRESS_REUSE_ADDRESS : 0) |
                 (socket_option(socket, OPTION_REUSEPORT) ? EGRESS_REUSE_PORT : 0) |
                 (socket_option(socket, OPTION_IPV6_V6ONLY) ? EGRESS_V6_ONLY : 0)};
}

static int take_locally(struct inet_socket *inet, const uint8_t addr[16], uint16_t number)
{
    if (inet->port || inet->socket.state != SOCKET_IDLE)
        return -EINVAL;
    memmove(inet->local.addr, addr, sizeof(inet->local.addr));
    int err = port_acquire(inet, number);
    if (err < 0)
        inet_forget_source(inet);
    return err;
}

int inet_take_port(struct task *task, struct inet_socket *inet, struct endpoint wanted)
{
    if (inet->port || !inet_has_real_ports(inet))
        return take_locally(inet, wanted.addr, wanted.port);
    for (int picks = 1;; picks++) {
        AUTO(fd) int fd = -1;
        struct egress_message message = request_for(&inet->socket, &wanted);
        int err = egress_call(task, &message, &fd);
        if (err < 0)
            return err;
        err = take_locally(inet, wanted.addr, message.local.port);
        if (err == 0 && fd >= 0 && (err = udp_adopt(&inet->socket, fd_take(&fd))) < 0)
            inet_forget_source(inet);
        if (err == 0) {
            inet->host_port = message.id;
            return 0;
        }
        egress_release(message.id);
        if (err != -EADDRINUSE || wanted.port || picks == PICKS_MAX)
            return err;
    }
}

int inet_listen_on_host(struct task *task, struct inet_socket *inet)
{
    if (!inet->host_port) { /* It has listened or connected since it was bound. */
        struct egress_message message = request_for(&inet->socket, &inet->local);
        int err = egress_call(task, &message, NULL);
        if (err < 0)
            return err;
        if (inet->host_port || !inet->port)
            egress_release(message.id);
        else
            inet->host_port = message.id;
    }
    struct egress_message request = {.id = inet->host_port, .type = EGRESS_LISTEN};
    return request.id ? egress_call(task, &request, NULL) : -EINVAL;
}

void inet_release_host_port(struct inet_socket *inet)
{
    egress_release(inet->host_port);
    inet->host_port = 0;
}
