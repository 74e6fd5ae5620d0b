/* The control messages of IPv4 and IPv6 datagrams. */
#pragma once

#include "sentry/net/inet.h"
#include "sentry/net/message.h"

/* Sets the datagram's hop limit and traffic class, and perhaps `source`, from the socket's options
 * and the call's control messages. Its destination must be set. */
MUST_CHECK int udp_read_control(const struct socket *socket, struct socket_call *call,
                                struct message *message, uint8_t source[16]);
/* Writes what the socket's options ask for. */
void udp_annotate(struct socket *socket, struct socket_call *call, const struct message *message);
/* Writes the report that nobody listened where `message` went. */
void udp_annotate_refusal(const struct socket *socket, struct socket_call *call,
                          const struct message *message);
