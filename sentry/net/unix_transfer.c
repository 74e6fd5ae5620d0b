/* Sending and receiving on Unix sockets. */
#include <string.h>

#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/net/message.h"
#include "sentry/net/stream.h"
#include "sentry/net/unix.h"

/* What Linux keeps back of the send buffer, which bounds a datagram. */
#define DATAGRAM_RESERVE_BYTES 32

/* Datagrams that a socket holds from senders other than its own peer. */
static int64_t queue_limit = 512;
SYSCTL(max_dgram_qlen, .path = "net/unix/max_dgram_qlen", .values = &queue_limit, .count = 1,
       .max = INT32_MAX);

static int claim_credentials(struct socket_call *call, const struct control_message *message)
{
    const struct cred *cred = call->task->cred;
    struct linux_ucred claim;
    if (message->length != sizeof(claim))
        return -EINVAL;
    memcpy(&claim, message->data, sizeof(claim));
    if (claim.uid == UINT32_MAX || claim.gid == UINT32_MAX)
        return -EINVAL;
    bool own_uid = claim.uid == cred->uid || claim.uid == cred->euid || claim.uid == cred->suid;
    bool own_gid = claim.gid == cred->gid || claim.gid == cred->egid || claim.gid == cred->sgid;
    if ((claim.pid != call->task->process->pid && !cred_capable(cred, LINUX_CAP_SYS_ADMIN)) ||
        (!own_uid && !cred_capable(cred, LINUX_CAP_SETUID)) ||
        (!own_gid && !cred_capable(cred, LINUX_CAP_SETGID)))
        return -EPERM;
    if (!task_find(claim.pid))
        return -ESRCH;
    call->sender = claim;
    call->names_sender = true;
    return 0;
}

static int read_control(struct socket_call *call)
{
    struct control_message message;
    int status;
    while ((status = control_next(call, &message)) > 0) {
        if (message.level != LINUX_SOL_SOCKET)
            continue;
        int err = -EINVAL;
        if (message.type == LINUX_SCM_RIGHTS)
            err = rights_add(call, &message);
        else if (message.type == LINUX_SCM_CREDENTIALS)
            err = claim_credentials(call, &message);
        if (err < 0)
            return err;
    }
    return status;
}

/* The sender is recorded if either end asks, or if the receiver may yet ask once it is accepted. */
static void name_sender(const struct socket *socket, const struct socket *receiver,
                        struct socket_call *call)
{
    if (call->names_sender || !(socket_option(socket, OPTION_PASSCRED) ||
                                socket_option(receiver, OPTION_PASSCRED) || !receiver->file.inode))
        return;
    const struct task *task = call->task;
    call->sender = (struct linux_ucred){task->process->pid, task->cred->uid, task->cred->gid};
    call->names_sender = true;
}

static int check_stream(struct socket *socket)
{
    if (socket->state != SOCKET_CONNECTED)
        return -ENOTCONN;
    return socket->write_shut || !(socket->peer || socket->host) ? -EPIPE : 0;
}

static int64_t send_stream(struct socket *socket, struct socket_call *call)
{
    if (call->address && call->address->length)
        return socket->state == SOCKET_CONNECTED ? -EISCONN : -EOPNOTSUPP;
    if ((call->flags & LINUX_MSG_OOB) && guest_io_left(call->data) == 0)
        return -EOPNOTSUPP;
    if (socket->peer)
        name_sender(socket, socket->peer, call);
    return stream_send(socket, call, false, check_stream);
}

static bool has_room(const struct socket *sender, const struct socket *receiver)
{
    return receiver->message_bytes < (size_t)socket_option(sender, OPTION_SNDBUF) &&
           (receiver->peer == sender || receiver->message_count <= (size_t)queue_limit);
}

static int find_receiver(struct socket *socket, const struct socket_call *call, struct socket **out)
{
    if (socket->type == LINUX_SOCK_DGRAM && call->address && call->address->length) {
        int err = unix_find(call->task, call->address, socket->type, out);
        if (err < 0)
            return err;
    } else if (socket->state == SOCKET_CONNECTED) {
        *out = socket->peer;
    } else {
        return -ENOTCONN;
    }
    if (socket->error)
        return socket_take_error(socket);
    if (socket->write_shut)
        return -EPIPE;
    if (!*out) {
        unix_change_peer(socket, NULL);
        return -ECONNREFUSED;
    }
    if ((*out)->peer && (*out)->peer != socket)
        return -EPERM;
    return (*out)->read_shut ? -EPIPE : 0;
}

static int64_t send_datagram(struct socket *socket, struct socket_call *call)
{
    size_t length = guest_io_left(call->data);
    if (call->flags & LINUX_MSG_OOB)
        return -EOPNOTSUPP;
    if (length + DATAGRAM_RESERVE_BYTES > (size_t)socket_option(socket, OPTION_SNDBUF))
        return -EMSGSIZE;
    int err = socket_option(socket, OPTION_PASSCRED) ? unix_autobind(socket) : 0;
    struct socket *receiver = NULL;
    while (err == 0 && (err = find_receiver(socket, call, &receiver)) == 0 &&
           !has_room(socket, receiver)) {
        receiver->starved = true;
        /* A follower is woken on its own queue, which its own shutdown reaches too. */
        struct waitq *queue = receiver == socket->peer ? &socket->queue : &unix_of(receiver)->room;
        err = socket_wait(socket, call, queue, LINUX_POLLOUT);
    }
    AUTO(message) struct message *message = NULL;
    if (err < 0 || (err = message_copy_in(call->data, &message)) < 0)
        return err;

    name_sender(socket, receiver, call);
    message->sender = call->sender;
    message->rights = TAKE(call->rights);
    if (unix_is_bound(socket))
        message->from = unix_of(socket)->name;
    message_deliver(receiver, TAKE(message));
    return (int64_t)length;
}

int64_t unix_send(struct socket *socket, struct socket_call *call)
{
    int err = read_control(call);
    if (err < 0)
        return err;
    return socket->type == LINUX_SOCK_STREAM ? send_stream(socket, call)
                                             : send_datagram(socket, call);
}

static int64_t receive_stream(struct socket *socket, struct socket_call *call)
{
    if (socket->state != SOCKET_CONNECTED)
        return -EINVAL;
    int64_t count = stream_receive(socket, call);
    if (count > 0 && call->address) {
        socket->ops->remote_name(socket, call->address);
        if (call->address->length == sizeof(call->address->family))
            call->address->length = 0;
    }
    return count;
}

int64_t unix_receive(struct socket *socket, struct socket_call *call)
{
    if (socket->type == LINUX_SOCK_STREAM)
        return receive_stream(socket, call);
    if (socket->type == LINUX_SOCK_SEQPACKET && socket->state != SOCKET_CONNECTED)
        return -ENOTCONN;
    if (call->flags & LINUX_MSG_OOB)
        return -EOPNOTSUPP;
    int64_t count = message_receive(socket, call, NULL);
    if (socket->starved) {
        socket->starved = false;
        waitq_wake_all(&unix_of(socket)->room, LINUX_POLLOUT);
        list_for_each (follower, &unix_of(socket)->followers, struct unix_socket, follower_link) {
            if (has_room(&follower->socket, socket))
                waitq_wake_all(&follower->socket.queue, LINUX_POLL_WRITABLE);
            else
                socket->starved = true;
        }
    }
    return count;
}

uint32_t unix_poll(struct socket *socket)
{
    uint32_t events = socket_poll_state(socket);
    if (socket->state == SOCKET_LISTENING)
        return events | (socket->backlog_length ? LINUX_POLL_READABLE : 0);
    if (socket->state == SOCKET_IDLE && socket->type != LINUX_SOCK_DGRAM)
        events |= LINUX_POLLHUP;
    if (socket->type == LINUX_SOCK_STREAM)
        events |= stream_poll(socket);
    else if (!socket->peer || has_room(socket, socket->peer))
        events |= LINUX_POLL_WRITABLE;
    else
        socket->peer->starved = true;
    if (socket->type != LINUX_SOCK_STREAM && socket->message_count)
        events |= LINUX_POLL_READABLE;
    return events & LINUX_POLLOUT ? events | LINUX_POLLWRBAND : events;
}
