/* Reading and changing a file's attributes, extended ones included. */
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include "files.h"

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

TEST(stat_calls_agree)
{
    int fd = open_with("a", "text");
    assert_ok(symlink("a", "link"));
    struct stat by_name;
    struct stat other;
    assert_ok(syscall(SYS_stat, "link", &by_name));
    assert_int_equal(by_name.st_mode, S_IFREG | 0644);
    assert_int_equal(by_name.st_size, 4);
    assert_int_equal(by_name.st_uid, geteuid());
    assert_ok(syscall(SYS_fstat, fd, &other));
    assert_memory_equal(&other, &by_name, sizeof(other));
    assert_ok(fstatat(fd, "", &other, AT_EMPTY_PATH));
    assert_memory_equal(&other, &by_name, sizeof(other));
    assert_ok(syscall(SYS_lstat, "link", &other));
    assert_int_equal(other.st_mode, S_IFLNK | 0777);
    assert_int_equal(other.st_size, 1);

    struct statx extended;
    assert_ok(statx(AT_FDCWD, "link", AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &extended));
    assert_int_equal(extended.stx_mask & STATX_BASIC_STATS, STATX_BASIC_STATS);
    assert_int_equal(extended.stx_ino, by_name.st_ino);
    assert_int_equal(extended.stx_mtime.tv_nsec, by_name.st_mtim.tv_nsec);
    assert_ok(close(fd));
}

TEST(stat_calls_check_their_arguments)
{
    struct stat status;
    struct statx extended;
    assert_fails(stat("", &status), ENOENT);
    assert_fails(stat(".", BAD_POINTER), EFAULT);
    assert_fails(syscall(SYS_fstat, BAD_FD, &status), EBADF);
    assert_fails(fstatat(AT_FDCWD, ".", &status, 1), EINVAL);
    assert_fails(statx(AT_FDCWD, ".", 0, STATX__RESERVED, &extended), EINVAL);
    assert_fails(statx(AT_FDCWD, ".", AT_STATX_SYNC_TYPE, 0, &extended), EINVAL);
    assert_fails(syscall(SYS_statx, 0, NULL, 0, 0, NULL), EFAULT);
}

TEST(statfs_names_the_filesystem)
{
    struct statfs usage;
    int ends[2];
    assert_ok(statfs("/proc", &usage));
    assert_int_equal(usage.f_type, PROC_SUPER_MAGIC);
    assert_ok(pipe(ends));
    assert_ok(fstatfs(ends[0], &usage));
    assert_int_equal(usage.f_type, PIPEFS_MAGIC);
    assert_ok(statfs(".", &usage));
    assert_int_equal(usage.f_namelen, NAME_MAX);
    assert_in_range(usage.f_bavail, 1, usage.f_blocks);
    assert_fails(statfs("missing", &usage), ENOENT);
    assert_fails(fstatfs(ends[0], BAD_POINTER), EFAULT);
    assert_ok(close(ends[0]) | close(ends[1]));
}

TEST(access_uses_the_real_or_the_effective_user)
{
    become_unprivileged();
    make_file("a", "");
    assert_ok(chmod("a", 0400) | symlink("missing", "link"));
    assert_ok(syscall(SYS_faccessat, AT_FDCWD, "a", R_OK));
    assert_int_equal(access("a", W_OK), getuid() == 0 ? 0 : -1);
    assert_fails(access("a", X_OK), EACCES);
    assert_fails(syscall(SYS_faccessat2, AT_FDCWD, "a", W_OK, AT_EACCESS), EACCES);
    assert_fails(access("link", F_OK), ENOENT);
    assert_ok(syscall(SYS_faccessat2, AT_FDCWD, "link", F_OK, AT_SYMLINK_NOFOLLOW));
    assert_fails(access("a", 8), EINVAL);
    assert_fails(syscall(SYS_faccessat2, AT_FDCWD, "a", F_OK, 1), EINVAL);
}

TEST(chmod_calls_set_the_mode)
{
    int fd = open_with("a", "");
    assert_ok(symlink("a", "link") | chmod("link", 0600));
    assert_int_equal(status_of("a").st_mode, S_IFREG | 0600);
    assert_ok(fchmod(fd, S_IFDIR | 0640));
    assert_int_equal(status_of("a").st_mode, S_IFREG | 0640);
    assert_ok(fchmodat(AT_FDCWD, "a", 0604, 0));
    assert_int_equal(status_of("a").st_mode, S_IFREG | 0604);
    assert_fails(fchmodat(AT_FDCWD, "link", 0600, AT_SYMLINK_NOFOLLOW), EOPNOTSUPP);
    assert_fails(chmod("missing", 0600), ENOENT);
    assert_ok(close(fd));
}

TEST(fchmodat2_takes_flags)
{
    int fd = open_with("a", "");
    long result = syscall(SYS_fchmodat2, fd, "", 0600, AT_EMPTY_PATH);
    if (result < 0 && errno == ENOSYS)
        skip(); /* Linux has it from 6.6. */
    assert_int_equal(status_of("a").st_mode, S_IFREG | 0600);
    assert_fails(syscall(SYS_fchmodat2, fd, "", 0600, 1), EINVAL);
    assert_ok(close(fd));
}

TEST(root_gives_files_away)
{
    skip_unless_root();
    int fd = open_with("a", "");
    assert_ok(chmod("a", 06755) | symlink("a", "link"));
    assert_ok(chown("link", 10, 11) | lchown("link", 20, 21) | fchown(fd, -1, 12));
    assert_int_equal(status_of("a").st_uid, 10);
    assert_int_equal(status_of("a").st_gid, 12);
    assert_int_equal(status_of("a").st_mode, S_IFREG | 0755);
    assert_int_equal(status_of("link").st_uid, 20);
    assert_ok(fchownat(fd, "", 30, -1, AT_EMPTY_PATH));
    assert_int_equal(status_of("a").st_uid, 30);
    assert_ok(close(fd));
}

TEST(others_change_only_their_own_files)
{
    const struct timespec fixed[2] = {{1, 0}, {2, 0}};
    make_file("foreign", "");
    become_unprivileged();
    make_file("a", "");
    assert_ok(chown("a", geteuid(), getegid()));
    assert_fails(chown("a", geteuid() + 1, -1), EPERM);
    assert_fails(chown("a", -1, 54321), EPERM);
    assert_fails(fchownat(AT_FDCWD, "a", -1, -1, 1), EINVAL);
    if (getuid() != 0)
        return; /* Only root could make a file that is another's. */
    assert_fails(chmod("foreign", 0666), EPERM);
    assert_fails(utimensat(AT_FDCWD, "foreign", fixed, 0), EPERM);
    assert_fails(utimensat(AT_FDCWD, "foreign", NULL, 0), EACCES);
    assert_fails(truncate("foreign", 0), EACCES);
    assert_fails(open("foreign", O_NOATIME), EPERM);
}

TEST(changing_contents_drops_setuid)
{
    become_unprivileged();
    int fd = open_with("a", "");
    assert_ok(fchmod(fd, 06755));
    assert_int_equal(write(fd, "x", 1), 1);
    assert_int_equal(status_of("a").st_mode, S_IFREG | 0755);
    assert_ok(fchmod(fd, 06745) | ftruncate(fd, 0));
    assert_int_equal(status_of("a").st_mode, S_IFREG | 02745);
    assert_ok(close(fd));
}

static void assert_times(const char *name, time_t access_s, time_t modify_s, long modify_ns)
{
    struct stat status = status_of(name);
    assert_int_equal(status.st_atime, access_s);
    assert_int_equal(status.st_mtime, modify_s);
    assert_int_equal(status.st_mtim.tv_nsec, modify_ns);
}

TEST(utime_calls_set_the_times)
{
    int fd = open_with("a", "");
    assert_ok(syscall(SYS_utime, "a", &(struct utimbuf){1, 2}));
    assert_times("a", 1, 2, 0);
    assert_ok(syscall(SYS_utimes, "a", (struct timeval[]){{3, 0}, {4, 5}}));
    assert_times("a", 3, 4, 5000);
    assert_ok(syscall(SYS_futimesat, fd, NULL, (struct timeval[]){{6, 0}, {7, 0}}));
    assert_ok(futimens(fd, (struct timespec[]){{0, UTIME_OMIT}, {8, 9}}));
    assert_times("a", 6, 8, 9);

    assert_fails(futimens(fd, ((struct timespec[]){{0, 1000000000}, {0, 0}})), EINVAL);
    assert_fails(syscall(SYS_utimes, "a", (struct timeval[]){{0, -1}, {0, 0}}), EINVAL);
    assert_fails(syscall(SYS_utimensat, AT_FDCWD, NULL, NULL, 0), EFAULT);
    assert_fails(utimensat(AT_FDCWD, "a", BAD_POINTER, 0), EFAULT);
    assert_ok(utimensat(AT_FDCWD, "a", NULL, 0));
    assert_true(status_of("a").st_mtime >= status_of(".").st_mtime);
    assert_ok(close(fd));
}

TEST(truncate_calls_set_the_size)
{
    int fd = open_with("a", "abcdef");
    int reader = must_open("a", O_RDONLY);
    assert_ok(truncate("a", 2));
    assert_fd_holds(reader, "ab");
    assert_ok(ftruncate(fd, 5000));
    assert_int_equal(status_of("a").st_size, 5000);
    assert_fails(truncate("a", -1), EINVAL);
    assert_fails(truncate(".", 0), EISDIR);
    assert_fails(ftruncate(reader, 0), EINVAL);
    assert_fails(ftruncate(BAD_FD, 0), EBADF);
    assert_ok(close(fd) | close(reader));
}

TEST(extended_attributes_come_and_go)
{
    int fd = open_with("a", "");
    char bytes[64] = "";
    int result = setxattr("a", "user.one", "value", 5, XATTR_CREATE);
    if (result < 0 && errno == EOPNOTSUPP)
        skip(); /* The tmpfs of Linux has them from 6.6. */
    assert_fails(fsetxattr(fd, "user.one", "", 0, XATTR_CREATE), EEXIST);
    assert_fails(lsetxattr("a", "user.two", "", 0, XATTR_REPLACE), ENODATA);
    assert_int_equal(lgetxattr("a", "user.one", NULL, 0), 5);
    assert_fails(fgetxattr(fd, "user.one", bytes, 4), ERANGE);
    assert_int_equal(getxattr("a", "user.one", bytes, sizeof(bytes)), 5);
    assert_string_equal(bytes, "value");
    ssize_t length = listxattr("a", bytes, sizeof(bytes));
    assert_ok(length);
    assert_non_null(memmem(bytes, length, "user.one", sizeof("user.one")));
    assert_int_equal(flistxattr(fd, NULL, 0), length);
    assert_fails(llistxattr("a", bytes, 1), ERANGE);
    assert_ok(removexattr("a", "user.one"));
    assert_fails(fremovexattr(fd, "user.one"), ENODATA);
    assert_fails(lremovexattr("a", "user.one"), ENODATA);
    assert_ok(close(fd));
}

TEST(extended_attribute_names_have_rules)
{
    become_unprivileged();
    make_file("a", "");
    assert_ok(symlink("a", "link"));
    assert_fails(setxattr("a", "", "", 0, 0), ERANGE);
    assert_fails(setxattr("a", "user.a", "", 0, 4), EINVAL);
    assert_fails(setxattr("a", "user.a", "", 65537, 0), E2BIG);
    assert_fails(setxattr("a", "unknown.a", "", 0, 0), EOPNOTSUPP);
    assert_fails(setxattr("a", "trusted.a", "", 0, 0), EPERM);
    assert_fails(getxattr("a", "trusted.a", NULL, 0), ENODATA);
    assert_fails(lsetxattr("link", "user.a", "", 0, 0), EPERM);
    assert_ok(chmod("a", 0400));
    assert_fails(setxattr("a", "user.a", "", 0, 0), EACCES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(stat_calls_agree),
        SCRATCH_TEST(stat_calls_check_their_arguments),
        SCRATCH_TEST(statfs_names_the_filesystem),
        SCRATCH_TEST(access_uses_the_real_or_the_effective_user),
        SCRATCH_TEST(chmod_calls_set_the_mode),
        SCRATCH_TEST(fchmodat2_takes_flags),
        SCRATCH_TEST(root_gives_files_away),
        SCRATCH_TEST(others_change_only_their_own_files),
        SCRATCH_TEST(changing_contents_drops_setuid),
        SCRATCH_TEST(utime_calls_set_the_times),
        SCRATCH_TEST(truncate_calls_set_the_size),
        SCRATCH_TEST(extended_attributes_come_and_go),
        SCRATCH_TEST(extended_attribute_names_have_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
