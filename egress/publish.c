/* Published ports. An accepted socket counts as connected for good, so it is safe to donate. */
#include "egress/publish.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/log.h"
#include "egress/audit.h"
#include "egress/channel.h"
#include "egress/config.h"
#include "egress/loop.h"
#include "egress/report.h"

#define ACCEPTS_PER_TURN 64
#define PAUSE_NS (2 * NS_PER_MS)

struct listener {
    struct event_watch watch;
    struct event_timer pause;
    uint16_t guest_port;
};

/* Returns 0 if there may be more. */
static int accept_one(const struct listener *listener)
{
    if (channel_is_congested())
        return -ENOBUFS;
    union ip_sockaddr from = {0};
    socklen_t length = sizeof(from);
    int fd = (int)host_call(SYS_accept4, listener->watch.fd, &from, &length,
                            SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return fd == -ECONNABORTED ? 0 : fd;
    struct ip_address peer;
    uint16_t port = address_from_sockaddr(&from.any, &peer);
    struct egress_message message = {.type = EGRESS_INBOUND,
                                     .local = channel_local_address(&peer, listener->guest_port),
                                     .peer = channel_address(&peer, port)};
    audit_accept(&peer, listener->guest_port);
    channel_send(&message, fd);
    return 0;
}

static void accept_some(struct event_watch *watch, UNUSED uint32_t events)
{
    struct listener *listener = container_of(watch, struct listener, watch);
    int err = 0;
    for (int i = 0; i < ACCEPTS_PER_TURN && err == 0; i++)
        err = accept_one(listener);
    if (err < 0 && err != -EAGAIN) { /* Meanwhile connections wait in the host's backlog. */
        event_watch_stop(watch);
        event_timer_arm(&listener->pause, PAUSE_NS);
    }
}

static void resume(struct event_timer *timer)
{
    if (event_watch_set(&container_of(timer, struct listener, pause)->watch, EPOLLIN) < 0)
        event_timer_arm(timer, PAUSE_NS);
}

static int listen_at(const struct ip_address *ip, uint16_t port)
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

/* 0 if it is none. */
static uint16_t parse_port(const char *text)
{
    char *end = NULL;
    unsigned long port = text ? strtoul(text, &end, 10) : 0;
    return port && port <= UINT16_MAX && !*end ? (uint16_t)port : 0;
}

void publish_add(char *text)
{
    static struct listener listeners[EGRESS_PUBLISHED_MAX];
    static size_t count;
    if (count == EGRESS_PUBLISHED_MAX)
        report_start_failure("-p can be given at most %d times", EGRESS_PUBLISHED_MAX);
    const char *where = strsep(&text, " ");
    uint16_t host_port = parse_port(strsep(&text, " "));
    uint16_t guest_port = parse_port(text);
    struct ip_address ip;
    if (!host_port || !guest_port || !address_parse(where, &ip))
        report_start_failure("-p takes a numeric address and ports from 1 to 65535");

    struct listener *listener = &listeners[count++];
    int fd = listen_at(&ip, host_port);
    *listener = (struct listener){
        .watch = {.fd = fd, .ready = accept_some}, .pause.fire = resume, .guest_port = guest_port};
    int err = fd < 0 ? fd : event_watch_set(&listener->watch, EPOLLIN);
    if (err < 0)
        report_start_failure("cannot publish port %u on %s: %s; give -p another host port",
                             host_port, where, error_text(err));
}
