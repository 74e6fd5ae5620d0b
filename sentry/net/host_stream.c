/* Streams to the outside. The watch is edge-triggered, and what it last told is remembered, so a
 * poll or a transfer that would find nothing makes no host call. */
#include "sentry/net/host_stream.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/host.h"
#include "sentry/net/interface.h"

/* The most that one host call moves. It fits a mailbox. */
#define CHUNK_BYTES (128 * KIB)
/* What a socket that the host calls writable is sure to take, and what each send adds to it. */
#define SURE_ROOM_BYTES (16 * KIB)
#define SEND_OVERHEAD_BYTES KIB

struct host_stream {
    struct socket *socket;
    const struct host_stream_owner *owner;
    struct egress_request request;
    struct watch watch;   /* its `fd` is -1 until egress has answered */
    struct timer settler; /* takes a failure that a guest's call met to the event loop */
    bool is_relayed, may_read, may_write;
    int64_t sure_room; /* A send may fill the host's buffer without falling short. */
    bool stops_short;  /* A short read does not show that the host has no more. */
    bool at_end, has_failed;
    bool has_gap; /* Bytes were lost for want of memory, so no later ones may be read. */
    int error;    /* the first, since the host reports each only once */
};

/* Used only under the kernel lock. */
static char scratch[CHUNK_BYTES];

static void note_error(struct host_stream *host, int error)
{
    if (!host->error)
        host->error = error;
}

static void fail_soon(struct host_stream *host, int error)
{
    note_error(host, error);
    host->has_failed = true;
    host->may_write = false;
    timer_arm(&host->settler, 0);
}

static size_t receive_bytes(struct host_stream *host, void *bytes, size_t length)
{
    int64_t count = host_receive(host->watch.fd, bytes, length, NULL, NULL, false);
    if (count <= 0 || ((size_t)count < length && !host->stops_short))
        host->may_read = false;
    if (count == 0)
        host->at_end = true;
    else if (count < 0 && count != -EAGAIN)
        fail_soon(host, (int)count);
    else if (count > 0 && host->socket->family != LINUX_AF_UNIX)
        traffic_count(&outside_interface.received, count);
    return MAX(count, 0);
}

bool host_stream_may_read(const struct socket *socket)
{
    return socket->host->may_read;
}

bool host_stream_may_write(const struct socket *socket)
{
    return socket->host->may_write;
}

bool host_stream_is_writable(struct socket *socket)
{
    struct host_stream *host = socket->host;
    if (host->may_write && host->sure_room <= 0) {
        struct pollfd question = {.fd = host->watch.fd, .events = POLLOUT};
        host->may_write = host_call(SYS_ppoll, &question, 1, &(struct timespec){0}, NULL, 0) != 0;
        host->sure_room = host->may_write ? SURE_ROOM_BYTES : 0;
    }
    return host->may_write;
}

void host_stream_read_ahead(struct socket *socket, size_t wanted)
{
    struct host_stream *host = socket->host;
    while (host->may_read && socket->ring.length < wanted) {
        size_t length = MIN(MAX(wanted - socket->ring.length, READ_AHEAD_BYTES), CHUNK_BYTES);
        struct guest_io bytes = guest_io_buffer(scratch, receive_bytes(host, scratch, length));
        if (ring_fill(&socket->ring, &bytes, guest_io_left(&bytes)) < 0) {
            host->may_read = false;
            host->error = -ENOBUFS;
            host->has_gap = true;
            fail_soon(host, -ENOBUFS);
        }
    }
}

size_t host_stream_read(struct socket *socket, struct guest_io *data)
{
    size_t length = CHUNK_BYTES;
    void *room = guest_io_room(data, &length);
    if (!room) {
        host_stream_read_ahead(socket, MIN(guest_io_left(data), CHUNK_BYTES));
        return 0;
    }
    size_t count = receive_bytes(socket->host, room, length);
    guest_io_commit(data, count);
    socket->ring.position += count;
    return count;
}

int64_t host_stream_write(struct socket *socket, struct guest_io *data)
{
    struct host_stream *host = socket->host;
    int64_t length = (int64_t)MIN(guest_io_left(data), CHUNK_BYTES);
    const void *bytes = guest_io_view(data, length);
    if (!bytes) {
        struct guest_io ahead = *data;
        length = guest_io_get(&ahead, scratch, length);
        if (length < 0)
            return length;
        bytes = scratch;
    }
    int64_t count = host_send(host->watch.fd, bytes, length, NULL, 0, false);
    host->sure_room = count < length ? 0 : host->sure_room - count - SEND_OVERHEAD_BYTES;
    if (count < length)
        host->may_write = false;
    if (count < 0 && count != -EAGAIN)
        fail_soon(host, (int)count);
    guest_io_skip(data, MAX(count, 0));
    return MAX(count, 0);
}

/* The peer sends no more, so what the host holds is bounded by its buffer. */
static void settle(struct host_stream *host)
{
    struct socket *socket = host->socket;
    if (host->is_relayed)
        egress_catch_up();
    host->may_read = !host->has_gap;
    host->stops_short = true;
    host_stream_read_ahead(socket, SIZE_MAX);
    /* After an orderly end, a host socket reports a later reset as EPIPE. */
    if (host->at_end && (!host->error || host->error == -EPIPE))
        socket->has_ended = socket->read_shut = true;
    if (host->error || host->has_failed)
        host->owner->finished(socket, host->error ? host->error : -EPIPE);
    else if (socket->has_ended && socket->write_shut)
        host->owner->finished(socket, 0);
    else
        waitq_wake_all(&socket->queue, LINUX_POLL_READABLE | LINUX_POLLRDHUP);
}

static void settler_fired(struct timer *timer)
{
    settle(container_of(timer, struct host_stream, settler));
}

static void host_ready(struct watch *watch, uint32_t events)
{
    struct host_stream *host = container_of(watch, struct host_stream, watch);
    struct socket *socket = host->socket;
    if (host->has_failed)
        return; /* The settler is due. */
    if ((events & LINUX_POLLOUT) && !host->may_write) {
        host->may_write = true;
        waitq_wake_all(&socket->queue, LINUX_POLL_WRITABLE);
    }
    host->stops_short |= (events & LINUX_POLLPRI) != 0;
    host->has_failed = events & LINUX_POLLERR;
    if (events & (LINUX_POLLERR | LINUX_POLLHUP) ||
        ((events & LINUX_POLLRDHUP) && !socket->has_ended)) {
        settle(host);
    } else if ((events & LINUX_POLLIN) && !socket->has_ended) {
        host->may_read = true;
        waitq_wake_all(&socket->queue, LINUX_POLL_READABLE);
    }
}

void host_stream_end(struct socket *socket)
{
    struct host_stream *host = socket->host;
    socket->write_shut = true;
    host_call(SYS_shutdown, host->watch.fd, SHUT_WR); /* The watch hears of a broken connection. */
    if (socket->has_ended)
        host->owner->finished(socket, 0);
}

static bool is_host_tcp(const struct host_stream *host)
{
    return host->watch.fd >= 0 && !host->is_relayed;
}

void host_stream_option_changed(const struct socket *socket, size_t slot)
{
    static const struct {
        size_t slot;
        int level, name;
    } passed[] = {
        {OPTION_TCP_KEEPIDLE, LINUX_IPPROTO_TCP, LINUX_TCP_KEEPIDLE},
        {OPTION_TCP_KEEPINTVL, LINUX_IPPROTO_TCP, LINUX_TCP_KEEPINTVL},
        {OPTION_TCP_KEEPCNT, LINUX_IPPROTO_TCP, LINUX_TCP_KEEPCNT},
        {OPTION_TCP_USER_TIMEOUT, LINUX_IPPROTO_TCP, LINUX_TCP_USER_TIMEOUT},
        {OPTION_KEEPALIVE, SOL_SOCKET, SO_KEEPALIVE},
    };
    /* Turning keep-alive on also passes what was set before the connection existed. */
    for (size_t i = 0; i < ARRAY_SIZE(passed) && is_host_tcp(socket->host); i++) {
        if (slot == passed[i].slot || slot == OPTION_KEEPALIVE)
            host_call(SYS_setsockopt, socket->host->watch.fd, passed[i].level, passed[i].name,
                      &socket->options.values[passed[i].slot], sizeof(int32_t));
    }
}

static int attach(struct host_stream *host, int fd)
{
    host->watch.fd = fd;
    host->may_write = true;
    host->sure_room = SURE_ROOM_BYTES;
    if (socket_option(host->socket, OPTION_KEEPALIVE) ||
        socket_option(host->socket, OPTION_TCP_USER_TIMEOUT))
        host_stream_option_changed(host->socket, OPTION_KEEPALIVE);
    return watch_edges(&host->watch,
                       LINUX_POLLIN | LINUX_POLLPRI | LINUX_POLLOUT | LINUX_POLLRDHUP);
}

static void hear(struct egress_request *request, const struct egress_message *message, int fd)
{
    struct host_stream *host = container_of(request, struct host_stream, request);
    if (host->watch.fd >= 0) {
        host_close(fd);
        note_error(host, -message->error); /* It takes effect when egress closes its end. */
        return;
    }
    host->is_relayed = message->is_relayed || host->socket->family == LINUX_AF_UNIX;
    if (!host->is_relayed)
        egress_forget(request);
    int err = fd >= 0 ? attach(host, fd) : message->error ? -message->error : -EPROTO;
    if (err < 0)
        host->owner->finished(host->socket, err);
    else
        host->owner->established(host->socket);
}

static int host_stream_new(struct socket *socket, const struct host_stream_owner *owner)
{
    socket->host = mem_alloc(sizeof(*socket->host));
    if (!socket->host)
        return -ENOBUFS;
    *socket->host = (struct host_stream){.socket = socket,
                                         .owner = owner,
                                         .request.hear = hear,
                                         .watch = {.fd = -1, .ready = host_ready},
                                         .settler.fire = settler_fired};
    return 0;
}

int host_stream_connect(struct socket *socket, const struct host_stream_owner *owner,
                        struct egress_message request)
{
    int err = host_stream_new(socket, owner);
    if (err == 0)
        err = egress_ask(&socket->host->request, request);
    if (err < 0)
        host_stream_close(socket, false);
    return err;
}

int host_stream_adopt(struct socket *socket, const struct host_stream_owner *owner, int fd)
{
    int err = host_stream_new(socket, owner);
    if (err == 0)
        return attach(socket->host, fd);
    host_close(fd);
    return err;
}

void host_stream_close(struct socket *socket, bool reset)
{
    AUTO(mem) struct host_stream *host = TAKE(socket->host);
    if (!host)
        return;
    int fd = host->watch.fd;
    timer_cancel(&host->settler);
    watch_cancel(&host->watch);
    /* A close with unread bytes resets, as on Linux. A relay is left to deliver what it holds. */
    if (is_host_tcp(host) && (reset || (socket->ring.length && !socket->write_shut)))
        host_call(SYS_setsockopt, fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                  sizeof(struct linger));
    if (reset || fd < 0) {
        egress_reset(&host->request, fd);
        return;
    }
    egress_forget(&host->request);
    host_close(fd);
}
