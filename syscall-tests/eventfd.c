/* eventfd. */
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "channels.h"

static uint64_t take(int fd)
{
    eventfd_t value = 0;
    assert_ok(eventfd_read(fd, &value));
    return value;
}

TEST(read_takes_the_sum)
{
    uint64_t value = 0;
    int fd = eventfd(7, EFD_NONBLOCK | EFD_CLOEXEC);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_ok(eventfd_write(fd, 3));
    assert_fails(read(fd, &value, sizeof(value) - 1), EINVAL);
    assert_fails(write(fd, &value, sizeof(value) - 1), EINVAL);
    assert_int_equal(take(fd), 10);
    assert_fails(read(fd, &value, sizeof(value)), EAGAIN);
    assert_fails(eventfd(0, O_APPEND), EINVAL);
    close_all(fd);
}

TEST(semaphore_takes_one)
{
    int fd = eventfd(2, EFD_SEMAPHORE);
    assert_int_equal(take(fd), 1);
    assert_int_equal(events_now(fd), POLLIN | POLLOUT);
    assert_int_equal(take(fd), 1);
    assert_int_equal(events_now(fd), POLLOUT);
    close_all(fd);
}

TEST(counter_stops_short_of_overflow)
{
    int fd = eventfd(0, EFD_NONBLOCK);
    assert_fails(eventfd_write(fd, UINT64_MAX), EINVAL);
    assert_ok(eventfd_write(fd, UINT64_MAX - 1));
    assert_int_equal(events_now(fd), POLLIN);
    assert_fails(eventfd_write(fd, 1), EAGAIN);
    assert_int_equal(take(fd), UINT64_MAX - 1);
    close_all(fd);
}

TEST(read_waits_for_a_write)
{
    int fd = (int)syscall(SYS_eventfd, 0);
    pid_t child = fork();
    if (child == 0)
        _exit(eventfd_write(fd, 5));
    assert_int_equal(take(fd), 5);
    assert_exits(child, 0);
    close_all(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(read_takes_the_sum),
        cmocka_unit_test(semaphore_takes_one),
        cmocka_unit_test(counter_stops_short_of_overflow),
        cmocka_unit_test(read_waits_for_a_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
