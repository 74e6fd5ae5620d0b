/* Socket options. The plain integer ones are rows of one table, and each has a slot in the socket;
 * a protocol's own operations serve the others. */
#pragma once

#include "abi/socket.h"
#include "base/buffer.h"
#include "sentry/mm/guest.h"

struct socket;

/* The integer options that some code obeys. Those that only tune a network, which loopback does not
 * have, are kept and reported, in the slots after these. */
enum option {
    OPTION_REUSEADDR,
    OPTION_REUSEPORT,
    OPTION_SNDBUF,
    OPTION_RCVBUF,
    OPTION_KEEPALIVE,
    OPTION_OOBINLINE,
    OPTION_PASSCRED,
    OPTION_RCVLOWAT,
    OPTION_TIMESTAMP,
    OPTION_TIMESTAMPNS,
    OPTION_PEEK_OFF,
    OPTION_IFINDEX,
    OPTION_IP_TOS,
    OPTION_IP_TTL,
    OPTION_IP_PKTINFO,
    OPTION_IP_RECVERR,
    OPTION_IP_RECVTTL,
    OPTION_IP_RECVTOS,
    OPTION_IP_RECVORIGDSTADDR,
    OPTION_IP_FREEBIND,
    OPTION_IPV6_FREEBIND,
    OPTION_IPV6_HOPS,
    OPTION_IPV6_TCLASS,
    OPTION_IPV6_RECVERR,
    OPTION_IPV6_V6ONLY,
    OPTION_IPV6_RECVPKTINFO,
    OPTION_IPV6_RECVHOPLIMIT,
    OPTION_IPV6_RECVTCLASS,
    OPTION_IPV6_RECVORIGDSTADDR,
    OPTION_TCP_MAXSEG,
    OPTION_TCP_CORK,
    OPTION_TCP_KEEPIDLE,
    OPTION_TCP_KEEPINTVL,
    OPTION_TCP_KEEPCNT,
    OPTION_TCP_SYNCNT,
    OPTION_TCP_USER_TIMEOUT,
    OPTION_TCP_INQ,
    OPTION_UDP_CORK,
    OPTION_NETLINK_PKTINFO,
    OPTION_NETLINK_CAP_ACK,
    OPTION_NAMED_COUNT,
};
#define OPTION_SLOTS 108

/* What an accepted socket inherits from its listener. */
struct socket_options {
    int32_t values[OPTION_SLOTS];
    bool sndbuf_chosen, rcvbuf_chosen;
    struct linux_linger linger;
    int64_t receive_timeout_ns, send_timeout_ns; /* DEADLINE_NEVER for none */
};

/* The arguments of one setsockopt or getsockopt. */
struct option_call {
    struct task *task;
    int level, name;
    guest_addr value;
    size_t length;
};

void options_init(struct socket *socket);
MUST_CHECK int socket_set_option(struct socket *socket, const struct option_call *call);
/* Appends the whole value; the caller cuts it to the guest's length. With -ERANGE, the length of
 * `out` is what the guest needs. */
MUST_CHECK int socket_get_option(struct socket *socket, const struct option_call *call,
                                 struct buffer *out);

/* For protocols. The first two serve the table, and give -ENOPROTOOPT for what is not in it. */
MUST_CHECK int option_set_integer(struct socket *socket, const struct option_call *call);
MUST_CHECK int option_get_integer(const struct socket *socket, const struct option_call *call,
                                  struct buffer *out);
/* The first `size` bytes of the new value; -EINVAL if it is shorter. */
MUST_CHECK int option_read(const struct option_call *call, void *value, size_t size);
/* The new value as a string, cut to fit. */
MUST_CHECK int option_read_text(const struct option_call *call, char *text, size_t capacity);
/* Appends an int, and returns 0. */
int option_answer(struct buffer *out, int32_t value);
