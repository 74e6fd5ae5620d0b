/* The table of names and the addresses that stand for them. Addresses are given out in turn, so
 * one that was given up stands for nothing for a long while before it gets another name. */
#include "egress/synthetic.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/list.h"
#include "egress/protocol.h"

#define RANGE_END (EGRESS_RANGE_IPV4 + (UINT32_C(1) << (32 - EGRESS_RANGE_IPV4_BITS)))
static_assert(SYNTHETIC_MAX_NAMES < RANGE_END - EGRESS_FIRST_NAME_IPV4, "one is always free");

struct entry {
    struct hash_node by_name, by_number;
    struct list use;
    uint32_t number; /* the IPv4 address, in host order */
    char name[];
};

static const struct ip_address ipv6_prefix = {{EGRESS_RANGE_IPV6_PREFIX}};
static struct hash_table names, numbers;
static struct list uses = LIST_INITIALIZER(uses); /* the latest last */

static bool is_disabled;

void synthetic_disable(void)
{
    is_disabled = true;
}

/* 0 outside the range. */
static uint32_t number_of(const struct ip_address *address)
{
    if (is_disabled || (!address_is_ipv4(address) &&
                        !address_within(address, &ipv6_prefix, ADDRESS_IPV4_PREFIX_BITS)))
        return 0;
    uint32_t number;
    memcpy(&number, address->bytes + ADDRESS_IPV4_OFFSET, sizeof(number));
    number = ntohl(number);
    return number >= EGRESS_RANGE_IPV4 && number < RANGE_END ? number : 0;
}

bool synthetic_is_resolver(const struct ip_address *address)
{
    return number_of(address) == EGRESS_RESOLVER_IPV4;
}

bool synthetic_contains(const struct ip_address *address)
{
    return number_of(address) != 0;
}

static struct entry *find_number(uint32_t number)
{
    hash_for_each_match (entry, &numbers, hash_u64(number), struct entry, by_number) {
        if (entry->number == number)
            return entry;
    }
    return NULL;
}

static void mark_used(struct entry *entry)
{
    list_remove(&entry->use);
    list_append(&uses, &entry->use);
}

const char *synthetic_name(const struct ip_address *address)
{
    struct entry *entry = find_number(number_of(address));
    if (!entry)
        return NULL;
    mark_used(entry);
    return entry->name;
}

static uint32_t free_number(void)
{
    static uint32_t last = EGRESS_FIRST_NAME_IPV4;
    do
        last = last + 1 < RANGE_END ? last + 1 : EGRESS_FIRST_NAME_IPV4;
    while (find_number(last));
    return last;
}

static struct entry *find_or_add(const char *name)
{
    size_t bytes = strlen(name) + 1;
    uint64_t hash = hash_bytes(name, bytes, 0);
    hash_for_each_match (known, &names, hash, struct entry, by_name) {
        if (strcmp(known->name, name) == 0)
            return known;
    }
    if (names.count == SYNTHETIC_MAX_NAMES) {
        struct entry *oldest = container_of(uses.next, struct entry, use);
        hash_remove(&names, &oldest->by_name);
        hash_remove(&numbers, &oldest->by_number);
        list_remove(&oldest->use);
        mem_free(oldest);
    }
    struct entry *entry = mem_zalloc(sizeof(*entry) + bytes);
    if (!entry)
        return NULL;
    memcpy(entry->name, name, bytes);
    entry->number = free_number();
    list_init(&entry->use);
    hash_insert(&names, &entry->by_name, hash);
    hash_insert(&numbers, &entry->by_number, hash_u64(entry->number));
    return entry;
}

int synthetic_assign(const char *name, struct ip_address *ipv4, struct ip_address *ipv6)
{
    struct entry *entry = find_or_add(name);
    if (!entry)
        return -ENOMEM;
    mark_used(entry);
    uint32_t bytes = htonl(entry->number);
    *ipv4 = address_from_ipv4(&bytes);
    *ipv6 = ipv6_prefix;
    memcpy(ipv6->bytes + ADDRESS_IPV4_OFFSET, &bytes, sizeof(bytes));
    return 0;
}
