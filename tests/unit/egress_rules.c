/* Network rules and address classes, as pure functions: nothing here is dialled. */
#include <string.h>

#include "egress/rules.h"
#include "syscall-tests/testing.h"

#define RULES_MAX 4

static struct ip_address ip(const char *text)
{
    struct ip_address address;
    assert_true(address_parse(text, &address));
    return address;
}

static size_t parse_list(const char *list, struct rule rules[RULES_MAX])
{
    char copy[NAME_BYTES] = "";
    strncat(copy, list, sizeof(copy) - 1);
    size_t count = 0;
    char *rest = NULL;
    for (char *text = strtok_r(copy, " ", &rest); text; text = strtok_r(NULL, " ", &rest))
        assert_null(rule_parse(text, &rules[count++]));
    return count;
}

/* Lasts until the next call. */
static const struct rules *policy(enum network_mode mode, const char *allow, const char *deny)
{
    static struct rule allowed[RULES_MAX];
    static struct rule denied[RULES_MAX];
    static struct rules rules;
    rules =
        (struct rules){mode, allowed, denied, parse_list(allow, allowed), parse_list(deny, denied)};
    return &rules;
}

static void addresses_have_one_class_in_every_spelling(UNUSED void **state)
{
    static const char *const classes[] = {
        [ADDRESS_PUBLIC] = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 128.0.0.0 "
                           "172.15.255.255 172.32.0.0 198.20.0.0 223.255.255.255 2600::1 "
                           "2001:200:: ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::",
        [ADDRESS_UNSPECIFIED] = "0.0.0.0 :: ::ffff:0.0.0.0 64:ff9b:: 2002::",
        [ADDRESS_LOOPBACK] = "127.0.0.1 127.255.255.255 ::1 ::ffff:7f00:1 64:ff9b::127.0.0.1 "
                             "2002:7f00:1::1",
        [ADDRESS_PRIVATE] = "10.0.0.0 172.16.0.0 172.31.255.255 192.168.1.1 fc00:: fdff::1 fec0::1 "
                            "::ffff:10.1.2.3 64:ff9b::a00:1 2002:c0a8:101::",
        [ADDRESS_LINK_LOCAL] = "169.254.0.1 fe80::1 febf::1 ::ffff:169.254.0.1",
        [ADDRESS_METADATA] = "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 "
                             "192.0.0.192 fd00:ec2::254 fd20:ce::254 ::ffff:169.254.169.254 "
                             "64:ff9b::a9fe:a9fe 2002:a9fe:a9fe::",
        [ADDRESS_CGNAT] = "100.64.0.0 100.127.255.255",
        [ADDRESS_MULTICAST] = "224.0.0.1 239.255.255.255 ff02::1 64:ff9b::224.0.0.1",
        [ADDRESS_RESERVED] = "0.0.0.1 192.0.2.1 198.18.0.1 198.51.100.1 203.0.113.1 240.0.0.0 "
                             "255.255.255.255 ::127.0.0.1 ::ffff:0:127.0.0.1 64:ff9b:1::1 100:: "
                             "2001::1 2001:db8::1 3fff::1 4000::",
    };
    for (size_t i = 0; i < ARRAY_SIZE(classes); i++) {
        for (const char *at = classes[i]; *at; at += strspn(at, " ")) {
            char text[ADDRESS_TEXT_BYTES] = "";
            strncat(text, at, strcspn(at, " "));
            at += strlen(text);
            struct ip_address address = ip(text);
            if (address_classify(&address) != i)
                fail_msg("%s is %s", text, address_class_text(address_classify(&address)));
        }
    }
}

static void rules_are_parsed(UNUSED void **state)
{
    static const struct {
        const char *text, *host;
        enum rule_kind kind;
        int port, bits;
    } cases[] = {
        {"Example.COM.", "example.com", RULE_NAME, 0, 0},
        {"_a.3b-c:65535", "_a.3b-c", RULE_NAME, 65535, 0},
        {"*.example.com:443", "example.com", RULE_WILDCARD, 443, 0},
        {"localhost:5432", "localhost", RULE_LOCALHOST, 5432, 0},
        {"192.0.2.1:80", "192.0.2.1", RULE_ADDRESS, 80, 128},
        {"10.0.0.0/8:22", "10.0.0.0", RULE_ADDRESS, 22, 104},
        {"::ffff:10.0.0.0/104", "10.0.0.0", RULE_ADDRESS, 0, 104},
        {"2001:db8::1:80", "2001:db8::1:80", RULE_ADDRESS, 0, 128},
        {"[2001:db8::1]", "2001:db8::1", RULE_ADDRESS, 0, 128},
        {"[2001:db8::1]:80", "2001:db8::1", RULE_ADDRESS, 80, 128},
        {"[2001:db8::/32]:80", "2001:db8::", RULE_ADDRESS, 80, 32},
        {"2001:db8::/32:80", "2001:db8::", RULE_ADDRESS, 80, 32},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct rule rule;
        char text[ADDRESS_TEXT_BYTES];
        assert_null(rule_parse(cases[i].text, &rule));
        assert_int_equal(rule.kind, cases[i].kind);
        assert_int_equal(rule.port, cases[i].port);
        assert_int_equal(rule.prefix_bits, cases[i].bits);
        assert_string_equal(rule.kind == RULE_ADDRESS ? address_format(&rule.address, text)
                                                      : rule.name,
                            cases[i].host);
    }
}

static void bad_rules_are_refused(UNUSED void **state)
{
    static const char *const texts[] = {
        "",          ".",         "*",           "*.",           "a.*.b",         "*a.b",
        "a..b",      ".a",        "a..",         "a b",          "a/b",           "a:",
        "a:0",       ":80",       "a:65536",     "a:+1",         "a:99999999999", "https://a",
        "user@a",    "localhost", "127.1",       "0x7f000001",   "2130706433",    "010.0.0.1",
        "1.2.3.256", "*.1.2.3.4", "10.0.0.0/33", "10.0.0.0/",    "10.0.0.1/8",    "::/129",
        "[::1",      "[]",        "[a]:80",      "fe80::1%eth0", "\xc3\xa9.fr"};
    struct rule rule;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (!rule_parse(texts[i], &rule))
            fail_msg("took \"%s\"", texts[i]);
    }
}

static void names_and_labels_have_their_limits(UNUSED void **state)
{
    char text[NAME_BYTES];
    char name[NAME_BYTES];
    memset(text, 'a', sizeof(text));
    assert_true(name_normalize(text, 63, name));
    assert_false(name_normalize(text, 64, name));
    text[63] = text[127] = text[191] = '.';
    assert_true(name_normalize(text, 253, name));
    assert_false(name_normalize(text, 254, name));
    assert_false(name_normalize("a\0b", 3, name));
}

static void names_are_decided(UNUSED void **state)
{
    const struct rules *rules =
        policy(NETWORK_NONE, "a.test:443 *.b.test c.test:22", "x.b.test y.b.test:80 c.test:22");
    static const struct {
        const char *name;
        uint16_t port;
        enum verdict connect, lookup;
    } cases[] = {
        {"a.test", 443, VERDICT_ALLOWED, VERDICT_ALLOWED},
        {"a.test", 80, VERDICT_UNLISTED, VERDICT_ALLOWED},
        {"w.a.test", 443, VERDICT_UNLISTED, VERDICT_UNLISTED},
        {"a.test.other", 443, VERDICT_UNLISTED, VERDICT_UNLISTED},
        {"v.w.b.test", 1, VERDICT_ALLOWED, VERDICT_ALLOWED},
        {"b.test", 1, VERDICT_UNLISTED, VERDICT_UNLISTED},
        {"wwb.test", 1, VERDICT_UNLISTED, VERDICT_UNLISTED},
        {"x.b.test", 1, VERDICT_DENIED, VERDICT_DENIED},
        {"y.b.test", 80, VERDICT_DENIED, VERDICT_ALLOWED},
        {"c.test", 22, VERDICT_DENIED, VERDICT_DENIED},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(rules_check_name(rules, cases[i].name, cases[i].port), cases[i].connect);
        assert_int_equal(rules_check_lookup(rules, cases[i].name), cases[i].lookup);
    }
    rules = policy(NETWORK_PUBLIC, "", "*.b.test");
    assert_int_equal(rules_check_name(rules, "a.test", 1), VERDICT_ALLOWED);
    assert_int_equal(rules_check_lookup(rules, "a.b.test"), VERDICT_DENIED);
}

static void addresses_are_decided(UNUSED void **state)
{
    static const struct {
        const char *allow, *deny, *address;
        enum network_mode mode;
        enum verdict verdict;
    } cases[] = {
        {"a.test", "", "11.0.0.1", NETWORK_NONE, VERDICT_UNLISTED},
        {"11.0.0.0/9", "", "11.127.0.1", NETWORK_NONE, VERDICT_ALLOWED},
        {"11.0.0.0/9", "", "11.128.0.1", NETWORK_NONE, VERDICT_UNLISTED},
        {"11.0.0.1:81", "", "11.0.0.1", NETWORK_NONE, VERDICT_UNLISTED},
        {"11.0.0.1", "11.0.0.0/8:80", "11.0.0.1", NETWORK_NONE, VERDICT_DENIED},
        {"::/0", "", "11.0.0.1", NETWORK_NONE, VERDICT_UNLISTED},
        {"::/0", "", "::1", NETWORK_NONE, VERDICT_NOT_PUBLIC},
        {"0.0.0.0/0", "", "10.0.0.1", NETWORK_NONE, VERDICT_NOT_PUBLIC},
        {"10.0.0.0/8", "", "::ffff:10.0.0.1", NETWORK_NONE, VERDICT_ALLOWED},
        {"2002::/16 64:ff9b::/96", "", "2002:a00:1::", NETWORK_NONE, VERDICT_NOT_PUBLIC},
        {"2002::/16 64:ff9b::/96", "", "64:ff9b::a00:1", NETWORK_NONE, VERDICT_NOT_PUBLIC},
        {"169.254.0.0/16", "", "169.254.169.254", NETWORK_NONE, VERDICT_NOT_PUBLIC},
        {"169.254.169.254", "", "169.254.169.254", NETWORK_NONE, VERDICT_ALLOWED},
        {"localhost:80", "", "127.0.0.1", NETWORK_NONE, VERDICT_ALLOWED},
        {"localhost:80", "", "::1", NETWORK_NONE, VERDICT_ALLOWED},
        {"localhost:80", "", "127.0.0.2", NETWORK_NONE, VERDICT_NOT_PUBLIC},
        {"localhost:81", "", "127.0.0.1", NETWORK_NONE, VERDICT_NOT_PUBLIC},
        {"", "", "2600::1", NETWORK_PUBLIC, VERDICT_ALLOWED},
        {"", "", "0.0.0.0", NETWORK_PUBLIC, VERDICT_NOT_PUBLIC},
        {"", "11.0.0.1", "64:ff9b::11.0.0.1", NETWORK_PUBLIC, VERDICT_DENIED},
        {"", "", "10.0.0.1", NETWORK_HOST, VERDICT_ALLOWED},
        {"", "0.0.0.0/0", "10.0.0.1", NETWORK_HOST, VERDICT_DENIED},
        {"", "127.0.0.0/8", "0.0.0.0", NETWORK_HOST, VERDICT_DENIED},
        {"", "localhost:80", "::", NETWORK_HOST, VERDICT_DENIED},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct rules *rules = policy(cases[i].mode, cases[i].allow, cases[i].deny);
        struct ip_address address = ip(cases[i].address);
        enum verdict verdict = cases[i].verdict;
        if (rules_check_address(rules, &address, 80) != verdict)
            fail_msg("case %zu, %s", i, cases[i].address);
        /* An allowed name adds public addresses, and nothing else. */
        assert_int_equal(rules_check_resolved(rules, &address, 80),
                         verdict == VERDICT_UNLISTED ? VERDICT_ALLOWED : verdict);
    }
}

static void a_name_does_not_open_a_name_server(UNUSED void **state)
{
    struct ip_address server = ip("11.0.0.1");
    assert_int_equal(rules_check_resolved(policy(NETWORK_NONE, "a.test", ""), &server, DNS_PORT),
                     VERDICT_NAME_SERVER);
    assert_int_equal(rules_check_resolved(policy(NETWORK_NONE, "11.0.0.1", ""), &server, DNS_PORT),
                     VERDICT_ALLOWED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_have_one_class_in_every_spelling),
        cmocka_unit_test(rules_are_parsed),
        cmocka_unit_test(bad_rules_are_refused),
        cmocka_unit_test(names_and_labels_have_their_limits),
        cmocka_unit_test(names_are_decided),
        cmocka_unit_test(addresses_are_decided),
        cmocka_unit_test(a_name_does_not_open_a_name_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
