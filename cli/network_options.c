/* Parses the values of the network options. */
#include "cli/network_options.h"

#include <string.h>

#include "cli/flag_values.h"
#include "cli/units.h"
#include "egress/config.h"
#include "egress/protocol.h"

#define PUBLISH_ADDRESS "127.0.0.1"
#define SECRET_HOSTS_MAX 64
#define VARIABLE_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

const char *rule_check(const char *text, const char *origin, struct rule *rule)
{
    if (strstr(text, "://")) /* Not repeated, as it may hold a password. */
        return text_format(
            "bad rule for %s: it is a URL; give only its host, as in example.com:443", origin);
    const char *problem = rule_parse(text, rule);
    return problem ? text_format("bad rule \"%s\" for %s: %s", text, origin, problem) : NULL;
}

struct rule rule_of(const char *text, const char *origin)
{
    struct rule rule;
    const char *problem = rule_check(text, origin, &rule);
    if (problem)
        FAIL("%s", problem);
    return rule;
}

const char *take_network(struct options *options, const char *value)
{
    enum network_mode mode = NETWORK_NONE;
    if (!network_mode_parse(value, &mode))
        return bad_value("--network", value, "none, public or host");
    options->network.mode = mode == NETWORK_NONE ? NULL : value;
    options->network.is_closed = mode == NETWORK_NONE;
    return NULL;
}

static const char *add_rule(struct strings *rules, const char *flag, const char *value)
{
    struct rule rule;
    const char *problem = value[0] == '@' ? NULL : rule_check(value, flag, &rule);
    strings_add_once(rules, value);
    return problem;
}

const char *take_allow(struct options *options, const char *value)
{
    return add_rule(&options->network.allow, "--allow", value);
}

const char *take_deny(struct options *options, const char *value)
{
    return add_rule(&options->network.deny, "--deny", value);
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

const char *take_publish(struct options *options, const char *value)
{
    char *rest = text_format("%s", value);
    char *protocol = strchr(rest, '/');
    if (protocol && strcmp(protocol, "/tcp") != 0)
        return bad_value("-p", value, "a TCP port; no other kind can be published");
    if (protocol)
        *protocol = '\0';
    struct published_port port = {0};
    if (cut_port(&rest, &port.guest_port) && cut_port(&rest, &port.host_port))
        port.address = rest ? parse_listen_address(rest) : PUBLISH_ADDRESS;
    if (!port.address)
        return bad_value(
            "-p", value,
            "[ADDR:]HOSTPORT:GUESTPORT, such as 8080:80, 0.0.0.0:8080:80 or [::1]:8080:80");
    if (options->network.port_count == EGRESS_PUBLISHED_MAX)
        return text_format("cannot publish more than %d ports; give -p less often",
                           EGRESS_PUBLISHED_MAX);
    APPEND(options->network.ports, options->network.port_count, port);
    return NULL;
}

const char *take_socket(struct options *options, const char *value)
{
    strings_add_once(&options->network.sockets, value);
    if (options->network.sockets.count > EGRESS_SOCKETS_MAX)
        return text_format("cannot grant more than %d sockets; give --socket less often",
                           EGRESS_SOCKETS_MAX);
    return NULL;
}

struct secret_option *secret_find(const struct network_options *network, const char *name)
{
    for (size_t i = 0; i < network->secret_count; i++) {
        if (strcmp(network->secrets[i].name, name) == 0)
            return &network->secrets[i];
    }
    return NULL;
}

void secrets_add_rules(const struct network_options *network, struct strings *allow)
{
    for (size_t i = 0; i < network->secret_count; i++) {
        const struct strings *hosts = &network->secrets[i].hosts;
        for (size_t j = 0; j < hosts->count; j++)
            strings_add_once(allow, text_format("%s:443", hosts->items[j]));
    }
}

static struct secret_option *secret_named(struct network_options *network, const char *name)
{
    struct secret_option *known = secret_find(network, name);
    if (known)
        return known;
    APPEND(network->secrets, network->secret_count, (struct secret_option){.name = name});
    return &network->secrets[network->secret_count - 1];
}

/* No message repeats the name, where the user may have typed the secret itself. */
const char *take_secret(struct options *options, const char *value)
{
    size_t length = strspn(value, VARIABLE_LETTERS);
    if (!length || value[length] != '@')
        return text_format(
            "bad value for --secret: expected NAME@HOST[,HOST], where NAME is a variable's name "
            "and not its value, as in API_KEY@api.example.com");
    struct secret_option *secret =
        secret_named(&options->network, text_format("%.*s", (int)length, value));
    struct strings hosts = text_split(value + length + 1, ',');
    if (secret->hosts.count + hosts.count > SECRET_HOSTS_MAX)
        return text_format("a --secret has more than %d hosts; use *.name", SECRET_HOSTS_MAX);
    for (size_t i = 0; i < hosts.count; i++) {
        struct rule rule;
        const char *problem = rule_check(hosts.items[i], "--secret", &rule);
        if (problem)
            return problem;
        if (rule.port || (rule.kind != RULE_NAME && rule.kind != RULE_WILDCARD))
            return text_format(
                "bad host \"%s\" for --secret: expected a name or *.name with no port; open a "
                "port other than 443 with --allow",
                hosts.items[i]);
        strings_add_once(&secret->hosts,
                         text_format("%s%s", rule.kind == RULE_WILDCARD ? "*." : "", rule.name));
    }
    return NULL;
}

void give_network(const struct options *options, struct strings *values)
{
    if (options->network.mode || options->network.is_closed)
        strings_add(values, options->network.mode ? options->network.mode : "none");
}

void give_publish(const struct options *options, struct strings *values)
{
    for (size_t i = 0; i < options->network.port_count; i++) {
        const struct published_port *port = &options->network.ports[i];
        const char *address =
            strchr(port->address, ':') ? text_format("[%s]", port->address) : port->address;
        strings_add(values, text_format("%s:%d:%d", address, port->host_port, port->guest_port));
    }
}

void give_secret(const struct options *options, struct strings *values)
{
    for (size_t i = 0; i < options->network.secret_count; i++) {
        const struct secret_option *secret = &options->network.secrets[i];
        strings_add(values, text_format("%s@%s", secret->name, text_join(&secret->hosts, ",")));
    }
}
