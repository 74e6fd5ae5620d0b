/* The sandbox's network interfaces: loopback, and a second one if it has a network; or in a
 * container, those of its namespace. The guest cannot change them. A pointer to one is good until
 * the next block. */
#pragma once

#include "abi/inet.h"
#include "egress/network.h"
#include "sentry/mm/guest.h"

#define LOOPBACK_INDEX 1
#define LOOPBACK_MTU 65536
#define OUTSIDE_MTU 1500
#define INTERFACE_QUEUE_LENGTH 1000

struct network_view {
    const struct interface *interfaces;
    const struct interface_address *addresses;
    const struct interface_route *routes;
    size_t interface_count, address_count, route_count;
};
extern struct network_view network_view;

#define for_each_in_view(type, item, array, count)                                                 \
    for (const struct type *item = network_view.array;                                             \
         item < network_view.array + network_view.count; item++)
#define for_each_interface(item) for_each_in_view(interface, item, interfaces, interface_count)
#define for_each_address(item) for_each_in_view(interface_address, item, addresses, address_count)
#define for_each_route(item) for_each_in_view(interface_route, item, routes, route_count)

/* Shows eth0, whose addresses exist only in the sandbox. */
void interfaces_add_outside(void);
/* In a container, asks egress unless it has just done so. Blocks. */
void interfaces_refresh(void);

/* Each gives NULL if there is none. */
const struct interface *interface_at(int32_t index);
const struct interface *interface_named(const char *name, size_t capacity);
const struct interface_address *interface_address_find(const uint8_t addr[16]);
const struct interface_route *route_towards(const uint8_t destination[16]);
/* Empty if there is none. */
const char *interface_name(int32_t index);

/* The address that the sandbox has towards `destination`; a wildcard if it has no route. */
const uint8_t *address_towards(const uint8_t destination[16]);
const uint8_t *address_of_loopback(bool v4);
/* Of the eth0 that exists only in the sandbox. */
const uint8_t *address_of_gateway(bool v4);
/* The mask of a prefix of `addr`, and the prefix itself, in the address's form. */
void address_subnet(const uint8_t addr[16], unsigned prefix_length, uint8_t mask[16],
                    uint8_t prefix[16]);

/* Each send or receive counts as a packet. */
extern struct interface_traffic loopback_traffic, outside_sent, outside_received;
static inline void traffic_count(struct interface_traffic *traffic, size_t bytes)
{
    traffic->packets++;
    traffic->bytes += bytes;
}
/* A copy of it, with the traffic that only the sentry has seen. */
struct interface interface_with_traffic(const struct interface *interface);

/* interface_ioctl.c: the SIOC*IF* requests, which any socket takes; -ENOTTY for others. */
MUST_CHECK int interface_ioctl(struct task *task, uint32_t request, guest_addr argument);
