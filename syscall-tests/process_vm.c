/* process_vm_readv and process_vm_writev. */
#include <sys/uio.h>

#include "pages.h"

TEST(a_parent_reads_and_writes_its_child)
{
    static volatile char text[8] = "original";
    int ends[2];
    assert_ok(pipe(ends));
    pid_t pid = fork();
    if (pid == 0)
        _exit(read(ends[0], (char[1]){0}, 1) != 1 || memcmp((char *)text, "orXYinal", 8) != 0);

    char head[3], rest[5];
    struct iovec local[] = {{head, 3}, {rest, 5}}, remote = {(char *)text, 8};
    assert_int_equal(process_vm_readv(pid, local, 2, &remote, 1, 0), 8);
    assert_memory_equal(head, "ori", 3);
    assert_memory_equal(rest, "ginal", 5);
    remote.iov_base = (char *)text + 2;
    assert_int_equal(process_vm_writev(pid, &(struct iovec){"XY", 2}, 1, &remote, 1, 0), 2);
    assert_int_equal(write(ends[1], "", 1), 1);
    assert_exits(pid, 0);
    assert_fails(process_vm_readv(pid, local, 2, &remote, 1, 0), ESRCH);
}

TEST(a_copy_stops_at_the_first_page_that_forbids_it)
{
    static char bytes[2 * PAGE];
    char *pages = map_pages(2, READ_WRITE, ANONYMOUS, -1);
    assert_ok(mprotect(pages + PAGE, PAGE, PROT_READ));
    struct iovec local = {bytes, sizeof(bytes)}, remote = {pages, 2 * PAGE}, bad = {BAD_POINTER, 1};
    assert_int_equal(process_vm_writev(getpid(), &local, 1, &remote, 1, 0), PAGE);
    assert_int_equal(process_vm_readv(getpid(), &local, 1, &remote, 1, 0), 2 * PAGE);
    assert_fails(process_vm_readv(getpid(), &local, 1, &bad, 1, 0), EFAULT);
    assert_fails(process_vm_readv(getpid(), &bad, 1, &remote, 1, 0), EFAULT);
    assert_fails(process_vm_readv(getpid(), &local, 1, &remote, 1, 1), EINVAL);
    assert_fails(process_vm_readv(getpid(), &local, 1, &remote, 1025, 0), EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_parent_reads_and_writes_its_child),
        cmocka_unit_test(a_copy_stops_at_the_first_page_that_forbids_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
