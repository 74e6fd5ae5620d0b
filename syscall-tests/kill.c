/* Sending signals: targets, permission, details and queues. */
#include <limits.h>
#include <sys/resource.h>

#include "children.h"

static long queue_info(pid_t pid, int number, int code)
{
    siginfo_t info = {.si_code = code};
    return syscall(SYS_rt_sigqueueinfo, pid, number, &info);
}

TEST(sending_checks_its_arguments)
{
    assert_ok(kill(getpid(), 0));
    assert_fails(kill(getpid(), 65), EINVAL);
    assert_fails(kill(getpid(), -1), EINVAL);
    assert_fails(kill(UNUSED_PID, 0), ESRCH);
    assert_fails(kill(-UNUSED_PID, 0), ESRCH);
    assert_fails(kill(INT_MIN, 0), ESRCH);
    assert_fails(syscall(SYS_tkill, 0, 0), EINVAL);
    assert_fails(syscall(SYS_tkill, UNUSED_PID, 0), ESRCH);
    assert_fails(tgkill(-1, gettid(), 0), EINVAL);
    assert_fails(tgkill(getpid(), 0, 0), EINVAL);
    assert_fails(tgkill(UNUSED_PID, gettid(), 0), ESRCH);
    assert_fails(queue_info(UNUSED_PID, 0, SI_QUEUE), ESRCH);
    assert_fails(syscall(SYS_rt_sigqueueinfo, getpid(), 0, BAD_POINTER), EFAULT);
    assert_fails(syscall(SYS_rt_tgsigqueueinfo, getpid(), 0, 0, &(siginfo_t){0}), EINVAL);
}

TEST_IN_CHILD(the_receiver_learns_who_sent_it_and_how)
{
    change_mask(SIG_BLOCK, SIGUSR1);
    CHECK(kill(getpid(), SIGUSR1) == 0);
    siginfo_t info = take_signal(SIGUSR1);
    CHECK(info.si_code == SI_USER && info.si_pid == getpid() && info.si_uid == getuid());
    CHECK(syscall(SYS_tkill, gettid(), SIGUSR1) == 0 && take_signal(SIGUSR1).si_code == SI_TKILL);
    CHECK(pthread_sigqueue(pthread_self(), SIGUSR1, (union sigval){.sival_int = 42}) == 0);
    info = take_signal(SIGUSR1);
    CHECK(info.si_code == SI_QUEUE && info.si_value.sival_int == 42);
}

TEST_IN_CHILD(only_to_itself_may_a_sender_pose_as_the_kernel)
{
    CHECK_FAILS(queue_info(getppid(), 0, SI_USER), EPERM);
    CHECK_FAILS(queue_info(getppid(), 0, SI_TKILL), EPERM);
    change_mask(SIG_BLOCK, SIGUSR1);
    CHECK(queue_info(getpid(), SIGUSR1, SI_KERNEL) == 0);
    CHECK(take_signal(SIGUSR1).si_code == SI_KERNEL);
}

TEST_IN_CHILD(another_users_process_is_out_of_reach)
{
    drop_root();
    CHECK_FAILS(kill(1, 0), EPERM);
}

TEST_IN_CHILD(realtime_signals_queue_in_order_and_the_lowest_comes_first)
{
    sigset_t both = set_of(SIGRTMIN);
    sigaddset(&both, SIGRTMIN + 1);
    CHECK(sigprocmask(SIG_BLOCK, &both, NULL) == 0);
    for (int i = 0; i < 6; i++)
        CHECK(sigqueue(getpid(), SIGRTMIN + 1 - i % 2, (union sigval){.sival_int = i}) == 0);
    const int order[] = {1, 3, 5, 0, 2, 4};
    for (int i = 0; i < 6; i++) {
        siginfo_t info;
        CHECK(sigwaitinfo(&both, &info) == SIGRTMIN + i / 3 && info.si_value.sival_int == order[i]);
    }
    CHECK(!is_pending(SIGRTMIN) && !is_pending(SIGRTMIN + 1));
}

TEST_IN_CHILD(a_full_queue_refuses_sigqueue_but_not_kill)
{
    change_mask(SIG_BLOCK, SIGRTMIN);
    CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}) == 0);
    CHECK_FAILS(sigqueue(getpid(), SIGRTMIN, (union sigval){0}), EAGAIN);
    CHECK_FAILS(tgkill(getpid(), gettid(), SIGRTMIN), EAGAIN);
    CHECK(kill(getpid(), SIGRTMIN) == 0 && take_signal(SIGRTMIN).si_pid == 0);
}

TEST_IN_CHILD(a_group_signal_reaches_each_member_and_no_other)
{
    pid_t leader = spawn(wait_forever), member = spawn(wait_forever), other = spawn(wait_forever);
    CHECK(setpgid(leader, 0) == 0 && setpgid(member, leader) == 0);
    CHECK(kill(-leader, SIGTERM) == 0);
    CHECK(next_status(leader, 0) == SIGTERM && next_status(member, 0) == SIGTERM);
    CHECK_FAILS(kill(-leader, 0), ESRCH);
    kill_and_reap(other);
}

static void *take_usr1(void *channel)
{
    channel_send(*(struct channel *)channel, gettid());
    take_signal(SIGUSR1);
    return NULL;
}

TEST_IN_CHILD(a_thread_signal_is_pending_for_that_thread_alone)
{
    struct channel channel = channel_new();
    change_mask(SIG_BLOCK, SIGUSR1);
    change_mask(SIG_BLOCK, SIGUSR2);
    pthread_t thread = start_thread(take_usr1, &channel);
    pid_t tid = (pid_t)channel_receive(channel);
    CHECK(tgkill(getpid(), tid, SIGUSR2) == 0 && !is_pending(SIGUSR2));
    CHECK(tgkill(getpid(), tid, SIGUSR1) == 0 && pthread_join(thread, NULL) == 0);
}

TEST_ENDING(a_fatal_signal_to_one_thread_ends_the_process, SIGHUP)
{
    CHECK(pthread_kill(start_thread(idle_thread, NULL), SIGHUP) == 0);
    wait_forever();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sending_checks_its_arguments),
        cmocka_unit_test(the_receiver_learns_who_sent_it_and_how),
        cmocka_unit_test(only_to_itself_may_a_sender_pose_as_the_kernel),
        cmocka_unit_test(another_users_process_is_out_of_reach),
        cmocka_unit_test(realtime_signals_queue_in_order_and_the_lowest_comes_first),
        cmocka_unit_test(a_full_queue_refuses_sigqueue_but_not_kill),
        cmocka_unit_test(a_group_signal_reaches_each_member_and_no_other),
        cmocka_unit_test(a_thread_signal_is_pending_for_that_thread_alone),
        cmocka_unit_test(a_fatal_signal_to_one_thread_ends_the_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
