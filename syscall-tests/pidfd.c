/* Process descriptors. */
#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>

#include "children.h"

#define BY_PIDFD ((idtype_t)3)

static int open_pidfd(pid_t pid, int flags)
{
    return (int)syscall(SYS_pidfd_open, pid, flags);
}

static long send_signal(int fd, int number, siginfo_t *info)
{
    return syscall(SYS_pidfd_send_signal, fd, number, info, 0);
}

TEST_IN_CHILD(pidfd_calls_check_their_arguments)
{
    CHECK_FAILS(open_pidfd(0, 0), EINVAL);
    CHECK_FAILS(open_pidfd(getpid(), 1), EINVAL);
    CHECK_FAILS(open_pidfd(UNUSED_PID, 0), ESRCH);
    int fd = open_pidfd(getpid(), 0), other = channel_new().fds[0];
    CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC);
    siginfo_t info = {.si_signo = SIGUSR2, .si_code = SI_QUEUE};
    CHECK_FAILS(send_signal(other, 0, NULL), EBADF);
    CHECK_FAILS(send_signal(fd, SIGUSR1, &info), EINVAL);
    CHECK_FAILS(send_signal(fd, SIGUSR1, BAD_POINTER), EFAULT);
    CHECK_FAILS(syscall(SYS_pidfd_send_signal, fd, 0, NULL, 0x100), EINVAL);
    CHECK_FAILS(syscall(SYS_pidfd_getfd, fd, 0, 1), EINVAL);
    CHECK_FAILS(syscall(SYS_pidfd_getfd, other, 0, 0), EBADF);
    CHECK_FAILS(syscall(SYS_pidfd_getfd, fd, 999, 0), EBADF);
    CHECK_FAILS(waitid(BY_PIDFD, other, &info, WEXITED), EBADF);
    CHECK_FAILS(waitid(BY_PIDFD, fd, &info, WEXITED), ECHILD);
}

TEST_IN_CHILD(a_pidfd_signals_polls_and_reaps_its_process)
{
    pid_t pid = spawn(wait_forever);
    struct pollfd entry = {.fd = open_pidfd(pid, O_NONBLOCK), .events = POLLIN};
    siginfo_t info;
    CHECK(poll(&entry, 1, 0) == 0);
    CHECK_FAILS(waitid(BY_PIDFD, entry.fd, &info, WEXITED), EAGAIN);
    CHECK(send_signal(entry.fd, SIGTERM, NULL) == 0 && poll(&entry, 1, -1) == 1);
    CHECK(waitid(BY_PIDFD, entry.fd, &info, WEXITED) == 0);
    CHECK(info.si_pid == pid && info.si_status == SIGTERM);
    CHECK_FAILS(send_signal(entry.fd, 0, NULL), ESRCH);
}

TEST_IN_CHILD(a_proc_directory_serves_for_signals)
{
    change_mask(SIG_BLOCK, SIGUSR1);
    siginfo_t info = {.si_signo = SIGUSR1, .si_code = SI_QUEUE};
    info.si_value.sival_int = 9;
    CHECK(send_signal(open("/proc/self", O_DIRECTORY), SIGUSR1, &info) == 0);
    CHECK(take_signal(SIGUSR1).si_value.sival_int == 9);
}

TEST_IN_CHILD(clone_gives_a_pidfd_to_the_parent_alone)
{
    int fd = -1, next = dup(STDERR_FILENO) + 1;
    struct clone_args args = {
        .flags = CLONE_PIDFD, .pidfd = (uintptr_t)&fd, .exit_signal = SIGCHLD};
    long pid = syscall(SYS_clone3, &args, sizeof(args));
    if (pid == 0)
        _exit(close(next) == 0);
    siginfo_t info;
    CHECK(fd == next && waitid(BY_PIDFD, fd, &info, WEXITED) == 0);
    CHECK(info.si_pid == pid && info.si_status == 0);

    args.pidfd = (uintptr_t)BAD_POINTER;
    CHECK_FAILS(syscall(SYS_clone3, &args, sizeof(args)), EFAULT);
    CHECK_FAILS(wait(NULL), ECHILD);
    CHECK(dup(fd) == fd + 1);
}

TEST_IN_CHILD(pidfd_getfd_copies_a_childs_descriptor)
{
    struct channel channel = channel_new();
    pid_t pid = spawn(wait_forever);
    CHECK(close(channel.fds[1]) == 0);
    channel.fds[1] = (int)syscall(SYS_pidfd_getfd, open_pidfd(pid, 0), channel.fds[1], 0);
    CHECK(fcntl(channel.fds[1], F_GETFD) == FD_CLOEXEC);
    channel_send(channel, 8);
    CHECK(channel_receive(channel) == 8);
    kill_and_reap(pid);
    drop_root();
    CHECK_FAILS(syscall(SYS_pidfd_getfd, open_pidfd(1, 0), 0, 0), EPERM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pidfd_calls_check_their_arguments),
        cmocka_unit_test(a_pidfd_signals_polls_and_reaps_its_process),
        cmocka_unit_test(a_proc_directory_serves_for_signals),
        cmocka_unit_test(clone_gives_a_pidfd_to_the_parent_alone),
        cmocka_unit_test(pidfd_getfd_copies_a_childs_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
