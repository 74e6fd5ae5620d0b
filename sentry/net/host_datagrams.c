/* Datagrams to and from the outside, which egress relays. */
#include "sentry/net/host_datagrams.h"

#include <string.h>

#include "base/host.h"

/* So that a flood leaves guests time to run. */
#define DATAGRAMS_PER_ROUND 64

/* Used only under the kernel lock. */
static struct {
    struct egress_datagram header;
    char payload[EGRESS_DATAGRAM_MAX];
} packet;

void host_datagrams_close(struct host_datagrams *self)
{
    watch_cancel(&self->watch);
    host_close(fd_take(&self->watch.fd));
    waitq_wake_all(&self->senders, LINUX_POLLOUT);
}

static void pass_on(struct host_datagrams *self, size_t length)
{
    struct message *message = message_new(length);
    if (!message)
        return;
    memcpy(message->data, packet.payload, length);
    struct endpoint peer = endpoint_from_egress(&packet.header.peer);
    self->arrived(self, &peer, message, -packet.header.error);
}

static void channel_ready(struct watch *watch, UNUSED uint32_t poll_events)
{
    struct host_datagrams *self = container_of(watch, struct host_datagrams, watch);
    waitq_wake_all(&self->senders, LINUX_POLLOUT);
    for (int round = 0; round < DATAGRAMS_PER_ROUND; round++) {
        int64_t length = host_receive(watch->fd, &packet, sizeof(packet), NULL, NULL, false);
        if (length == -EAGAIN)
            break;
        if (length < (int64_t)sizeof(packet.header)) {
            host_datagrams_close(self); /* The next send opens another. */
            return;
        }
        pass_on(self, length - sizeof(packet.header));
    }
    if (watch_arm(watch, LINUX_POLLIN) < 0)
        host_datagrams_close(self);
}

void host_datagrams_init(struct host_datagrams *self,
                         void (*arrived)(struct host_datagrams *, const struct endpoint *,
                                         struct message *, int))
{
    *self =
        (struct host_datagrams){.arrived = arrived, .watch = {.fd = -1, .ready = channel_ready}};
    waitq_init(&self->senders);
}

int host_datagrams_adopt(struct host_datagrams *self, int fd)
{
    host_datagrams_close(self);
    self->watch.fd = fd;
    int err = watch_arm(&self->watch, LINUX_POLLIN);
    if (err < 0)
        host_datagrams_close(self);
    return err;
}

static int open_channel(struct task *task, struct host_datagrams *self)
{
    AUTO(fd) int fd = -1;
    int err = egress_call(task, &(struct egress_message){.type = EGRESS_OPEN_UDP}, &fd);
    /* Another thread may have been quicker. */
    return err < 0 || self->watch.fd >= 0 ? err : host_datagrams_adopt(self, fd_take(&fd));
}

static int64_t send_packet(const struct host_datagrams *self, const struct endpoint *peer,
                           const struct message *message)
{
    packet.header = (struct egress_datagram){.peer = endpoint_to_egress(peer)};
    memcpy(packet.payload, message->data, message->length);
    size_t bytes = sizeof(packet.header) + message->length;
    return host_send(self->watch.fd, &packet, bytes, NULL, 0, false);
}

int host_datagrams_send(struct task *task, struct host_datagrams *self, const struct endpoint *peer,
                        const struct message *message)
{
    for (;;) {
        int err = self->watch.fd < 0 ? open_channel(task, self) : 0;
        if (err < 0 || send_packet(self, peer, message) != -EAGAIN)
            return err;
        if (watch_arm(&self->watch, LINUX_POLLIN | LINUX_POLLOUT) < 0)
            return -ENOBUFS;
        err = waitq_wait_killable(&self->senders, task);
        if (err < 0)
            return err;
    }
}
