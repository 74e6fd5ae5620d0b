/* Unix sockets. */
#pragma once

#include "base/hash.h"
#include "sentry/net/socket.h"

struct unix_socket {
    struct socket socket;
    struct socket_address name;      /* only the family while it is unbound */
    struct path path;                /* of a name in the tree, whose inode points back here */
    struct hash_node node;           /* of an abstract name */
    bool owns_name;                  /* an accepted socket only repeats its listener's */
    struct socket_address last_peer; /* the name that its peer had when it went away */
    struct list followers;           /* of follower_link: the sockets whose peer this one is */
    struct list follower_link;
    struct waitq room; /* of senders and connectors that found it full */
    bool is_grant;     /* a listener that stands for a socket of the host's */
    uint32_t grant_index;
};

static inline struct unix_socket *unix_of(const struct socket *socket)
{
    return container_of(socket, struct unix_socket, socket);
}

/* Leaves `*out` NULL without memory, as the other families' do. */
MUST_CHECK int unix_create(int type, int protocol, struct socket **out);

/* Points a datagram socket at `peer`, or at none. What an earlier peer sent is dropped. Blocks. */
void unix_change_peer(struct socket *socket, struct socket *peer);

/* Names. All but unix_autobind block. */
MUST_CHECK int unix_bind(struct task *task, struct socket *socket,
                         const struct socket_address *address);
/* Gives it an abstract name, unless it has a name. */
MUST_CHECK int unix_autobind(struct socket *socket);
void unix_unbind(struct unix_socket *self);
/* The socket of that name and type, borrowed. */
MUST_CHECK int unix_find(struct task *task, const struct socket_address *address, int type,
                         struct socket **out);
static inline bool unix_is_bound(const struct socket *socket)
{
    return unix_of(socket)->name.length > sizeof(uint16_t);
}

/* Transfers: the operations of these names. */
MUST_CHECK int64_t unix_send(struct socket *socket, struct socket_call *call);
MUST_CHECK int64_t unix_receive(struct socket *socket, struct socket_call *call);
uint32_t unix_poll(struct socket *socket);
