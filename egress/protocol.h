/* What the sentry and egress say to each other, over one SOCK_SEQPACKET pair. Egress first sends an
 * egress_hello, before it tells the supervisor that it is ready; all else is an egress_message.
 * Answers come in any order. Egress trusts nothing here, and hangs up on a malformed message.
 *
 * A stream is a nonblocking descriptor: the host's TCP socket, or one end of a Unix stream pair
 * that egress relays. On both, shutdown(SHUT_WR) is a half close. A pair cannot carry a reset, so
 * the side that resets first sends EGRESS_RESET and then closes. Whoever meets the end of a relayed
 * stream, or an error on it, reads the channel empty before deciding which it was.
 *
 * A relayed stream can outlive its pair. So egress can step out of one that needs no more checks,
 * and can hold an idle one with a single descriptor:
 *
 *     attached --egress: DETACH--> asked --sentry: DETACH--> detached --egress: ATTACH--> attached
 *
 * While it asks, egress writes nothing to the pair. The sentry reads it empty, agrees and closes
 * it; or it declines with an `error`, or has closed it already. */
#pragma once

#include <stdint.h>

/* Addresses that exist only between the guest and egress, in host byte order. */
#define EGRESS_RANGE_IPV4 UINT32_C(0xc6120000) /* 198.18.0.0/15 */
#define EGRESS_RANGE_IPV4_BITS 15
#define EGRESS_RESOLVER_IPV4 (EGRESS_RANGE_IPV4 + 1) /* serves DNS over UDP and TCP */
#define EGRESS_RESOLVER_TEXT "198.18.0.1"
#define EGRESS_RESOLVER_PORT 53
#define EGRESS_GUEST_IPV4 (EGRESS_RANGE_IPV4 + 2)        /* the guest's own */
#define EGRESS_FIRST_NAME_IPV4 (EGRESS_RANGE_IPV4 + 256) /* from here on they stand for names */
/* Each has an IPv6 twin: these 12 bytes (fd73:746f:636b::/96), then its own four. */
#define EGRESS_RANGE_IPV6_PREFIX 0xfd, 0x73, 0x74, 0x6f, 0x63, 0x6b, 0, 0, 0, 0, 0, 0

#define EGRESS_STREAMS_MAX 32768 /* being connected or relayed; more give ENOBUFS */
#define EGRESS_SOCKETS_MAX 16    /* granted Unix sockets */
#define EGRESS_SOCKET_PATH_BYTES 108
#define EGRESS_PORTS 65536

struct egress_address {
    uint8_t ip[16]; /* IPv4 is always mapped: ::ffff:a.b.c.d */
    uint16_t port;  /* in host byte order */
};

struct egress_hello {
    /* Bit `port % 8` of byte `port / 8`: traffic to this loopback port goes to egress, unless a
     * socket of the guest's is there to take it. */
    uint8_t host_ports[EGRESS_PORTS / 8];
    uint32_t socket_count;
    /* Where the guest sees each granted socket: absolute and NUL-terminated. */
    char socket_paths[EGRESS_SOCKETS_MAX][EGRESS_SOCKET_PATH_BYTES];
};

enum egress_type {
    /* From the sentry, never with a descriptor. It picks `id`, and never uses one twice. Each of
     * the first three gets one EGRESS_ANSWER, unless it is reset first. */
    EGRESS_CONNECT = 1,  /* TCP to `peer` */
    EGRESS_CONNECT_UNIX, /* to granted socket number `index`; relayed, so no descriptors pass */
    EGRESS_OPEN_UDP,     /* answered with a SOCK_SEQPACKET end: see egress_datagram */
    /* Either way. From the sentry it cancels a connect, whose answer may be on its way, or resets
     * a relayed stream. From egress: the stream ends with `error`, after the bytes in it. An
     * unknown `id` is ignored. */
    EGRESS_RESET,
    /* From egress. `error`, or a descriptor; for TCP also `local`, `peer` and `is_relayed`. A
     * refusal by the policy is EACCES. */
    EGRESS_ANSWER,
    /* From egress, with the host's TCP socket: `peer` has connected to a published port.
     * `local.port` is the guest's port. The sentry closes it if nothing listens there. */
    EGRESS_INBOUND,
    /* Either way, and only for a stream whose EGRESS_CONNECT had EGRESS_MAY_DETACH. */
    EGRESS_DETACH,
    /* From egress, with the stream's next descriptor and `is_relayed`. From the sentry it asks for
     * one, which it needs in order to write, half-close or close. */
    EGRESS_ATTACH,
    EGRESS_CLOSE, /* From the sentry: it has closed, in good order, a socket that is EGRESS_KEPT. */
    /* From egress, after an update, with a SOCK_SEQPACKET end that holds a new egress_hello. */
    EGRESS_NEWS,

    /* From the sentry of a container, which is sent no hello. Each gets one EGRESS_ANSWER. */
    EGRESS_BIND,     /* TCP at `local`, which the answer completes. EGRESS_RESET frees the port. */
    EGRESS_BIND_UDP, /* the same, and answered as EGRESS_OPEN_UDP is */
    EGRESS_LISTEN,   /* on the port that `id` has bound; each EGRESS_INBOUND has real addresses */
    EGRESS_DESCRIBE, /* answered with a SOCK_SEQPACKET end that holds an egress_network */
};

enum egress_flag {
    EGRESS_MAY_DETACH = 1 << 0,
    /* Egress holds the donated socket too, until EGRESS_CLOSE or EGRESS_RESET. */
    EGRESS_KEPT = 1 << 1,
    /* In a container: the options of a bind, and whether EGRESS_CONNECT starts from `local`. */
    EGRESS_REUSE_ADDRESS = 1 << 2,
    EGRESS_REUSE_PORT = 1 << 3,
    EGRESS_V6_ONLY = 1 << 4,
    EGRESS_FROM_LOCAL = 1 << 5,
};

/* Egress picks the id of an EGRESS_INBOUND, from here on. */
#define EGRESS_FIRST_INBOUND_ID (UINT64_C(1) << 63)

struct egress_message {
    uint64_t id;
    uint32_t type;
    int32_t error; /* a positive errno, or 0 */
    uint32_t index;
    uint32_t is_relayed;
    struct egress_address local, peer;
    uint32_t flags;
};

/* Heads each message on a UDP socket's pair, and the payload follows. Closing the pair closes the
 * socket. Egress drops a message that finds no room; the sentry waits. */
struct egress_datagram {
    struct egress_address peer; /* the destination, or the source as the guest knows it */
    uint16_t error; /* from egress, with no payload: a datagram to `peer` failed with this errno */
};
#define EGRESS_DATAGRAM_MAX 65527 /* payload bytes */
