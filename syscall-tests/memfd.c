/* memfd_create and seals. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"
#include "pages.h"

#define PUNCH (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)

static int sealed_page(int seals)
{
    int fd = memfd_create("sealed", MFD_ALLOW_SEALING);
    assert_ok(fd);
    assert_ok(ftruncate(fd, PAGE));
    assert_ok(fcntl(fd, F_ADD_SEALS, seals));
    assert_int_equal(fcntl(fd, F_GET_SEALS) & seals, seals);
    return fd;
}

TEST(is_an_empty_unlinked_file_with_its_name_in_proc)
{
    int fd = memfd_create("a name", MFD_CLOEXEC);
    struct stat status;
    assert_ok(fstat(fd, &status));
    assert_true(S_ISREG(status.st_mode));
    assert_int_equal(status.st_size, 0);
    assert_int_equal(status.st_nlink, 0);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_int_equal(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDWR);
    char target[64] = "";
    assert_ok(readlink(proc_name_of(fd), target, sizeof(target) - 1));
    assert_string_equal(target, "/memfd:a name (deleted)");
    assert_ok(close(fd));
}

TEST(refuses_bad_names_and_flags)
{
    char name[251] = "";
    memset(name, 'n', 249);
    assert_ok(close(memfd_create(name, 0)));
    name[249] = 'n';
    assert_fails(memfd_create(name, 0), EINVAL);
    assert_fails(memfd_create(BAD_POINTER, 0), EFAULT);
    assert_fails(memfd_create("", 0x100), EINVAL);
}

TEST(sealing_must_be_allowed_and_can_be_ended)
{
    int plain = memfd_create("plain", 0);
    assert_int_equal(fcntl(plain, F_GET_SEALS), F_SEAL_SEAL);
    assert_fails(fcntl(plain, F_ADD_SEALS, F_SEAL_GROW), EPERM);
    assert_ok(close(plain));

    int fd = sealed_page(0);
    assert_fails(fcntl(fd, F_ADD_SEALS, 0x1000), EINVAL);
    int reader = open(proc_name_of(fd), O_RDONLY);
    assert_fails(fcntl(reader, F_ADD_SEALS, F_SEAL_GROW), EPERM);
    assert_ok(fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL));
    assert_int_equal(fcntl(reader, F_GET_SEALS), F_SEAL_SEAL);
    assert_fails(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW), EPERM);
    assert_ok(close(reader));
    assert_ok(close(fd));
}

TEST(size_seals_hold_against_every_way_to_resize)
{
    int fd = sealed_page(F_SEAL_GROW | F_SEAL_SHRINK);
    assert_fails(ftruncate(fd, PAGE + 1), EPERM);
    assert_fails(ftruncate(fd, PAGE - 1), EPERM);
    assert_fails(open(proc_name_of(fd), O_RDWR | O_TRUNC), EPERM);
    assert_fails(pwrite(fd, "x", 1, PAGE), EPERM);
    assert_fails(fallocate(fd, 0, 0, PAGE + 1), EPERM);
    assert_int_equal(pwrite(fd, "x", 1, PAGE - 1), 1);
    assert_ok(ftruncate(fd, PAGE));
    assert_ok(close(fd));
}

TEST(write_seal_waits_for_writable_mappings_to_go)
{
    int fd = sealed_page(0);
    char *shared = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(shared, MAP_FAILED);
    assert_fails(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
    assert_ok(munmap(shared, PAGE));
    assert_ok(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));

    assert_fails(write(fd, "x", 1), EPERM);
    assert_fails(fallocate(fd, PUNCH, 0, PAGE), EPERM);
    assert_fails(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0), EPERM);
    char *private = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    assert_ptr_not_equal(private, MAP_FAILED);
    private[0] = 'x';
    char byte = 1;
    assert_int_equal(pread(fd, &byte, 1, 0), 1);
    assert_int_equal(byte, 0);
    assert_ok(munmap(private, PAGE));
    assert_ok(close(fd));
}

TEST(future_write_seal_leaves_only_earlier_mappings_writable)
{
    int fd = sealed_page(0);
    char *earlier = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ok(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
    char *later = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(later, MAP_FAILED);
    assert_fails(mprotect(later, PAGE, PROT_READ | PROT_WRITE), EACCES);
    assert_fails(write(fd, "x", 1), EPERM);
    earlier[7] = 'x';
    assert_int_equal(later[7], 'x');
    assert_ok(munmap(earlier, PAGE));
    assert_ok(munmap(later, PAGE));
    assert_ok(close(fd));
}

TEST(can_be_executed)
{
    static const char script[] = "#!/bin/sh\nexit 9\n";
    int fd = memfd_create("script", 0);
    assert_int_equal(write(fd, script, sizeof(script) - 1), sizeof(script) - 1);
    pid_t child = fork();
    if (child == 0) {
        fexecve(fd, (char *[]){"script", NULL}, (char *[]){NULL});
        _exit(1);
    }
    assert_exits(child, 9);
    assert_ok(close(fd));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_an_empty_unlinked_file_with_its_name_in_proc),
        cmocka_unit_test(refuses_bad_names_and_flags),
        cmocka_unit_test(sealing_must_be_allowed_and_can_be_ended),
        cmocka_unit_test(size_seals_hold_against_every_way_to_resize),
        cmocka_unit_test(write_seal_waits_for_writable_mappings_to_go),
        cmocka_unit_test(future_write_seal_leaves_only_earlier_mappings_writable),
        cmocka_unit_test(can_be_executed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
