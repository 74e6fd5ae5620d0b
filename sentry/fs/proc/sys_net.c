/* The network interfaces in /sys. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "sentry/fs/proc/files.h"
#include "sentry/net/interface.h"

/* Those that Linux works out on demand, and leaves out here. */
#define DERIVED_FLAGS (LINUX_IFF_RUNNING | LINUX_IFF_LOWER_UP)

enum attribute {
    ADDRESS,
    BROADCAST,
    CARRIER,
    FLAGS,
    INDEX,
    MTU,
    STATE,
    TYPE,
    UEVENT,
    RECEIVED_BYTES,
    RECEIVED_PACKETS,
    SENT_BYTES,
    SENT_PACKETS,
    LINK,
};

static void print_attribute(struct buffer *out, const struct interface *item, enum attribute which)
{
    static const char *const states[] = {"unknown", "notpresent", "down", "lowerlayerdown",
                                         "testing", "dormant",    "up"};
    const uint8_t *mac = item->hardware_address;
    const uint64_t numbers[] = {
        [CARRIER] = (item->flags & LINUX_IFF_LOWER_UP) != 0,
        [INDEX] = item->index,
        [MTU] = item->mtu,
        [TYPE] = item->hardware_type,
        [RECEIVED_BYTES] = item->received.bytes,
        [RECEIVED_PACKETS] = item->received.packets,
        [SENT_BYTES] = item->sent.bytes,
        [SENT_PACKETS] = item->sent.packets,
    };
    if (which == ADDRESS)
        buffer_printf(out, "%02x:%02x:%02x:%02x:%02x:%02x\n", mac[0], mac[1], mac[2], mac[3],
                      mac[4], mac[5]);
    else if (which == BROADCAST)
        buffer_puts(out, item->flags & LINUX_IFF_BROADCAST ? "ff:ff:ff:ff:ff:ff\n"
                                                           : "00:00:00:00:00:00\n");
    else if (which == FLAGS)
        buffer_printf(out, "0x%x\n", item->flags & ~DERIVED_FLAGS);
    else if (which == STATE)
        buffer_printf(out, "%s\n", states[item->state < ARRAY_SIZE(states) ? item->state : 0]);
    else if (which == UEVENT)
        buffer_printf(out, "INTERFACE=%s\nIFINDEX=%d\n", item->name, item->index);
    else if (which == LINK)
        buffer_printf(out, "../../devices/virtual/net/%s", item->name);
    else
        buffer_printf(out, "%" PRIu64 "\n", numbers[which]);
}

static int show_attribute(const struct proc_request *request)
{
    interfaces_refresh();
    const struct interface *interface = interface_at((int32_t)request->key);
    if (!interface)
        return -ENODEV;
    struct interface item = interface_with_traffic(interface);
    print_attribute(request->out, &item, *(const enum attribute *)request->data);
    return 0;
}

#define SHOWS(which)                                                                               \
    .show = show_attribute, .data = &(const enum attribute)                                        \
    {                                                                                              \
        which                                                                                      \
    }

static const struct proc_entry attributes[] = {
    {PROC_FILE("addr_len", 0444), .text = "6\n"},
    {PROC_FILE("address", 0444), SHOWS(ADDRESS)},
    {PROC_FILE("broadcast", 0444), SHOWS(BROADCAST)},
    {PROC_FILE("carrier", 0444), SHOWS(CARRIER)},
    {PROC_FILE("flags", 0444), SHOWS(FLAGS)},
    {PROC_FILE("ifindex", 0444), SHOWS(INDEX)},
    {PROC_FILE("iflink", 0444), SHOWS(INDEX)},
    {PROC_FILE("mtu", 0444), SHOWS(MTU)},
    {PROC_FILE("operstate", 0444), SHOWS(STATE)},
    {PROC_FILE("statistics/rx_bytes", 0444), SHOWS(RECEIVED_BYTES)},
    {PROC_FILE("statistics/rx_packets", 0444), SHOWS(RECEIVED_PACKETS)},
    {PROC_FILE("statistics/tx_bytes", 0444), SHOWS(SENT_BYTES)},
    {PROC_FILE("statistics/tx_packets", 0444), SHOWS(SENT_PACKETS)},
    {PROC_FILE("tx_queue_len", 0444), .text = "1000\n"},
    {PROC_FILE("type", 0444), SHOWS(TYPE)},
    {PROC_FILE("uevent", 0444), SHOWS(UEVENT)},
    {0},
};
static const struct proc_entry device = {PROC_DIR("", 0755), .children = attributes};
static const struct proc_entry class_link = {PROC_LINK(""), SHOWS(LINK)};

/* A directory's `data` is the entry of its children. */
static bool describe_child(const struct proc_request *request, const struct interface *interface,
                           struct proc_child *child)
{
    if (!interface)
        return false;
    child->entry = request->data;
    child->key = (uint64_t)interface->index;
    IGNORE(snprintf(child->name, sizeof(child->name), "%s", interface->name));
    return true;
}

static bool next_interface(const struct proc_request *request, uint64_t from,
                           struct proc_child *child)
{
    interfaces_refresh();
    const struct interface *next = NULL;
    for_each_interface (interface) {
        if ((uint64_t)interface->index >= from && (!next || interface->index < next->index))
            next = interface;
    }
    return describe_child(request, next, child);
}

static bool find_interface(const struct proc_request *request, const char *name,
                           struct proc_child *child)
{
    interfaces_refresh();
    return describe_child(request, interface_named(name, strlen(name)), child);
}

const struct proc_entry sys_class_net[] = {
    {PROC_DIR("net", 0755), .data = &class_link, .next = next_interface, .find = find_interface},
    {0},
};

const struct proc_entry sys_virtual_net[] = {
    {PROC_DIR("net", 0755), .data = &device, .next = next_interface, .find = find_interface},
    {0},
};
