/* Descriptors and credentials over Unix sockets. */
#include "channels.h"

static ssize_t send_fds(int fd, const char *text, const int *fds, size_t count)
{
    return send_with_control(fd, text, SOL_SOCKET, SCM_RIGHTS, fds, count * sizeof(int));
}

static int receive_fd(int fd, const char *text, int flags)
{
    struct envelope in;
    assert_int_equal(receive_envelope(fd, &in, sizeof(in.control), flags), strlen(text));
    assert_string_equal(in.data, text);
    return *(int *)control_data(&in, SOL_SOCKET, SCM_RIGHTS);
}

TEST(descriptor_outlives_the_senders_copy)
{
    const int types[] = {SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET};
    for (size_t i = 0; i < 3; i++) {
        int ends[2], passed[2];
        assert_ok(socketpair(AF_UNIX, types[i], 0, ends));
        assert_ok(pipe(passed));
        assert_int_equal(send_fds(ends[0], "fd", &passed[1], 1), 2);
        close_all(passed[1]);
        int peeked = receive_fd(ends[1], "fd", MSG_PEEK);
        int got = receive_fd(ends[1], "fd", MSG_CMSG_CLOEXEC);
        assert_int_equal(fcntl(got, F_GETFD), FD_CLOEXEC);
        assert_writes(got, "through");
        assert_reads(passed[0], "through");
        close_all(peeked, got);
        assert_int_equal(events_now(passed[0]), POLLHUP);
        close_all(ends[0], ends[1], passed[0]);
    }
}

TEST(stream_read_stops_after_descriptors)
{
    int ends[2], passed = open("/tmp", O_RDONLY);
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_writes(ends[0], "a");
    assert_int_equal(send_fds(ends[0], "b", &passed, 1), 1);
    assert_writes(ends[0], "c");
    close_all(receive_fd(ends[1], "ab", 0));
    assert_reads(ends[1], "c");
    close_all(ends[0], ends[1], passed);
}

TEST(descriptors_without_room_are_closed)
{
    int ends[2], passed[2];
    struct envelope in;
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_ok(pipe(passed));
    assert_int_equal(send_fds(ends[0], "x", passed, 2), 1);
    close_all(passed[0], passed[1]);
    assert_int_equal(receive_envelope(ends[1], &in, CMSG_LEN(sizeof(int)), 0), 1);
    assert_int_equal(in.header.msg_flags, MSG_CTRUNC);
    int reader = *(int *)control_data(&in, SOL_SOCKET, SCM_RIGHTS);
    assert_int_equal(events_now(reader), POLLHUP);
    close_all(ends[0], ends[1], reader);
}

TEST(bad_control_messages_send_nothing)
{
    int ends[2], many[254] = {2, 999};
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_fails(send_fds(ends[0], "x", many, 2), EBADF);
    assert_fails(send_fds(ends[0], "x", many, 254), EINVAL);
    assert_fails(send_with_control(ends[0], "x", SOL_SOCKET, 99, many, 4), EINVAL);
    assert_fails(send_with_control(ends[0], "x", SOL_SOCKET, SCM_CREDENTIALS, many, 4), EINVAL);
    assert_nothing_to_receive(ends[1]);
    close_all(ends[0], ends[1]);
}

/* Closing any Unix socket starts a collection, which Linux finishes in the background. */
static void await_collection(int witness)
{
    struct pollfd entry = {.fd = witness};
    for (int waited = 0; waited < PATIENCE_MS && poll(&entry, 1, 10) == 0; waited += 10)
        close_all(socket(AF_UNIX, SOCK_DGRAM, 0));
    assert_int_equal(entry.revents, POLLHUP);
}

TEST(cycle_is_collected_once_nothing_else_holds_it)
{
    int cycle[2], holder[2], witness[2];
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, cycle));
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, holder));
    assert_ok(pipe(witness));
    assert_int_equal(send_fds(cycle[0], "x", (int[]){cycle[0], witness[1]}, 2), 1);
    assert_int_equal(send_fds(cycle[1], "x", &cycle[1], 1), 1);
    assert_int_equal(send_fds(holder[0], "x", cycle, 1), 1);
    close_all(cycle[0], cycle[1], witness[1], holder[0]);
    assert_int_equal(events_now(witness[0]), 0);
    close_all(holder[1]);
    await_collection(witness[0]);
    close_all(witness[0]);
}

TEST(long_chain_of_sockets_in_flight_is_released)
{
    int witness[2];
    assert_ok(pipe(witness));
    int last = witness[1];
    for (int i = 0; i < 900; i++) {
        int ends[2];
        assert_ok(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
        assert_int_equal(send_fds(ends[0], "x", &last, 1), 1);
        close_all(ends[0], last);
        last = ends[1];
    }
    close_all(last);
    await_collection(witness[0]);
    close_all(witness[0]);
}

static void assert_sender(int fd, const char *text, pid_t pid)
{
    struct envelope in;
    assert_int_equal(receive_envelope(fd, &in, sizeof(in.control), 0), strlen(text));
    const struct ucred expected = {pid, getuid(), getgid()};
    assert_memory_equal(control_data(&in, SOL_SOCKET, SCM_CREDENTIALS), &expected,
                        sizeof(expected));
}

TEST(credentials_tell_writers_apart)
{
    int ends[2];
    struct ucred own = {getpid(), getuid(), getgid()}, peer;
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_ok(getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}));
    assert_memory_equal(&peer, &own, sizeof(own));
    set_option(ends[1], SOL_SOCKET, SO_PASSCRED, 1);
    pid_t child = fork();
    if (child == 0)
        _exit(write(ends[0], "child", 5) != 5);
    assert_exits(child, 0);
    assert_writes(ends[0], "a");
    assert_int_equal(
        send_with_control(ends[0], "b", SOL_SOCKET, SCM_CREDENTIALS, &own, sizeof(own)), 1);
    assert_sender(ends[1], "child", child);
    assert_sender(ends[1], "ab", getpid());
    close_all(ends[0], ends[1]);
}

TEST(ordinary_user_cannot_claim_other_credentials)
{
    int ends[2];
    assert_ok(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    pid_t child = fork();
    if (child == 0) {
        struct ucred claim = {getpid(), 0, getgid()};
        if (geteuid() == 0 && setuid(65534) < 0)
            _exit(1);
        send_with_control(ends[0], "x", SOL_SOCKET, SCM_CREDENTIALS, &claim, sizeof(claim));
        _exit(errno == EPERM ? 0 : 2);
    }
    assert_exits(child, 0);
    assert_nothing_to_receive(ends[1]);
    close_all(ends[0], ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptor_outlives_the_senders_copy),
        cmocka_unit_test(stream_read_stops_after_descriptors),
        cmocka_unit_test(descriptors_without_room_are_closed),
        cmocka_unit_test(bad_control_messages_send_nothing),
        cmocka_unit_test(cycle_is_collected_once_nothing_else_holds_it),
        cmocka_unit_test(long_chain_of_sockets_in_flight_is_released),
        cmocka_unit_test(credentials_tell_writers_apart),
        cmocka_unit_test(ordinary_user_cannot_claim_other_credentials),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
