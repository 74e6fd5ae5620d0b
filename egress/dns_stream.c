/* DNS over TCP: each message follows its length in two bytes. No query is read while replies are
 * unsent or many are due, which bounds the memory of a client that never reads. */
#include <unistd.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "egress/dns.h"
#include "egress/loop.h"

#define STREAMS_MAX 256
#define QUERY_BYTES_MAX 4096
#define WAITING_MAX 8 /* questions of one stream */
#define IDLE_NS (30 * NS_PER_SEC)
#define LENGTH_BYTES 2

struct dns_stream {
    struct event_watch watch;
    struct event_timer idle;
    struct dns_client client;
    struct buffer output;
    size_t sent, received;
    bool ended; /* no more queries will come */
    uint8_t input[LENGTH_BYTES + QUERY_BYTES_MAX];
};

static size_t open_count;

static void stream_close(struct event_timer *timer)
{
    struct dns_stream *stream = container_of(timer, struct dns_stream, idle);
    dns_forget(&stream->client);
    event_timer_cancel(&stream->idle);
    event_watch_close(&stream->watch);
    buffer_cleanup(&stream->output);
    mem_free(stream);
    open_count--;
}

/* Waits for what comes next, or closes the stream from the loop. */
static void stream_update(struct dns_stream *stream, bool failed)
{
    uint32_t events = 0;
    if (stream->output.length > 0)
        events = EPOLLOUT;
    else if (!stream->ended && stream->client.waiting < WAITING_MAX)
        events = EPOLLIN;
    bool over = failed || stream->output.failed || (!events && stream->client.waiting == 0);
    if (event_watch_set(&stream->watch, over ? 0 : events) < 0)
        over = true;
    event_timer_arm(&stream->idle, over ? 0 : IDLE_NS);
}

static void stream_reply(struct dns_client *client, const uint8_t *message, size_t length)
{
    struct dns_stream *stream = container_of(client, struct dns_stream, client);
    const uint8_t prefix[LENGTH_BYTES] = {(uint8_t)(length >> 8), (uint8_t)length};
    buffer_append(&stream->output, prefix, sizeof(prefix));
    buffer_append(&stream->output, message, length);
    stream_update(stream, false);
}

static bool stream_send(struct dns_stream *stream)
{
    ssize_t count = send(stream->watch.fd, stream->output.data + stream->sent,
                         stream->output.length - stream->sent, MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN;
    stream->sent += (size_t)count;
    if (stream->sent == stream->output.length) {
        buffer_cleanup(&stream->output);
        stream->sent = 0;
    }
    return true;
}

/* How much `input` holds when its next part is whole. */
static size_t bytes_wanted(const struct dns_stream *stream)
{
    if (stream->received < LENGTH_BYTES)
        return LENGTH_BYTES;
    return LENGTH_BYTES + ((size_t)stream->input[0] << 8 | stream->input[1]);
}

static bool stream_receive(struct dns_stream *stream)
{
    if (bytes_wanted(stream) > sizeof(stream->input))
        return false;
    ssize_t count = recv(stream->watch.fd, stream->input + stream->received,
                         bytes_wanted(stream) - stream->received, 0);
    if (count < 0)
        return errno == EAGAIN;
    stream->ended = count == 0;
    stream->received += (size_t)count;
    if (stream->received == bytes_wanted(stream)) {
        dns_ask(&stream->client, stream->input + LENGTH_BYTES, stream->received - LENGTH_BYTES);
        stream->received = 0;
    }
    return true;
}

static void stream_ready(struct event_watch *watch, UNUSED uint32_t events)
{
    struct dns_stream *stream = container_of(watch, struct dns_stream, watch);
    bool fine = stream->output.length > 0 ? stream_send(stream) : stream_receive(stream);
    stream_update(stream, !fine);
}

int dns_serve_stream(int fd)
{
    struct dns_stream *stream = open_count < STREAMS_MAX ? MEM_NEW(struct dns_stream) : NULL;
    if (!stream) {
        close(fd);
        return -ENOBUFS;
    }
    open_count++;
    stream->watch = (struct event_watch){.fd = fd, .ready = stream_ready};
    stream->idle.fire = stream_close;
    stream->client = (struct dns_client){.reply = stream_reply, .stream = true};
    stream_update(stream, false);
    return 0;
}
