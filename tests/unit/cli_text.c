/* The supervisor's paths, lists and units. */
#include "cli/text.h"
#include "cli/units.h"
#include "syscall-tests/testing.h"

static void paths_become_absolute_and_plain(UNUSED void **state)
{
    assert_string_equal(path_absolute("/a/b", "c"), "/a/b/c");
    assert_string_equal(path_absolute("/a/b", "/c//d/./"), "/c/d");
    assert_string_equal(path_absolute("/a/b", "../..x/..."), "/a/..x/...");
    assert_string_equal(path_absolute("/a", "../../../b"), "/b");
    assert_string_equal(path_absolute("/", ""), "/");
    assert_string_equal(path_parent("/a"), "/");
    assert_string_equal(path_parent("/"), "/");
}

static void a_path_is_within_whole_components_only(UNUSED void **state)
{
    assert_true(path_within("/a/b", "/a"));
    assert_true(path_within("/a", "/a"));
    assert_true(path_within("/a", "/"));
    assert_false(path_within("/ab", "/a"));
    assert_false(path_within("/", "/a"));
}

static void a_list_grows_and_stays_terminated(UNUSED void **state)
{
    struct strings list = {0};
    for (size_t i = 1; i <= 1000; i++) {
        strings_add(&list, "item");
        assert_int_equal(list.count, i);
        assert_null(list.items[i]);
    }
    assert_string_equal(list.items[0], "item");
    assert_int_equal(text_split(":a:", ':').count, 3);
}

static void sizes_and_durations_take_units(UNUSED void **state)
{
    uint64_t value = 0;
    assert_true(parse_size("512m", &value));
    assert_int_equal(value, 512 * MIB);
    assert_true(parse_size("1.5GiB", &value));
    assert_int_equal(value, 1536 * MIB);
    assert_true(parse_duration("0.5", &value));
    assert_int_equal(value, 500 * NS_PER_MS);
    assert_true(parse_duration("5m", &value));
    assert_int_equal(value, 300 * NS_PER_SEC);
}

static void odd_numbers_are_refused(UNUSED void **state)
{
    static const char *const bad[] = {"",    "-1",  "+1",  " 1",    "1 ", "0x10",
                                      "1e3", "inf", "nan", "1.2.3", "m",  "99999999999999999999"};
    uint64_t value = 0;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        assert_false(parse_size(bad[i], &value));
        assert_false(parse_duration(bad[i], &value));
        assert_false(parse_number(bad[i], UINT64_MAX, &value));
    }
    assert_false(parse_size("0", &value));
    assert_false(parse_number("33", 32, &value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_become_absolute_and_plain),
        cmocka_unit_test(a_path_is_within_whole_components_only),
        cmocka_unit_test(a_list_grows_and_stays_terminated),
        cmocka_unit_test(sizes_and_durations_take_units),
        cmocka_unit_test(odd_numbers_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
