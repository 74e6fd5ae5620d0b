/* The life of a socket, and its file. */
#include "sentry/net/socket.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/net/host_stream.h"
#include "sentry/net/inet.h"
#include "sentry/net/interface.h"
#include "sentry/net/message.h"
#include "sentry/net/net.h"
#include "sentry/net/netlink.h"
#include "sentry/net/stream.h"
#include "sentry/net/unix.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/poll.h"

static int64_t backlog_limit = 4096;
SYSCTL(somaxconn, .path = "net/core/somaxconn", .values = &backlog_limit, .count = 1,
       .max = INT32_MAX);

struct list sockets_all = LIST_INITIALIZER(sockets_all);

void *socket_new(size_t size, const struct socket_ops *ops, int family, int type, int protocol)
{
    static uint64_t last_cookie;
    struct socket *socket = mem_zalloc(size);
    if (!socket)
        return NULL;
    socket->ops = ops;
    socket->family = family;
    socket->type = type;
    socket->protocol = protocol;
    socket->cookie = ++last_cookie;
    list_append(&sockets_all, &socket->link);
    waitq_init(&socket->queue);
    options_init(socket);
    list_init(&socket->messages);
    list_init(&socket->backlog);
    list_init(&socket->backlog_link);
    list_init(&socket->flight_link);
    return socket;
}

void socket_destroy(struct socket *socket)
{
    list_remove(&socket->link);
    socket->ops->release(socket);
    ring_clear(&socket->ring);
    messages_purge(socket);
    if (socket->peer_cred)
        cred_put(socket->peer_cred);
    bool may_leave_garbage = socket->family == LINUX_AF_UNIX;
    mem_free(socket);
    if (may_leave_garbage)
        rights_collect();
}

int socket_wait(const struct socket *socket, struct socket_call *call, struct waitq *queue,
                uint32_t event)
{
    if (call->flags & LINUX_MSG_DONTWAIT)
        return -EAGAIN;
    if (call->deadline_ns == 0) {
        int64_t timeout_ns = event == LINUX_POLLIN ? socket->options.receive_timeout_ns
                                                   : socket->options.send_timeout_ns;
        call->deadline_ns = timeout_ns == DEADLINE_NEVER ? timeout_ns : deadline_after(timeout_ns);
    }
    bool is_outside = socket->host;
    if (is_outside)
        edges_sleep_begin();
    int err = waitq_wait_until(queue, call->task, event, call->deadline_ns);
    if (is_outside)
        edges_sleep_end();
    if (err == -ERESTARTSYS && call->deadline_ns != DEADLINE_NEVER)
        return -EINTR;
    return err == -ETIMEDOUT ? -EAGAIN : err;
}

int socket_take_error(struct socket *socket)
{
    int error = socket->error;
    socket->error = 0;
    return error;
}

void socket_announce(struct socket *socket)
{
    waitq_wake_all(&socket->queue,
                   LINUX_POLL_READABLE | LINUX_POLL_WRITABLE | LINUX_POLLRDHUP | LINUX_POLLHUP);
}

uint32_t socket_poll_state(const struct socket *socket)
{
    return (socket->error ? LINUX_POLLERR : 0) |
           (socket->read_shut ? LINUX_POLL_READABLE | LINUX_POLLRDHUP : 0) |
           (socket->read_shut && socket->write_shut ? LINUX_POLLHUP : 0);
}

int64_t socket_send(struct socket *socket, struct socket_call *call)
{
    int64_t count = socket->ops->send(socket, call);
    if (call->rights)
        rights_free(TAKE(call->rights));
    if (count == -EPIPE && socket->type == LINUX_SOCK_STREAM && !(call->flags & LINUX_MSG_NOSIGNAL))
        signal_raise(call->task, LINUX_SIGPIPE);
    return count;
}

uint64_t socket_inode_number(const struct socket *socket)
{
    return socket->file.inode ? socket->file.inode->attr.ino : 0;
}

int socket_tcp_state(const struct socket *socket)
{
    static const int states[] = {
        [SOCKET_IDLE] = LINUX_TCP_CLOSE,
        [SOCKET_CONNECTING] = LINUX_TCP_SYN_SENT,
        [SOCKET_CONNECTED] = LINUX_TCP_ESTABLISHED,
        [SOCKET_LISTENING] = LINUX_TCP_LISTEN,
    };
    if (socket->state == SOCKET_CONNECTED && socket->protocol == LINUX_IPPROTO_TCP) {
        if (socket->has_ended)
            return LINUX_TCP_CLOSE_WAIT;
        if (socket->write_shut)
            return LINUX_TCP_FIN_WAIT2;
    }
    return states[socket->state];
}

/* What a TCP peer's own buffer could not take, or all that a Unix peer has not read. */
static size_t unsent_bytes(const struct socket *socket)
{
    const struct socket *peer = socket->peer;
    if (!peer)
        return 0;
    if (socket->family == LINUX_AF_UNIX)
        return peer->ring.length + peer->message_bytes;
    size_t window = socket_option(peer, OPTION_RCVBUF);
    return MAX(peer->ring.length > window ? peer->ring.length - window : 0, peer->held);
}

void socket_queue_lengths(const struct socket *socket, uint32_t lengths[2])
{
    bool listens = socket->state == SOCKET_LISTENING;
    size_t received = socket->type == LINUX_SOCK_STREAM ? socket->ring.length - socket->held
                                                        : socket->message_bytes;
    lengths[0] = listens ? socket->backlog_length : received;
    lengths[1] = listens ? socket->backlog_max : unsent_bytes(socket);
}

static struct socket_call call_for(struct task *task, const struct file_io *io)
{
    return (struct socket_call){
        .task = task, .data = io->data, .flags = io->nonblock ? LINUX_MSG_DONTWAIT : 0};
}

static int64_t socket_file_read(struct task *task, struct file *file, struct file_io *io)
{
    struct socket *socket = container_of(file, struct socket, file);
    struct socket_call call = call_for(task, io);
    return guest_io_left(io->data) ? socket->ops->receive(socket, &call) : 0;
}

static int64_t socket_file_write(struct task *task, struct file *file, struct file_io *io)
{
    struct socket_call call = call_for(task, io);
    return socket_send(container_of(file, struct socket, file), &call);
}

static uint32_t socket_file_poll(struct file *file, struct poll_table *table)
{
    struct socket *socket = container_of(file, struct socket, file);
    poll_watch(table, &socket->queue);
    return socket->ops->poll(socket);
}

static size_t readable_bytes(const struct socket *socket)
{
    if (socket->type == LINUX_SOCK_STREAM)
        return stream_readable_bytes(socket);
    size_t total = 0;
    list_for_each (message, &socket->messages, struct message, link) {
        total += message->length;
        if (socket->type != LINUX_SOCK_SEQPACKET)
            break;
    }
    return total;
}

static int64_t socket_file_ioctl(struct task *task, struct file *file, uint32_t request,
                                 guest_addr argument)
{
    struct socket *socket = container_of(file, struct socket, file);
    int32_t value;
    switch (request) {
    case LINUX_FIONREAD:
    case LINUX_SIOCOUTQ:
    case LINUX_SIOCOUTQNSD:
        if (socket->state == SOCKET_LISTENING)
            return -EINVAL;
        if (socket->host && request == LINUX_FIONREAD)
            host_stream_read_ahead(socket, socket_option(socket, OPTION_RCVBUF));
        value =
            (int32_t)(request == LINUX_FIONREAD ? readable_bytes(socket) : unsent_bytes(socket));
        break;
    case LINUX_SIOCATMARK:
        if (socket->type != LINUX_SOCK_STREAM)
            return -ENOTTY;
        value = stream_is_at_mark(socket);
        break;
    case LINUX_FIOSETOWN:
    case LINUX_SIOCSPGRP:
        if (guest_read(task, &value, argument, sizeof(value)) < 0)
            return -EFAULT;
        return async_fcntl(task, file, LINUX_F_SETOWN, value);
    case LINUX_FIOGETOWN:
    case LINUX_SIOCGPGRP:
        value = file->owner ? (int32_t)async_fcntl(task, file, LINUX_F_GETOWN, 0) : 0;
        break;
    default:
        return interface_ioctl(task, request, argument);
    }
    return guest_write(task, argument, &value, sizeof(value));
}

static void socket_file_release(struct file *file)
{
    socket_destroy(container_of(file, struct socket, file));
}

static const struct file_ops socket_file_ops = {
    .read = socket_file_read,
    .write = socket_file_write,
    .poll = socket_file_poll,
    .ioctl = socket_file_ioctl,
    .release = socket_file_release,
};

bool file_is_socket(const struct file *file)
{
    return file->ops == &socket_file_ops;
}

struct socket *socket_of(struct file *file)
{
    return file_is_socket(file) ? container_of(file, struct socket, file) : NULL;
}

/* Gives the socket its file, or destroys it. */
static int attach_file(struct task *task, struct socket *socket, uint32_t flags, struct file **out)
{
    AUTO(inode) struct inode *inode = inode_new_pseudo(task, LINUX_S_IFSOCK | 0777);
    if (!inode) {
        socket_destroy(socket);
        return -ENOMEM;
    }
    socket->uid = task->cred->fsuid;
    file_init(&socket->file, &socket_file_ops, inode, LINUX_O_RDWR | flags);
    AUTO(file) struct file *file = &socket->file;
    char name[32];
    (void)snprintf(name, sizeof(name), "socket:[%" PRIu64 "]", inode->attr.ino);
    int err = file_set_pseudo_path(file, name);
    if (err == 0)
        *out = TAKE(file);
    return err;
}

int socket_open(struct task *task, int family, int type, int protocol, uint32_t flags,
                struct file **out)
{
    if (family < 0 || family >= LINUX_AF_MAX)
        return -EAFNOSUPPORT;
    if (type >= LINUX_SOCK_MAX)
        return -EINVAL;
    struct socket *socket = NULL;
    int err = -EAFNOSUPPORT;
    if (family == LINUX_AF_UNIX)
        err = unix_create(type, protocol, &socket);
    else if (family == LINUX_AF_INET || family == LINUX_AF_INET6)
        err = inet_create(task, family, type, protocol, &socket);
    else if (family == LINUX_AF_NETLINK)
        err = netlink_create(type, protocol, &socket);
    if (err < 0)
        return err;
    return socket ? attach_file(task, socket, flags, out) : -ENOMEM;
}

void backlog_push(struct socket *listener, struct socket *connection)
{
    list_append(&listener->backlog, &connection->backlog_link);
    listener->backlog_length++;
    waitq_wake_all(&listener->queue, LINUX_POLL_READABLE);
}

struct socket *backlog_pop(struct socket *listener)
{
    struct socket *connection = list_first(&listener->backlog, struct socket, backlog_link);
    if (connection) {
        list_remove(&connection->backlog_link);
        listener->backlog_length--;
    }
    return connection;
}

int socket_listen(struct task *task, struct socket *socket, uint32_t backlog)
{
    int err = socket->ops->listen ? socket->ops->listen(task, socket) : -EOPNOTSUPP;
    if (err < 0)
        return err;
    socket->state = SOCKET_LISTENING;
    socket->backlog_max = MIN(backlog, backlog_limit);
    socket->ops->admit(socket);
    return 0;
}

int socket_accept(struct socket *listener, struct socket_call *call, uint32_t flags,
                  struct file **out)
{
    if (!listener->ops->listen)
        return -EOPNOTSUPP;
    for (;;) {
        /* A connection stays queued for as long as there is no descriptor for it. */
        if (!fd_available(call->task))
            return -EMFILE;
        if (listener->backlog_length)
            break;
        if (listener->state != SOCKET_LISTENING ||
            (listener->read_shut && !(call->flags & LINUX_MSG_DONTWAIT)))
            return -EINVAL;
        int err = socket_wait(listener, call, &listener->queue, LINUX_POLLIN);
        if (err < 0)
            return err;
    }
    struct socket *connection = backlog_pop(listener);
    listener->ops->admit(listener);
    connection->ops->remote_name(connection, call->address);
    return attach_file(call->task, connection, flags, out);
}
