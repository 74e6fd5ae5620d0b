/* A network namespace's interfaces, addresses and routes: the answer to EGRESS_DESCRIBE. IPv4
 * addresses are in their mapped form, and a prefix length counts the family's own bits. Flags,
 * types and scopes are Linux's. What does not fit is left out. */
#pragma once

#include <stdint.h>

#define EGRESS_INTERFACES_MAX 32
#define EGRESS_ADDRESSES_MAX 128
#define EGRESS_ROUTES_MAX 256

struct interface_traffic {
    uint64_t packets, bytes;
};

struct interface {
    char name[16]; /* with its NUL */
    int32_t index, mtu;
    uint32_t flags;
    uint16_t hardware_type;
    uint8_t hardware_address[6], state;
    struct interface_traffic sent, received;
};

struct interface_address {
    uint8_t addr[16];
    int32_t index;
    uint8_t prefix_length, scope;
};

/* One of the main table. A missing gateway or source is the family's wildcard. */
struct interface_route {
    uint8_t prefix[16], gateway[16], source[16];
    int32_t index;
    uint32_t metric;
    uint8_t prefix_length, scope;
};

struct egress_network {
    uint32_t interface_count, address_count, route_count;
    uint32_t first_unprivileged_port;
    struct interface interfaces[EGRESS_INTERFACES_MAX];
    struct interface_address addresses[EGRESS_ADDRESSES_MAX];
    struct interface_route routes[EGRESS_ROUTES_MAX];
};
