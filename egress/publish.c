/* The set of published ports, and the next one. */
#include "egress/publish.h"

#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/log.h"
#include "egress/acceptor.h"
#include "egress/channel.h"
#include "egress/config.h"
#include "egress/listen.h"

struct port {
    struct acceptor acceptor;
    struct grounds grounds;
    struct port *forerunner; /* in the present set, whose socket it takes over */
};

struct port_set {
    struct port ports[EGRESS_PUBLISHED_MAX];
    size_t count;
};

static struct port_set sets[2], *present = &sets[0], *next = &sets[1];
static bool has_started;

static const struct grounds *describe(struct acceptor *acceptor, UNUSED int fd,
                                      struct egress_message *message)
{
    const struct grounds *grounds = &container_of(acceptor, struct port, acceptor)->grounds;
    struct ip_address peer = channel_ip(&message->peer);
    message->local = channel_local_address(&peer, grounds->guest_port);
    return grounds;
}

static struct port *find(struct port_set *set, const struct grounds *grounds)
{
    for (struct port *port = set->ports; port < set->ports + set->count; port++) {
        if (port->grounds.port == grounds->port &&
            address_equal(&port->grounds.address, &grounds->address))
            return port;
    }
    return NULL;
}

bool publish_holds(const struct grounds *grounds)
{
    const struct port *port = find(present, grounds);
    return port && port->grounds.guest_port == grounds->guest_port;
}

/* 0 if it is none. */
static uint16_t parse_port(const char *text)
{
    char *end = NULL;
    unsigned long port = text ? strtoul(text, &end, 10) : 0;
    return port && port <= UINT16_MAX && !*end ? (uint16_t)port : 0;
}

void publish_propose(char *text, int fd, struct buffer *problem)
{
    struct grounds grounds = {.kind = GROUNDS_PUBLISHED};
    const char *where = strsep(&text, " ");
    grounds.port = parse_port(strsep(&text, " "));
    grounds.guest_port = parse_port(text);
    if (next->count == EGRESS_PUBLISHED_MAX)
        buffer_printf(problem, "-p can be given at most %d times", EGRESS_PUBLISHED_MAX);
    else if (!grounds.port || !grounds.guest_port || !address_parse(where, &grounds.address))
        buffer_puts(problem, "-p takes a numeric address and ports from 1 to 65535");
    if (problem->length || problem->failed) {
        host_close(fd);
        return;
    }

    struct port *forerunner = fd < 0 && !find(next, &grounds) ? find(present, &grounds) : NULL;
    if (fd < 0)
        fd = has_started ? -EADDRINUSE : listen_at(&grounds.address, grounds.port);
    if (fd >= 0 || forerunner)
        next->ports[next->count++] =
            (struct port){{.watch.fd = fd, .describe = describe}, grounds, forerunner};
    else
        buffer_printf(problem, "cannot publish port %u on %s: %s; give -p another host port",
                      grounds.port, where, error_text(fd));
}

void publish_settle(bool accept)
{
    for (struct port *port = next->ports; accept && port < next->ports + next->count; port++) {
        if (port->forerunner) {
            event_watch_stop(&port->forerunner->acceptor.watch);
            port->acceptor.watch.fd = fd_take(&port->forerunner->acceptor.watch.fd);
        }
        acceptor_start(&port->acceptor);
    }
    if (accept) {
        struct port_set *old = present;
        present = next;
        next = old;
    }
    while (next->count)
        acceptor_close(&next->ports[--next->count].acceptor);
    has_started = true;
}
