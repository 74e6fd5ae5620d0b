/* The network options, checked for form. */
#pragma once

#include "cli/text.h"
#include "egress/rules.h"

struct published_port {
    const char *address;
    uint16_t host_port, guest_port;
};

struct secret_option {
    const char *name;
    struct strings hosts;
};

struct network_options {
    const char *mode;           /* NULL for none */
    bool is_closed;             /* none was asked for in so many words */
    struct strings allow, deny; /* rules and @presets */
    struct strings sockets;
    struct published_port *ports;
    size_t port_count;
    struct secret_option *secrets;
    size_t secret_count;
};

/* NULL if there is none. */
struct secret_option *secret_find(const struct network_options *network, const char *name);
/* Adds the rules that the secrets imply. */
void secrets_add_rules(const struct network_options *network, struct strings *allow);

/* Returns NULL, or what is wrong. `origin` is the flag or the preset that gave the rule. */
MUST_CHECK const char *rule_check(const char *text, const char *origin, struct rule *rule);
/* The same, but a bad rule ends the process. */
struct rule rule_of(const char *text, const char *origin);
