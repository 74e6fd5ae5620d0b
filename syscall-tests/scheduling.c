/* Resource limits, priorities, scheduling policies and affinity. */
#include <sched.h>
#include <sys/resource.h>

#include "forking.h"

#define IOPRIO(class, level) ((class) << 13 | (level))

struct scheduling_attr {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t deadline_parameters[3];
};

TEST_IN_CHILD(a_user_can_only_lower_a_hard_limit)
{
    drop_root();
    struct rlimit limit = {100, 200};
    assert_ok(syscall(SYS_setrlimit, RLIMIT_NOFILE, &limit));
    assert_fails(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 201}), EPERM);
    assert_fails(setrlimit(RLIMIT_NOFILE, &(struct rlimit){101, 100}), EINVAL);
    assert_ok(prlimit(getpid(), RLIMIT_NOFILE, &(struct rlimit){150, 160}, &limit));
    assert_int_equal(limit.rlim_cur, 100);
    assert_ok(syscall(SYS_getrlimit, RLIMIT_NOFILE, &limit));
    assert_int_equal(limit.rlim_cur, 150);
    assert_int_equal(limit.rlim_max, 160);
    assert_fails(syscall(SYS_getrlimit, RLIMIT_NLIMITS, &limit), EINVAL);
    assert_fails(syscall(SYS_getrlimit, RLIMIT_CORE, NULL), EFAULT);
    assert_fails(prlimit(INT32_MAX, RLIMIT_CORE, NULL, &limit), ESRCH);
}

static void spin(void)
{
    for (volatile int forever = 1; forever;)
        continue;
}

TEST(the_cpu_limit_warns_and_then_kills)
{
    pid_t warned = start_child(spin);
    pid_t killed = start_child(spin);
    assert_ok(prlimit(warned, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL));
    assert_ok(prlimit(warned, RLIMIT_CPU, &(struct rlimit){1, 100}, NULL));
    assert_ok(prlimit(killed, RLIMIT_CPU, &(struct rlimit){1, 1}, NULL));
    assert_killed(warned, SIGXCPU);
    assert_killed(killed, SIGKILL);
}

static void is_nicest(void)
{
    assert_int_equal(getpriority(PRIO_PROCESS, 0), 19);
}

TEST_IN_CHILD(a_user_can_only_get_nicer)
{
    drop_root();
    assert_ok(setrlimit(RLIMIT_NICE, &(struct rlimit){0, 0}));
    assert_ok(setpgid(0, 0));
    assert_ok(setpriority(PRIO_PGRP, 0, 100));
    assert_exits(start_child(is_nicest), 0);
    assert_int_equal(getpriority(PRIO_PGRP, 0), 19);
    assert_fails(setpriority(PRIO_PROCESS, 0, 18), EACCES);
    assert_fails(setpriority(PRIO_PROCESS, INT32_MAX, 19), ESRCH);
    assert_fails(syscall(SYS_getpriority, 3, 0), EINVAL);
}

TEST_IN_CHILD(an_io_priority_is_kept)
{
    drop_root();
    assert_ok(syscall(SYS_ioprio_set, 1, 0, IOPRIO(2, 6)));
    assert_int_equal(syscall(SYS_ioprio_get, 1, 0), IOPRIO(2, 6));
    assert_fails(syscall(SYS_ioprio_set, 1, 0, IOPRIO(1, 0)), EPERM);
    assert_fails(syscall(SYS_ioprio_set, 1, 0, IOPRIO(0, 1)), EINVAL);
    assert_fails(syscall(SYS_ioprio_get, 0, 0), EINVAL);
    assert_fails(syscall(SYS_ioprio_get, 1, INT32_MAX), ESRCH);
}

static void has_batch_policy(void)
{
    assert_int_equal(sched_getscheduler(0), SCHED_BATCH);
}

TEST_IN_CHILD(a_user_can_choose_a_fair_policy_only)
{
    drop_root();
    assert_ok(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0, 0}));
    struct sched_param param = {1};
    assert_fails(sched_setscheduler(0, SCHED_FIFO, &param), EPERM);
    assert_fails(sched_setparam(0, &param), EINVAL);
    assert_ok(sched_getparam(0, &param));
    assert_ok(sched_setparam(0, &param));
    assert_fails(sched_setscheduler(0, SCHED_RR, &param), EINVAL);
    assert_fails(sched_setscheduler(0, 4, &param), EINVAL);
    assert_fails(sched_setscheduler(0, SCHED_OTHER, BAD_POINTER), EFAULT);
    assert_ok(sched_setscheduler(0, SCHED_BATCH | SCHED_RESET_ON_FORK, &param));
    assert_int_equal(sched_getscheduler(0), SCHED_BATCH | SCHED_RESET_ON_FORK);
    assert_exits(start_child(has_batch_policy), 0);
    assert_fails(sched_setscheduler(0, SCHED_BATCH, &param), EPERM);
    assert_fails(sched_getscheduler(-1), EINVAL);
}

TEST_IN_CHILD(attributes_carry_the_policy_and_nice_value)
{
    struct scheduling_attr attr = {.size = sizeof(attr), .policy = SCHED_BATCH, .nice = 19};
    assert_ok(syscall(SYS_sched_setattr, 0, &attr, 0));
    has_batch_policy();
    is_nicest();
    attr = (struct scheduling_attr){0};
    assert_ok(syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0));
    assert_int_equal(attr.size, sizeof(attr));
    assert_int_equal(attr.nice, 19);
    assert_fails(syscall(SYS_sched_getattr, 0, &attr, sizeof(attr) - 1, 0), EINVAL);
    attr.size = 8;
    assert_fails(syscall(SYS_sched_setattr, 0, &attr, 0), E2BIG);
}

TEST(each_policy_has_its_priorities)
{
    assert_int_equal(sched_get_priority_min(SCHED_FIFO), 1);
    assert_int_equal(sched_get_priority_max(SCHED_RR), 99);
    assert_int_equal(sched_get_priority_max(SCHED_IDLE), 0);
    assert_int_equal(sched_get_priority_min(SCHED_DEADLINE), 0);
    assert_fails(sched_get_priority_min(1000), EINVAL);
    assert_ok(sched_rr_get_interval(0, &(struct timespec){0}));
    assert_fails(sched_rr_get_interval(0, BAD_POINTER), EFAULT);
    assert_ok(sched_yield());
}

TEST_IN_CHILD(affinity_holds_the_cpu_in_use_and_can_shrink)
{
    cpu_set_t set;
    unsigned cpu = 0;
    assert_ok(sched_getaffinity(0, sizeof(set), &set));
    assert_true(CPU_ISSET(sched_getcpu(), &set));
    assert_ok(syscall(SYS_getcpu, &cpu, NULL, NULL));
    assert_true(CPU_ISSET(cpu, &set));
    CPU_ZERO(&set);
    assert_fails(sched_setaffinity(0, sizeof(set), &set), EINVAL);
    CPU_SET(cpu, &set);
    assert_ok(sched_setaffinity(0, sizeof(set), &set));
    assert_ok(sched_getaffinity(getpid(), sizeof(set), &set));
    assert_int_equal(CPU_COUNT(&set), 1);
    assert_fails(sched_getaffinity(0, 1, &set), EINVAL);
    assert_fails(sched_getaffinity(INT32_MAX, sizeof(set), &set), ESRCH);
    assert_fails(syscall(SYS_getcpu, BAD_POINTER, NULL, NULL), EFAULT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_user_can_only_lower_a_hard_limit),
        cmocka_unit_test(the_cpu_limit_warns_and_then_kills),
        cmocka_unit_test(a_user_can_only_get_nicer),
        cmocka_unit_test(an_io_priority_is_kept),
        cmocka_unit_test(a_user_can_choose_a_fair_policy_only),
        cmocka_unit_test(attributes_carry_the_policy_and_nice_value),
        cmocka_unit_test(each_policy_has_its_priorities),
        cmocka_unit_test(affinity_holds_the_cpu_in_use_and_can_shrink),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
