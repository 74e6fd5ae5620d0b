/* The network policy, as pure functions: parsing rules and deciding by them. Deny always wins.
 * Link rules.c and address.c. Ports are in host order. Names are as name_normalize() gives them. */
#pragma once

#include "egress/address.h"

#define DNS_PORT 53

#define NAME_BYTES 254 /* the longest name and its NUL */

enum network_mode {
    NETWORK_NONE,
    NETWORK_PUBLIC,
    NETWORK_HOST
};

enum rule_kind {
    RULE_NAME,      /* example.com */
    RULE_WILDCARD,  /* *.example.com: names at any depth below it, and not itself */
    RULE_ADDRESS,   /* 192.0.2.1, 10.0.0.0/8, 2001:db8::/32; with a port, [2001:db8::1]:443 */
    RULE_LOCALHOST, /* localhost:PORT: 127.0.0.1 and ::1 of the host */
};

/* Holds no pointers. */
struct rule {
    enum rule_kind kind;
    uint16_t port;       /* 0: any */
    uint8_t prefix_bits; /* of all 128 */
    struct ip_address address;
    char name[NAME_BYTES]; /* without "*." */
};

struct rules {
    enum network_mode mode; /* what is allowed besides `allow` */
    const struct rule *allow, *deny;
    size_t allow_count, deny_count;
};

enum verdict {
    VERDICT_ALLOWED,
    VERDICT_UNLISTED,    /* nothing allows it */
    VERDICT_DENIED,      /* a deny rule matches */
    VERDICT_NOT_PUBLIC,  /* the address is special, and no rule names it */
    VERDICT_NAME_SERVER, /* port 53 takes an address rule or a mode, not just a name */
};

/* Lowers the case and drops a final dot. False unless it is a host name: labels of letters, digits,
 * '-' and '_', the last of which is no number, so that no resolver reads it as an address. */
MUST_CHECK bool name_normalize(const char *text, size_t length, char name[NAME_BYTES]);
/* NULL, or a constant text that says what is wrong. */
MUST_CHECK const char *rule_parse(const char *text, struct rule *rule);
MUST_CHECK bool network_mode_parse(const char *text, enum network_mode *mode);

/* May the name be looked up, which is so if some port of it may be reached? */
enum verdict rules_check_lookup(const struct rules *rules, const char *name);
enum verdict rules_check_name(const struct rules *rules, const char *name, uint16_t port);
/* For an address that the guest gave itself. A special address is named only by a rule that lies
 * within its range: 0.0.0.0/0 opens no private address, nor 169.254.0.0/16 the metadata service. */
enum verdict rules_check_address(const struct rules *rules, const struct ip_address *address,
                                 uint16_t port);
/* For an address of a name that passed rules_check_name(). */
enum verdict rules_check_resolved(const struct rules *rules, const struct ip_address *address,
                                  uint16_t port);
