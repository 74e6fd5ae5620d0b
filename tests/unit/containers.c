/* The base library's tree and hash table, and the search for a gap among mappings, each against a
 * plain array under seeded random changes. */
#include <stdlib.h>

#include "base/hash.h"
#include "sentry/mm/internal.h"
#include "syscall-tests/chance.h"
#include "syscall-tests/testing.h"

#define COUNT 300
#define ROUNDS 20000

static struct item {
    struct tree_node in_tree;
    struct hash_node in_table;
    bool present;
} items[COUNT];

static bool by_address(const struct tree_node *a, const struct tree_node *b)
{
    return a < b;
}

static bool table_has(const struct hash_table *table, const struct item *wanted)
{
    hash_for_each_match (item, table, hash_u64((uint64_t)(wanted - items) / 2), struct item,
                         in_table) {
        if (item == wanted)
            return true;
    }
    return false;
}

TEST(a_tree_stays_ordered_and_balanced_and_a_table_finds_its_items)
{
    struct tree tree = {0};
    struct hash_table table = {0};
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t index = pick(COUNT);
        struct item *item = &items[index];
        assert_int_equal(table_has(&table, item), item->present);
        if (item->present) {
            tree_remove(&tree, &item->in_tree);
            hash_remove(&table, &item->in_table);
        } else {
            tree_insert(&tree, &item->in_tree, by_address);
            hash_insert(&table, &item->in_table, hash_u64(index / 2));
        }
        item->present = !item->present;
        assert_true(!tree.root || tree.root->height <= 11);
    }
    const struct tree_node *node = tree_first(&tree);
    const struct hash_node *entry = hash_next(&table, NULL);
    for (size_t i = 0; i < COUNT; i++) {
        if (items[i].present) {
            assert_ptr_equal(node, &items[i].in_tree);
            node = tree_next(node);
            entry = hash_next(&table, entry);
        }
    }
    assert_null(node);
    assert_null(entry);
    hash_destroy(&table);
}

static uint64_t highest_gap(const bool *used, size_t low, size_t high, size_t length)
{
    for (size_t page = high, run = 0; page > low; page--) {
        run = used[page - 1] ? 0 : run + 1;
        if (run == length)
            return page - 1;
    }
    return 0;
}

TEST(the_gap_found_is_the_highest_that_fits)
{
    static bool used[COUNT];
    struct mm mm = {0};
    vmas_init(&mm);
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t start = pick(COUNT - 8), end = start + 1 + pick(7);
        bool maps = pick(2);
        assert_int_equal(vmas_split(&mm, start * PAGE_BYTES, end * PAGE_BYTES), 0);
        vmas_remove(&mm, start * PAGE_BYTES, end * PAGE_BYTES);
        struct vma model = {.start = start * PAGE_BYTES, .end = end * PAGE_BYTES, .prot = pick(2)};
        if (maps)
            vma_insert(&mm, vma_copy(&mm, &model));
        vmas_merge(&mm, model.start, model.end);
        for (size_t page = start; page < end; page++)
            used[page] = maps;

        size_t low = 1 + pick(COUNT / 2), high = low + pick(COUNT / 2), length = 1 + pick(12);
        assert_int_equal(
            vmas_find_gap(&mm, low * PAGE_BYTES, high * PAGE_BYTES, length * PAGE_BYTES),
            highest_gap(used, low, high, length) * PAGE_BYTES);
    }
    vmas_remove(&mm, 0, UINT64_MAX);
    assert_int_equal(mm.totals.size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tree_stays_ordered_and_balanced_and_a_table_finds_its_items),
        cmocka_unit_test(the_gap_found_is_the_highest_that_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
