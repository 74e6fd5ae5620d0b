/* UDP, and UDP-Lite within the sandbox. A send never waits for room: a datagram that does not fit
 * the receiver's buffer is dropped. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/audit/audit.h"
#include "sentry/net/host_datagrams.h"
#include "sentry/net/interface.h"
#include "sentry/net/udp_control.h"

#define PAYLOAD_V4_MAX 65507
#define PAYLOAD_V6_MAX 65527
/* The most refused datagrams that are kept for MSG_ERRQUEUE, and how much of each. */
#define REFUSALS_MAX 64
#define REFUSAL_QUOTE_BYTES 520

struct udp_socket {
    struct inet_socket inet;
    struct message *pending; /* the datagram that is being put together, with its endpoints */
    struct endpoint pending_source, pending_destination;
    struct list refusals; /* of message.link */
    size_t refusal_count;
    struct host_datagrams outside;
};

static struct udp_socket *udp_of(struct socket *socket)
{
    return container_of(socket, struct udp_socket, inet.socket);
}

int udp_adopt(struct socket *socket, int fd)
{
    return host_datagrams_adopt(&udp_of(socket)->outside, fd);
}

/* May block, and another thread may bind it meanwhile. */
static int autobind(struct task *task, struct inet_socket *inet)
{
    int err = inet->port ? 0 : inet_take_port(task, inet, inet->local);
    return inet->port ? 0 : err == -ERESTARTSYS ? err : -EAGAIN;
}

/* An IPv6 socket takes IPv4 addresses too. */
static int parse_destination(const struct socket *socket, const struct socket_address *address,
                             struct endpoint *out)
{
    return endpoint_parse(address->family == LINUX_AF_INET ? LINUX_AF_INET : socket->family,
                          address, out);
}

static int udp_connect(struct socket *socket, struct socket_call *call)
{
    struct inet_socket *inet = inet_of(socket);
    if (call->address->length < sizeof(call->address->family))
        return -EINVAL;
    if (call->address->family == LINUX_AF_UNSPEC) {
        socket->state = SOCKET_IDLE;
        inet->remote = (struct endpoint){0};
        inet_forget_source(inet);
        return 0;
    }
    struct endpoint remote;
    uint8_t source[16];
    int err = parse_destination(socket, call->address, &remote);
    if (err < 0 || (err = autobind(call->task, inet)) < 0 ||
        (err = inet_route(inet, &remote, source)) < 0)
        return err;
    if (address_is_any(inet->local.addr))
        memcpy(inet->local.addr, source, sizeof(source));
    inet->remote = remote;
    socket->state = SOCKET_CONNECTED;
    return 0;
}

/* Only a connected sender, or one that asked for errors, hears of a failure; but any sender hears
 * of the policy's refusal, so that none waits for an answer. */
static void refuse(struct udp_socket *udp, const struct endpoint *destination,
                   struct message *message, int error)
{
    struct socket *socket = &udp->inet.socket;
    bool keeps = socket_option(socket, address_is_v4(destination->addr) ? OPTION_IP_RECVERR
                                                                        : OPTION_IPV6_RECVERR);
    bool connected = socket->state == SOCKET_CONNECTED;
    if (error == -EACCES || (connected ? endpoint_equal(&udp->inet.remote, destination) : keeps)) {
        socket->error = error;
        waitq_wake_all(&socket->queue, LINUX_POLLERR);
    }
    if (!keeps || udp->refusal_count == REFUSALS_MAX) {
        message_free(message);
        return;
    }
    message->length = MIN(message->length, REFUSAL_QUOTE_BYTES);
    message->ip.error = error;
    memcpy(message->ip.destination, destination->addr, sizeof(destination->addr));
    endpoint_format(socket->family, destination, &message->from);
    list_append(&udp->refusals, &message->link);
    udp->refusal_count++;
}

static void deliver(struct socket *receiver, const struct endpoint *source, struct message *message)
{
    if (receiver->message_bytes > (size_t)socket_option(receiver, OPTION_RCVBUF)) {
        message_free(message);
        return;
    }
    endpoint_format(receiver->family, source, &message->from);
    message_deliver(receiver, message);
}

static void arrived(struct host_datagrams *outside, const struct endpoint *peer,
                    struct message *message, int error)
{
    struct udp_socket *udp = container_of(outside, struct udp_socket, outside);
    struct socket *socket = &udp->inet.socket;
    if (error) {
        refuse(udp, peer, message, error);
    } else if (socket->state == SOCKET_CONNECTED && !endpoint_equal(&udp->inet.remote, peer)) {
        message_free(message);
    } else {
        traffic_count(&outside_received, message->length);
        const uint8_t *bound = udp->inet.local.addr;
        memcpy(message->ip.destination, address_is_any(bound) ? address_towards(peer->addr) : bound,
               sizeof(peer->addr));
        message->ip.hop_limit = socket_option(socket, OPTION_IP_TTL);
        deliver(socket, peer, message);
    }
}

/* May block, if it sends to the outside. */
static int transmit(struct task *task, struct udp_socket *udp)
{
    AUTO(message) struct message *message = TAKE(udp->pending);
    const struct endpoint destination = udp->pending_destination;
    int protocol = udp->inet.socket.protocol;
    bool is_local = address_is_local(destination.addr);
    struct inet_socket *found =
        is_local ? port_find_receiver(protocol, &udp->pending_source, &destination) : NULL;
    if (!found && protocol == LINUX_IPPROTO_UDP && endpoint_leads_outside(&destination)) {
        traffic_count(&outside_sent, message->length);
        return host_datagrams_send(task, &udp->outside, &destination, message);
    }
    if (!is_local)
        return -ENETUNREACH;
    traffic_count(&loopback_traffic, message->length);
    if (!found && destination.port == EGRESS_RESOLVER_PORT && !egress_is_present())
        audit_lost_query(message->data, message->length);
    if (found)
        deliver(&found->socket, &udp->pending_source, TAKE(message));
    else
        refuse(udp, &destination, TAKE(message), -ECONNREFUSED);
    return 0;
}

static size_t payload_max(const struct endpoint *destination)
{
    return address_is_v4(destination->addr) ? PAYLOAD_V4_MAX : PAYLOAD_V6_MAX;
}

static int find_destination(const struct socket *socket, const struct socket_address *address,
                            struct endpoint *out)
{
    if (address && address->family == LINUX_AF_UNSPEC && socket->family == LINUX_AF_INET6)
        address = NULL;
    if (!address) {
        *out = inet_of(socket)->remote;
        return socket->state == SOCKET_CONNECTED ? 0 : -EDESTADDRREQ;
    }
    struct socket_address given = *address;
    if (given.family == LINUX_AF_UNSPEC)
        given.family = LINUX_AF_INET;
    int err = parse_destination(socket, &given, out);
    return err == 0 && out->port == 0 ? -EINVAL : err;
}

static int start_datagram(struct udp_socket *udp, struct socket_call *call)
{
    struct socket *socket = &udp->inet.socket;
    struct endpoint *source = &udp->pending_source, *destination = &udp->pending_destination;
    int err = find_destination(socket, call->address, destination);
    if (err < 0 || (err = inet_route(&udp->inet, destination, source->addr)) < 0)
        return err;
    source->port = udp->inet.local.port;
    if (guest_io_left(call->data) > payload_max(destination))
        return -EMSGSIZE;
    if (socket->error)
        return socket_take_error(socket);
    if (socket->write_shut)
        return -EPIPE;

    AUTO(message) struct message *message = NULL;
    err = message_copy_in(call->data, &message);
    if (err < 0)
        return err;
    memcpy(message->ip.destination, destination->addr, sizeof(destination->addr));
    err = udp_read_control(socket, call, message, source->addr);
    if (err == 0)
        udp->pending = TAKE(message);
    return err;
}

/* A failure drops what was put together so far. */
static int extend_datagram(struct udp_socket *udp, struct guest_io *data)
{
    AUTO(message) struct message *message = TAKE(udp->pending);
    size_t before = message->length, added = guest_io_left(data);
    if (before + added > payload_max(&udp->pending_destination))
        return -EMSGSIZE;
    struct message *longer = mem_realloc(message, sizeof(*message) + before + added);
    if (!longer)
        return -ENOBUFS;
    message = longer;
    message->length += added;
    int err = guest_io_copy_in(data, message->data + before, added);
    if (err == 0)
        udp->pending = TAKE(message);
    return err;
}

static int64_t udp_send(struct socket *socket, struct socket_call *call)
{
    struct udp_socket *udp = udp_of(socket);
    size_t length = guest_io_left(call->data);
    if (length > UINT16_MAX)
        return -EMSGSIZE;
    if (call->flags & LINUX_MSG_OOB)
        return -EOPNOTSUPP;
    int err = autobind(call->task, &udp->inet);
    if (err == 0)
        err = udp->pending ? extend_datagram(udp, call->data) : start_datagram(udp, call);
    if (err < 0)
        return err;
    if (!(call->flags & LINUX_MSG_MORE) && !socket_option(socket, OPTION_UDP_CORK))
        err = transmit(call->task, udp);
    return err < 0 ? err : (int64_t)length;
}

static int64_t udp_receive(struct socket *socket, struct socket_call *call)
{
    if (!(call->flags & LINUX_MSG_ERRQUEUE))
        return message_receive(socket, call, udp_annotate);
    struct udp_socket *udp = udp_of(socket);
    AUTO(message) struct message *message = list_first(&udp->refusals, struct message, link);
    if (!message)
        return -EAGAIN;
    list_remove(&message->link);
    udp->refusal_count--;
    const struct message *next = list_first(&udp->refusals, struct message, link);
    socket->error = next ? next->ip.error : 0;
    call->result_flags |= LINUX_MSG_ERRQUEUE;
    udp_annotate_refusal(socket, call, message);
    return message_copy_out(call, message, 0);
}

static uint32_t udp_poll(struct socket *socket)
{
    return socket_poll_state(socket) | LINUX_POLL_WRITABLE | LINUX_POLLWRBAND |
           (socket->message_count ? LINUX_POLL_READABLE : 0) |
           (udp_of(socket)->refusal_count ? LINUX_POLLERR : 0);
}

/* It takes effect even where it fails, which programs use to wake a reader. */
static int udp_shutdown(struct socket *socket, bool reading, bool writing)
{
    socket->read_shut |= reading;
    socket->write_shut |= writing;
    socket_announce(socket);
    return socket->state == SOCKET_CONNECTED ? 0 : -ENOTCONN;
}

static bool is_own_level(const struct socket *socket, int level)
{
    return level == LINUX_IPPROTO_UDP || level == socket->protocol;
}

static int udp_set_option(struct socket *socket, const struct option_call *call)
{
    if (!is_own_level(socket, call->level))
        return inet_set_option(socket, call);
    int err = option_set_integer(socket, call);
    if (call->name == LINUX_UDP_CORK && udp_of(socket)->pending &&
        !socket_option(socket, OPTION_UDP_CORK))
        IGNORE(transmit(call->task, udp_of(socket)));
    return err;
}

static int udp_get_option(struct socket *socket, const struct option_call *call, struct buffer *out)
{
    return is_own_level(socket, call->level) ? option_get_integer(socket, call, out)
                                             : inet_get_option(socket, call, out);
}

static void udp_release(struct socket *socket)
{
    struct udp_socket *udp = udp_of(socket);
    port_release(&udp->inet);
    host_datagrams_close(&udp->outside);
    if (udp->pending)
        message_free(udp->pending);
    list_for_each_safe (message, &udp->refusals, struct message, link)
        message_free(message);
}

static const struct socket_ops udp_ops = {
    .bind = inet_bind,
    .connect = udp_connect,
    .shutdown = udp_shutdown,
    .local_name = inet_local_name,
    .remote_name = inet_remote_name,
    .has_remote = inet_has_remote,
    .send = udp_send,
    .receive = udp_receive,
    .poll = udp_poll,
    .set_option = udp_set_option,
    .get_option = udp_get_option,
    .release = udp_release,
};

struct socket *udp_new(int family, int protocol)
{
    struct udp_socket *udp = inet_new(sizeof(*udp), &udp_ops, family, LINUX_SOCK_DGRAM, protocol);
    if (!udp)
        return NULL;
    list_init(&udp->refusals);
    host_datagrams_init(&udp->outside, arrived);
    return &udp->inet.socket;
}
