/* The integer socket options of every level: their defaults and their ranges. */
#include "abi/inet.h"
#include "abi/netlink.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/kernel/task.h"
#include "sentry/net/host_stream.h"

static int64_t send_default = 212992, receive_default = 212992, default_ttl = 64, v6_only;
static int64_t keepalive_time = 7200, keepalive_interval = 75, keepalive_probes = 9;
static int64_t syn_retries = 6, fin_timeout = 60;

#define DEFAULT_SYSCTL(name, file, low, high)                                                      \
    SYSCTL(name, .path = (file), .values = &(name), .count = 1, .min = (low), .max = (high))
DEFAULT_SYSCTL(send_default, "net/core/wmem_default", SOCKET_SNDBUF_MIN, SOCKET_BUFFER_MAX);
DEFAULT_SYSCTL(receive_default, "net/core/rmem_default", SOCKET_RCVBUF_MIN, SOCKET_BUFFER_MAX);
DEFAULT_SYSCTL(default_ttl, "net/ipv4/ip_default_ttl", 1, 255);
DEFAULT_SYSCTL(v6_only, "net/ipv6/bindv6only", 0, 1);
DEFAULT_SYSCTL(keepalive_time, "net/ipv4/tcp_keepalive_time", 1, INT32_MAX);
DEFAULT_SYSCTL(keepalive_interval, "net/ipv4/tcp_keepalive_intvl", 1, INT32_MAX);
DEFAULT_SYSCTL(keepalive_probes, "net/ipv4/tcp_keepalive_probes", 1, 255);
DEFAULT_SYSCTL(syn_retries, "net/ipv4/tcp_syn_retries", 1, 127);
DEFAULT_SYSCTL(fin_timeout, "net/ipv4/tcp_fin_timeout", 0, INT32_MAX);

enum option_kind {
    KIND_FLAG,      /* any value but 0 is 1 */
    KIND_RANGE,     /* -EINVAL outside the range */
    KIND_RESETTING, /* the same, but -1 restores the default */
    KIND_CLAMPED,   /* moved into the range */
};

struct option_row {
    int level, name;
    enum option_kind kind;
    int32_t min, max, initial;
    const int64_t *sysctl; /* in place of `initial` */
};

/* clang-format off */
#define SOCKET(option) .level = LINUX_SOL_SOCKET, .name = LINUX_SO_##option
#define IP(option) .level = LINUX_IPPROTO_IP, .name = LINUX_IP_##option
#define IPV6(option) .level = LINUX_IPPROTO_IPV6, .name = LINUX_IPV6_##option
#define TCP(option) .level = LINUX_IPPROTO_TCP, .name = LINUX_TCP_##option
#define UDP(option) .level = LINUX_IPPROTO_UDP, .name = LINUX_UDP_##option
#define UDPLITE(option) .level = LINUX_IPPROTO_UDPLITE, .name = LINUX_UDPLITE_##option
#define NETLINK(option) .level = LINUX_SOL_NETLINK, .name = LINUX_NETLINK_##option
#define RANGE(low, high) .kind = KIND_RANGE, .min = (low), .max = (high)
#define RESETTING(low, high) .kind = KIND_RESETTING, .min = (low), .max = (high)
#define CLAMPED(low, high) .kind = KIND_CLAMPED, .min = (low), .max = (high)
#define ANY RANGE(INT32_MIN, INT32_MAX)

static const struct option_row rows[] = {
    [OPTION_REUSEADDR] = {SOCKET(REUSEADDR)},
    [OPTION_REUSEPORT] = {SOCKET(REUSEPORT)},
    [OPTION_SNDBUF] = {SOCKET(SNDBUF), ANY, .sysctl = &send_default},
    [OPTION_RCVBUF] = {SOCKET(RCVBUF), ANY, .sysctl = &receive_default},
    [OPTION_KEEPALIVE] = {SOCKET(KEEPALIVE)},
    [OPTION_OOBINLINE] = {SOCKET(OOBINLINE)},
    [OPTION_PASSCRED] = {SOCKET(PASSCRED)},
    [OPTION_RCVLOWAT] = {SOCKET(RCVLOWAT), CLAMPED(1, INT32_MAX), .initial = 1},
    [OPTION_TIMESTAMP] = {SOCKET(TIMESTAMP)},
    [OPTION_TIMESTAMPNS] = {SOCKET(TIMESTAMPNS)},
    [OPTION_PEEK_OFF] = {SOCKET(PEEK_OFF), ANY, .initial = -1},
    [OPTION_IFINDEX] = {SOCKET(BINDTOIFINDEX), RANGE(0, INT32_MAX)},
    [OPTION_IP_TOS] = {IP(TOS), ANY},
    [OPTION_IP_TTL] = {IP(TTL), RESETTING(1, 255), .sysctl = &default_ttl},
    [OPTION_IP_PKTINFO] = {IP(PKTINFO)},
    [OPTION_IP_RECVERR] = {IP(RECVERR)},
    [OPTION_IP_RECVTTL] = {IP(RECVTTL)},
    [OPTION_IP_RECVTOS] = {IP(RECVTOS)},
    [OPTION_IP_RECVORIGDSTADDR] = {IP(RECVORIGDSTADDR)},
    [OPTION_IP_FREEBIND] = {IP(FREEBIND)},
    [OPTION_IPV6_FREEBIND] = {IPV6(FREEBIND)},
    [OPTION_IPV6_HOPS] = {IPV6(UNICAST_HOPS), RESETTING(0, 255), .initial = 64},
    [OPTION_IPV6_TCLASS] = {IPV6(TCLASS), RESETTING(0, 255)},
    [OPTION_IPV6_RECVERR] = {IPV6(RECVERR)},
    [OPTION_IPV6_V6ONLY] = {IPV6(V6ONLY), .sysctl = &v6_only},
    [OPTION_IPV6_RECVPKTINFO] = {IPV6(RECVPKTINFO)},
    [OPTION_IPV6_RECVHOPLIMIT] = {IPV6(RECVHOPLIMIT)},
    [OPTION_IPV6_RECVTCLASS] = {IPV6(RECVTCLASS)},
    [OPTION_IPV6_RECVORIGDSTADDR] = {IPV6(RECVORIGDSTADDR)},
    [OPTION_TCP_MAXSEG] = {TCP(MAXSEG), RANGE(0, 32767)},
    [OPTION_TCP_CORK] = {TCP(CORK)},
    [OPTION_TCP_KEEPIDLE] = {TCP(KEEPIDLE), RANGE(1, 32767), .sysctl = &keepalive_time},
    [OPTION_TCP_KEEPINTVL] = {TCP(KEEPINTVL), RANGE(1, 32767), .sysctl = &keepalive_interval},
    [OPTION_TCP_KEEPCNT] = {TCP(KEEPCNT), RANGE(1, 127), .sysctl = &keepalive_probes},
    [OPTION_TCP_SYNCNT] = {TCP(SYNCNT), RANGE(1, 127), .sysctl = &syn_retries},
    [OPTION_TCP_USER_TIMEOUT] = {TCP(USER_TIMEOUT), RANGE(0, INT32_MAX)},
    [OPTION_TCP_INQ] = {TCP(INQ), RANGE(0, 1)},
    [OPTION_UDP_CORK] = {UDP(CORK)},
    [OPTION_NETLINK_PKTINFO] = {NETLINK(PKTINFO)},
    [OPTION_NETLINK_CAP_ACK] = {NETLINK(CAP_ACK)},

    [OPTION_NAMED_COUNT] = {SOCKET(DEBUG)},
    {SOCKET(DONTROUTE)},
    {SOCKET(BROADCAST)},
    {SOCKET(NO_CHECK)},
    {SOCKET(PRIORITY), ANY},
    {SOCKET(BSDCOMPAT), CLAMPED(0, 0)},
    {SOCKET(PASSSEC)},
    {SOCKET(MARK), ANY},
    {SOCKET(BUSY_POLL), RANGE(0, INT32_MAX)},
    {SOCKET(MAX_PACING_RATE), ANY, .initial = -1},
    {SOCKET(INCOMING_CPU), ANY, .initial = -1},
    {SOCKET(WIFI_STATUS)},
    {SOCKET(NOFCS)},
    {SOCKET(LOCK_FILTER)},
    {SOCKET(TXREHASH), RESETTING(0, 1), .initial = 1},
    {IP(PASSSEC)},
    {IP(RECVFRAGSIZE)},
    {IP(RECVERR_RFC4884), RANGE(0, 1)},
    {IP(RECVOPTS)},
    {IP(RETOPTS)},
    {IP(MTU_DISCOVER), RANGE(0, 5), .initial = 1},
    {IP(MINTTL), RANGE(0, 255)},
    {IP(BIND_ADDRESS_NO_PORT)},
    {IP(MULTICAST_TTL), RESETTING(0, 255), .initial = 1},
    {IP(MULTICAST_LOOP), .initial = 1},
    {IP(MULTICAST_ALL), RANGE(0, 1), .initial = 1},
    {IPV6(MULTICAST_IF), RANGE(0, INT32_MAX)},
    {IPV6(MULTICAST_HOPS), RESETTING(0, 255), .initial = 1},
    {IPV6(MULTICAST_LOOP), RANGE(0, 1), .initial = 1},
    {IPV6(MULTICAST_ALL), .initial = 1},
    {IPV6(MTU_DISCOVER), RANGE(0, 5), .initial = 1},
    {IPV6(RECVHOPOPTS)},
    {IPV6(RECVRTHDR)},
    {IPV6(RECVDSTOPTS)},
    {IPV6(RECVPATHMTU)},
    {IPV6(DONTFRAG)},
    {IPV6(MINHOPCOUNT), RANGE(0, 255)},
    {IPV6(FLOWINFO)},
    {IPV6(FLOWINFO_SEND)},
    {IPV6(AUTOFLOWLABEL), .initial = 1},
    {IPV6(RECVFRAGSIZE)},
    {IPV6(RECVERR_RFC4884), RANGE(0, 1)},
    {UDP(NO_CHECK6_TX)},
    {UDP(NO_CHECK6_RX)},
    {UDP(GRO)},
    {TCP(NODELAY)},
    {TCP(LINGER2), CLAMPED(-1, 120), .sysctl = &fin_timeout},
    {TCP(DEFER_ACCEPT), CLAMPED(0, INT32_MAX)},
    {TCP(WINDOW_CLAMP), CLAMPED(0, INT32_MAX)},
    {TCP(QUICKACK), .initial = 1},
    {TCP(THIN_LINEAR_TIMEOUTS), RANGE(0, 1)},
    {TCP(THIN_DUPACK), CLAMPED(0, 0)},
    {TCP(FASTOPEN), RANGE(0, INT32_MAX)},
    {TCP(NOTSENT_LOWAT), ANY},
    {TCP(SAVE_SYN), RANGE(0, 2)},
    {TCP(FASTOPEN_CONNECT), RANGE(0, 1)},
    {TCP(FASTOPEN_NO_COOKIE), RANGE(0, 1)},
    {TCP(TX_DELAY), ANY},
    {TCP(RTO_MAX_MS), RANGE(1000, 120000), .initial = 120000},
    {TCP(RTO_MIN_US), RANGE(2000, 200000), .initial = 200000},
    {TCP(DELACK_MAX_US), RANGE(2000, 200000), .initial = 200000},
    {UDPLITE(SEND_CSCOV), CLAMPED(0, 65535)},
    {UDPLITE(RECV_CSCOV), CLAMPED(0, 65535)},
    {NETLINK(BROADCAST_ERROR)},
    {NETLINK(NO_ENOBUFS)},
    {NETLINK(EXT_ACK)},
};
/* clang-format on */
static_assert(ARRAY_SIZE(rows) <= OPTION_SLOTS, "each row needs a slot");

static int32_t default_of(const struct option_row *row)
{
    return row->sysctl ? (int32_t)*row->sysctl : row->initial;
}

void options_init(struct socket *socket)
{
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        socket->options.values[i] = default_of(&rows[i]);
    socket->options.receive_timeout_ns = socket->options.send_timeout_ns = DEADLINE_NEVER;
}

static const struct option_row *find_row(const struct option_call *call)
{
    for (const struct option_row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
        if (row->level == call->level && row->name == call->name)
            return row;
    }
    return NULL;
}

/* IPv4's options take a single byte too. */
static int read_integer(const struct option_call *call, int32_t *value)
{
    if (call->level != LINUX_IPPROTO_IP || call->length >= sizeof(*value))
        return option_read(call, value, sizeof(*value));
    uint8_t byte = 0;
    int err = option_read(call, &byte, sizeof(byte));
    *value = byte;
    return err;
}

int option_set_integer(struct socket *socket, const struct option_call *call)
{
    const struct option_row *row = find_row(call);
    if (!row)
        return -ENOPROTOOPT;
    int32_t value;
    int err = read_integer(call, &value);
    if (err < 0)
        return err;
    if (row->kind == KIND_FLAG)
        value = value != 0;
    else if (row->kind == KIND_CLAMPED)
        value = MAX(row->min, MIN(value, row->max));
    else if (row->kind == KIND_RESETTING && value == -1)
        value = default_of(row);
    else if (value < row->min || value > row->max)
        return -EINVAL;
    socket->options.values[row - rows] = value;
    if (socket->host)
        host_stream_option_changed(socket, row - rows);
    return 0;
}

int option_get_integer(const struct socket *socket, const struct option_call *call,
                       struct buffer *out)
{
    const struct option_row *row = find_row(call);
    return row ? option_answer(out, socket->options.values[row - rows]) : -ENOPROTOOPT;
}
