/* How tmpfs keeps data, holes, names, times and extended attributes. It runs in /dev/shm. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "chance.h"
#include "files.h"
#include "pages.h"

#define BLOCKS_PER_PAGE (PAGE / 512)
#define PUNCH (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)

static char *map(int fd, size_t length)
{
    char *bytes = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    return bytes;
}

/* Storage may change its form once a file has been mapped, so checks run before and after. */
static int new_file(int mapped)
{
    int fd = open(".", O_TMPFILE | O_RDWR, 0600);
    assert_ok(fd);
    if (mapped)
        assert_ok(munmap(map(fd, PAGE), PAGE));
    return fd;
}

static const char *numbered(int number)
{
    static char name[32];
    assert_ok(snprintf(name, sizeof(name), "%d", number));
    return name;
}

TEST(writes_holes_and_truncations_match_a_model)
{
    enum {
        SPAN = 300000
    };
    static char model[2 * SPAN], seen[2 * SPAN];
    int fd = new_file(0);
    size_t size = 0;
    for (int step = 1; step <= 600; step++) {
        size_t offset = pick(SPAN);
        size_t length = 1 + pick(pick(2) ? 100 : SPAN / 3);
        size_t action = pick(5);
        if (action == 0) {
            assert_ok(ftruncate(fd, offset));
            memset(model + offset, 0, sizeof(model) - offset);
            size = offset;
        } else if (action == 1) {
            assert_ok(fallocate(fd, PUNCH, offset, length));
            memset(model + offset, 0, length);
        } else if (action == 2) {
            assert_ok(fallocate(fd, 0, offset, length));
        } else {
            memset(model + offset, step % 255 + 1, length);
            assert_int_equal(pwrite(fd, model + offset, length, offset), length);
        }
        if (action >= 2 && offset + length > size)
            size = offset + length;
        if (step == 500)
            assert_ok(munmap(map(fd, PAGE), PAGE));
        assert_int_equal(pread(fd, seen, sizeof(seen), 0), size);
        assert_int_equal(memcmp(seen, model, size), 0);
    }
    assert_ok(close(fd));
}

TEST(holes_take_no_space_and_can_be_found)
{
    const off_t far = 1L << 40;
    for (int mapped = 0; mapped < 2; mapped++) {
        int fd = new_file(mapped);
        assert_int_equal(pwrite(fd, "a", 1, PAGE + 5), 1);
        assert_int_equal(pwrite(fd, "b", 1, far), 1);
        assert_ok(ftruncate(fd, 2 * far));
        assert_int_equal(status_of_fd(fd).st_blocks, 2 * BLOCKS_PER_PAGE);
        assert_int_equal(lseek(fd, 0, SEEK_HOLE), 0);
        assert_int_equal(lseek(fd, 0, SEEK_DATA), PAGE);
        assert_int_equal(lseek(fd, PAGE + 9, SEEK_DATA), PAGE + 9);
        assert_int_equal(lseek(fd, PAGE, SEEK_HOLE), 2 * PAGE);
        assert_int_equal(lseek(fd, 2 * PAGE, SEEK_DATA), far);
        assert_fails(lseek(fd, far + PAGE, SEEK_DATA), ENXIO);
        assert_fails(lseek(fd, 2 * far, SEEK_HOLE), ENXIO);
        assert_ok(fallocate(fd, PUNCH, 0, far));
        assert_int_equal(lseek(fd, 0, SEEK_DATA), far);
        assert_int_equal(status_of_fd(fd).st_blocks, BLOCKS_PER_PAGE);
        assert_ok(close(fd));
    }
}

TEST(fallocate_reserves_blocks_with_or_without_growing)
{
    for (int mapped = 0; mapped < 2; mapped++) {
        int fd = new_file(mapped);
        assert_ok(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 40 * PAGE));
        assert_int_equal(status_of_fd(fd).st_size, 0);
        assert_ok(fallocate(fd, 0, 1, PAGE));
        assert_int_equal(status_of_fd(fd).st_size, PAGE + 1);
        assert_ok(munmap(map(fd, PAGE), PAGE));
        assert_int_equal(status_of_fd(fd).st_blocks, 40 * BLOCKS_PER_PAGE);
        assert_fails(fallocate(fd, FALLOC_FL_COLLAPSE_RANGE, 0, PAGE), EOPNOTSUPP);
        assert_ok(ftruncate(fd, 0));
        assert_int_equal(status_of_fd(fd).st_blocks, 0);
        assert_ok(close(fd));
    }
}

TEST(shared_mappings_agree_with_reads_and_writes)
{
    int fd = new_file(0);
    assert_int_equal(write(fd, "before", 6), 6);
    char *bytes = map(fd, PAGE);
    assert_string_equal(bytes, "before");
    assert_int_equal(write(fd, " after", 6), 6);
    assert_string_equal(bytes, "before after");
    bytes[0] = 'B';
    char seen[16] = "";
    assert_int_equal(pread(fd, seen, sizeof(seen), 0), 12);
    assert_string_equal(seen, "Before after");
    assert_ok(ftruncate(fd, 3));
    assert_string_equal(bytes, "Bef");
    assert_ok(munmap(bytes, PAGE));
    assert_ok(close(fd));
}

TEST(many_files_keep_what_was_stored_through_mappings)
{
    enum {
        FILES = 300
    };
    for (int i = 0; i < FILES; i++) {
        int fd = open(numbered(i), O_RDWR | O_CREAT, 0600);
        assert_ok(ftruncate(fd, 3 * PAGE));
        char *bytes = map(fd, 3 * PAGE);
        memcpy(bytes + PAGE, &i, sizeof(i));
        assert_ok(munmap(bytes, 3 * PAGE));
        assert_ok(close(fd));
    }
    for (int i = 0; i < FILES; i++) {
        int fd = open(numbered(i), O_RDONLY);
        int stored = -1;
        assert_int_equal(pread(fd, &stored, sizeof(stored), PAGE), sizeof(stored));
        assert_int_equal(stored, i);
        assert_int_equal(status_of_fd(fd).st_size, 3 * PAGE);
        assert_int_equal(status_of_fd(fd).st_blocks, BLOCKS_PER_PAGE);
        assert_ok(close(fd));
    }
}

TEST(a_bad_buffer_writes_nothing)
{
    for (int mapped = 0; mapped < 2; mapped++) {
        int fd = new_file(mapped);
        assert_fails(write(fd, BAD_POINTER, 10), EFAULT);
        assert_int_equal(status_of_fd(fd).st_size, 0);
        assert_int_equal(write(fd, "x", 1), 1);
        assert_fails(pread(fd, BAD_POINTER, 1, 0), EFAULT);
        assert_ok(close(fd));
    }
}

TEST(deleting_while_listing_gives_each_entry_once)
{
    enum {
        FILES = 4000
    };
    assert_ok(mkdir("big", 0700));
    DIR *dir = opendir("big");
    for (int i = 0; i < FILES; i++)
        assert_ok(mknodat(dirfd(dir), numbered(i), i % 2 ? S_IFREG : S_IFIFO, 0));
    rewinddir(dir);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        if (entry->d_name[0] == '.')
            continue;
        struct stat status;
        assert_ok(fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW));
        assert_int_equal(entry->d_ino, status.st_ino);
        assert_int_equal(entry->d_type, IFTODT(status.st_mode));
        assert_ok(unlinkat(dirfd(dir), entry->d_name, 0));
        count++;
    }
    assert_int_equal(count, FILES);
    assert_ok(closedir(dir));
    assert_ok(rmdir("big"));
}

TEST(link_counts_follow_subdirectories_through_renames)
{
    assert_ok(mkdir("a", 0700));
    assert_ok(mkdir("a/x", 0700));
    assert_ok(mkdir("a/y", 0700));
    assert_ok(mkdir("b", 0700));
    assert_ok(mknod("b/file", S_IFREG, 0));
    int a = open("a", O_RDONLY);
    int b = open("b", O_RDONLY);
    assert_int_equal(status_of_fd(a).st_nlink, 4);
    assert_ok(renameat2(a, "x", b, "file", RENAME_EXCHANGE));
    assert_int_equal(status_of_fd(a).st_nlink, 3);
    assert_int_equal(status_of_fd(b).st_nlink, 3);
    assert_ok(rename("a/y", "b/file"));
    assert_int_equal(status_of_fd(a).st_nlink, 2);
    assert_int_equal(status_of_fd(b).st_nlink, 3);
    assert_fails(rename("a", "b"), ENOTEMPTY);
    assert_ok(close(a));
    assert_ok(close(b));
}

TEST(reads_and_writes_move_old_times)
{
    const struct timespec old[2] = {{.tv_sec = 1000}, {.tv_sec = 2000}};
    int fd = new_file(0);
    assert_ok(futimens(fd, old));
    assert_int_equal(write(fd, "x", 1), 1);
    assert_int_equal(status_of_fd(fd).st_atime, 1000);
    assert_true(status_of_fd(fd).st_mtime > 2000);

    char byte;
    assert_ok(fcntl(fd, F_SETFL, O_NOATIME));
    assert_int_equal(pread(fd, &byte, 1, 0), 1);
    assert_int_equal(status_of_fd(fd).st_atime, 1000);
    assert_ok(fcntl(fd, F_SETFL, 0));
    assert_int_equal(pread(fd, &byte, 1, 0), 1);
    assert_true(status_of_fd(fd).st_atime > 2000);
    assert_ok(close(fd));
}

TEST(extended_attributes_are_made_replaced_and_removed)
{
    int fd = new_file(0);
    char value[16] = "";
    int err = fsetxattr(fd, "user.a", "one", 3, XATTR_CREATE);
    if (err < 0 && errno == EOPNOTSUPP)
        skip(); /* tmpfs has had the user namespace only since Linux 6.6. */
    assert_ok(err);
    assert_fails(fsetxattr(fd, "user.a", "two", 3, XATTR_CREATE), EEXIST);
    assert_fails(fsetxattr(fd, "user.b", "two", 3, XATTR_REPLACE), ENODATA);
    assert_ok(fsetxattr(fd, "user.a", "longer", 6, XATTR_REPLACE));
    assert_int_equal(fgetxattr(fd, "user.a", value, sizeof(value)), 6);
    assert_string_equal(value, "longer");
    assert_ok(fsetxattr(fd, "user.empty", "", 0, 0));
    assert_int_equal(fgetxattr(fd, "user.empty", value, sizeof(value)), 0);
    assert_ok(fremovexattr(fd, "user.a"));
    assert_fails(fremovexattr(fd, "user.a"), ENODATA);
    assert_int_equal(flistxattr(fd, value, sizeof(value)), sizeof("user.empty"));
    assert_string_equal(value, "user.empty");
    assert_ok(close(fd));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(writes_holes_and_truncations_match_a_model),
        SCRATCH_TEST(holes_take_no_space_and_can_be_found),
        SCRATCH_TEST(fallocate_reserves_blocks_with_or_without_growing),
        SCRATCH_TEST(shared_mappings_agree_with_reads_and_writes),
        SCRATCH_TEST(many_files_keep_what_was_stored_through_mappings),
        SCRATCH_TEST(a_bad_buffer_writes_nothing),
        SCRATCH_TEST(deleting_while_listing_gives_each_entry_once),
        SCRATCH_TEST(link_counts_follow_subdirectories_through_renames),
        SCRATCH_TEST(reads_and_writes_move_old_times),
        SCRATCH_TEST(extended_attributes_are_made_replaced_and_removed),
    };
    if (setenv("TMPDIR", "/dev/shm", 1) < 0)
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
