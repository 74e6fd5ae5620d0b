/* Sockets: what all families share, and the operations that each one implements.
 *
 * 1. There are no packets. A sender puts its bytes straight into the receiver's queue, and is
 *    limited by what that holds.
 * 2. Sockets do not count references to each other. One that goes away first clears every pointer
 *    to it, so a pointer to another socket is good only until the next block.
 * 3. A socket belongs to its file, or, until it is accepted, to its listener.
 * 4. A stream to the outside has `host` in place of a peer; see host_stream.h. */
#pragma once

#include "abi/inet.h"
#include "abi/netlink.h"
#include "abi/socket.h"
#include "sentry/fs/pipe/ring.h"
#include "sentry/net/options.h"
#include "sentry/vfs/file.h"

#define SOCKET_SNDBUF_MIN 4608
#define SOCKET_RCVBUF_MIN 2304
/* The most that a guest, even its root, may ask for as a buffer's size. */
#define SOCKET_BUFFER_MAX (256 << 20)

struct socket_address {
    uint32_t length;
    union {
        uint8_t bytes[LINUX_SOCKADDR_MAX];
        uint16_t family;
        struct linux_sockaddr_un un;
        struct linux_sockaddr_in in;
        struct linux_sockaddr_in6 in6;
        struct linux_sockaddr_nl nl;
    };
};

/* One call that may wait: a send, a receive, a connect or an accept. */
struct socket_call {
    struct task *task;
    uint32_t flags;      /* MSG_*; MSG_DONTWAIT stands for O_NONBLOCK too */
    int64_t deadline_ns; /* 0 until it first waits */
    struct guest_io *data;
    /* Where to send or connect, or NULL. A receive fills it, unless it is NULL. */
    struct socket_address *address;

    /* A send's control messages, or the room that is left for a receive's. */
    const char *control;
    guest_addr control_out;
    size_t control_length;
    uint32_t result_flags;

    /* What a Unix socket's control messages said. A send takes `rights` when it queues them. */
    struct rights *rights;
    struct linux_ucred sender;
    bool names_sender;
};

enum socket_state {
    SOCKET_IDLE,
    SOCKET_CONNECTING,
    SOCKET_CONNECTED,
    SOCKET_LISTENING,
};

struct socket {
    struct file file; /* `inode` is NULL until it is accepted */
    const struct socket_ops *ops;
    int family, type, protocol;
    enum socket_state state;
    uint64_t cookie;
    uint32_t uid;
    struct list link; /* in sockets_all */
    struct waitq queue;
    struct socket_options options;
    int error; /* negative; reported once */
    bool read_shut, write_shut;
    struct socket *peer;
    struct host_stream *host;
    struct cred *peer_cred;
    int32_t peer_pid;

    /* What it has received: datagrams, or a stream's bytes and the messages that annotate them. */
    struct list messages;
    size_t message_count, message_bytes;
    struct ring ring;
    size_t held;    /* the ring's last bytes, which the sender has corked */
    bool starved;   /* a sender found no room, and is to be woken */
    bool has_ended; /* the peer ended the stream in good order, which hides later errors */
    enum {
        URGENT_NONE,
        URGENT_WAITING,
        URGENT_TAKEN
    } urgent;
    uint64_t urgent_position;

    /* A listener's connections that await accept, and such a connection's link. */
    struct list backlog, backlog_link;
    size_t backlog_length, backlog_max;

    /* Private to rights.c. */
    struct list flight_link;
    unsigned outside_refs;
};

/* A NULL operation gives -EOPNOTSUPP. Those with a task or a call may block, as may `release`. */
struct socket_ops {
    int (*bind)(struct task *task, struct socket *socket, const struct socket_address *address);
    int (*connect)(struct socket *socket, struct socket_call *call);
    int (*listen)(struct task *task, struct socket *socket);
    /* A listener's backlog has room again. */
    void (*admit)(struct socket *listener);
    void (*pair)(struct task *task, struct socket *first, struct socket *second);
    int (*shutdown)(struct socket *socket, bool reading, bool writing);
    /* The first two fill a zeroed address. The third says whether getpeername may have it. */
    void (*local_name)(const struct socket *socket, struct socket_address *out);
    void (*remote_name)(const struct socket *socket, struct socket_address *out);
    bool (*has_remote)(const struct socket *socket);
    int64_t (*send)(struct socket *socket, struct socket_call *call);
    int64_t (*receive)(struct socket *socket, struct socket_call *call);
    uint32_t (*poll)(struct socket *socket);
    /* For every level but SOL_SOCKET. */
    int (*set_option)(struct socket *socket, const struct option_call *call);
    int (*get_option)(struct socket *socket, const struct option_call *call, struct buffer *out);
    /* Cuts its ties to other sockets and to names. The queues are emptied afterwards. */
    void (*release)(struct socket *socket);
};

static inline int32_t socket_option(const struct socket *socket, enum option option)
{
    return socket->options.values[option];
}

/* For the system calls. */

/* A reference to a new socket's file. `flags` may have O_NONBLOCK. */
MUST_CHECK int socket_open(struct task *task, int family, int type, int protocol, uint32_t flags,
                           struct file **out);
/* NULL for another type of file. */
struct socket *socket_of(struct file *file);
MUST_CHECK int socket_listen(struct task *task, struct socket *socket, uint32_t backlog);
/* Blocks, and returns a reference; fills the call's address with the peer's. */
MUST_CHECK int socket_accept(struct socket *listener, struct socket_call *call, uint32_t flags,
                             struct file **out);
/* Blocks. Raises SIGPIPE where Linux does. */
MUST_CHECK int64_t socket_send(struct socket *socket, struct socket_call *call);

/* For the families. */

/* Every socket, of socket.link. */
extern struct list sockets_all;

/* A zeroed struct of `size` bytes that starts with a socket, which has no file yet; or NULL. */
MUST_CHECK void *socket_new(size_t size, const struct socket_ops *ops, int family, int type,
                            int protocol);
/* Frees a socket that has no file. Blocks. */
void socket_destroy(struct socket *socket);
/* Waits once on `queue` for POLLIN or POLLOUT, within the socket's timeout for that direction.
 * Gives -EAGAIN if the call may not wait or its time is up. */
MUST_CHECK int socket_wait(const struct socket *socket, struct socket_call *call,
                           struct waitq *queue, uint32_t event);
/* Returns the pending error, or 0, and clears it. */
int socket_take_error(struct socket *socket);
/* Wakes everyone, after a change of state. */
void socket_announce(struct socket *socket);
/* The poll bits that follow from the error and the shutdowns. */
uint32_t socket_poll_state(const struct socket *socket);

static inline bool backlog_is_full(const struct socket *listener)
{
    return listener->backlog_length > listener->backlog_max;
}
void backlog_push(struct socket *listener, struct socket *connection);
/* The oldest connection, now the caller's, or NULL. */
struct socket *backlog_pop(struct socket *listener);

/* What /proc and socket diagnosis show: 0 before it is accepted; one of the TCP_ states; and the
 * bytes received and the bytes that the peer has no room for, or a listener's backlog and limit. */
uint64_t socket_inode_number(const struct socket *socket);
int socket_tcp_state(const struct socket *socket);
void socket_queue_lengths(const struct socket *socket, uint32_t lengths[2]);
