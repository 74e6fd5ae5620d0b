/* Clocks, sleeps and CPU time. */
#include <pthread.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <time.h>

#include "forking.h"

#define MS 1000000L

static int64_t ns_of(struct timespec time)
{
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

/* By the system call, not the vDSO. */
static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    assert_ok(syscall(SYS_clock_gettime, clock, &now));
    return ns_of(now);
}

static void burn_cpu(int64_t ns)
{
    int64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + ns;
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end) {
        for (volatile int i = 0; i < 100000; i++)
            continue;
    }
}

static void do_nothing(int signal)
{
    (void)signal;
}

static void interrupt_often(void)
{
    struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    assert_ok(sigaction(SIGALRM, &action, NULL));
    assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL));
}

TEST(every_clock_agrees_with_libc)
{
    static const clockid_t clocks[] = {
        CLOCK_REALTIME,          CLOCK_MONOTONIC,        CLOCK_PROCESS_CPUTIME_ID,
        CLOCK_THREAD_CPUTIME_ID, CLOCK_MONOTONIC_RAW,    CLOCK_REALTIME_COARSE,
        CLOCK_BOOTTIME,          CLOCK_MONOTONIC_COARSE, CLOCK_TAI};
    for (size_t i = 0; i < sizeof(clocks) / sizeof(clocks[0]); i++) {
        struct timespec time;
        int64_t before = read_clock(clocks[i]);
        assert_ok(clock_gettime(clocks[i], &time));
        assert_in_range(ns_of(time), before, read_clock(clocks[i]));
        assert_ok(syscall(SYS_clock_getres, clocks[i], &time));
        assert_in_range(ns_of(time), 1, 10 * MS);
        assert_ok(syscall(SYS_clock_getres, clocks[i], NULL));
    }
}

TEST(bad_clocks_and_addresses_are_refused)
{
    struct timespec time;
    assert_fails(syscall(SYS_clock_gettime, 10, &time), EINVAL);
    assert_fails(syscall(SYS_clock_getres, 99, &time), EINVAL);
    assert_fails(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, BAD_POINTER), EFAULT);
    assert_fails(syscall(SYS_gettimeofday, BAD_POINTER, NULL), EFAULT);
    assert_fails(syscall(SYS_time, BAD_POINTER), EFAULT);
    assert_fails(syscall(SYS_times, BAD_POINTER), EFAULT);
    assert_fails(getrusage(RUSAGE_SELF, BAD_POINTER), EFAULT);
    assert_fails(getrusage((__rusage_who_t)-2, &(struct rusage){0}), EINVAL);
}

TEST(older_calls_read_the_wall_clock)
{
    int64_t before = read_clock(CLOCK_REALTIME_COARSE) / (1000 * MS);
    struct timeval now;
    time_t stored = 0;
    assert_ok(syscall(SYS_gettimeofday, &now, NULL));
    time_t seconds = syscall(SYS_time, &stored);
    int64_t after = read_clock(CLOCK_REALTIME) / (1000 * MS);
    assert_in_range(now.tv_sec, before, after);
    assert_in_range(seconds, before, after);
    assert_int_equal(stored, seconds);
}

TEST_IN_CHILD(a_user_may_read_but_not_set_the_clock)
{
    drop_root();
    struct timespec now;
    assert_ok(clock_gettime(CLOCK_REALTIME, &now));
    assert_fails(clock_settime(CLOCK_REALTIME, &now), EPERM);
    assert_fails(clock_settime(CLOCK_MONOTONIC, &now), EINVAL);
    assert_fails(syscall(SYS_settimeofday, &(struct timeval){now.tv_sec, 0}, NULL), EPERM);
    assert_fails(syscall(SYS_settimeofday, BAD_POINTER, NULL), EFAULT);

    struct timex timex = {0};
    assert_ok(syscall(SYS_adjtimex, &timex));
    assert_true(timex.time.tv_sec >= now.tv_sec);
    assert_ok(clock_adjtime(CLOCK_REALTIME, &timex));
    assert_fails(clock_adjtime(CLOCK_MONOTONIC, &timex), EOPNOTSUPP);
    timex.modes = ADJ_TICK;
    assert_fails(syscall(SYS_adjtimex, &timex), EPERM);
}

TEST(a_sleep_ends_no_sooner_than_asked)
{
    int64_t start = read_clock(CLOCK_MONOTONIC);
    assert_ok(syscall(SYS_nanosleep, &(struct timespec){0, 2 * MS}, NULL));
    assert_true(read_clock(CLOCK_MONOTONIC) >= start + 2 * MS);

    static const clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME};
    for (size_t i = 0; i < 3; i++) {
        int64_t end = read_clock(clocks[i]) + 2 * MS;
        struct timespec until = {end / (1000 * MS), end % (1000 * MS)};
        assert_int_equal(clock_nanosleep(clocks[i], TIMER_ABSTIME, &until, NULL), 0);
        assert_true(read_clock(clocks[i]) >= end);
        assert_int_equal(clock_nanosleep(clocks[i], TIMER_ABSTIME, &(struct timespec){0}, NULL), 0);
    }
}

TEST(bad_sleeps_are_refused)
{
    struct timespec tiny = {0, 1};
    assert_fails(nanosleep(&(struct timespec){0, 1000 * MS}, NULL), EINVAL);
    assert_fails(nanosleep(&(struct timespec){-1, 0}, NULL), EINVAL);
    assert_fails(syscall(SYS_nanosleep, BAD_POINTER, NULL), EFAULT);
    assert_fails(syscall(SYS_clock_nanosleep, 99, 0, &tiny, NULL), EINVAL);
    assert_fails(syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC_RAW, 0, &tiny, NULL), EOPNOTSUPP);
    assert_fails(syscall(SYS_clock_nanosleep, CLOCK_THREAD_CPUTIME_ID, 0, &tiny, NULL), EOPNOTSUPP);
}

TEST_IN_CHILD(a_handler_ends_a_sleep_and_tells_what_is_left)
{
    interrupt_often();
    struct timespec left = {0};
    assert_fails(nanosleep(&(struct timespec){1000, 0}, &left), EINTR);
    assert_in_range(left.tv_sec, 1, 1000);
    assert_fails(nanosleep(&(struct timespec){INT64_MAX, 0}, BAD_POINTER), EFAULT);
    left.tv_sec = -7;
    assert_int_equal(
        clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){INT64_MAX, 0}, &left),
        EINTR);
    assert_int_equal(left.tv_sec, -7);
}

static void sleep_briefly(void)
{
    assert_ok(nanosleep(&(struct timespec){0, 50 * MS}, NULL));
}

TEST(a_sleep_goes_on_after_a_stop)
{
    pid_t pid = start_child(sleep_briefly);
    int status = 0;
    do {
        assert_ok(kill(pid, SIGSTOP));
        assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
    } while (WIFSTOPPED(status) && kill(pid, SIGCONT) == 0 && usleep(1000) == 0);
    assert_int_equal(status, 0);
}

static void *burn_forever(void *unused)
{
    for (volatile int spin = 1; spin;)
        continue;
    return unused;
}

TEST_IN_CHILD(the_process_clock_counts_other_threads)
{
    pthread_t thread;
    clockid_t theirs = 0;
    assert_int_equal(pthread_create(&thread, NULL, burn_forever, NULL), 0);
    assert_int_equal(pthread_getcpuclockid(thread, &theirs), 0);
    struct timespec span = {0, 20 * MS};
    assert_int_equal(clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &span, NULL), 0);
    int64_t their_time = read_clock(theirs);
    assert_true(their_time > 0);
    assert_true(read_clock(CLOCK_PROCESS_CPUTIME_ID) >= 20 * MS);
}

static void burn_30_ms(void)
{
    burn_cpu(30 * MS);
}

static int64_t cpu_us(int who)
{
    struct rusage usage;
    assert_ok(getrusage(who, &usage));
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
           usage.ru_stime.tv_usec;
}

TEST_IN_CHILD(a_childs_time_counts_once_it_is_reaped)
{
    pid_t pid = start_child(burn_30_ms);
    clockid_t clock = 0;
    assert_int_equal(clock_getcpuclockid(pid, &clock), 0);
    assert_ok(waitid(P_PID, pid, &(siginfo_t){0}, WEXITED | WNOWAIT));
    assert_true(read_clock(clock) >= 30 * MS);
    assert_int_equal(cpu_us(RUSAGE_CHILDREN), 0);
    assert_exits(pid, 0);
    assert_fails(clock_gettime(clock, &(struct timespec){0}), EINVAL);
    assert_true(cpu_us(RUSAGE_CHILDREN) >= 29000);

    burn_30_ms();
    assert_true(cpu_us(RUSAGE_THREAD) >= 29000);
    assert_true(cpu_us(RUSAGE_SELF) >= 29000);
    struct tms ticks;
    assert_int_not_equal(times(&ticks), -1);
    assert_true(ticks.tms_utime + ticks.tms_stime >= 1);
    assert_true(ticks.tms_cutime + ticks.tms_cstime >= 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_clock_agrees_with_libc),
        cmocka_unit_test(bad_clocks_and_addresses_are_refused),
        cmocka_unit_test(older_calls_read_the_wall_clock),
        cmocka_unit_test(a_user_may_read_but_not_set_the_clock),
        cmocka_unit_test(a_sleep_ends_no_sooner_than_asked),
        cmocka_unit_test(bad_sleeps_are_refused),
        cmocka_unit_test(a_handler_ends_a_sleep_and_tells_what_is_left),
        cmocka_unit_test(a_sleep_goes_on_after_a_stop),
        cmocka_unit_test(the_process_clock_counts_other_threads),
        cmocka_unit_test(a_childs_time_counts_once_it_is_reaped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
