/* The framing of datagrams between the sentry and egress. */
#include "egress/datagrams.h"

#include <sys/uio.h>

#include "base/alloc.h"
#include "base/host.h"
#include "egress/channel.h"
#include "egress/loop.h"
#include "egress/stream.h"
#include "egress/udp.h"
#include "egress/udp_port.h"

#define DATAGRAMS_PER_TURN 64
#define DATAGRAMS_AT_CLOSE 1024 /* more than a pair holds */

struct carrier {
    struct event_watch watch;
    struct udp_relay relay;
    struct udp_port *port; /* in a container */
    struct stream stream;  /* added along with the port */
};

static size_t carrier_count;

static void send_to_guest(struct udp_relay *relay, struct egress_datagram head, const void *data,
                          size_t length)
{
    struct iovec parts[] = {{&head, sizeof(head)}, {(void *)data, length}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
    host_call(SYS_sendmsg, container_of(relay, struct carrier, relay)->watch.fd, &message,
              MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void deliver(struct udp_relay *relay, const struct ip_address *from, uint16_t port,
                    const void *data, size_t length)
{
    send_to_guest(relay, (struct egress_datagram){channel_address(from, port), 0}, data, length);
}

static void fail(struct udp_relay *relay, const struct ip_address *to, uint16_t port, int error)
{
    struct egress_datagram head = {channel_address(to, port), (uint16_t)-error};
    send_to_guest(relay, head, NULL, 0);
}

static void carrier_free(struct carrier *carrier)
{
    if (carrier->port)
        stream_remove(&carrier->stream);
    udp_port_close(carrier->port);
    udp_close(&carrier->relay);
    event_watch_close(&carrier->watch);
    mem_free(carrier);
    carrier_count--;
}

/* False at the end of the pair. */
static bool carry(struct carrier *carrier, int count)
{
    static struct {
        struct egress_datagram head;
        char payload[EGRESS_DATAGRAM_MAX];
    } message;
    for (int i = 0; i < count; i++) {
        int64_t length =
            host_receive(carrier->watch.fd, &message,
                         sizeof(message.head) + sizeof(message.payload), NULL, NULL, false);
        if (length == -EAGAIN)
            break;
        if (length == -ECONNRESET)
            continue;
        if (length < (int64_t)sizeof(message.head))
            return false;
        struct ip_address to = channel_ip(&message.head.peer);
        size_t bytes = (size_t)length - sizeof(message.head);
        if (carrier->port)
            udp_port_send(carrier->port, &message.head.peer, message.payload, bytes);
        else
            udp_send(&carrier->relay, &to, message.head.peer.port, message.payload, bytes);
    }
    return true;
}

static void hear_guest(struct event_watch *watch, UNUSED uint32_t events)
{
    struct carrier *carrier = container_of(watch, struct carrier, watch);
    if (!carry(carrier, DATAGRAMS_PER_TURN))
        carrier_free(carrier);
}

/* The next request may bind the same port, so this cannot wait for the pair's end. */
static void release(struct stream *stream)
{
    struct carrier *carrier = container_of(stream, struct carrier, stream);
    carry(carrier, DATAGRAMS_AT_CLOSE);
    carrier_free(carrier);
}

static void hear(struct stream *stream, const struct egress_message *message)
{
    if (message->type == EGRESS_RESET)
        release(stream);
}

int datagrams_open(const struct rules *rules, const struct egress_message *request)
{
    static const struct stream_ops ops = {.hear = hear, .cut = release};
    struct carrier *carrier = carrier_count < DATAGRAM_SOCKETS_MAX ? MEM_NEW(struct carrier) : NULL;
    if (!carrier)
        return -ENOBUFS;
    carrier_count++;
    carrier->relay = (struct udp_relay){.rules = rules, .deliver = deliver, .fail = fail};
    carrier->stream = (struct stream){.id = request->id, .ops = &ops};
    struct egress_message answer = {.id = request->id, .type = EGRESS_ANSWER};
    int err = request->type == EGRESS_BIND_UDP
                  ? udp_port_open(request, &carrier->relay, &answer.local, &carrier->port)
                  : 0;
    if (carrier->port)
        stream_add(&carrier->stream);
    int fd = err < 0 ? err : channel_send_pair(&answer, SOCK_SEQPACKET);
    carrier->watch = (struct event_watch){.fd = fd, .ready = hear_guest};
    if (fd < 0 || event_watch_set(&carrier->watch, EPOLLIN) < 0)
        carrier_free(carrier);
    return MIN(fd, 0);
}

size_t datagrams_count(void)
{
    return carrier_count;
}
