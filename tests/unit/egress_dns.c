/* DNS messages, malformed ones too, and the table of synthetic addresses. */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "egress/dns_message.h"
#include "egress/synthetic.h"
#include "syscall-tests/testing.h"
#include "tests/unit/caps.h"

#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1
#define HEADER(flags, answers, additionals) "id" flags "\0\1\0" answers "\0\0\0" additionals
#define PLAIN_QUERY HEADER("\1\0", "\0", "\0")
#define EXTENDED_QUERY HEADER("\1\0", "\0", "\1")
#define NAME "\3wWw\4TesT\0"
#define A "\0\1\0\1"
#define TXT "\0\x10\0\1"
#define OPT(code, version) "\0\0\x29\x10\0" code version "\0\0\0\0"

static struct dns_query query;

/* From a block of the exact size, so that a memory checker sees a read past the end. */
static int parse(const uint8_t *message, size_t length)
{
    AUTO(mem) uint8_t *copy = mem_alloc(MAX(length, 1));
    assert_non_null(copy);
    memcpy(copy, message, length);
    return dns_query_parse(copy, length, false, &query);
}

static void assert_reply(struct buffer *reply, const uint8_t *expected, size_t length)
{
    assert_int_equal(reply->length, length);
    assert_memory_equal(reply->data, expected, length);
    buffer_cleanup(reply);
}

static void a_reply_repeats_the_question_as_it_was_spelled(UNUSED void **state)
{
    struct buffer reply = {0};
    assert_int_equal(parse(BYTES(PLAIN_QUERY NAME A)), ns_r_noerror);
    assert_string_equal(query.name, "www.test");
    assert_int_equal(query.type, ns_t_a);
    struct ip_address address = address_from_ipv4("\1\2\3\4");
    dns_reply_address(&reply, &query, &address);
    assert_reply(
        &reply, BYTES(HEADER("\x81\x80", "\1", "\0") NAME A "\xc0\x0c" A "\0\0\0\x3c\0\4\1\2\3\4"));
    dns_reply_empty(&reply, &query, ns_r_nxdomain);
    assert_reply(&reply, BYTES(HEADER("\x81\x83", "\0", "\0") NAME A));
}

static void edns_is_answered_in_kind(UNUSED void **state)
{
    struct buffer reply = {0};
    assert_int_equal(parse(BYTES(EXTENDED_QUERY NAME A OPT("\0", "\0"))), ns_r_noerror);
    assert_int_equal(query.reply_bytes_max, 4096);
    assert_int_equal(parse(BYTES(EXTENDED_QUERY NAME A OPT("\0", "\1"))), ns_r_badvers);
    dns_reply_empty(&reply, &query, ns_r_badvers);
    assert_reply(&reply, BYTES(HEADER("\x81\x80", "\0", "\1") NAME A OPT("\1", "\0")));
}

static void malformed_queries_are_refused(UNUSED void **state)
{
    static const uint8_t whole[] = EXTENDED_QUERY NAME A OPT("\0", "\0");
    for (size_t length = 0; length < sizeof(whole) - 1; length++)
        assert_int_equal(parse(whole, length), length < NS_HFIXEDSZ ? -1 : ns_r_formerr);
    assert_int_equal(parse(BYTES(HEADER("\x81\0", "\0", "\0") NAME A)), -1);
    assert_int_equal(parse(BYTES(HEADER("\x28\0", "\0", "\0") NAME A)), ns_r_notimpl);
    assert_int_equal(parse(BYTES(HEADER("\1\0", "\1", "\0") NAME A)), ns_r_formerr);
    assert_int_equal(parse(BYTES("id\1\0\0\2\0\0\0\0\0\0" NAME A NAME A)), ns_r_formerr);
    assert_int_equal(parse(BYTES(PLAIN_QUERY "\xc0\x0c" A)), ns_r_formerr);
    assert_int_equal(parse(BYTES(PLAIN_QUERY "\1x\xc0\x04" A)), ns_r_formerr);
    assert_int_equal(parse(BYTES(PLAIN_QUERY "\x40x\0" A)), ns_r_formerr);
    assert_int_equal(parse(BYTES(PLAIN_QUERY NAME "\0\1\0\3")), ns_r_refused);
}

static void what_is_no_host_name_does_not_exist(UNUSED void **state)
{
    assert_int_equal(parse(BYTES(PLAIN_QUERY "\0" A)), ns_r_nxdomain);
    assert_int_equal(parse(BYTES(PLAIN_QUERY "\x08www.test\0" A)), ns_r_nxdomain);
    assert_int_equal(parse(BYTES(PLAIN_QUERY "\3www\6test\0x\0" A)), ns_r_nxdomain);
    assert_int_equal(parse(BYTES(PLAIN_QUERY "\003127\0011\0" A)), ns_r_nxdomain);
}

static void a_relayed_reply_is_truncated_to_fit(UNUSED void **state)
{
    static const uint8_t answer[NS_PACKETSZ + 1] = HEADER("\x85\xa0", "\1", "\0") NAME TXT;
    struct buffer reply = {0};
    assert_int_equal(parse(BYTES(PLAIN_QUERY NAME TXT)), ns_r_noerror);
    dns_reply_relayed(&reply, &query, answer, NS_PACKETSZ);
    assert_int_equal(reply.length, NS_PACKETSZ);
    buffer_cleanup(&reply);
    dns_reply_relayed(&reply, &query, answer, sizeof(answer));
    assert_reply(&reply, BYTES(HEADER("\x83\x80", "\0", "\0") NAME TXT));
    dns_reply_relayed(&reply, &query, NULL, 0);
    assert_reply(&reply, BYTES(HEADER("\x81\x82", "\0", "\0") NAME TXT));
}

static void reverse_names_give_their_address(UNUSED void **state)
{
    struct ip_address address;
    char text[ADDRESS_TEXT_BYTES];
    assert_true(dns_reverse_address("1.2.0.192.in-addr.arpa", &address));
    assert_string_equal(address_format(&address, text), "192.0.2.1");
    assert_true(dns_reverse_address(
        "f.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa", &address));
    assert_string_equal(address_format(&address, text), "2001:db8::f");
    assert_false(dns_reverse_address("2.0.192.in-addr.arpa", &address));
    assert_false(dns_reverse_address("1.0.0.2.ip6.arpa", &address));
    assert_false(dns_reverse_address("www.test", &address));
}

static void the_name_unused_for_longest_gives_up_its_addresses(UNUSED void **state)
{
    struct ip_address kept;
    struct ip_address dropped;
    struct ip_address ipv4;
    struct ip_address ipv6;
    assert_int_equal(synthetic_assign("kept.test", &kept, &ipv6), 0);
    assert_string_equal(synthetic_name(&ipv6), "kept.test");
    assert_int_equal(synthetic_assign("dropped.test", &dropped, &ipv6), 0);
    assert_int_equal(synthetic_assign("kept.test", &ipv4, &ipv6), 0);
    assert_true(address_equal(&kept, &ipv4));
    for (int i = 0; i < 32768 - 1; i++) {
        char name[NAME_BYTES];
        snprintf(name, sizeof(name), "%d.test", i);
        assert_int_equal(synthetic_assign(name, &ipv4, &ipv6), 0);
    }
    assert_string_equal(synthetic_name(&kept), "kept.test");
    assert_null(synthetic_name(&dropped));
    assert_true(synthetic_contains(&dropped));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reply_repeats_the_question_as_it_was_spelled),
        cmocka_unit_test(edns_is_answered_in_kind),
        cmocka_unit_test(malformed_queries_are_refused),
        cmocka_unit_test(what_is_no_host_name_does_not_exist),
        cmocka_unit_test(a_relayed_reply_is_truncated_to_fit),
        cmocka_unit_test(reverse_names_give_their_address),
        cmocka_unit_test(the_name_unused_for_longest_gives_up_its_addresses),
    };
    cap_memory_and_cpu_time();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
