/* TCP's connections, as a program sees them when no packet is ever late or lost.
 *
 *   IDLE --connect--> CONNECTED --each end has ended its stream, or a reset--> IDLE, both ways shut
 *     `--the backlog is full--> CONNECTING --accept makes room, or it times out or is refused
 *
 * A connected socket without a peer is one whose peer has closed in good order, unless it has a
 * host stream. That is CONNECTING until egress answers. */
#include "sentry/net/tcp.h"

#include <string.h>

#include "base/host.h"
#include "sentry/audit/audit.h"
#include "sentry/kernel/clock.h"
#include "sentry/net/control.h"
#include "sentry/net/host_stream.h"
#include "sentry/net/interface.h"
#include "sentry/net/stream.h"

#define CORK_TIMEOUT_NS (200 * NS_PER_MS)
/* Connections from published ports exist already, so this many may wait beyond a full backlog. */
#define INBOUND_OVERFLOW_MAX 16384
#define RETRY_INTERVAL_MAX_NS (120 * NS_PER_SEC)

/* Ends the connection at this end, with `error` unless that is 0. Received bytes can be read. */
static void finish(struct socket *socket, int error)
{
    struct tcp_socket *tcp = tcp_of(socket);
    timer_cancel(&tcp->timer);
    list_remove(&tcp->knock_link);
    host_stream_close(socket, error != 0);
    socket->peer = NULL;
    socket->held = 0;
    socket->state = SOCKET_IDLE;
    socket->read_shut = socket->write_shut = true;
    if (error)
        socket->error = error;
    socket_announce(socket);
}

static void receive_reset(struct socket *socket)
{
    finish(socket, socket->has_ended ? -EPIPE : -ECONNRESET);
}

static void abort_connection(struct socket *socket)
{
    host_stream_close(socket, true);
    if (socket->peer)
        receive_reset(TAKE(socket->peer));
}

static void end_stream(struct socket *socket)
{
    if (socket->host) {
        host_stream_end(socket);
        return;
    }
    struct socket *peer = socket->peer;
    socket->write_shut = true;
    if (peer) {
        peer->held = 0;
        peer->has_ended = peer->read_shut = true;
        waitq_wake_all(&peer->queue, LINUX_POLL_READABLE | LINUX_POLLRDHUP);
    }
    if (!socket->has_ended)
        return;
    finish(socket, 0);
    if (peer)
        finish(peer, 0);
}

static void timer_fired(struct timer *timer)
{
    struct socket *socket = &container_of(timer, struct tcp_socket, timer)->inet.socket;
    if (socket->state == SOCKET_CONNECTING)
        finish(socket, -ETIMEDOUT);
    else if (socket->peer)
        stream_uncork(socket->peer);
}

/* As long as Linux would go on sending its first segment, at doubling intervals. */
static int64_t connect_timeout_ns(const struct socket *socket)
{
    if (socket_option(socket, OPTION_TCP_USER_TIMEOUT))
        return socket_option(socket, OPTION_TCP_USER_TIMEOUT) * NS_PER_MS;
    int64_t total_ns = 0, interval_ns = NS_PER_SEC;
    for (int sent = 0; sent <= socket_option(socket, OPTION_TCP_SYNCNT); sent++) {
        total_ns += interval_ns;
        interval_ns = MIN(2 * interval_ns, RETRY_INTERVAL_MAX_NS);
    }
    return total_ns;
}

static void become_connected(struct socket *socket)
{
    timer_cancel(&tcp_of(socket)->timer);
    socket->state = SOCKET_CONNECTED;
    tcp_size_buffers(socket);
    waitq_wake_all(&socket->queue, LINUX_POLL_WRITABLE);
}

static void connect_outside(struct socket *socket, const struct egress_message *answer)
{
    struct endpoint *local = &inet_of(socket)->local, real = endpoint_from_egress(&answer->local);
    if (egress_shares_network() && address_is_v4(real.addr) == address_is_v4(local->addr))
        *local = real;
    become_connected(socket);
}

static const struct host_stream_owner host_owner = {connect_outside, finish};

/* The listener's end of a new connection, or NULL. */
static struct socket *served_new(const struct socket *listener, const struct endpoint *local,
                                 const struct endpoint *remote)
{
    struct socket *served = tcp_new(listener->family);
    if (!served)
        return NULL;
    served->options = listener->options;
    served->uid = listener->uid;
    tcp_of(served)->congestion = tcp_of(listener)->congestion;
    tcp_of(served)->connect_reported = true;
    inet_of(served)->local = *local;
    inet_of(served)->remote = *remote;
    port_share(inet_of(served), inet_of(listener));
    return served;
}

static void establish(struct tcp_socket *client, struct socket *listener)
{
    struct socket *socket = &client->inet.socket;
    struct socket *served = served_new(listener, &client->inet.remote, &client->inet.local);
    if (!served) {
        finish(socket, -ENOBUFS);
        return;
    }
    list_remove(&client->knock_link);
    socket->peer = served;
    served->peer = socket;
    become_connected(socket);
    become_connected(served);
    backlog_push(listener, served);
}

/* A listener on any of the sandbox's addresses will do, best in the peer's own family. In the other
 * family, the peer appears as loopback if it is the host itself, and else as the gateway. */
static struct inet_socket *find_published(struct endpoint *local, struct endpoint *remote)
{
    const struct endpoint peer = *remote;
    bool is_host = address_is_loopback(peer.addr);
    for (int choice = 0; choice < 4; choice++) {
        bool same_family = choice < 2, v4 = address_is_v4(peer.addr) == same_family;
        const uint8_t *near = is_host ? address_of_loopback(v4) : address_of_gateway(v4);
        const uint8_t *far = is_host ? address_of_gateway(v4) : address_of_loopback(v4);
        memcpy(local->addr, address_towards(choice % 2 ? far : near), sizeof(local->addr));
        if (!same_family)
            memcpy(remote->addr, near, sizeof(peer.addr));
        struct inet_socket *found = port_find_receiver(LINUX_IPPROTO_TCP, remote, local);
        if (found)
            return found;
    }
    return NULL;
}

void tcp_take_inbound(const struct egress_message *message, int fd)
{
    struct endpoint local = endpoint_from_egress(&message->local);
    struct endpoint remote = endpoint_from_egress(&message->peer);
    struct inet_socket *found = egress_shares_network()
                                    ? port_find_receiver(LINUX_IPPROTO_TCP, &remote, &local)
                                    : find_published(&local, &remote);
    struct socket *listener = found ? &found->socket : NULL, *served = NULL;
    if (listener && listener->backlog_length <= listener->backlog_max + INBOUND_OVERFLOW_MAX)
        served = served_new(listener, &local, &remote);
    if (!served) {
        egress_drop(message, fd);
    } else if (host_stream_adopt(served, &host_owner, message, fd) < 0) {
        socket_destroy(served);
    } else {
        become_connected(served);
        backlog_push(listener, served);
    }
}

static int dial_outside(struct tcp_socket *client)
{
    const struct endpoint *remote = &client->inet.remote;
    if (!endpoint_leads_outside(remote)) {
        audit_unreachable(LINUX_IPPROTO_TCP, remote->addr, remote->port, true);
        return -ECONNREFUSED;
    }
    struct egress_message request = {.type = EGRESS_CONNECT, .peer = endpoint_to_egress(remote)};
    if (client->inet.host_port || (client->inet.port_chosen && egress_shares_network())) {
        request.flags = EGRESS_FROM_LOCAL;
        request.local = endpoint_to_egress(&client->inet.local);
        inet_release_host_port(&client->inet);
    }
    return host_stream_connect(&client->inet.socket, &host_owner, request);
}

/* Takes a connecting socket as far as it can go for now. */
static void knock(struct tcp_socket *client)
{
    struct inet_socket *found =
        address_is_local(client->inet.remote.addr)
            ? port_find_receiver(LINUX_IPPROTO_TCP, &client->inet.local, &client->inet.remote)
            : NULL;
    list_remove(&client->knock_link);
    if (!found) {
        int err = dial_outside(client);
        if (err < 0)
            finish(&client->inet.socket, err);
    } else if (backlog_is_full(&found->socket)) {
        list_append(&tcp_of(&found->socket)->knocking, &client->knock_link);
    } else {
        establish(client, &found->socket);
    }
}

static void tcp_admit(struct socket *listener)
{
    list_for_each_safe (client, &tcp_of(listener)->knocking, struct tcp_socket, knock_link) {
        if (backlog_is_full(listener))
            break;
        establish(client, listener);
    }
}

static void stop_listening(struct socket *listener)
{
    port_stop_receiving(inet_of(listener));
    inet_release_host_port(inet_of(listener));
    listener->state = SOCKET_IDLE;
    for (struct socket *connection; (connection = backlog_pop(listener));) {
        abort_connection(connection);
        socket_destroy(connection);
    }
    list_for_each_safe (client, &tcp_of(listener)->knocking, struct tcp_socket, knock_link)
        knock(client);
}

/* Makes the socket as good as new, but for what bind chose. */
static void disconnect(struct socket *socket)
{
    struct tcp_socket *tcp = tcp_of(socket);
    if (socket->state == SOCKET_LISTENING)
        stop_listening(socket);
    bool was_active = socket->state != SOCKET_IDLE;
    abort_connection(socket);
    finish(socket, was_active ? -ECONNRESET : 0);
    socket->read_shut = socket->write_shut = socket->has_ended = false;
    socket->urgent = URGENT_NONE;
    ring_clear(&socket->ring);
    tcp->connect_pending = tcp->connect_reported = false;
    tcp->inet.remote = (struct endpoint){0};
    inet_forget_source(&tcp->inet);
}

static int start_connecting(struct tcp_socket *tcp, const struct socket_address *address)
{
    struct inet_socket *inet = &tcp->inet;
    struct socket *socket = &inet->socket;
    struct endpoint remote;
    uint8_t source[16];
    int err = endpoint_parse(socket->family, address, &remote);
    if (err < 0 || (err = inet_route(inet, &remote, source)) < 0)
        return err;
    bool was_bound = inet->port;
    if (!was_bound && (err = port_acquire(inet, 0)) < 0)
        return err == -EADDRINUSE ? -EADDRNOTAVAIL : err;
    memcpy(inet->local.addr, source, sizeof(source));
    inet->remote = remote;
    if (was_bound && port_has_twin(inet))
        return -EADDRNOTAVAIL;

    socket->error = 0;
    socket->read_shut = socket->write_shut = false;
    socket->state = SOCKET_CONNECTING;
    tcp->connect_pending = true;
    knock(tcp);
    if (socket->state == SOCKET_CONNECTING)
        timer_arm(&tcp->timer, deadline_after(connect_timeout_ns(socket)));
    return 0;
}

static int await_connection(struct socket *socket, struct socket_call *call)
{
    int err = 0;
    while (err == 0 && socket->state == SOCKET_CONNECTING)
        err = socket_wait(socket, call, &socket->queue, LINUX_POLLOUT);
    return err;
}

static int tcp_connect(struct socket *socket, struct socket_call *call)
{
    struct tcp_socket *tcp = tcp_of(socket);
    if (call->address->length < sizeof(call->address->family))
        return -EINVAL;
    if (call->address->family == LINUX_AF_UNSPEC) {
        disconnect(socket);
        return 0;
    }
    if (tcp->connect_reported || socket->state == SOCKET_LISTENING)
        return -EISCONN;
    bool is_repeat = tcp->connect_pending;
    if (!is_repeat) {
        int err = start_connecting(tcp, call->address);
        if (err < 0)
            return err;
        if (call->flags & LINUX_MSG_DONTWAIT)
            return -EINPROGRESS; /* Linux says so even where the outcome is known. */
    }
    int err = await_connection(socket, call);
    if (err < 0)
        return err != -EAGAIN ? err : is_repeat ? -EALREADY : -EINPROGRESS;
    if (socket->state != SOCKET_CONNECTED) {
        err = socket_take_error(socket);
        disconnect(socket);
        return err < 0 ? err : -ECONNABORTED;
    }
    tcp->connect_pending = false;
    tcp->connect_reported = true;
    return 0;
}

/* In a container it first listens in the sandbox, since connections may come before the answer. */
static int tcp_listen(struct task *task, struct socket *socket)
{
    struct tcp_socket *tcp = tcp_of(socket);
    bool is_used = tcp->connect_pending || tcp->connect_reported;
    int err = tcp->inet.port || is_used ? 0 : inet_take_port(task, &tcp->inet, tcp->inet.local);
    if (socket->state == SOCKET_LISTENING)
        return 0;
    if (tcp->connect_pending || tcp->connect_reported)
        return -EINVAL;
    socket->read_shut = socket->write_shut = false;
    if (!tcp->inet.port || (err = port_start_receiving(&tcp->inet)) < 0 ||
        !inet_has_real_ports(&tcp->inet))
        return err;

    socket->state = SOCKET_LISTENING;
    err = inet_listen_on_host(task, &tcp->inet);
    if (socket->state != SOCKET_LISTENING)
        return -EINVAL; /* Another thread has shut it down. */
    if (err < 0)
        stop_listening(socket);
    return err;
}

static int tcp_shutdown(struct socket *socket, bool reading, bool writing)
{
    if (socket->state == SOCKET_IDLE)
        return -ENOTCONN;
    if (socket->state != SOCKET_CONNECTED) {
        if (reading || socket->state == SOCKET_CONNECTING)
            disconnect(socket);
        return 0;
    }
    tcp_of(socket)->connect_pending = false;
    tcp_of(socket)->connect_reported = true;
    socket->read_shut |= reading;
    if (writing && !socket->write_shut)
        end_stream(socket);
    socket_announce(socket);
    return 0;
}

static bool peer_has_closed(const struct socket *socket)
{
    return socket->state == SOCKET_CONNECTED && !socket->peer && !socket->host;
}

static int check_sendable(struct socket *socket)
{
    if (peer_has_closed(socket))
        receive_reset(socket);
    if (socket->error)
        return socket_take_error(socket);
    return socket->state != SOCKET_CONNECTED || socket->write_shut ? -EPIPE : 0;
}

/* The first send to a peer that has closed succeeds, and is answered with a reset. */
static int64_t send_to_closed_peer(struct socket *socket, const struct socket_call *call)
{
    size_t count = MIN(guest_io_left(call->data), (size_t)socket_option(socket, OPTION_SNDBUF));
    guest_io_skip(call->data, count);
    if (count)
        receive_reset(socket);
    return (int64_t)count;
}

static int64_t tcp_send(struct socket *socket, struct socket_call *call)
{
    struct tcp_socket *tcp = tcp_of(socket);
    bool opens = (call->flags & LINUX_MSG_FASTOPEN) && call->address;
    int err = opens ? tcp_connect(socket, call) : await_connection(socket, call);
    if (err < 0)
        return err;
    if (peer_has_closed(socket) && !socket->write_shut)
        return send_to_closed_peer(socket, call);

    bool cork = (socket_option(socket, OPTION_TCP_CORK) || (call->flags & LINUX_MSG_MORE)) &&
                !(call->flags & LINUX_MSG_OOB);
    int64_t count = stream_send(socket, call, cork, check_sendable);
    if (count > 0) {
        tcp->bytes_sent += count;
        tcp->sends++;
        if (socket->host)
            traffic_count(&outside_sent, count);
        else
            traffic_count(&loopback_traffic, count);
    }
    if (socket->peer && socket->peer->held) {
        if (!cork || socket->peer->held >= tcp_segment_size(socket))
            stream_uncork(socket->peer);
        else if (!tcp->timer.armed)
            timer_arm(&tcp->timer, deadline_after(CORK_TIMEOUT_NS));
    }
    return count;
}

static int64_t tcp_receive(struct socket *socket, struct socket_call *call)
{
    if (call->flags & LINUX_MSG_ERRQUEUE)
        return -EAGAIN;
    if (socket->state == SOCKET_LISTENING)
        return -ENOTCONN;
    int64_t count = stream_receive(socket, call);
    if (count >= 0 && socket_option(socket, OPTION_TCP_INQ)) {
        /* A 1 at the end of the stream tells the reader to come back for that. */
        size_t left = MAX(stream_readable_bytes(socket), (size_t)socket->has_ended);
        control_put_int(call, LINUX_IPPROTO_TCP, LINUX_TCP_INQ, (int32_t)left);
    }
    return count;
}

static uint32_t tcp_poll(struct socket *socket)
{
    if (socket->state == SOCKET_LISTENING)
        return socket->backlog_length ? LINUX_POLL_READABLE : 0;
    if (socket->state == SOCKET_CONNECTING)
        return 0;
    return socket_poll_state(socket) | stream_poll(socket) |
           (socket->write_shut ? LINUX_POLL_WRITABLE : 0) |
           (socket->state == SOCKET_IDLE ? LINUX_POLLHUP : 0);
}

static void tcp_release(struct socket *socket)
{
    const struct linux_linger *linger = &socket->options.linger;
    if (socket->state == SOCKET_LISTENING)
        stop_listening(socket);
    bool resets = linger->enabled && linger->seconds == 0;
    host_stream_close(socket, resets);
    if (socket->ring.length || resets)
        abort_connection(socket);
    if (socket->peer && !socket->write_shut)
        end_stream(socket);
    if (socket->peer) {
        struct socket *peer = socket->peer;
        peer->peer = NULL;
        if (socket->starved)
            waitq_wake_all(&peer->queue, LINUX_POLL_WRITABLE);
    }
    finish(socket, 0);
    port_release(inet_of(socket));
}

static const struct socket_ops tcp_ops = {
    .bind = inet_bind,
    .connect = tcp_connect,
    .listen = tcp_listen,
    .admit = tcp_admit,
    .shutdown = tcp_shutdown,
    .local_name = inet_local_name,
    .remote_name = inet_remote_name,
    .has_remote = inet_has_remote,
    .send = tcp_send,
    .receive = tcp_receive,
    .poll = tcp_poll,
    .set_option = tcp_set_option,
    .get_option = tcp_get_option,
    .release = tcp_release,
};

struct socket *tcp_new(int family)
{
    struct tcp_socket *tcp =
        inet_new(sizeof(*tcp), &tcp_ops, family, LINUX_SOCK_STREAM, LINUX_IPPROTO_TCP);
    if (!tcp)
        return NULL;
    list_init(&tcp->knocking);
    list_init(&tcp->knock_link);
    tcp->timer.fire = timer_fired;
    tcp_size_buffers(&tcp->inet.socket);
    return &tcp->inet.socket;
}
