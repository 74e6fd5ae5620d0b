/* Journals as a crash, a bad disk or a hostile sentry may leave them. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/host.h"
#include "store/journal.h"
#include "syscall-tests/testing.h"
#include "tests/unit/caps.h"

enum {
    ROOT = 1,
    DIRECTORY,
    FILE_ID,
    ORIGIN,
    CHILD_ORIGIN,
};

static struct buffer batch, bytes;
static struct layer_index index_;
static struct journal journal;

static void put_node(uint64_t id, uint32_t type)
{
    journal_put_node(&batch, id, NULL,
                     &(struct layer_attr){.mode = type, .flags = LAYER_OWN_ATTR | LAYER_OWN_DATA});
}

static void put_text(uint16_t kind, uint64_t id, uint64_t other, const char *text)
{
    journal_put(&batch, (struct journal_record){kind, 0, (uint32_t)strlen(text), id, other}, text);
}

static void put_origin(uint64_t id, uint64_t parent, const char *name)
{
    char record[sizeof(struct layer_stamp) + 16] = "";
    size_t length = (size_t)(stpcpy(record + sizeof(struct layer_stamp), name) - record);
    journal_put(&batch, (struct journal_record){JOURNAL_ORIGIN, 0, (uint32_t)length, id, parent},
                record);
}

static void end_batch(int64_t synced)
{
    assert_int_equal(journal_close_batch(&batch, (int64_t)bytes.length, synced, 0), 0);
    buffer_append(&bytes, batch.data, batch.length);
    batch.length = 0;
}

static void put_tree(void)
{
    put_origin(ORIGIN, 0, "");
    put_origin(CHILD_ORIGIN, ORIGIN, "old");
    put_node(ROOT, S_IFDIR);
    put_node(DIRECTORY, S_IFDIR);
    put_node(FILE_ID, S_IFREG);
    put_text(JOURNAL_DATA, FILE_ID, 0, "first");
    put_text(JOURNAL_ENTRY, ROOT, DIRECTORY, "dir");
    put_text(JOURNAL_ENTRY, DIRECTORY, FILE_ID, "file");
    put_text(JOURNAL_LAYER, ROOT, 0, "/");
}

static int load(size_t length, bool is_complete)
{
    layer_index_cleanup(&index_);
    assert_ok(ftruncate(journal.fd, 0));
    assert_int_equal(host_pwrite(journal.fd, bytes.data, length, 0), length);
    journal.is_complete = is_complete;
    journal.length = (int64_t)bytes.length;
    return journal_load(&index_, &journal, 1);
}

static int64_t file_size(void)
{
    const struct layer_node *file = layer_find_node(&index_, FILE_ID);
    return file ? file->attr.size : -1;
}

/* Returns where the second begins. */
static size_t put_two_batches(bool first_is_synced)
{
    put_tree();
    end_batch(0);
    size_t second = bytes.length;
    put_text(JOURNAL_DATA, FILE_ID, 0, "the second");
    end_batch(first_is_synced ? (int64_t)second : 0);
    return second;
}

static void a_batch_counts_wholly_or_not_at_all(UNUSED void **state)
{
    size_t second = put_two_batches(true);
    for (size_t length = 0; length < bytes.length; length++) {
        assert_int_equal(load(length, false), 0);
        assert_int_equal(journal.length, length < second ? 0 : second);
        assert_int_equal(file_size(), length < second ? -1 : 5);
        assert_int_equal(load(length, true), -EUCLEAN);
    }
    assert_int_equal(load(bytes.length, true), 0);
    assert_int_equal(file_size(), 10);
}

static void every_changed_byte_is_noticed(UNUSED void **state)
{
    size_t second = put_two_batches(true);
    for (size_t at = 0; at < bytes.length; at++) {
        size_t within = at < second ? at : at - second;
        bool is_version = within / 2 == offsetof(struct journal_batch, version) / 2;
        int damage = is_version ? -EPROTONOSUPPORT : -EUCLEAN;
        bytes.data[at] ^= 4;
        assert_int_equal(load(bytes.length, true), damage);
        assert_int_equal(load(bytes.length, false), at < second || is_version ? damage : 0);
        bytes.data[at] ^= 4;
    }
}

static void a_hole_in_what_was_never_flushed_ends_the_journal(UNUSED void **state)
{
    size_t second = put_two_batches(false);
    memset(bytes.data, 0, second);
    assert_int_equal(load(bytes.length, false), 0);
    assert_int_equal(journal.length, 0);
}

static void assert_damaged(void)
{
    end_batch(0);
    assert_int_equal(load(bytes.length, false), -EUCLEAN);
    bytes.length = 0;
    put_tree();
}

static void names_that_lead_elsewhere_are_refused(UNUSED void **state)
{
    static const char *const names[] = {"", ".", "..", "a/b", "/"};
    put_tree();
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        put_text(JOURNAL_ENTRY, ROOT, FILE_ID, names[i]);
        assert_damaged();
        put_origin(9, ORIGIN, names[i]);
        assert_damaged();
    }
    journal_put(&batch, (struct journal_record){JOURNAL_ENTRY, 0, 3, ROOT, FILE_ID}, "a\0b");
    assert_damaged();
}

static void what_is_no_tree_is_refused(UNUSED void **state)
{
    put_tree();
    put_text(JOURNAL_ENTRY, DIRECTORY, ROOT, "loop");
    assert_damaged();
    put_text(JOURNAL_ENTRY, ROOT, DIRECTORY, "again");
    assert_damaged();
    put_text(JOURNAL_ENTRY, FILE_ID, DIRECTORY, "in a file");
    assert_damaged();
    put_text(JOURNAL_ENTRY, ROOT, 99, "missing");
    assert_damaged();
    put_origin(9, 9, "own parent");
    assert_damaged();
    put_node(FILE_ID, S_IFLNK);
    assert_damaged();
    put_text(JOURNAL_XATTRS, FILE_ID, 0, "no end");
    assert_damaged();
    put_text(JOURNAL_LAYER + 1, ROOT, 0, "unknown");
    assert_damaged();
}

static void mangled_records_leak_nothing(UNUSED void **state)
{
    put_tree();
    char *records = batch.data + sizeof(struct journal_batch);
    struct layer_extent place = {.length = (uint32_t)(batch.length - sizeof(struct journal_batch))};
    size_t in_use = mem_in_use();
    for (size_t bit = 0; bit < (size_t)place.length * 8; bit++) {
        records[bit / 8] = (char)(records[bit / 8] ^ 1 << bit % 8);
        int err = journal_apply(&index_, records, place);
        if (err == 0)
            err = journal_finish(&index_);
        assert_true(err == 0 || err == -EUCLEAN);
        layer_index_cleanup(&index_);
        records[bit / 8] = (char)(records[bit / 8] ^ 1 << bit % 8);
    }
    assert_int_equal(mem_in_use(), in_use);
}

static int append_to_bytes(UNUSED struct journal_sink *sink, const void *data, size_t length,
                           int64_t offset)
{
    assert_int_equal(offset, bytes.length);
    buffer_append(&bytes, data, length);
    return 0;
}

static void compaction_keeps_only_what_is_reached(UNUSED void **state)
{
    put_two_batches(true);
    put_node(9, S_IFREG);
    end_batch(0);
    assert_int_equal(load(bytes.length, true), 0);
    size_t before = bytes.length;
    bytes.length = 0;
    assert_int_equal(journal_compact(&index_, &journal, &(struct journal_sink){append_to_bytes, 0}),
                     0);
    assert_memory_equal(bytes.data + layer_find_node(&index_, FILE_ID)->data.offset, "the second",
                        10);
    assert_in_range(bytes.length, 1, before - sizeof(struct layer_attr));

    assert_int_equal(load(bytes.length, true), 0);
    assert_true(journal_is_whole(journal.fd));
    const struct layer_node *root = layer_find(&index_, "/")->root;
    const struct layer_node *dir = layer_find_entry(&index_, root, "dir")->node;
    assert_int_equal(layer_find_entry(&index_, dir, "file")->node->attr.size, 10);
    AUTO(buffer) struct buffer path = {0};
    layer_origin_path(container_of(index_.origins.prev, struct layer_origin, link), &path);
    assert_string_equal(path.data, "old");
}

static void an_index_has_at_most_4096_trees(UNUSED void **state)
{
    put_tree();
    for (int count = 2; count <= 4097; count++) {
        char path[16];
        (void)snprintf(path, sizeof(path), "/%d", count);
        put_node((uint64_t)count + CHILD_ORIGIN, S_IFDIR);
        put_text(JOURNAL_LAYER, (uint64_t)count + CHILD_ORIGIN, 0, path);
        if (count >= 4096) {
            end_batch(0);
            assert_int_equal(load(bytes.length, true), count == 4096 ? 0 : -E2BIG);
        }
    }
}

/* So many would take gigabytes, so the index is told that it has all but one. */
static void an_index_has_at_most_16777216_items(UNUSED void **state)
{
    index_.entries_by_name.count = 16777215;
    for (uint64_t id = 1; id <= 2; id++) {
        put_node(id, S_IFREG);
        const size_t head = sizeof(struct journal_batch);
        struct layer_extent place = {.length = batch.length - head};
        assert_int_equal(journal_apply(&index_, batch.data + head, place), id == 1 ? 0 : -E2BIG);
        batch.length = 0;
    }
    index_.entries_by_name.count = 0;
}

/* The length is refused before any byte is read, so the batch is told that it has so many. */
static void a_batch_has_at_most_1_gib(UNUSED void **state)
{
    struct buffer huge = {.length = sizeof(struct journal_batch) + GIB + sizeof(uint64_t)};
    assert_int_equal(journal_close_batch(&huge, 0, 0, 0), -ENOMEM);
}

static int set_up(UNUSED void **state)
{
    layer_index_init(&index_);
    journal.fd = memfd_create("journal", 0);
    return journal.fd < 0;
}

static int tear_down(UNUSED void **state)
{
    layer_index_cleanup(&index_);
    buffer_cleanup(&batch);
    buffer_cleanup(&bytes);
    return close(journal.fd);
}

#define JOURNAL_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        JOURNAL_TEST(a_batch_counts_wholly_or_not_at_all),
        JOURNAL_TEST(every_changed_byte_is_noticed),
        JOURNAL_TEST(a_hole_in_what_was_never_flushed_ends_the_journal),
        JOURNAL_TEST(names_that_lead_elsewhere_are_refused),
        JOURNAL_TEST(what_is_no_tree_is_refused),
        JOURNAL_TEST(mangled_records_leak_nothing),
        JOURNAL_TEST(compaction_keeps_only_what_is_reached),
        JOURNAL_TEST(an_index_has_at_most_4096_trees),
        JOURNAL_TEST(an_index_has_at_most_16777216_items),
        JOURNAL_TEST(a_batch_has_at_most_1_gib),
    };
    cap_memory_and_cpu_time();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
