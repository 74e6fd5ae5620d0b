/* What /proc/self/fdinfo says of each kind of descriptor, and /proc/locks of each kind of lock. */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/sysmacros.h>
#include <sys/timerfd.h>

#include "terminals.h"

#define LINE_BYTES 256

static int lines_with(const char *name, const char *text)
{
    FILE *file = fopen(name, "re");
    assert_non_null(file);
    int count = 0;
    for (char line[LINE_BYTES]; fgets(line, sizeof(line), file);)
        count += strstr(line, text) != NULL;
    assert_ok(fclose(file));
    return count;
}

__attribute__((format(printf, 2, 3))) static void assert_described(int fd, const char *format, ...)
{
    char name[32];
    char text[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    assert_ok(vsnprintf(text, sizeof(text), format, arguments));
    va_end(arguments);
    assert_ok(snprintf(name, sizeof(name), "/proc/self/fdinfo/%d", fd));
    if (lines_with(name, text) != 1)
        fail_msg("%s lacks \"%s\"", name, text);
}

TEST(an_eventfd_shows_its_count_and_an_epoll_set_its_items)
{
    int counter = eventfd(0x2a, 0);
    assert_described(counter, "eventfd-count: %16x\n", 0x2a);
    int set = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN, .data.u64 = 0xabc};
    assert_ok(epoll_ctl(set, EPOLL_CTL_ADD, counter, &event));
    assert_described(set, "tfd: %8d events: %8x data: %16x ", counter,
                     EPOLLIN | EPOLLERR | EPOLLHUP, 0xabc);
    assert_ok(close(set) | close(counter));
}

TEST(a_signalfd_shows_its_mask)
{
    sigset_t set;
    assert_ok(sigemptyset(&set) | sigaddset(&set, SIGUSR1) | sigaddset(&set, SIGKILL));
    int fd = signalfd(-1, &set, 0);
    assert_described(fd, "sigmask:\t%016x\n", 1 << (SIGUSR1 - 1));
    assert_ok(close(fd));
}

TEST(a_timerfd_shows_its_setting)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    struct itimerspec setting = {.it_value.tv_sec = INT_MAX, .it_interval = {7, 500}};
    assert_ok(timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, NULL));
    assert_described(fd, "clockid: %d\n", CLOCK_MONOTONIC);
    assert_described(fd, "ticks: 0\n");
    assert_described(fd, "settime flags: 01\n");
    assert_described(fd, "it_interval: (7, 500)\n");
    assert_ok(close(fd));
}

TEST(a_pidfd_shows_its_process_until_that_is_reaped)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    int fd = (int)syscall(SYS_pidfd_open, child, 0);
    assert_described(fd, "Pid:\t%d\n", child);
    assert_exits(child, 0);
    assert_described(fd, "Pid:\t-1\n");
    assert_ok(close(fd));
}

TEST(a_master_shows_its_number)
{
    struct pty pty = open_pty();
    assert_described(pty.master, "tty-index:\t%d\n", ioctl_int(pty.master, TIOCGPTN));
    close_pty(pty);
}

TEST(inotify_shows_each_watch)
{
    int fd = inotify_init();
    make_file("a", "");
    assert_described(fd, "inotify wd:%x ino:", inotify_add_watch(fd, ".", IN_CREATE));
    assert_described(fd, "inotify wd:%x ino:", inotify_add_watch(fd, "a", IN_MODIFY));
    assert_described(fd, " mask:%x ignored_mask:0", IN_CREATE);
    assert_described(fd, " mask:%x ignored_mask:0", IN_MODIFY);
    assert_ok(close(fd));
}

/* The host's list changes between reads, which can then skip a line or repeat it. */
static void assert_lock_is_listed(const char *kind, pid_t owner, int fd, const char *range)
{
    struct stat status = status_of_fd(fd);
    char text[LINE_BYTES];
    assert_ok(snprintf(text, sizeof(text), ": %s %d %02x:%02x:%lu %s\n", kind, owner,
                       major(status.st_dev), minor(status.st_dev), status.st_ino, range));
    for (int tries = 0; tries < 100; tries++) {
        if (lines_with("/proc/locks", text))
            return;
    }
    fail_msg("/proc/locks lacks \"%s\"", text);
}

TEST(each_kind_of_lock_is_listed)
{
    int fd = memfd_create("locked", 0); /* No overlay gives it a second device number. */
    assert_ok(flock(fd, LOCK_SH));
    assert_ok(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 2, .l_len = 3}));
    assert_ok(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_start = 9}));
    assert_lock_is_listed("FLOCK  ADVISORY  READ", getpid(), fd, "0 EOF");
    assert_lock_is_listed("POSIX  ADVISORY  WRITE", getpid(), fd, "2 4");
    assert_lock_is_listed("OFDLCK ADVISORY  READ", -1, fd, "9 EOF");
    assert_ok(close(fd));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_eventfd_shows_its_count_and_an_epoll_set_its_items),
        cmocka_unit_test(a_signalfd_shows_its_mask),
        cmocka_unit_test(a_timerfd_shows_its_setting),
        cmocka_unit_test(a_pidfd_shows_its_process_until_that_is_reaped),
        cmocka_unit_test(a_master_shows_its_number),
        SCRATCH_TEST(inotify_shows_each_watch),
        cmocka_unit_test(each_kind_of_lock_is_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
