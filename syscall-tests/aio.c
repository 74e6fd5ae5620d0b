/* io_setup and its kin. */
#include <linux/aio_abi.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "testing.h"

static aio_context_t context;

static long submit(struct iocb *request)
{
    return syscall(SYS_io_submit, context, 1, &request);
}

static int64_t result_of(struct iocb request)
{
    struct io_event event;
    request.aio_data = 77;
    assert_int_equal(submit(&request), 1);
    assert_int_equal(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), 1);
    assert_int_equal(event.data, 77);
    assert_int_equal(event.obj, (uintptr_t)&request);
    return event.res;
}

static struct iocb request_for(int fd, int opcode, const void *buffer, size_t size, off_t offset)
{
    return (struct iocb){.aio_lio_opcode = opcode,
                         .aio_fildes = fd,
                         .aio_buf = (uintptr_t)buffer,
                         .aio_nbytes = size,
                         .aio_offset = offset};
}

TEST(a_context_belongs_to_one_address_space)
{
    assert_fails(syscall(SYS_io_setup, 0, &context), EINVAL);
    assert_fails(syscall(SYS_io_setup, 1, BAD_POINTER), EFAULT);
    assert_ok(syscall(SYS_io_setup, 1, &context));
    assert_fails(syscall(SYS_io_setup, 1, &context), EINVAL);
    pid_t pid = fork();
    if (pid == 0)
        _exit(syscall(SYS_io_destroy, context) < 0 ? errno : 0);
    assert_exits(pid, EINVAL);
    assert_ok(syscall(SYS_io_destroy, context));
    assert_fails(syscall(SYS_io_destroy, context), EINVAL);
}

TEST(requests_complete_with_their_results)
{
    context = 0;
    assert_ok(syscall(SYS_io_setup, 4, &context));
    int fd = memfd_create("aio", 0);
    char text[8] = "";
    assert_int_equal(result_of(request_for(fd, IOCB_CMD_PWRITE, "hello", 5, 2)), 5);
    assert_int_equal(result_of(request_for(fd, IOCB_CMD_PREADV, &(struct iovec){text, 7}, 1, 3)),
                     4);
    assert_string_equal(text, "ello");
    assert_int_equal(result_of(request_for(fd, IOCB_CMD_PREAD, BAD_POINTER, 1, 0)), -EFAULT);

    struct iocb request = request_for(fd, IOCB_CMD_FSYNC, NULL, 0, 0);
    request.aio_flags = IOCB_FLAG_RESFD;
    request.aio_resfd = eventfd(0, 0);
    assert_int_equal(result_of(request), 0);
    eventfd_t count = 0;
    assert_ok(eventfd_read((int)request.aio_resfd, &count));
    assert_int_equal(count, 1);

    struct io_event event;
    assert_fails(syscall(SYS_io_cancel, context, &request, &event), EINVAL);
    request.aio_resfd = fd;
    assert_fails(submit(&request), EINVAL);
    request.aio_fildes = -1;
    assert_fails(submit(&request), EBADF);
    assert_fails(submit(BAD_POINTER), EFAULT);
    assert_int_equal(syscall(SYS_io_pgetevents, context, 1, 1, &event, &(struct timespec){0}, NULL),
                     0);
    assert_fails(syscall(SYS_io_getevents, context, 2, 1, &event, NULL), EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_context_belongs_to_one_address_space),
        cmocka_unit_test(requests_complete_with_their_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
