/* The ioctls that describe network interfaces. */
#include "sentry/net/interface.h"

#include <string.h>

#include "abi/socket.h"
#include "sentry/kernel/task.h"

struct interface_traffic loopback_traffic;

static const struct linux_ifreq with_address = {
    LOOPBACK_NAME, .address = {.family = LINUX_AF_INET, .addr = {127, 0, 0, 1}}};

/* The answer to each request that reads. */
static const struct {
    uint32_t request;
    struct linux_ifreq answer;
} answers[] = {
    {LINUX_SIOCGIFFLAGS, {.flags = LOOPBACK_FLAGS}},
    {LINUX_SIOCGIFADDR, {.address = {.family = LINUX_AF_INET, .addr = {127, 0, 0, 1}}}},
    {LINUX_SIOCGIFDSTADDR, {.address = {.family = LINUX_AF_INET, .addr = {127, 0, 0, 1}}}},
    {LINUX_SIOCGIFBRDADDR, {.address = {.family = LINUX_AF_INET}}},
    {LINUX_SIOCGIFNETMASK, {.address = {.family = LINUX_AF_INET, .addr = {255}}}},
    {LINUX_SIOCGIFMETRIC, {.value = 0}},
    {LINUX_SIOCGIFMTU, {.value = LOOPBACK_MTU}},
    {LINUX_SIOCGIFHWADDR, {.hardware_type = LINUX_ARPHRD_LOOPBACK}},
    {LINUX_SIOCGIFINDEX, {.value = LOOPBACK_INDEX}},
    {LINUX_SIOCGIFTXQLEN, {.value = LOOPBACK_QUEUE_LENGTH}},
    {LINUX_SIOCGIFMAP, {.value = 0}},
};

static int list_interfaces(struct task *task, guest_addr argument)
{
    struct linux_ifconf list;
    if (guest_read(task, &list, argument, sizeof(list)) < 0)
        return -EFAULT;
    bool fits = list.length >= (int32_t)sizeof(with_address);
    if (list.buffer && fits &&
        guest_write(task, guest_at(list.buffer), &with_address, sizeof(with_address)) < 0)
        return -EFAULT;
    list.length = fits || !list.buffer ? sizeof(with_address) : 0;
    return guest_write(task, argument, &list.length, sizeof(list.length));
}

/* Reads a request, which must name the interface. */
static int read_request(struct task *task, guest_addr argument, struct linux_ifreq *request)
{
    if (guest_read(task, request, argument, sizeof(*request)) < 0)
        return -EFAULT;
    return strncmp(request->name, LOOPBACK_NAME, sizeof(request->name)) == 0 ? 0 : -ENODEV;
}

int interface_ioctl(struct task *task, uint32_t request, guest_addr argument)
{
    struct linux_ifreq given;
    int err;
    for (size_t i = 0; i < ARRAY_SIZE(answers); i++) {
        if (answers[i].request != request)
            continue;
        err = read_request(task, argument, &given);
        memcpy(given.bytes, answers[i].answer.bytes, sizeof(given.bytes));
        return err < 0 ? err : guest_write(task, argument, &given, sizeof(given));
    }
    switch (request) {
    case LINUX_SIOCGIFCONF:
        return list_interfaces(task, argument);
    case LINUX_SIOCGIFNAME:
        if (guest_read(task, &given, argument, sizeof(given)) < 0)
            return -EFAULT;
        return given.value == LOOPBACK_INDEX
                   ? guest_write(task, argument, with_address.name, sizeof(with_address.name))
                   : -ENODEV;
    case LINUX_SIOCSIFFLAGS: /* Root may ask for what holds already. */
        err = read_request(task, argument, &given);
        if (err < 0)
            return err;
        return cred_capable(task->cred, LINUX_CAP_NET_ADMIN) &&
                       (given.flags | LINUX_IFF_LOOPBACK | LINUX_IFF_RUNNING) == LOOPBACK_FLAGS
                   ? 0
                   : -EPERM;
    case LINUX_SIOCSIFADDR:
    case LINUX_SIOCSIFNETMASK:
    case LINUX_SIOCSIFMTU:
        err = read_request(task, argument, &given);
        return err < 0 ? err : -EPERM;
    case LINUX_SIOCETHTOOL:
        err = read_request(task, argument, &given);
        return err < 0 ? err : -EOPNOTSUPP;
    default:
        return -ENOTTY;
    }
}
