/* Parses network rules, and decides by them. */
#include "egress/rules.h"

#include <string.h>

#define LABEL_BYTES_MAX 63
#define RULE_TEXT_BYTES (NAME_BYTES + sizeof("*..:65535"))
#define DIGITS "0123456789"

static bool is_number(const char *label)
{
    if (strncmp(label, "0x", 2) == 0)
        return label[2 + strspn(label + 2, DIGITS "abcdef")] == '\0';
    return label[strspn(label, DIGITS)] == '\0';
}

bool name_normalize(const char *text, size_t length, char name[NAME_BYTES])
{
    if (length > 0 && text[length - 1] == '.')
        length--;
    if (length >= NAME_BYTES)
        return false;

    size_t label = 0; /* where the last one starts */
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        if (c >= 'A' && c <= 'Z')
            c = (char)(c - 'A' + 'a');
        bool plain = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
        if (c == '.' && i > label)
            label = i + 1;
        else if (!plain || i - label >= LABEL_BYTES_MAX)
            return false;
        name[i] = c;
    }
    name[length] = '\0';
    return label < length && !is_number(name + label);
}

/* Gives -1 unless it is a decimal number up to `max`. */
static int parse_number(const char *text, int max)
{
    int value = 0;
    if (!*text)
        return -1;
    for (; *text; text++) {
        if (*text < '0' || *text > '9')
            return -1;
        value = value * 10 + (*text - '0');
        if (value > max)
            return -1;
    }
    return value;
}

/* Ends a text at `at`, unless that is NULL, and returns what followed. */
static char *cut(char *at)
{
    if (!at)
        return NULL;
    *at = '\0';
    return at + 1;
}

static const char *parse_network(char *text, struct rule *rule)
{
    const char *prefix = cut(strchr(text, '/'));
    if (!address_parse(text, &rule->address))
        return "expected a name, *.name, an address or a CIDR range, with an optional :PORT";
    int implied = strchr(text, ':') ? 0 : ADDRESS_IPV4_PREFIX_BITS;
    int bits = prefix ? parse_number(prefix, ADDRESS_BITS - implied) : ADDRESS_BITS - implied;
    if (bits < 0)
        return "the prefix length must be from 0 to 32, or to 128 for IPv6";
    rule->kind = RULE_ADDRESS;
    rule->prefix_bits = (uint8_t)(implied + bits);
    for (unsigned bit = rule->prefix_bits; bit < ADDRESS_BITS; bit++) {
        if (rule->address.bytes[bit / 8] & (0x80 >> bit % 8))
            return "the address has bits set beyond its prefix length";
    }
    return NULL;
}

static const char *parse_host(char *text, struct rule *rule)
{
    size_t length = strlen(text);
    if (length > 2 && text[0] == '[' && text[length - 1] == ']') {
        cut(text + length - 1);
        return parse_network(text + 1, rule);
    }
    size_t star = strncmp(text, "*.", 2) == 0 ? 2 : 0;
    if (strchr(text + star, '*'))
        return "a wildcard is written *.name; for every public host use --network public";
    if (!name_normalize(text + star, length - star, rule->name)) {
        memset(rule->name, 0, sizeof(rule->name));
        return parse_network(text, rule);
    }
    rule->kind = star ? RULE_WILDCARD : RULE_NAME;
    if (star || strcmp(rule->name, "localhost") != 0)
        return NULL;
    rule->kind = RULE_LOCALHOST;
    return rule->port ? NULL : "localhost needs a port, as in localhost:5432";
}

const char *rule_parse(const char *text, struct rule *rule)
{
    char host[RULE_TEXT_BYTES];
    memset(rule, 0, sizeof(*rule));
    size_t length = strlen(text);
    if (length >= sizeof(host))
        return "it is too long for a host name";
    if (strstr(text, "://"))
        return "give the host alone, not a URL";
    memcpy(host, text, length + 1);

    /* IPv6 has colons of its own: a port must follow its bracket or its prefix length. */
    char *colon = strrchr(host, ':');
    const char *address_end = strpbrk(host, "]/");
    if (colon && (colon == strchr(host, ':') || (address_end && address_end < colon))) {
        int port = parse_number(cut(colon), UINT16_MAX);
        if (port <= 0)
            return "the port must be a number from 1 to 65535";
        rule->port = (uint16_t)port;
    }
    return parse_host(host, rule);
}

bool network_mode_parse(const char *text, enum network_mode *mode)
{
    static const char *const names[] = {
        [NETWORK_NONE] = "none", [NETWORK_PUBLIC] = "public", [NETWORK_HOST] = "host"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcmp(text, names[i]) == 0) {
            *mode = (enum network_mode)i;
            return true;
        }
    }
    return false;
}

/* For a rule of a name or a wildcard; ignores the port. */
static bool rule_matches_name(const struct rule *rule, const char *name)
{
    if (rule->kind != RULE_WILDCARD)
        return rule->kind == RULE_NAME && strcmp(rule->name, name) == 0;
    size_t length = strlen(name);
    size_t suffix = strlen(rule->name);
    return length > suffix && name[length - suffix - 1] == '.' &&
           strcmp(name + length - suffix, rule->name) == 0;
}

static bool covers_port(const struct rule *rule, uint16_t port)
{
    return rule->port == 0 || rule->port == port;
}

static bool denies_name(const struct rules *rules, const char *name, uint16_t port)
{
    for (size_t i = 0; i < rules->deny_count; i++) {
        if (covers_port(&rules->deny[i], port) && rule_matches_name(&rules->deny[i], name))
            return true;
    }
    return false;
}

enum verdict rules_check_lookup(const struct rules *rules, const char *name)
{
    if (denies_name(rules, name, 0))
        return VERDICT_DENIED;
    if (rules->mode != NETWORK_NONE)
        return VERDICT_ALLOWED;
    enum verdict verdict = VERDICT_UNLISTED;
    for (size_t i = 0; i < rules->allow_count; i++) {
        if (!rule_matches_name(&rules->allow[i], name))
            continue;
        if (!denies_name(rules, name, rules->allow[i].port))
            return VERDICT_ALLOWED;
        verdict = VERDICT_DENIED;
    }
    return verdict;
}

enum verdict rules_check_name(const struct rules *rules, const char *name, uint16_t port)
{
    if (denies_name(rules, name, port))
        return VERDICT_DENIED;
    if (rules->mode != NETWORK_NONE)
        return VERDICT_ALLOWED;
    for (size_t i = 0; i < rules->allow_count; i++) {
        if (covers_port(&rules->allow[i], port) && rule_matches_name(&rules->allow[i], name))
            return VERDICT_ALLOWED;
    }
    return VERDICT_UNLISTED;
}

static struct ip_address loopback_like(const struct ip_address *address)
{
    static const uint8_t ipv4[] = {127, 0, 0, 1};
    return address_is_ipv4(address) ? address_from_ipv4(ipv4) : (struct ip_address){{[15] = 1}};
}

/* A range holds one family only, although ::/0 spans the way that IPv4 is held. */
static bool holds(const struct rule *rule, const struct ip_address *address)
{
    return rule->kind == RULE_ADDRESS &&
           address_is_ipv4(address) == address_is_ipv4(&rule->address) &&
           address_within(address, &rule->address, rule->prefix_bits);
}

/* A deny rule covers every spelling that leads to the same place. */
static bool denies_address(const struct rules *rules, const struct ip_address *address,
                           uint16_t port)
{
    enum address_class class = address_classify(address);
    struct ip_address reached = address_unwrap(address);
    if (class == ADDRESS_UNSPECIFIED)
        reached = loopback_like(&reached);
    bool local = class == ADDRESS_UNSPECIFIED || class == ADDRESS_LOOPBACK;
    for (size_t i = 0; i < rules->deny_count; i++) {
        const struct rule *rule = &rules->deny[i];
        if (covers_port(rule, port) && (holds(rule, address) || holds(rule, &reached) ||
                                        (local && rule->kind == RULE_LOCALHOST)))
            return true;
    }
    return false;
}

static bool names_address(const struct rule *rule, const struct ip_address *address)
{
    if (rule->kind != RULE_LOCALHOST)
        return holds(rule, address) && rule->prefix_bits >= address_class_bits(address);
    struct ip_address loopback = loopback_like(address);
    return address_equal(address, &loopback);
}

enum verdict rules_check_address(const struct rules *rules, const struct ip_address *address,
                                 uint16_t port)
{
    if (denies_address(rules, address, port))
        return VERDICT_DENIED;
    if (rules->mode == NETWORK_HOST)
        return VERDICT_ALLOWED;
    for (size_t i = 0; i < rules->allow_count; i++) {
        if (covers_port(&rules->allow[i], port) && names_address(&rules->allow[i], address))
            return VERDICT_ALLOWED;
    }
    if (address_classify(address) != ADDRESS_PUBLIC)
        return VERDICT_NOT_PUBLIC;
    return rules->mode == NETWORK_PUBLIC ? VERDICT_ALLOWED : VERDICT_UNLISTED;
}

enum verdict rules_check_resolved(const struct rules *rules, const struct ip_address *address,
                                  uint16_t port)
{
    enum verdict verdict = rules_check_address(rules, address, port);
    if (verdict != VERDICT_UNLISTED)
        return verdict;
    return port == DNS_PORT ? VERDICT_NAME_SERVER : VERDICT_ALLOWED;
}
