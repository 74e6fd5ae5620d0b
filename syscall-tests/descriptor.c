/* Closing, duplicating and controlling descriptors. */
#include <linux/close_range.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "files.h"

#ifndef F_CREATED_QUERY
#define F_DUPFD_QUERY 1027
#define F_CREATED_QUERY 1028
#endif

TEST(close_works_once)
{
    int fd = open_with("a", "");
    assert_ok(close(fd));
    assert_fails(close(fd), EBADF);
    assert_fails(close(-1), EBADF);
}

TEST(duplicates_share_position_and_flags_but_not_close_on_exec)
{
    int fd = must_open("a", O_CREAT | O_RDWR | O_CLOEXEC);
    int copy = dup(fd);
    assert_int_equal(lseek(fd, 5, SEEK_SET), 5);
    assert_int_equal(lseek(copy, 0, SEEK_CUR), 5);
    assert_ok(fcntl(fd, F_SETFL, O_APPEND | O_WRONLY | O_SYNC));
    assert_int_equal(fcntl(copy, F_GETFL) & (O_ACCMODE | O_APPEND | O_SYNC), O_RDWR | O_APPEND);
    assert_int_equal(fcntl(copy, F_GETFD), 0);
    assert_ok(fcntl(copy, F_SETFD, FD_CLOEXEC));
    assert_int_equal(fcntl(copy, F_GETFD), FD_CLOEXEC);
    assert_fails(dup(BAD_FD), EBADF);
    assert_ok(close(fd) | close(copy));
}

TEST(the_lowest_free_number_is_used)
{
    int fd = open_with("a", "");
    assert_ok(close_range(100, ~0U, 0)); /* Some may have been inherited. */
    for (int wanted = 100; wanted < 400; wanted++)
        assert_int_equal(fcntl(fd, F_DUPFD, 100), wanted);
    assert_ok(close(300) | close(128));
    assert_int_equal(fcntl(fd, F_DUPFD_CLOEXEC, 100), 128);
    assert_int_equal(fcntl(128, F_GETFD), FD_CLOEXEC);
    assert_int_equal(fcntl(fd, F_DUPFD, 100), 300);
    assert_ok(close(fd));
    assert_int_equal(dup(100), fd);
    assert_ok(close(fd) | close_range(100, ~0U, 0));
}

TEST(dup2_replaces_the_target)
{
    int first = open_with("a", "first");
    int second = open_with("b", "second");
    assert_fails(dup2(BAD_FD, second), EBADF);
    assert_fd_holds(second, "second");
    assert_int_equal(dup3(first, second, O_CLOEXEC), second);
    assert_fd_holds(second, "first");
    assert_int_equal(dup2(second, second), second);
    assert_int_equal(fcntl(second, F_GETFD), FD_CLOEXEC);
    assert_fails(dup3(first, first, 0), EINVAL);
    assert_fails(dup3(first, second, O_APPEND), EINVAL);
    assert_fails(dup2(first, -1), EBADF);
    assert_ok(close(first) | close(second));
}

TEST(numbers_stay_under_the_limit)
{
    int fd = open_with("a", "");
    struct rlimit limit;
    assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, limit.rlim_max}));
    assert_fails(dup2(fd, 64), EBADF);
    assert_fails(fcntl(fd, F_DUPFD, 64), EINVAL);
    assert_int_equal(fcntl(fd, F_DUPFD, 63), 63);
    assert_fails(fcntl(fd, F_DUPFD, 63), EMFILE);
    assert_ok(setrlimit(RLIMIT_NOFILE, &limit) | close(63) | close(fd));
}

TEST(close_range_closes_or_marks)
{
    int fd = open_with("a", "");
    assert_ok(dup2(fd, 70) | dup2(fd, 71) | dup2(fd, 200));
    assert_fails(close_range(71, 70, 0), EINVAL);
    assert_fails(close_range(70, 71, 1), EINVAL);
    assert_ok(close_range(71, ~0U, CLOSE_RANGE_CLOEXEC));
    assert_int_equal(fcntl(70, F_GETFD), 0);
    assert_int_equal(fcntl(200, F_GETFD), FD_CLOEXEC);
    assert_ok(close_range(70, 199, CLOSE_RANGE_UNSHARE));
    assert_fails(fcntl(71, F_GETFD), EBADF);
    assert_ok(close(200) | close(fd));
}

TEST(fcntl_refuses_what_does_not_apply)
{
    int fd = open_with("a", "");
    assert_fails(fcntl(fd, 9999), EINVAL);
    assert_fails(fcntl(fd, F_GETPIPE_SZ), EBADF);
    assert_fails(fcntl(BAD_FD, F_GETFL), EBADF);
    assert_ok(close(fd));
}

TEST(fcntl_tells_of_creation_and_of_duplicates)
{
    int first = open_with("a", "");
    int second = open_with("a", "");
    int created = fcntl(first, F_CREATED_QUERY);
    if (created < 0 && errno == EINVAL)
        skip(); /* Linux has it from 6.12. */
    assert_int_equal(created, 1);
    assert_int_equal(fcntl(second, F_CREATED_QUERY), 0);
    assert_int_equal(fcntl(first, F_DUPFD_QUERY, second), 0);
    assert_ok(dup2(first, second));
    assert_int_equal(fcntl(first, F_DUPFD_QUERY, second), 1);
    assert_ok(close(first) | close(second));
}

TEST(ioctls_of_any_file)
{
    int fd = open_with("a", "12345");
    int value = 1;
    assert_ok(ioctl(fd, FIONBIO, &value));
    assert_true(fcntl(fd, F_GETFL) & O_NONBLOCK);
    assert_fails(ioctl(fd, FIONBIO, BAD_POINTER), EFAULT);
    assert_ok(ioctl(fd, FIOCLEX));
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_ok(ioctl(fd, FIONCLEX));
    assert_int_equal(fcntl(fd, F_GETFD), 0);
    assert_ok(lseek(fd, 2, SEEK_SET) | ioctl(fd, FIONREAD, &value));
    assert_int_equal(value, 3);
    int64_t used = -1;
    assert_ok(fsync(fd)); /* Blocks may be allocated late. */
    assert_ok(ioctl(fd, FIOQSIZE, &used));
    assert_int_equal(used, status_of_fd(fd).st_blocks * 512);
    assert_fails(ioctl(fd, TIOCGPGRP, &value), ENOTTY);
    assert_fails(ioctl(BAD_FD, FIOCLEX), EBADF);
    assert_ok(close(fd));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(close_works_once),
        SCRATCH_TEST(duplicates_share_position_and_flags_but_not_close_on_exec),
        SCRATCH_TEST(the_lowest_free_number_is_used),
        SCRATCH_TEST(dup2_replaces_the_target),
        SCRATCH_TEST(numbers_stay_under_the_limit),
        SCRATCH_TEST(close_range_closes_or_marks),
        SCRATCH_TEST(fcntl_refuses_what_does_not_apply),
        SCRATCH_TEST(fcntl_tells_of_creation_and_of_duplicates),
        SCRATCH_TEST(ioctls_of_any_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
