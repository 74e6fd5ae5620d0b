/* The open family, and how paths are resolved. */
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "files.h"

static long open2(int dirfd, const char *name, uint64_t flags, uint64_t resolve)
{
    struct open_how how = {.flags = flags, .resolve = resolve};
    return syscall(SYS_openat2, dirfd, name, &how, sizeof(how));
}

static void assert_opens(long fd, const char *name)
{
    assert_ok(fd);
    assert_int_equal(status_of_fd((int)fd).st_ino, status_of(name).st_ino);
    assert_ok(close((int)fd));
}

TEST(creates_with_the_umask_and_truncates)
{
    assert_opens(syscall(SYS_open, "a", O_CREAT | O_EXCL | O_WRONLY, 0777), "a");
    assert_int_equal(status_of("a").st_mode, S_IFREG | 0755);
    assert_fails(open("a", O_CREAT | O_EXCL, 0600), EEXIST);
    make_file("a", "text");
    assert_opens(open("a", O_CREAT, 0600), "a");
    assert_holds("a", "text");
    assert_opens(syscall(SYS_creat, "a", 0600), "a");
    assert_holds("a", "");
    assert_int_equal(status_of("a").st_mode, S_IFREG | 0755);
}

TEST(keeps_only_status_flags)
{
    int fd = must_open("a", O_CREAT | O_TRUNC | O_RDWR | O_APPEND | O_CLOEXEC | O_NOCTTY);
    assert_int_equal(fcntl(fd, F_GETFL), O_RDWR | O_APPEND | 0100000);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_ok(close(fd));
}

TEST(rejects_bad_names)
{
    make_file("file", "");
    assert_fails(open("", O_RDONLY), ENOENT);
    assert_fails(open(BAD_POINTER, O_RDONLY), EFAULT);
    assert_fails(open("missing/a", O_CREAT, 0600), ENOENT);
    assert_fails(open("file/a", O_RDONLY), ENOTDIR);
    assert_fails(open("file/", O_RDONLY), ENOTDIR);
    assert_fails(open("file/.", O_RDONLY), ENOTDIR);
    assert_fails(open("file", O_DIRECTORY), ENOTDIR);
    assert_fails(open("new/", O_CREAT, 0600), EISDIR);
    assert_fails(open(".", O_WRONLY), EISDIR);
    assert_fails(open(".", O_CREAT, 0600), EISDIR);
    assert_fails(open(name_of_length(NAME_MAX + 1), O_RDONLY), ENAMETOOLONG);
    assert_fails(open(name_of_length(PATH_MAX), O_RDONLY), ENAMETOOLONG);
    make_file(name_of_length(NAME_MAX), "");
}

TEST(starts_from_a_descriptor)
{
    assert_ok(mkdir("dir", 0755));
    int file = open_with("dir/a", "");
    int dir = must_open("dir", O_RDONLY);
    assert_opens(openat(dir, ".//..//dir/./a", O_RDONLY), "dir/a");
    assert_opens(openat(BAD_FD, "/../..", O_RDONLY), "/");
    assert_fails(openat(BAD_FD, "a", O_RDONLY), EBADF);
    assert_fails(openat(file, "a", O_RDONLY), ENOTDIR);
    assert_ok(close(file) | close(dir));
}

TEST(follows_links)
{
    assert_ok(mkdir("a", 0755) | mkdir("a/b", 0755));
    make_file("a/file", "");
    assert_ok(symlink("a/b", "deep") | symlink("deep/../file", "link"));
    assert_ok(symlink(scratch(), "absolute") | symlink("made", "dangling"));
    assert_opens(open("absolute/link", O_RDONLY), "a/file");
    assert_opens(open("deep/", O_NOFOLLOW), "a/b");
    assert_fails(open("link", O_NOFOLLOW), ELOOP);
    assert_fails(open("link/", O_RDONLY), ENOTDIR);
    assert_fails(open("dangling", O_CREAT | O_EXCL, 0600), EEXIST);
    assert_opens(open("dangling", O_CREAT, 0600), "made");
}

TEST(follows_forty_links_and_no_more)
{
    make_file("0", "end");
    for (int i = 1; i <= 41; i++) {
        char target[16];
        char name[16];
        assert_ok(sprintf(target, "%d", i - 1) | sprintf(name, "%d", i));
        assert_ok(symlink(target, name));
    }
    assert_holds("40", "end");
    assert_fails(open("41", O_RDONLY), ELOOP);
}

TEST(checks_permissions)
{
    become_unprivileged();
    assert_ok(mkdir("dir", 0700));
    int fd = open("dir/a", O_CREAT | O_RDWR, 0);
    assert_int_equal(write(fd, "x", 1), 1);
    assert_ok(fchmod(fd, 0400) | close(fd));
    assert_fails(open("dir/a", O_WRONLY), EACCES);
    assert_fails(open("dir/a", O_RDONLY | O_TRUNC), EACCES);
    assert_ok(chmod("dir", 0500));
    assert_fails(open("dir/b", O_CREAT, 0600), EACCES);
    assert_ok(chmod("dir", 0600));
    assert_fails(open("dir/a", O_RDONLY), EACCES);
    assert_ok(chmod("dir", 0700));
    assert_holds("dir/a", "x");
}

TEST(creates_nothing_without_a_free_descriptor)
{
    struct rlimit limit;
    assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
    assert_fails(open("a", O_CREAT, 0600), EMFILE);
    assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
    assert_fails(access("a", F_OK), ENOENT);
}

TEST(path_descriptor_only_names_a_file)
{
    assert_ok(symlink("nowhere", "link"));
    int fd = must_open("link", O_PATH | O_NOFOLLOW | O_RDWR);
    char target[16] = "";
    assert_int_equal(fcntl(fd, F_GETFL), O_PATH | O_NOFOLLOW);
    assert_true(S_ISLNK(status_of_fd(fd).st_mode));
    assert_int_equal(readlinkat(fd, "", target, sizeof(target)), 7);
    assert_fails(read(fd, target, 1), EBADF);
    assert_fails(fchmod(fd, 0600), EBADF);
    assert_fails(fcntl(fd, F_SETFL, 0), EBADF);
    assert_ok(close(fd));
}

TEST(unnamed_file_can_be_linked_unless_exclusive)
{
    assert_fails(open(".", O_TMPFILE | O_RDONLY, 0600), EINVAL);
    int fd = must_open(".", O_TMPFILE | O_RDWR);
    assert_int_equal(write(fd, "text", 4), 4);
    assert_int_equal(status_of_fd(fd).st_nlink, 0);
    assert_ok(linkat(AT_FDCWD, proc_name_of(fd), AT_FDCWD, "a", AT_SYMLINK_FOLLOW));
    assert_holds("a", "text");
    assert_ok(close(fd));

    fd = must_open(".", O_TMPFILE | O_RDWR | O_EXCL);
    assert_fails(linkat(AT_FDCWD, proc_name_of(fd), AT_FDCWD, "b", AT_SYMLINK_FOLLOW), ENOENT);
    assert_ok(close(fd));
}

TEST(pipe_opens_again_by_its_descriptor_name)
{
    int ends[2];
    assert_ok(pipe(ends));
    int again = must_open(proc_name_of(ends[1]), O_WRONLY | O_CREAT | O_TRUNC);
    char byte = 0;
    assert_int_equal(write(again, "x", 1), 1);
    assert_int_equal(read(ends[0], &byte, 1), 1);
    assert_int_equal(byte, 'x');
    assert_ok(close(again) | close(ends[0]) | close(ends[1]));

    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_fails(open(proc_name_of(ends[0]), O_RDWR), ENXIO);
    assert_ok(close(ends[0]) | close(ends[1]));
}

TEST(nameless_file_opens_again_with_its_own_position)
{
    int fds[] = {memfd_create("m", 0), open_with("a", "")};
    assert_ok(unlink("a"));
    for (int i = 0; i < 2; i++) {
        assert_int_equal(write(fds[i], "text", 4), 4);
        int again = must_open(proc_name_of(fds[i]), O_RDONLY);
        assert_int_equal(lseek(again, 0, SEEK_CUR), 0);
        assert_fd_holds(again, "text");
        assert_ok(close(again) | close(fds[i]));
    }
}

TEST(openat2_checks_its_struct)
{
    struct {
        struct open_how how;
        uint64_t extra;
    } big = {0};
    assert_opens(syscall(SYS_openat2, AT_FDCWD, ".", &big, sizeof(big)), ".");
    big.extra = 1;
    assert_fails(syscall(SYS_openat2, AT_FDCWD, ".", &big, sizeof(big)), E2BIG);
    assert_fails(syscall(SYS_openat2, AT_FDCWD, ".", &big, 8), EINVAL);
    assert_fails(syscall(SYS_openat2, AT_FDCWD, ".", BAD_POINTER, sizeof(big)), EFAULT);
    big.how.mode = 0600;
    assert_fails(syscall(SYS_openat2, AT_FDCWD, ".", &big, sizeof(big.how)), EINVAL);
    assert_fails(open2(AT_FDCWD, ".", UINT64_C(1) << 40, 0), EINVAL);
    assert_fails(open2(AT_FDCWD, ".", O_PATH | O_RDWR, 0), EINVAL);
    assert_fails(open2(AT_FDCWD, ".", 0, RESOLVE_BENEATH | RESOLVE_IN_ROOT), EINVAL);
    assert_fails(open2(AT_FDCWD, "a", O_CREAT, RESOLVE_CACHED), EAGAIN);
}

TEST(openat2_confines_the_walk)
{
    int fd = open_with("a", "");
    assert_ok(symlink("/a", "absolute") | symlink("a", "relative"));
    assert_opens(open2(AT_FDCWD, "relative", 0, RESOLVE_BENEATH), "a");
    assert_fails(open2(AT_FDCWD, "..", 0, RESOLVE_BENEATH), EXDEV);
    assert_fails(open2(AT_FDCWD, "/", 0, RESOLVE_BENEATH), EXDEV);
    assert_fails(open2(AT_FDCWD, "absolute", 0, RESOLVE_BENEATH), EXDEV);
    assert_opens(open2(AT_FDCWD, "/absolute", 0, RESOLVE_IN_ROOT), "a");
    assert_fails(open2(AT_FDCWD, "relative", 0, RESOLVE_NO_SYMLINKS), ELOOP);
    assert_fails(open2(AT_FDCWD, proc_name_of(fd), 0, RESOLVE_NO_MAGICLINKS), ELOOP);
    assert_fails(open2(AT_FDCWD, "/proc/self", 0, RESOLVE_NO_XDEV), EXDEV);
    assert_ok(close(fd));
}

/* Linux asks for another try if anything on the host is renamed or mounted during the walk. */
static long open2_through_dots(const char *name, uint64_t resolve)
{
    long fd;
    while ((fd = open2(AT_FDCWD, name, 0, resolve)) < 0 && errno == EAGAIN)
        continue;
    return fd;
}

TEST(openat2_climbs_only_as_far_as_its_start)
{
    make_file("a", "");
    assert_ok(mkdir("sub", 0755));
    assert_opens(open2_through_dots("sub/../a", RESOLVE_BENEATH), "a");
    assert_fails(open2_through_dots("sub/../../a", RESOLVE_BENEATH), EXDEV);
    assert_opens(open2_through_dots("sub/../../a", RESOLVE_IN_ROOT), "a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(creates_with_the_umask_and_truncates),
        SCRATCH_TEST(keeps_only_status_flags),
        SCRATCH_TEST(rejects_bad_names),
        SCRATCH_TEST(starts_from_a_descriptor),
        SCRATCH_TEST(follows_links),
        SCRATCH_TEST(follows_forty_links_and_no_more),
        SCRATCH_TEST(checks_permissions),
        SCRATCH_TEST(creates_nothing_without_a_free_descriptor),
        SCRATCH_TEST(path_descriptor_only_names_a_file),
        SCRATCH_TEST(unnamed_file_can_be_linked_unless_exclusive),
        SCRATCH_TEST(pipe_opens_again_by_its_descriptor_name),
        SCRATCH_TEST(nameless_file_opens_again_with_its_own_position),
        SCRATCH_TEST(openat2_checks_its_struct),
        SCRATCH_TEST(openat2_confines_the_walk),
        SCRATCH_TEST(openat2_climbs_only_as_far_as_its_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
