/* Parses the values of the network options. */
#include "cli/network_options.h"

#include <string.h>

#include "cli/options.h"
#include "cli/units.h"
#include "egress/config.h"
#include "egress/protocol.h"

#define PUBLISH_ADDRESS "127.0.0.1"
#define VARIABLE_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct rule rule_of(const char *text, const char *origin)
{
    if (strstr(text, "://")) /* Not repeated, as it may hold a password. */
        FAIL("bad rule for %s: it is a URL; give only its host, as in example.com:443", origin);
    struct rule rule;
    const char *problem = rule_parse(text, &rule);
    if (problem)
        FAIL("bad rule \"%s\" for %s: %s", text, origin, problem);
    return rule;
}

void take_network(struct options *options, const char *value)
{
    enum network_mode mode = NETWORK_NONE;
    if (!network_mode_parse(value, &mode))
        bad_value("--network", value, "none, public or host");
    options->network.mode = mode == NETWORK_NONE ? NULL : value;
}

static void add_rule(struct strings *rules, const char *flag, const char *value)
{
    if (value[0] != '@')
        rule_of(value, flag);
    strings_add_once(rules, value);
}

void take_allow(struct options *options, const char *value)
{
    add_rule(&options->network.allow, "--allow", value);
}

void take_deny(struct options *options, const char *value)
{
    add_rule(&options->network.deny, "--deny", value);
}

/* Cuts the port after the last colon off `*text`, which becomes NULL if there is no colon. */
static bool cut_port(char **text, uint16_t *port)
{
    if (!*text)
        return false;
    char *colon = strrchr(*text, ':');
    uint64_t number = 0;
    if (!parse_number(colon ? colon + 1 : *text, UINT16_MAX, &number))
        return false;
    if (colon)
        *colon = '\0';
    else
        *text = NULL;
    *port = (uint16_t)number;
    return number != 0;
}

static const char *parse_listen_address(const char *text)
{
    size_t length = strlen(text);
    bool in_brackets = text[0] == '[' && text[length - 1] == ']';
    const char *bare = in_brackets ? text_format("%.*s", (int)length - 2, text + 1) : text;
    struct ip_address address;
    return in_brackets == (strchr(bare, ':') != NULL) && address_parse(bare, &address) ? bare
                                                                                       : NULL;
}

void take_publish(struct options *options, const char *value)
{
    char *rest = text_format("%s", value);
    char *protocol = strchr(rest, '/');
    if (protocol && strcmp(protocol, "/tcp") != 0)
        bad_value("-p", value, "a TCP port; no other kind can be published");
    if (protocol)
        *protocol = '\0';
    struct published_port port = {0};
    if (cut_port(&rest, &port.guest_port) && cut_port(&rest, &port.host_port))
        port.address = rest ? parse_listen_address(rest) : PUBLISH_ADDRESS;
    if (!port.address)
        bad_value("-p", value,
                  "[ADDR:]HOSTPORT:GUESTPORT, such as 8080:80, 0.0.0.0:8080:80 or [::1]:8080:80");
    if (options->network.port_count == EGRESS_PUBLISHED_MAX)
        FAIL("cannot publish more than %d ports; give -p less often", EGRESS_PUBLISHED_MAX);
    APPEND(options->network.ports, options->network.port_count, port);
}

void take_socket(struct options *options, const char *value)
{
    strings_add_once(&options->network.sockets, value);
    if (options->network.sockets.count > EGRESS_SOCKETS_MAX)
        FAIL("cannot grant more than %d sockets; give --socket less often", EGRESS_SOCKETS_MAX);
}

static struct secret_option *secret_named(struct network_options *network, const char *name)
{
    for (size_t i = 0; i < network->secret_count; i++) {
        if (strcmp(network->secrets[i].name, name) == 0)
            return &network->secrets[i];
    }
    APPEND(network->secrets, network->secret_count, (struct secret_option){.name = name});
    return &network->secrets[network->secret_count - 1];
}

/* No message repeats the name, where the user may have typed the secret itself. */
void take_secret(struct options *options, const char *value)
{
    size_t length = strspn(value, VARIABLE_LETTERS);
    if (!length || value[length] != '@')
        FAIL("bad value for --secret: expected NAME@HOST[,HOST], where NAME is a variable's name "
             "and not its value, as in API_KEY@api.example.com");
    struct secret_option *secret =
        secret_named(&options->network, text_format("%.*s", (int)length, value));
    struct strings hosts = text_split(value + length + 1, ',');
    for (size_t i = 0; i < hosts.count; i++) {
        struct rule rule = rule_of(hosts.items[i], "--secret");
        if (rule.port || (rule.kind != RULE_NAME && rule.kind != RULE_WILDCARD))
            FAIL("bad host \"%s\" for --secret: expected a name or *.name with no port; open a "
                 "port other than 443 with --allow",
                 hosts.items[i]);
        strings_add_once(&secret->hosts,
                         text_format("%s%s", rule.kind == RULE_WILDCARD ? "*." : "", rule.name));
    }
}
