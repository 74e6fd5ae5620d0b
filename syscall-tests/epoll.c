/* epoll. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "channels.h"

static int control(int epoll, int operation, int fd, uint32_t events)
{
    return epoll_ctl(epoll, operation, fd, &(struct epoll_event){events, {.fd = fd}});
}

static int watching(int fd, uint32_t events)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    assert_ok(control(epoll, EPOLL_CTL_ADD, fd, events));
    return epoll;
}

/* The next event, which is all zeros if there is none. */
static struct epoll_event next(int epoll)
{
    struct epoll_event event = {0};
    assert_ok(epoll_wait(epoll, &event, 1, 0));
    return event;
}

TEST(bad_arguments_are_refused)
{
    struct epoll_event event;
    int fd = eventfd(1, 0), epoll = watching(fd, EPOLLIN), directory = open("/tmp", O_RDONLY);
    /* cppcheck-suppress invalidFunctionArg */
    assert_fails(epoll_create(0), EINVAL);
    assert_fails(epoll_create1(1), EINVAL);
    assert_fails(control(epoll, EPOLL_CTL_ADD, fd, EPOLLIN), EEXIST);
    assert_fails(control(epoll, EPOLL_CTL_ADD, directory, EPOLLIN), EPERM);
    assert_fails(control(epoll, EPOLL_CTL_ADD, epoll, EPOLLIN), EINVAL);
    assert_fails(control(epoll, EPOLL_CTL_ADD, 999, EPOLLIN), EBADF);
    assert_fails(control(fd, EPOLL_CTL_ADD, epoll, EPOLLIN), EINVAL);
    assert_fails(control(epoll, 9, fd, EPOLLIN), EINVAL);
    assert_fails(epoll_ctl(epoll, EPOLL_CTL_MOD, fd, BAD_POINTER), EFAULT);
    /* cppcheck-suppress invalidFunctionArg */
    assert_fails(epoll_wait(epoll, &event, 0, 0), EINVAL);
    assert_fails(epoll_wait(fd, &event, 1, 0), EINVAL);
    assert_ok(epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL));
    assert_fails(control(epoll, EPOLL_CTL_MOD, fd, EPOLLIN), ENOENT);
    assert_fails(control(epoll, EPOLL_CTL_DEL, fd, 0), ENOENT);
    assert_int_equal(epoll_wait(epoll, &event, 1, 1), 0);
    close_all(fd, epoll, directory);
}

TEST(level_triggered_items_take_turns)
{
    int first = eventfd(1, 0), second = eventfd(1, 0), epoll = watching(first, EPOLLIN);
    assert_ok(control(epoll, EPOLL_CTL_ADD, second, EPOLLIN));
    assert_int_equal(next(epoll).data.fd, first);
    assert_int_equal(next(epoll).data.fd, second);
    drain(first, 8);
    assert_int_equal(next(epoll).data.fd, second);
    assert_int_equal(next(epoll).data.fd, second);
    close_all(first, second, epoll);
}

TEST(each_write_to_an_unread_eventfd_is_a_new_edge)
{
    int fd = eventfd(0, 0), epoll = watching(fd, EPOLLIN | EPOLLET);
    for (int i = 0; i < 5; i++) {
        assert_int_equal(next(epoll).events, 0);
        assert_ok(eventfd_write(fd, 1));
        assert_int_equal(next(epoll).events, EPOLLIN);
    }
    close_all(fd, epoll);
}

TEST(edge_survives_a_bad_buffer)
{
    int fd = eventfd(1, 0), epoll = watching(fd, EPOLLIN | EPOLLET);
    assert_fails(epoll_wait(epoll, BAD_POINTER, 1, 0), EFAULT);
    assert_int_equal(next(epoll).events, EPOLLIN);
    close_all(fd, epoll);
}

TEST(full_channels_give_an_edge_when_drained)
{
    int channels[4][2];
    assert_ok(pipe(channels[0]));
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, channels[1]));
    assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channels[2]));
    tcp_pair("127.0.0.1", channels[3]);
    for (size_t i = 0; i < 4; i++) {
        struct epoll_event event;
        int epoll = watching(channels[i][1], EPOLLOUT | EPOLLET);
        assert_int_equal(next(epoll).events, EPOLLOUT);
        assert_ok(fcntl(channels[i][1], F_SETFL, O_NONBLOCK));
        drain(channels[i][0], fill(channels[i][1]));
        assert_int_equal(epoll_wait(epoll, &event, 1, PATIENCE_MS), 1);
        assert_int_equal(event.events, EPOLLOUT);
        close_all(channels[i][0], channels[i][1], epoll);
    }
}

TEST(one_shot_is_silent_until_modified)
{
    int ends[2];
    assert_ok(pipe(ends));
    int epoll = watching(ends[0], EPOLLIN | EPOLLONESHOT);
    assert_writes(ends[1], "x");
    assert_int_equal(next(epoll).events, EPOLLIN);
    close_all(ends[1]);
    assert_int_equal(next(epoll).events, 0);
    assert_ok(control(epoll, EPOLL_CTL_MOD, ends[0], EPOLLIN));
    assert_int_equal(next(epoll).events, EPOLLIN | EPOLLHUP);
    close_all(ends[0], epoll);
}

TEST(item_lasts_as_long_as_the_open_file)
{
    int fd = eventfd(1, 0), copy = dup(fd), epoll = watching(fd, EPOLLIN);
    close_all(fd);
    assert_int_equal(next(epoll).data.fd, fd);
    close_all(copy);
    assert_int_equal(next(epoll).events, 0);
    close_all(epoll);
}

TEST(exclusive_items_cannot_change_and_wake_someone)
{
    struct epoll_event event;
    int fd = eventfd(0, 0), idle = watching(fd, EPOLLIN | EPOLLEXCLUSIVE);
    int epoll = watching(fd, EPOLLIN | EPOLLEXCLUSIVE);
    assert_fails(control(epoll, EPOLL_CTL_MOD, fd, EPOLLIN), EINVAL);
    assert_fails(control(epoll, EPOLL_CTL_ADD, idle, EPOLLIN | EPOLLEXCLUSIVE), EINVAL);
    pid_t child = fork();
    if (child == 0)
        _exit(eventfd_write(fd, 1));
    assert_int_equal(epoll_wait(epoll, &event, 1, -1), 1);
    assert_exits(child, 0);
    close_all(fd, idle, epoll);
}

TEST(sets_nest_five_deep_without_loops)
{
    int fd = eventfd(0, 0), sets[5], top = epoll_create(1);
    for (int i = 0; i < 5; i++)
        sets[i] = watching(i ? sets[i - 1] : fd, EPOLLIN);
    assert_fails(control(top, EPOLL_CTL_ADD, sets[4], EPOLLIN), ELOOP);
    assert_fails(control(sets[0], EPOLL_CTL_ADD, sets[2], EPOLLIN), ELOOP);
    assert_int_equal(events_now(sets[4]), 0);
    assert_ok(eventfd_write(fd, 1));
    assert_int_equal(next(sets[4]).data.fd, sets[3]);
    drain(fd, 8);
    assert_int_equal(events_now(sets[4]), 0);
    close_all(sets[2], sets[0], sets[4], sets[1], sets[3], top, fd);
}

TEST(thousands_of_items_each_report_once)
{
    enum {
        MOST = 10000
    };
    static struct epoll_event events[MOST + 1];
    struct rlimit limit;
    assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = limit.rlim_max;
    assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
    int count = limit.rlim_max < MOST + 100 ? (int)limit.rlim_max - 100 : MOST;
    int epoll = epoll_create1(0);
    for (int i = 0; i < count; i++)
        assert_ok(control(epoll, EPOLL_CTL_ADD, eventfd(1, 0), EPOLLIN));
    assert_int_equal(epoll_wait(epoll, events, MOST + 1, 0), count);
    for (int i = 0; i < count; i++)
        close_all(events[i].data.fd);
    assert_int_equal(next(epoll).events, 0);
    close_all(epoll);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(level_triggered_items_take_turns),
        cmocka_unit_test(each_write_to_an_unread_eventfd_is_a_new_edge),
        cmocka_unit_test(edge_survives_a_bad_buffer),
        cmocka_unit_test(full_channels_give_an_edge_when_drained),
        cmocka_unit_test(one_shot_is_silent_until_modified),
        cmocka_unit_test(item_lasts_as_long_as_the_open_file),
        cmocka_unit_test(exclusive_items_cannot_change_and_wake_someone),
        cmocka_unit_test(sets_nest_five_deep_without_loops),
        cmocka_unit_test(thousands_of_items_each_report_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
