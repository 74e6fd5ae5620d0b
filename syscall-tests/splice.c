/* splice, tee and vmsplice. */
#include <sys/eventfd.h>
#include <sys/uio.h>

#include "channels.h"

static int scratch_file(int flags)
{
    int fd = open("/tmp", O_TMPFILE | O_RDWR | flags, 0600);
    assert_ok(fd);
    return fd;
}

TEST(offsets_stand_in_for_the_position)
{
    int ends[2], file = scratch_file(0);
    loff_t offset = 2;
    assert_ok(pipe(ends));
    assert_writes(file, "abcdef");
    assert_int_equal(splice(file, &offset, ends[1], NULL, 3, 0), 3);
    assert_int_equal(offset, 5);
    assert_int_equal(splice(file, NULL, ends[1], NULL, 3, 0), 0);
    offset = 0;
    assert_int_equal(splice(ends[0], NULL, file, &offset, 2, 0), 2);
    assert_int_equal(offset, 2);
    assert_int_equal(splice(ends[0], NULL, file, NULL, 100, 0), 1);
    assert_int_equal(lseek(file, 0, SEEK_SET), 0);
    assert_reads(file, "cdcdefe");
    close_all(ends[0], ends[1], file);
}

TEST(tee_copies_and_splice_moves)
{
    int from[2], to[2];
    assert_ok(pipe(from));
    assert_ok(pipe(to));
    assert_fails(tee(from[0], to[1], 9, SPLICE_F_NONBLOCK), EAGAIN);
    assert_writes(from[1], "abc");
    assert_int_equal(tee(from[0], to[1], 9, 0), 3);
    assert_int_equal(splice(from[0], NULL, to[1], NULL, 2, 0), 2);
    assert_reads(to[0], "abcab");
    assert_reads(from[0], "c");
    assert_fails(tee(from[0], from[1], 9, 0), EINVAL);
    close_all(from[1]);
    assert_int_equal(splice(from[0], NULL, to[1], NULL, 2, 0), 0);
    close_all(from[0], to[0], to[1]);
}

TEST(sockets_splice_both_ways)
{
    int ends[2], sockets[2];
    assert_ok(pipe(ends));
    tcp_pair("127.0.0.1", sockets);
    assert_writes(sockets[0], "echo");
    assert_int_equal(splice(sockets[1], NULL, ends[1], NULL, 100, 0), 4);
    assert_int_equal(splice(ends[0], NULL, sockets[1], NULL, 100, 0), 4);
    assert_reads(sockets[0], "echo");
    close_all(ends[0], ends[1], sockets[0], sockets[1]);
}

TEST(wrong_ends_are_refused)
{
    int ends[2], file = scratch_file(0), log = scratch_file(O_APPEND), event = eventfd(1, 0);
    loff_t offset = 0;
    assert_ok(pipe(ends));
    assert_writes(ends[1], "12345678");
    assert_fails(splice(file, NULL, file, NULL, 1, 0), EINVAL);
    assert_fails(splice(ends[0], NULL, log, NULL, 1, 0), EINVAL);
    assert_fails(splice(ends[0], NULL, event, NULL, 8, 0), EINVAL);
    assert_fails(splice(ends[0], NULL, file, NULL, 1, 0x100), EINVAL);
    assert_fails(splice(ends[0], &offset, file, NULL, 1, 0), ESPIPE);
    assert_fails(splice(ends[1], NULL, file, NULL, 1, 0), EBADF);
    assert_fails(splice(ends[0], NULL, file, BAD_POINTER, 1, 0), EFAULT);
    assert_fails(tee(ends[0], file, 1, 0), EINVAL);
    assert_reads(ends[0], "12345678");
    close_all(ends[0], ends[1], file, log, event);
}

TEST(vmsplice_moves_what_fits)
{
    static char bytes[100000] = "start";
    struct iovec all = {bytes, sizeof(bytes)}, five = {bytes + 70000, 5};
    int ends[2], file = scratch_file(0);
    assert_ok(pipe(ends));
    ssize_t count = vmsplice(ends[1], &all, 1, 0);
    assert_in_range(count, 60000, 65536);
    assert_fails(vmsplice(ends[1], &all, 1, SPLICE_F_NONBLOCK), EAGAIN);
    assert_int_equal(vmsplice(ends[0], &five, 1, 0), 5);
    assert_string_equal(five.iov_base, "start");
    assert_fails(vmsplice(file, &all, 1, 0), EBADF);
    close_all(ends[0], ends[1], file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(offsets_stand_in_for_the_position),
        cmocka_unit_test(tee_copies_and_splice_moves),
        cmocka_unit_test(sockets_splice_both_ways),
        cmocka_unit_test(wrong_ends_are_refused),
        cmocka_unit_test(vmsplice_moves_what_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
