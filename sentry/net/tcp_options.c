/* TCP's buffer sizes, statistics, and the options that are more than an integer to keep. */
#include <string.h>

#include "base/host.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/net/interface.h"
#include "sentry/net/stream.h"
#include "sentry/net/tcp.h"

/* What Linux's tuning makes of the send buffer as soon as a loopback connection is up. */
#define GROWN_SNDBUF_BYTES 2626560
#define SEGMENT_DEFAULT_BYTES 536
#define SEGMENT_MIN_BYTES 88
#define SEGMENT_LOOPBACK_BYTES 65483
#define SEGMENT_OUTSIDE_BYTES 1448
#define RETRANSMIT_MIN_US 200000
#define INITIAL_WINDOW_SEGMENTS 10

/* The least, the default and the most. */
static int64_t send_sizes[3] = {4096, 16384, 4 * MIB}, receive_sizes[3] = {4096, 131072, 6 * MIB};
SYSCTL(tcp_wmem, .path = "net/ipv4/tcp_wmem", .values = send_sizes, .count = 3, .min = 1,
       .max = SOCKET_BUFFER_MAX);
SYSCTL(tcp_rmem, .path = "net/ipv4/tcp_rmem", .values = receive_sizes, .count = 3, .min = 1,
       .max = SOCKET_BUFFER_MAX);

static const char congestion_names[][LINUX_TCP_CA_NAME_MAX] = {"cubic", "reno"};

void tcp_size_buffers(struct socket *socket)
{
    int64_t grown = socket->state == SOCKET_CONNECTED ? MIN(GROWN_SNDBUF_BYTES, send_sizes[2]) : 0;
    if (!socket->options.sndbuf_chosen)
        socket->options.values[OPTION_SNDBUF] = (int32_t)MAX(send_sizes[1], grown);
    if (!socket->options.rcvbuf_chosen)
        socket->options.values[OPTION_RCVBUF] = (int32_t)receive_sizes[1];
}

static uint32_t segment_limit(const struct socket *socket, uint32_t otherwise)
{
    uint32_t chosen = socket ? socket_option(socket, OPTION_TCP_MAXSEG) : 0;
    return chosen ? chosen : otherwise;
}

uint32_t tcp_segment_size(const struct socket *socket)
{
    if (socket->state != SOCKET_CONNECTED)
        return segment_limit(socket, SEGMENT_DEFAULT_BYTES);
    if (socket->host)
        return MIN(segment_limit(socket, SEGMENT_OUTSIDE_BYTES), SEGMENT_OUTSIDE_BYTES);
    return MIN(segment_limit(socket, SEGMENT_LOOPBACK_BYTES),
               segment_limit(socket->peer, SEGMENT_LOOPBACK_BYTES));
}

void tcp_describe(const struct socket *socket, struct linux_tcp_info *info)
{
    const struct tcp_socket *tcp = tcp_of(socket);
    uint32_t segment = tcp_segment_size(socket);
    uint32_t received = socket->peer ? tcp_of(socket->peer)->sends : 0;
    *info = (struct linux_tcp_info){
        .state = socket_tcp_state(socket),
        .rto = RETRANSMIT_MIN_US,
        .snd_mss = segment,
        .rcv_mss = segment,
        .advmss = segment,
        .unacked = socket->backlog_length, /* A listener's figures take these two places. */
        .sacked = socket->backlog_max,
        .pmtu = socket->host ? OUTSIDE_MTU : LOOPBACK_MTU,
        .rtt = socket->state == SOCKET_CONNECTED, /* The least that programs can divide by. */
        .snd_ssthresh = INT32_MAX,
        .snd_cwnd = INITIAL_WINDOW_SEGMENTS,
        .rcv_space = socket_option(socket, OPTION_RCVBUF),
        .pacing_rate = UINT64_MAX,
        .max_pacing_rate = UINT64_MAX,
        .bytes_acked = tcp->bytes_sent,
        .bytes_sent = tcp->bytes_sent,
        .bytes_received = ring_end(&socket->ring),
        .segs_out = tcp->sends,
        .data_segs_out = tcp->sends,
        .segs_in = received,
        .data_segs_in = received,
        .snd_wnd = socket->peer ? socket_option(socket->peer, OPTION_RCVBUF) : 0,
    };
}

static int set_congestion(struct socket *socket, const struct option_call *call)
{
    char name[LINUX_TCP_CA_NAME_MAX];
    int err = call->length ? option_read_text(call, name, sizeof(name)) : -EINVAL;
    if (err < 0)
        return err;
    for (size_t i = 0; i < ARRAY_SIZE(congestion_names); i++) {
        if (strcmp(name, congestion_names[i]) == 0) {
            tcp_of(socket)->congestion = i;
            return 0;
        }
    }
    return -ENOENT;
}

static int set_fastopen_keys(struct tcp_socket *tcp, const struct option_call *call)
{
    uint8_t keys[sizeof(tcp->fastopen_keys)];
    if (call->length != LINUX_TCP_FASTOPEN_KEY_BYTES && call->length != sizeof(keys))
        return -EINVAL;
    int err = option_read(call, keys, call->length);
    if (err < 0)
        return err;
    memcpy(tcp->fastopen_keys, keys, call->length);
    tcp->fastopen_key_bytes = (uint8_t)call->length;
    return 0;
}

static int set_integer(struct socket *socket, const struct option_call *call)
{
    int32_t value;
    int err = option_read(call, &value, sizeof(value));
    if (err < 0)
        return err;
    if (call->name == LINUX_TCP_MAXSEG && value && value < SEGMENT_MIN_BYTES)
        return -EINVAL;
    bool pushes = call->name == LINUX_TCP_CORK ? !value : call->name == LINUX_TCP_NODELAY && value;
    if (pushes && socket->peer)
        stream_uncork(socket->peer);
    return option_set_integer(socket, call);
}

int tcp_set_option(struct socket *socket, const struct option_call *call)
{
    if (call->level != LINUX_IPPROTO_TCP)
        return inet_set_option(socket, call);
    switch (call->name) {
    case LINUX_TCP_CONGESTION:
        return set_congestion(socket, call);
    case LINUX_TCP_ULP:
        return -ENOENT; /* as with no such module, TLS for one */
    case LINUX_TCP_FASTOPEN_KEY:
        return set_fastopen_keys(tcp_of(socket), call);
    case LINUX_TCP_MD5SIG:
    case LINUX_TCP_MD5SIG_EXT: /* Nothing would be signed; Linux says so where MD5 is barred. */
        return call->length < LINUX_TCP_MD5SIG_BYTES ? -EINVAL : -EOPNOTSUPP;
    case LINUX_TCP_REPAIR_OPTIONS:
        return -EINVAL; /* outside repair mode */
    case LINUX_TCP_QUEUE_SEQ:
        return socket->state == SOCKET_IDLE ? -EINVAL : -EPERM; /* No queue is being repaired. */
    case LINUX_TCP_REPAIR:
    case LINUX_TCP_REPAIR_QUEUE:
    case LINUX_TCP_REPAIR_WINDOW:
    case LINUX_TCP_AO_REPAIR:
    case LINUX_TCP_TIMESTAMP:
        return -EPERM; /* These need repair mode, which nobody may enter. */
    default:
        return set_integer(socket, call);
    }
}

int tcp_get_option(struct socket *socket, const struct option_call *call, struct buffer *out)
{
    if (call->level != LINUX_IPPROTO_TCP)
        return inet_get_option(socket, call, out);
    switch (call->name) {
    case LINUX_TCP_MAXSEG:
        return option_answer(out, (int32_t)tcp_segment_size(socket));
    case LINUX_TCP_INFO: {
        struct linux_tcp_info info;
        tcp_describe(socket, &info);
        buffer_append(out, &info, sizeof(info));
        return 0;
    }
    case LINUX_TCP_CONGESTION:
        buffer_append(out, congestion_names[tcp_of(socket)->congestion], LINUX_TCP_CA_NAME_MAX);
        return 0;
    case LINUX_TCP_TIMESTAMP:
        return option_answer(out, (int32_t)(host_monotonic_ns() / NS_PER_MS));
    case LINUX_TCP_REPAIR:
    case LINUX_TCP_IS_MPTCP:
        return option_answer(out, 0);
    case LINUX_TCP_REPAIR_QUEUE:
    case LINUX_TCP_QUEUE_SEQ:
    case LINUX_TCP_REPAIR_WINDOW:
    case LINUX_TCP_ZEROCOPY_RECEIVE: /* It needs a mapping of the socket, and there is none. */
        return -EINVAL;
    case LINUX_TCP_AO_REPAIR:
        return -EPERM;
    case LINUX_TCP_FASTOPEN_KEY:
        buffer_append(out, tcp_of(socket)->fastopen_keys, tcp_of(socket)->fastopen_key_bytes);
        return 0;
    case LINUX_TCP_CC_INFO:
    case LINUX_TCP_SAVED_SYN:
    case LINUX_TCP_ULP:
        return 0; /* Each is empty. */
    default:
        return option_get_integer(socket, call, out);
    }
}
