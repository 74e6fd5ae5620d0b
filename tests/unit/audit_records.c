/* What the supervisor makes of a trail that a hostile process wrote. */
#include "cli/audit/record.h"
#include "cli/json_writer.h"
#include "syscall-tests/testing.h"

static char ring[TRAIL_RING_BYTES];
static struct record_storage storage;
static struct record record;

static int64_t parse(struct trail_event event, uint64_t available, enum witness witness)
{
    memcpy(ring, &event, sizeof(event));
    return record_parse(ring, 0, available, witness, &storage, &record);
}

static void a_witness_has_only_its_own_kinds(UNUSED void **state)
{
    const int64_t length = sizeof(struct trail_event);
    const struct trail_event connect = {.kind = TRAIL_CONNECT};
    const struct trail_event pending = {.kind = TRAIL_WRITE | TRAIL_PENDING};
    assert_int_equal(parse(connect, length, WITNESS_EGRESS), length);
    assert_int_equal(record.witness, WITNESS_EGRESS);
    assert_int_equal(parse(connect, length, WITNESS_SENTRY), -EPROTO);
    assert_int_equal(parse(pending, length, WITNESS_GOFER), length);
    assert_true(record.is_unconfirmed);
    assert_int_equal(parse(pending, length, WITNESS_SENTRY), -EPROTO);
    assert_int_equal(parse((struct trail_event){.kind = TRAIL_KIND_COUNT}, length, WITNESS_SENTRY),
                     -EPROTO);
}

static void lengths_must_fit(UNUSED void **state)
{
    struct trail_event event = {.kind = TRAIL_WRITE, .lengths = {1}};
    assert_int_equal(parse(event, sizeof(event) - 1, WITNESS_SENTRY), -EPROTO);
    assert_int_equal(parse(event, sizeof(event) + 1, WITNESS_SENTRY), -EPROTO);
    assert_int_equal(parse(event, TRAIL_RING_BYTES + 1, WITNESS_SENTRY), -EPROTO);
    assert_int_equal(parse(event, TRAIL_RING_BYTES, WITNESS_SENTRY), sizeof(event) + 8);
    event.lengths[2] = TRAIL_TEXT_BYTES_MAX + 1;
    assert_int_equal(parse(event, TRAIL_RING_BYTES, WITNESS_SENTRY), -EPROTO);
    event.lengths[2] = UINT32_MAX;
    assert_int_equal(parse(event, TRAIL_RING_BYTES, WITNESS_SENTRY), -EPROTO);
}

static void a_text_may_wrap_around(UNUSED void **state)
{
    const struct trail_event event = {.kind = TRAIL_REMOVE, .lengths = {10}};
    uint64_t place = TRAIL_RING_BYTES - sizeof(event) - 8;
    memcpy(ring + place, &event, sizeof(event));
    memset(ring + TRAIL_RING_BYTES - 8, 'a', 8);
    memset(ring, 'b', 8);
    assert_int_equal(record_parse(ring, place, place + 100, WITNESS_GOFER, &storage, &record),
                     sizeof(event) + 16);
    assert_string_equal(record.texts[0], "aaaaaaaabb");
}

static void assert_written(const char *bytes, size_t length, const char *expected)
{
    AUTO(json) struct json json = {0};
    json_text(&json, "k", (struct json_text){bytes, length, false});
    assert_string_equal(json.text.data, expected);
}

static void any_bytes_become_plain_json(UNUSED void **state)
{
    assert_written("\"\\\0\n\xc2\x9b", 6, "\"k\":\"\\\"\\\\\\u0000\\u000a\\u009b\"");
    assert_written("\xf0\x9f\x99\x82", 4, "\"k\":\"\xf0\x9f\x99\x82\"");
    assert_written("\xe2\x82\xac", 2, "\"k\":\"\\ufffd\\ufffd\",\"k_hex\":\"e282\"");
    assert_written("\xc0\x80", 2, "\"k\":\"\\ufffd\\ufffd\",\"k_hex\":\"c080\"");
    assert_written("\xff", 1, "\"k\":\"\\ufffd\",\"k_hex\":\"ff\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_witness_has_only_its_own_kinds),
        cmocka_unit_test(lengths_must_fit),
        cmocka_unit_test(a_text_may_wrap_around),
        cmocka_unit_test(any_bytes_become_plain_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
