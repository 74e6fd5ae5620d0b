/* Donated sockets. The sentry may hold on to one whatever it says, so egress lets go of a kept
 * socket only after it has made it useless to every holder. */
#include "egress/donation.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/host.h"
#include "egress/channel.h"
#include "egress/stream.h"

struct donation {
    struct stream stream;
    int fd;
};

static bool keeps;

void donations_keep(void)
{
    keeps = true;
}

static void donation_free(struct donation *donation)
{
    /* A lingering close, which the sentry can ask for, would make egress wait. */
    static const struct linger off = {0};
    host_call(SYS_setsockopt, donation->fd, SOL_SOCKET, SO_LINGER, &off, sizeof(off));
    host_close(donation->fd);
    stream_remove(&donation->stream);
    mem_free(donation);
}

/* Disconnecting sends a reset, and drops what is queued. It would also let the socket connect
 * anew, so that is tied to a device that does not exist, which only a capability can undo. */
static void reset(struct stream *stream)
{
    static const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    static const int no_device = INT32_MAX;
    struct donation *donation = container_of(stream, struct donation, stream);
    if (host_call(SYS_connect, donation->fd, &nowhere, sizeof(nowhere)) < 0)
        host_call(SYS_shutdown, donation->fd, SHUT_RDWR);
    host_call(SYS_setsockopt, donation->fd, SOL_SOCKET, SO_BINDTOIFINDEX, &no_device,
              sizeof(no_device));
    donation_free(donation);
}

static void hear(struct stream *stream, const struct egress_message *message)
{
    struct donation *donation = container_of(stream, struct donation, stream);
    if (message->type == EGRESS_RESET) {
        reset(stream);
    } else if (message->type == EGRESS_CLOSE) {
        host_call(SYS_shutdown, donation->fd, SHUT_RDWR);
        donation_free(donation);
    }
}

int donate(struct egress_message message, int fd, const struct grounds *grounds)
{
    static const struct stream_ops ops = {.hear = hear, .cut = reset};
    if (keeps) {
        AUTO(mem) struct donation *donation = MEM_NEW(struct donation);
        int kept = donation ? (int)host_call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0) : -ENOBUFS;
        if (kept < 0) {
            host_close(fd);
            return kept;
        }
        *donation = (struct donation){{.id = message.id, .ops = &ops, .grounds = *grounds}, kept};
        stream_add(&TAKE(donation)->stream);
        message.flags |= EGRESS_KEPT;
    }
    channel_send(&message, fd);
    return 0;
}
