/* The host's Unix sockets that --socket grants. Each is held open from the start, so that a guest
 * that can write to its directory cannot put a link to another socket in its place. */
#pragma once

#include "base/macros.h"
#include "egress/protocol.h"

/* These two fail the start if they cannot. */
void granted_add(const char *path);
void granted_open(void);
/* An O_PATH descriptor, or -1 past the last. Its number must name the socket in the working
 * directory, as it does in /proc/self/fd. */
int granted_fd(uint32_t index);
void granted_describe(struct egress_hello *hello);
/* A connected nonblocking socket; -EAGAIN while the server's backlog is full. */
MUST_CHECK int granted_connect(uint32_t index);
