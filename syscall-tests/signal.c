/* Dispositions, masks, waits for signals, and the restart of interrupted calls. */
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

#include "children.h"

#define SET_BYTES 8

static volatile sig_atomic_t calls;
static volatile bool saw_own_blocked, saw_other_blocked;

HANDLER(count)
{
    calls++;
    saw_own_blocked = is_blocked(number);
    saw_other_blocked = is_blocked(SIGUSR2);
}

TEST(signal_calls_check_their_arguments)
{
    uint64_t action[4] = {0}, set = 0;
    assert_fails(syscall(SYS_rt_sigaction, 0, NULL, action, SET_BYTES), EINVAL);
    assert_fails(syscall(SYS_rt_sigaction, 65, NULL, action, SET_BYTES), EINVAL);
    assert_fails(syscall(SYS_rt_sigaction, SIGKILL, action, NULL, SET_BYTES), EINVAL);
    assert_fails(syscall(SYS_rt_sigaction, SIGSTOP, action, NULL, SET_BYTES), EINVAL);
    assert_ok(syscall(SYS_rt_sigaction, SIGKILL, NULL, action, SET_BYTES));
    assert_fails(syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, 4), EINVAL);
    assert_fails(syscall(SYS_rt_sigaction, SIGUSR1, BAD_POINTER, NULL, SET_BYTES), EFAULT);
    assert_fails(syscall(SYS_rt_sigaction, SIGUSR1, NULL, BAD_POINTER, SET_BYTES), EFAULT);

    assert_fails(syscall(SYS_rt_sigprocmask, 7, &set, NULL, SET_BYTES), EINVAL);
    assert_ok(syscall(SYS_rt_sigprocmask, 7, NULL, &set, SET_BYTES));
    assert_fails(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &set, NULL, 4), EINVAL);
    assert_fails(syscall(SYS_rt_sigprocmask, SIG_BLOCK, BAD_POINTER, NULL, SET_BYTES), EFAULT);
    assert_fails(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, BAD_POINTER, SET_BYTES), EFAULT);
    assert_fails(syscall(SYS_rt_sigpending, &set, 16), EINVAL);
    assert_fails(syscall(SYS_rt_sigpending, BAD_POINTER, SET_BYTES), EFAULT);
    assert_fails(syscall(SYS_rt_sigsuspend, NULL, SET_BYTES), EFAULT);
    assert_fails(syscall(SYS_rt_sigsuspend, &set, 4), EINVAL);

    struct timespec bad = {.tv_nsec = -1}, brief = {.tv_nsec = 1000};
    assert_fails(syscall(SYS_rt_sigtimedwait, &set, NULL, &bad, SET_BYTES), EINVAL);
    assert_fails(syscall(SYS_rt_sigtimedwait, BAD_POINTER, NULL, NULL, SET_BYTES), EFAULT);
    assert_fails(syscall(SYS_rt_sigtimedwait, &set, NULL, &brief, SET_BYTES), EAGAIN);
}

TEST_IN_CHILD(sigkill_and_sigstop_cannot_be_blocked)
{
    sigset_t all;
    sigfillset(&all);
    CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
    CHECK(is_blocked(SIGTERM) && !is_blocked(SIGKILL) && !is_blocked(SIGSTOP));
}

TEST_IN_CHILD(a_handler_runs_with_its_mask_and_flags)
{
    struct sigaction action = {.sa_sigaction = count, .sa_mask = set_of(SIGUSR2)};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    CHECK(calls == 1 && saw_own_blocked && saw_other_blocked);
    CHECK(!is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));

    catch_signal(SIGUSR1, count, SA_NODEFER | (int)SA_RESETHAND);
    CHECK(raise(SIGUSR1) == 0 && calls == 2 && !saw_own_blocked && !saw_other_blocked);
    CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
}

TEST_IN_CHILD(blocked_signals_merge_and_arrive_when_unblocked)
{
    catch_signal(SIGUSR1, count, 0);
    change_mask(SIG_BLOCK, SIGUSR1);
    CHECK(raise(SIGUSR1) == 0 && raise(SIGUSR1) == 0 && calls == 0 && is_pending(SIGUSR1));
    change_mask(SIG_UNBLOCK, SIGUSR1);
    CHECK(calls == 1 && !is_pending(SIGUSR1));
}

TEST_IN_CHILD(ignoring_a_signal_discards_it)
{
    change_mask(SIG_BLOCK, SIGUSR1);
    CHECK(raise(SIGUSR1) == 0 && signal(SIGUSR1, SIG_IGN) == SIG_DFL && !is_pending(SIGUSR1));
    CHECK(raise(SIGUSR1) == 0 && is_pending(SIGUSR1));
}

TEST(default_actions_kill_or_do_nothing)
{
    for (int number = 1; number <= SIGRTMAX; number++) {
        if (number >= SIGSTOP && number <= SIGTTOU)
            continue;
        if (number > SIGSYS && number < SIGRTMIN) /* the C library's own */
            continue;
        pid_t pid = fork_clean();
        if (pid == 0)
            _exit(prctl(PR_SET_DUMPABLE, 0) || kill(getpid(), number));
        bool harmless =
            number == SIGCHLD || number == SIGCONT || number == SIGURG || number == SIGWINCH;
        assert_int_equal(wait_status(pid), harmless ? 0 : number);
    }
}

TEST_IN_CHILD(sigsuspend_runs_the_handler_then_restores_the_mask)
{
    catch_signal(SIGUSR1, count, SA_RESTART);
    change_mask(SIG_BLOCK, SIGUSR1);
    CHECK(raise(SIGUSR1) == 0);
    sigset_t other = set_of(SIGUSR2);
    CHECK_FAILS(sigsuspend(&other), EINTR);
    CHECK(calls == 1 && saw_other_blocked && is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
}

TEST_IN_CHILD(a_temporary_mask_lets_nothing_in_if_the_call_succeeds)
{
    catch_signal(SIGUSR1, count, 0);
    change_mask(SIG_BLOCK, SIGUSR1);
    CHECK(raise(SIGUSR1) == 0);
    sigset_t other = set_of(SIGUSR2);
    struct pollfd ready = {.fd = channel_new().fds[1], .events = POLLOUT};
    CHECK(ppoll(&ready, 1, NULL, &other) == 1 && calls == 0 && is_pending(SIGUSR1));
    CHECK_FAILS(ppoll(NULL, 0, NULL, &other), EINTR);
    CHECK(calls == 1 && is_blocked(SIGUSR1));
}

static void signal_sleeping_parent(void)
{
    await_state(getppid(), 'S');
    CHECK(kill(getppid(), SIGUSR1) == 0);
}

static struct channel channel;

HANDLER(fill_channel)
{
    channel_send(channel, 1);
}

TEST_IN_CHILD(only_sa_restart_resumes_a_read)
{
    channel = channel_new();
    long value;
    catch_signal(SIGUSR1, count, 0);
    spawn(signal_sleeping_parent);
    CHECK_FAILS(read(channel.fds[0], &value, sizeof(value)), EINTR);
    catch_signal(SIGUSR1, fill_channel, SA_RESTART);
    spawn(signal_sleeping_parent);
    CHECK(read(channel.fds[0], &value, sizeof(value)) == sizeof(value));
}

TEST_IN_CHILD(sleeps_end_at_a_handler_even_with_sa_restart)
{
    catch_signal(SIGUSR1, count, SA_RESTART);
    spawn(signal_sleeping_parent);
    CHECK_FAILS(pause(), EINTR);
    spawn(signal_sleeping_parent);
    CHECK_FAILS(nanosleep(&(struct timespec){.tv_sec = 1000}, NULL), EINTR);
    spawn(signal_sleeping_parent);
    sigset_t other = set_of(SIGUSR2);
    CHECK_FAILS(sigwaitinfo(&other, NULL), EINTR);
    CHECK(calls == 3);
}

TEST_IN_CHILD(sigwaitinfo_wakes_for_a_blocked_signal)
{
    change_mask(SIG_BLOCK, SIGUSR1);
    pid_t pid = spawn(signal_sleeping_parent);
    siginfo_t info = take_signal(SIGUSR1);
    CHECK(info.si_pid == pid && info.si_code == SI_USER && is_blocked(SIGUSR1));
}

static void signal_parent(void)
{
    CHECK(kill(getppid(), SIGUSR1) == 0);
}

TEST_IN_CHILD(a_loop_without_calls_is_interrupted)
{
    catch_signal(SIGUSR1, count, 0);
    spawn(signal_parent);
    while (!calls) {
    }
    CHECK(calls == 1);
}

HANDLER(report_thread)
{
    channel_send(channel, gettid());
}

static void *unblock_and_idle(void *unused)
{
    change_mask(SIG_UNBLOCK, SIGUSR1);
    channel_send(channel, gettid());
    return idle_thread(unused);
}

TEST_IN_CHILD(a_process_signal_goes_to_the_leader_or_to_a_thread_that_takes_it)
{
    channel = channel_new();
    catch_signal(SIGUSR1, report_thread, 0);
    start_thread(unblock_and_idle, NULL);
    long other = channel_receive(channel);
    await_state((pid_t)other, 'S');
    CHECK(kill(getpid(), SIGUSR1) == 0 && channel_receive(channel) == getpid());
    change_mask(SIG_BLOCK, SIGUSR1);
    CHECK(kill(getpid(), SIGUSR1) == 0 && channel_receive(channel) == other);
}

static void block_all_signals(void)
{
    uint64_t all = UINT64_MAX;
    CHECK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof(all)) == 0);
}

static void set_handler(int number, void (*handler)(int))
{
    CHECK(sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL) == 0);
}

static bool has_handler(int number, void (*handler)(int))
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == handler;
}

TEST_IN_CHILD(actions_change_while_all_signals_are_blocked)
{
    block_all_signals();
    for (int round = 0; round < 6; round++) {
        void (*old)(int) = round % 2 ? SIG_IGN : SIG_DFL, (*new)(int) = old ? SIG_DFL : SIG_IGN;
        for (int number = SIGRTMIN; number <= SIGRTMAX; number++) {
            CHECK(has_handler(number, old));
            set_handler(number, new);
        }
        CHECK(has_handler(SIGRTMAX, new));
        CHECK_FAILS(sigaction(SIGKILL, &(struct sigaction){0}, NULL), EINVAL);
        CHECK_FAILS(syscall(SYS_rt_sigaction, SIGHUP, BAD_POINTER, NULL, 8), EFAULT);
        CHECK_FAILS(syscall(SYS_rt_sigaction, SIGHUP, NULL, BAD_POINTER, 8), EFAULT);
    }
}

/* The two take turns through memory, as a system call would settle what is tested. */
TEST(only_a_signal_that_came_before_it_was_ignored_is_discarded)
{
    _Atomic int *turn = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t pid = fork_clean();
    if (pid == 0) {
        block_all_signals();
        for (int i = 0; i < 100; i++)
            CHECK(has_handler(SIGUSR1, SIG_DFL));
        set_handler(SIGUSR1, SIG_IGN);
        for (*turn = 1; *turn != 2;)
            continue;
        set_handler(SIGUSR2, SIG_IGN);
        _exit(!is_pending(SIGUSR1) || is_pending(SIGUSR2));
    }
    while (*turn != 1)
        assert_int_equal(waitpid(pid, NULL, WNOHANG), 0);
    assert_ok(kill(pid, SIGUSR1));
    assert_ok(kill(pid, SIGUSR2));
    *turn = 2;
    assert_int_equal(wait_status(pid), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signal_calls_check_their_arguments),
        cmocka_unit_test(sigkill_and_sigstop_cannot_be_blocked),
        cmocka_unit_test(a_handler_runs_with_its_mask_and_flags),
        cmocka_unit_test(blocked_signals_merge_and_arrive_when_unblocked),
        cmocka_unit_test(ignoring_a_signal_discards_it),
        cmocka_unit_test(default_actions_kill_or_do_nothing),
        cmocka_unit_test(sigsuspend_runs_the_handler_then_restores_the_mask),
        cmocka_unit_test(a_temporary_mask_lets_nothing_in_if_the_call_succeeds),
        cmocka_unit_test(only_sa_restart_resumes_a_read),
        cmocka_unit_test(sleeps_end_at_a_handler_even_with_sa_restart),
        cmocka_unit_test(sigwaitinfo_wakes_for_a_blocked_signal),
        cmocka_unit_test(a_loop_without_calls_is_interrupted),
        cmocka_unit_test(a_process_signal_goes_to_the_leader_or_to_a_thread_that_takes_it),
        cmocka_unit_test(actions_change_while_all_signals_are_blocked),
        cmocka_unit_test(only_a_signal_that_came_before_it_was_ignored_is_discarded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
