/* The sandbox's one network interface. It is always up, and cannot be changed. */
#pragma once

#include "abi/inet.h"
#include "sentry/mm/guest.h"

#define LOOPBACK_NAME "lo"
#define LOOPBACK_INDEX 1
#define LOOPBACK_MTU 65536
#define LOOPBACK_QUEUE_LENGTH 1000
#define LOOPBACK_FLAGS (LINUX_IFF_UP | LINUX_IFF_LOOPBACK | LINUX_IFF_RUNNING)

/* What has been sent, and so received. Each send counts as a packet. */
struct interface_traffic {
    uint64_t packets, bytes;
};
extern struct interface_traffic loopback_traffic;

static inline void loopback_count(size_t bytes)
{
    loopback_traffic.packets++;
    loopback_traffic.bytes += bytes;
}

/* The SIOC*IF* requests, which any socket takes; -ENOTTY for others. */
MUST_CHECK int interface_ioctl(struct task *task, uint32_t request, guest_addr argument);
