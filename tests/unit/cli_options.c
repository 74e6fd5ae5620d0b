/* Stored options, and the parsers of users' files on damaged input. */
#include <string.h>
#include <unistd.h>

#include "cli/policy/file.h"
#include "cli/saved_text.h"
#include "syscall-tests/testing.h"

#define SECRET "a-secret-of-some-length"

static const char *stored(const char *line)
{
    struct options options = {0};
    options_parse_for(FOR_RUN, text_split(line, ' ').items, &options);
    return options_store(&options);
}

static struct options loaded(const char *text)
{
    struct options options = {0};
    assert_null(options_load(text, strlen(text), &options));
    return options;
}

static void stored_options_do_not_depend_on_the_directory(UNUSED void **state)
{
    assert_int_equal(chdir("/usr"), 0);
    const char *text =
        stored("--read a --cow ../b -v c:d:/e:ro --env-file f --rootfs g --socket h");
    assert_int_equal(chdir("/"), 0);
    struct options options = loaded(text);
    assert_string_equal(options.project, "/usr");
    assert_int_equal(options.mount_count, 3);
    assert_string_equal(options.mounts[0].host, "/usr/a");
    assert_string_equal(options.mounts[1].host, "/usr/../b");
    assert_string_equal(options.mounts[2].host, "/usr/c:d");
    assert_string_equal(options.mounts[2].guest, "/e");
    assert_string_equal(options.variable_files.items[0], "/usr/f");
    assert_string_equal(options.rootfs, "/usr/g");
    assert_string_equal(options.network.sockets.items[0], "/usr/h");
    assert_string_equal(options_store(&options), text);
}

static void stored_options_hold_no_value_of_a_secret_or_of_the_users(UNUSED void **state)
{
    assert_int_equal(setenv("OWN", SECRET, 1), 0);
    const char *text = stored("-e KEY=" SECRET " --secret KEY@a.test -e OWN -e TYPED=1");
    assert_null(strstr(text, SECRET));
    assert_int_equal(setenv("OWN", "later", 1), 0);
    struct options options = loaded(text);
    assert_true(strings_has(&options.variables, "OWN=later"));
    assert_true(strings_has(&options.variables, "TYPED=1"));
}

static void what_concerns_one_run_is_not_stored(UNUSED void **state)
{
    assert_string_equal(stored("-tq --strace --preserve-fds 1 --env-file /dev/fd/3 true"),
                        stored("false"));
}

static void any_name_survives_storing(UNUSED void **state)
{
    struct options options = loaded(stored("--read /\xe9\"\\\n\x7f"));
    assert_string_equal(options.mounts[0].host, "/\xe9\"\\\n\x7f");
}

static void a_file_that_is_cut_short_is_refused(UNUSED void **state)
{
    const char *text = stored("--hide \"\\é --timeout 1.5 -u 0 --read-only");
    for (size_t length = 0; length < strlen(text) - 1; length++) {
        struct options options = {0};
        assert_non_null(options_load(text, length, &options));
    }
}

static void only_well_formed_unicode_is_decoded(UNUSED void **state)
{
    static const char *const bad[] = {"\x80",
                                      "\xc3",
                                      "\xc0\xaf",
                                      "\xe0\x80\xaf",
                                      "\xed\xa0\x80",
                                      "\xf4\x90\x80\x80",
                                      "\xf8\x90\x80\x80",
                                      "\xff\xfe\x01\xd8",
                                      "\xff\xfe\x01\xdc\x01\x01"};
    const char *text = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_non_null(saved_text_decode(bad[i], strlen(bad[i]), &text));
    const char *good = "\x7f\xc2\x80\xdf\xbf\xe0\xa0\x80\xef\xbf\xbf\xf4\x8f\xbf\xbf";
    assert_null(saved_text_decode(good, strlen(good), &text));
    assert_string_equal(text, good);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_options_do_not_depend_on_the_directory),
        cmocka_unit_test(stored_options_hold_no_value_of_a_secret_or_of_the_users),
        cmocka_unit_test(what_concerns_one_run_is_not_stored),
        cmocka_unit_test(any_name_survives_storing),
        cmocka_unit_test(a_file_that_is_cut_short_is_refused),
        cmocka_unit_test(only_well_formed_unicode_is_decoded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
