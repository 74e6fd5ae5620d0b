/* Owners of files, and signal-driven I/O. */
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "channels.h"

TEST(owner_is_kept_with_its_type)
{
    int ends[2];
    struct f_owner_ex owner = {F_OWNER_TID, gettid()};
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_int_equal(fcntl(ends[0], F_GETOWN), 0);
    assert_ok(fcntl(ends[0], F_SETOWN_EX, &owner));
    assert_int_equal(ioctl_int(ends[0], FIOGETOWN), gettid());
    assert_ok(fcntl(ends[0], F_SETOWN, -getpgrp()));
    assert_ok(fcntl(ends[0], F_GETOWN_EX, &owner));
    assert_int_equal(owner.type, F_OWNER_PGRP);
    assert_int_equal(owner.pid, getpgrp());
    assert_fails(fcntl(ends[0], F_SETOWN, 0x7ffffff0), ESRCH);
    owner.type = 7;
    assert_fails(fcntl(ends[0], F_SETOWN_EX, &owner), EINVAL);
    assert_fails(fcntl(ends[0], F_SETSIG, 65), EINVAL);
    close_all(ends[0], ends[1]);
}

TEST(input_signals_the_owner_while_async_is_set)
{
    int ends[2];
    siginfo_t info;
    block_signal(SIGIO);
    block_signal(SIGRTMIN);
    assert_ok(pipe(ends));
    assert_ok(fcntl(ends[0], F_SETOWN, getpid()));
    assert_ok(fcntl(ends[0], F_SETFL, O_ASYNC));
    assert_writes(ends[1], "a");
    assert_int_equal(take_signal(SIGIO, NULL, 0), SIGIO);

    assert_ok(fcntl(ends[0], F_SETSIG, SIGRTMIN));
    assert_int_equal(fcntl(ends[0], F_GETSIG), SIGRTMIN);
    assert_writes(ends[1], "b");
    assert_int_equal(take_signal(SIGRTMIN, &info, 0), SIGRTMIN);
    assert_int_equal(info.si_code, POLL_IN);
    assert_int_equal(info.si_fd, ends[0]);
    assert_int_equal(info.si_band, POLLIN | POLLRDNORM);

    assert_ok(fcntl(ends[0], F_SETFL, 0));
    assert_writes(ends[1], "c");
    assert_fails(take_signal(SIGRTMIN, NULL, 0), EAGAIN);
    close_all(ends[0], ends[1]);
}

TEST(urgent_data_signals_the_owner)
{
    int ends[2];
    block_signal(SIGURG);
    tcp_pair("127.0.0.1", ends);
    assert_ok(ioctl(ends[1], SIOCSPGRP, &(int){getpid()}));
    assert_int_equal(send(ends[0], "!", 1, MSG_OOB), 1);
    assert_int_equal(take_signal(SIGURG, NULL, PATIENCE_MS), SIGURG);
    close_all(ends[0], ends[1]);
}

TEST_IN_CHILD(a_signal_that_wakes_an_async_file_raises_no_other)
{
    sigset_t set = block_signal(SIGRTMIN);
    int fds[] = {signalfd(-1, &set, 0), epoll_create1(0)};
    assert_ok(epoll_ctl(fds[1], EPOLL_CTL_ADD, fds[0], &(struct epoll_event){.events = EPOLLIN}));
    for (size_t i = 0; i < 2; i++) {
        assert_ok(fcntl(fds[i], F_SETOWN, getpid()));
        assert_ok(fcntl(fds[i], F_SETSIG, SIGRTMIN));
        assert_ok(fcntl(fds[i], F_SETFL, O_ASYNC));
    }
    assert_ok(kill(getpid(), SIGRTMIN));
    assert_int_equal(take_signal(SIGRTMIN, NULL, 0), SIGRTMIN);
    assert_fails(take_signal(SIGRTMIN, NULL, 0), EAGAIN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(owner_is_kept_with_its_type),
        cmocka_unit_test(input_signals_the_owner_while_async_is_set),
        cmocka_unit_test(urgent_data_signals_the_owner),
        cmocka_unit_test(a_signal_that_wakes_an_async_file_raises_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
