/* Byte streams. The bytes are in the receiver's ring, the urgent one among them. Ranges of a Unix
 * stream that came with rights or credentials each have a message, in order. */
#include "sentry/net/stream.h"

#include <string.h>

#include "abi/signal.h"
#include "sentry/net/host_stream.h"
#include "sentry/net/message.h"
#include "sentry/vfs/poll.h"

/* TCP has a buffer at each end; a Unix socket's bytes are charged to the sender alone. */
static size_t capacity(const struct socket *sender)
{
    size_t bytes = socket_option(sender, OPTION_SNDBUF);
    return sender->family == LINUX_AF_UNIX ? bytes
                                           : bytes + socket_option(sender->peer, OPTION_RCVBUF);
}

static size_t queued(const struct socket *receiver)
{
    return receiver->ring.length + receiver->message_bytes;
}

/* A full stream counts as writable again only once half of it is free. */
static bool is_writable(const struct socket *sender)
{
    return queued(sender->peer) <= capacity(sender) / 2;
}

static size_t visible(const struct socket *socket)
{
    return socket->ring.length - socket->held;
}

bool stream_is_at_mark(const struct socket *socket)
{
    return socket->urgent != URGENT_NONE && socket->urgent_position == socket->ring.position;
}

size_t stream_readable_bytes(const struct socket *socket)
{
    if (socket->urgent == URGENT_NONE || socket_option(socket, OPTION_OOBINLINE))
        return visible(socket);
    return socket->urgent_position - socket->ring.position;
}

/* How many bytes make it readable. */
static size_t low_water(const struct socket *socket)
{
    if (socket->starved || socket->family == LINUX_AF_UNIX)
        return 1;
    size_t bytes = socket_option(socket, OPTION_RCVLOWAT);
    return socket->host ? MIN(bytes, (size_t)socket_option(socket, OPTION_RCVBUF)) : bytes;
}

uint32_t stream_poll(struct socket *socket)
{
    if (socket->host)
        host_stream_read_ahead(socket, low_water(socket));
    uint32_t events = socket->urgent == URGENT_WAITING ? LINUX_POLLPRI : 0;
    size_t bytes = visible(socket);
    if (stream_is_at_mark(socket) && !socket_option(socket, OPTION_OOBINLINE))
        bytes--;
    if (bytes >= low_water(socket))
        events |= LINUX_POLL_READABLE;
    if (socket->host)
        return events | (host_stream_is_writable(socket) ? LINUX_POLL_WRITABLE : 0);
    if (!socket->peer || is_writable(socket))
        return events | LINUX_POLL_WRITABLE;
    socket->peer->starved = true;
    return events;
}

void stream_uncork(struct socket *receiver)
{
    if (receiver->held) {
        receiver->held = 0;
        waitq_wake_all(&receiver->queue, LINUX_POLL_READABLE);
    }
}

/* Removes bytes, and the messages that described only those. None of these has rights left. */
static void consume(struct socket *socket, size_t length)
{
    ring_consume(&socket->ring, length);
    if (socket->urgent_position < socket->ring.position)
        socket->urgent = URGENT_NONE;
    list_for_each_safe (note, &socket->messages, struct message, link) {
        if (note->start + note->length > socket->ring.position || note->rights)
            break;
        message_dequeue(socket, note);
        message_free(note);
    }
    if (socket->starved && socket->peer && is_writable(socket->peer)) {
        socket->starved = false;
        waitq_wake_all(&socket->peer->queue, LINUX_POLL_WRITABLE);
    }
}

static void mark_urgent(struct socket *receiver)
{
    /* An earlier urgent byte becomes ordinary data, unless the reader is right at it. */
    if (stream_is_at_mark(receiver) && !socket_option(receiver, OPTION_OOBINLINE))
        consume(receiver, 1);
    receiver->urgent = URGENT_WAITING;
    receiver->urgent_position = ring_end(&receiver->ring) - 1;
    async_signal_owner(&receiver->file, LINUX_SIGURG);
    waitq_wake_all(&receiver->queue, LINUX_POLLPRI);
}

static bool same_sender(const struct linux_ucred *a, const struct linux_ucred *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* Appends bytes along with a message for the call's rights and sender. */
static int64_t fill_with_note(struct socket *receiver, struct socket_call *call, size_t length)
{
    AUTO(message) struct message *note = message_new(0);
    if (!note)
        return -ENOBUFS;
    note->start = ring_end(&receiver->ring);
    note->sender = call->sender;
    int64_t count = ring_fill(&receiver->ring, call->data, length);
    if (count <= 0)
        return count;

    if (!call->rights && receiver->message_count) {
        struct message *last = container_of(receiver->messages.prev, struct message, link);
        if (!last->rights && last->start + last->length == note->start &&
            same_sender(&last->sender, &note->sender)) {
            last->length += count;
            return count;
        }
    }
    note->length = count;
    note->rights = TAKE(call->rights);
    message_enqueue(receiver, TAKE(note));
    return count;
}

/* Sends what fits, or waits once and returns 0. */
static int64_t send_some(struct socket *socket, struct socket_call *call, bool cork)
{
    struct socket *peer = socket->peer;
    size_t used = queued(peer), limit = capacity(socket);
    if (used >= limit) {
        peer->starved = true;
        stream_uncork(peer);
        return socket_wait(socket, call, &socket->queue, LINUX_POLLOUT);
    }
    size_t length = MIN(guest_io_left(call->data), limit - used);
    int64_t count = call->rights || call->names_sender ? fill_with_note(peer, call, length)
                                                       : ring_fill(&peer->ring, call->data, length);
    if (count < 0)
        return count;
    if (guest_io_left(call->data))
        peer->starved = true;
    peer->held = cork ? peer->held + count : 0;
    if ((call->flags & LINUX_MSG_OOB) && guest_io_left(call->data) == 0)
        mark_urgent(peer);
    if (!cork)
        waitq_wake_all(&peer->queue, LINUX_POLL_READABLE);
    return count;
}

/* The same, to the outside. Nothing is corked. */
static int64_t send_to_host(struct socket *socket, struct socket_call *call)
{
    if (call->rights || (call->flags & LINUX_MSG_OOB))
        return -EOPNOTSUPP;
    return host_stream_may_write(socket) ? host_stream_write(socket, call->data)
                                         : host_stream_await_room(socket, call);
}

int64_t stream_send(struct socket *socket, struct socket_call *call, bool cork,
                    int (*check)(struct socket *socket))
{
    if (socket->host && !host_stream_may_write(socket))
        edges_collect();
    int64_t total = 0;
    do {
        if (total && socket->error)
            break; /* It is kept for the next call. */
        int64_t count = check(socket);
        if (count == 0 && guest_io_left(call->data))
            count = socket->host ? send_to_host(socket, call) : send_some(socket, call, cork);
        if (count < 0)
            return total ? total : count;
        total += count;
    } while (guest_io_left(call->data));
    return total;
}

static int64_t receive_urgent(struct socket *socket, struct socket_call *call)
{
    if (socket->urgent != URGENT_WAITING || socket_option(socket, OPTION_OOBINLINE))
        return -EINVAL;
    uint8_t byte = ring_byte(&socket->ring, socket->urgent_position - socket->ring.position);
    if (!(call->flags & LINUX_MSG_PEEK))
        socket->urgent = URGENT_TAKEN;
    call->result_flags |= LINUX_MSG_OOB | (guest_io_left(call->data) ? 0 : LINUX_MSG_TRUNC);
    return guest_io_left(call->data) ? guest_io_put(call->data, &byte, 1) : 0;
}

/* One receive in progress. */
struct reader {
    struct socket *socket;
    struct socket_call *call;
    bool peek;
    size_t offset; /* into the ring; only a peek moves it */
    size_t total;
    struct linux_ucred sender; /* of the bytes so far */
    struct rights *taken;      /* to be freed at the end, since that blocks */
    bool finished;             /* it has met a boundary that no read crosses */
};

static void advance(struct reader *reader, size_t count)
{
    peek_offset_move(reader->socket, reader->call, count);
    if (reader->peek)
        reader->offset += count;
    else
        consume(reader->socket, count);
}

/* The message that describes the byte at `position`, or NULL. Cuts `*length` at the next change. */
static struct message *note_at(const struct socket *socket, uint64_t position, size_t *length)
{
    list_for_each (note, &socket->messages, struct message, link) {
        uint64_t end = note->start + note->length;
        if (end > position) {
            bool inside = note->start <= position;
            *length = MIN(*length, (inside ? end : note->start) - position);
            return inside ? note : NULL;
        }
        if (note->rights && end <= socket->ring.position) { /* Its only byte was urgent. */
            *length = 0;
            return note;
        }
    }
    return NULL;
}

/* Reads up to the next boundary: the urgent byte, or a change of rights or sender. */
static int read_some(struct reader *reader)
{
    struct socket *socket = reader->socket;
    struct socket_call *call = reader->call;
    uint64_t position = socket->ring.position + reader->offset;
    size_t length = MIN(visible(socket) - reader->offset, guest_io_left(call->data));
    if (socket->urgent != URGENT_NONE && socket->urgent_position > position) {
        length = MIN(length, socket->urgent_position - position);
    } else if (socket->urgent != URGENT_NONE && socket->urgent_position == position) {
        reader->finished = reader->total > 0;
        if (reader->finished)
            return 0;
        if (!socket_option(socket, OPTION_OOBINLINE)) {
            advance(reader, 1);
            return 0;
        }
    }

    struct message *note = note_at(socket, position, &length);
    struct linux_ucred sender = note ? note->sender : (struct linux_ucred){0};
    if (reader->total && socket_option(socket, OPTION_PASSCRED) &&
        !same_sender(&sender, &reader->sender)) {
        reader->finished = true;
        return 0;
    }
    int64_t count = (int64_t)length;
    if ((call->flags & LINUX_MSG_TRUNC) && socket->family != LINUX_AF_UNIX)
        guest_io_skip(call->data, length);
    else
        count = ring_peek(&socket->ring, reader->offset, call->data, length);
    if (count < 0)
        return (int)count;

    if (reader->total == 0)
        message_put_sender(socket, call, note);
    if (note && note->rights) {
        rights_deliver(call, note->rights);
        if (!reader->peek)
            reader->taken = TAKE(note->rights);
        reader->finished = true;
    }
    reader->sender = sender;
    reader->total += count;
    advance(reader, count);
    return 0;
}

/* With nothing in the ring to read. */
static void read_from_host(struct reader *reader)
{
    struct socket *socket = reader->socket;
    struct socket_call *call = reader->call;
    size_t left = guest_io_left(call->data);
    if (reader->peek || left < READ_AHEAD_BYTES || (call->flags & LINUX_MSG_TRUNC)) {
        size_t ahead = MIN(MAX(left, 1), (size_t)socket_option(socket, OPTION_RCVBUF));
        host_stream_read_ahead(socket, reader->offset + ahead);
        return;
    }
    size_t count = host_stream_read(socket, call->data);
    peek_offset_move(socket, call, count);
    reader->total += count;
    reader->finished = count == left;
}

/* With nothing to read: ends the read, fails it, or waits once. */
static int await_bytes(struct reader *reader)
{
    struct socket *socket = reader->socket;
    /* A Unix socket loses its error to a read that wanted more than there was. */
    if (socket->error && !socket->has_ended &&
        (reader->total == 0 || (socket->family == LINUX_AF_UNIX && !reader->peek)))
        return socket_take_error(socket);
    reader->finished = socket->read_shut || socket->error;
    if (reader->finished)
        return 0;
    if (socket->state == SOCKET_IDLE || socket->state == SOCKET_LISTENING)
        return -ENOTCONN;
    return socket_wait(socket, reader->call, &socket->queue, LINUX_POLLIN);
}

int64_t stream_receive(struct socket *socket, struct socket_call *call)
{
    if (call->flags & LINUX_MSG_OOB)
        return receive_urgent(socket, call);
    if (socket->host && !visible(socket) && !host_stream_may_read(socket))
        edges_collect();
    size_t wanted = guest_io_left(call->data);
    size_t enough = call->flags & LINUX_MSG_WAITALL
                        ? wanted
                        : MIN(wanted, (size_t)socket_option(socket, OPTION_RCVLOWAT));
    struct reader reader = {.socket = socket,
                            .call = call,
                            .peek = call->flags & LINUX_MSG_PEEK,
                            .offset = peek_offset(socket, call)};
    int err = 0;
    while (err == 0 && !reader.finished) {
        if (reader.offset < visible(socket)) {
            err = read_some(&reader);
            reader.finished |= reader.total == wanted;
        } else if (socket->host && host_stream_may_read(socket)) {
            read_from_host(&reader);
        } else if (reader.total && reader.total >= enough) {
            break;
        } else {
            err = await_bytes(&reader);
        }
    }
    if (reader.taken)
        rights_free(reader.taken);
    return reader.total ? (int64_t)reader.total : err;
}
