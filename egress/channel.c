/* The sentry's requests, and the queue of what goes back. The sentry may be hostile: egress never
 * waits for it, and hangs up if it breaks the protocol or lets the queue grow too long. */
#include "egress/channel.h"

#include <string.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/list.h"
#include "egress/config.h"
#include "egress/container.h"
#include "egress/datagrams.h"
#include "egress/dial.h"
#include "egress/dns.h"
#include "egress/granted.h"
#include "egress/loop.h"
#include "egress/report.h"
#include "egress/stream.h"
#include "egress/synthetic.h"

#define QUEUED_MAX ((size_t)2 * EGRESS_STREAMS_MAX)
#define REQUESTS_PER_TURN 1024 /* more than the channel holds */
#define RETRY_NS (10 * NS_PER_MS)

struct queued {
    struct list link;
    struct egress_message message;
    int fd;
};

static void channel_ready(struct event_watch *watch, uint32_t events);
static void retry_due(struct event_timer *timer);

static const struct rules *policy;
static struct event_watch channel = {.fd = EGRESS_CHANNEL_FD, .ready = channel_ready};
static struct event_timer retry = {.fire = retry_due};
static struct list queue = LIST_INITIALIZER(queue);
static size_t queued_count;

struct egress_address channel_address(const struct ip_address *ip, uint16_t port)
{
    struct egress_address address = {.port = port};
    memcpy(address.ip, ip->bytes, sizeof(address.ip));
    return address;
}

struct ip_address channel_ip(const struct egress_address *address)
{
    struct ip_address ip;
    memcpy(ip.bytes, address->ip, sizeof(ip.bytes));
    return ip;
}

struct egress_address channel_local_address(const struct ip_address *peer, uint16_t port)
{
    if (address_classify(peer) == ADDRESS_LOOPBACK)
        return channel_address(peer, port);
    uint32_t guest = htonl(EGRESS_GUEST_IPV4);
    struct ip_address local = {{EGRESS_RANGE_IPV6_PREFIX}};
    memcpy(local.bytes + ADDRESS_IPV4_OFFSET, &guest, sizeof(guest));
    if (address_is_ipv4(peer))
        local = address_from_ipv4(&guest);
    return channel_address(&local, port);
}

static void dequeue(struct queued *item)
{
    list_remove(&item->link);
    queued_count--;
    host_close(item->fd);
    mem_free(item);
}

static void close_streams(UNUSED struct event_timer *timer)
{
    streams_close();
}

/* Streams go on, so that the last bytes of a guest that has ended still arrive. */
static void hang_up(const char *why)
{
    if (why)
        report_notice("the sandbox has lost its network: %s", why);
    event_watch_close(&channel);
    static struct event_timer closer = {.fire = close_streams};
    event_timer_arm(&closer, 0);
    list_for_each_safe (item, &queue, struct queued, link)
        dequeue(item);
}

static int64_t transmit(const struct egress_message *message, int fd)
{
    bool passes = fd >= 0 && message->type != EGRESS_RESET;
    return host_send(channel.fd, message, sizeof(*message), &fd, passes, false);
}

static void flush(void)
{
    int64_t sent = 0;
    list_for_each_safe (item, &queue, struct queued, link) {
        sent = transmit(&item->message, item->fd);
        if (sent < 0 && sent != -EPIPE && sent != -ECONNRESET)
            break;
        dequeue(item);
    }
    /* No event says when the host has memory again, or room for descriptors in flight. */
    if (queued_count && sent != -EAGAIN)
        event_timer_arm(&retry, RETRY_NS);
    if (channel.fd >= 0)
        IGNORE(event_watch_set(&channel, EPOLLIN | (sent == -EAGAIN ? EPOLLOUT : 0)));
}

static void retry_due(UNUSED struct event_timer *timer)
{
    flush();
}

void channel_send(const struct egress_message *message, int fd)
{
    if (channel.fd < 0 || (queued_count == 0 && transmit(message, fd) >= 0)) {
        host_close(fd);
        return;
    }
    struct queued *item = queued_count < QUEUED_MAX ? MEM_NEW(struct queued) : NULL;
    if (!item) {
        host_close(fd);
        hang_up("the sentry does not read its answers");
        return;
    }
    *item = (struct queued){.message = *message, .fd = fd};
    list_append(&queue, &item->link);
    if (queued_count++ == 0)
        flush();
}

void channel_fail(uint64_t id, int error)
{
    if (error == -EMFILE) {
        report_notice("the sandbox has too many connections; raise the host's `ulimit -Hn`");
        error = -ENOBUFS;
    }
    struct egress_message answer = {.id = id, .type = EGRESS_ANSWER, .error = -error};
    channel_send(&answer, -1);
}

int channel_send_pair(const struct egress_message *answer, int type)
{
    int pair[2] = {-1, -1};
    int err = (int)host_call(SYS_socketpair, AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair);
    if (err < 0)
        return err;
    channel_send(answer, pair[1]);
    return pair[0];
}

int channel_send_enclosed(const struct egress_message *message, const void *bytes, size_t length)
{
    int pair[2] = {-1, -1};
    int64_t err = host_call(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair);
    if (err == 0)
        err = host_send(pair[0], bytes, length, NULL, 0, false);
    host_close(pair[0]);
    if (err < 0)
        host_close(pair[1]);
    else
        channel_send(message, pair[1]);
    return (int)MIN(err, 0);
}

bool channel_is_open(void)
{
    return channel.fd >= 0;
}

bool channel_is_congested(void)
{
    return queued_count > 0;
}

static int connect_resolver(const struct egress_message *request, const struct ip_address *resolver)
{
    if (request->peer.port != EGRESS_RESOLVER_PORT)
        return -ECONNREFUSED;
    struct egress_message answer = {.id = request->id,
                                    .type = EGRESS_ANSWER,
                                    .is_relayed = true,
                                    .local = channel_local_address(resolver, 0),
                                    .peer = request->peer};
    int fd = channel_send_pair(&answer, SOCK_STREAM);
    if (fd >= 0)
        IGNORE(dns_serve_stream(fd)); /* If it fails, the guest meets the stream's end. */
    return MIN(fd, 0);
}

/* An error is yet to be answered. */
static int open_socket(const struct egress_message *request)
{
    if (request->type == EGRESS_LISTEN)
        return container_listen(request);
    if (request->type == EGRESS_DESCRIBE)
        return container_describe(request);
    if (stream_count() >= EGRESS_STREAMS_MAX)
        return -ENOBUFS;
    if (request->type == EGRESS_OPEN_UDP || request->type == EGRESS_BIND_UDP)
        return datagrams_open(policy, request);
    if (request->type == EGRESS_BIND)
        return container_bind(request);
    if (request->type == EGRESS_CONNECT_UNIX)
        return dial_granted(request);
    struct ip_address peer = channel_ip(&request->peer);
    if (synthetic_is_resolver(&peer) || dns_serves(&peer, request->peer.port))
        return connect_resolver(request, &peer);
    return dial_tcp(policy, request);
}

static bool is_in_order(const struct egress_message *request)
{
    if (request->type >= EGRESS_BIND || (request->flags & EGRESS_FROM_LOCAL))
        return container_is_entered() &&
               (request->type == EGRESS_CONNECT ||
                (request->type >= EGRESS_BIND && request->type <= EGRESS_DESCRIBE));
    return request->type >= EGRESS_CONNECT && request->type <= EGRESS_OPEN_UDP;
}

/* False if it breaks the protocol. */
static bool serve(const struct egress_message *request)
{
    struct stream *stream = stream_find(request->id);
    if (request->type == EGRESS_RESET ||
        (request->type >= EGRESS_DETACH && request->type <= EGRESS_CLOSE)) {
        if (stream)
            stream->ops->hear(stream, request);
        return true;
    }
    if (!is_in_order(request) || (stream && request->type != EGRESS_LISTEN))
        return false;
    int err = open_socket(request);
    if (err < 0)
        channel_fail(request->id, err);
    return true;
}

void channel_serve(void)
{
    static bool serving; /* A reset runs a relay, which comes here at the guest's end. */
    if (serving)
        return;
    serving = true;
    for (int i = 0; i < REQUESTS_PER_TURN && channel.fd >= 0; i++) {
        struct egress_message request = {0};
        int64_t length = host_receive(channel.fd, &request, sizeof(request), NULL, NULL, false);
        if (length == -EAGAIN)
            break;
        if (length == 0)
            hang_up(NULL);
        /* A peer that left a message unread gives ECONNRESET once, ahead of what it sent. */
        else if (length != -ECONNRESET && (length != sizeof(request) || !serve(&request)))
            hang_up("the sentry sent a malformed request");
    }
    serving = false;
}

static void channel_ready(UNUSED struct event_watch *watch, uint32_t events)
{
    if (events & EPOLLOUT)
        flush();
    channel_serve();
}

static bool host_has_port(uint16_t port)
{
    uint32_t loopback = htonl(INADDR_LOOPBACK);
    const struct ip_address usual[] = {address_from_ipv4(&loopback), {.bytes[15] = 1}};
    for (size_t i = 0; i < ARRAY_SIZE(usual) + policy->allow_count; i++) {
        const struct rule *rule =
            i < ARRAY_SIZE(usual) ? NULL : &policy->allow[i - ARRAY_SIZE(usual)];
        if (rule && (rule->kind != RULE_ADDRESS || (rule->port && rule->port != port)))
            continue;
        const struct ip_address *address = rule ? &rule->address : &usual[i];
        if (address_classify(address) == ADDRESS_LOOPBACK &&
            rules_check_address(policy, address, port) == VERDICT_ALLOWED)
            return true;
    }
    return false;
}

/* All ports that no rule names fare alike, so one is judged for them all. */
static void find_host_ports(uint8_t *bits)
{
    bool named[EGRESS_PORTS] = {0};
    named[EGRESS_RESOLVER_PORT] = true;
    for (size_t i = 0; i < policy->allow_count; i++)
        named[policy->allow[i].port] = true;
    for (size_t i = 0; i < policy->deny_count; i++)
        named[policy->deny[i].port] = true;
    uint16_t unnamed = 1;
    while (named[unnamed])
        unnamed++;
    bool by_default = host_has_port(unnamed);
    for (uint32_t port = 1; port < EGRESS_PORTS; port++)
        if (named[port] ? host_has_port((uint16_t)port) : by_default)
            bits[port / 8] |= 1U << port % 8;
}

static void make_hello(struct egress_hello *hello)
{
    find_host_ports(hello->host_ports);
    granted_describe(hello);
}

/* The sentry's view decides nothing, so it may miss this. */
void channel_send_news(void)
{
    struct egress_hello hello = {0};
    make_hello(&hello);
    IGNORE(channel_send_enclosed(&(struct egress_message){.type = EGRESS_NEWS}, &hello,
                                 sizeof(hello)));
}

int channel_start(const struct rules *rules)
{
    policy = rules;
    if (container_is_entered())
        return event_watch_set(&channel, EPOLLIN);
    struct egress_hello hello = {0};
    make_hello(&hello);
    int64_t sent = host_send(channel.fd, &hello, sizeof(hello), NULL, 0, false);
    return sent < 0 ? (int)sent : event_watch_set(&channel, EPOLLIN);
}
