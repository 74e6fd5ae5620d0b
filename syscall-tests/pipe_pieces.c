/* A pipe that is read in small pieces, which a sandbox may serve from a copy. Reader and writer
 * take turns by spinning on shared memory, so that no other system call brings things up to date.
 */
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "channels.h"

#define PIPE_BYTES 65536
#define PAGE 4096
#define PIECE 64
#define ROUNDS 5

static int ends[2];
static struct {
    atomic_int turn;
    size_t taken, written; /* by the writer's process, once it is done */
} * shared;
static size_t written, taken;

static unsigned char byte_at(size_t position)
{
    return position % 251;
}

static void await_turn(int value)
{
    while (shared->turn != value)
        continue;
}

static ssize_t put(size_t length)
{
    static unsigned char bytes[PIPE_BYTES];
    for (size_t i = 0; i < length; i++)
        bytes[i] = byte_at(written + i);
    ssize_t count = write(ends[1], bytes, length);
    written += count > 0 ? count : 0;
    return count;
}

static void take(int fd, size_t asked, size_t expected)
{
    unsigned char bytes[PAGE];
    CHECK(read(fd, bytes, asked) == (ssize_t)expected);
    for (size_t i = 0; i < expected; i++)
        CHECK(bytes[i] == byte_at(taken++));
}

static void take_pieces(size_t length)
{
    for (size_t done = 0; done < length; done += PIECE)
        take(ends[0], PIECE, PIECE);
}

/* Fills a pipe, and runs `first` here. The reader then takes a page in pieces, and waits while
 * `meanwhile` runs, which returns how many bytes it has read itself. The rest must follow those. */
static void take_turns(void (*first)(void), size_t (*meanwhile)(void))
{
    shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; round < ROUNDS; round++) {
        written = taken = 0;
        shared->turn = 0;
        CHECK(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, PIPE_BYTES) == PIPE_BYTES);
        CHECK(put(PIPE_BYTES) == PIPE_BYTES);
        pid_t reader = fork_child();
        if (reader == 0) {
            alarm(PATIENCE_MS / 1000);
            close(ends[1]);
            await_turn(1);
            take_pieces(PAGE);
            shared->turn = 2;
            await_turn(3);
            taken += shared->taken;
            take_pieces(shared->written - taken);
            take(ends[0], PIECE, 0);
            _exit(0);
        }
        alarm(PATIENCE_MS / 1000);
        close(ends[0]);
        if (first)
            first();
        atomic_compare_exchange_strong(&shared->turn, &(int){0}, 1);
        await_turn(2);
        taken = PAGE;
        shared->taken = meanwhile();
        shared->written = written;
        close(ends[1]);
        shared->turn = 3;
        CHECK(wait_status(reader) == 0);
    }
}

static size_t count_bytes(void)
{
    CHECK(ioctl_int(ends[1], FIONREAD) == PIPE_BYTES - PAGE);
    return 0;
}

TEST_IN_CHILD(the_writer_sees_what_is_left)
{
    take_turns(NULL, count_bytes);
}

static void never_block(void)
{
    CHECK(fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0);
    CHECK_FAILS(put(1), EAGAIN);
}

static size_t use_the_room(void)
{
    CHECK(put(PIPE_BYTES) == PAGE);
    return 0;
}

TEST_IN_CHILD(the_writer_gets_the_room)
{
    take_turns(never_block, use_the_room);
}

static size_t poll_for_room(void)
{
    CHECK(events_now(ends[1]) == POLLOUT);
    return 0;
}

TEST_IN_CHILD(poll_finds_the_room)
{
    take_turns(NULL, poll_for_room);
}

static int poller;

static void watch_for_room(void)
{
    struct epoll_event event = {.events = EPOLLOUT | EPOLLET};
    poller = epoll_create1(0);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, ends[1], &event) == 0);
    CHECK(epoll_wait(poller, &event, 1, 0) == 0);
}

static size_t collect_event(void)
{
    CHECK(epoll_wait(poller, &(struct epoll_event){0}, 1, 0) == 1);
    return 0;
}

TEST_IN_CHILD(epoll_has_heard_of_the_room)
{
    take_turns(watch_for_room, collect_event);
}

static void write_and_wait(void)
{
    shared->turn = 1;
    CHECK(put(PAGE) == PAGE);
}

static size_t count_full(void)
{
    CHECK(ioctl_int(ends[1], FIONREAD) == PIPE_BYTES);
    return 0;
}

TEST_IN_CHILD(a_waiting_writer_wakes)
{
    take_turns(write_and_wait, count_full);
}

static size_t read_by_another_end(void)
{
    char path[64];
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[1]);
    int fd = open(path, O_RDONLY);
    take(fd, PIECE, PIECE);
    close(fd);
    return PIECE;
}

TEST_IN_CHILD(a_new_reader_goes_on_from_there)
{
    take_turns(NULL, read_by_another_end);
}

TEST_IN_CHILD(a_failed_or_short_read_loses_nothing)
{
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    for (int round = 0; round < 100; round++) {
        CHECK(put(PAGE + 3) == PAGE + 3);
        take_pieces(PAGE / 2);
        CHECK_FAILS(read(ends[0], BAD_POINTER, PIECE), EFAULT);
        take_pieces(PAGE / 4);
        CHECK_FAILS(read(ends[1], &round, 1), EBADF);
        take_pieces(PAGE / 4);
        take(ends[0], 0, 0);
        take(ends[0], PIECE, 3);
        CHECK_FAILS(read(ends[0], &round, 1), EAGAIN);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_writer_sees_what_is_left),
        cmocka_unit_test(the_writer_gets_the_room),
        cmocka_unit_test(poll_finds_the_room),
        cmocka_unit_test(epoll_has_heard_of_the_room),
        cmocka_unit_test(a_waiting_writer_wakes),
        cmocka_unit_test(a_new_reader_goes_on_from_there),
        cmocka_unit_test(a_failed_or_short_read_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
