/* flock, POSIX and OFD locks, and leases. */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/time.h>
#include <unistd.h>

#include "files.h"

static int open_file(int access)
{
    int fd = open("file", access | O_CREAT, 0600);
    assert_ok(fd);
    return fd;
}

static int lock(int fd, int command, short type, off_t start, off_t length)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

/* What an OFD lock through `fd` would meet first from `from` on. */
static struct flock blocker(int fd, off_t from)
{
    struct flock found = {.l_type = F_WRLCK, .l_start = from};
    assert_ok(fcntl(fd, F_OFD_GETLK, &found));
    return found;
}

static void assert_held(int fd, short type, off_t start, off_t length)
{
    struct flock found = blocker(fd, start);
    assert_int_equal(found.l_type, type);
    assert_int_equal(found.l_start, start);
    assert_int_equal(found.l_len, length);
}

static void close_both(int first, int second)
{
    assert_ok(close(first));
    assert_ok(close(second));
}

TEST(a_descriptor_for_writing_locks_a_file_whose_mode_forbids_writing)
{
    int fd = open("file", O_RDWR | O_CREAT, 0400);
    int other = open_file(O_RDONLY);
    assert_ok(lock(fd, F_SETLK, F_WRLCK, 0, 5));
    assert_held(other, F_WRLCK, 0, 5);
    close_both(fd, other);
}

TEST(flock_is_shared_or_exclusive_between_open_files)
{
    int first = open_file(O_RDONLY);
    int second = open_file(O_RDONLY);
    assert_ok(flock(first, LOCK_SH));
    assert_ok(flock(second, LOCK_SH));
    assert_fails(flock(second, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    assert_ok(flock(first, LOCK_EX | LOCK_NB)); /* The failed conversion gave up its lock. */
    assert_fails(flock(second, LOCK_SH | LOCK_NB), EWOULDBLOCK);
    assert_int_equal(blocker(second, 0).l_type, F_UNLCK);
    assert_ok(flock(first, LOCK_UN));
    assert_ok(flock(second, LOCK_EX | LOCK_NB));
    assert_fails(flock(first, LOCK_SH | LOCK_EX), EINVAL);
    assert_fails(flock(-1, LOCK_SH), EBADF);
    close_both(first, second);
}

TEST(flock_lasts_until_the_last_descriptor_is_closed)
{
    int fd = open_file(O_RDWR);
    int copy = dup(fd);
    int other = open_file(O_RDWR);
    assert_ok(flock(fd, LOCK_EX));
    assert_ok(close(fd));
    assert_fails(flock(other, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    pid_t child = fork();
    if (child == 0)
        _exit(close(copy) || flock(other, LOCK_EX));
    assert_ok(close(copy));
    assert_exits(child, 0);
    assert_ok(close(other));
}

TEST(ranges_split_and_merge)
{
    int fd = open_file(O_RDWR);
    int probe = open_file(O_RDWR);
    assert_ok(lock(fd, F_SETLK, F_WRLCK, 10, 30));
    assert_ok(lock(fd, F_SETLK, F_RDLCK, 20, 5));
    assert_held(probe, F_WRLCK, 10, 10);
    assert_held(probe, F_RDLCK, 20, 5);
    assert_held(probe, F_WRLCK, 25, 15);
    assert_ok(lock(fd, F_SETLK, F_RDLCK, 30, -5));
    assert_held(probe, F_RDLCK, 20, 10);
    assert_ok(lock(fd, F_SETLK, F_WRLCK, 20, 10));
    assert_held(probe, F_WRLCK, 10, 30);
    assert_ok(lock(fd, F_SETLK, F_WRLCK, 40, 0));
    assert_held(probe, F_WRLCK, 10, 0);
    assert_ok(lock(fd, F_SETLK, F_UNLCK, 15, 100));
    assert_held(probe, F_WRLCK, 10, 5);
    assert_held(probe, F_WRLCK, 115, 0);
    assert_int_equal(blocker(probe, 0).l_pid, getpid());
    close_both(fd, probe);
}

enum {
    OWNERS = 4,
    BYTES = 96,
};

/* What each owner holds of each byte. */
static short model[OWNERS][BYTES];

static bool model_conflicts(int owner, short type, int start, int length)
{
    for (int other = 0; other < OWNERS && type != F_UNLCK; other++) {
        for (int at = start; at < start + length && other != owner; at++) {
            if (model[other][at] == F_WRLCK || (model[other][at] == F_RDLCK && type == F_WRLCK))
                return true;
        }
    }
    return false;
}

static void model_set(int owner, short type, int start, int length)
{
    for (int at = start; at < start + length; at++)
        model[owner][at] = type;
}

TEST(random_ranges_of_several_owners_conflict_byte_by_byte)
{
    static const short types[] = {F_RDLCK, F_WRLCK, F_UNLCK, F_UNLCK};
    int fds[OWNERS];
    for (int owner = 0; owner < OWNERS; owner++) {
        fds[owner] = open_file(O_RDWR);
        model_set(owner, F_UNLCK, 0, BYTES);
    }
    unsigned seed = 1;
    for (int step = 0; step < 3000; step++) {
        int owner = rand_r(&seed) % OWNERS, length = 1 + rand_r(&seed) % (step % 9 ? 4 : 40);
        int start = rand_r(&seed) % (BYTES - length + 1);
        short type = types[rand_r(&seed) % 4];
        bool conflicts = model_conflicts(owner, type, start, length);
        assert_int_equal(lock(fds[owner], F_OFD_SETLK, type, start, length), -conflicts);
        if (!conflicts)
            model_set(owner, type, start, length);
    }
    for (int owner = 0; owner < OWNERS; owner++)
        assert_ok(close(fds[owner]));
}

TEST(ranges_count_from_the_position_or_the_end)
{
    int fd = open_file(O_RDWR);
    int probe = open_file(O_RDWR);
    assert_ok(ftruncate(fd, 100));
    assert_int_equal(lseek(fd, 10, SEEK_SET), 10);
    struct flock range = {.l_type = F_RDLCK, .l_whence = SEEK_CUR, .l_start = -2, .l_len = 1};
    assert_ok(fcntl(fd, F_OFD_SETLK, &range));
    range.l_whence = SEEK_END;
    assert_ok(fcntl(fd, F_OFD_SETLK, &range));
    assert_held(probe, F_RDLCK, 8, 1);
    assert_held(probe, F_RDLCK, 98, 1);
    assert_int_equal(blocker(probe, 0).l_pid, -1);
    close_both(fd, probe);
}

TEST(bad_requests_are_refused)
{
    int reader = open_file(O_RDONLY);
    int writer = open_file(O_WRONLY);
    assert_fails(lock(reader, F_SETLK, F_WRLCK, 0, 0), EBADF);
    assert_fails(lock(writer, F_SETLK, F_RDLCK, 0, 0), EBADF);
    assert_fails(lock(reader, F_SETLK, 9, 0, 0), EINVAL);
    assert_fails(lock(reader, F_GETLK, F_UNLCK, 0, 0), EINVAL);
    assert_fails(lock(reader, F_SETLK, F_RDLCK, -1, 0), EINVAL);
    assert_fails(lock(reader, F_SETLK, F_RDLCK, 1, -2), EINVAL);
    assert_fails(lock(reader, F_SETLK, F_RDLCK, INT64_MAX, 2), EOVERFLOW);
    assert_fails(fcntl(reader, F_SETLK, &(struct flock){.l_whence = 7}), EINVAL);
    assert_fails(fcntl(reader, F_OFD_SETLK, &(struct flock){.l_pid = 1}), EINVAL);
    assert_fails(fcntl(reader, F_SETLK, BAD_POINTER), EFAULT);
    close_both(reader, writer);
}

TEST(closing_any_descriptor_drops_posix_locks_but_not_ofd_locks)
{
    int fd = open_file(O_RDWR);
    int probe = open_file(O_RDWR);
    assert_ok(lock(fd, F_SETLK, F_WRLCK, 0, 1));
    assert_ok(lock(fd, F_OFD_SETLK, F_WRLCK, 5, 1));
    assert_fails(lock(fd, F_SETLK, F_RDLCK, 5, 1), EAGAIN);
    assert_ok(close(open_file(O_RDONLY)));
    assert_int_equal(blocker(probe, 0).l_start, 5);
    assert_ok(close(fd));
    assert_int_equal(blocker(probe, 0).l_type, F_UNLCK);
    assert_ok(close(probe));
}

/* Returns 1 if it was the one to close the cycle, and so had to give up. */
static int take_second_byte(int fd, off_t byte)
{
    if (lock(fd, F_SETLKW, F_WRLCK, byte, 1) == 0)
        return 0;
    return errno == EDEADLK && lock(fd, F_SETLK, F_UNLCK, 0, 0) == 0 ? 1 : 9;
}

TEST(one_of_two_deadlocked_processes_is_told)
{
    int fd = open_file(O_RDWR);
    int ready[2];
    assert_ok(pipe(ready));
    assert_ok(lock(fd, F_SETLK, F_WRLCK, 0, 1));
    pid_t child = fork();
    if (child == 0) {
        if (lock(fd, F_SETLK, F_WRLCK, 1, 1) < 0 || write(ready[1], "", 1) != 1)
            _exit(9);
        _exit(take_second_byte(fd, 0));
    }
    char byte;
    assert_int_equal(read(ready[0], &byte, 1), 1);
    int gave_up = take_second_byte(fd, 1);
    assert_in_range(gave_up, 0, 1);
    assert_exits(child, 1 - gave_up);
    close_both(ready[0], ready[1]);
    assert_ok(close(fd));
}

static void on_alarm(__attribute__((unused)) int signal)
{
}

TEST(a_signal_interrupts_a_wait)
{
    int holder = open_file(O_RDWR);
    int waiter = open_file(O_RDWR);
    assert_ok(lock(holder, F_OFD_SETLK, F_WRLCK, 0, 0));
    assert_ok(flock(holder, LOCK_EX));
    assert_ok(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL));
    assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL));
    assert_fails(lock(waiter, F_OFD_SETLKW, F_RDLCK, 0, 0), EINTR);
    assert_fails(flock(waiter, LOCK_SH), EINTR);
    assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));
    close_both(holder, waiter);
}

TEST(a_lease_needs_the_file_to_itself)
{
    int fd = open_file(O_RDONLY);
    int other = open_file(O_WRONLY);
    assert_fails(fcntl(fd, F_SETLEASE, F_RDLCK), EAGAIN);
    assert_ok(close(other));
    other = open_file(O_RDONLY);
    assert_fails(fcntl(fd, F_SETLEASE, F_WRLCK), EAGAIN);
    assert_int_equal(fcntl(fd, F_GETLEASE), F_UNLCK);
    assert_ok(fcntl(fd, F_SETLEASE, F_RDLCK));
    assert_int_equal(fcntl(fd, F_GETLEASE), F_RDLCK);
    assert_int_equal(fcntl(other, F_GETLEASE), F_UNLCK);
    assert_fails(fcntl(fd, F_SETLEASE, 9), EINVAL);
    close_both(fd, other);
}

TEST(an_open_signals_the_lease_holder_and_waits)
{
    sigset_t io;
    sigemptyset(&io);
    sigaddset(&io, SIGIO);
    assert_ok(sigprocmask(SIG_BLOCK, &io, NULL));
    int fd = open_file(O_RDONLY);
    assert_ok(fcntl(fd, F_SETLEASE, F_WRLCK));
    pid_t child = fork();
    if (child == 0)
        _exit(open("file", O_RDONLY) < 0);
    assert_int_equal(sigwaitinfo(&io, NULL), SIGIO);
    assert_int_equal(fcntl(fd, F_GETLEASE), F_RDLCK);
    assert_ok(fcntl(fd, F_SETLEASE, F_RDLCK));
    assert_exits(child, 0);

    assert_fails(open("file", O_WRONLY | O_NONBLOCK), EWOULDBLOCK);
    assert_int_equal(sigwaitinfo(&io, NULL), SIGIO);
    assert_ok(fcntl(fd, F_SETLEASE, F_UNLCK));
    close_both(open_file(O_WRONLY | O_NONBLOCK), fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_descriptor_for_writing_locks_a_file_whose_mode_forbids_writing),
        SCRATCH_TEST(flock_is_shared_or_exclusive_between_open_files),
        SCRATCH_TEST(flock_lasts_until_the_last_descriptor_is_closed),
        SCRATCH_TEST(ranges_split_and_merge),
        SCRATCH_TEST(random_ranges_of_several_owners_conflict_byte_by_byte),
        SCRATCH_TEST(ranges_count_from_the_position_or_the_end),
        SCRATCH_TEST(bad_requests_are_refused),
        SCRATCH_TEST(closing_any_descriptor_drops_posix_locks_but_not_ofd_locks),
        SCRATCH_TEST(one_of_two_deadlocked_processes_is_told),
        SCRATCH_TEST(a_signal_interrupts_a_wait),
        SCRATCH_TEST(a_lease_needs_the_file_to_itself),
        SCRATCH_TEST(an_open_signals_the_lease_holder_and_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
