/* Streams to the outside. The watch is edge-triggered, and what it last told is remembered, so a
 * poll or a transfer that would find nothing makes no host call. */
#include "sentry/net/host_stream.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/chore.h"
#include "base/host.h"
#include "sentry/net/interface.h"

/* The most that one host call moves. It fits a mailbox. */
#define CHUNK_BYTES (128 * KIB)
/* What a socket that the host calls writable is sure to take, and what each send adds to it. */
#define SURE_ROOM_BYTES (16 * KIB)
#define SEND_OVERHEAD_BYTES KIB
/* A stream on which two sends came this close, with no receive between, gathers its small ones. */
#define BURST_NS (100 * NS_PER_US)
#define GATHERED_BYTES_MAX (8 * KIB)
/* Each read of a full TCP socket makes the host open the window and take packets. So a few streams
 * that have been found full for this many bytes are read as much at a time. */
#define BULK_BYTES MIB
#define BULK_STREAMS_MAX 8

struct host_stream {
    struct socket *socket;
    const struct host_stream_owner *owner;
    struct egress_request request;
    struct watch watch;   /* its `fd` is -1 until egress has answered, and while detached */
    struct timer settler; /* takes a failure that a guest's call met to the event loop */
    bool is_relayed, is_kept, may_read, may_write;
    int64_t sure_room; /* A send may fill the host's buffer without falling short. */
    bool stops_short;  /* A short read does not show that the host has no more. */
    bool at_end, has_failed, is_settling;
    bool is_detached, awaits_attach;
    bool is_bulk, is_bursty;
    size_t streak; /* the bytes read since the host last fell short */
    int64_t last_send_ns;
    struct buffer gathered; /* sent by the guest, and not yet to the host */
    struct chore sender;
    bool has_gap; /* Bytes were lost for want of memory, so no later ones may be read. */
    int error;    /* the first, since the host reports each only once */
};

/* Used only under the kernel lock. */
static char scratch[CHUNK_BYTES];
static size_t bulk_streams;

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
    host->streak = count >= (int64_t)MIN(length, CHUNK_BYTES) ? host->streak + count : 0;
    host->last_send_ns = 0;
    if (count == 0)
        host->at_end = true;
    else if (count < 0 && count != -EAGAIN)
        fail_soon(host, (int)count);
    else if (count > 0 && host->socket->family != LINUX_AF_UNIX)
        traffic_count(&outside_received, count);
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

static bool has_room(struct host_stream *host, int64_t bytes)
{
    if (host->may_write && host->sure_room <= 0 && !host->gathered.length) {
        struct pollfd question = {.fd = host->watch.fd, .events = POLLOUT};
        host->may_write = host_call(SYS_ppoll, &question, 1, &(struct timespec){0}, NULL, 0) != 0;
        host->sure_room = host->may_write ? SURE_ROOM_BYTES : 0;
    }
    return host->may_write && host->sure_room >= bytes;
}

bool host_stream_is_writable(struct socket *socket)
{
    struct host_stream *host = socket->host;
    return host->is_detached || has_room(host, 1) || host->may_write;
}

static void set_bulk(struct host_stream *host, bool is_bulk)
{
    bulk_streams = bulk_streams + is_bulk - host->is_bulk;
    if (host->is_bulk && !is_bulk && host->socket->ring.length == 0)
        ring_clear(&host->socket->ring);
    host->is_bulk = is_bulk;
}

/* Fills an empty ring, or returns false. */
static bool read_in_bulk(struct host_stream *host)
{
    struct ring *ring = &host->socket->ring;
    if (ring->length)
        return false;
    set_bulk(host, host->streak >= BULK_BYTES && !host->is_relayed &&
                       (host->is_bulk || bulk_streams < BULK_STREAMS_MAX));
    size_t length = BULK_BYTES;
    void *room = host->is_bulk ? ring_room(ring, &length) : NULL;
    if (room)
        ring_commit(ring, receive_bytes(host, room, length));
    return room;
}

void host_stream_read_ahead(struct socket *socket, size_t wanted)
{
    struct host_stream *host = socket->host;
    while (host->may_read && socket->ring.length < wanted) {
        if (read_in_bulk(host))
            continue;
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
    if (read_in_bulk(socket->host))
        return 0;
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

static size_t send_bytes(struct host_stream *host, const void *bytes, size_t length)
{
    int64_t count = host_send(host->watch.fd, bytes, length, NULL, 0, false);
    if (count < (int64_t)length) {
        host->may_write = false;
        host->sure_room = 0;
    }
    if (count < 0 && count != -EAGAIN)
        fail_soon(host, (int)count);
    return MAX(count, 0);
}

/* The host had room for these bytes. Should it run out of memory, the rest waits for its word. */
static void send_gathered(struct host_stream *host)
{
    struct buffer *bytes = &host->gathered;
    chore_cancel(&host->sender);
    if (!bytes->length || !host->may_write)
        return;
    size_t count = send_bytes(host, bytes->data, bytes->length);
    bytes->length -= count;
    memmove(bytes->data, bytes->data + count, bytes->length);
    if (!bytes->length)
        buffer_cleanup(bytes);
}

static void sender_ran(struct chore *chore)
{
    send_gathered(container_of(chore, struct host_stream, sender));
}

/* A head and a body are often sent one after the other. In one piece they cost the host, and the
 * peer, half as much. */
static bool gather(struct host_stream *host, const void *bytes, size_t length)
{
    int64_t now_ns = host_monotonic_ns();
    bool was_bursty = host->is_bursty;
    host->is_bursty |= now_ns - host->last_send_ns < BURST_NS;
    host->last_send_ns = now_ns;
    if (!was_bursty || host->gathered.length + length > GATHERED_BYTES_MAX ||
        !has_room(host, (int64_t)length) || !chore_defer(&host->sender, now_ns))
        return false;
    buffer_append(&host->gathered, bytes, length);
    return !host->gathered.failed;
}

static void ask_to_attach(struct host_stream *host)
{
    if (host->awaits_attach)
        return;
    host->awaits_attach = true;
    if (egress_tell(&host->request, (struct egress_message){.type = EGRESS_ATTACH}, -1) < 0)
        fail_soon(host, -ENOBUFS);
}

int host_stream_await_room(struct socket *socket, struct socket_call *call)
{
    if (!socket->host->is_detached)
        return socket_wait(socket, call, &socket->queue, LINUX_POLLOUT);
    ask_to_attach(socket->host);
    return waitq_wait_killable(&socket->queue, call->task);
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
    if (!gather(host, bytes, length)) {
        send_gathered(host);
        length = host->may_write ? (int64_t)send_bytes(host, bytes, length) : 0;
    }
    host->sure_room -= length + SEND_OVERHEAD_BYTES;
    guest_io_skip(data, length);
    return length;
}

/* Sends what waits, and then the half close, if the guest has asked for one. */
static void catch_up_sending(struct host_stream *host)
{
    send_gathered(host);
    if (host->socket->write_shut && !host->gathered.length)
        host_call(SYS_shutdown, host->watch.fd, SHUT_WR); /* The watch hears of a failure. */
}

/* For when the peer sends no more, so that what the host holds is bounded by its buffer. */
static void read_to_end(struct host_stream *host)
{
    host->may_read = !host->has_gap && !host->is_detached;
    host->stops_short = true;
    host_stream_read_ahead(host->socket, SIZE_MAX);
}

static void settle(struct host_stream *host)
{
    struct socket *socket = host->socket;
    host->is_settling = true;
    if (host->is_relayed)
        egress_catch_up();
    host->is_settling = false;
    read_to_end(host);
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
        if (host->gathered.length)
            catch_up_sending(host);
        waitq_wake_all(&socket->queue, LINUX_POLL_WRITABLE);
    }
    host->stops_short |= (events & LINUX_POLLPRI) != 0;
    host->has_failed |= (events & LINUX_POLLERR) != 0;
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
    if (host->is_detached)
        ask_to_attach(host);
    else
        catch_up_sending(host);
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
    host->sure_room = host->is_detached ? 0 : SURE_ROOM_BYTES;
    host->is_detached = host->awaits_attach = false;
    if (socket_option(host->socket, OPTION_KEEPALIVE) ||
        socket_option(host->socket, OPTION_TCP_USER_TIMEOUT))
        host_stream_option_changed(host->socket, OPTION_KEEPALIVE);
    return watch_edges(&host->watch,
                       LINUX_POLLIN | LINUX_POLLPRI | LINUX_POLLOUT | LINUX_POLLRDHUP);
}

/* Declines while the stream is ending, and while the guest leaves much unread. */
static void consider_detaching(struct host_stream *host)
{
    struct socket *socket = host->socket;
    send_gathered(host);
    bool agrees = !host->is_settling && !host->has_failed && !host->at_end && !socket->write_shut &&
                  !host->gathered.length && socket->ring.length < CHUNK_BYTES;
    int fd = -1;
    if (agrees) {
        read_to_end(host);
        watch_cancel(&host->watch);
        fd = fd_take(&host->watch.fd);
        host->is_detached = true;
        host->may_write = host->stops_short = false;
        socket_announce(socket);
    }
    struct egress_message reply = {.type = EGRESS_DETACH, .error = agrees ? 0 : EBUSY};
    if (egress_tell(&host->request, reply, fd) < 0)
        fail_soon(host, -ENOBUFS);
}

static void take_descriptor(struct host_stream *host, const struct egress_message *message, int fd)
{
    struct socket *socket = host->socket;
    host->is_relayed = message->is_relayed || socket->family == LINUX_AF_UNIX;
    host->is_kept = message->flags & EGRESS_KEPT;
    if (!host->is_relayed && !host->is_kept)
        egress_forget(&host->request);
    int err = fd >= 0 ? attach(host, fd) : message->error ? -message->error : -EPROTO;
    if (err < 0) {
        host->owner->finished(socket, err);
    } else if (message->type == EGRESS_ANSWER) {
        host->owner->established(socket, message);
    } else {
        catch_up_sending(host);
        waitq_wake_all(&socket->queue, LINUX_POLL_WRITABLE);
    }
}

static void hear(struct egress_request *request, const struct egress_message *message, int fd)
{
    struct host_stream *host = container_of(request, struct host_stream, request);
    if (message->type == EGRESS_DETACH)
        consider_detaching(host);
    else if (host->watch.fd >= 0)
        note_error(host, -message->error); /* It takes effect when egress closes its end. */
    else if (host->is_settling)
        egress_drop(message, fd); /* It has failed meanwhile. */
    else
        take_descriptor(host, message, fd);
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
                                         .settler.fire = settler_fired,
                                         .sender.run = sender_ran};
    return 0;
}

int host_stream_connect(struct socket *socket, const struct host_stream_owner *owner,
                        struct egress_message request)
{
    int err = host_stream_new(socket, owner);
    request.flags |= EGRESS_MAY_DETACH;
    if (err == 0)
        err = egress_ask(&socket->host->request, request);
    if (err < 0)
        host_stream_close(socket, false);
    return err;
}

int host_stream_adopt(struct socket *socket, const struct host_stream_owner *owner,
                      const struct egress_message *message, int fd)
{
    int err = host_stream_new(socket, owner);
    if (err < 0) {
        egress_drop(message, fd);
        return err;
    }
    socket->host->is_kept = message->flags & EGRESS_KEPT;
    if (socket->host->is_kept)
        egress_adopt(&socket->host->request, message->id);
    return attach(socket->host, fd);
}

void host_stream_close(struct socket *socket, bool reset)
{
    AUTO(mem) struct host_stream *host = TAKE(socket->host);
    if (!host)
        return;
    int fd = host->watch.fd;
    send_gathered(host);
    reset |= host->gathered.length > 0;
    buffer_cleanup(&host->gathered);
    bulk_streams -= host->is_bulk;
    /* The descriptor that comes is closed, as any is that nobody expects. */
    if (host->is_detached && !reset)
        ask_to_attach(host);
    timer_cancel(&host->settler);
    watch_cancel(&host->watch);
    /* A close with unread bytes resets, as on Linux. A relay is left to deliver what it holds. */
    reset |= is_host_tcp(host) && socket->ring.length && !socket->write_shut;
    if (is_host_tcp(host) && reset)
        host_call(SYS_setsockopt, fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                  sizeof(struct linger));
    if (reset || (fd < 0 && !host->is_detached)) {
        egress_reset(&host->request, fd);
        return;
    }
    if (host->is_kept)
        IGNORE(egress_tell(&host->request, (struct egress_message){.type = EGRESS_CLOSE}, fd));
    else
        host_close(fd);
    egress_forget(&host->request);
}
