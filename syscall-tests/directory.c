/* Listing directories, and the root, working directory and umask. */
#include <dirent.h>

#include "files.h"

TEST(listing_resumes_at_any_position)
{
    make_file("a", "");
    make_file("b", "");
    int fd = must_open(".", O_RDONLY);
    struct dirent64 entries[4];
    const size_t one_entry = 24;
    for (int i = 0; i < 4; i++)
        assert_int_equal(getdents64(fd, &entries[i], one_entry), one_entry);
    struct dirent64 again;
    assert_int_equal(getdents64(fd, &again, one_entry), 0);
    for (int i = 3; i >= 0; i--) {
        assert_ok(lseek(fd, i > 0 ? entries[i - 1].d_off : 0, SEEK_SET));
        assert_int_equal(getdents64(fd, &again, one_entry), one_entry);
        assert_string_equal(again.d_name, entries[i].d_name);
    }
    assert_ok(close(fd));
}

TEST(old_listing_has_the_type_last)
{
    int fd = must_open(".", O_RDONLY);
    char entry[24];
    assert_int_equal(syscall(SYS_getdents, fd, entry, sizeof(entry)), sizeof(entry));
    assert_int_equal(entry[18], '.');
    assert_int_equal(entry[23], DT_DIR);
    assert_ok(close(fd));
}

TEST(listing_checks_its_arguments)
{
    int file = open_with("a", "");
    int dir = must_open(".", O_RDONLY);
    char bytes[256];
    assert_fails(getdents64(file, bytes, sizeof(bytes)), ENOTDIR);
    assert_fails(getdents64(BAD_FD, bytes, sizeof(bytes)), EBADF);
    assert_fails(getdents64(dir, bytes, 8), EINVAL);
    assert_fails(getdents64(dir, BAD_POINTER, sizeof(bytes)), EFAULT);
    assert_int_equal(getdents64(dir, bytes, sizeof(bytes)), 3 * 24);
    assert_ok(close(file) | close(dir));
}

TEST(working_directory_has_its_real_name)
{
    char name[PATH_MAX];
    assert_ok(mkdir("dir", 0755) | symlink("dir", "link"));
    assert_ok(chdir("link"));
    long size = syscall(SYS_getcwd, name, sizeof(name));
    assert_in_scratch(name, "/dir");
    assert_int_equal(size, strlen(name) + 1);
    assert_fails(syscall(SYS_getcwd, name, size - 1), ERANGE);
    assert_fails(syscall(SYS_getcwd, BAD_POINTER, size), EFAULT);
}

TEST(only_a_searchable_directory_can_be_entered)
{
    become_unprivileged();
    int file = open_with("a", "");
    assert_ok(mkdir("closed", 0600));
    assert_fails(chdir("a"), ENOTDIR);
    assert_fails(fchdir(file), ENOTDIR);
    assert_fails(fchdir(BAD_FD), EBADF);
    assert_fails(chdir("closed"), EACCES);
    assert_fails(chroot("."), EPERM);
    assert_ok(close(file));
}

TEST(new_root_holds_dot_dot_and_links)
{
    skip_unless_root();
    assert_ok(mkdir("jail", 0755) | symlink("/../inside", "jail/link"));
    make_file("jail/inside", "");
    pid_t child = fork();
    if (child == 0) {
        char name[PATH_MAX];
        if (chroot("jail") || syscall(SYS_getcwd, name, sizeof(name)) < 0 || name[0] != '(')
            _exit(1);
        if (chdir("/../..") || access("../link", F_OK) || access("../jail", F_OK) == 0)
            _exit(2);
        _exit(getcwd(name, sizeof(name)) && strcmp(name, "/") == 0 ? 0 : 3);
    }
    assert_exits(child, 0);
}

TEST(umask_keeps_nine_bits)
{
    assert_int_equal(umask(07027), 022);
    assert_ok(mkdir("dir", 0777));
    assert_int_equal(status_of("dir").st_mode, S_IFDIR | 0750);
    assert_int_equal(umask(022), 027);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(listing_resumes_at_any_position),
        SCRATCH_TEST(old_listing_has_the_type_last),
        SCRATCH_TEST(listing_checks_its_arguments),
        SCRATCH_TEST(working_directory_has_its_real_name),
        SCRATCH_TEST(only_a_searchable_directory_can_be_entered),
        SCRATCH_TEST(new_root_holds_dot_dot_and_links),
        SCRATCH_TEST(umask_keeps_nine_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
