/* IP addresses and what kind of place each leads to. Pure functions. */
#pragma once

#include <netinet/in.h>

#include "base/macros.h"

/* In network order. IPv4 is held as ::ffff:a.b.c.d, so that it has one spelling. */
struct ip_address {
    uint8_t bytes[16];
};

#define ADDRESS_BITS 128
#define ADDRESS_IPV4_OFFSET 12
#define ADDRESS_IPV4_PREFIX_BITS 96
#define ADDRESS_TEXT_BYTES INET6_ADDRSTRLEN

union ip_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_UNSPECIFIED,
    ADDRESS_LOOPBACK,
    ADDRESS_PRIVATE,
    ADDRESS_LINK_LOCAL,
    ADDRESS_METADATA,
    ADDRESS_CGNAT,
    ADDRESS_MULTICAST,
    ADDRESS_RESERVED,
};

struct ip_address address_from_ipv4(const void *four_bytes);
bool address_is_ipv4(const struct ip_address *address);
bool address_equal(const struct ip_address *a, const struct ip_address *b);
/* `prefix_bits` counts in all 128 bits. */
bool address_within(const struct ip_address *address, const struct ip_address *network,
                    unsigned prefix_bits);
/* Takes four decimal parts, or IPv6 with no brackets or zone. */
MUST_CHECK bool address_parse(const char *text, struct ip_address *address);
/* Returns `text`. */
const char *address_format(const struct ip_address *address, char text[ADDRESS_TEXT_BYTES]);
/* Returns the length. IPv4 gives AF_INET. Ports are in host order everywhere. */
socklen_t address_to_sockaddr(const struct ip_address *address, uint16_t port,
                              union ip_sockaddr *out);
/* `from` is AF_INET or AF_INET6. Returns the port. */
uint16_t address_from_sockaddr(const struct sockaddr *from, struct ip_address *address);

/* The IPv4 address that a NAT64 or 6to4 address stands for; any other address as it is. */
struct ip_address address_unwrap(const struct ip_address *address);
enum address_class address_classify(const struct ip_address *address);
/* The prefix length of the narrowest special range that holds `address`; 0 if it is public. */
unsigned address_class_bits(const struct ip_address *address);
/* Such as "link-local". */
const char *address_class_text(enum address_class class);
