/* What a named sandbox's supervisor and clients read: log records, messages and packed commands. */
#include <string.h>
#include <unistd.h>

#include "cli/named/logbook.h"
#include "cli/named/wire.h"
#include "cli/pack.h"
#include "syscall-tests/testing.h"

static void a_log_record_counts_only_when_whole(UNUSED void **state)
{
    static const char whole[] = "12 3 stdout 3\na\nb\n";
    struct logbook_record record;
    assert_int_equal(logbook_parse(whole, strlen(whole), &record), strlen(whole));
    assert_int_equal(record.time_ns, 12);
    assert_int_equal(record.command, 3);
    assert_string_equal(record.kind, "stdout");
    assert_int_equal(record.length, 3);
    assert_memory_equal(record.bytes, "a\nb", 3);
    for (size_t length = 0; length < strlen(whole); length++)
        assert_int_equal(logbook_parse(whole, length, &record), 0);

    static const char *const bad[] = {
        "1 1 out 1\nab\n",
        "1 1 out\n\n",
        "1 1 out 0 0\n\n",
        "1 4294967296 out 0\n\n",
        "-1 1 out 0\n\n",
        "1 1 out 18446744073709551615\n\n",
        "1 1 sixteen-bytes-xx 0\n\n",
    };
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(logbook_parse(bad[i], strlen(bad[i]), &record), 0);
}

static void a_message_is_one_object_whose_odd_values_read_as_nothing(UNUSED void **state)
{
    static const char *const bad[] = {"", "[]", "7", "{\"a\":", "null"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_null(wire_parse(bad[i], strlen(bad[i])));
    static const char text[] = "{\"reason\": 5, \"status\": \"5\"}";
    AUTO(object) struct json_object *body = wire_parse(text, strlen(text));
    assert_non_null(body);
    assert_string_equal(wire_text(body, "reason"), "");
    assert_int_equal(wire_number(body, "status"), 0);
    assert_null(wire_outcome(body).reason);
}

static void a_packed_command_comes_back_unless_it_is_cut(UNUSED void **state)
{
    struct command_config config = {.argv = (const char *[]){"a", "", NULL},
                                    .envp = (const char *[]){NULL},
                                    .cwd = "/here",
                                    .groups = (uint32_t[]){4, 5},
                                    .group_count = 2};
    AUTO(fd) int packed = command_pack(&config);
    AUTO(unpacked) struct command_config *copy = command_unpack(packed);
    assert_non_null(copy);
    assert_string_equal(copy->argv[0], "a");
    assert_string_equal(copy->argv[1], "");
    assert_null(copy->argv[2]);
    assert_null(copy->envp[0]);
    assert_string_equal(copy->cwd, "/here");
    assert_int_equal(copy->groups[1], 5);
    for (off_t size = lseek(packed, 0, SEEK_END); size-- > 0;) {
        assert_return_code(ftruncate(packed, size), errno);
        assert_null(command_unpack(packed));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_log_record_counts_only_when_whole),
        cmocka_unit_test(a_message_is_one_object_whose_odd_values_read_as_nothing),
        cmocka_unit_test(a_packed_command_comes_back_unless_it_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
