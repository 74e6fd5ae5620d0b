/* mount and umount2. Every mount is made under the test's own scratch directory. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "files.h"

/* Mounts a tmpfs on a new directory. Skips the test without the privilege for that. */
static void mount_tmpfs(const char *name, unsigned long flags, const char *options)
{
    assert_ok(mkdir(name, 0755));
    int result = mount("scratch", name, "tmpfs", flags, options);
    if (result < 0 && errno == EPERM)
        skip();
    assert_ok(result);
    assert_ok(mount(NULL, name, NULL, MS_PRIVATE, NULL));
}

TEST(mounting_needs_privilege)
{
    become_unprivileged();
    assert_fails(mount("none", ".", "tmpfs", 0, NULL), EPERM);
    assert_fails(mount("none", "missing", "tmpfs", 0, NULL), ENOENT);
    assert_fails(umount("."), EPERM);
}

TEST(tmpfs_takes_options_and_covers_its_directory)
{
    mount_tmpfs("dir", MS_NOEXEC | MS_NOSUID, "size=64k,mode=750,uid=5");
    struct statvfs usage;
    assert_ok(statvfs("dir", &usage));
    assert_int_equal(usage.f_blocks * usage.f_frsize, 65536);
    assert_int_equal(usage.f_flag & (ST_NOEXEC | ST_NOSUID | ST_RDONLY), ST_NOEXEC | ST_NOSUID);
    assert_int_equal(status_of("dir").st_mode, S_IFDIR | 0750);
    assert_int_equal(status_of("dir").st_uid, 5);
    assert_int_equal(status_of("dir/..").st_ino, status_of(".").st_ino);

    make_file("dir/a", "");
    assert_ok(chmod("dir/a", 0755));
    assert_fails(access("dir/a", X_OK), EACCES);
    assert_fails(rename("dir/a", "a"), EXDEV);
    assert_fails(rename("dir", "other"), EBUSY);
    assert_fails(rmdir("dir"), EBUSY);
    assert_ok(umount("dir"));
    assert_fails(access("dir/a", F_OK), ENOENT);
}

TEST(bad_requests_are_refused)
{
    mount_tmpfs("dir", 0, NULL);
    make_file("file", "");
    assert_fails(mount("none", "dir", "no-such-type", 0, NULL), ENODEV);
    assert_fails(mount("none", "dir", NULL, 0, NULL), EINVAL);
    assert_fails(mount("none", "dir", BAD_POINTER, 0, NULL), EFAULT);
    assert_fails(mount("none", "dir", "tmpfs", 0, "size=lots"), EINVAL);
    assert_fails(mount("none", "file", "tmpfs", 0, NULL), ENOTDIR);
    assert_fails(mount(NULL, "file", NULL, MS_REMOUNT, NULL), EINVAL);
    assert_fails(umount("file"), EINVAL);
    assert_fails(umount2("dir", 0x100), EINVAL);
    assert_ok(umount("dir"));
}

TEST(read_only_mount_refuses_every_change)
{
    mount_tmpfs("dir", 0, NULL);
    int writer = open_with("dir/a", "text");
    assert_fails(mount(NULL, "dir", NULL, MS_REMOUNT | MS_RDONLY, NULL), EBUSY);
    assert_ok(close(writer));
    assert_ok(mount(NULL, "dir", NULL, MS_REMOUNT | MS_RDONLY, NULL));
    assert_fails(open("dir/a", O_WRONLY), EROFS);
    assert_fails(open("dir/b", O_CREAT, 0600), EROFS);
    assert_fails(access("dir/a", W_OK), EROFS);
    assert_fails(mkdir("dir/a", 0700), EEXIST);
    assert_fails(link("dir/a", "dir/b"), EROFS);
    assert_fails(unlink("dir/missing"), EROFS);
    assert_fails(rename("dir/a", "dir/b"), EROFS);
    assert_fails(chmod("dir/a", 0600), EROFS);
    assert_fails(truncate("dir/a", 0), EROFS);
    assert_holds("dir/a", "text");
    assert_ok(mount(NULL, "dir", NULL, MS_REMOUNT, NULL));
    assert_ok(unlink("dir/a"));
    assert_ok(umount("dir"));
}

TEST(busy_mount_can_only_be_detached)
{
    mount_tmpfs("dir", 0, NULL);
    int fd = open_with("dir/a", "text");
    assert_fails(umount("dir"), EBUSY);
    assert_ok(umount2("dir", MNT_DETACH));
    assert_fails(access("dir/a", F_OK), ENOENT);
    assert_fd_holds(fd, "text");
    assert_ok(close(fd));
}

TEST(mount_expires_only_if_unused_since_it_was_marked)
{
    mount_tmpfs("dir", 0, NULL);
    assert_fails(umount2("dir", MNT_EXPIRE | MNT_DETACH), EINVAL);
    assert_fails(umount2("dir", MNT_EXPIRE), EAGAIN);
    assert_ok(access("dir", F_OK));
    assert_fails(umount2("dir", MNT_EXPIRE), EAGAIN);
    assert_ok(umount2("dir", MNT_EXPIRE));
}

TEST(bind_shows_a_tree_or_a_file_elsewhere)
{
    mount_tmpfs("top", 0, NULL);
    assert_ok(chdir("top"));
    assert_ok(mkdir("from", 0755) | mkdir("plain", 0755) | mkdir("deep", 0755));
    mount_tmpfs("from/inner", 0, NULL);
    make_file("from/a", "outer");
    make_file("from/inner/b", "inner");
    make_file("file", "");
    assert_ok(mount("from", "plain", NULL, MS_BIND, NULL));
    assert_ok(mount("from", "deep", NULL, MS_BIND | MS_REC, NULL));
    assert_ok(mount("from/a", "file", NULL, MS_BIND, NULL));
    assert_holds("file", "outer");
    assert_holds("deep/inner/b", "inner");
    assert_fails(access("plain/inner/b", F_OK), ENOENT);

    assert_ok(mount(NULL, "plain", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL));
    assert_fails(truncate("plain/a", 0), EROFS);
    assert_ok(truncate("from/a", 3));
    assert_holds("plain/a", "out");
    assert_fails(umount("deep"), EBUSY);
    assert_ok(chdir(".."));
    assert_ok(umount2("top", MNT_DETACH));
}

TEST(directory_moved_out_of_a_bind_does_not_lead_out)
{
    mount_tmpfs("top", 0, NULL);
    assert_ok(mkdir("top/from", 0755) | mkdir("top/to", 0755));
    assert_ok(mkdir("top/from/sub", 0755));
    assert_ok(mount("top/from", "top/to", NULL, MS_BIND, NULL));
    int fd = must_open("top/to/sub", O_PATH);
    assert_ok(rename("top/from/sub", "top/sub"));
    assert_fails(openat(fd, "..", O_PATH), ENOENT);
    assert_ok(close(fd) | umount2("top", MNT_DETACH));
}

TEST(mount_moves_but_not_into_itself)
{
    mount_tmpfs("top", 0, NULL);
    mount_tmpfs("top/from", 0, NULL);
    assert_ok(mkdir("top/to", 0755) | mkdir("top/from/sub", 0755));
    assert_fails(mount("top/from", "top/from/sub", NULL, MS_MOVE, NULL), ELOOP);
    assert_ok(mount("top/from", "top/to", NULL, MS_MOVE, NULL));
    assert_ok(access("top/to/sub", F_OK));
    assert_fails(access("top/from/sub", F_OK), ENOENT);
    assert_ok(umount2("top", MNT_DETACH));
}

TEST(proc_mounts_again_and_lists_the_mount)
{
    mount_tmpfs("a b", MS_NODEV, NULL);
    assert_ok(mkdir("proc", 0755));
    assert_ok(mount("proc", "proc", "proc", 0, NULL));
    char wanted[PATH_MAX + 64];
    char line[PATH_MAX];
    assert_ok(sprintf(wanted, "scratch %s/a\\040b tmpfs rw,nodev,", scratch()));
    FILE *table = fopen("proc/self/mounts", "r");
    assert_non_null(table);
    int matches = 0;
    while (fgets(line, sizeof(line), table))
        matches += strncmp(line, wanted, strlen(wanted)) == 0;
    assert_int_equal(matches, 1);
    assert_ok(fclose(table));
    assert_ok(umount("proc") | umount("a b"));
}

int main(void)
{
    /* With a mount namespace of its own, where there is one, a failed test leaves no mount. */
    if (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return 1;
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(mounting_needs_privilege),
        SCRATCH_TEST(tmpfs_takes_options_and_covers_its_directory),
        SCRATCH_TEST(bad_requests_are_refused),
        SCRATCH_TEST(read_only_mount_refuses_every_change),
        SCRATCH_TEST(busy_mount_can_only_be_detached),
        SCRATCH_TEST(mount_expires_only_if_unused_since_it_was_marked),
        SCRATCH_TEST(bind_shows_a_tree_or_a_file_elsewhere),
        SCRATCH_TEST(directory_moved_out_of_a_bind_does_not_lead_out),
        SCRATCH_TEST(mount_moves_but_not_into_itself),
        SCRATCH_TEST(proc_mounts_again_and_lists_the_mount),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
