/* Decoding what the socket calls have in common. */
#pragma once

#include "sentry/net/socket.h"
#include "sentry/syscalls/syscalls.h"

static inline void socket_put(struct socket *socket)
{
    file_put(&socket->file);
}
DEFINE_AUTO(socket, struct socket, socket_put)

/* A reference to the socket that is the first argument; -EBADF or -ENOTSOCK. */
MUST_CHECK int socket_from_args(struct task *task, const struct syscall_args *args,
                                struct socket **out);
/* A call with the guest's MSG_ flags and the file's O_NONBLOCK. */
struct socket_call socket_call_for(struct task *task, const struct socket *socket, uint32_t flags);
MUST_CHECK int address_read(struct task *task, guest_addr addr, int32_t length,
                            struct socket_address *out);
/* Writes as much as `room` allows, then the whole length to `length_addr`. */
MUST_CHECK int address_write_within(struct task *task, const struct socket_address *address,
                                    guest_addr addr, int32_t room, guest_addr length_addr);
/* The same, where `length_addr` holds the room. */
MUST_CHECK int address_write(struct task *task, const struct socket_address *address,
                             guest_addr addr, guest_addr length_addr);
