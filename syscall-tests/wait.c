/* wait4 and waitid, SIGCHLD, and what becomes of orphans. */
#include <limits.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

#include "children.h"

static void exit_3(void)
{
    _exit(3);
}

static siginfo_t wait_info(idtype_t kind, id_t id, int options)
{
    siginfo_t info;
    memset(&info, 0xff, sizeof(info));
    CHECK(waitid(kind, id, &info, options) == 0);
    return info;
}

TEST(waiting_checks_its_arguments)
{
    siginfo_t info;
    assert_fails(wait(NULL), ECHILD);
    assert_fails(waitpid(1, NULL, WNOHANG), ECHILD);
    assert_fails(waitpid(-1, NULL, WEXITED), EINVAL);
    assert_fails(waitpid(INT_MIN, NULL, 0), ESRCH);
    assert_fails(waitid(P_ALL, 0, &info, WNOHANG), EINVAL);
    assert_fails(waitid(P_PID, 0, &info, WEXITED), EINVAL);
    assert_fails(waitid((idtype_t)9, 1, &info, WEXITED), EINVAL);
    assert_fails(waitid(P_ALL, 0, &info, WEXITED), ECHILD);
}

TEST_IN_CHILD(wnohang_finds_nothing_in_a_live_child)
{
    pid_t pid = spawn(wait_forever);
    CHECK(waitpid(pid, NULL, WNOHANG) == 0);
    siginfo_t info = wait_info(P_PID, pid, WEXITED | WNOHANG);
    CHECK(info.si_pid == 0 && info.si_signo == 0);
    CHECK(kill(pid, SIGTERM) == 0);
    info = wait_info(P_ALL, 0, WEXITED);
    CHECK(info.si_pid == pid && info.si_code == CLD_KILLED && info.si_status == SIGTERM);
}

TEST_IN_CHILD(wnowait_leaves_the_zombie)
{
    change_mask(SIG_BLOCK, SIGCHLD);
    pid_t pid = spawn(exit_3);
    siginfo_t views[] = {wait_info(P_PID, pid, WEXITED | WNOWAIT), take_signal(SIGCHLD)};
    for (int i = 0; i < 2; i++) {
        CHECK(views[i].si_signo == SIGCHLD && views[i].si_code == CLD_EXITED);
        CHECK(views[i].si_pid == pid && views[i].si_uid == getuid() && views[i].si_status == 3);
    }
    CHECK(kill(pid, SIGKILL) == 0 && next_status(pid, 0) == W_EXITCODE(3, 0));
    CHECK_FAILS(kill(pid, 0), ESRCH);
}

TEST_IN_CHILD(a_bad_status_pointer_still_reaps)
{
    pid_t pid = spawn(exit_3);
    CHECK_FAILS(waitpid(pid, BAD_POINTER, 0), EFAULT);
    CHECK_FAILS(waitpid(pid, NULL, 0), ECHILD);
}

TEST_IN_CHILD(waiting_by_group_sees_only_that_group)
{
    pid_t apart = spawn(wait_forever), together = spawn(exit_3);
    CHECK(setpgid(apart, 0) == 0 && kill(apart, SIGKILL) == 0);
    CHECK(waitpid(0, NULL, 0) == together);
    CHECK_FAILS(waitpid(0, NULL, 0), ECHILD);
    CHECK(waitpid(-apart, NULL, 0) == apart);
}

static void use_the_cpu(void)
{
    while (clock() < CLOCKS_PER_SEC / 50) {
    }
}

TEST_IN_CHILD(wait4_gives_the_usage_and_adds_it_to_the_childrens)
{
    struct rusage own, total;
    CHECK(wait4(spawn(use_the_cpu), NULL, 0, &own) > 0 && getrusage(RUSAGE_CHILDREN, &total) == 0);
    CHECK(own.ru_utime.tv_usec + own.ru_stime.tv_usec > 0);
    CHECK(total.ru_utime.tv_usec + total.ru_stime.tv_usec > 0);
}

TEST_IN_CHILD(a_parent_can_decline_zombies)
{
    (void)signal(SIGCHLD, SIG_IGN);
    spawn(exit_3);
    CHECK_FAILS(wait(NULL), ECHILD);

    CHECK(sigaction(SIGCHLD, &(struct sigaction){.sa_flags = SA_NOCLDWAIT}, NULL) == 0);
    change_mask(SIG_BLOCK, SIGCHLD);
    pid_t pid = spawn(exit_3);
    CHECK_FAILS(wait(NULL), ECHILD);
    CHECK(take_signal(SIGCHLD).si_pid == pid);
}

static void *wait_from_thread(void *pid)
{
    CHECK_FAILS(waitpid(*(pid_t *)pid, NULL, __WNOTHREAD), ECHILD);
    CHECK(next_status(*(pid_t *)pid, 0) == W_EXITCODE(3, 0));
    return NULL;
}

static void *fork_from_thread(void *pid)
{
    *(pid_t *)pid = spawn(exit_3);
    return NULL;
}

TEST_IN_CHILD(threads_wait_for_each_others_children)
{
    pid_t pid = spawn(exit_3);
    CHECK(pthread_join(start_thread(wait_from_thread, &pid), NULL) == 0);
    CHECK(pthread_join(start_thread(fork_from_thread, &pid), NULL) == 0);
    CHECK(next_status(pid, 0) == W_EXITCODE(3, 0));
}

static struct channel from_orphan, to_parent;

static void await_orphaning(void)
{
    pid_t parent = getppid();
    change_mask(SIG_BLOCK, SIGUSR1);
    CHECK(prctl(PR_SET_PDEATHSIG, SIGUSR1) == 0);
    channel_send(to_parent, 0);
    CHECK(take_signal(SIGUSR1).si_pid == parent && getppid() != parent);
    channel_send(from_orphan, getppid());
    _exit(4);
}

static void leave_an_orphan_and_a_zombie(void)
{
    to_parent = channel_new();
    wait_info(P_PID, spawn(exit_3), WEXITED | WNOWAIT);
    spawn(await_orphaning);
    channel_receive(to_parent);
}

TEST_IN_CHILD(a_subreaper_adopts_orphans_and_zombies)
{
    from_orphan = channel_new();
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    CHECK(next_status(spawn(leave_an_orphan_and_a_zombie), 0) == 0);
    CHECK(channel_receive(from_orphan) == getpid());
    CHECK(wait_info(P_ALL, 0, WEXITED).si_status + wait_info(P_ALL, 0, WEXITED).si_status == 7);
}

TEST_IN_CHILD(orphans_do_not_go_to_an_ordinary_grandparent)
{
    from_orphan = channel_new();
    CHECK(next_status(spawn(leave_an_orphan_and_a_zombie), 0) == 0);
    CHECK(channel_receive(from_orphan) != getpid());
    CHECK_FAILS(wait(NULL), ECHILD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waiting_checks_its_arguments),
        cmocka_unit_test(wnohang_finds_nothing_in_a_live_child),
        cmocka_unit_test(wnowait_leaves_the_zombie),
        cmocka_unit_test(a_bad_status_pointer_still_reaps),
        cmocka_unit_test(waiting_by_group_sees_only_that_group),
        cmocka_unit_test(wait4_gives_the_usage_and_adds_it_to_the_childrens),
        cmocka_unit_test(a_parent_can_decline_zombies),
        cmocka_unit_test(threads_wait_for_each_others_children),
        cmocka_unit_test(a_subreaper_adopts_orphans_and_zombies),
        cmocka_unit_test(orphans_do_not_go_to_an_ordinary_grandparent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
