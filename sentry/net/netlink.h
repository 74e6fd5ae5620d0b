/* Netlink sockets, which talk to the sentry alone. Their groups are silent. */
#pragma once

#include "sentry/net/socket.h"

MUST_CHECK int netlink_create(int type, int protocol, struct socket **out);

/* One request, and the answer that is being built. */
struct netlink_exchange {
    struct task *task;
    struct socket *socket;
    struct linux_nlmsghdr request;
    const char *payload;
    size_t payload_length;
    bool is_dump;
    struct buffer out;
    size_t message_start;
};

/* Copies the fixed start of the request, with zeros for what is missing. */
void netlink_read_header(const struct netlink_exchange *exchange, void *header, size_t size);
/* The attribute of that type among those after the fixed start, or NULL. */
const void *netlink_find_attribute(const struct netlink_exchange *exchange, size_t header_size,
                                   uint16_t type, size_t *length);
/* Starts a message of the answer. The next two add to it. */
void netlink_begin(struct netlink_exchange *exchange, uint16_t type, const void *header,
                   size_t size);
void netlink_put(struct netlink_exchange *exchange, uint16_t type, const void *value, size_t size);
void netlink_put_u32(struct netlink_exchange *exchange, uint16_t type, uint32_t value);

/* Each protocol's answer to a request. */
MUST_CHECK int netlink_answer_route(struct netlink_exchange *exchange);
MUST_CHECK int netlink_answer_diag(struct netlink_exchange *exchange);
