/* The relay. Its invariants:
 * 1. A side is read only while nothing is waiting to be written to the other, so a stalled peer
 *    stalls its sender, and an idle stream holds no buffer.
 * 2. An end of file or a server's reset is passed on only after every byte before it.
 * 3. What waits for a side is in its pipe, if it has one, and then in its buffer.
 * 4. Watches are edge-triggered: `readable` and `writable` stay set until the host says EAGAIN.
 * 5. The guest's side is written only while it is ATTACHED; protocol.h has the states. */
#include "egress/relay.h"

#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/host.h"
#include "egress/audit.h"
#include "egress/channel.h"
#include "egress/donation.h"
#include "egress/inspect.h"
#include "egress/loop.h"
#include "egress/pipes.h"
#include "egress/report.h"
#include "egress/stream.h"

#define CHUNK_BYTES (256 * KIB)
/* Once this much of the heap is in use, chunks are small, so that stalled streams hold little. */
#define HEAP_TIGHT_BYTES (256 * MIB)
#define TIGHT_CHUNK_BYTES (8 * KIB)
#define BULK_BYTES (32 * KIB) /* a read of this size starts splicing */
#define ECHO_BYTES_MAX MIB    /* what a filter may owe the side that it is reading */
#define ROUNDS_PER_TURN 16
/* A few bulk streams get a pair that holds several pipefuls, so that egress seldom wakes. */
#define WIDE_BYTES (3 * PIPE_BYTES)
#define WIDE_STREAMS_MAX 8
#define SPARE_DESCRIPTORS 1024
#define DETACHES_PER_TURN 16
#define ATTACH_RETRY_NS (10 * NS_PER_MS)
#define ATTACH_TRIES 500

enum attachment {
    ATTACHED,
    ASKED,
    AGREED, /* the pair is being read to its end */
    DETACHED,
};

struct side {
    struct event_watch watch;
    struct relay *relay;
    struct pipe *pipe;
    struct buffer *unsent; /* for this side, from `sent` on */
    size_t sent;
    bool readable, writable;
    bool bulk;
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
    bool may_detach, may_donate, is_wanted, is_wide;
    enum attachment attachment;
    unsigned attach_tries;
    struct egress_message answer; /* goes with the next descriptor */
    struct list use;              /* while it has a pair */
};

static char chunk[CHUNK_BYTES];
static size_t relays, wide_relays;
static struct list attached = LIST_INITIALIZER(attached); /* the latest used last */
static uint64_t first_scarce_descriptor = UINT64_MAX;

void relay_set_descriptor_limit(uint64_t limit)
{
    first_scarce_descriptor = limit - MIN(limit / 2, SPARE_DESCRIPTORS);
}

size_t relay_count(void)
{
    return relays;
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

static bool has_unsent(const struct side *side)
{
    return side->pipe || side->unsent->length;
}

static bool may_write(const struct side *to)
{
    return to == &to->relay->server || to->relay->attachment == ATTACHED;
}

static void flush(struct side *to)
{
    if (to->unsent->failed)
        to->relay->failed = true;
    if (!may_write(to))
        return;
    while (to->pipe && to->writable && !to->relay->failed) {
        note_write(to, pipe_drain(to->pipe, to->watch.fd), 0);
        if (to->deaf || to->pipe->length == 0)
            pipe_return(TAKE(to->pipe));
    }
    if (to->relay->failed || to->pipe || to->unsent->length == 0)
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
        size_t done = has_unsent(to) || !may_write(to) ? 0 : write_some(to, bytes, length);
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
        audit_refusal(inspect_reason(relay->filter), relay->stream.grounds.name, NULL,
                      relay->stream.grounds.port);
        report_notice("refused %s:%u: %s", relay->stream.grounds.name, relay->stream.grounds.port,
                      inspect_reason(relay->filter));
        flush(&relay->guest);
        relay->failed = true;
    }
}

/* False if it moved nothing, and an ordinary read must find out why. */
static bool splice_chunk(struct side *from, struct side *to)
{
    to->pipe = pipe_borrow();
    int64_t got = to->pipe ? pipe_fill(to->pipe, from->watch.fd) : 0;
    if (got <= 0) {
        pipe_return(TAKE(to->pipe));
        if (got < 0 && got != -EAGAIN && !from->error)
            from->error = (int)-got;
        return false;
    }
    struct relay *relay = to->relay;
    if (to == &relay->guest && !relay->is_wide && wide_relays < WIDE_STREAMS_MAX) {
        static const int bytes = WIDE_BYTES;
        relay->is_wide = true;
        wide_relays++;
        host_call(SYS_setsockopt, to->watch.fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes));
    }
    return true;
}

static void drop_pair(struct relay *relay)
{
    event_watch_close(&relay->guest.watch);
    list_remove(&relay->use);
    wide_relays -= relay->is_wide;
    relay->is_wide = relay->guest.readable = relay->guest.hung_up = false;
    relay->attachment = DETACHED;
}

/* False if only the pair has ended. A reset, or a word on detaching, comes ahead of the close. */
static bool guest_has_ended(struct relay *relay, int64_t result)
{
    channel_serve();
    if (relay->attachment == AGREED && !relay->reset_by_guest) {
        drop_pair(relay);
        return false;
    }
    relay->attachment = ATTACHED;
    relay->reset_by_guest |= result == -ECONNRESET || relay->guest.error == ECONNRESET;
    return true;
}

static void read_chunk(struct side *from, struct side *to)
{
    struct relay *relay = from->relay;
    size_t limit = mem_in_use() < HEAP_TIGHT_BYTES ? CHUNK_BYTES : TIGHT_CHUNK_BYTES;
    if (from->bulk && !to->deaf && !has_unsent(to) && !is_filtered(relay, from) &&
        splice_chunk(from, to))
        return;
    int64_t got = host_call(SYS_recvfrom, from->watch.fd, chunk, limit);
    if (got == -EAGAIN) {
        from->readable = false;
    } else if (got > 0) {
        from->bulk = (size_t)got >= BULK_BYTES;
        forward(from, to, chunk, (size_t)got);
    } else if (from != &relay->guest || guest_has_ended(relay, got)) {
        from->ended = true;
        if (got < 0 && !from->error)
            from->error = (int)-got;
        if (from == &relay->guest ? !relay->reset_by_guest : !from->error || from->error == EPIPE)
            forward(from, to, chunk, 0);
    }
}

static bool can_read(const struct side *from, const struct side *to)
{
    if (!from->readable || from->ended || from->relay->failed || !may_write(to))
        return false;
    /* The guest waits for its next descriptor, and an agreed pair holds little. */
    return from->relay->attachment == AGREED ||
           (!has_unsent(to) && from->unsent->length < ECHO_BYTES_MAX);
}

static void shut(struct side *side, int how)
{
    host_call(SYS_shutdown, side->watch.fd, how);
}

static void pass_end_on(const struct side *from, struct side *to, bool filter_is_done)
{
    bool is_done = is_filtered(from->relay, from) ? filter_is_done : from->ended;
    if (is_done && !to->shut && !has_unsent(to) && may_write(to)) {
        to->shut = true;
        shut(to, SHUT_WR);
    }
}

static void relay_free(struct relay *relay)
{
    stream_remove(&relay->stream);
    relays--;
    event_timer_cancel(&relay->next_turn);
    drop_pair(relay);
    event_watch_close(&relay->server.watch);
    pipe_return(relay->guest.pipe);
    pipe_return(relay->server.pipe);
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

/* A side that is known to be readable would only wake us with each further packet. */
static bool watch_side(struct side *side)
{
    uint32_t events = EPOLLET | (side->readable ? 0 : EPOLLIN) | (side->writable ? 0 : EPOLLOUT);
    return side->watch.fd < 0 || event_watch_set(&side->watch, events) == 0;
}

static bool is_quiet(const struct side *side)
{
    return !side->ended && !side->shut && !side->error && !has_unsent(side);
}

static bool has_nothing_to_check(const struct relay *relay)
{
    return relay->may_donate && !relay->filter && is_quiet(&relay->guest) &&
           is_quiet(&relay->server);
}

static void ask_to_detach(struct relay *relay)
{
    if (!relay->may_detach || relay->attachment != ATTACHED || !is_quiet(&relay->guest) ||
        !is_quiet(&relay->server))
        return;
    relay->attachment = ASKED;
    channel_send(&(struct egress_message){.id = relay->stream.id, .type = EGRESS_DETACH}, -1);
}

static void mark_used(struct relay *relay)
{
    list_remove(&relay->use);
    list_append(&attached, &relay->use);
}

static void free_some_descriptors(void)
{
    for (int i = 0; i < DETACHES_PER_TURN && !list_empty(&attached); i++) {
        struct relay *oldest = container_of(attached.next, struct relay, use);
        ask_to_detach(oldest);
        mark_used(oldest);
    }
}

/* Gives the guest a pair, or tries again later. The host hands out the lowest free descriptor, so a
 * high one shows that few are left. */
static int attach(struct relay *relay)
{
    int fd = channel_send_pair(&relay->answer, SOCK_STREAM);
    if (fd < 0 || (uint64_t)fd >= first_scarce_descriptor)
        free_some_descriptors();
    if (fd < 0) {
        event_timer_arm(&relay->next_turn, ATTACH_RETRY_NS);
        return relay->may_detach && ++relay->attach_tries < ATTACH_TRIES ? 0 : fd;
    }
    relay->answer.type = EGRESS_ATTACH;
    relay->guest.watch.fd = fd;
    relay->guest.writable = true;
    relay->attachment = ATTACHED;
    relay->attach_tries = relay->is_wanted = 0;
    mark_used(relay);
    event_timer_arm(&relay->next_turn, 0);
    return 0;
}

/* For a stream with no pair. False if that has freed the relay. */
static bool go_on_detached(struct relay *relay)
{
    int err = 0;
    bool donates = has_nothing_to_check(relay);
    if (donates) {
        relay->answer.is_relayed = false;
        event_watch_stop(&relay->server.watch);
        err = donate(relay->answer, fd_take(&relay->server.watch.fd), &relay->stream.grounds);
    } else if (relay->is_wanted || relay->server.readable || has_unsent(&relay->guest) ||
               !channel_is_open()) {
        err = attach(relay);
    }
    if (err < 0)
        channel_fail(relay->stream.id, err);
    if (err == 0 && !donates)
        return true;
    relay_free(relay);
    return false;
}

/* Passes on whatever ends there are, and frees the relay if it is over. EPIPE from the server means
 * that it had closed in good order before it was written to. */
static void settle(struct relay *relay)
{
    struct side *guest = &relay->guest;
    struct side *server = &relay->server;
    bool server_broke = server->error && server->error != EPIPE;
    bool guest_has_all = server->ended && !has_unsent(guest);
    bool server_has_all = guest->ended && !has_unsent(server);
    if (relay->failed || relay->reset_by_guest || (server_broke && guest_has_all)) {
        relay_abort(relay, server_broke ? server->error : ECONNRESET);
        return;
    }
    if (server_has_all && (guest_has_all || guest->hung_up)) {
        relay_free(relay);
        return;
    }
    if (relay->attachment == DETACHED && !go_on_detached(relay))
        return;
    if (has_nothing_to_check(relay))
        ask_to_detach(relay);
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
    if (relay->attachment != DETACHED)
        mark_used(relay);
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

static void hear_detach(struct relay *relay, bool agrees)
{
    if (relay->attachment != ASKED)
        return;
    relay->attachment = agrees ? AGREED : ATTACHED;
    relay->may_detach = agrees;
    if (agrees) {
        shut(&relay->guest, SHUT_RD); /* A sentry that holds on to the pair can add no more. */
        relay->guest.readable = true;
    }
}

/* Only a reset runs the relay from here, where it could not hear the channel's later messages. What
 * the guest wrote before a reset still goes out, as far as the server's socket has room. */
static void hear(struct stream *stream, const struct egress_message *message)
{
    struct relay *relay = container_of(stream, struct relay, stream);
    if (message->type == EGRESS_RESET) {
        relay->reset_by_guest = true;
        relay->guest.readable = relay->attachment != DETACHED;
        if (!relay->running)
            run(relay);
        return;
    }
    if (message->type == EGRESS_DETACH)
        hear_detach(relay, !message->error);
    else
        relay->is_wanted |= relay->attachment >= AGREED;
    event_timer_arm(&relay->next_turn, 0);
}

static void cut(struct stream *stream)
{
    relay_abort(container_of(stream, struct relay, stream), ECONNRESET);
}

int relay_start(const struct egress_message *answer, int server, const struct relay_terms *terms)
{
    static const struct stream_ops ops = {.hear = hear, .cut = cut};
    struct relay *relay = mem_alloc(sizeof(*relay));
    if (!relay) {
        host_close(server);
        return -ENOBUFS;
    }
    *relay = (struct relay){.stream = {.id = answer->id, .ops = &ops, .grounds = *terms->grounds},
                            .next_turn.fire = take_turn,
                            .may_detach = terms->may_detach,
                            .may_donate = terms->may_donate,
                            .is_wanted = true,
                            .attachment = DETACHED,
                            .answer = *answer};
    stream_add(&relay->stream);
    list_init(&relay->use);
    relays++;
    relay->guest = relay->server =
        (struct side){.watch = {.fd = -1, .ready = side_ready}, .relay = relay, .writable = true};
    relay->guest.unsent = &relay->output.to_guest;
    relay->server.unsent = &relay->output.to_server;
    relay->server.watch.fd = server;
    const char *name = terms->grounds->name;
    relay->filter = *name ? inspect_new(name) : NULL;
    if (*name && !relay->filter) {
        relay_free(relay);
        return -ENOBUFS;
    }
    if (terms->early_length)
        forward(&relay->server, &relay->guest, terms->early, terms->early_length);
    run(relay);
    return 0;
}
