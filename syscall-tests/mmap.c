/* mmap, munmap, mprotect, mremap and brk. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "pages.h"

TEST(mmap_refuses_bad_arguments)
{
    int fd = lettered_file(1), ends[2];
    assert_ok(pipe(ends));
    assert_fails(syscall(SYS_mmap, NULL, 0, PROT_READ, ANONYMOUS, -1, 0), EINVAL);
    assert_fails(mmap(NULL, PAGE, PROT_READ, MAP_ANONYMOUS, -1, 0), EINVAL);
    assert_fails(mmap(NULL, SIZE_MAX - PAGE, PROT_READ, ANONYMOUS, -1, 0), ENOMEM);
    assert_fails(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, -1, 0), EBADF);
    assert_fails(syscall(SYS_mmap, NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 1), EINVAL);
    assert_fails(mmap((void *)0x10000001, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), EINVAL);
    assert_fails(mmap(NULL, PAGE, PROT_READ, MAP_SHARED_VALIDATE | 0x400, fd, 0), EOPNOTSUPP);
    assert_fails(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, ends[0], 0), ENODEV);
    assert_fails(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, ends[1], 0), EACCES);
}

TEST(fixed_replaces_and_noreplace_does_not)
{
    char *pages = map_pages(3, READ_WRITE, ANONYMOUS, -1);
    memset(pages, 7, 3 * PAGE);
    assert_fails(mmap(pages + PAGE, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
                 EEXIST);
    assert_ptr_not_equal(mmap(pages + PAGE, PAGE, READ_WRITE, ANONYMOUS, -1, 0), pages + PAGE);
    assert_int_equal(pages[PAGE], 7);
    assert_ptr_equal(mmap(pages + PAGE, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0),
                     pages + PAGE);
    assert_int_equal(pages[0] + pages[2 * PAGE], 14);
    assert_int_equal(pages[PAGE], 0);
}

TEST(low_mappings_lie_below_two_gibibytes)
{
    assert_true((uintptr_t)map_pages(4, READ_WRITE, ANONYMOUS | MAP_32BIT, -1) < 0x80000000);
}

TEST(munmap_makes_a_hole_that_a_hint_refills)
{
    char *pages = map_pages(3, READ_WRITE, ANONYMOUS, -1);
    assert_fails(munmap(pages + 1, PAGE), EINVAL);
    assert_fails(munmap(pages, 0), EINVAL);
    assert_ok(munmap(pages + PAGE, 1));
    assert_ok(munmap(pages + PAGE, PAGE));
    assert_int_equal(touch_signal(pages + PAGE, false), SIGSEGV);
    assert_int_equal(touch_signal(pages + 2 * PAGE, true), 0);
    assert_ptr_equal(mmap(pages + PAGE, PAGE, READ_WRITE, ANONYMOUS, -1, 0), pages + PAGE);
}

TEST(fork_copies_private_and_shares_shared_memory)
{
    char *private = map_pages(1, READ_WRITE, ANONYMOUS, -1);
    char *shared = map_pages(1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    *private = 1;
    pid_t pid = fork();
    if (pid == 0) {
        *shared = (char)++*private;
        _exit(0);
    }
    assert_exits(pid, 0);
    assert_int_equal(*private, 1);
    assert_int_equal(*shared, 2);
}

TEST(file_mappings_follow_their_file)
{
    int fd = lettered_file(2);
    char *shared = map_pages(3, READ_WRITE, MAP_SHARED, fd), byte = 0;
    char *private = mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, fd, PAGE);
    assert_int_equal(*private, 'b');
    *private = 'p';
    shared[0] = 's';
    assert_int_equal(pread(fd, &byte, 1, 0), 1);
    assert_int_equal(byte, 's');
    assert_int_equal(shared[PAGE], 'b');
    assert_int_equal(touch_signal(shared + 2 * PAGE, false), SIGBUS);
    assert_fails(pread(fd, shared + 2 * PAGE, 1, 0), EFAULT);
    assert_fails(pread(fd, map_pages(3, READ_WRITE, MAP_PRIVATE, fd) + 2 * PAGE, 1, 0), EFAULT);
}

TEST(a_read_only_descriptor_never_gives_a_writable_shared_mapping)
{
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", lettered_file(1));
    int fd = open(path, O_RDONLY);
    assert_fails(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0), EACCES);
    assert_fails(mprotect(map_pages(1, PROT_READ, MAP_SHARED, fd), PAGE, READ_WRITE), EACCES);
    assert_ok(mprotect(map_pages(1, PROT_READ, MAP_PRIVATE, fd), PAGE, READ_WRITE));
    char *taken = map_pages(1, PROT_NONE, ANONYMOUS, -1);
    assert_fails(mmap(taken, PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, fd, 0), EEXIST);
}

TEST(mprotect_binds_the_program_and_its_calls)
{
    char *pages = map_pages(3, READ_WRITE, ANONYMOUS, -1);
    int fd = lettered_file(2);
    assert_fails(mprotect(pages + 1, PAGE, PROT_READ), EINVAL);
    assert_fails(mprotect(pages, PAGE, 0x100), EINVAL);
    assert_ok(mprotect(pages + PAGE, PAGE, PROT_READ));
    assert_int_equal(touch_signal(pages + PAGE, false), 0);
    assert_int_equal(touch_signal(pages + PAGE, true), SIGSEGV);
    assert_fails(fstat(fd, (struct stat *)(pages + PAGE)), EFAULT);
    assert_int_equal(pread(fd, pages, 2 * PAGE, 0), PAGE);
    assert_ok(mprotect(pages + PAGE, PAGE, PROT_NONE));
    assert_fails(pwrite(fd, pages + PAGE, 1, 0), EFAULT);
    assert_fails(access(pages + PAGE, F_OK), EFAULT);
}

TEST(mprotect_stops_at_a_hole)
{
    char *pages = map_pages(3, READ_WRITE, ANONYMOUS, -1);
    assert_ok(munmap(pages + PAGE, PAGE));
    assert_fails(mprotect(pages, 3 * PAGE, PROT_READ), ENOMEM);
    assert_int_equal(touch_signal(pages, true), SIGSEGV);
    assert_int_equal(touch_signal(pages + 2 * PAGE, true), 0);
}

TEST(mremap_resizes_in_place_or_moves)
{
    char *pages = map_pages(4, READ_WRITE, ANONYMOUS, -1);
    *pages = 5;
    assert_ptr_equal(mremap(pages, 3 * PAGE, PAGE, 0), pages);
    assert_false(is_mapped(pages + PAGE));
    assert_ptr_equal(mremap(pages, PAGE, 2 * PAGE, 0), pages);
    assert_fails(mremap(pages, 2 * PAGE, 4 * PAGE, 0), ENOMEM);
    assert_fails(mremap(pages + 2 * PAGE, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);
    assert_fails(mremap(pages, PAGE, 0, 0), EINVAL);
    assert_fails(mremap(pages, 0, PAGE, MREMAP_MAYMOVE), EINVAL);
    assert_fails(mremap(pages, PAGE, PAGE, MREMAP_FIXED, pages + PAGE), EINVAL);

    char *moved = mremap(pages, 2 * PAGE, 64 * PAGE, MREMAP_MAYMOVE);
    assert_ptr_not_equal(moved, MAP_FAILED);
    assert_int_equal(moved[0] + moved[63 * PAGE], 5);
    assert_false(is_mapped(pages));
    assert_ptr_equal(mremap(moved, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, pages), pages);
    assert_int_equal(*pages, 5);
}

TEST(mremap_can_leave_the_old_range_or_copy_a_shared_one)
{
    char *page = map_pages(1, READ_WRITE, ANONYMOUS, -1);
    *page = 9;
    char *moved = mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
    assert_int_equal(*moved, 9);
    assert_int_equal(*page, 0);

    char *shared = map_pages(2, READ_WRITE, MAP_SHARED, lettered_file(2));
    volatile char *twin = mremap(shared + PAGE, 0, PAGE, MREMAP_MAYMOVE);
    assert_int_equal(*twin, 'b');
    shared[PAGE] = 't';
    assert_int_equal(*twin, 't');
}

TEST(brk_grows_shrinks_and_refuses)
{
    pid_t pid = fork_unguarded();
    if (pid == 0) {
        long start = syscall(SYS_brk, 0), end = start + 4 * (long)PAGE;
        bool good = syscall(SYS_brk, end) == end;
        ((volatile char *)end)[-1] = 1;
        good = good && syscall(SYS_brk, start) == start && syscall(SYS_brk, end) == end &&
               ((volatile char *)end)[-1] == 0 && syscall(SYS_brk, 1) == end &&
               syscall(SYS_brk, LONG_MAX) == end;
        _exit(!good);
    }
    assert_exits(pid, 0);
}

static bool is_filled(const char *bytes, size_t length, char value)
{
    return bytes[0] == value && memcmp(bytes, bytes + 1, length - 1) == 0;
}

TEST_IN_CHILD(a_large_heap_is_zero_again_wherever_it_regrows)
{
    long start = (syscall(SYS_brk, 0) / (long)PAGE + 1) * (long)PAGE, end = start + (5 << 20);
    CHECK(syscall(SYS_brk, end) == end);
    for (long low = end - (long)PAGE; low > start; low -= 77 * (long)PAGE) {
        memset((char *)start, 1, (size_t)(end - start));
        CHECK(syscall(SYS_brk, low) == low && syscall(SYS_brk, end) == end);
        CHECK(is_filled((char *)start, (size_t)(low - start), 1));
        CHECK(is_filled((char *)low, (size_t)(end - low), 0));
    }
}

TEST(mappings_of_mixed_sizes_are_zero_and_separate)
{
    static const size_t counts[] = {150, 1, 30, 300, 2, 200, 511, 1, 128, 128, 128, 128, 3};
    char *starts[sizeof(counts) / sizeof(*counts)];
    const size_t total = sizeof(counts) / sizeof(*counts);
    for (size_t i = 0; i < total; i++) {
        starts[i] = map_pages(counts[i], READ_WRITE, ANONYMOUS, -1);
        assert_true(is_filled(starts[i], counts[i] * PAGE, 0));
        memset(starts[i], (int)i + 1, counts[i] * PAGE);
    }
    for (size_t i = 0; i < total; i++) {
        char *grown = mremap(starts[i], counts[i] * PAGE, 2 * counts[i] * PAGE, MREMAP_MAYMOVE);
        assert_ptr_not_equal(grown, MAP_FAILED);
        assert_true(is_filled(grown, counts[i] * PAGE, (char)(i + 1)));
        assert_true(is_filled(grown + counts[i] * PAGE, counts[i] * PAGE, 0));
        assert_ok(munmap(grown, 2 * counts[i] * PAGE));
        assert_int_equal(touch_signal(grown, false), SIGSEGV);
    }
}

static bool is_listed(const char *page)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    bool found = false;
    for (char line[PATH_MAX], *rest; maps && fgets(line, sizeof(line), maps);) {
        uintptr_t start = strtoul(line, &rest, 16);
        found |= start <= (uintptr_t)page && (uintptr_t)page < strtoul(rest + 1, NULL, 16);
    }
    assert_ok(fclose(maps));
    return found;
}

TEST(the_page_below_a_large_mapping_is_free_unless_it_is_listed)
{
    for (int i = 0; i < 8; i++) {
        char *below = map_pages(200, READ_WRITE, ANONYMOUS, -1) - PAGE;
        if (is_listed(below))
            continue;
        assert_false(is_mapped(below));
        assert_fails(mincore(below, PAGE, (unsigned char[1]){0}), ENOMEM);
        if (i % 2)
            assert_fails(mprotect(below, PAGE, PROT_READ), ENOMEM);
        assert_ptr_equal(mmap(below, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
                         below);
        *below = 1;
        assert_true(is_filled(map_pages(1, READ_WRITE, ANONYMOUS, -1), PAGE, 0));
    }
}

TEST(each_of_several_mappings_in_a_row_shows_its_own_file)
{
    int first = lettered_file(2), second = lettered_file(2);
    assert_int_equal(pwrite(second, "?", 1, 0), 1);
    char letter = *map_pages(1, PROT_READ, MAP_PRIVATE, first);
    assert_int_not_equal(letter, '?');
    assert_int_equal(*map_pages(1, PROT_READ, MAP_PRIVATE, first), letter);
    assert_int_equal(*map_pages(1, PROT_READ, MAP_PRIVATE, second), '?');
    pid_t pid = fork();
    if (pid == 0)
        _exit(*map_pages(1, PROT_READ, MAP_PRIVATE, first) != letter ||
              *map_pages(1, PROT_READ, MAP_PRIVATE, second) != '?');
    assert_int_equal(wait_status(pid), 0);
    *map_pages(1, READ_WRITE, MAP_SHARED, second) = '!';
    assert_int_equal(*map_pages(1, PROT_READ, MAP_PRIVATE, second), '!');
}

TEST(rlimits_bound_address_space_and_data)
{
    const int resources[] = {RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < 2; i++) {
        pid_t pid = fork();
        if (pid == 0) {
            setrlimit(resources[i], &(struct rlimit){256 * MIB, 256 * MIB});
            _exit(mmap(NULL, MIB, READ_WRITE, ANONYMOUS, -1, 0) == MAP_FAILED ||
                  mmap(NULL, 256 * MIB, READ_WRITE, ANONYMOUS, -1, 0) != MAP_FAILED ||
                  errno != ENOMEM);
        }
        assert_exits(pid, 0);
    }
}

TEST(terabytes_can_be_reserved_touched_and_forked)
{
    const size_t size = (size_t)8 << 40;
    char *closed = map_pages(size / PAGE, PROT_NONE, ANONYMOUS, -1);
    char *open = map_pages(size / PAGE, READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1);
    assert_ok(mprotect(closed + size / 2, PAGE, READ_WRITE));
    closed[size / 2] = open[0] = open[size - 1] = 1;
    pid_t pid = fork();
    if (pid == 0)
        _exit(closed[size / 2] + open[0] + open[size - 1]);
    assert_exits(pid, 3);
    assert_ok(munmap(closed, size));
    assert_ok(munmap(open, size));
}

TEST(thousands_of_separate_mappings_keep_their_protections)
{
    enum {
        COUNT = 4000
    };
    char *pages = map_pages(COUNT, PROT_NONE, ANONYMOUS, -1);
    for (size_t i = 0; i < COUNT; i += 2)
        assert_ok(mprotect(pages + i * PAGE, PAGE, READ_WRITE));
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(syscall(SYS_getcwd, pages + i * PAGE, PAGE) > 0, i % 2 == 0);
    assert_ok(munmap(pages, COUNT * PAGE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mmap_refuses_bad_arguments),
        cmocka_unit_test(fixed_replaces_and_noreplace_does_not),
        cmocka_unit_test(low_mappings_lie_below_two_gibibytes),
        cmocka_unit_test(munmap_makes_a_hole_that_a_hint_refills),
        cmocka_unit_test(fork_copies_private_and_shares_shared_memory),
        cmocka_unit_test(file_mappings_follow_their_file),
        cmocka_unit_test(a_read_only_descriptor_never_gives_a_writable_shared_mapping),
        cmocka_unit_test(mprotect_binds_the_program_and_its_calls),
        cmocka_unit_test(mprotect_stops_at_a_hole),
        cmocka_unit_test(mremap_resizes_in_place_or_moves),
        cmocka_unit_test(mremap_can_leave_the_old_range_or_copy_a_shared_one),
        cmocka_unit_test(brk_grows_shrinks_and_refuses),
        cmocka_unit_test(a_large_heap_is_zero_again_wherever_it_regrows),
        cmocka_unit_test(mappings_of_mixed_sizes_are_zero_and_separate),
        cmocka_unit_test(the_page_below_a_large_mapping_is_free_unless_it_is_listed),
        cmocka_unit_test(each_of_several_mappings_in_a_row_shows_its_own_file),
        cmocka_unit_test(rlimits_bound_address_space_and_data),
        cmocka_unit_test(terabytes_can_be_reserved_touched_and_forked),
        cmocka_unit_test(thousands_of_separate_mappings_keep_their_protections),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
