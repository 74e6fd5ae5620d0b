/* Stacks that grow. */
#include <stdlib.h>

#include "pages.h"

/* Uses `mibs` MiB of stack, and makes a system call into its far end. */
static int descend(size_t mibs)
{
    volatile char frame[MIB];
    frame[0] = 1;
    int below = mibs > 1 ? descend(mibs - 1) : getcwd((char *)frame + PAGE, PAGE) == NULL;
    return below + frame[0] - 1;
}

static void limit_stack(rlim_t bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    limit.rlim_cur = bytes;
    if (setrlimit(RLIMIT_STACK, &limit) < 0)
        _exit(99);
}

/* The wait status of using `mibs` MiB under a limit that is set before an exec. */
static int descend_after_exec(rlim_t limit, const char *mibs)
{
    pid_t pid = fork_unguarded();
    if (pid == 0) {
        limit_stack(limit);
        execl("/proc/self/exe", "stack", mibs, NULL);
        _exit(98);
    }
    return wait_status(pid) & ~WCOREFLAG;
}

TEST(the_stack_reaches_a_limit_set_before_exec)
{
    assert_int_equal(descend_after_exec(512 * MIB, "300"), 0);
    assert_int_equal(descend_after_exec(512 * MIB, "520"), SIGSEGV);
    assert_int_equal(descend_after_exec(4 * MIB, "6"), SIGSEGV);
    assert_int_equal(descend_after_exec(4096 * MIB, "3000"), 0);
}

TEST(the_stack_follows_a_limit_changed_while_running)
{
    /* Linux leaves room for growth according to the limit at exec, and at least 128 MiB. */
    pid_t pid = fork_unguarded();
    if (pid == 0) {
        limit_stack(512 * MIB);
        _exit(descend(100));
    }
    assert_exits(pid, 0);

    pid = fork_unguarded();
    if (pid == 0) {
        limit_stack(2 * MIB);
        _exit(descend(4));
    }
    assert_killed(pid, SIGSEGV);
}

TEST(a_growsdown_mapping_grows_when_touched_below)
{
    char *room = map_pages(1024, PROT_NONE, ANONYMOUS, -1), *top = room + 1023 * PAGE;
    assert_ok(munmap(room, 1024 * PAGE));
    assert_ptr_equal(mmap(top, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1, 0),
                     top);
    assert_false(is_mapped(top - PAGE));
    *(volatile char *)(top - 1) = 1;
    assert_true(is_mapped(top - PAGE));
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return descend(strtoul(argv[1], NULL, 10));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stack_reaches_a_limit_set_before_exec),
        cmocka_unit_test(the_stack_follows_a_limit_changed_while_running),
        cmocka_unit_test(a_growsdown_mapping_grows_when_touched_below),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
