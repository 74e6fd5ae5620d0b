/* The ioctls that describe the network interfaces. */
#include <string.h>

#include "abi/socket.h"
#include "sentry/kernel/task.h"
#include "sentry/net/inet.h"
#include "sentry/net/interface.h"

static void put_v4(struct linux_ifreq *answer, const uint8_t addr[16])
{
    answer->address.family = LINUX_AF_INET;
    memcpy(answer->address.addr, addr + MAPPED_PREFIX_BYTES, sizeof(answer->address.addr));
}

static int describe_address(int32_t index, uint32_t request, struct linux_ifreq *answer)
{
    for_each_address (address) {
        if (address->index != index || !address_is_v4(address->addr))
            continue;
        uint8_t mask[16], prefix[16];
        address_subnet(address->addr, address->prefix_length, mask, prefix);
        put_v4(answer, request == LINUX_SIOCGIFNETMASK ? mask : address->addr);
        return 0;
    }
    return -EADDRNOTAVAIL;
}

/* -EOPNOTSUPP if the request is not one that reads. */
static int describe(const struct interface *interface, uint32_t request, struct linux_ifreq *answer)
{
    memset(answer->bytes, 0, sizeof(answer->bytes));
    switch (request) {
    case LINUX_SIOCGIFFLAGS:
        answer->flags = (uint16_t)interface->flags;
        return 0;
    case LINUX_SIOCGIFADDR:
    case LINUX_SIOCGIFDSTADDR:
    case LINUX_SIOCGIFNETMASK:
        return describe_address(interface->index, request, answer);
    case LINUX_SIOCGIFBRDADDR:
        answer->address.family = LINUX_AF_INET;
        return 0;
    case LINUX_SIOCGIFMTU:
        answer->value = interface->mtu;
        return 0;
    case LINUX_SIOCGIFHWADDR:
        answer->hardware_type = interface->hardware_type;
        memcpy(answer->bytes + sizeof(answer->hardware_type), interface->hardware_address,
               sizeof(interface->hardware_address));
        return 0;
    case LINUX_SIOCGIFINDEX:
        answer->value = interface->index;
        return 0;
    case LINUX_SIOCGIFTXQLEN:
        answer->value = INTERFACE_QUEUE_LENGTH;
        return 0;
    default:
        return request == LINUX_SIOCGIFMETRIC || request == LINUX_SIOCGIFMAP ? 0 : -EOPNOTSUPP;
    }
}

static int list_interfaces(struct task *task, guest_addr argument)
{
    struct linux_ifconf list;
    if (guest_read(task, &list, argument, sizeof(list)) < 0)
        return -EFAULT;
    int32_t used = 0;
    for_each_address (address) {
        const struct interface *interface = interface_at(address->index);
        if (!interface || !address_is_v4(address->addr))
            continue;
        struct linux_ifreq entry = {0};
        memcpy(entry.name, interface->name, sizeof(entry.name));
        put_v4(&entry, address->addr);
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
    struct linux_ifreq given;
    if (!is_change(request) && request != LINUX_SIOCETHTOOL && request != LINUX_SIOCGIFCONF &&
        request != LINUX_SIOCGIFNAME &&
        describe(&(struct interface){0}, request, &given) == -EOPNOTSUPP)
        return -ENOTTY;
    interfaces_refresh();
    if (request == LINUX_SIOCGIFCONF)
        return list_interfaces(task, argument);
    if (request == LINUX_SIOCGIFNAME)
        return name_interface(task, argument);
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
    int err = describe(interface, request, &given);
    return err < 0 ? err : guest_write(task, argument, &given, sizeof(given));
}
