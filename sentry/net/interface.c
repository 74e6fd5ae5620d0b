/* The network interfaces, and the ioctls that describe them. */
#include "sentry/net/interface.h"

#include <string.h>

#include "abi/socket.h"
#include "sentry/kernel/task.h"
#include "sentry/net/egress.h"
#include "sentry/net/inet.h"

#define BYTES_OF(v4) (v4) >> 24, (v4) >> 16 & 0xff, (v4) >> 8 & 0xff, (v4)&0xff
#define MAPPED_PREFIX [10] = 0xff, 0xff

struct interface loopback_interface = {
    .name = "lo",
    .index = LOOPBACK_INDEX,
    .mtu = LOOPBACK_MTU,
    .flags = LINUX_IFF_UP | LINUX_IFF_LOOPBACK | LINUX_IFF_RUNNING,
    .hardware_type = LINUX_ARPHRD_LOOPBACK,
    .v4 = {.addr = {MAPPED_PREFIX, 127, 0, 0, 1}, .prefix_length = 8},
    .v6 = {.addr = {[15] = 1}, .prefix_length = 128},
};

struct interface outside_interface = {
    .name = "eth0",
    .index = OUTSIDE_INDEX,
    .mtu = 1500,
    .flags = LINUX_IFF_UP | LINUX_IFF_RUNNING,
    .hardware_type = LINUX_ARPHRD_ETHER,
    .hardware_address = {0x02, 0, BYTES_OF(EGRESS_GUEST_IPV4)},
    .v4 = {.addr = {MAPPED_PREFIX, BYTES_OF(EGRESS_GUEST_IPV4)},
           .gateway = {MAPPED_PREFIX, BYTES_OF(EGRESS_RESOLVER_IPV4)},
           .prefix_length = 24},
    .v6 = {.addr = {EGRESS_RANGE_IPV6_PREFIX, BYTES_OF(EGRESS_GUEST_IPV4)},
           .gateway = {EGRESS_RANGE_IPV6_PREFIX, BYTES_OF(EGRESS_RESOLVER_IPV4)},
           .prefix_length = 120},
};

const struct interface *interface_at(int32_t index)
{
    if (index == LOOPBACK_INDEX)
        return &loopback_interface;
    return index == OUTSIDE_INDEX && egress_is_present() ? &outside_interface : NULL;
}

const struct interface *interface_named(const char *name, size_t capacity)
{
    size_t length = strnlen(name, capacity);
    for_each_interface (interface) {
        if (length == strlen(interface->name) && memcmp(name, interface->name, length) == 0)
            return interface;
    }
    return NULL;
}

void interface_subnet(const struct interface_address *address, uint8_t mask[16], uint8_t prefix[16])
{
    size_t bytes =
        address->prefix_length / 8 + (address_is_v4(address->addr) ? MAPPED_PREFIX_BYTES : 0);
    for (size_t i = 0; i < 16; i++) {
        mask[i] = i < bytes ? 0xff : 0;
        prefix[i] = address->addr[i] & mask[i];
    }
}

static void put_v4(struct linux_ifreq *answer, const uint8_t addr[16])
{
    answer->address.family = LINUX_AF_INET;
    memcpy(answer->address.addr, addr + MAPPED_PREFIX_BYTES, sizeof(answer->address.addr));
}

/* False if the request is not one that reads. */
static bool describe(const struct interface *interface, uint32_t request,
                     struct linux_ifreq *answer)
{
    uint8_t mask[16], prefix[16];
    memset(answer->bytes, 0, sizeof(answer->bytes));
    switch (request) {
    case LINUX_SIOCGIFFLAGS:
        answer->flags = interface->flags;
        return true;
    case LINUX_SIOCGIFADDR:
    case LINUX_SIOCGIFDSTADDR:
        put_v4(answer, interface->v4.addr);
        return true;
    case LINUX_SIOCGIFBRDADDR:
        answer->address.family = LINUX_AF_INET;
        return true;
    case LINUX_SIOCGIFNETMASK:
        interface_subnet(&interface->v4, mask, prefix);
        put_v4(answer, mask);
        return true;
    case LINUX_SIOCGIFMTU:
        answer->value = interface->mtu;
        return true;
    case LINUX_SIOCGIFHWADDR:
        answer->hardware_type = interface->hardware_type;
        memcpy(answer->bytes + sizeof(answer->hardware_type), interface->hardware_address,
               sizeof(interface->hardware_address));
        return true;
    case LINUX_SIOCGIFINDEX:
        answer->value = interface->index;
        return true;
    case LINUX_SIOCGIFTXQLEN:
        answer->value = INTERFACE_QUEUE_LENGTH;
        return true;
    default:
        return request == LINUX_SIOCGIFMETRIC || request == LINUX_SIOCGIFMAP;
    }
}

static int list_interfaces(struct task *task, guest_addr argument)
{
    struct linux_ifconf list;
    if (guest_read(task, &list, argument, sizeof(list)) < 0)
        return -EFAULT;
    int32_t used = 0;
    for_each_interface (interface) {
        struct linux_ifreq entry = {0};
        memcpy(entry.name, interface->name, sizeof(entry.name));
        put_v4(&entry, interface->v4.addr);
        if (list.buffer && list.length < used + (int32_t)sizeof(entry))
            break;
        if (list.buffer &&
            guest_write(task, guest_at(list.buffer + used), &entry, sizeof(entry)) < 0)
            return -EFAULT;
        used += sizeof(entry);
    }
    return guest_write(task, argument, &used, sizeof(used));
}

static int name_interface(struct task *task, guest_addr argument)
{
    struct linux_ifreq given;
    if (guest_read(task, &given, argument, sizeof(given)) < 0)
        return -EFAULT;
    const struct interface *interface = interface_at(given.value);
    return interface ? guest_write(task, argument, interface->name, sizeof(interface->name))
                     : -ENODEV;
}

static bool is_change(uint32_t request)
{
    return request == LINUX_SIOCSIFFLAGS || request == LINUX_SIOCSIFADDR ||
           request == LINUX_SIOCSIFNETMASK || request == LINUX_SIOCSIFMTU;
}

int interface_ioctl(struct task *task, uint32_t request, guest_addr argument)
{
    if (request == LINUX_SIOCGIFCONF)
        return list_interfaces(task, argument);
    if (request == LINUX_SIOCGIFNAME)
        return name_interface(task, argument);
    struct linux_ifreq given;
    if (!is_change(request) && request != LINUX_SIOCETHTOOL &&
        !describe(&loopback_interface, request, &given))
        return -ENOTTY;
    if (guest_read(task, &given, argument, sizeof(given)) < 0)
        return -EFAULT;
    const struct interface *interface = interface_named(given.name, sizeof(given.name));
    if (!interface)
        return -ENODEV;
    if (is_change(request)) { /* Root may ask for flags that hold already. */
        uint16_t differing = (given.flags ^ interface->flags) & ~LINUX_IFF_RUNNING &
                             ~(interface->flags & LINUX_IFF_LOOPBACK);
        return request == LINUX_SIOCSIFFLAGS && !differing &&
                       cred_capable(task->cred, LINUX_CAP_NET_ADMIN)
                   ? 0
                   : -EPERM;
    }
    return describe(interface, request, &given) ? guest_write(task, argument, &given, sizeof(given))
                                                : -EOPNOTSUPP;
}
