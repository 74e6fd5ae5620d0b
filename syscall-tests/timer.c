/* alarm, interval timers, POSIX timers and timerfd. */
#include <poll.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <time.h>

#include "forking.h"

static const struct itimerspec soon = {.it_value = {0, 1000000}};
static const struct itimerspec far = {.it_interval = {7, 0}, .it_value = {1000, 0}};

static int create_timer(clockid_t clock, struct sigevent *event)
{
    int id = -1;
    assert_ok(syscall(SYS_timer_create, clock, event, &id));
    return id;
}

/* Keeps the CPU busy until a signal of `set` comes. */
static siginfo_t spin_for(const sigset_t *set)
{
    siginfo_t info;
    while (sigtimedwait(set, &info, &(struct timespec){0}) < 0) {
        for (volatile int i = 0; i < 100000; i++)
            continue;
    }
    return info;
}

static void has_no_alarm(void)
{
    assert_int_equal(alarm(0), 0);
}

TEST_IN_CHILD(alarm_returns_what_was_left_and_is_not_inherited)
{
    assert_int_equal(alarm(1000), 0);
    assert_exits(start_child(has_no_alarm), 0);
    struct itimerval left;
    assert_ok(getitimer(ITIMER_REAL, &left));
    assert_in_range(left.it_value.tv_sec, 900, 1000);
    assert_in_range(alarm(0), 900, 1000);
    has_no_alarm();
}

TEST_IN_CHILD(each_interval_timer_repeats_its_signal)
{
    static const int signals[] = {SIGALRM, SIGVTALRM, SIGPROF};
    for (int which = ITIMER_REAL; which <= ITIMER_PROF; which++) {
        sigset_t set = block_signal(signals[which]);
        assert_ok(setitimer(which, &(struct itimerval){{0, 10000}, {0, 1000}}, NULL));
        assert_int_equal(spin_for(&set).si_code, SI_KERNEL);
        assert_int_equal(spin_for(&set).si_signo, signals[which]);
        struct itimerval old;
        assert_ok(setitimer(which, &(struct itimerval){0}, &old));
        assert_int_equal(old.it_interval.tv_usec, 10000);
        assert_ok(getitimer(which, &old));
        assert_false(timerisset(&old.it_value));
    }
}

TEST_IN_CHILD(a_cpu_timer_goes_on_after_its_process_has_slept)
{
    sigset_t set = block_signal(SIGPROF);
    assert_ok(setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 10000}}, NULL));
    assert_ok(usleep(30000));
    assert_int_equal(spin_for(&set).si_signo, SIGPROF);
}

TEST(bad_interval_timers_are_refused)
{
    struct itimerval value = {0};
    assert_fails(syscall(SYS_setitimer, 3, &value, NULL), EINVAL);
    assert_fails(syscall(SYS_getitimer, -1, &value), EINVAL);
    assert_fails(getitimer(ITIMER_REAL, BAD_POINTER), EFAULT);
    assert_fails(setitimer(ITIMER_REAL, BAD_POINTER, NULL), EFAULT);
    value.it_value.tv_usec = 1000000;
    assert_fails(setitimer(ITIMER_REAL, &value, NULL), EINVAL);
}

TEST_IN_CHILD(a_posix_timer_sends_sigalrm_with_its_id_by_default)
{
    sigset_t set = block_signal(SIGALRM);
    create_timer(CLOCK_MONOTONIC, NULL);
    int id = create_timer(CLOCK_REALTIME, NULL);
    assert_ok(syscall(SYS_timer_settime, id, 0, &soon, NULL));
    siginfo_t info;
    assert_int_equal(sigwaitinfo(&set, &info), SIGALRM);
    assert_int_equal(info.si_code, SI_TIMER);
    assert_int_equal(info.si_timerid, id);
    assert_int_equal(info.si_int, id);
    struct itimerspec left;
    assert_ok(syscall(SYS_timer_gettime, id, &left));
    assert_int_equal(left.it_value.tv_sec + left.it_value.tv_nsec, 0);
}

TEST_IN_CHILD(missed_expirations_become_overruns)
{
    sigset_t set = block_signal(SIGRTMIN);
    struct sigevent event = {.sigev_value.sival_int = 42, .sigev_signo = SIGRTMIN};
    int id = create_timer(CLOCK_REALTIME, &event);
    struct itimerspec past = {.it_interval = {1000, 0}, .it_value = {time(NULL) - 5500, 0}};
    assert_ok(syscall(SYS_timer_settime, id, TIMER_ABSTIME, &past, NULL));
    siginfo_t info;
    assert_int_equal(sigwaitinfo(&set, &info), SIGRTMIN);
    assert_int_equal(info.si_int, 42);
    assert_int_equal(info.si_overrun, 5);
    assert_int_equal(syscall(SYS_timer_getoverrun, id), 5);

    past = (struct itimerspec){.it_interval = {0, 1}, .it_value = {1, 0}};
    assert_ok(syscall(SYS_timer_settime, id, TIMER_ABSTIME, &past, NULL));
    assert_int_equal(sigwaitinfo(&set, &info), SIGRTMIN);
    assert_int_equal(info.si_overrun, INT32_MAX);
}

TEST_IN_CHILD(a_cpu_timer_can_signal_one_thread)
{
    sigset_t set = block_signal(SIGUSR1);
    struct sigevent event = {.sigev_signo = SIGUSR1, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = gettid();
    assert_ok(
        syscall(SYS_timer_settime, create_timer(CLOCK_THREAD_CPUTIME_ID, &event), 0, &soon, 0));
    assert_int_equal(spin_for(&set).si_code, SI_TIMER);
    event._sigev_un._tid = getppid();
    assert_fails(syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &(int){0}), EINVAL);
}

TEST_IN_CHILD(a_periodic_timer_outlasts_its_signal_being_ignored)
{
    sigset_t set = block_signal(SIGALRM);
    struct itimerspec often = {soon.it_value, soon.it_value};
    assert_ok(syscall(SYS_timer_settime, create_timer(CLOCK_MONOTONIC, NULL), 0, &often, NULL));
    signal(SIGALRM, SIG_IGN);
    assert_ok(sigprocmask(SIG_UNBLOCK, &set, NULL));
    assert_ok(usleep(5000));
    block_signal(SIGALRM);
    signal(SIGALRM, SIG_DFL);
    assert_int_equal(sigwaitinfo(&set, NULL), SIGALRM);
}

TEST(a_posix_timer_is_gone_after_delete_and_fork)
{
    int id = create_timer(CLOCK_BOOTTIME, &(struct sigevent){.sigev_notify = SIGEV_NONE});
    struct itimerspec old;
    assert_ok(syscall(SYS_timer_settime, id, 0, &far, NULL));
    assert_ok(syscall(SYS_timer_settime, id, 0, &far, &old));
    assert_in_range(old.it_value.tv_sec, 900, 1000);
    assert_int_equal(old.it_interval.tv_sec, 7);
    pid_t pid = fork();
    if (pid == 0)
        _exit(syscall(SYS_timer_delete, id) < 0 ? errno : 0);
    assert_exits(pid, EINVAL);

    assert_fails(syscall(SYS_timer_settime, id, 0, NULL, NULL), EINVAL);
    assert_fails(syscall(SYS_timer_settime, id, 0, BAD_POINTER, NULL), EFAULT);
    assert_fails(syscall(SYS_timer_gettime, id, BAD_POINTER), EFAULT);
    assert_ok(syscall(SYS_timer_delete, id));
    assert_fails(syscall(SYS_timer_delete, id), EINVAL);
    assert_fails(syscall(SYS_timer_gettime, id, &old), EINVAL);
    assert_fails(syscall(SYS_timer_getoverrun, id), EINVAL);
}

TEST(bad_posix_timers_are_refused)
{
    int id = 0;
    assert_fails(syscall(SYS_timer_create, 99, NULL, &id), EINVAL);
    assert_fails(syscall(SYS_timer_create, CLOCK_MONOTONIC_RAW, NULL, &id), EOPNOTSUPP);
    assert_fails(syscall(SYS_timer_create, CLOCK_MONOTONIC, BAD_POINTER, &id), EFAULT);
    assert_fails(syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, BAD_POINTER), EFAULT);
    assert_fails(syscall(SYS_timer_create, 0, &(struct sigevent){.sigev_signo = 65}, &id), EINVAL);
}

TEST(a_timerfd_counts_expirations)
{
    int fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);
    uint64_t count = 0;
    assert_fails(read(fd, &count, sizeof(count)), EAGAIN);
    struct itimerspec past = {.it_interval = {1000, 0}, .it_value = {time(NULL) - 2500, 0}};
    assert_ok(timerfd_settime(fd, TFD_TIMER_ABSTIME, &past, NULL));
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1), 1);
    assert_fails(read(fd, &count, sizeof(count) - 1), EINVAL);
    assert_int_equal(read(fd, &count, sizeof(count)), sizeof(count));
    assert_int_equal(count, 3);
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0), 0);
    assert_ok(timerfd_gettime(fd, &past));
    assert_in_range(past.it_value.tv_sec, 400, 500);
    assert_ok(close(fd));
}

TEST(a_timerfd_read_waits_and_setting_it_clears_the_count)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    uint64_t count = 0;
    assert_ok(timerfd_settime(fd, 0, &soon, NULL));
    assert_int_equal(read(fd, &count, sizeof(count)), sizeof(count));
    assert_int_equal(count, 1);
    assert_ok(timerfd_settime(fd, 0, &soon, NULL));
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1), 1);
    assert_ok(timerfd_settime(fd, 0, &far, NULL));
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0), 0);

    assert_fails(write(fd, &count, sizeof(count)), EINVAL);
    assert_fails(timerfd_settime(fd, 4, &far, NULL), EINVAL);
    assert_fails(timerfd_settime(fd, 0, BAD_POINTER, NULL), EFAULT);
    assert_fails(timerfd_settime(STDERR_FILENO, 0, &far, NULL), EINVAL);
    assert_fails(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0), EINVAL);
    assert_fails(timerfd_create(CLOCK_MONOTONIC, 1), EINVAL);
    assert_ok(close(fd));
    assert_fails(timerfd_gettime(fd, &(struct itimerspec){0}), EBADF);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(alarm_returns_what_was_left_and_is_not_inherited),
        cmocka_unit_test(each_interval_timer_repeats_its_signal),
        cmocka_unit_test(a_cpu_timer_goes_on_after_its_process_has_slept),
        cmocka_unit_test(bad_interval_timers_are_refused),
        cmocka_unit_test(a_posix_timer_sends_sigalrm_with_its_id_by_default),
        cmocka_unit_test(missed_expirations_become_overruns),
        cmocka_unit_test(a_cpu_timer_can_signal_one_thread),
        cmocka_unit_test(a_periodic_timer_outlasts_its_signal_being_ignored),
        cmocka_unit_test(a_posix_timer_is_gone_after_delete_and_fork),
        cmocka_unit_test(bad_posix_timers_are_refused),
        cmocka_unit_test(a_timerfd_counts_expirations),
        cmocka_unit_test(a_timerfd_read_waits_and_setting_it_clears_the_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
