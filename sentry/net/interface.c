/* The interfaces, their addresses and their routes. */
#include "sentry/net/interface.h"

#include <string.h>

#include "abi/netlink.h"
#include "base/alloc.h"
#include "base/host.h"
#include "sentry/kernel/task.h"
#include "sentry/net/egress.h"
#include "sentry/net/inet.h"

/* How long a container's view is kept. Engines add interfaces while it runs. */
#define FRESH_NS NS_PER_SEC

#define OUTSIDE_INDEX 2
#define RUNNING_FLAGS (LINUX_IFF_UP | LINUX_IFF_RUNNING | LINUX_IFF_LOWER_UP)
#define BYTES_OF(v4) (v4) >> 24, (v4) >> 16 & 0xff, (v4) >> 8 & 0xff, (v4)&0xff
/* clang-format off */
#define V4(number) {[10] = 0xff, 0xff, BYTES_OF(number)}
#define V6(number) {EGRESS_RANGE_IPV6_PREFIX, BYTES_OF(number)}
/* clang-format on */

static const struct interface own_interfaces[] = {
    {.name = "lo",
     .index = LOOPBACK_INDEX,
     .mtu = LOOPBACK_MTU,
     .flags = RUNNING_FLAGS | LINUX_IFF_LOOPBACK,
     .hardware_type = LINUX_ARPHRD_LOOPBACK},
    {.name = "eth0",
     .index = OUTSIDE_INDEX,
     .mtu = OUTSIDE_MTU,
     .flags = RUNNING_FLAGS,
     .hardware_type = LINUX_ARPHRD_ETHER,
     .hardware_address = {0x02, 0, BYTES_OF(EGRESS_GUEST_IPV4)},
     .state = LINUX_IF_OPER_UP},
};

static const struct interface_address own_addresses[] = {
    {V4(UINT32_C(0x7f000001)), LOOPBACK_INDEX, 8, LINUX_RT_SCOPE_HOST},
    {{[15] = 1}, LOOPBACK_INDEX, 128, LINUX_RT_SCOPE_HOST},
    {V4(EGRESS_GUEST_IPV4), OUTSIDE_INDEX, 24, LINUX_RT_SCOPE_UNIVERSE},
    {V6(EGRESS_GUEST_IPV4), OUTSIDE_INDEX, 120, LINUX_RT_SCOPE_UNIVERSE},
};

static const struct interface_route own_routes[] = {
    {V4(0), V4(EGRESS_RESOLVER_IPV4), V4(EGRESS_GUEST_IPV4), OUTSIDE_INDEX, 0, 0,
     LINUX_RT_SCOPE_UNIVERSE},
    {{0},
     V6(EGRESS_RESOLVER_IPV4),
     V6(EGRESS_GUEST_IPV4),
     OUTSIDE_INDEX,
     0,
     0,
     LINUX_RT_SCOPE_UNIVERSE},
    {V4(EGRESS_RANGE_IPV4), V4(0), V4(EGRESS_GUEST_IPV4), OUTSIDE_INDEX, 0, 24,
     LINUX_RT_SCOPE_LINK},
    {V6(EGRESS_RANGE_IPV4), {0}, V6(EGRESS_GUEST_IPV4), OUTSIDE_INDEX, 0, 120, LINUX_RT_SCOPE_LINK},
};

struct network_view network_view = {own_interfaces, own_addresses, own_routes, 1, 2, 0};
struct interface_traffic loopback_traffic, outside_sent, outside_received;

void interfaces_add_outside(void)
{
    network_view.interface_count = ARRAY_SIZE(own_interfaces);
    network_view.address_count = ARRAY_SIZE(own_addresses);
    network_view.route_count = ARRAY_SIZE(own_routes);
}

void interfaces_refresh(void)
{
    static struct egress_network *shown;
    static int64_t fresh_until_ns;
    if (!egress_shares_network() || host_monotonic_ns() < fresh_until_ns)
        return;
    struct egress_message message = {.type = EGRESS_DESCRIBE};
    AUTO(fd) int fd = -1;
    AUTO(mem) struct egress_network *found = MEM_NEW(struct egress_network);
    if (!found || egress_call(task_current(), &message, &fd) < 0 ||
        host_receive(fd, found, sizeof(*found), NULL, NULL, false) != sizeof(*found))
        return;
    inet_set_unprivileged_start(found->first_unprivileged_port);
    mem_free(shown);
    shown = TAKE(found);
    network_view =
        (struct network_view){shown->interfaces,      shown->addresses,     shown->routes,
                              shown->interface_count, shown->address_count, shown->route_count};
    fresh_until_ns = host_monotonic_ns() + FRESH_NS;
}

const struct interface *interface_at(int32_t index)
{
    for_each_interface (interface) {
        if (interface->index == index)
            return interface;
    }
    return NULL;
}

const char *interface_name(int32_t index)
{
    const struct interface *interface = interface_at(index);
    return interface ? interface->name : "";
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

const struct interface_address *interface_address_find(const uint8_t addr[16])
{
    for_each_address (address) {
        if (address_same(address->addr, addr))
            return address;
    }
    return NULL;
}

void address_subnet(const uint8_t addr[16], unsigned prefix_length, uint8_t mask[16],
                    uint8_t prefix[16])
{
    unsigned bits = prefix_length + (address_is_v4(addr) ? 8 * MAPPED_PREFIX_BYTES : 0);
    for (size_t i = 0; i < 16; i++, bits -= MIN(bits, 8)) {
        mask[i] = (uint8_t)(0xff00 >> MIN(bits, 8));
        prefix[i] = addr[i] & mask[i];
    }
}

const struct interface_route *route_towards(const uint8_t destination[16])
{
    const struct interface_route *best = NULL;
    for_each_route (route) {
        uint8_t mask[16], prefix[16];
        address_subnet(destination, route->prefix_length, mask, prefix);
        if (address_same(prefix, route->prefix) &&
            (!best || route->prefix_length > best->prefix_length ||
             (route->prefix_length == best->prefix_length && route->metric < best->metric)))
            best = route;
    }
    return best;
}

const uint8_t *address_of_loopback(bool v4)
{
    return own_addresses[!v4].addr;
}

const uint8_t *address_of_gateway(bool v4)
{
    return own_routes[!v4].gateway;
}

const uint8_t *address_towards(const uint8_t destination[16])
{
    bool v4 = address_is_v4(destination);
    if (address_is_loopback(destination) || address_is_any(destination))
        return address_of_loopback(v4);
    const struct interface_address *best = interface_address_find(destination);
    const struct interface_route *route = best ? NULL : route_towards(destination);
    if (route && !address_is_any(route->source))
        return route->source;
    for_each_address (address) { /* The widest scope has the lowest number. */
        if (route && address->index == route->index && address_is_v4(address->addr) == v4 &&
            (!best || address->scope < best->scope))
            best = address;
    }
    return best ? best->addr : own_routes[!v4].prefix;
}

static void add_traffic(struct interface_traffic *sum, const struct interface_traffic *more)
{
    sum->packets += more->packets;
    sum->bytes += more->bytes;
}

struct interface interface_with_traffic(const struct interface *interface)
{
    struct interface copy = *interface;
    bool is_loopback = interface->index == LOOPBACK_INDEX;
    if (is_loopback || !egress_shares_network()) {
        add_traffic(&copy.sent, is_loopback ? &loopback_traffic : &outside_sent);
        add_traffic(&copy.received, is_loopback ? &loopback_traffic : &outside_received);
    }
    return copy;
}
