/* The sentry's client of egress; see egress/protocol.h. Callbacks run in the event loop. */
#pragma once

#include "base/hash.h"
#include "egress/protocol.h"

/* One id in use. Zero it and set `hear` before use. */
struct egress_request {
    /* Takes an EGRESS_ANSWER with its descriptor, or -1; or an EGRESS_RESET. */
    void (*hear)(struct egress_request *request, const struct egress_message *message, int fd);
    uint64_t id; /* 0 while it is not in use */
    struct hash_node node;
};

/* Reads the greeting, unless this is a container's egress, and listens from then on. */
MUST_CHECK int egress_start(int channel, bool is_container);
bool egress_is_present(void);
/* Whether it is in a container's network namespace, where the guest's ports are real. */
bool egress_shares_network(void);
/* Whether this loopback port leads to the host while no socket of the guest's takes its traffic. */
bool egress_has_host_port(uint16_t port);
/* Where the guest sees a granted Unix socket; NULL after the last. */
const char *egress_socket_path(uint32_t index);

struct task;
/* Sends a request, and waits for the answer that replaces it. Only a fatal signal interrupts that.
 * `fd` gets the answer's descriptor or -1, and is NULL if none can come. */
MUST_CHECK int egress_call(struct task *task, struct egress_message *message, int *fd);
/* Has egress drop what it holds for an earlier call. Does nothing for 0. */
void egress_release(uint64_t id);

/* Gives the request the message's id, or a new one for 0, and sends the message under it. */
MUST_CHECK int egress_ask(struct egress_request *request, struct egress_message message);
/* Gives the request the id that egress has picked. */
void egress_adopt(struct egress_request *request, uint64_t id);
/* Closes the descriptor, or -1, that came with `message`. */
void egress_drop(const struct egress_message *message, int fd);
/* Sends another under its id, and after that closes `fd` unless it is -1, even if it fails. */
MUST_CHECK int egress_tell(const struct egress_request *request, struct egress_message message,
                           int fd);
/* Nothing more is heard for the request. */
void egress_forget(struct egress_request *request);
/* The same, but first sends EGRESS_RESET, and after that closes `fd` unless it is -1. */
void egress_reset(struct egress_request *request, int fd);
/* Hears all that egress has said so far. Only for the event loop. */
void egress_catch_up(void);
