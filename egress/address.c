/* IP addresses, and the special ranges of IANA's registries. */
#include "egress/address.h"

#include <arpa/inet.h>
#include <string.h>

struct range {
    struct ip_address network;
    uint8_t bits;
    enum address_class class;
};

#define IPV4(a, b, c, d, bits) {{[10] = 0xff, 0xff, a, b, c, d}}, ADDRESS_IPV4_PREFIX_BITS + (bits)
#define IPV6(bits, ...) {{__VA_ARGS__}}, bits

/* The narrowest match counts. */
static const struct range ranges[] = {
    {IPV4(0, 0, 0, 0, 0), ADDRESS_PUBLIC},
    {IPV4(0, 0, 0, 0, 8), ADDRESS_RESERVED},
    {IPV4(0, 0, 0, 0, 32), ADDRESS_UNSPECIFIED},
    {IPV4(10, 0, 0, 0, 8), ADDRESS_PRIVATE},
    {IPV4(100, 64, 0, 0, 10), ADDRESS_CGNAT},
    {IPV4(100, 100, 100, 200, 32), ADDRESS_METADATA}, /* Alibaba */
    {IPV4(127, 0, 0, 0, 8), ADDRESS_LOOPBACK},
    {IPV4(168, 63, 129, 16, 32), ADDRESS_METADATA}, /* Azure */
    {IPV4(169, 254, 0, 0, 16), ADDRESS_LINK_LOCAL},
    {IPV4(169, 254, 169, 254, 32), ADDRESS_METADATA},
    {IPV4(169, 254, 170, 2, 32), ADDRESS_METADATA},  /* Amazon's containers */
    {IPV4(169, 254, 170, 23, 32), ADDRESS_METADATA}, /* Amazon's pods */
    {IPV4(172, 16, 0, 0, 12), ADDRESS_PRIVATE},
    {IPV4(192, 0, 0, 0, 24), ADDRESS_RESERVED},
    {IPV4(192, 0, 0, 192, 32), ADDRESS_METADATA}, /* Oracle */
    {IPV4(192, 0, 2, 0, 24), ADDRESS_RESERVED},
    {IPV4(192, 88, 99, 0, 24), ADDRESS_RESERVED},
    {IPV4(192, 168, 0, 0, 16), ADDRESS_PRIVATE},
    {IPV4(198, 18, 0, 0, 15), ADDRESS_RESERVED},
    {IPV4(198, 51, 100, 0, 24), ADDRESS_RESERVED},
    {IPV4(203, 0, 113, 0, 24), ADDRESS_RESERVED},
    {IPV4(224, 0, 0, 0, 4), ADDRESS_MULTICAST},
    {IPV4(240, 0, 0, 0, 4), ADDRESS_RESERVED},

    {IPV6(128, 0), ADDRESS_UNSPECIFIED},
    {IPV6(128, [15] = 1), ADDRESS_LOOPBACK},
    {IPV6(3, 0x20), ADDRESS_PUBLIC},
    {IPV6(23, 0x20, 0x01), ADDRESS_RESERVED}, /* Teredo among others */
    {IPV6(32, 0x20, 0x01, 0x0d, 0xb8), ADDRESS_RESERVED},
    {IPV6(20, 0x3f, 0xff), ADDRESS_RESERVED},
    {IPV6(7, 0xfc), ADDRESS_PRIVATE},
    {IPV6(128, 0xfd, 0x00, 0x0e, 0xc2, [15] = 0x23), ADDRESS_METADATA},       /* Amazon's pods */
    {IPV6(128, 0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54), ADDRESS_METADATA}, /* Amazon */
    {IPV6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54), ADDRESS_METADATA}, /* Google */
    {IPV6(10, 0xfe, 0x80), ADDRESS_LINK_LOCAL},
    {IPV6(10, 0xfe, 0xc0), ADDRESS_PRIVATE},
    {IPV6(8, 0xff), ADDRESS_MULTICAST},
};
static const struct range unassigned = {IPV6(8, 0), ADDRESS_RESERVED};

static const struct ip_address mapped = {{[10] = 0xff, 0xff}};
static const struct ip_address nat64 = {{0x00, 0x64, 0xff, 0x9b}};
static const struct ip_address six_to_four = {{0x20, 0x02}};
#define SIX_TO_FOUR_BITS 16

struct ip_address address_from_ipv4(const void *four_bytes)
{
    struct ip_address address = mapped;
    memcpy(address.bytes + ADDRESS_IPV4_OFFSET, four_bytes, sizeof(struct in_addr));
    return address;
}

bool address_is_ipv4(const struct ip_address *address)
{
    return address_within(address, &mapped, ADDRESS_IPV4_PREFIX_BITS);
}

bool address_equal(const struct ip_address *a, const struct ip_address *b)
{
    return address_within(a, b, ADDRESS_BITS);
}

bool address_within(const struct ip_address *address, const struct ip_address *network,
                    unsigned prefix_bits)
{
    unsigned whole = prefix_bits / 8;
    unsigned rest = prefix_bits % 8;
    if (memcmp(address->bytes, network->bytes, whole) != 0)
        return false;
    return rest == 0 || (address->bytes[whole] ^ network->bytes[whole]) >> (8 - rest) == 0;
}

bool address_parse(const char *text, struct ip_address *address)
{
    struct in_addr ipv4;
    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, address->bytes) == 1;
    *address = address_from_ipv4(&ipv4);
    return true;
}

const char *address_format(const struct ip_address *address, char text[ADDRESS_TEXT_BYTES])
{
    if (address_is_ipv4(address))
        return inet_ntop(AF_INET, address->bytes + ADDRESS_IPV4_OFFSET, text, ADDRESS_TEXT_BYTES);
    return inet_ntop(AF_INET6, address->bytes, text, ADDRESS_TEXT_BYTES);
}

socklen_t address_to_sockaddr(const struct ip_address *address, uint16_t port,
                              union ip_sockaddr *out)
{
    if (address_is_ipv4(address)) {
        out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&out->v4.sin_addr, address->bytes + ADDRESS_IPV4_OFFSET, sizeof(struct in_addr));
        return sizeof(out->v4);
    }
    out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&out->v6.sin6_addr, address->bytes, sizeof(address->bytes));
    return sizeof(out->v6);
}

uint16_t address_from_sockaddr(const struct sockaddr *from, struct ip_address *address)
{
    union ip_sockaddr copy;
    if (from->sa_family == AF_INET) {
        memcpy(&copy.v4, from, sizeof(copy.v4));
        *address = address_from_ipv4(&copy.v4.sin_addr);
        return ntohs(copy.v4.sin_port);
    }
    memcpy(&copy.v6, from, sizeof(copy.v6));
    memcpy(address->bytes, &copy.v6.sin6_addr, sizeof(address->bytes));
    return ntohs(copy.v6.sin6_port);
}

struct ip_address address_unwrap(const struct ip_address *address)
{
    if (address_within(address, &nat64, ADDRESS_IPV4_PREFIX_BITS))
        return address_from_ipv4(address->bytes + ADDRESS_IPV4_OFFSET);
    if (address_within(address, &six_to_four, SIX_TO_FOUR_BITS))
        return address_from_ipv4(address->bytes + SIX_TO_FOUR_BITS / 8);
    return *address;
}

static const struct range *range_of(const struct ip_address *address)
{
    const struct range *best = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
        const struct range *range = &ranges[i];
        if (address_within(address, &range->network, range->bits) &&
            (!best || range->bits > best->bits))
            best = range;
    }
    return best ? best : &unassigned;
}

enum address_class address_classify(const struct ip_address *address)
{
    struct ip_address inner = address_unwrap(address);
    return range_of(&inner)->class;
}

unsigned address_class_bits(const struct ip_address *address)
{
    struct ip_address inner = address_unwrap(address);
    const struct range *range = range_of(&inner);
    if (range->class == ADDRESS_PUBLIC)
        return 0;
    if (address_within(address, &six_to_four, SIX_TO_FOUR_BITS))
        return range->bits - ADDRESS_IPV4_PREFIX_BITS + SIX_TO_FOUR_BITS;
    return range->bits;
}

const char *address_class_text(enum address_class class)
{
    static const char *const texts[] = {
        [ADDRESS_PUBLIC] = "public",           [ADDRESS_UNSPECIFIED] = "unspecified",
        [ADDRESS_LOOPBACK] = "loopback",       [ADDRESS_PRIVATE] = "private",
        [ADDRESS_LINK_LOCAL] = "link-local",   [ADDRESS_METADATA] = "cloud metadata",
        [ADDRESS_CGNAT] = "carrier-grade NAT", [ADDRESS_MULTICAST] = "multicast",
        [ADDRESS_RESERVED] = "reserved",
    };
    return texts[class];
}
