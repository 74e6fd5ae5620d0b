/* The simple devices and the links in /dev. */
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "terminals.h"

static const char zeros[64];

TEST(nodes_have_the_usual_numbers)
{
    static const struct {
        const char *name;
        unsigned major, minor;
    } nodes[] = {
        {"/dev/null", 1, 3},   {"/dev/zero", 1, 5},    {"/dev/full", 1, 7},
        {"/dev/random", 1, 8}, {"/dev/urandom", 1, 9}, {"/dev/tty", 5, 0},
    };
    for (size_t i = 0; i < sizeof(nodes) / sizeof(nodes[0]); i++) {
        assert_int_equal(status_of(nodes[i].name).st_mode, S_IFCHR | 0666);
        assert_int_equal(status_of(nodes[i].name).st_rdev, makedev(nodes[i].major, nodes[i].minor));
    }
    assert_int_equal(status_of("/dev/shm").st_mode, S_IFDIR | S_ISVTX | 0777);
}

TEST(null_takes_all_and_gives_nothing)
{
    int fd = must_open("/dev/null", O_RDWR | O_TRUNC);
    assert_int_equal(write(fd, BAD_POINTER, 100), 100);
    assert_int_equal(pread(fd, &(char){0}, 1, 7), 0);
    assert_int_equal(lseek(fd, 100, SEEK_SET), 0);
    assert_fails(tcgetattr(fd, &(struct termios){0}), ENOTTY);
    assert_fails(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0), ENODEV);
    assert_fails(fsync(fd), EINVAL);
    assert_ok(close(fd));
}

TEST(zero_and_full_give_zeros)
{
    int fds[] = {must_open("/dev/zero", O_RDWR), must_open("/dev/full", O_RDWR)};
    assert_writes(fds[0], "gone");
    assert_fails(write(fds[1], "x", 1), ENOSPC);
    for (int i = 0; i < 2; i++) {
        char bytes[sizeof(zeros)] = "not zero";
        assert_int_equal(read(fds[i], bytes, sizeof(bytes)), sizeof(bytes));
        assert_memory_equal(bytes, zeros, sizeof(zeros));
        assert_fails(read(fds[i], BAD_POINTER, 1), EFAULT);
        assert_ok(close(fds[i]));
    }
}

TEST_IN_CHILD(a_shared_map_of_zero_is_shared_with_children)
{
    int fd = must_open("/dev/zero", O_RDWR);
    char *shared = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    char *private = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    pid_t child = fork_child();
    if (child == 0) {
        *shared = *private = 1;
        _exit(0);
    }
    assert_exits(child, 0);
    assert_int_equal(*shared, 1);
    assert_int_equal(*private, 0);
}

TEST(random_devices_fill_long_reads)
{
    static char bytes[3 << 20];
    const char *tail = bytes + sizeof(bytes) - sizeof(zeros);
    char previous[sizeof(zeros)] = "";
    for (int i = 0; i < 2; i++) {
        int fd = must_open(i ? "/dev/random" : "/dev/urandom", O_RDONLY);
        assert_int_equal(ready(fd, POLLIN), POLLIN);
        assert_int_equal(read(fd, bytes, sizeof(bytes)), sizeof(bytes));
        assert_memory_not_equal(tail, previous, sizeof(previous));
        memcpy(previous, tail, sizeof(previous));
        assert_ok(close(fd));
    }
}

TEST_IN_CHILD(streams_can_be_opened_by_name)
{
    int ends[2];
    assert_ok(pipe(ends));
    assert_ok(dup2(ends[0], STDIN_FILENO));
    assert_ok(dup2(ends[1], STDOUT_FILENO));
    assert_writes(must_open("/dev/stdout", O_WRONLY | O_CREAT | O_TRUNC), "one ");
    assert_writes(must_open("/dev/fd/1", O_WRONLY | O_APPEND), "two");
    assert_ok(utimensat(AT_FDCWD, "/dev/stdout", NULL, 0));
    expect(must_open("/dev/stdin", O_RDONLY), "one two");

    struct pty pty = open_pty();
    assert_ok(dup2(pty.slave, STDOUT_FILENO));
    assert_writes(must_open("/dev/stdout", O_WRONLY | O_NOCTTY), "three");
    expect(pty.master, "three");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_have_the_usual_numbers),
        cmocka_unit_test(null_takes_all_and_gives_nothing),
        cmocka_unit_test(zero_and_full_give_zeros),
        cmocka_unit_test(a_shared_map_of_zero_is_shared_with_children),
        cmocka_unit_test(random_devices_fill_long_reads),
        cmocka_unit_test(streams_can_be_opened_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
