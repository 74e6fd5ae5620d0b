/* What the calls do for sockets of every family. */
#include <sys/stat.h>
#include <sys/time.h>

#include "channels.h"

TEST(unknown_kinds_are_refused)
{
    int ends[2];
    assert_fails(socket(AF_UNSPEC, SOCK_STREAM, 0), EAFNOSUPPORT);
    assert_fails(socket(200, SOCK_STREAM, 0), EAFNOSUPPORT);
    assert_fails(socket(AF_UNIX, SOCK_STREAM | 0x100, 0), EINVAL);
    assert_fails(socket(AF_UNIX, SOCK_RDM, 0), ESOCKTNOSUPPORT);
    assert_fails(socket(AF_UNIX, SOCK_STREAM, 5), EPROTONOSUPPORT);
    assert_fails(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP), EPROTONOSUPPORT);
    assert_fails(socket(AF_INET, SOCK_RAW, 0), EPROTONOSUPPORT);
    assert_fails(socketpair(AF_INET, SOCK_STREAM, 0, ends), EOPNOTSUPP);
    assert_fails(socketpair(AF_UNIX, SOCK_STREAM, 0, BAD_POINTER), EFAULT);
}

TEST(other_files_are_not_sockets)
{
    int fd = open("/tmp", O_RDONLY);
    assert_fails(listen(fd, 1), ENOTSOCK);
    assert_fails(send(fd, "x", 1, 0), ENOTSOCK);
    close_all(fd);
    assert_fails(shutdown(fd, SHUT_RD), EBADF);
}

TEST(socket_describes_itself)
{
    struct stat status;
    int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    assert_int_equal(fcntl(fd, F_GETFL), O_RDWR | O_NONBLOCK);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_ok(fstat(fd, &status));
    assert_int_equal(status.st_mode, S_IFSOCK | 0777);
    assert_int_equal(get_option(fd, SOL_SOCKET, SO_DOMAIN), AF_INET6);
    assert_int_equal(get_option(fd, SOL_SOCKET, SO_TYPE), SOCK_DGRAM);
    assert_int_equal(get_option(fd, SOL_SOCKET, SO_PROTOCOL), IPPROTO_UDP);
    assert_fails(lseek(fd, 0, SEEK_SET), ESPIPE);
    assert_fails(listen(fd, 1), EOPNOTSUPP);
    assert_fails(accept(fd, NULL, NULL), EOPNOTSUPP);
    assert_fails(shutdown(fd, 3), EINVAL);
    close_all(fd);
}

TEST(names_are_cut_to_the_buffer)
{
    int fd = bound_socket("127.0.0.1", SOCK_DGRAM);
    struct address address = {.length = 2};
    assert_ok(getsockname(fd, &address.any, &address.length));
    assert_int_equal(address.length, sizeof(address.v4));
    assert_int_equal(address.v4.sin_family, AF_INET);
    assert_int_equal(address.v4.sin_port, 0);
    assert_fails(getsockname(fd, BAD_POINTER, &address.length), EFAULT);
    assert_fails(getpeername(fd, &address.any, &address.length), ENOTCONN);
    address.length = -1;
    assert_fails(getsockname(fd, &address.any, &address.length), EINVAL);
    assert_fails(bind(fd, &address.any, 129), EINVAL);
    close_all(fd);
}

TEST(options_are_checked_and_kept)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 5);
    assert_int_equal(get_option(fd, SOL_SOCKET, SO_KEEPALIVE), 1);
    set_option(fd, SOL_SOCKET, SO_SNDBUF, 10000);
    assert_int_equal(get_option(fd, SOL_SOCKET, SO_SNDBUF), 20000);
    set_option(fd, SOL_SOCKET, SO_RCVBUF, 0);
    assert_int_equal(get_option(fd, SOL_SOCKET, SO_RCVBUF), 2304);
    assert_fails(try_option(fd, SOL_SOCKET, SO_TYPE, 1), ENOPROTOOPT);
    assert_fails(try_option(fd, SOL_SOCKET, 9999, 1), ENOPROTOOPT);
    assert_fails(try_option(fd, IPPROTO_TCP, 1, 1), EOPNOTSUPP);
    assert_fails(setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &fd, 1), EINVAL);
    assert_fails(setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, BAD_POINTER, 4), EFAULT);
    assert_fails(getsockopt(fd, SOL_SOCKET, SO_TYPE, &fd, BAD_POINTER), EFAULT);
    close_all(fd);
}

TEST(timeouts_end_a_wait_with_eagain)
{
    int ends[2];
    struct timeval brief = {0, 20000}, got;
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_ok(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof(brief)));
    assert_ok(setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof(brief)));
    assert_ok(getsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &got, &(socklen_t){sizeof(got)}));
    assert_memory_equal(&got, &brief, sizeof(got));
    assert_fails(read(ends[0], &got, 1), EAGAIN);
    assert_true(fill(ends[0]) > 0);
    brief.tv_usec = 1000000;
    assert_fails(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof(brief)), EDOM);
    close_all(ends[0], ends[1]);
}

TEST(many_messages_move_in_one_call)
{
    int ends[2];
    char texts[3][8] = {"a", "bc"};
    struct iovec vectors[3] = {{texts[0], 1}, {texts[1], 2}, {BAD_POINTER, 1}};
    struct mmsghdr messages[3] = {0};
    for (size_t i = 0; i < 3; i++)
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &vectors[i], .msg_iovlen = 1};
    assert_ok(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    assert_int_equal(sendmmsg(ends[0], messages, 3, 0), 2);
    assert_int_equal(messages[1].msg_len, 2);
    assert_fails(sendmmsg(ends[0], messages + 2, 1, 0), EFAULT);

    for (size_t i = 0; i < 3; i++)
        vectors[i] = (struct iovec){texts[2 - i], sizeof(texts[0])};
    assert_int_equal(recvmmsg(ends[1], messages, 3, MSG_WAITFORONE, NULL), 2);
    assert_string_equal(texts[2], "a");
    assert_fails(recvmmsg(ends[1], messages, 3, MSG_DONTWAIT, NULL), EAGAIN);
    assert_fails(recvmmsg(ends[1], messages, 3, 0, &(struct timespec){-1, 0}), EINVAL);
    messages[0].msg_hdr.msg_iovlen = 1025;
    assert_fails(sendmsg(ends[0], &messages[0].msg_hdr, 0), EMSGSIZE);
    close_all(ends[0], ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_kinds_are_refused),
        cmocka_unit_test(other_files_are_not_sockets),
        cmocka_unit_test(socket_describes_itself),
        cmocka_unit_test(names_are_cut_to_the_buffer),
        cmocka_unit_test(options_are_checked_and_kept),
        cmocka_unit_test(timeouts_end_a_wait_with_eagain),
        cmocka_unit_test(many_messages_move_in_one_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
