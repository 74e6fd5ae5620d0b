/* inotify and F_NOTIFY. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "files.h"

#define RECORD sizeof(struct inotify_event)

static int watching(const char *path, uint32_t mask)
{
    int fd = inotify_init1(IN_NONBLOCK);
    assert_int_equal(inotify_add_watch(fd, path, mask), 1);
    return fd;
}

/* Reads exactly one event, whose name is short or "", and returns its cookie. */
static uint32_t expect(int fd, uint32_t mask, const char *name)
{
    struct inotify_event records[2];
    size_t size = name[0] ? 2 * RECORD : RECORD;
    assert_int_equal(read(fd, records, size), size);
    assert_int_equal(records[0].mask, mask);
    assert_int_equal(records[0].wd, mask == IN_Q_OVERFLOW ? -1 : 1);
    assert_int_equal(records[0].len, size - RECORD);
    if (name[0])
        assert_string_equal((const char *)&records[1], name);
    return records[0].cookie;
}

static void expect_end(int fd)
{
    char bytes[256];
    assert_fails(read(fd, bytes, sizeof(bytes)), EAGAIN);
    assert_ok(close(fd));
}

TEST(a_directory_hears_a_files_whole_life)
{
    int fd = watching(".", IN_ALL_EVENTS);
    int file = open("f", O_RDWR | O_CREAT, 0600);
    char byte;
    assert_int_equal(write(file, "a", 1), 1);
    assert_int_equal(write(file, "b", 1), 1);
    assert_int_equal(pread(file, &byte, 1, 0), 1);
    assert_ok(fchmod(file, 0644));
    assert_ok(close(file));
    assert_ok(rename("f", "g"));
    assert_ok(unlink("g"));
    assert_ok(mkdir("d", 0700));

    expect(fd, IN_CREATE, "f");
    expect(fd, IN_OPEN, "f");
    expect(fd, IN_MODIFY, "f"); /* Repeats are merged. */
    expect(fd, IN_ACCESS, "f");
    expect(fd, IN_ATTRIB, "f");
    expect(fd, IN_CLOSE_WRITE, "f");
    uint32_t cookie = expect(fd, IN_MOVED_FROM, "f");
    assert_int_not_equal(cookie, 0);
    assert_int_equal(expect(fd, IN_MOVED_TO, "g"), cookie);
    expect(fd, IN_DELETE, "g");
    expect(fd, IN_CREATE | IN_ISDIR, "d");
    expect_end(fd);
}

TEST(a_watch_follows_its_file_and_ends_with_it)
{
    assert_ok(mknod("f", S_IFREG | 0600, 0));
    int fd = watching("f", IN_ALL_EVENTS);
    assert_ok(rename("f", "g"));
    assert_ok(unlink("g"));
    expect(fd, IN_MOVE_SELF, "");
    expect(fd, IN_ATTRIB, "");
    expect(fd, IN_DELETE_SELF, "");
    expect(fd, IN_IGNORED, "");
    assert_fails(inotify_rm_watch(fd, 1), EINVAL);
    expect_end(fd);
}

TEST(a_one_shot_watch_reports_once)
{
    int fd = watching(".", IN_CREATE | IN_ONESHOT);
    assert_ok(symlink("x", "a"));
    assert_ok(symlink("x", "b"));
    expect(fd, IN_CREATE, "a");
    expect(fd, IN_IGNORED, "");
    assert_int_equal(inotify_add_watch(fd, ".", IN_CREATE), 2);
    expect_end(fd);
}

TEST(a_mask_is_replaced_or_added_to)
{
    int fd = watching(".", IN_ATTRIB);
    assert_int_equal(inotify_add_watch(fd, ".", IN_CREATE), 1);
    assert_int_equal(inotify_add_watch(fd, ".", IN_DELETE | IN_MASK_ADD), 1);
    assert_fails(inotify_add_watch(fd, ".", IN_OPEN | IN_MASK_CREATE), EEXIST);
    assert_ok(mknod("f", S_IFREG, 0));
    assert_ok(chmod("f", 0600));
    assert_ok(unlink("f"));
    assert_ok(inotify_rm_watch(fd, 1));
    assert_ok(mknod("f", S_IFREG, 0));
    expect(fd, IN_CREATE, "f");
    expect(fd, IN_DELETE, "f");
    expect(fd, IN_IGNORED, "");
    expect_end(fd);
}

TEST(unlinked_children_can_be_left_out)
{
    int file = open("f", O_WRONLY | O_CREAT, 0600);
    int all = watching(".", IN_MODIFY);
    int linked = watching(".", IN_MODIFY | IN_EXCL_UNLINK);
    assert_ok(unlink("f"));
    assert_int_equal(write(file, "x", 1), 1);
    expect(all, IN_MODIFY, "f");
    expect_end(all);
    expect_end(linked);
    assert_ok(close(file));
}

TEST(readers_wait_and_need_room_for_a_whole_event)
{
    int fd = (int)syscall(SYS_inotify_init);
    assert_ok(inotify_add_watch(fd, ".", IN_CREATE));
    struct pollfd ready = {.fd = fd, .events = POLLIN};
    assert_int_equal(poll(&ready, 1, 0), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(symlink("x", "a") || symlink("x", "b"));
    expect(fd, IN_CREATE, "a");
    assert_exits(child, 0);

    int queued = 0;
    char bytes[RECORD];
    assert_int_equal(poll(&ready, 1, 0), 1);
    assert_ok(ioctl(fd, FIONREAD, &queued));
    assert_int_equal(queued, 2 * RECORD);
    assert_fails(read(fd, bytes, sizeof(bytes)), EINVAL);
    expect(fd, IN_CREATE, "b");
    assert_ok(close(fd));
}

TEST(a_full_queue_ends_in_one_overflow_event)
{
    char text[32] = "";
    int setting = open("/proc/sys/fs/inotify/max_queued_events", O_RDONLY);
    assert_true(read(setting, text, sizeof(text) - 1) > 0);
    assert_ok(close(setting));
    size_t limit = strtoul(text, NULL, 10);

    int file = open("f", O_RDWR | O_CREAT, 0600);
    int fd = watching("f", IN_MODIFY | IN_ACCESS);
    for (size_t i = 0; i < limit / 2 + 5; i++) {
        assert_int_equal(pwrite(file, "x", 1, 0), 1);
        assert_int_equal(pread(file, text, 1, 0), 1);
    }
    void *events = test_malloc(limit * RECORD);
    assert_int_equal(read(fd, events, limit * RECORD), limit * RECORD);
    test_free(events);
    expect(fd, IN_Q_OVERFLOW, "");
    expect_end(fd);
    assert_ok(close(file));
}

TEST(bad_requests_are_refused)
{
    assert_fails(inotify_init1(1), EINVAL);
    int fd = inotify_init1(IN_CLOEXEC);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    int file = open("f", O_RDWR | O_CREAT, 0600);
    assert_ok(symlink("missing", "dangling"));
    assert_fails(inotify_add_watch(fd, ".", 0), EINVAL);
    assert_fails(inotify_add_watch(fd, ".", IN_OPEN | IN_MASK_ADD | IN_MASK_CREATE), EINVAL);
    assert_fails(inotify_add_watch(-1, ".", IN_OPEN), EBADF);
    assert_fails(inotify_add_watch(file, ".", IN_OPEN), EINVAL);
    assert_fails(inotify_add_watch(fd, BAD_POINTER, IN_OPEN), EFAULT);
    assert_fails(inotify_add_watch(fd, "f", IN_OPEN | IN_ONLYDIR), ENOTDIR);
    assert_fails(inotify_add_watch(fd, "dangling", IN_OPEN), ENOENT);
    assert_ok(inotify_add_watch(fd, "dangling", IN_OPEN | IN_DONT_FOLLOW));
    assert_fails(inotify_rm_watch(fd, 99), EINVAL);
    assert_fails(inotify_rm_watch(file, 1), EINVAL);
    assert_fails(inotify_rm_watch(-1, 1), EBADF);
    assert_ok(close(file));
    assert_ok(close(fd));
}

/* Takes the pending signals, each of which must name `fd`, and counts them. */
static int take_signals(int fd)
{
    sigset_t set = block_signal(SIGRTMIN);
    int count = 0;
    for (siginfo_t info; sigtimedwait(&set, &info, &(struct timespec){0}) > 0; count++)
        assert_int_equal(info.si_fd, fd);
    return count;
}

TEST(an_open_directory_signals_once_or_until_told_to_stop)
{
    int dir = must_open(".", O_RDONLY);
    assert_int_equal(take_signals(dir), 0);
    assert_ok(fcntl(dir, F_SETSIG, SIGRTMIN));
    assert_ok(fcntl(dir, F_NOTIFY, DN_CREATE));
    assert_ok(mkdir("sub", 0700));
    make_file("f", "");
    assert_int_equal(take_signals(dir), 1);

    assert_ok(fcntl(dir, F_NOTIFY, DN_RENAME | DN_MULTISHOT));
    assert_ok(fcntl(dir, F_NOTIFY, DN_ATTRIB));
    assert_ok(rename("f", "g"));
    assert_ok(chmod("g", 0600));
    assert_ok(rename("g", "sub/g"));
    assert_int_equal(take_signals(dir), 2);

    assert_ok(fcntl(dir, F_NOTIFY, DN_MULTISHOT));
    assert_ok(chmod("sub", 0755));
    assert_ok(fcntl(dir, F_NOTIFY, DN_ATTRIB));
    assert_ok(close(dup(dir)));
    assert_ok(chmod("sub", 0700));
    assert_int_equal(take_signals(dir), 0);
    assert_ok(close(dir));

    int file = must_open("sub/g", O_RDONLY);
    assert_fails(fcntl(file, F_NOTIFY, DN_MODIFY), ENOTDIR);
    assert_ok(close(file));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_directory_hears_a_files_whole_life),
        SCRATCH_TEST(a_watch_follows_its_file_and_ends_with_it),
        SCRATCH_TEST(a_one_shot_watch_reports_once),
        SCRATCH_TEST(a_mask_is_replaced_or_added_to),
        SCRATCH_TEST(unlinked_children_can_be_left_out),
        SCRATCH_TEST(readers_wait_and_need_room_for_a_whole_event),
        SCRATCH_TEST(a_full_queue_ends_in_one_overflow_event),
        SCRATCH_TEST(bad_requests_are_refused),
        SCRATCH_TEST(an_open_directory_signals_once_or_until_told_to_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
