/* Making, linking, removing and renaming names. */
#include <sys/sysmacros.h>

#include "files.h"

static int rename_with(const char *from, const char *to, unsigned flags)
{
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, flags);
}

TEST(mkdir_and_rmdir)
{
    assert_ok(mkdir("dir/", 07777) | mkdirat(AT_FDCWD, "dir/sub", 0700));
    make_file("file", "");
    assert_int_equal(status_of("dir").st_mode, S_IFDIR | 01755);
    assert_fails(mkdir("file", 0700), EEXIST);
    assert_fails(mkdir(".", 0700), EEXIST);
    assert_fails(mkdir("missing/a", 0700), ENOENT);
    assert_fails(rmdir("dir"), ENOTEMPTY);
    assert_fails(rmdir("dir/sub/."), EINVAL);
    assert_fails(rmdir("dir/sub/.."), ENOTEMPTY);
    assert_fails(rmdir("/"), EBUSY);
    assert_fails(rmdir("file"), ENOTDIR);
    assert_ok(unlinkat(AT_FDCWD, "dir/sub/", AT_REMOVEDIR));
    assert_ok(rmdir("dir"));
    assert_fails(rmdir("dir"), ENOENT);
}

TEST(setgid_directory_passes_on_its_group)
{
    skip_unless_root();
    assert_ok(chown(".", -1, 77) | chmod(".", 02755));
    assert_ok(mkdir("dir", 0755));
    make_file("dir/a", "");
    assert_int_equal(status_of("dir").st_mode, S_IFDIR | 02755);
    assert_int_equal(status_of("dir/a").st_gid, 77);
}

TEST(mknod_makes_devices_only_with_privilege)
{
    become_unprivileged();
    assert_ok(syscall(SYS_mknod, "file", 0666, 0) | mknodat(AT_FDCWD, "fifo", S_IFIFO | 0600, 0));
    assert_int_equal(status_of("file").st_mode, S_IFREG | 0644);
    assert_int_equal(status_of("fifo").st_mode, S_IFIFO | 0600);
    assert_fails(mknod("a", S_IFCHR | 0600, makedev(1, 3)), EPERM);
    assert_fails(mknod("a", S_IFDIR | 0600, 0), EPERM);
    assert_fails(mknod("a", S_IFLNK | 0600, 0), EINVAL);
    assert_fails(mknod("a/", S_IFIFO | 0600, 0), ENOENT);
}

TEST(symlink_holds_text)
{
    char text[8] = "";
    assert_ok(symlink("target", "a") | symlinkat("/", AT_FDCWD, "b"));
    assert_int_equal(readlink("a", text, 3), 3);
    assert_string_equal(text, "tar");
    assert_int_equal(readlinkat(AT_FDCWD, "a", text, sizeof(text)), 6);
    assert_fails(readlink("a", text, 0), EINVAL);
    assert_fails(readlink("a", BAD_POINTER, 1), EFAULT);
    assert_fails(readlink("b/", text, 1), EINVAL);
    assert_fails(readlink("", text, 1), ENOENT);
    assert_fails(symlink("", "c"), ENOENT);
    assert_fails(symlink("target", "a"), EEXIST);
}

TEST(link_and_unlink_count_names)
{
    make_file("a", "text");
    assert_ok(symlink("a", "soft") | mkdir("dir", 0755));
    assert_ok(link("a", "b") | link("soft", "c"));
    assert_ok(linkat(AT_FDCWD, "soft", AT_FDCWD, "d", AT_SYMLINK_FOLLOW));
    assert_int_equal(status_of("a").st_nlink, 3);
    assert_true(S_ISLNK(status_of("c").st_mode));
    assert_fails(link("a", "b"), EEXIST);
    assert_fails(link("dir", "e"), EPERM);
    assert_fails(link("/proc/version", "e"), EXDEV);
    assert_fails(linkat(AT_FDCWD, "a", AT_FDCWD, "e", 1), EINVAL);

    assert_fails(unlink("a/"), ENOTDIR);
    assert_fails(unlink("dir"), EISDIR);
    assert_fails(unlinkat(AT_FDCWD, "a", 1), EINVAL);
    assert_ok(unlink("a"));
    assert_fails(unlink("a"), ENOENT);
    assert_int_equal(status_of("b").st_nlink, 2);
    assert_holds("b", "text");
}

TEST(sticky_directory_protects_the_files_of_others)
{
    skip_unless_root();
    assert_ok(mkdir("shared", 0) | chmod("shared", 01777));
    make_file("shared/foreign", "");
    become_unprivileged();
    make_file("shared/own", "");
    assert_fails(unlink("shared/foreign"), EPERM);
    assert_fails(rename("shared/foreign", "shared/other"), EPERM);
    assert_fails(rename("shared/own", "shared/foreign"), EPERM);
    assert_ok(unlink("shared/own"));
}

TEST(rename_replaces_keeps_or_exchanges)
{
    make_file("a", "first");
    int replaced = open_with("b", "second");
    assert_fails(rename_with("a", "b", RENAME_NOREPLACE), EEXIST);
    assert_ok(rename("a", "b"));
    assert_fails(access("a", F_OK), ENOENT);
    assert_holds("b", "first");
    assert_fd_holds(replaced, "second");
    assert_fd_is_named(replaced, "/b (deleted)");

    assert_ok(link("b", "same"));
    assert_ok(renameat(AT_FDCWD, "b", AT_FDCWD, "same"));
    assert_int_equal(status_of("b").st_nlink, 2);

    assert_ok(mkdir("dir", 0755));
    make_file("dir/inner", "third");
    assert_ok(rename_with("b", "dir", RENAME_EXCHANGE));
    assert_holds("dir", "first");
    assert_holds("b/inner", "third");
    assert_ok(close(replaced));
}

TEST(rename_refuses_bad_shapes)
{
    make_file("file", "");
    assert_ok(mkdir("dir", 0755) | mkdir("dir/sub", 0755) | mkdir("empty", 0755));
    assert_fails(rename("missing", "a"), ENOENT);
    assert_fails(rename("file", "empty"), EISDIR);
    assert_fails(rename("empty", "file"), ENOTDIR);
    assert_fails(rename("file", "a/"), ENOTDIR);
    assert_fails(rename("empty", "dir"), ENOTEMPTY);
    assert_fails(rename("dir", "dir/sub/a"), EINVAL);
    assert_fails(rename("dir/sub", "dir"), ENOTEMPTY);
    assert_fails(rename("dir/.", "a"), EBUSY);
    assert_fails(rename("file", "/proc/a"), EXDEV);
    assert_fails(rename_with("file", "a", RENAME_EXCHANGE), ENOENT);
    assert_fails(rename_with("file", "dir", RENAME_EXCHANGE | RENAME_NOREPLACE), EINVAL);
    assert_ok(rename("dir/", "empty/"));
    assert_true(S_ISDIR(status_of("empty/sub").st_mode));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(mkdir_and_rmdir),
        SCRATCH_TEST(setgid_directory_passes_on_its_group),
        SCRATCH_TEST(mknod_makes_devices_only_with_privilege),
        SCRATCH_TEST(symlink_holds_text),
        SCRATCH_TEST(link_and_unlink_count_names),
        SCRATCH_TEST(sticky_directory_protects_the_files_of_others),
        SCRATCH_TEST(rename_replaces_keeps_or_exchanges),
        SCRATCH_TEST(rename_refuses_bad_shapes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
