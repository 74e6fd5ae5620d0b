/* Inbound connections. An accepted socket counts as connected for good, so it is safe to donate. */
#include "egress/acceptor.h"

#include "base/host.h"
#include "egress/audit.h"
#include "egress/channel.h"
#include "egress/donation.h"
#include "egress/stream.h"

#define ACCEPTS_PER_TURN 64
#define PAUSE_NS (2 * NS_PER_MS)

/* Returns 0 if there may be more. */
static int accept_one(struct acceptor *acceptor)
{
    static uint64_t next_id = EGRESS_FIRST_INBOUND_ID;
    if (channel_is_congested() || stream_count() >= EGRESS_STREAMS_MAX)
        return -ENOBUFS;
    union ip_sockaddr from = {0};
    socklen_t length = sizeof(from);
    int fd = (int)host_call(SYS_accept4, acceptor->watch.fd, &from, &length,
                            SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return fd == -ECONNABORTED ? 0 : fd;
    struct ip_address peer;
    uint16_t port = address_from_sockaddr(&from.any, &peer);
    struct egress_message message = {
        .id = next_id++, .type = EGRESS_INBOUND, .peer = channel_address(&peer, port)};
    const struct grounds *grounds = acceptor->describe(acceptor, fd, &message);
    audit_accept(&peer, message.local.port);
    return donate(message, fd, grounds);
}

static void accept_some(struct event_watch *watch, UNUSED uint32_t events)
{
    struct acceptor *acceptor = container_of(watch, struct acceptor, watch);
    int err = 0;
    for (int i = 0; i < ACCEPTS_PER_TURN && err == 0; i++)
        err = accept_one(acceptor);
    if (err < 0 && err != -EAGAIN) { /* Meanwhile connections wait in the host's backlog. */
        event_watch_stop(watch);
        event_timer_arm(&acceptor->pause, PAUSE_NS);
    }
}

static void resume(struct event_timer *timer)
{
    acceptor_start(container_of(timer, struct acceptor, pause));
}

void acceptor_start(struct acceptor *acceptor)
{
    acceptor->watch.ready = accept_some;
    acceptor->pause.fire = resume;
    if (event_watch_set(&acceptor->watch, EPOLLIN) < 0)
        event_timer_arm(&acceptor->pause, PAUSE_NS);
}

void acceptor_close(struct acceptor *acceptor)
{
    event_timer_cancel(&acceptor->pause);
    event_watch_close(&acceptor->watch);
}
