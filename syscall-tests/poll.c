/* poll, select and their kin that take a signal mask. */
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include "channels.h"

TEST(poll_reports_each_entry)
{
    int ends[2], file = open("/tmp", O_RDONLY);
    assert_ok(pipe(ends));
    struct pollfd fds[] = {{ends[0], POLLIN, -1},
                           {ends[1], POLLIN | POLLOUT, -1},
                           {-1, POLLIN, -1},
                           {999, POLLIN, -1},
                           {file, POLLIN, -1}};
    assert_int_equal(poll(fds, 5, -1), 3);
    assert_int_equal(fds[0].revents, 0);
    assert_int_equal(fds[1].revents, POLLOUT);
    assert_int_equal(fds[2].revents, 0);
    assert_int_equal(fds[3].revents, POLLNVAL);
    assert_int_equal(fds[4].revents, POLLIN);
    assert_int_equal(poll(fds, 1, 1), 0);
    assert_int_equal(poll(NULL, 0, 1), 0);
    assert_fails(poll(BAD_POINTER, 1, 0), EFAULT);
    assert_fails(syscall(SYS_poll, fds, 0x7fffffff, 0), EINVAL);
    close_all(ends[0], ends[1], file);
}

TEST(poll_of_many_wakes_for_a_hangup)
{
    int quiet[2], ends[2];
    struct pollfd fds[200];
    assert_ok(pipe(quiet));
    assert_ok(pipe(ends));
    for (size_t i = 0; i < 200; i++)
        fds[i] = (struct pollfd){.fd = quiet[0], .events = POLLIN};
    fds[150] = (struct pollfd){.fd = ends[0]};
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    close_all(ends[1]);
    assert_int_equal(poll(fds, 200, -1), 1);
    assert_int_equal(fds[150].revents, POLLHUP);
    assert_exits(child, 0);
    close_all(quiet[0], quiet[1], ends[0]);
}

TEST(select_counts_bits_and_clears_the_rest)
{
    int ends[2];
    fd_set in, out, urgent;
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_writes(ends[1], "x");
    FD_ZERO(&in);
    FD_SET(ends[0], &in);
    FD_SET(ends[1], &in);
    out = urgent = in;
    assert_int_equal(select(FD_SETSIZE, &in, &out, &urgent, NULL), 3);
    assert_true(FD_ISSET(ends[0], &in) && !FD_ISSET(ends[1], &in));
    assert_true(FD_ISSET(ends[0], &out) && FD_ISSET(ends[1], &out));
    assert_false(FD_ISSET(ends[0], &urgent));
    close_all(ends[0]);
    assert_fails(select(ends[1] + 1, &in, NULL, NULL, NULL), EBADF);
    assert_true(FD_ISSET(ends[0], &in));
    assert_fails(select(-1, NULL, NULL, NULL, NULL), EINVAL);
    assert_fails(select(1, BAD_POINTER, NULL, NULL, NULL), EFAULT);
    close_all(ends[1]);
}

TEST(timeouts_are_checked_and_counted_down)
{
    struct timeval time = {0, 1000};
    struct timespec precise = {0, 1000000};
    assert_int_equal(syscall(SYS_select, 0, NULL, NULL, NULL, &time), 0);
    assert_int_equal(time.tv_usec, 0);
    assert_int_equal(syscall(SYS_ppoll, NULL, 0, &precise, NULL, 0), 0);
    assert_int_equal(precise.tv_nsec, 0);
    time.tv_usec = -1;
    assert_fails(syscall(SYS_select, 0, NULL, NULL, NULL, &time), EINVAL);
    precise.tv_nsec = 1000000000;
    assert_fails(syscall(SYS_pselect6, 0, NULL, NULL, NULL, &precise, NULL), EINVAL);
    assert_fails(syscall(SYS_ppoll, NULL, 0, BAD_POINTER, NULL, 0), EFAULT);
    assert_fails(syscall(SYS_ppoll, NULL, 0, NULL, &precise, 4), EINVAL);
}

static volatile sig_atomic_t handled;

static void count_signal(__attribute__((unused)) int signal)
{
    handled++;
}

TEST(mask_lets_a_signal_in_only_while_waiting)
{
    sigset_t none;
    struct epoll_event event;
    int epoll = epoll_create1(0);
    sigemptyset(&none);
    assert_ok(sigaction(
        SIGUSR1, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART}, NULL));
    block_signal(SIGUSR1);
    assert_ok(raise(SIGUSR1));
    assert_fails(ppoll(NULL, 0, NULL, &none), EINTR);
    assert_ok(raise(SIGUSR1));
    assert_int_equal(handled, 1);
    assert_fails(pselect(0, NULL, NULL, NULL, NULL, &none), EINTR);
    assert_ok(raise(SIGUSR1));
    assert_int_equal(handled, 2);
    assert_fails(epoll_pwait(epoll, &event, 1, -1, &none), EINTR);
    assert_ok(raise(SIGUSR1));
    assert_int_equal(handled, 3);
    assert_fails(syscall(SYS_epoll_pwait2, epoll, &event, 1, NULL, &none, 8L), EINTR);
    assert_int_equal(handled, 4);
    close_all(epoll);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(poll_reports_each_entry),
        cmocka_unit_test(poll_of_many_wakes_for_a_hangup),
        cmocka_unit_test(select_counts_bits_and_clears_the_rest),
        cmocka_unit_test(timeouts_are_checked_and_counted_down),
        cmocka_unit_test(mask_lets_a_signal_in_only_while_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
