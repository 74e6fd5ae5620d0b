/* Process groups, sessions, and job-control stops. */
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

#include "children.h"

static struct channel channel;

TEST(ids_of_no_process_give_esrch)
{
    assert_int_equal(getpgid(0), getpgrp());
    assert_int_equal(getpgid(getpid()), getpgrp());
    assert_int_equal(getsid(getpid()), getsid(0));
    assert_fails(getpgid(UNUSED_PID), ESRCH);
    assert_fails(getsid(UNUSED_PID), ESRCH);
    assert_fails(setpgid(UNUSED_PID, 0), ESRCH);
    assert_fails(setpgid(0, -1), EINVAL);
}

TEST_IN_CHILD(only_a_process_that_leads_no_group_starts_a_session)
{
    pid_t old_group = getpgrp();
    CHECK(setpgid(0, 0) == 0 && getpgrp() == getpid());
    CHECK_FAILS(setsid(), EPERM);
    CHECK(setpgid(0, old_group) == 0);
    CHECK(setsid() == getpid() && getsid(0) == getpid() && getpgrp() == getpid());
    CHECK_FAILS(setsid(), EPERM);
    CHECK_FAILS(setpgid(0, 0), EPERM);
    CHECK_FAILS(setpgid(spawn(wait_forever), old_group), EPERM);
    CHECK(signal(SIGTERM, SIG_IGN) != SIG_ERR && kill(0, SIGTERM) == 0);
}

static void start_session(void)
{
    channel_send(channel, setsid());
    wait_forever();
}

TEST_IN_CHILD(setpgid_reaches_only_children_in_the_session_before_exec)
{
    channel = channel_new();
    CHECK_FAILS(setpgid(getppid(), 0), ESRCH);
    CHECK_FAILS(setpgid(0, UNUSED_PID), EPERM);
    pid_t pid = spawn(start_session);
    CHECK(channel_receive(channel) == pid);
    CHECK_FAILS(setpgid(pid, 0), EPERM);
    kill_and_reap(pid);

    pid = fork_clean();
    if (pid == 0)
        execl("/bin/sh", "sh", "-c", "kill -STOP $$", NULL);
    CHECK(next_status(pid, WUNTRACED) == W_STOPCODE(SIGSTOP));
    CHECK_FAILS(setpgid(pid, 0), EACCES);
    kill_and_reap(pid);
}

static void *spin(void *forever)
{
    channel_send(channel, gettid());
    while (*(volatile bool *)forever) {
    }
    return NULL;
}

static void run_threads(void)
{
    bool forever = true;
    start_thread(spin, &forever);
    start_thread(idle_thread, NULL);
    wait_forever();
}

TEST_IN_CHILD(a_stop_holds_every_thread_and_is_reported_once)
{
    channel = channel_new();
    change_mask(SIG_BLOCK, SIGCHLD);
    pid_t pid = spawn(run_threads), spinner = (pid_t)channel_receive(channel);
    for (int round = 0; round < 2; round++) {
        CHECK(kill(pid, SIGSTOP) == 0 && next_status(pid, WUNTRACED) == W_STOPCODE(SIGSTOP));
        siginfo_t info = take_signal(SIGCHLD);
        CHECK(info.si_code == CLD_STOPPED && info.si_status == SIGSTOP && info.si_pid == pid);
        await_state(spinner, 'T');
        CHECK(waitpid(pid, NULL, WUNTRACED | WCONTINUED | WNOHANG) == 0);
        CHECK(kill(pid, SIGCONT) == 0 && WIFCONTINUED(next_status(pid, WCONTINUED)));
        CHECK(take_signal(SIGCHLD).si_code == CLD_CONTINUED);
        await_state(spinner, 'R');
    }
    kill_and_reap(pid);
}

TEST_IN_CHILD(a_stopped_process_dies_only_of_sigkill)
{
    pid_t pid = spawn(wait_forever);
    CHECK(kill(pid, SIGSTOP) == 0 && WIFSTOPPED(next_status(pid, WUNTRACED)));
    CHECK(kill(pid, SIGTERM) == 0 && waitpid(pid, NULL, WNOHANG) == 0);
    CHECK(kill(pid, SIGCONT) == 0 && next_status(pid, 0) == SIGTERM);
    pid = spawn(wait_forever);
    CHECK(kill(pid, SIGSTOP) == 0 && WIFSTOPPED(next_status(pid, WUNTRACED)));
    kill_and_reap(pid);
}

TEST_IN_CHILD(sigcont_and_stop_signals_cancel_each_other)
{
    change_mask(SIG_BLOCK, SIGTSTP);
    change_mask(SIG_BLOCK, SIGCONT);
    CHECK(raise(SIGTSTP) == 0 && kill(getpid(), SIGCONT) == 0);
    CHECK(!is_pending(SIGTSTP) && is_pending(SIGCONT));
    CHECK(raise(SIGTSTP) == 0 && !is_pending(SIGCONT));
}

static void poll_then_read(void)
{
    struct pollfd entry = {.fd = channel.fds[0], .events = POLLIN};
    CHECK(poll(&entry, 1, 100000) == 1);
}

TEST_IN_CHILD(a_timed_wait_goes_on_after_a_stop)
{
    channel = channel_new();
    pid_t pid = spawn(poll_then_read);
    await_state(pid, 'S');
    CHECK(kill(pid, SIGSTOP) == 0 && WIFSTOPPED(next_status(pid, WUNTRACED)));
    CHECK(kill(pid, SIGCONT) == 0);
    channel_send(channel, 1);
    CHECK(next_status(pid, 0) == 0);
    CHECK_FAILS(syscall(SYS_restart_syscall), EINTR);
}

static void lead_a_job_and_suspend(void)
{
    CHECK(setpgid(0, 0) == 0 && raise(SIGTSTP) == 0);
    wait_forever();
}

static void leave_a_stopped_job(void)
{
    pid_t job = spawn(lead_a_job_and_suspend);
    CHECK(next_status(job, WUNTRACED) == W_STOPCODE(SIGTSTP));
    channel_send(channel, job);
}

static void be_a_shell_that_exits(void)
{
    CHECK(setsid() > 0);
    leave_a_stopped_job();
}

TEST_IN_CHILD(a_stopped_job_that_is_orphaned_is_hung_up)
{
    channel = channel_new();
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    CHECK(next_status(spawn(be_a_shell_that_exits), 0) == 0);
    CHECK(next_status((pid_t)channel_receive(channel), 0) == SIGHUP);
}

TEST_IN_CHILD(an_orphaned_group_ignores_terminal_stops)
{
    CHECK(setsid() > 0 && raise(SIGTSTP) == 0 && raise(SIGTTIN) == 0 && raise(SIGTTOU) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_of_no_process_give_esrch),
        cmocka_unit_test(only_a_process_that_leads_no_group_starts_a_session),
        cmocka_unit_test(setpgid_reaches_only_children_in_the_session_before_exec),
        cmocka_unit_test(a_stop_holds_every_thread_and_is_reported_once),
        cmocka_unit_test(a_stopped_process_dies_only_of_sigkill),
        cmocka_unit_test(sigcont_and_stop_signals_cancel_each_other),
        cmocka_unit_test(a_timed_wait_goes_on_after_a_stop),
        cmocka_unit_test(a_stopped_job_that_is_orphaned_is_hung_up),
        cmocka_unit_test(an_orphaned_group_ignores_terminal_stops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
