/* TCP, within the sandbox and to the outside. */
#pragma once

#include "sentry/net/inet.h"

struct tcp_socket {
    struct inet_socket inet;
    /* connect has been called, and no call of it has reported the outcome; or one has reported
     * success. */
    bool connect_pending, connect_reported;
    struct list knocking; /* of knock_link: a listener's clients that found its backlog full */
    struct list knock_link;
    struct timer timer; /* gives up connecting, or uncorks */
    size_t congestion;  /* an index into the names of algorithms */
    uint8_t fastopen_keys[2 * LINUX_TCP_FASTOPEN_KEY_BYTES]; /* the main one, and a backup */
    uint8_t fastopen_key_bytes;
    uint64_t bytes_sent;
    uint32_t sends;
};

static inline struct tcp_socket *tcp_of(const struct socket *socket)
{
    return container_of(socket, struct tcp_socket, inet.socket);
}

/* Hands an EGRESS_INBOUND connection to the guest's listener, if it has one. Takes `fd`. */
void tcp_take_inbound(const struct egress_message *message, int fd);
/* Gives a new socket TCP's buffer sizes, and an established one the grown ones. */
void tcp_size_buffers(struct socket *socket);
uint32_t tcp_segment_size(const struct socket *socket);
void tcp_describe(const struct socket *socket, struct linux_tcp_info *info);
MUST_CHECK int tcp_set_option(struct socket *socket, const struct option_call *call);
MUST_CHECK int tcp_get_option(struct socket *socket, const struct option_call *call,
                              struct buffer *out);
