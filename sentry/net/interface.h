/* The sandbox's network interfaces: loopback, and a second one if it has a network. They are always
 * up, and cannot be changed. */
#pragma once

#include "abi/inet.h"
#include "sentry/mm/guest.h"

#define LOOPBACK_INDEX 1
#define LOOPBACK_MTU 65536
#define OUTSIDE_INDEX 2
#define INTERFACE_QUEUE_LENGTH 1000

/* An interface's address in one family. IPv4 addresses are in their mapped form. */
struct interface_address {
    uint8_t addr[16], gateway[16];
    uint8_t prefix_length; /* of the family's own bits */
};

/* Each send or receive counts as a packet. */
struct interface_traffic {
    uint64_t packets, bytes;
};

struct interface {
    char name[LINUX_IFNAMSIZ];
    int32_t index, mtu;
    uint16_t flags, hardware_type;
    uint8_t hardware_address[6];
    struct interface_address v4, v6;
    struct interface_traffic sent, received;
};

extern struct interface loopback_interface, outside_interface;

/* NULL if the sandbox has no such interface. Indexes count from 1, with no gaps. */
const struct interface *interface_at(int32_t index);
const struct interface *interface_named(const char *name, size_t capacity);

#define for_each_interface(item)                                                                   \
    for (const struct interface *item = &loopback_interface; item;                                 \
         item = interface_at(item->index + 1))

/* The mask of an address's prefix, and the prefix itself, in the address's form. */
void interface_subnet(const struct interface_address *address, uint8_t mask[16],
                      uint8_t prefix[16]);

static inline void traffic_count(struct interface_traffic *traffic, size_t bytes)
{
    traffic->packets++;
    traffic->bytes += bytes;
}

static inline void loopback_count(size_t bytes)
{
    traffic_count(&loopback_interface.sent, bytes);
    loopback_interface.received = loopback_interface.sent;
}

/* The SIOC*IF* requests, which any socket takes; -ENOTTY for others. */
MUST_CHECK int interface_ioctl(struct task *task, uint32_t request, guest_addr argument);
