/* Reading, writing, seeking, syncing, and copying between files. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "files.h"

static off_t position_of(int fd)
{
    return lseek(fd, 0, SEEK_CUR);
}

TEST(only_plain_calls_move_the_position)
{
    int fd = open_with("a", "");
    char bytes[8] = "";
    assert_int_equal(write(fd, "abcdef", 6), 6);
    assert_int_equal(pwrite(fd, "X", 1, 1), 1);
    assert_int_equal(read(fd, bytes, 1), 0);
    assert_int_equal(lseek(fd, -5, SEEK_END), 1);
    assert_int_equal(read(fd, bytes, 2), 2);
    assert_int_equal(pread(fd, bytes + 2, 5, 4), 2);
    assert_string_equal(bytes, "Xcef");
    assert_int_equal(position_of(fd), 3);
    assert_ok(close(fd));
}

TEST(errors_come_in_order)
{
    make_file("a", "text");
    int reader = must_open("a", O_RDONLY);
    int writer = must_open("a", O_WRONLY);
    int dir = must_open(".", O_RDONLY);
    int ends[2];
    char byte = 0;
    assert_ok(pipe(ends));
    assert_fails(read(writer, BAD_POINTER, 1), EBADF);
    assert_fails(write(reader, BAD_POINTER, 1), EBADF);
    assert_fails(read(reader, BAD_POINTER, 1), EFAULT);
    assert_fails(write(writer, BAD_POINTER, 1), EFAULT);
    assert_int_equal(write(writer, BAD_POINTER, 0), 0);
    assert_fails(read(dir, &byte, 1), EISDIR);
    assert_fails(pread(BAD_FD, &byte, 1, -1), EINVAL);
    assert_fails(pread(reader, &byte, 1, INT64_MAX), EINVAL);
    assert_fails(pread(ends[1], &byte, 1, 0), ESPIPE);
    assert_fails(lseek(ends[0], 0, SEEK_SET), ESPIPE);
    assert_fails(lseek(reader, -1, SEEK_SET), EINVAL);
    assert_fails(lseek(reader, 0, 5), EINVAL);
    assert_fails(lseek(reader, 4, SEEK_DATA), ENXIO);
    assert_int_equal(position_of(reader), 0);
    assert_ok(close(reader) | close(writer) | close(dir) | close(ends[0]) | close(ends[1]));
}

TEST(append_ignores_the_offset)
{
    make_file("a", "ab");
    int fd = must_open("a", O_RDWR | O_APPEND | O_SYNC);
    assert_int_equal(pwrite(fd, "c", 1, 0), 1);
    assert_int_equal(position_of(fd), 0);
    assert_int_equal(write(fd, "d", 1), 1);
    assert_int_equal(position_of(fd), 4);
    assert_fd_holds(fd, "abcd");
    assert_ok(close(fd));
}

TEST(vectors_gather_and_scatter)
{
    int fd = open_with("a", "");
    char head[3] = "";
    char tail[8] = "";
    struct iovec out[] = {{"ab", 2}, {NULL, 0}, {"cde", 3}};
    struct iovec in[] = {{head, 2}, {tail, 7}};
    assert_int_equal(writev(fd, out, 3), 5);
    assert_int_equal(pwritev(fd, out, 1, 3), 2);
    assert_int_equal(pwritev2(fd, out + 2, 1, 0, RWF_APPEND | RWF_DSYNC), 3);
    assert_fd_holds(fd, "abcabcde");
    assert_int_equal(preadv(fd, in, 2, 1), 7);
    assert_string_equal(head, "bc");
    assert_string_equal(tail, "abcde");
    assert_int_equal(preadv2(fd, in, 1, -1, 0), 2);
    assert_int_equal(readv(fd, in, 2), 1);
    assert_string_equal(head, "ed");

    assert_int_equal(readv(fd, in, 0), 0);
    assert_fails(readv(fd, in, IOV_MAX + 1), EINVAL);
    assert_fails(readv(fd, BAD_POINTER, 1), EFAULT);
    assert_fails(preadv(fd, in, 1, -1), EINVAL);
    assert_fails(preadv2(fd, in, 1, 0, 1 << 30), EOPNOTSUPP);
    assert_ok(close(fd));
}

TEST(size_limit_shortens_then_fails_with_a_signal)
{
    int fd = open_with("a", "");
    struct rlimit limit;
    sigset_t set = block_signal(SIGXFSZ);
    assert_ok(getrlimit(RLIMIT_FSIZE, &limit));
    assert_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){3, limit.rlim_max}));
    ssize_t first = write(fd, "abcde", 5);
    int second = write(fd, "f", 1) < 0 ? errno : 0;
    int third = ftruncate(fd, 4) < 0 ? errno : 0;
    assert_ok(setrlimit(RLIMIT_FSIZE, &limit)); /* Before anything is printed. */
    assert_int_equal(first, 3);
    assert_int_equal(second, EFBIG);
    assert_int_equal(third, EFBIG);
    assert_int_equal(sigtimedwait(&set, NULL, &(struct timespec){0}), SIGXFSZ);
    assert_fd_holds(fd, "abc");
    assert_ok(close(fd));
}

TEST(fallocate_grows_and_punches)
{
    int fd = open_with("a", "abcd");
    char bytes[4];
    assert_ok(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 8192));
    assert_int_equal(status_of_fd(fd).st_size, 4);
    assert_ok(fallocate(fd, 0, 10, 90));
    assert_int_equal(status_of_fd(fd).st_size, 100);
    assert_ok(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 1, 2));
    assert_int_equal(read(fd, bytes, 4), 4);
    assert_memory_equal(bytes, "a\0\0d", 4);

    int reader = must_open("a", O_RDONLY);
    assert_fails(fallocate(reader, 0, 0, 1), EBADF);
    assert_fails(fallocate(fd, 0, 0, 0), EINVAL);
    assert_fails(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 0, 1), EOPNOTSUPP);
    assert_fails(fallocate(fd, 0, INT64_MAX, 2), EFBIG);
    assert_ok(close(fd) | close(reader));
}

TEST(syncing_and_advice_need_storage)
{
    int fd = open_with("a", "text");
    int dir = must_open(".", O_RDONLY);
    int ends[2];
    assert_ok(pipe(ends));
    assert_ok(fsync(fd) | fdatasync(fd) | fsync(dir) | syncfs(ends[0]));
    assert_ok(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER));
    assert_int_equal(syscall(SYS_sync), 0);
    assert_ok(readahead(fd, 0, 4));
    assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL), 0);
    assert_fails(fsync(ends[0]), EINVAL);
    assert_fails(syncfs(BAD_FD), EBADF);
    assert_fails(sync_file_range(fd, -1, 0, 0), EINVAL);
    assert_fails(sync_file_range(ends[0], 0, 0, 0), ESPIPE);
    assert_fails(readahead(ends[0], 0, 1), EINVAL);
    assert_fails(readahead(ends[1], 0, 1), EBADF);
    assert_int_equal(posix_fadvise(fd, 0, 0, 99), EINVAL);
    assert_int_equal(posix_fadvise(ends[0], 0, 0, POSIX_FADV_NORMAL), ESPIPE);
    assert_ok(close(fd) | close(dir) | close(ends[0]) | close(ends[1]));
}

TEST(sendfile_moves_the_offset_or_the_position)
{
    int in = open_with("in", "abcdef");
    int out = open_with("out", "");
    off_t offset = 4;
    assert_int_equal(sendfile(out, in, &offset, 100), 2);
    assert_int_equal(offset, 6);
    assert_int_equal(sendfile(out, in, NULL, 3), 3);
    assert_int_equal(position_of(in), 3);
    assert_fd_holds(out, "efabc");

    assert_fails(sendfile(out, in, BAD_POINTER, 1), EFAULT);
    assert_fails(sendfile(out, in, &(off_t){-1}, 1), EINVAL);
    assert_fails(sendfile(BAD_FD, in, NULL, 1), EBADF);
    assert_ok(fcntl(out, F_SETFL, O_APPEND));
    assert_fails(sendfile(out, in, NULL, 1), EINVAL);
    assert_ok(close(in) | close(out));
}

TEST(sendfile_fills_a_pipe_and_returns)
{
    int in = open_with("in", "");
    int ends[2];
    assert_ok(pipe(ends) | ftruncate(in, 1 << 22));
    ssize_t sent = sendfile(ends[1], in, NULL, 1 << 22);
    assert_in_range(sent, 1, (1 << 22) - 1);
    assert_int_equal(position_of(in), sent);
    assert_ok(close(in) | close(ends[0]) | close(ends[1]));
}

TEST(copy_file_range_copies_between_regular_files)
{
    int in = open_with("in", "abcdef");
    int out = open_with("out", "0123");
    int dir = must_open(".", O_RDONLY);
    off64_t to = 2;
    assert_int_equal(copy_file_range(in, NULL, out, &to, 3, 0), 3);
    assert_int_equal(to, 5);
    assert_int_equal(copy_file_range(in, NULL, out, NULL, 1, 0), 1);
    assert_int_equal(position_of(out), 1);
    assert_fd_holds(out, "d1abc");
    assert_int_equal(copy_file_range(in, &(off64_t){9}, out, NULL, 1, 0), 0);

    assert_fails(copy_file_range(in, NULL, out, NULL, 1, 1), EINVAL);
    assert_fails(copy_file_range(in, &(off64_t){0}, in, &(off64_t){1}, 2, 0), EINVAL);
    assert_fails(copy_file_range(dir, NULL, out, NULL, 1, 0), EISDIR);
    assert_fails(copy_file_range(in, BAD_POINTER, out, NULL, 1, 0), EFAULT);
    assert_ok(close(in) | close(out) | close(dir));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(only_plain_calls_move_the_position),
        SCRATCH_TEST(errors_come_in_order),
        SCRATCH_TEST(append_ignores_the_offset),
        SCRATCH_TEST(vectors_gather_and_scatter),
        SCRATCH_TEST(size_limit_shortens_then_fails_with_a_signal),
        SCRATCH_TEST(fallocate_grows_and_punches),
        SCRATCH_TEST(syncing_and_advice_need_storage),
        SCRATCH_TEST(sendfile_moves_the_offset_or_the_position),
        SCRATCH_TEST(sendfile_fills_a_pipe_and_returns),
        SCRATCH_TEST(copy_file_range_copies_between_regular_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
