/* How much the sentry's cache of host files keeps of what nothing uses. */
#include <stdio.h>

#include "sentry/config.h"
#include "sentry/fs/host/hostfs.h"
#include "syscall-tests/testing.h"
#include "tests/unit/caps.h"

static struct hostfs tree = {.fs.refs = 1};

const struct sandbox_config *sandbox_config(void)
{
    static const struct sandbox_config config;
    return &config;
}

static const char *name_of(int number)
{
    static char name[16];
    (void)snprintf(name, sizeof(name), "%d", number);
    return name;
}

/* Once `count` names have been set, the first is kept; after one more, only that is forgotten. */
static void assert_keeps(int count, bool exist)
{
    static uint64_t last_number = 1;
    for (int i = 0; i <= count; i++) {
        struct gofer_attr attr = {.id.ino = ++last_number, .mode = LINUX_S_IFREG};
        struct host_inode *inode = exist ? host_intern(&tree, &attr, 0) : NULL;
        assert_int_equal(host_name_set(tree.root, name_of(i), inode, 0), 0);
        host_cache_trim();
        assert_int_equal(host_name_find(tree.root, name_of(0)) != NULL, i < count);
    }
    assert_non_null(host_name_find(tree.root, name_of(1)));
}

TEST(at_most_4096_missing_names_are_kept)
{
    assert_keeps(4096, false);
}

TEST(at_most_16384_inodes_are_kept)
{
    assert_keeps(16384, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(at_most_4096_missing_names_are_kept),
        cmocka_unit_test(at_most_16384_inodes_are_kept),
    };
    cap_memory_and_cpu_time();
    tree.root = host_intern(&tree, &(struct gofer_attr){.id.ino = 1, .mode = LINUX_S_IFDIR}, 0);
    return !tree.root || !inode_get(&tree.root->inode) || cmocka_run_group_tests(tests, NULL, NULL);
}
