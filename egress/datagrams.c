/* The framing of datagrams between the sentry and egress. */
#include "egress/datagrams.h"

#include <sys/uio.h>

#include "base/alloc.h"
#include "base/host.h"
#include "egress/channel.h"
#include "egress/loop.h"
#include "egress/udp.h"

#define DATAGRAMS_PER_TURN 64

struct carrier {
    struct event_watch watch;
    struct udp_relay relay;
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
    udp_close(&carrier->relay);
    event_watch_close(&carrier->watch);
    mem_free(carrier);
    carrier_count--;
}

static void hear_guest(struct event_watch *watch, UNUSED uint32_t events)
{
    static struct {
        struct egress_datagram head;
        char payload[EGRESS_DATAGRAM_MAX];
    } message;
    struct carrier *carrier = container_of(watch, struct carrier, watch);
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        int64_t length = host_receive(
            watch->fd, &message, sizeof(message.head) + sizeof(message.payload), NULL, NULL, false);
        if (length == -EAGAIN || length == -ECONNRESET)
            return;
        if (length < (int64_t)sizeof(message.head)) {
            carrier_free(carrier);
            return;
        }
        struct ip_address to = channel_ip(&message.head.peer);
        udp_send(&carrier->relay, &to, message.head.peer.port, message.payload,
                 (size_t)length - sizeof(message.head));
    }
}

int datagrams_open(const struct rules *rules, uint64_t id)
{
    struct carrier *carrier = carrier_count < DATAGRAM_SOCKETS_MAX ? MEM_NEW(struct carrier) : NULL;
    if (!carrier)
        return -ENOBUFS;
    carrier_count++;
    struct egress_message answer = {.id = id, .type = EGRESS_ANSWER};
    int fd = channel_send_pair(&answer, SOCK_SEQPACKET);
    carrier->watch = (struct event_watch){.fd = fd, .ready = hear_guest};
    carrier->relay = (struct udp_relay){.rules = rules, .deliver = deliver, .fail = fail};
    if (fd < 0 || event_watch_set(&carrier->watch, EPOLLIN) < 0)
        carrier_free(carrier);
    return MIN(fd, 0);
}

size_t datagrams_count(void)
{
    return carrier_count;
}
