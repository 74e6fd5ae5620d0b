/* The entries of a socket's queue: datagrams, or notes on a range of a stream. */
#pragma once

#include "sentry/net/rights.h"

/* What a message counts for in its queue beyond its bytes, near to what it does on Linux. */
#define MESSAGE_OVERHEAD_BYTES 768

struct message {
    struct list link;
    size_t length;
    uint64_t start; /* in a stream: the ring position of the bytes that it describes */
    struct rights *rights;
    struct linux_ucred sender; /* pid 0: not recorded */
    struct socket_address from;
    struct linux_timespec arrival; /* zero unless the receiver asked for it */
    struct {
        uint8_t destination[16];
        uint8_t hop_limit, traffic_class;
        int error; /* negative: why it was not delivered */
    } ip;
    char data[]; /* of a datagram */
};

/* A zeroed message with room for `length` bytes, or NULL. */
MUST_CHECK struct message *message_new(size_t length);
/* The same, with all of `data` in it. */
MUST_CHECK int message_copy_in(struct guest_io *data, struct message **out);
/* Blocks if it has rights. */
void message_free(struct message *message);
DEFINE_AUTO(message, struct message, message_free)

/* Takes the message. Only the second wakes readers. */
void message_enqueue(struct socket *socket, struct message *message);
void message_deliver(struct socket *socket, struct message *message);
/* It becomes the caller's again. */
void message_dequeue(struct socket *socket, struct message *message);
/* Blocks. */
void messages_purge(struct socket *socket);

/* Writes SCM_CREDENTIALS if the socket asks for it. `message` may be NULL. */
void message_put_sender(const struct socket *socket, struct socket_call *call,
                        const struct message *message);
/* Copies out a datagram from `offset` on, and its source. Returns what recvmsg does. */
MUST_CHECK int64_t message_copy_out(struct socket_call *call, const struct message *message,
                                    size_t offset);
/* Receives one datagram. `annotate`, unless NULL, adds the family's control messages. Blocks. */
MUST_CHECK int64_t message_receive(struct socket *socket, struct socket_call *call,
                                   void (*annotate)(struct socket *socket, struct socket_call *call,
                                                    const struct message *message));
/* Moves SO_PEEK_OFF, if it is in use, after a peek at `count` bytes or their removal. */
void peek_offset_move(struct socket *socket, const struct socket_call *call, size_t count);
/* Where the call starts to read. */
size_t peek_offset(const struct socket *socket, const struct socket_call *call);
