/* Control groups, against directories that stand in for the host's: which files are written, and
 * with what. No test here shows how a kernel takes them. */
#include "cli/limits/cgroup.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/store/files.h"
#include "syscall-tests/testing.h"

static const char *top;

static void put(const char *name, const char *text)
{
    FILE *file = fopen(path_absolute(top, name), "we");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

static void expect(const char *name, const char *text)
{
    assert_string_equal(text_read_file(path_absolute(top, name)), text);
}

static int make_top(UNUSED void **state)
{
    top = mkdtemp(text_format("/tmp/stockade-cgroup-XXXXXX"));
    return top ? 0 : -1;
}

static int remove_top(UNUSED void **state)
{
    files_remove_tree(top);
    return 0;
}

static struct cgroup locate_v2(const char *path, unsigned controllers)
{
    put("cgroup.controllers", "cpuset cpu memory pids\n");
    const char *mounts = text_format("30 24 0:26 / %s rw shared:4 - cgroup2 cgroup2 rw\n", top);
    struct cgroup group;
    assert_int_equal(cgroup_locate_in(&group, path, controllers, mounts, "0::/\n"), 0);
    return group;
}

static void each_v1_controller_is_found_in_its_own_hierarchy(UNUSED void **state)
{
    const char *mounts = "37 36 0:33 / /c/cpuset rw - cgroup cgroup rw,cpuset\n"
                         "38 36 0:34 / /c/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
                         "40 36 0:36 /box /c/memory rw - cgroup cgroup rw,memory\n"
                         "41 36 0:37 /other /c/pids rw - cgroup cgroup rw,pids\n"
                         "short - cgroup x\n";
    const char *own = "4:pids:/box\n3:cpuset:/\n2:cpu,cpuacct:/user\n1:memory:/box/job\nodd\n";
    struct cgroup group;
    assert_int_equal(cgroup_locate_in(&group, "new", CGROUP_ALL, mounts, own), 0);
    assert_string_equal(group.places[CGROUP_CPU].directory, "/c/cpu,cpuacct/user/new");
    assert_string_equal(group.places[CGROUP_CPUACCT].directory, "/c/cpu,cpuacct/user/new");
    assert_string_equal(group.places[CGROUP_CPUSET].directory, "/c/cpuset/new");
    assert_string_equal(group.places[CGROUP_MEMORY].directory, "/c/memory/job/new");
    assert_false(cgroup_has(&group, CGROUP_PIDS)); /* Ours is not in what is mounted. */
    assert_false(cgroup_has(&group, CGROUP_FREEZER));

    assert_int_equal(cgroup_locate_in(&group, "/a/b", CGROUP_ALL, mounts, own), 0);
    assert_string_equal(group.places[CGROUP_CPU].directory, "/c/cpu,cpuacct/a/b");
    assert_int_equal(cgroup_locate_in(&group, "a/../..", CGROUP_ALL, mounts, own), -EINVAL);
}

static void a_v2_group_is_made_with_its_controller_and_removed(UNUSED void **state)
{
    put("cgroup.subtree_control", "cpuset\n");
    struct cgroup group = locate_v2("job", CGROUP_BIT(CGROUP_CPU) | CGROUP_BIT(CGROUP_BLKIO));
    assert_false(cgroup_has(&group, CGROUP_BLKIO));
    assert_int_equal(cgroup_make(&group), 0);
    expect("cgroup.subtree_control", "+cpu");
    assert_true(path_exists(top, "job"));
    assert_int_equal(cgroup_set(&group, &(struct cgroup_resources){.pids = 1}), -ENOTSUP);
    assert_string_equal(group.culprit, "pids");
    assert_int_equal(cgroup_remove(&group), 0);
    assert_false(path_exists(top, "job"));
}

static void a_v2_group_with_members_is_not_changed(UNUSED void **state)
{
    put("cgroup.subtree_control", "");
    put("cgroup.type", "domain\n");
    put("cgroup.procs", "12\n");
    struct cgroup group = locate_v2("job", CGROUP_BIT(CGROUP_PIDS));
    assert_int_equal(cgroup_make(&group), -EBUSY);
    assert_false(cgroup_has(&group, CGROUP_PIDS));
    expect("cgroup.subtree_control", "");
    assert_false(path_exists(top, "job"));
}

static void resources_are_put_in_the_terms_of_v2(UNUSED void **state)
{
    static const char *const files[][2] = {
        {"memory.max", "1000"},      {"memory.swap.max", "500"}, {"memory.low", "10"},
        {"cpu.max", "50000 100000"}, {"cpu.weight", "10000"},    {"pids.max", "max"},
        {"cpuset.cpus", "0-1"},      {"cgroup.procs", "77"},     {"cgroup.freeze", "1"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        put(files[i][0], "");
    put("cgroup.events", "populated 1\nfrozen 1\n");
    struct cgroup group = locate_v2("", CGROUP_ALL);
    struct cgroup_resources resources = {.memory_bytes = 1000,
                                         .memory_and_swap_bytes = 1500,
                                         .memory_reservation_bytes = 10,
                                         .cpu_quota_us = 50000,
                                         .cpu_period_us = 100000,
                                         .cpu_shares = 262144,
                                         .pids = CGROUP_UNLIMITED,
                                         .cpuset_cpus = "0-1"};
    assert_int_equal(cgroup_set(&group, &resources), 0);
    assert_int_equal(cgroup_join(&group, 77), 0);
    assert_int_equal(cgroup_freeze(&group, true), 0);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        expect(files[i][0], files[i][1]);

    resources = (struct cgroup_resources){.memory_and_swap_bytes = 999};
    assert_int_equal(cgroup_set(&group, &resources), -EINVAL);
}

static void statistics_and_kills_are_read_from_v2(UNUSED void **state)
{
    put("memory.current", "4096\n");
    put("memory.peak", "8192\n");
    put("memory.stat", "anon 1\ninactive_file 20\nactive_file 3\n");
    put("memory.events", "max 5\noom 1\noom_kill 0\noom_group_kill 0\n");
    put("cpu.stat", "usage_usec 7\nuser_usec 5\n");
    put("pids.current", "3\n");
    struct cgroup group = locate_v2("", CGROUP_ALL);
    struct cgroup_statistics found = cgroup_statistics(&group);
    struct cgroup_statistics expected = {.memory_bytes = 4096,
                                         .peak_memory_bytes = 8192,
                                         .file_cache_bytes = 23,
                                         .cpu_ns = 7000,
                                         .pids = 3};
    assert_memory_equal(&found, &expected, sizeof(found));

    int watch = cgroup_watch_memory(&group);
    assert_true(watch >= 0);
    assert_false(cgroup_ran_out(&group, watch));
    put("memory.events", "oom_kill 1\n");
    assert_true(cgroup_ran_out(&group, watch));
    assert_int_equal(close(watch), 0);
}

#define IN_TOP(test) cmocka_unit_test_setup_teardown(test, make_top, remove_top)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_v1_controller_is_found_in_its_own_hierarchy),
        IN_TOP(a_v2_group_is_made_with_its_controller_and_removed),
        IN_TOP(a_v2_group_with_members_is_not_changed),
        IN_TOP(resources_are_put_in_the_terms_of_v2),
        IN_TOP(statistics_and_kills_are_read_from_v2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
