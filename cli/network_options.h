/* The network options of `stockade run`, checked for form. A bad value ends the process. */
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
    struct strings allow, deny; /* rules and @presets */
    struct strings sockets;
    struct published_port *ports;
    size_t port_count;
    struct secret_option *secrets;
    size_t secret_count;
};

/* `origin` is the flag or the preset that gave the rule. */
struct rule rule_of(const char *text, const char *origin);

struct options;
void take_network(struct options *options, const char *value);
void take_allow(struct options *options, const char *value);
void take_deny(struct options *options, const char *value);
void take_publish(struct options *options, const char *value);
void take_socket(struct options *options, const char *value);
void take_secret(struct options *options, const char *value);
