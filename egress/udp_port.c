/* One unconnected host socket, whose error queue tells which peer has refused a datagram. */
#include "egress/udp_port.h"

#include <time.h> /* linux/errqueue.h needs timespec */

#include <linux/errqueue.h>
#include <stdalign.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/host.h"
#include "egress/audit.h"
#include "egress/channel.h"
#include "egress/container.h"
#include "egress/dns.h"
#include "egress/loop.h"
#include "egress/refusal.h"
#include "egress/synthetic.h"

#define KNOWN_PEERS 256 /* by hash, so one can displace another */
#define RECEIVE_BATCH 32
#define CONTROL_BYTES 128

struct udp_port {
    struct event_watch watch;
    struct binding binding;
    struct udp_relay *relay;
    struct egress_address known[KNOWN_PEERS];
};

static struct egress_address *place_of(struct udp_port *port, const struct egress_address *peer)
{
    return &port->known[hash_bytes(peer, sizeof(*peer), 0) % KNOWN_PEERS];
}

static bool is_known(struct udp_port *port, const struct egress_address *peer)
{
    return memcmp(place_of(port, peer), peer, sizeof(*peer)) == 0;
}

static void pass_errors_on(struct udp_port *port)
{
    for (int i = 0; i < RECEIVE_BATCH; i++) {
        union ip_sockaddr to = {0};
        alignas(struct cmsghdr) char control[CONTROL_BYTES] = {0};
        struct msghdr message = {.msg_name = &to,
                                 .msg_namelen = sizeof(to),
                                 .msg_control = control,
                                 .msg_controllen = sizeof(control)};
        if (host_call(SYS_recvmsg, port->watch.fd, &message, MSG_ERRQUEUE) < 0)
            return;
        struct sock_extended_err error;
        memcpy(&error, control + CMSG_LEN(0), sizeof(error));
        struct ip_address ip;
        uint16_t number = address_from_sockaddr(&to.any, &ip);
        if (error.ee_errno)
            port->relay->fail(port->relay, &ip, number, -(int)error.ee_errno);
    }
}

static void port_ready(struct event_watch *watch, uint32_t events)
{
    static uint8_t data[EGRESS_DATAGRAM_MAX];
    struct udp_port *port = container_of(watch, struct udp_port, watch);
    if (events & EPOLLERR)
        pass_errors_on(port);
    for (int i = 0; i < RECEIVE_BATCH; i++) {
        union ip_sockaddr from = {0};
        socklen_t size = sizeof(from);
        int64_t length = host_call(SYS_recvfrom, watch->fd, data, sizeof(data), 0, &from, &size);
        if (length < 0)
            return;
        struct ip_address ip;
        uint16_t number = address_from_sockaddr(&from.any, &ip);
        struct egress_address peer = channel_address(&ip, number);
        if (!is_known(port, &peer))
            audit_accept(&ip, port->binding.local.port);
        *place_of(port, &peer) = peer;
        port->relay->deliver(port->relay, &ip, number, data, (size_t)length);
    }
}

int udp_port_open(const struct egress_message *request, struct udp_relay *relay,
                  struct egress_address *local, struct udp_port **out)
{
    static const int on = 1;
    struct udp_port *port = MEM_NEW(struct udp_port);
    if (!port)
        return -ENOBUFS;
    int fd = binding_open(&port->binding, request, SOCK_DGRAM);
    port->watch = (struct event_watch){.fd = fd, .ready = port_ready};
    port->relay = relay;
    int err = fd < 0 ? fd : event_watch_set(&port->watch, EPOLLIN);
    if (err < 0) {
        udp_port_close(port);
        return err;
    }
    host_call(SYS_setsockopt, fd, IPPROTO_IP, IP_RECVERR, &on, sizeof(on));
    host_call(SYS_setsockopt, fd, IPPROTO_IPV6, IPV6_RECVERR, &on, sizeof(on));
    *local = port->binding.local;
    *out = port;
    return 0;
}

static int send_directly(struct udp_port *port, const struct egress_address *to, const void *data,
                         size_t length)
{
    struct ip_address ip = channel_ip(to);
    if (!is_known(port, to)) {
        enum verdict verdict = rules_check_address(port->relay->rules, &ip, to->port);
        if (verdict != VERDICT_ALLOWED) {
            refusal_report(verdict, NULL, &ip, to->port);
            return -EACCES;
        }
        audit_connect("udp", NULL, &ip, to->port);
        *place_of(port, to) = *to;
    }
    union ip_sockaddr address;
    socklen_t size = address_to_sockaddr(&ip, to->port, &address);
    int64_t sent = -1;
    /* The first try may only have reported another peer's error. */
    for (int try = 0; try < 2 && sent < 0; try++)
        sent = host_call(SYS_sendto, port->watch.fd, data, length, MSG_NOSIGNAL, &address, size);
    return sent >= 0 || sent == -EAGAIN || sent == -ENOBUFS ? 0 : (int)sent;
}

void udp_port_send(struct udp_port *port, const struct egress_address *to, const void *data,
                   size_t length)
{
    struct ip_address ip = channel_ip(to);
    if (!to->port || synthetic_contains(&ip) || dns_serves(&ip, to->port)) {
        udp_send(port->relay, &ip, to->port, data, length);
        return;
    }
    int err = send_directly(port, to, data, length);
    if (err < 0)
        port->relay->fail(port->relay, &ip, to->port, err);
}

void udp_port_close(struct udp_port *port)
{
    if (!port)
        return;
    binding_forget(&port->binding);
    event_watch_close(&port->watch);
    mem_free(port);
}
