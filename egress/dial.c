/* A connection's way from request to answer: the policy, a lookup, each address in turn, and the
 * upstream proxy's handshake. Only a socket that goes straight to an allowed address is donated. */
#include "egress/dial.h"

#include <netinet/tcp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/log.h"
#include "egress/audit.h"
#include "egress/channel.h"
#include "egress/container.h"
#include "egress/donation.h"
#include "egress/granted.h"
#include "egress/loop.h"
#include "egress/proxy.h"
#include "egress/refusal.h"
#include "egress/relay.h"
#include "egress/report.h"
#include "egress/resolve.h"
#include "egress/stream.h"
#include "egress/synthetic.h"

#define ATTEMPT_NS (3 * NS_PER_SEC) /* for an address that is not the last */
#define PROXY_REPLY_NS (60 * NS_PER_SEC)
/* Behind a proxy the host may have no name server, and must not wait for one each time. */
#define VETTING_NS NS_PER_SEC
#define VETTING_PAUSE_NS (60 * NS_PER_SEC)
#define BACKLOG_RETRY_NS (10 * NS_PER_MS)

struct dial {
    struct stream stream;
    struct event_watch socket;
    struct event_timer timer;
    struct ip_address peer; /* as the guest knows it */
    uint16_t port;
    char host[NAME_BYTES]; /* the name, or else the address as text */
    bool by_name, by_proxy, may_detach;
    const struct rules *rules;
    struct egress_address source; /* its port is 0 unless a container's guest has bound it */
    struct lookup lookup;         /* the addresses to try */
    size_t tried;
    int error; /* of the most telling attempt */
    struct buffer proxy_said;
    uint32_t granted_index;
};

static void dial_free(struct dial *dial)
{
    stream_remove(&dial->stream);
    resolve_cancel(&dial->lookup);
    event_timer_cancel(&dial->timer);
    event_watch_close(&dial->socket);
    buffer_cleanup(&dial->proxy_said);
    mem_free(dial);
}

static void hear(struct stream *stream, const struct egress_message *message)
{
    if (message->type == EGRESS_RESET || message->type == EGRESS_CLOSE)
        dial_free(container_of(stream, struct dial, stream));
}

static void cut(struct stream *stream)
{
    channel_fail(stream->id, -EACCES);
    dial_free(container_of(stream, struct dial, stream));
}

static struct dial *dial_new(const struct egress_message *request)
{
    static const struct stream_ops ops = {.hear = hear, .cut = cut};
    struct dial *dial = MEM_NEW(struct dial);
    if (dial) {
        dial->stream = (struct stream){.id = request->id, .ops = &ops};
        dial->socket.fd = -1;
        dial->may_detach = request->flags & EGRESS_MAY_DETACH;
        stream_add(&dial->stream);
    }
    return dial;
}

/* Answers, unless `error` is 0 because that is done. */
static void finish(struct dial *dial, int error)
{
    if (error < 0 && dial->by_proxy)
        report_notice("cannot reach %s:%u through the proxy: %s; check HTTPS_PROXY and NO_PROXY",
                      dial->host, dial->port, error_text(error));
    if (error < 0)
        channel_fail(dial->stream.id, error);
    dial_free(dial);
}

/* `early` is what the server has said already. */
static void hand_over(struct dial *dial, const char *early, size_t early_length)
{
    struct egress_address own = container_local_address(dial->socket.fd);
    struct egress_message answer = {
        .id = dial->stream.id,
        .type = EGRESS_ANSWER,
        .is_relayed = dial->by_name || dial->by_proxy,
        .local = container_is_entered() ? own : channel_local_address(&dial->peer, own.port),
        .peer = channel_address(&dial->peer, dial->port),
    };
    event_watch_stop(&dial->socket);
    int fd = fd_take(&dial->socket.fd);
    struct relay_terms terms = {.grounds = &dial->stream.grounds,
                                .may_detach = dial->may_detach,
                                .may_donate = !dial->by_proxy,
                                .early = early,
                                .early_length = early_length};
    finish(dial, answer.is_relayed ? relay_start(&answer, fd, &terms)
                                   : donate(answer, fd, terms.grounds));
}

static void hear_proxy(struct event_watch *watch, UNUSED uint32_t events)
{
    struct dial *dial = container_of(watch, struct dial, socket);
    struct buffer *said = &dial->proxy_said;
    char bytes[PAGE_BYTES];
    int64_t got = host_call(SYS_recvfrom, watch->fd, bytes, sizeof(bytes));
    if (got == -EAGAIN)
        return;
    if (got > 0)
        buffer_append(said, bytes, (size_t)got);
    int64_t used = got > 0 && !said->failed ? proxy_reply(said->data, said->length) : -ECONNREFUSED;
    if (used > 0)
        hand_over(dial, said->data + used, said->length - (size_t)used);
    else if (used < 0 || said->length > PROXY_REPLY_BYTES_MAX)
        finish(dial, used < 0 ? (int)used : -EPROTO);
}

static void proxy_timed_out(struct event_timer *timer)
{
    finish(container_of(timer, struct dial, timer), -ETIMEDOUT);
}

static void ask_proxy(struct dial *dial)
{
    AUTO(buffer) struct buffer request = {0};
    proxy_request(dial->host, dial->port, &request);
    dial->socket.ready = hear_proxy;
    dial->timer.fire = proxy_timed_out;
    event_timer_arm(&dial->timer, PROXY_REPLY_NS);
    /* A new socket has room for it all. */
    if (request.failed ||
        host_call(SYS_sendto, dial->socket.fd, request.data, request.length, MSG_NOSIGNAL) !=
            (int64_t)request.length ||
        event_watch_set(&dial->socket, EPOLLIN) < 0)
        finish(dial, -ECONNREFUSED);
}

static int open_socket(const struct dial *dial, int family)
{
    struct ip_address source = channel_ip(&dial->source);
    if (dial->source.port && address_is_ipv4(&source) == (family == AF_INET))
        return container_open_bound(&dial->source, EGRESS_REUSE_ADDRESS, SOCK_STREAM);
    return (int)host_call(SYS_socket, family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC);
}

/* The rules may have changed since the lookup. */
static bool still_allowed(struct dial *dial)
{
    struct grounds *grounds = &dial->stream.grounds;
    grounds->kind = dial->by_name ? GROUNDS_NAME : GROUNDS_ADDRESS;
    grounds->address = dial->lookup.addresses[dial->tried];
    return grounds_hold(grounds, dial->rules);
}

/* Starts or checks on the present attempt. Success is only ever learnt from connect(2) itself:
 * until that has returned 0 the host counts the socket as connecting, and after a reset a send
 * with MSG_FASTOPEN could take it to another address. */
static int attempt(struct dial *dial)
{
    static const int on = 1;
    union ip_sockaddr address;
    socklen_t length = address_to_sockaddr(&dial->lookup.addresses[dial->tried],
                                           dial->by_proxy ? proxy_port() : dial->port, &address);
    if (dial->socket.fd < 0) {
        if (!dial->by_proxy && !still_allowed(dial))
            return -EACCES;
        if (dial->by_proxy)
            audit_connect("proxy", dial->host, NULL, dial->port);
        else
            audit_connect("tcp", dial->by_name ? dial->host : NULL,
                          &dial->lookup.addresses[dial->tried], dial->port);
        dial->socket.fd = open_socket(dial, address.any.sa_family);
        if (dial->socket.fd < 0)
            return dial->socket.fd == -EAFNOSUPPORT ? -ENETUNREACH : dial->socket.fd;
        host_call(SYS_setsockopt, dial->socket.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
        int err = (int)host_call(SYS_connect, dial->socket.fd, &address, length);
        if (err != -EINPROGRESS)
            return err;
        if (dial->tried + 1 < dial->lookup.count)
            event_timer_arm(&dial->timer, ATTEMPT_NS);
    }
    return (int)host_call(SYS_connect, dial->socket.fd, &address, length);
}

static void abandon_attempt(struct dial *dial, int error)
{
    if (dial->error == 0 || dial->error == -ENETUNREACH)
        dial->error = error;
    event_watch_close(&dial->socket);
    event_timer_cancel(&dial->timer);
    dial->tried++;
}

static void advance(struct dial *dial)
{
    while (dial->tried < dial->lookup.count) {
        int err = attempt(dial);
        if (err == 0) {
            if (dial->by_proxy)
                ask_proxy(dial);
            else
                hand_over(dial, NULL, 0);
            return;
        }
        if (err == -EALREADY)
            err = event_watch_set(&dial->socket, EPOLLOUT);
        if (err == 0)
            return;
        abandon_attempt(dial, err);
    }
    finish(dial, dial->error ? dial->error : -EHOSTUNREACH);
}

static void attempt_ready(struct event_watch *watch, UNUSED uint32_t events)
{
    advance(container_of(watch, struct dial, socket));
}

static void attempt_timed_out(struct event_timer *timer)
{
    struct dial *dial = container_of(timer, struct dial, timer);
    abandon_attempt(dial, -ETIMEDOUT);
    advance(dial);
}

static void resolved(struct lookup *lookup, int error)
{
    struct dial *dial = container_of(lookup, struct dial, lookup);
    if (error < 0)
        finish(dial, error == -EACCES ? error : -EHOSTUNREACH);
    else
        advance(dial);
}

static void find_addresses(struct dial *dial)
{
    struct lookup *lookup = &dial->lookup;
    int err = 0;
    dial->timer.fire = attempt_timed_out;
    lookup->done = resolved;
    lookup->addresses[0] = dial->peer;
    if (dial->by_proxy && !address_parse(proxy_host(), &lookup->addresses[0])) {
        err = resolve_start(lookup, proxy_host());
    } else if (dial->by_name && !dial->by_proxy) {
        err = resolve_checked(lookup, dial->host, dial->port);
    } else {
        lookup->count = 1;
        advance(dial);
    }
    if (err < 0)
        resolved(lookup, err);
}

static int64_t vetting_paused_until_ns;

static void vetted(struct lookup *lookup, int error)
{
    struct dial *dial = container_of(lookup, struct dial, lookup);
    event_timer_cancel(&dial->timer);
    if (error == -EACCES) {
        cut(&dial->stream);
        return;
    }
    if (error == 0) {
        dial->stream.grounds.kind = GROUNDS_NAME;
        dial->stream.grounds.address = lookup->addresses[0];
    }
    find_addresses(dial);
}

static void vetting_timed_out(struct event_timer *timer)
{
    struct dial *dial = container_of(timer, struct dial, timer);
    vetting_paused_until_ns = host_monotonic_ns() + VETTING_PAUSE_NS;
    resolve_cancel(&dial->lookup);
    find_addresses(dial);
}

/* A proxy looks the name up by itself. If the host can too, the name is judged by what it finds. */
static bool start_vetting(struct dial *dial)
{
    dial->lookup.done = vetted;
    dial->timer.fire = vetting_timed_out;
    if (host_monotonic_ns() < vetting_paused_until_ns ||
        resolve_checked(&dial->lookup, dial->host, dial->port) < 0)
        return false;
    event_timer_arm(&dial->timer, VETTING_NS);
    return true;
}

int dial_tcp(const struct rules *rules, const struct egress_message *request)
{
    const struct ip_address address = channel_ip(&request->peer), *peer = &address;
    uint16_t port = request->peer.port;
    if (port == 0)
        return -ECONNREFUSED;
    const char *name = synthetic_name(peer);
    if (!name && synthetic_contains(peer))
        return -EHOSTUNREACH;
    enum verdict verdict =
        name ? rules_check_name(rules, name, port) : rules_check_address(rules, peer, port);
    if (verdict != VERDICT_ALLOWED) {
        refusal_report(verdict, name, name ? NULL : peer, port);
        return -EACCES;
    }

    struct dial *dial = dial_new(request);
    if (!dial)
        return -ENOBUFS;
    dial->socket.ready = attempt_ready;
    dial->rules = rules;
    if (request->flags & EGRESS_FROM_LOCAL)
        dial->source = request->local;
    dial->stream.grounds = (struct grounds){
        .kind = name ? GROUNDS_NAME_ALONE : GROUNDS_ADDRESS, .address = address, .port = port};
    dial->peer = *peer;
    dial->port = port;
    dial->by_name = name != NULL;
    if (name) {
        memcpy(dial->host, name, strnlen(name, NAME_BYTES - 1));
        memcpy(dial->stream.grounds.name, dial->host, NAME_BYTES);
    } else {
        address_format(peer, dial->host);
    }
    /* To the proxy, a private address would mean another machine. A name server must be judged
     * by its address, which only a direct connection knows. */
    dial->by_proxy = (name || address_classify(peer) == ADDRESS_PUBLIC) &&
                     port != EGRESS_RESOLVER_PORT && proxy_applies(dial->host, port);
    if (!dial->by_proxy || !name || !start_vetting(dial))
        find_addresses(dial);
    return 0;
}

static void try_granted(struct event_timer *timer)
{
    struct dial *dial = container_of(timer, struct dial, timer);
    struct egress_message answer = {
        .id = dial->stream.id, .type = EGRESS_ANSWER, .is_relayed = true};
    struct relay_terms terms = {.grounds = &dial->stream.grounds, .may_detach = dial->may_detach};
    int fd = granted_connect(dial->granted_index);
    if (fd == -EAGAIN)
        event_timer_arm(timer, BACKLOG_RETRY_NS);
    else
        finish(dial, fd < 0 ? fd : relay_start(&answer, fd, &terms));
}

int dial_granted(const struct egress_message *request)
{
    struct dial *dial = dial_new(request);
    if (!dial)
        return -ENOBUFS;
    dial->granted_index = request->index;
    dial->timer.fire = try_granted;
    try_granted(&dial->timer);
    return 0;
}
