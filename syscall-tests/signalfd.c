/* signalfd and signalfd4. */
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "children.h"

static int fd;

static int open_for(int number, int flags)
{
    change_mask(SIG_BLOCK, number);
    sigset_t set = set_of(number);
    return signalfd(-1, &set, flags);
}

static struct signalfd_siginfo read_one(void)
{
    struct signalfd_siginfo info;
    CHECK(read(fd, &info, sizeof(info)) == sizeof(info));
    return info;
}

TEST_IN_CHILD(signalfd_checks_its_arguments)
{
    sigset_t set = set_of(SIGUSR1);
    CHECK_FAILS(signalfd(-1, &set, 1), EINVAL);
    CHECK_FAILS(signalfd(-2, &set, 0), EBADF);
    CHECK_FAILS(signalfd(channel_new().fds[0], &set, 0), EINVAL);
    CHECK_FAILS(syscall(SYS_signalfd, -1, &set, 4), EINVAL);
    CHECK(fcntl((int)syscall(SYS_signalfd, -1, &set, 8), F_GETFD) == 0);
    fd = open_for(SIGUSR1, SFD_NONBLOCK | SFD_CLOEXEC);
    CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC);
    struct signalfd_siginfo info;
    CHECK_FAILS(read(fd, &info, sizeof(info) - 1), EINVAL);
    CHECK_FAILS(read(fd, &info, sizeof(info)), EAGAIN);
    CHECK_FAILS(write(fd, &info, sizeof(info)), EINVAL);
}

TEST_IN_CHILD(one_read_takes_all_the_signals_that_fit)
{
    fd = open_for(SIGRTMIN, 0);
    for (int i = 0; i < 3; i++)
        CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}) == 0);
    struct signalfd_siginfo infos[2];
    CHECK(read(fd, infos, sizeof(infos)) == sizeof(infos));
    CHECK((int)infos[1].ssi_signo == SIGRTMIN && infos[1].ssi_code == SI_QUEUE);
    CHECK(infos[1].ssi_int == 1 && (pid_t)infos[1].ssi_pid == getpid());
    CHECK(read(fd, infos, sizeof(infos)) == sizeof(*infos) && !is_pending(SIGRTMIN));
}

static void exit_once_parent_sleeps(void)
{
    await_state(getppid(), 'S');
    _exit(3);
}

TEST_IN_CHILD(reads_and_epoll_wake_for_a_signal)
{
    fd = open_for(SIGCHLD, 0);
    pid_t pid = spawn(exit_once_parent_sleeps);
    struct signalfd_siginfo info = read_one();
    CHECK((pid_t)info.ssi_pid == pid && info.ssi_code == CLD_EXITED && info.ssi_status == 3);

    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0 && epoll_wait(epoll, &event, 1, 0) == 0);
    spawn(exit_once_parent_sleeps);
    CHECK(epoll_wait(epoll, &event, 1, -1) == 1);
}

TEST_IN_CHILD(the_set_can_be_replaced)
{
    fd = open_for(SIGUSR1, 0);
    change_mask(SIG_BLOCK, SIGUSR2);
    struct pollfd entry = {.fd = fd, .events = POLLIN};
    CHECK(raise(SIGUSR2) == 0 && poll(&entry, 1, 0) == 0);
    sigset_t set = set_of(SIGUSR2);
    CHECK(signalfd(fd, &set, 0) == fd && poll(&entry, 1, 0) == 1);
    CHECK(read_one().ssi_signo == SIGUSR2);
}

TEST_IN_CHILD(a_child_gets_its_own_signals_through_the_inherited_descriptor)
{
    fd = open_for(SIGUSR1, 0);
    struct pollfd entry = {.fd = fd, .events = POLLIN};
    CHECK(raise(SIGUSR1) == 0 && poll(&entry, 1, 0) == 1);
    pid_t pid = fork();
    if (pid == 0)
        _exit(poll(&entry, 1, -1) != 1 || read_one().ssi_code != SI_USER);
    await_state(pid, 'S');
    CHECK(kill(pid, SIGUSR1) == 0 && next_status(pid, 0) == 0 && is_pending(SIGUSR1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signalfd_checks_its_arguments),
        cmocka_unit_test(one_read_takes_all_the_signals_that_fit),
        cmocka_unit_test(reads_and_epoll_wake_for_a_signal),
        cmocka_unit_test(the_set_can_be_replaced),
        cmocka_unit_test(a_child_gets_its_own_signals_through_the_inherited_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
