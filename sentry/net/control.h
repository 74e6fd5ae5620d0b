/* Control messages: walking those of a send, and writing those of a receive. */
#pragma once

#include "sentry/net/socket.h"

struct control_message {
    int level, type;
    const char *data; /* aligned for any field */
    size_t length;
};

/* Copies in a send's control messages, for the caller to free. */
MUST_CHECK int control_copy_in(struct task *task, guest_addr addr, uint64_t length, char **out);
/* Takes the call's next one. Returns 1, 0 at the end, or -EINVAL. */
MUST_CHECK int control_next(struct socket_call *call, struct control_message *out);

/* How many bytes of data the next message of a receive can hold. */
size_t control_room(const struct socket_call *call);
/* Writes as much of it as fits, and sets MSG_CTRUNC if that is not all. */
void control_put(struct socket_call *call, int level, int type, const void *data, size_t length);
void control_put_int(struct socket_call *call, int level, int type, int32_t value);
