/* Reads the guest's DNS queries and writes replies to them. No I/O. */
#pragma once

#include <arpa/nameser.h>

#include "base/buffer.h"
#include "egress/rules.h"

struct dns_query {
    uint8_t head[NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ]; /* header and question, as sent */
    size_t head_length;
    char name[NAME_BYTES];
    uint16_t type;
    bool extended; /* with EDNS */
    size_t reply_bytes_max;
};

/* Returns ns_r_noerror, the code to reply with, or -1 if the message deserves no reply. */
MUST_CHECK int dns_query_parse(const uint8_t *message, size_t length, bool stream,
                               struct dns_query *query);
/* The address that a name under in-addr.arpa or ip6.arpa asks about. */
MUST_CHECK bool dns_reverse_address(const char *name, struct ip_address *address);

/* Each of these fills an empty buffer with a whole reply. */
void dns_reply_empty(struct buffer *reply, const struct dns_query *query, int code);
void dns_reply_address(struct buffer *reply, const struct dns_query *query,
                       const struct ip_address *address);
void dns_reply_name(struct buffer *reply, const struct dns_query *query, const char *name);
/* Passes on a server's reply to the same question, asked without EDNS. */
void dns_reply_relayed(struct buffer *reply, const struct dns_query *query, const uint8_t *answer,
                       size_t length);
