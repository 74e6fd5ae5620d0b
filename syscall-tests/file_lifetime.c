/* Files and directories that lose or change their names while they are in use. These tests need
 * no privilege of the filesystem, so they can run in any kind of writable tree. */
#include <dirent.h>
#include <pthread.h>
#include <stdbool.h>

#include "files.h"

#define MANY_FILES 2000
#define RENAME_ROUNDS 300

TEST(deleted_file_stays_usable)
{
    int fd = open_with("a", "old");
    assert_ok(unlink("a"));
    make_file("a", "another");
    assert_int_equal(pwrite(fd, " and new", 8, 3), 8);
    assert_ok(ftruncate(fd, 7));
    assert_fd_holds(fd, "old and");
    assert_ok(fchmod(fd, 0600) | fsync(fd));
    assert_ok(futimens(fd, (struct timespec[]){{1, 0}, {2, 0}}));
    struct stat status = status_of_fd(fd);
    assert_int_equal(status.st_nlink, 0);
    assert_int_equal(status.st_size, 7);
    assert_int_equal(status.st_mode, S_IFREG | 0600);
    assert_int_equal(status.st_mtime, 2);
    assert_fd_is_named(fd, "/a (deleted)");
    assert_holds("a", "another");
    assert_int_equal(status_of("a").st_mode, S_IFREG | 0644);
    assert_ok(close(fd));
}

TEST(open_file_stays_usable_in_a_directory_that_may_not_be_searched)
{
    assert_ok(mkdir("dir", 0755));
    int fd = open_with("dir/a", "text");
    assert_ok(chmod("dir", 0));
    assert_ok(fchmod(fd, 0600));
    assert_ok(futimens(fd, (struct timespec[]){{1, 0}, {2, 0}}));
    assert_int_equal(status_of_fd(fd).st_mtime, 2);
    assert_ok(chmod("dir", 0755) | close(fd));
}

TEST(renamed_directory_takes_its_users_along)
{
    assert_ok(mkdir("staging", 0755) | mkdir("staging/sub", 0755) | mkdir("final", 0755));
    int file = open_with("staging/sub/a", "text");
    int dir = must_open("staging/sub", O_RDONLY);
    assert_ok(chdir("staging/sub"));
    assert_ok(rename("../../staging", "../../final/package"));

    char name[PATH_MAX];
    assert_non_null(getcwd(name, sizeof(name)));
    assert_in_scratch(name, "/final/package/sub");
    assert_fd_is_named(file, "/final/package/sub/a");
    assert_int_equal(write(file, "n", 1), 1);
    assert_ok(renameat(dir, "a", dir, "b"));
    assert_ok(mkdirat(dir, "c", 0755));
    assert_holds("b", "next");
    assert_holds("../../../final/package/sub/c/../b", "next");
    assert_fails(access("../../../staging", F_OK), ENOENT);
    assert_ok(close(file) | close(dir));
}

TEST(removed_directory_is_empty_and_stays_so)
{
    char bytes[PATH_MAX];
    assert_ok(mkdir("dir", 0755));
    int fd = must_open("dir", O_RDONLY);
    assert_ok(fchdir(fd));
    assert_ok(rmdir("../dir"));
    assert_ok(mkdir("../dir", 0755));
    assert_int_equal(status_of(".").st_nlink, 0);
    assert_fails(syscall(SYS_getcwd, bytes, sizeof(bytes)), ENOENT);
    assert_fails(open("a", O_CREAT, 0600), ENOENT);
    assert_fails(syscall(SYS_getdents64, fd, bytes, sizeof(bytes)), ENOENT);
    assert_ok(close(fd));
}

TEST(listing_while_deleting_gives_each_entry_once)
{
    assert_ok(mkdir("dir", 0755));
    for (int i = 0; i < MANY_FILES; i++) {
        char name[64];
        assert_ok(sprintf(name, "dir/%d-with-a-name-that-fills-several-reads", i));
        assert_ok(close(must_open(name, O_CREAT)));
    }
    bool seen[MANY_FILES] = {false};
    int count = 0;
    DIR *dir = opendir("dir");
    assert_non_null(dir);
    for (const struct dirent *entry; (entry = readdir(dir));) {
        if (entry->d_name[0] == '.')
            continue;
        long number = strtol(entry->d_name, NULL, 10);
        assert_false(seen[number]);
        seen[number] = true;
        count++;
        assert_ok(unlinkat(dirfd(dir), entry->d_name, 0));
    }
    assert_int_equal(count, MANY_FILES);
    assert_ok(closedir(dir) | rmdir("dir"));
}

TEST(listed_types_and_numbers_agree_with_lstat)
{
    assert_ok(mkdir("dir", 0755) | chdir("dir"));
    make_file("file", "");
    assert_ok(link("file", "hard") | symlink("file", "soft") | mkdir("sub", 0755));
    int count = 0;
    DIR *dir = opendir(".");
    assert_non_null(dir);
    for (const struct dirent *entry; (entry = readdir(dir)); count++) {
        struct stat status = status_of(entry->d_name);
        assert_int_equal(entry->d_type, IFTODT(status.st_mode));
        assert_int_equal(entry->d_ino, status.st_ino);
    }
    assert_int_equal(count, 6);
    assert_ok(closedir(dir));
}

static void *replace_repeatedly(void *failures)
{
    for (int i = 0; i < RENAME_ROUNDS; i++) {
        int fd = open("new", O_CREAT | O_WRONLY | O_EXCL, 0644);
        *(int *)failures += write(fd, "text", 4) != 4 || close(fd) || rename("new", "a");
    }
    return NULL;
}

TEST(name_that_is_being_replaced_is_never_missing)
{
    make_file("a", "text");
    pthread_t thread;
    int failures = 0;
    assert_int_equal(pthread_create(&thread, NULL, replace_repeatedly, &failures), 0);
    for (int i = 0; i < RENAME_ROUNDS; i++)
        assert_holds("a", "text");
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(deleted_file_stays_usable),
        SCRATCH_TEST(open_file_stays_usable_in_a_directory_that_may_not_be_searched),
        SCRATCH_TEST(renamed_directory_takes_its_users_along),
        SCRATCH_TEST(removed_directory_is_empty_and_stays_so),
        SCRATCH_TEST(listing_while_deleting_gives_each_entry_once),
        SCRATCH_TEST(listed_types_and_numbers_agree_with_lstat),
        SCRATCH_TEST(name_that_is_being_replaced_is_never_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
