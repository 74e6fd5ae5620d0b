/* Netlink sockets and the framing of their messages. A request is answered in full as it is sent.
 */
#include "sentry/net/netlink.h"

#include <string.h>

#include "sentry/kernel/task.h"
#include "sentry/net/message.h"
#include "sentry/net/net.h"

#define ALIGNED(length) ALIGN_UP((size_t)(length), 4)
/* An answer is cut into datagrams of about this size, so that each fits a buffer of one page. */
#define DATAGRAM_TARGET_BYTES 3072
#define GROUPS_MAX 64

struct netlink_socket {
    struct socket socket;
    uint32_t port; /* 0 while it is unbound */
    uint64_t groups;
    struct list link; /* in `bound` */
};

static struct list bound = LIST_INITIALIZER(bound);

static struct netlink_socket *netlink_of(const struct socket *socket)
{
    return container_of(socket, struct netlink_socket, socket);
}

static int take_port(struct netlink_socket *self, uint32_t port)
{
    list_for_each (other, &bound, struct netlink_socket, link) {
        if (other->port == port && other->socket.protocol == self->socket.protocol)
            return -EADDRINUSE;
    }
    self->port = port;
    list_append(&bound, &self->link);
    return 0;
}

/* A process's first socket gets its id, and later ones numbers that are no process's. */
static void autobind(const struct task *task, struct netlink_socket *self)
{
    static uint32_t spare;
    for (uint32_t port = task->process->pid; !self->port && take_port(self, port) < 0;)
        port = --spare | 1U << 31;
}

static bool is_valid(const struct socket_address *address)
{
    return address->length >= sizeof(address->nl) && address->family == LINUX_AF_NETLINK;
}

static int netlink_bind(struct task *task, struct socket *socket,
                        const struct socket_address *address)
{
    struct netlink_socket *self = netlink_of(socket);
    if (!is_valid(address) || (self->port && address->nl.port != self->port))
        return -EINVAL;
    if (!self->port && address->nl.port && take_port(self, address->nl.port) < 0)
        return -EADDRINUSE;
    autobind(task, self);
    self->groups = (self->groups & ~(uint64_t)UINT32_MAX) | address->nl.groups;
    return 0;
}

static int check_destination(const struct socket_address *address)
{
    if (!is_valid(address))
        return -EINVAL;
    return address->nl.port || address->nl.groups ? -EPERM : 0;
}

static int netlink_connect(struct socket *socket, struct socket_call *call)
{
    if (call->address->length && call->address->family == LINUX_AF_UNSPEC)
        return 0;
    autobind(call->task, netlink_of(socket));
    return check_destination(call->address);
}

static void netlink_remote_name(UNUSED const struct socket *socket, struct socket_address *out)
{
    out->length = sizeof(out->nl);
    out->family = LINUX_AF_NETLINK;
}

static void netlink_local_name(const struct socket *socket, struct socket_address *out)
{
    netlink_remote_name(socket, out);
    out->nl.port = netlink_of(socket)->port;
    out->nl.groups = (uint32_t)netlink_of(socket)->groups;
}

static bool netlink_has_remote(UNUSED const struct socket *socket)
{
    return true;
}

void netlink_read_header(const struct netlink_exchange *exchange, void *header, size_t size)
{
    memset(header, 0, size);
    memcpy(header, exchange->payload, MIN(size, exchange->payload_length));
}

const void *netlink_find_attribute(const struct netlink_exchange *exchange, size_t header_size,
                                   uint16_t type, size_t *length)
{
    struct linux_nlattr attribute;
    for (size_t at = ALIGNED(header_size); at + sizeof(attribute) <= exchange->payload_length;
         at += ALIGNED(attribute.length)) {
        memcpy(&attribute, exchange->payload + at, sizeof(attribute));
        if (attribute.length < sizeof(attribute) ||
            at + attribute.length > exchange->payload_length)
            break;
        if (attribute.type == type) {
            *length = attribute.length - sizeof(attribute);
            return exchange->payload + at + sizeof(attribute);
        }
    }
    return NULL;
}

/* NULL `bytes` stand for a datagram that is lost. */
static void deliver(struct socket *socket, const void *bytes, size_t length)
{
    struct message *message = bytes ? message_new(length) : NULL;
    if (!message) {
        socket->error = -ENOBUFS;
        waitq_wake_all(&socket->queue, LINUX_POLLERR);
        return;
    }
    memcpy(message->data, bytes, length);
    netlink_remote_name(socket, &message->from);
    message_deliver(socket, message);
}

static bool is_full(const struct socket *socket)
{
    return socket->message_bytes > (size_t)socket_option(socket, OPTION_RCVBUF);
}

void netlink_deliver(struct file *file, const void *bytes, size_t length)
{
    struct socket *socket = socket_of(file);
    deliver(socket, is_full(socket) ? NULL : bytes, length);
}

bool file_is_netlink(const struct file *file)
{
    return file_is_socket(file) &&
           container_of(file, struct socket, file)->family == LINUX_AF_NETLINK;
}

/* Queues what has been built as one datagram. */
static void flush(struct netlink_exchange *exchange)
{
    struct buffer *out = &exchange->out;
    if (out->length || out->failed)
        deliver(exchange->socket, out->failed ? NULL : out->data, out->length);
    buffer_cleanup(out);
}

/* Adds to the current message, whose header follows its length. */
static void append(struct netlink_exchange *exchange, const void *bytes, size_t size)
{
    struct buffer *out = &exchange->out;
    buffer_append(out, bytes, size);
    buffer_append(out, "\0\0\0", ALIGNED(size) - size);
    uint32_t length = out->length - exchange->message_start;
    if (!out->failed)
        memcpy(out->data + exchange->message_start, &length, sizeof(length));
}

static void begin_with_flags(struct netlink_exchange *exchange, uint16_t type, uint16_t flags)
{
    if (exchange->out.length >= DATAGRAM_TARGET_BYTES)
        flush(exchange);
    struct linux_nlmsghdr header = {.type = type,
                                    .flags = flags,
                                    .sequence = exchange->request.sequence,
                                    .port = netlink_of(exchange->socket)->port};
    exchange->message_start = exchange->out.length;
    append(exchange, &header, sizeof(header));
}

void netlink_begin(struct netlink_exchange *exchange, uint16_t type, const void *header,
                   size_t size)
{
    begin_with_flags(exchange, type, exchange->is_dump ? LINUX_NLM_F_MULTI : 0);
    append(exchange, header, size);
}

void netlink_put(struct netlink_exchange *exchange, uint16_t type, const void *value, size_t size)
{
    struct linux_nlattr attribute = {sizeof(attribute) + size, type};
    append(exchange, &attribute, sizeof(attribute));
    append(exchange, value, size);
}

void netlink_put_u32(struct netlink_exchange *exchange, uint16_t type, uint32_t value)
{
    netlink_put(exchange, type, &value, sizeof(value));
}

static void acknowledge(struct netlink_exchange *exchange, int32_t error)
{
    bool capped = error == 0 || socket_option(exchange->socket, OPTION_NETLINK_CAP_ACK);
    begin_with_flags(exchange, LINUX_NLMSG_ERROR, capped ? LINUX_NLM_F_CAPPED : 0);
    append(exchange, &error, sizeof(error));
    append(exchange, &exchange->request, sizeof(exchange->request));
    if (!capped)
        append(exchange, exchange->payload, exchange->payload_length);
}

static void answer(struct netlink_exchange *exchange)
{
    const struct linux_nlmsghdr *request = &exchange->request;
    int32_t err = 0;
    if ((request->flags & LINUX_NLM_F_REQUEST) && request->type >= LINUX_NLMSG_MIN_TYPE) {
        exchange->is_dump = request->flags & LINUX_NLM_F_DUMP;
        if (exchange->socket->protocol == LINUX_NETLINK_ROUTE)
            err = netlink_answer_route(exchange);
        else if (exchange->socket->protocol == LINUX_NETLINK_SOCK_DIAG)
            err = netlink_answer_diag(exchange);
        else
            err = -EPERM;
    }
    flush(exchange);
    if (err == 0 && exchange->is_dump)
        netlink_begin(exchange, LINUX_NLMSG_DONE, &err, sizeof(err));
    else if (err < 0 || (request->flags & LINUX_NLM_F_ACK))
        acknowledge(exchange, err);
    flush(exchange);
}

static int64_t netlink_send(struct socket *socket, struct socket_call *call)
{
    if (call->flags & LINUX_MSG_OOB)
        return -EOPNOTSUPP;
    if (guest_io_left(call->data) == 0)
        return -ENODATA;
    if (guest_io_left(call->data) > (size_t)socket_option(socket, OPTION_SNDBUF))
        return -EMSGSIZE;
    AUTO(message) struct message *sent = NULL;
    int err = call->address && call->address->length ? check_destination(call->address) : 0;
    if (err < 0 || (err = message_copy_in(call->data, &sent)) < 0)
        return err;
    autobind(call->task, netlink_of(socket));

    struct linux_nlmsghdr header;
    for (size_t at = 0; at + sizeof(header) <= sent->length; at += ALIGNED(header.length)) {
        memcpy(&header, sent->data + at, sizeof(header));
        if (header.length < sizeof(header) || header.length > sent->length - at)
            break;
        if (is_full(socket)) {
            socket->error = -ENOBUFS;
            break;
        }
        answer(&(struct netlink_exchange){.task = call->task,
                                          .socket = socket,
                                          .request = header,
                                          .payload = sent->data + at + sizeof(header),
                                          .payload_length = header.length - sizeof(header)});
    }
    return (int64_t)sent->length;
}

static void annotate(struct socket *socket, struct socket_call *call, const struct message *message)
{
    if (socket_option(socket, OPTION_NETLINK_PKTINFO))
        control_put_int(call, LINUX_SOL_NETLINK, LINUX_NETLINK_PKTINFO, 0); /* no group */
    if (socket_option(socket, OPTION_PASSCRED))
        control_put(call, LINUX_SOL_SOCKET, LINUX_SCM_CREDENTIALS, &message->sender,
                    sizeof(message->sender));
}

static int64_t netlink_receive(struct socket *socket, struct socket_call *call)
{
    return call->flags & LINUX_MSG_OOB ? -EOPNOTSUPP : message_receive(socket, call, annotate);
}

static uint32_t netlink_poll(struct socket *socket)
{
    return socket_poll_state(socket) | LINUX_POLL_WRITABLE | LINUX_POLLWRBAND |
           (socket->message_count ? LINUX_POLL_READABLE : 0);
}

static int netlink_set_option(struct socket *socket, const struct option_call *call)
{
    if (call->level != LINUX_SOL_NETLINK)
        return -ENOPROTOOPT;
    bool joins = call->name == LINUX_NETLINK_ADD_MEMBERSHIP;
    if (!joins && call->name != LINUX_NETLINK_DROP_MEMBERSHIP)
        return option_set_integer(socket, call);
    uint32_t group;
    int err = option_read(call, &group, sizeof(group));
    if (err < 0)
        return err;
    if (group == 0 || group > GROUPS_MAX)
        return -EINVAL;
    netlink_of(socket)->groups &= ~(UINT64_C(1) << (group - 1));
    netlink_of(socket)->groups |= (uint64_t)joins << (group - 1);
    return 0;
}

static int netlink_get_option(struct socket *socket, const struct option_call *call,
                              struct buffer *out)
{
    if (call->level != LINUX_SOL_NETLINK)
        return -ENOPROTOOPT;
    if (call->name != LINUX_NETLINK_LIST_MEMBERSHIPS)
        return option_get_integer(socket, call, out);
    buffer_append(out, &netlink_of(socket)->groups, sizeof(uint64_t));
    return 0;
}

static void netlink_release(struct socket *socket)
{
    list_remove(&netlink_of(socket)->link);
}

static const struct socket_ops netlink_ops = {
    .bind = netlink_bind,
    .connect = netlink_connect,
    .local_name = netlink_local_name,
    .remote_name = netlink_remote_name,
    .has_remote = netlink_has_remote,
    .send = netlink_send,
    .receive = netlink_receive,
    .poll = netlink_poll,
    .set_option = netlink_set_option,
    .get_option = netlink_get_option,
    .release = netlink_release,
};

int netlink_create(int type, int protocol, struct socket **out)
{
    if (type != LINUX_SOCK_RAW && type != LINUX_SOCK_DGRAM)
        return -ESOCKTNOSUPPORT;
    if (protocol != LINUX_NETLINK_ROUTE && protocol != LINUX_NETLINK_SOCK_DIAG &&
        protocol != LINUX_NETLINK_KOBJECT_UEVENT)
        return -EPROTONOSUPPORT;
    struct netlink_socket *self =
        socket_new(sizeof(*self), &netlink_ops, LINUX_AF_NETLINK, type, protocol);
    if (self) {
        list_init(&self->link);
        *out = &self->socket;
    }
    return 0;
}
