/* madvise, msync, mincore and the mlock family. */
#include "pages.h"

static bool is_resident(char *page)
{
    unsigned char vector = 0;
    assert_ok(mincore(page, PAGE, &vector));
    return vector & 1;
}

TEST(madvise_refuses_bad_arguments)
{
    char *pages = map_pages(2, READ_WRITE, ANONYMOUS, -1);
    char *shared = map_pages(1, READ_WRITE, MAP_SHARED, lettered_file(1));
    assert_fails(madvise(pages + 1, PAGE, MADV_NORMAL), EINVAL);
    assert_fails(madvise(pages, PAGE, 1212), EINVAL);
    assert_fails(madvise(pages, PAGE, MADV_REMOVE), EINVAL);
    assert_fails(madvise(shared, PAGE, MADV_FREE), EINVAL);
    assert_fails(madvise(shared, PAGE, MADV_WIPEONFORK), EINVAL);
    assert_ok(munmap(pages, PAGE));
    pages[PAGE] = 1;
    assert_fails(madvise(pages, 2 * PAGE, MADV_DONTNEED), ENOMEM);
    assert_int_equal(pages[PAGE], 0);
}

TEST(dontneed_returns_a_private_page_to_its_file)
{
    char *page = map_pages(1, READ_WRITE, MAP_PRIVATE, lettered_file(1));
    *page = 'x';
    assert_ok(madvise(page, PAGE, MADV_DONTNEED));
    assert_int_equal(*page, 'a');
}

TEST(remove_punches_a_hole_in_the_file)
{
    int fd = lettered_file(2);
    char *pages = map_pages(2, READ_WRITE, MAP_SHARED, fd), bytes[2];
    assert_ok(madvise(pages + PAGE, PAGE, MADV_REMOVE));
    assert_int_equal(pread(fd, bytes, 2, PAGE - 1), 2);
    assert_memory_equal(bytes, "a", 2);
}

TEST(fork_advice_drops_or_wipes_pages)
{
    char *pages = map_pages(2, READ_WRITE, ANONYMOUS, -1);
    pages[0] = pages[PAGE] = 1;
    assert_ok(madvise(pages, PAGE, MADV_DONTFORK));
    assert_ok(madvise(pages + PAGE, PAGE, MADV_WIPEONFORK));
    pid_t pid = fork();
    if (pid == 0)
        _exit(is_mapped(pages) + pages[PAGE]);
    assert_exits(pid, 0);
    assert_ok(madvise(pages, PAGE, MADV_DOFORK));
    assert_ok(madvise(pages + PAGE, PAGE, MADV_KEEPONFORK));
    pid = fork();
    if (pid == 0)
        _exit(pages[0] + pages[PAGE]);
    assert_exits(pid, 2);
}

TEST(mincore_sees_touched_and_populated_pages)
{
    char *pages = map_pages(3, READ_WRITE, ANONYMOUS, -1);
    unsigned char vector[3];
    pages[0] = 1;
    assert_true(is_resident(pages));
    assert_false(is_resident(pages + PAGE));
    assert_true(is_resident(map_pages(1, READ_WRITE, ANONYMOUS | MAP_POPULATE, -1)));
    assert_fails(mincore(pages + 1, PAGE, vector), EINVAL);
    assert_fails(mincore(pages, PAGE, BAD_POINTER), EFAULT);
    assert_ok(munmap(pages + PAGE, PAGE));
    assert_fails(mincore(pages, 3 * PAGE, vector), ENOMEM);
}

TEST(msync_checks_its_flags_and_range)
{
    char *page = map_pages(1, READ_WRITE, MAP_SHARED, lettered_file(1));
    assert_ok(msync(page, PAGE, MS_SYNC | MS_INVALIDATE));
    assert_fails(msync(page, PAGE, MS_SYNC | MS_ASYNC), EINVAL);
    assert_fails(msync(page + 1, PAGE, MS_SYNC), EINVAL);
    assert_fails(msync(BAD_POINTER, PAGE, MS_SYNC), ENOMEM);
}

TEST(locked_pages_are_resident_and_cannot_be_dropped)
{
    char *pages = map_pages(2, READ_WRITE, ANONYMOUS, -1);
    assert_ok(mlock(pages + 1, 1));
    assert_ok(mlock2(pages + PAGE, PAGE, MLOCK_ONFAULT));
    assert_true(is_resident(pages));
    assert_false(is_resident(pages + PAGE));
    assert_fails(madvise(pages, PAGE, MADV_DONTNEED), EINVAL);
    assert_fails(msync(pages, PAGE, MS_INVALIDATE), EBUSY);
    assert_ok(munlock(pages, 2 * PAGE));
    assert_ok(madvise(pages, PAGE, MADV_DONTNEED));
    char *write_only = map_pages(1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    assert_ok(mlock(write_only, PAGE));
    assert_true(is_resident(write_only));
    assert_fails(mlock2(pages, PAGE, 2), EINVAL);
    assert_fails(mlock(BAD_POINTER, PAGE), ENOMEM);
    assert_fails(munlock(BAD_POINTER, PAGE), ENOMEM);
}

TEST(mlockall_reaches_future_mappings_until_munlockall)
{
    assert_fails(mlockall(0), EINVAL);
    assert_fails(mlockall(MCL_ONFAULT), EINVAL);
    assert_ok(mlockall(MCL_FUTURE));
    char *page = map_pages(1, READ_WRITE, ANONYMOUS, -1);
    assert_true(is_resident(page));
    assert_fails(madvise(page, PAGE, MADV_DONTNEED), EINVAL);
    assert_ok(munlockall());
    assert_ok(madvise(page, PAGE, MADV_DONTNEED));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(madvise_refuses_bad_arguments),
        cmocka_unit_test(dontneed_returns_a_private_page_to_its_file),
        cmocka_unit_test(remove_punches_a_hole_in_the_file),
        cmocka_unit_test(fork_advice_drops_or_wipes_pages),
        cmocka_unit_test(mincore_sees_touched_and_populated_pages),
        cmocka_unit_test(msync_checks_its_flags_and_range),
        cmocka_unit_test(locked_pages_are_resident_and_cannot_be_dropped),
        cmocka_unit_test(mlockall_reaches_future_mappings_until_munlockall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
