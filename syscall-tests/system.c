/* prctl, personality, and the calls about the system as a whole. */
#include <linux/membarrier.h>
#include <sys/klog.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "forking.h"

TEST_IN_CHILD(a_name_is_cut_to_fifteen_bytes)
{
    char name[16];
    assert_ok(prctl(PR_SET_NAME, "0123456789abcdefgh"));
    assert_ok(prctl(PR_GET_NAME, name));
    assert_string_equal(name, "0123456789abcde");
    assert_fails(prctl(PR_SET_NAME, BAD_POINTER), EFAULT);
    assert_fails(prctl(PR_GET_NAME, BAD_POINTER), EFAULT);
    assert_fails(prctl(9999), EINVAL);
}

static int get_through_pointer(int option)
{
    int value = -1;
    assert_ok(prctl(option, &value));
    return value;
}

static void inherits_only_some_options(void)
{
    assert_int_equal(get_through_pointer(PR_GET_PDEATHSIG), 0);
    assert_int_equal(get_through_pointer(PR_GET_CHILD_SUBREAPER), 0);
    assert_int_equal(prctl(PR_GET_DUMPABLE), 0);
    assert_int_equal(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
    assert_int_equal(prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0), 1);
    assert_ok(prctl(PR_SET_TIMERSLACK, 0));
    assert_int_equal(prctl(PR_GET_TIMERSLACK), 1234);
}

TEST_IN_CHILD(options_are_kept_and_checked)
{
    assert_ok(prctl(PR_SET_PDEATHSIG, SIGUSR1));
    assert_int_equal(get_through_pointer(PR_GET_PDEATHSIG), SIGUSR1);
    assert_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
    assert_int_equal(get_through_pointer(PR_GET_CHILD_SUBREAPER), 1);
    assert_ok(prctl(PR_SET_DUMPABLE, 0));
    assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    assert_ok(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
    assert_ok(prctl(PR_SET_TIMERSLACK, 1234));
    assert_exits(start_child(inherits_only_some_options), 0);

    assert_int_equal(get_through_pointer(PR_GET_TSC), PR_TSC_ENABLE);
    assert_fails(prctl(PR_SET_PDEATHSIG, 65), EINVAL);
    assert_fails(prctl(PR_SET_DUMPABLE, 2), EINVAL);
    assert_fails(prctl(PR_SET_NO_NEW_PRIVS, 0, 0, 0, 0), EINVAL);
    assert_fails(prctl(PR_SET_TIMING, 1), EINVAL);
    assert_fails(prctl(PR_CAPBSET_READ, 64), EINVAL);
}

TEST_IN_CHILD(a_personality_changes_what_uname_says)
{
    struct utsname names;
    assert_ok(uname(&names));
    assert_string_equal(names.sysname, "Linux");
    assert_string_equal(names.machine, "x86_64");
    assert_fails(uname(BAD_POINTER), EFAULT);
    assert_ok(personality(UNAME26));
    assert_int_equal(personality(0xffffffff), UNAME26);
    assert_ok(uname(&names));
    assert_memory_equal(names.release, "2.6.", 4);
}

TEST_IN_CHILD(a_user_cannot_rename_the_system_or_clear_its_log)
{
    drop_root();
    assert_fails(sethostname("other", 5), EPERM);
    assert_fails(setdomainname("other", 5), EPERM);
    assert_fails(klogctl(5, NULL, 0), EPERM);
}

TEST(sysinfo_is_consistent)
{
    struct sysinfo info;
    assert_ok(sysinfo(&info));
    assert_true(info.uptime > 0 && info.procs > 0 && info.mem_unit > 0);
    assert_in_range(info.freeram, 1, info.totalram);
    assert_fails(sysinfo(BAD_POINTER), EFAULT);
}

TEST(getrandom_fills_the_whole_buffer)
{
    static char bytes[200000];
    const char zeros[16] = {0};
    assert_int_equal(getrandom(bytes, sizeof(bytes), 0), sizeof(bytes));
    assert_memory_not_equal(bytes + sizeof(bytes) - 16, zeros, 16);
    assert_memory_not_equal(bytes, bytes + 4096, 16);
    assert_int_equal(getrandom(bytes, 0, GRND_NONBLOCK), 0);
    assert_fails(getrandom(bytes, 1, 8), EINVAL);
    assert_fails(getrandom(bytes, 1, GRND_RANDOM | GRND_INSECURE), EINVAL);
    assert_fails(syscall(SYS_getrandom, BAD_POINTER, 1, 0), EFAULT);
}

static void passes_a_private_barrier(void)
{
    assert_ok(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0));
}

TEST_IN_CHILD(a_private_barrier_needs_registration_which_a_child_inherits)
{
    long commands = syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0);
    assert_true(commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED));
    assert_fails(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0), EPERM);
    assert_ok(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0));
    passes_a_private_barrier();
    assert_exits(start_child(passes_a_private_barrier), 0);
    assert_ok(syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0));
    assert_fails(syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 1), EINVAL);
    assert_fails(syscall(SYS_membarrier, -1, 0), EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_cut_to_fifteen_bytes),
        cmocka_unit_test(options_are_kept_and_checked),
        cmocka_unit_test(a_personality_changes_what_uname_says),
        cmocka_unit_test(a_user_cannot_rename_the_system_or_clear_its_log),
        cmocka_unit_test(sysinfo_is_consistent),
        cmocka_unit_test(getrandom_fills_the_whole_buffer),
        cmocka_unit_test(a_private_barrier_needs_registration_which_a_child_inherits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
