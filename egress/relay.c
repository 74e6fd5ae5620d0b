/* The relay. Its invariants:
 * 1. A side is read only while nothing is waiting to be written to the other, so a stalled peer
 *    stalls its sender, and an idle stream holds no buffer.
 * 2. An end of file or a server's reset is passed on only after every byte before it.
 * 3. The one pipe is empty between calls.
 * 4. Watches are edge-triggered: `readable` and `writable` stay set until the host says EAGAIN. */
#include "egress/relay.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/host.h"
#include "egress/audit.h"
#include "egress/channel.h"
#include "egress/inspect.h"
#include "egress/loop.h"
#include "egress/report.h"
#include "egress/stream.h"

#define CHUNK_BYTES (256 * KIB)
/* Once this much of the heap is in use, chunks are small, so that stalled streams hold little. */
#define HEAP_TIGHT_BYTES (256 * MIB)
#define TIGHT_CHUNK_BYTES (8 * KIB)
#define BULK_BYTES (32 * KIB) /* a read of this size starts splicing */
#define BULK_SEND_BUFFER_BYTES (512 * KIB)
#define ECHO_BYTES_MAX MIB /* what a filter may owe the side that it is reading */
#define ROUNDS_PER_TURN 16

struct side {
    struct event_watch watch;
    struct relay *relay;
    struct buffer *unsent; /* for this side, from `sent` on */
    size_t sent;
    bool readable, writable;
    bool bulk, widened;
    bool ended;   /* it will send no more */
    bool shut;    /* it has been told that it will get no more */
    bool hung_up; /* both ways */
    bool deaf;    /* a write failed, so its bytes are dropped */
    int error;    /* the first, as a positive errno */
};

struct relay {
    struct stream stream;
    struct side guest, server;
    struct inspect *filter;
    struct inspect_output output; /* both `unsent` buffers, with or without a filter */
    struct event_timer next_turn;
    bool running, reset_by_guest, failed;
    uint16_t port;
    char name[];
};

static char chunk[CHUNK_BYTES];
static int pipe_ends[2];
static size_t relays;

size_t relay_count(void)
{
    return relays;
}

int relay_init(void)
{
    int err = (int)host_call(SYS_pipe2, pipe_ends, O_NONBLOCK | O_CLOEXEC);
    if (err == 0)
        host_call(SYS_fcntl, pipe_ends[0], F_SETPIPE_SZ, CHUNK_BYTES);
    return err;
}

static bool is_filtered(const struct relay *relay, const struct side *from)
{
    return relay->filter && (from == &relay->guest || !inspect_ignores_server(relay->filter));
}

/* Returns how many bytes are dealt with. */
static size_t note_write(struct side *to, int64_t result, size_t length)
{
    if (result >= 0 || result == -EAGAIN) {
        to->writable = result >= 0;
        return (size_t)MAX(result, 0);
    }
    to->deaf = true;
    if (!to->error)
        to->error = (int)-result;
    return length;
}

static size_t write_some(struct side *to, const char *bytes, size_t length)
{
    size_t done = to->deaf ? length : 0;
    while (done < length && to->writable) {
        size_t left = length - done;
        int64_t result = host_call(SYS_sendto, to->watch.fd, bytes + done, left, MSG_NOSIGNAL);
        done += note_write(to, result, left);
    }
    return done;
}

static void flush(struct side *to)
{
    if (to->unsent->failed)
        to->relay->failed = true;
    if (to->relay->failed || to->unsent->length == 0)
        return;
    to->sent += write_some(to, to->unsent->data + to->sent, to->unsent->length - to->sent);
    if (to->sent == to->unsent->length) {
        buffer_cleanup(to->unsent);
        to->sent = 0;
    }
}

/* A `length` of 0 is the end of file. */
static void forward(struct side *from, struct side *to, const char *bytes, size_t length)
{
    struct relay *relay = from->relay;
    if (!is_filtered(relay, from)) {
        size_t done = write_some(to, bytes, length);
        if (done < length)
            buffer_append(to->unsent, bytes + done, length - done);
        return;
    }
    enum inspect_verdict verdict =
        (from == &relay->guest ? inspect_from_guest : inspect_from_server)(relay->filter, bytes,
                                                                           length, &relay->output);
    if (verdict == INSPECT_RAW) {
        inspect_free(TAKE(relay->filter));
    } else if (verdict == INSPECT_REFUSED) {
        audit_refusal(inspect_reason(relay->filter), relay->name, NULL, relay->port);
        report_notice("refused %s:%u: %s", relay->name, relay->port, inspect_reason(relay->filter));
        flush(&relay->guest);
        relay->failed = true;
    }
}

/* False if it moved nothing, and an ordinary read must find out why. */
static bool splice_chunk(struct side *from, struct side *to, size_t limit)
{
    int64_t got =
        host_call(SYS_splice, from->watch.fd, NULL, pipe_ends[1], NULL, limit, SPLICE_F_NONBLOCK);
    if (got <= 0) {
        if (got < 0 && got != -EAGAIN && !from->error)
            from->error = (int)-got;
        return false;
    }
    if (!to->widened) {
        static const int bytes = BULK_SEND_BUFFER_BYTES;
        to->widened = true;
        host_call(SYS_setsockopt, to->watch.fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes));
    }
    int64_t put =
        host_call(SYS_splice, pipe_ends[0], NULL, to->watch.fd, NULL, got, SPLICE_F_NONBLOCK);
    size_t left = (size_t)(got - MAX(put, 0));
    note_write(to, put, left);
    if (left) {
        int64_t rest = host_call(SYS_read, pipe_ends[0], chunk, left);
        assert(rest == (int64_t)left);
        buffer_append(to->unsent, chunk, left);
    }
    return true;
}

static void read_chunk(struct side *from, struct side *to)
{
    struct relay *relay = from->relay;
    size_t limit = mem_in_use() < HEAP_TIGHT_BYTES ? CHUNK_BYTES : TIGHT_CHUNK_BYTES;
    if (from->bulk && !to->deaf && !is_filtered(relay, from) && splice_chunk(from, to, limit))
        return;
    int64_t got = host_call(SYS_recvfrom, from->watch.fd, chunk, limit);
    if (got == -EAGAIN) {
        from->readable = false;
    } else if (got > 0) {
        from->bulk = (size_t)got >= BULK_BYTES;
        forward(from, to, chunk, (size_t)got);
    } else {
        from->ended = true;
        if (got < 0 && !from->error)
            from->error = (int)-got;
        if (from == &relay->guest) {
            channel_serve(); /* A reset comes that way, ahead of the close. */
            relay->reset_by_guest |= from->error == ECONNRESET;
        }
        if (from == &relay->guest ? !relay->reset_by_guest : !from->error || from->error == EPIPE)
            forward(from, to, chunk, 0);
    }
}

static bool can_read(const struct side *from, const struct side *to)
{
    return from->readable && !from->ended && !from->relay->failed && to->unsent->length == 0 &&
           from->unsent->length < ECHO_BYTES_MAX;
}

static void shut(struct side *side, int how)
{
    host_call(SYS_shutdown, side->watch.fd, how);
}

static void pass_end_on(const struct side *from, struct side *to, bool filter_is_done)
{
    bool is_done = is_filtered(from->relay, from) ? filter_is_done : from->ended;
    if (is_done && !to->shut && to->unsent->length == 0) {
        to->shut = true;
        shut(to, SHUT_WR);
    }
}

static void relay_free(struct relay *relay)
{
    stream_remove(&relay->stream);
    relays--;
    event_timer_cancel(&relay->next_turn);
    event_watch_close(&relay->guest.watch);
    event_watch_close(&relay->server.watch);
    if (relay->filter)
        inspect_free(relay->filter);
    buffer_cleanup(&relay->output.to_guest);
    buffer_cleanup(&relay->output.to_server);
    mem_free(relay);
}

/* Resets both sides. */
static void relay_abort(struct relay *relay, int error)
{
    static const struct linger at_once = {.l_onoff = 1};
    host_call(SYS_setsockopt, relay->server.watch.fd, SOL_SOCKET, SO_LINGER, &at_once,
              sizeof(at_once));
    if (!relay->reset_by_guest) {
        struct egress_message reset = {
            .id = relay->stream.id, .type = EGRESS_RESET, .error = error};
        event_watch_stop(&relay->guest.watch);
        channel_send(&reset, fd_take(&relay->guest.watch.fd));
    }
    relay_free(relay);
}

static bool watch_side(struct side *side)
{
    uint32_t events = EPOLLIN | EPOLLET | (side->writable ? 0 : EPOLLOUT);
    return event_watch_set(&side->watch, events) == 0;
}

/* Passes on whatever ends there are, and frees the relay if it is over. EPIPE from the server means
 * that it had closed in good order before it was written to. */
static void settle(struct relay *relay)
{
    struct side *guest = &relay->guest;
    struct side *server = &relay->server;
    bool server_broke = server->error && server->error != EPIPE;
    bool guest_has_all = server->ended && guest->unsent->length == 0;
    bool server_has_all = guest->ended && server->unsent->length == 0;
    if (relay->failed || relay->reset_by_guest || (server_broke && guest_has_all)) {
        relay_abort(relay, server_broke ? server->error : ECONNRESET);
        return;
    }
    if (server_has_all && (guest_has_all || guest->hung_up)) {
        relay_free(relay);
        return;
    }
    if (server->deaf && !guest->ended)
        shut(guest, SHUT_RD); /* Its writes fail from here on. */
    pass_end_on(guest, server, relay->output.server_done);
    if (!server_broke)
        pass_end_on(server, guest, relay->output.guest_done);
    if (!watch_side(guest) || !watch_side(server))
        relay_abort(relay, ENOBUFS);
}

static void run(struct relay *relay)
{
    struct side *guest = &relay->guest;
    struct side *server = &relay->server;
    relay->running = true;
    for (int round = 0;; round++) {
        flush(server);
        flush(guest);
        if (!can_read(guest, server) && !can_read(server, guest))
            break;
        if (round == ROUNDS_PER_TURN) {
            event_timer_arm(&relay->next_turn, 0);
            break;
        }
        if (can_read(guest, server))
            read_chunk(guest, server);
        if (can_read(server, guest))
            read_chunk(server, guest);
    }
    relay->running = false;
    settle(relay);
}

static void side_ready(struct event_watch *watch, uint32_t events)
{
    struct side *side = container_of(watch, struct side, watch);
    side->readable |= (events & (EPOLLIN | EPOLLERR | EPOLLHUP)) != 0;
    side->writable |= (events & (EPOLLOUT | EPOLLERR | EPOLLHUP)) != 0;
    side->hung_up |= (events & EPOLLHUP) != 0;
    run(side->relay);
}

static void take_turn(struct event_timer *timer)
{
    run(container_of(timer, struct relay, next_turn));
}

/* What the guest wrote first still goes out, as far as the server's socket has room. */
static void guest_reset(struct stream *stream)
{
    struct relay *relay = container_of(stream, struct relay, stream);
    relay->reset_by_guest = relay->guest.readable = true;
    if (!relay->running)
        run(relay);
}

int relay_start(const struct egress_message *answer, int server, const char *name,
                const void *early, size_t early_length)
{
    size_t name_length = name ? strlen(name) : 0;
    struct relay *relay = mem_zalloc(sizeof(*relay) + name_length + 1);
    if (!relay) {
        host_close(server);
        return -ENOBUFS;
    }
    relay->stream = (struct stream){.id = answer->id, .reset = guest_reset};
    stream_add(&relay->stream);
    relays++;
    relay->guest = relay->server =
        (struct side){.watch = {.fd = -1, .ready = side_ready}, .relay = relay, .writable = true};
    relay->guest.unsent = &relay->output.to_guest;
    relay->server.unsent = &relay->output.to_server;
    relay->server.watch.fd = server;
    relay->server.widened = true; /* TCP tunes its own buffer. */
    relay->next_turn.fire = take_turn;
    relay->port = answer->peer.port;
    if (name) {
        memcpy(relay->name, name, name_length + 1);
        relay->filter = inspect_new(name);
    }
    int guest = name && !relay->filter ? -ENOBUFS : channel_send_pair(answer, SOCK_STREAM);
    if (guest < 0) {
        relay_free(relay);
        return guest;
    }
    relay->guest.watch.fd = guest;
    if (early_length)
        forward(&relay->server, &relay->guest, early, early_length);
    run(relay);
    return 0;
}
