/* Making, connecting and closing Unix sockets. A socket stays connected after its peer has gone. */
#include "sentry/net/unix.h"

#include <string.h>

#include "sentry/kernel/task.h"
#include "sentry/net/host_stream.h"
#include "sentry/net/message.h"
#include "sentry/net/net.h"

static void set_peer(struct socket *socket, struct socket *peer)
{
    list_remove(&unix_of(socket)->follower_link);
    socket->peer = peer;
    if (peer) {
        socket->state = SOCKET_CONNECTED;
        list_append(&unix_of(peer)->followers, &unix_of(socket)->follower_link);
    }
}

static void set_peer_credentials(struct socket *socket, struct cred *cred, int32_t pid)
{
    if (socket->peer_cred)
        cred_put(socket->peer_cred);
    socket->peer_cred = cred_get(cred);
    socket->peer_pid = pid;
}

static void unix_pair(struct task *task, struct socket *first, struct socket *second)
{
    set_peer(first, second);
    set_peer(second, first);
    set_peer_credentials(first, task->cred, task->process->pid);
    set_peer_credentials(second, task->cred, task->process->pid);
}

static int autobind_for_credentials(struct socket *socket)
{
    return socket_option(socket, OPTION_PASSCRED) ? unix_autobind(socket) : 0;
}

/* Has everyone who waits to send or connect to it look again. */
static void wake_senders(struct socket *socket)
{
    waitq_wake_all(&unix_of(socket)->room, LINUX_POLLOUT);
    list_for_each (follower, &unix_of(socket)->followers, struct unix_socket, follower_link)
        waitq_wake_all(&follower->socket.queue, LINUX_POLL_WRITABLE);
}

void unix_change_peer(struct socket *socket, struct socket *peer)
{
    struct socket *old = socket->peer;
    bool drops =
        socket->state == SOCKET_CONNECTED && (!old || old != peer) && socket->message_count;
    socket->state = SOCKET_IDLE;
    set_peer(socket, peer);
    if (drops && old && old->peer == socket) {
        old->error = -ECONNRESET;
        socket_announce(old);
    }
    if (drops)
        messages_purge(socket);
    waitq_wake_all(&socket->queue, LINUX_POLL_WRITABLE);
    wake_senders(socket);
}

static int connect_datagram(struct socket *socket, struct socket_call *call)
{
    struct socket *peer = NULL;
    if (call->address->length < sizeof(uint16_t))
        return -EINVAL;
    if (call->address->family != LINUX_AF_UNSPEC) {
        int err = autobind_for_credentials(socket);
        if (err == 0)
            err = unix_find(call->task, call->address, socket->type, &peer);
        if (err < 0)
            return err;
        if (peer->peer && peer->peer != socket)
            return -EPERM;
    }
    unix_change_peer(socket, peer);
    return 0;
}

static void host_established(struct socket *socket, UNUSED const struct egress_message *answer)
{
    socket->state = SOCKET_CONNECTED;
    socket_announce(socket);
}

static void host_finished(struct socket *socket, int error)
{
    host_stream_close(socket, false);
    if (socket->state == SOCKET_CONNECTING)
        socket->state = SOCKET_IDLE;
    else
        socket->read_shut = socket->write_shut = true;
    socket->error = error == -EPIPE ? 0 : error;
    socket_announce(socket);
}

/* Even a nonblocking connect waits for egress, since a Unix socket has no EINPROGRESS. */
static int join_host(struct task *task, struct socket *socket, const struct unix_socket *grant)
{
    static const struct host_stream_owner owner = {host_established, host_finished};
    int err = host_stream_connect(
        socket, &owner,
        (struct egress_message){.type = EGRESS_CONNECT_UNIX, .index = grant->grant_index});
    if (err < 0)
        return err;
    socket->state = SOCKET_CONNECTING;
    unix_of(socket)->last_peer = grant->name;
    while (err == 0 && socket->state == SOCKET_CONNECTING)
        err = waitq_wait_killable(&socket->queue, task);
    return err < 0 || socket->state == SOCKET_CONNECTED ? err : socket_take_error(socket);
}

static int join_listener(struct task *task, struct socket *socket, struct socket *listener)
{
    if (socket->state != SOCKET_IDLE)
        return socket->state == SOCKET_CONNECTED ? -EISCONN : -EINVAL;
    if (unix_of(listener)->is_grant)
        return join_host(task, socket, unix_of(listener));
    struct socket *served = NULL;
    if (unix_create(socket->type, 0, &served) < 0 || !served)
        return -ENOMEM;
    unix_of(served)->name = unix_of(listener)->name;
    served->uid = listener->uid;
    served->options.values[OPTION_PASSCRED] = socket_option(listener, OPTION_PASSCRED);
    unix_pair(task, socket, served);
    set_peer_credentials(socket, listener->peer_cred, listener->peer_pid);
    backlog_push(listener, served);
    return 0;
}

int unix_grant(struct inode *inode, const char *path, uint32_t index)
{
    struct socket *socket = NULL;
    if (unix_create(LINUX_SOCK_STREAM, 0, &socket) < 0 || !socket)
        return -ENOMEM;
    struct unix_socket *self = unix_of(socket);
    size_t length = strnlen(path, sizeof(self->name.un.path) - 1);
    memcpy(self->name.un.path, path, length);
    self->name.length += length + 1;
    self->is_grant = true;
    self->grant_index = index;
    socket->state = SOCKET_LISTENING;
    inode_get(inode)->bound_socket = self; /* Both last as long as the sandbox. */
    return 0;
}

static int connect_stream(struct socket *socket, struct socket_call *call)
{
    int err = autobind_for_credentials(socket);
    while (err == 0) {
        struct socket *listener;
        err = unix_find(call->task, call->address, socket->type, &listener);
        if (err < 0)
            break;
        if (listener->state != SOCKET_LISTENING || listener->read_shut)
            return -ECONNREFUSED;
        if (!backlog_is_full(listener))
            return join_listener(call->task, socket, listener);
        err = socket_wait(socket, call, &unix_of(listener)->room, LINUX_POLLOUT);
    }
    return err;
}

static int unix_listen(struct task *task, struct socket *socket)
{
    if (!unix_is_bound(socket) || socket->state == SOCKET_CONNECTED || socket->host)
        return -EINVAL;
    set_peer_credentials(socket, task->cred, task->process->pid);
    return 0;
}

static void shut(struct socket *socket, bool reading, bool writing)
{
    socket->read_shut |= reading;
    socket->write_shut |= writing;
    socket_announce(socket);
    wake_senders(socket);
}

static int unix_shutdown(struct socket *socket, bool reading, bool writing)
{
    if (socket->host && writing && socket->state == SOCKET_CONNECTED)
        host_stream_end(socket);
    shut(socket, reading, writing);
    if (socket->peer && socket->type != LINUX_SOCK_DGRAM)
        shut(socket->peer, writing, reading);
    return 0;
}

static void unix_local_name(const struct socket *socket, struct socket_address *out)
{
    *out = unix_of(socket)->name;
}

static void unix_remote_name(const struct socket *socket, struct socket_address *out)
{
    *out = socket->peer ? unix_of(socket->peer)->name : unix_of(socket)->last_peer;
}

static bool unix_has_remote(const struct socket *socket)
{
    return socket->state == SOCKET_CONNECTED;
}

static void unix_release(struct socket *socket)
{
    struct unix_socket *self = unix_of(socket);
    host_stream_close(socket, false);
    set_peer(socket, NULL);
    list_for_each_safe (follower, &self->followers, struct unix_socket, follower_link) {
        struct socket *other = &follower->socket;
        follower->last_peer = self->name;
        set_peer(other, NULL);
        if (socket->type == LINUX_SOCK_DGRAM) {
            waitq_wake_all(&other->queue, LINUX_POLL_WRITABLE);
            continue;
        }
        if (socket->ring.length || socket->message_count || !socket->file.inode)
            other->error = -ECONNRESET;
        shut(other, true, true);
    }
    wake_senders(socket);
    unix_unbind(self);
    for (struct socket *connection; (connection = backlog_pop(socket));)
        socket_destroy(connection);
}

#define COMMON_OPS                                                                                 \
    .bind = unix_bind, .pair = unix_pair, .shutdown = unix_shutdown,                               \
    .local_name = unix_local_name, .remote_name = unix_remote_name, .has_remote = unix_has_remote, \
    .send = unix_send, .receive = unix_receive, .poll = unix_poll, .release = unix_release

static const struct socket_ops datagram_ops = {COMMON_OPS, .connect = connect_datagram};
static const struct socket_ops connection_ops = {COMMON_OPS, .connect = connect_stream,
                                                 .listen = unix_listen, .admit = wake_senders};

int unix_create(int type, int protocol, struct socket **out)
{
    if (protocol != 0 && protocol != LINUX_AF_UNIX)
        return -EPROTONOSUPPORT;
    if (type == LINUX_SOCK_RAW)
        type = LINUX_SOCK_DGRAM;
    if (type != LINUX_SOCK_STREAM && type != LINUX_SOCK_DGRAM && type != LINUX_SOCK_SEQPACKET)
        return -ESOCKTNOSUPPORT;
    struct unix_socket *self =
        socket_new(sizeof(*self), type == LINUX_SOCK_DGRAM ? &datagram_ops : &connection_ops,
                   LINUX_AF_UNIX, type, 0);
    if (self) {
        self->name.length = sizeof(self->name.family);
        self->name.family = LINUX_AF_UNIX;
        list_init(&self->followers);
        list_init(&self->follower_link);
        waitq_init(&self->room);
        *out = &self->socket;
    }
    return 0;
}
