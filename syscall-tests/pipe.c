/* Pipes and FIFOs. */
#include <limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "channels.h"
#include "files.h"

TEST(bad_arguments_leave_no_descriptors)
{
    int ends[2], next = dup(2);
    close_all(next);
    assert_fails(pipe2(ends, O_APPEND), EINVAL);
    assert_fails(syscall(SYS_pipe, BAD_POINTER), EFAULT);
    assert_ok(pipe2(ends, O_CLOEXEC | O_NONBLOCK));
    assert_int_equal(ends[0], next);
    assert_int_equal(fcntl(ends[1], F_GETFD), FD_CLOEXEC);
    assert_int_equal(fcntl(ends[0], F_GETFL), O_RDONLY | O_NONBLOCK);
    assert_int_equal(fcntl(ends[1], F_GETFL), O_WRONLY | O_NONBLOCK);
    assert_fails(write(ends[0], "x", 1), EBADF);
    assert_fails(lseek(ends[0], 0, SEEK_CUR), ESPIPE);
    close_all(ends[0], ends[1]);
}

TEST(reader_sees_data_then_the_end)
{
    int ends[2];
    assert_ok(pipe2(ends, O_NONBLOCK));
    assert_fails(read(ends[0], ends, 1), EAGAIN);
    assert_writes(ends[1], "ab");
    assert_writes(ends[1], "cd");
    assert_int_equal(ioctl_int(ends[0], FIONREAD), 4);
    close_all(ends[1]);
    assert_int_equal(events_now(ends[0]), POLLIN | POLLHUP);
    assert_reads(ends[0], "abcd");
    assert_int_equal(events_now(ends[0]), POLLHUP);
    assert_reads(ends[0], "");
    close_all(ends[0]);
}

TEST(bad_buffer_fails_and_moves_nothing)
{
    int ends[2];
    assert_ok(pipe(ends));
    assert_fails(write(ends[1], BAD_POINTER, 8), EFAULT);
    assert_writes(ends[1], "kept");
    assert_fails(read(ends[0], BAD_POINTER, 8), EFAULT);
    assert_reads(ends[0], "kept");
    close_all(ends[0], ends[1]);
}

TEST(writer_without_reader_gets_sigpipe)
{
    int ends[2];
    block_signal(SIGPIPE);
    assert_ok(pipe(ends));
    close_all(ends[0]);
    assert_int_equal(events_now(ends[1]), POLLOUT | POLLERR);
    assert_int_equal(write(ends[1], "", 0), 0);
    assert_fails(write(ends[1], "x", 1), EPIPE);
    assert_int_equal(take_signal(SIGPIPE, NULL, 0), SIGPIPE);
    close_all(ends[1]);
}

TEST(room_comes_back_a_page_at_a_time)
{
    static char block[3 * PIPE_BUF];
    int ends[2];
    assert_ok(pipe2(ends, O_NONBLOCK));
    assert_int_equal(fill(ends[1]), 65536);
    drain(ends[0], PIPE_BUF - 1);
    assert_int_equal(events_now(ends[1]), 0);
    assert_fails(write(ends[1], block, 1), EAGAIN);
    drain(ends[0], 1);
    assert_int_equal(events_now(ends[1]), POLLOUT);
    assert_int_equal(write(ends[1], block, sizeof(block)), PIPE_BUF);
    close_all(ends[0], ends[1]);
}

TEST(small_writes_are_never_interleaved)
{
    enum {
        WRITERS = 3,
        RECORDS = 100,
        SIZE = PIPE_BUF - 7
    };
    char record[SIZE];
    int ends[2];
    pid_t writers[WRITERS];
    assert_ok(pipe(ends));
    for (int i = 0; i < WRITERS; i++) {
        if ((writers[i] = fork()) == 0) {
            memset(record, 'a' + i, SIZE);
            for (int n = 0; n < RECORDS; n++) {
                if (write(ends[1], record, SIZE) != SIZE)
                    _exit(1);
            }
            _exit(0);
        }
    }
    for (int n = 0; n < WRITERS * RECORDS; n++) {
        assert_int_equal(read(ends[0], record, SIZE), SIZE);
        assert_memory_equal(record, record + 1, SIZE - 1);
    }
    for (int i = 0; i < WRITERS; i++)
        assert_exits(writers[i], 0);
    close_all(ends[0], ends[1]);
}

TEST(large_write_blocks_until_all_is_read)
{
    int ends[2];
    assert_ok(pipe(ends));
    assert_carries_bulk(ends[0], ends[1]);
    close_all(ends[0], ends[1]);
}

TEST(size_is_a_power_of_two_that_holds_the_data)
{
    int ends[2];
    assert_ok(pipe2(ends, O_NONBLOCK));
    assert_int_equal(fcntl(ends[0], F_GETPIPE_SZ), 65536);
    assert_int_equal(fcntl(ends[0], F_SETPIPE_SZ, 1), 4096);
    assert_int_equal(fcntl(ends[1], F_SETPIPE_SZ, 9000), 16384);
    assert_int_equal(fill(ends[1]), 16384);
    assert_fails(fcntl(ends[1], F_SETPIPE_SZ, 8192), EBUSY);
    assert_fails(fcntl(ends[1], F_SETPIPE_SZ, 0x80000001U), EINVAL);
    close_all(ends[0], ends[1]);
}

TEST(direct_writes_are_packets)
{
    int ends[2];
    char byte;
    assert_ok(pipe2(ends, O_DIRECT | O_NONBLOCK));
    assert_writes(ends[1], "one");
    assert_writes(ends[1], "two");
    assert_writes(ends[1], "three");
    assert_reads(ends[0], "one");
    assert_int_equal(read(ends[0], &byte, 1), 1);
    assert_reads(ends[0], "three");
    for (int i = 0; i < 16; i++)
        assert_writes(ends[1], "x");
    assert_fails(write(ends[1], "x", 1), EAGAIN);
    close_all(ends[0], ends[1]);
}

TEST(pipe_opens_again_through_proc)
{
    int ends[2];
    assert_ok(pipe(ends));
    close_all(ends[1]);
    const char *name = proc_name_of(ends[0]);
    int reader = open(name, O_RDONLY), writer = open(name, O_WRONLY);
    assert_writes(writer, "again");
    assert_reads(reader, "again");
    close_all(ends[0], reader, writer);
}

TEST(fifo_ends_wait_for_each_other)
{
    const char *name = "fifo";
    assert_ok(mkfifo(name, 0600));
    assert_fails(open(name, O_WRONLY | O_NONBLOCK), ENXIO);

    int reader = open(name, O_RDONLY | O_NONBLOCK);
    assert_int_equal(events_now(reader), 0);
    int writer = open(name, O_WRONLY);
    assert_writes(writer, "lost");
    close_all(writer);
    assert_int_equal(events_now(reader), POLLIN | POLLHUP);
    close_all(reader);

    pid_t child = fork();
    if (child == 0)
        _exit(write(open(name, O_WRONLY), "hello", 5) != 5);
    reader = open(name, O_RDONLY);
    assert_reads(reader, "hello");
    assert_reads(reader, "");
    assert_exits(child, 0);
    close_all(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_arguments_leave_no_descriptors),
        cmocka_unit_test(reader_sees_data_then_the_end),
        cmocka_unit_test(bad_buffer_fails_and_moves_nothing),
        cmocka_unit_test(writer_without_reader_gets_sigpipe),
        cmocka_unit_test(room_comes_back_a_page_at_a_time),
        cmocka_unit_test(small_writes_are_never_interleaved),
        cmocka_unit_test(large_write_blocks_until_all_is_read),
        cmocka_unit_test(size_is_a_power_of_two_that_holds_the_data),
        cmocka_unit_test(direct_writes_are_packets),
        cmocka_unit_test(pipe_opens_again_through_proc),
        SCRATCH_TEST(fifo_ends_wait_for_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
