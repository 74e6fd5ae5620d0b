/* The parsers behind diff, apply and cp, on input that a guest or a taken-over sentry made. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/policy/path_rules.h"
#include "cli/review/changes.h"
#include "cli/review/host_archive.h"
#include "cli/review/host_runs.h"
#include "cli/review/ledger.h"
#include "cli/review/refs.h"
#include "cli/review/writer.h"
#include "cli/store/files.h"
#include "syscall-tests/testing.h"
#include "tests/unit/caps.h"

static char top[] = "/tmp/stockade-review-XXXXXX";

static int make_top(UNUSED void **state)
{
    return mkdtemp(top) && chdir(top) == 0 ? mkdir("outside", 0700) : -1;
}

static int remove_top(UNUSED void **state)
{
    files_remove_tree(top);
    return 0;
}

static void every_spelling_of_dot_git_is_known(UNUSED void **state)
{
    const char *spellings[] = {
        ".git",       ".GiT", ".git. .", "GIT~1", ".git::$INDEX_ALLOCATION", ".g\xe2\x80\x8cit",
        ".git\\hooks"};
    const char *others[] = {"", "git", ".gi", ".github", ".gitignore", ".git.bak", "\xe2\x80"};
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        assert_true(is_git_name(spellings[i]));
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        assert_false(is_git_name(others[i]));
    assert_string_equal(host_runner_of("a/.VSCode/tasks.json"), "an editor");
    assert_null(host_runner_of("a.envrc/config"));
}

static void configuration_is_read_as_git_reads_it(UNUSED void **state)
{
    const char *text = "\xef\xbb\xbf[Core] bare\r\n hooksPath = \" a;\"b \\\" # c\r\n; x = 1\n"
                       "[includeIf \"gitdir:]\\\"\"]path=one\\\n two  \n[cut \"";
    struct strings pairs = git_config_parse(text);
    assert_string_equal(text_join(&pairs, "|"), "core.hookspath| a;b \"|includeif.path|one two");
    for (int length = 0; text[length]; length++)
        assert_int_equal(git_config_parse(text_format("%.*s", length, text)).count % 2, 0);
}

static void only_branches_and_tags_are_taken_from_packed_refs(UNUSED void **state)
{
    struct strings refs = packed_refs_parse("\n# pack-refs with: x\n2 refs/tags/v\n^3\n"
                                            "4 refs/replace/5\n1 refs/heads/a\nrefs/heads/b");
    assert_string_equal(text_join(&refs, "|"), "refs/heads/a 1|refs/tags/v 2");
}

static void a_ledger_is_read_whole_or_refused(UNUSED void **state)
{
    AUTO(buffer) struct buffer bytes = {0};
    buffer_puts(&bytes, "stockade applied 1\n");
    size_t empty = bytes.length;
    uint8_t facts[88] = {7, [8] = 0xa4, 0x81, [80] = 1};
    buffer_append(&bytes, facts, sizeof(facts));
    buffer_append(&bytes, "a/b", 4);
    struct ledger ledger = {0};
    for (size_t length = 0; length < bytes.length; length++)
        assert_int_equal(ledger_parse(bytes.data, length, &ledger), length == empty ? 0 : -EBADMSG);
    assert_int_equal(ledger_parse(bytes.data, bytes.length, &ledger), 0);
    const struct ledger_facts *found = ledger_find(&ledger, "a/b");
    assert_true(found && found->time_ns == 7 && found->agreed.mode == 0100644 && found->is_pending);
}

static void a_write_leaves_its_top_by_no_path(UNUSED void **state)
{
    assert_int_equal(mkdir("project", 0700), 0);
    assert_int_equal(symlink("../outside", "project/link"), 0);
    AUTO(fd) int fd = open("project", O_RDONLY);
    struct content content = {.mode = S_IFREG | 06755, .bytes = "x", .size = 1};
    const char *paths[] = {"../outside/a", "link/a", "/a", "..", "a/../../outside/a", "a//b", ""};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        assert_true(host_write(fd, paths[i], 0700, &content) < 0);
    assert_int_equal(directory_paths("outside").count, 0);
    struct stat status;
    assert_int_equal(host_write(fd, "link", 0, &content), 0);
    assert_int_equal(host_stat(fd, "link", &status), 0);
    assert_int_equal(status.st_mode, S_IFREG | 0755);
}

static void put_entry(struct buffer *stream, uint32_t mode, const char *name, const char *data)
{
    struct archive_entry entry = {.mode = mode, .name_length = (uint32_t)strlen(name)};
    buffer_append(stream, &entry, sizeof(entry));
    buffer_puts(stream, name);
    if (!data)
        return;
    buffer_append(stream, &(uint32_t){(uint32_t)strlen(data)}, sizeof(uint32_t));
    buffer_puts(stream, data);
    buffer_append(stream, &(uint32_t){0}, sizeof(uint32_t));
}

/* Into "copy", as the entries of a directory. */
static int unpack_after(size_t earlier_entries, struct buffer *entries)
{
    AUTO(buffer) struct buffer stream = {0};
    put_entry(&stream, S_IFDIR | 0755, "", NULL);
    buffer_append(&stream, entries->data, entries->length);
    buffer_cleanup(entries);
    put_entry(&stream, 0, "", NULL);
    AUTO(fd) int fd = open("stream", O_RDWR | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(host_pwrite(fd, stream.data, stream.length, 0), stream.length);
    files_remove_tree("copy");
    struct archive *archive = host_archive_new(fd);
    archive->entries = earlier_entries;
    int err = archive_unpack(archive, "source", "copy");
    assert_int_equal(directory_paths("outside").count, 0);
    return err;
}

static int unpack(struct buffer *entries)
{
    return unpack_after(0, entries);
}

static void a_stream_has_at_most_ten_million_entries(UNUSED void **state)
{
    for (int count = 1; count <= 2; count++) {
        struct buffer entries = {0};
        for (int i = 0; i < count; i++) {
            put_entry(&entries, S_IFDIR | 0755, "directory", NULL);
            put_entry(&entries, 0, "", NULL);
        }
        assert_int_equal(unpack_after(9999999, &entries), count == 1 ? 0 : -E2BIG);
    }
}

/* So many would take gigabytes, so the review is told that it has them. */
static void a_review_has_at_most_ten_million_changes(UNUSED void **state)
{
    pid_t child = fork();
    if (child == 0) {
        struct guest_node added = {.name = "added", .mode = S_IFDIR | 0755};
        struct guest_node root = {
            .mode = S_IFDIR | 0755, .uses_host = true, .children = &added, .child_count = 1};
        struct review review = {.source.project = {top, -1, &root}, .files.count = 10000000};
        dup2(open("errors", O_WRONLY | O_CREAT, 0600), STDERR_FILENO);
        path_rules_setup(&(struct strings){0});
        changes_find(&review, &(struct strings){0});
        _exit(0);
    }
    assert_exits(child, 125);
    assert_non_null(strstr(text_read_file("errors"), "more than 10000000 files"));
}

static void a_stream_leaves_its_destination_by_no_name(UNUSED void **state)
{
    struct buffer entries = {0};
    const char *names[] = {"..", ".", "", "../outside/a", text_format("%0256d", 0)};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        put_entry(&entries, S_IFREG | 0644, names[i], "x");
        assert_int_equal(unpack(&entries), -EPROTO);
    }
    put_entry(&entries, S_IFCHR | 0666, "device", "x");
    assert_int_equal(unpack(&entries), -EPROTO);
    put_entry(&entries, S_IFREG | 0644, "a", text_format("%070000d", 0));
    assert_int_equal(unpack(&entries), -EPROTO);
    put_entry(&entries, S_IFDIR | 0755, "unfinished", NULL);
    assert_int_equal(unpack(&entries), -EPIPE);
    for (int i = 0; i <= ARCHIVE_DEPTH_MAX; i++)
        put_entry(&entries, S_IFDIR | 0755, "deep", NULL);
    assert_int_equal(unpack(&entries), -ENAMETOOLONG);
}

static void a_stream_cannot_write_through_its_own_links(UNUSED void **state)
{
    struct buffer entries = {0};
    put_entry(&entries, S_IFLNK | 0777, "file", "../outside/a");
    put_entry(&entries, S_IFREG | 06755, "file", "x");
    put_entry(&entries, S_IFLNK | 0777, "directory", "../outside");
    put_entry(&entries, S_IFDIR | 0755, "directory", NULL);
    put_entry(&entries, S_IFREG | 0644, "a", "x");
    put_entry(&entries, 0, "", NULL);
    assert_int_equal(unpack(&entries), 0);
    struct stat status;
    assert_int_equal(lstat("copy/file", &status), 0);
    assert_int_equal(status.st_mode, S_IFREG | 0755);
    assert_string_equal(text_read_file("copy/directory/a"), "x");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_dot_git_is_known),
        cmocka_unit_test(configuration_is_read_as_git_reads_it),
        cmocka_unit_test(only_branches_and_tags_are_taken_from_packed_refs),
        cmocka_unit_test(a_ledger_is_read_whole_or_refused),
        cmocka_unit_test(a_write_leaves_its_top_by_no_path),
        cmocka_unit_test(a_stream_leaves_its_destination_by_no_name),
        cmocka_unit_test(a_stream_has_at_most_ten_million_entries),
        cmocka_unit_test(a_review_has_at_most_ten_million_changes),
        cmocka_unit_test(a_stream_cannot_write_through_its_own_links),
    };
    cap_memory_and_cpu_time();
    return cmocka_run_group_tests(tests, make_top, remove_top);
}
