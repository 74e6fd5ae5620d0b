/* The options of level SOL_SOCKET that are more than an integer to keep. */
#include <string.h>

#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/net/interface.h"
#include "sentry/net/socket.h"

static int64_t send_max = 4 * MIB, receive_max = 4 * MIB;
SYSCTL(send_max, .path = "net/core/wmem_max", .values = &send_max, .count = 1,
       .min = SOCKET_SNDBUF_MIN, .max = SOCKET_BUFFER_MAX);
SYSCTL(receive_max, .path = "net/core/rmem_max", .values = &receive_max, .count = 1,
       .min = SOCKET_RCVBUF_MIN, .max = SOCKET_BUFFER_MAX);

int option_read(const struct option_call *call, void *value, size_t size)
{
    return call->length < size ? -EINVAL : guest_read(call->task, value, call->value, size);
}

int option_read_text(const struct option_call *call, char *text, size_t capacity)
{
    memset(text, 0, capacity);
    return option_read(call, text, MIN(call->length, capacity - 1));
}

int option_answer(struct buffer *out, int32_t value)
{
    buffer_append(out, &value, sizeof(value));
    return 0;
}

/* Linux doubles the size, to allow for its bookkeeping. */
static int set_send_buffer(struct socket *socket, uint32_t size, int64_t limit)
{
    socket->options.values[OPTION_SNDBUF] = (int32_t)MAX(2 * MIN(size, limit), SOCKET_SNDBUF_MIN);
    socket->options.sndbuf_chosen = true;
    waitq_wake_all(&socket->queue, LINUX_POLL_WRITABLE);
    return 0;
}

static int set_receive_buffer(struct socket *socket, uint32_t size, int64_t limit)
{
    socket->options.values[OPTION_RCVBUF] = (int32_t)MAX(2 * MIN(size, limit), SOCKET_RCVBUF_MIN);
    socket->options.rcvbuf_chosen = true;
    return 0;
}

static int set_timeout(const struct option_call *call, int64_t *timeout_ns)
{
    struct linux_timeval time;
    int err = option_read(call, &time, sizeof(time));
    if (err < 0)
        return err;
    if (time.usec < 0 || time.usec >= NS_PER_SEC / NS_PER_US)
        return -EDOM;
    if (time.sec < 0)
        *timeout_ns = 0;
    else if (time.sec == 0 && time.usec == 0)
        *timeout_ns = DEADLINE_NEVER;
    else
        *timeout_ns = timespec_to_ns((struct linux_timespec){time.sec, time.usec * NS_PER_US});
    return 0;
}

static int get_timeout(int64_t timeout_ns, struct buffer *out)
{
    struct linux_timespec time = timespec_from_ns(timeout_ns == DEADLINE_NEVER ? 0 : timeout_ns);
    buffer_append(out, &(struct linux_timeval){time.sec, time.nsec / NS_PER_US},
                  sizeof(struct linux_timeval));
    return 0;
}

static int set_linger(struct socket *socket, const struct option_call *call)
{
    struct linux_linger linger;
    int err = option_read(call, &linger, sizeof(linger));
    if (err < 0)
        return err;
    socket->options.linger.enabled = linger.enabled != 0;
    if (linger.enabled)
        socket->options.linger.seconds = linger.seconds;
    return 0;
}

static int bind_to_device(struct socket *socket, const struct option_call *call)
{
    char name[LINUX_IFNAMSIZ];
    int err = option_read_text(call, name, sizeof(name));
    if (err < 0)
        return err;
    const struct interface *interface = interface_named(name, sizeof(name));
    if (name[0] && !interface)
        return -ENODEV;
    socket->options.values[OPTION_IFINDEX] = interface ? interface->index : 0;
    return 0;
}

int socket_set_option(struct socket *socket, const struct option_call *call)
{
    if (call->level != LINUX_SOL_SOCKET)
        return socket->ops->set_option ? socket->ops->set_option(socket, call) : -EOPNOTSUPP;
    if (call->name == LINUX_SO_BINDTODEVICE)
        return bind_to_device(socket, call);
    uint32_t value;
    int err = option_read(call, &value, sizeof(value));
    if (err < 0)
        return err;

    bool admin = cred_capable(call->task->cred, LINUX_CAP_NET_ADMIN);
    switch (call->name) {
    case LINUX_SO_SNDBUF:
        return set_send_buffer(socket, value, send_max);
    case LINUX_SO_RCVBUF:
        return set_receive_buffer(socket, value, receive_max);
    case LINUX_SO_SNDBUFFORCE:
        return admin ? set_send_buffer(socket, MAX((int32_t)value, 0), SOCKET_BUFFER_MAX) : -EPERM;
    case LINUX_SO_RCVBUFFORCE:
        return admin ? set_receive_buffer(socket, MAX((int32_t)value, 0), SOCKET_BUFFER_MAX)
                     : -EPERM;
    case LINUX_SO_LINGER:
        return set_linger(socket, call);
    case LINUX_SO_RCVTIMEO:
    case LINUX_SO_RCVTIMEO_NEW:
        return set_timeout(call, &socket->options.receive_timeout_ns);
    case LINUX_SO_SNDTIMEO:
    case LINUX_SO_SNDTIMEO_NEW:
        return set_timeout(call, &socket->options.send_timeout_ns);
    case LINUX_SO_DEBUG:
        return value && !admin ? -EACCES : option_set_integer(socket, call);
    case LINUX_SO_PRIORITY:
        return value > 6 && !admin ? -EPERM : option_set_integer(socket, call);
    case LINUX_SO_MARK:
        return admin ? option_set_integer(socket, call) : -EPERM;
    case LINUX_SO_RCVLOWAT:
        err = option_set_integer(socket, call);
        if (socket->ring.length)
            waitq_wake_all(&socket->queue, LINUX_POLL_READABLE);
        return err;
    default:
        return option_set_integer(socket, call);
    }
}

static int get_peer_credentials(const struct socket *socket, struct buffer *out)
{
    const struct cred *cred = socket->peer_cred;
    struct linux_ucred ucred = {socket->peer_pid, cred ? cred->euid : UINT32_MAX,
                                cred ? cred->egid : UINT32_MAX};
    buffer_append(out, &ucred, sizeof(ucred));
    return 0;
}

int socket_get_option(struct socket *socket, const struct option_call *call, struct buffer *out)
{
    if (call->level != LINUX_SOL_SOCKET)
        return socket->ops->get_option ? socket->ops->get_option(socket, call, out) : -EOPNOTSUPP;
    switch (call->name) {
    case LINUX_SO_TYPE:
        return option_answer(out, socket->type);
    case LINUX_SO_DOMAIN:
        return option_answer(out, socket->family);
    case LINUX_SO_PROTOCOL:
        return option_answer(out, socket->protocol);
    case LINUX_SO_ERROR:
        return option_answer(out, -socket_take_error(socket));
    case LINUX_SO_ACCEPTCONN:
        return option_answer(out, socket->state == SOCKET_LISTENING);
    case LINUX_SO_SNDLOWAT:
        return option_answer(out, 1);
    case LINUX_SO_LINGER:
        buffer_append(out, &socket->options.linger, sizeof(socket->options.linger));
        return 0;
    case LINUX_SO_RCVTIMEO:
    case LINUX_SO_RCVTIMEO_NEW:
        return get_timeout(socket->options.receive_timeout_ns, out);
    case LINUX_SO_SNDTIMEO:
    case LINUX_SO_SNDTIMEO_NEW:
        return get_timeout(socket->options.send_timeout_ns, out);
    case LINUX_SO_BINDTODEVICE: {
        const struct interface *interface = interface_at(socket_option(socket, OPTION_IFINDEX));
        if (interface)
            buffer_append(out, interface->name, strlen(interface->name) + 1);
        return 0;
    }
    case LINUX_SO_COOKIE:
        buffer_append(out, &socket->cookie, sizeof(socket->cookie));
        return call->length < out->length ? -EINVAL : 0;
    case LINUX_SO_PEERCRED:
        return get_peer_credentials(socket, out);
    case LINUX_SO_PEERGROUPS:
        if (!socket->peer_cred)
            return -ENODATA;
        buffer_append(out, socket->peer_cred->groups,
                      socket->peer_cred->group_count * sizeof(uint32_t));
        return call->length < out->length ? -ERANGE : 0;
    default:
        return option_get_integer(socket, call, out);
    }
}
