/* Unix sockets: names, connections, and the three types. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "channels.h"

struct name {
    union {
        struct sockaddr any;
        struct sockaddr_un un;
    };
    socklen_t length;
};

static struct name name_of(int fd)
{
    struct name name = {.length = sizeof(name.un)};
    assert_ok(getsockname(fd, &name.any, &name.length));
    return name;
}

/* A socket with an abstract name that the kernel chose. */
static int autobound(int type, struct name *name)
{
    int fd = socket(AF_UNIX, type, 0);
    assert_ok(bind(fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)));
    *name = name_of(fd);
    return fd;
}

TEST(path_names_a_listener_until_it_closes)
{
    char directory[] = "/tmp/unix-XXXXXX";
    struct name name = {.un.sun_family = AF_UNIX}, peer = {.length = sizeof(peer.un)};
    struct stat status;
    assert_non_null(mkdtemp(directory));
    (void)snprintf(name.un.sun_path, sizeof(name.un.sun_path), "%s/socket", directory);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    int other = socket(AF_UNIX, SOCK_DGRAM, 0);
    assert_fails(listen(listener, 1), EINVAL);
    assert_fails(connect(client, &name.any, sizeof(name.un)), ENOENT);
    assert_ok(bind(listener, &name.any, sizeof(name.un)));
    assert_ok(stat(name.un.sun_path, &status));
    assert_true(S_ISSOCK(status.st_mode));
    assert_fails(bind(other, &name.any, sizeof(name.un)), EADDRINUSE);
    assert_fails(connect(other, &name.any, sizeof(name.un)), EPROTOTYPE);
    assert_fails(connect(client, &name.any, sizeof(name.un)), ECONNREFUSED);
    assert_fails(accept(listener, NULL, NULL), EINVAL);

    assert_ok(listen(listener, 1));
    assert_ok(connect(client, &name.any, sizeof(name.un)));
    assert_fails(connect(client, &name.any, sizeof(name.un)), EISCONN);
    assert_writes(client, "early");
    int served = accept4(listener, &peer.any, &peer.length, SOCK_NONBLOCK);
    assert_int_equal(peer.length, sizeof(sa_family_t));
    assert_reads(served, "early");
    assert_fails(read(served, directory, 1), EAGAIN);
    assert_int_equal(name_of(served).length, SUN_LEN(&name.un) + 1);
    close_all(listener, served);
    peer.length = sizeof(peer.un);
    assert_ok(getpeername(client, &peer.any, &peer.length));
    assert_string_equal(peer.un.sun_path, name.un.sun_path);
    assert_fails(connect(other, &name.any, sizeof(name.un)), ECONNREFUSED);
    close_all(client, other);
    assert_ok(unlink(name.un.sun_path));
    assert_ok(rmdir(directory));
}

TEST(abstract_name_is_free_again_after_close)
{
    struct name name;
    int first = autobound(SOCK_DGRAM, &name), second = socket(AF_UNIX, SOCK_DGRAM, 0);
    assert_int_equal(name.length, 8);
    assert_int_equal(name.un.sun_path[0], 0);
    assert_fails(bind(second, &name.any, name.length), EADDRINUSE);
    close_all(first);
    assert_ok(bind(second, &name.any, name.length));
    close_all(second);
}

TEST(full_backlog_holds_clients_back_and_close_resets_them)
{
    struct name name;
    int listener = autobound(SOCK_SEQPACKET, &name), clients[2];
    assert_ok(listen(listener, 0));
    for (size_t i = 0; i < 2; i++)
        clients[i] = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    assert_ok(connect(clients[0], &name.any, name.length));
    assert_fails(connect(clients[1], &name.any, name.length), EAGAIN);
    assert_int_equal(events_now(listener), POLLIN);
    int served = accept(listener, NULL, NULL);
    assert_ok(connect(clients[1], &name.any, name.length));
    close_all(listener);
    assert_fails(read(clients[1], &name, 1), ECONNRESET);
    close_all(served, clients[0], clients[1]);
}

TEST(stream_joins_writes_and_peeks)
{
    int ends[2];
    char three[4] = "";
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_writes(ends[0], "ab");
    assert_writes(ends[0], "cd");
    assert_int_equal(ioctl_int(ends[1], FIONREAD), 4);
    assert_receives(ends[1], MSG_PEEK, "abcd");
    set_option(ends[1], SOL_SOCKET, SO_PEEK_OFF, 1);
    assert_receives(ends[1], MSG_PEEK, "bcd");
    assert_int_equal(recv(ends[1], three, 3, MSG_WAITALL), 3);
    assert_int_equal(get_option(ends[1], SOL_SOCKET, SO_PEEK_OFF), 1);
    assert_fails(read(ends[1], BAD_POINTER, 1), EFAULT);
    close_all(ends[0], ends[1]);
}

TEST(stream_carries_more_than_its_buffer)
{
    int ends[2];
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_carries_bulk(ends[0], ends[1]);
    close_all(ends[0], ends[1]);
}

TEST(shutdown_ends_one_direction)
{
    int ends[2];
    block_signal(SIGPIPE);
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_ok(shutdown(ends[0], SHUT_WR));
    assert_int_equal(events_now(ends[1]), POLLIN | POLLOUT | POLLRDHUP);
    assert_reads(ends[1], "");
    assert_fails(send(ends[0], "x", 1, MSG_NOSIGNAL), EPIPE);
    assert_fails(take_signal(SIGPIPE, NULL, 0), EAGAIN);
    assert_writes(ends[1], "back");
    assert_ok(shutdown(ends[0], SHUT_RD));
    assert_fails(write(ends[1], "x", 1), EPIPE);
    assert_int_equal(take_signal(SIGPIPE, NULL, 0), SIGPIPE);
    assert_reads(ends[0], "back");
    assert_int_equal(events_now(ends[0]), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
    close_all(ends[0], ends[1]);
}

TEST(close_with_unread_data_resets_the_peer)
{
    int ends[2];
    char byte;
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    assert_writes(ends[0], "unread");
    assert_writes(ends[1], "last");
    close_all(ends[1]);
    assert_reads(ends[0], "last");
    assert_fails(read(ends[0], &byte, 1), ECONNRESET);
    assert_reads(ends[0], "");
    close_all(ends[0]);
}

TEST(a_read_that_waits_for_more_swallows_the_reset)
{
    for (int peek = 0; peek <= MSG_PEEK; peek += MSG_PEEK) {
        int ends[2];
        char bytes[8];
        assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        assert_writes(ends[0], "unread");
        assert_writes(ends[1], "last");
        close_all(ends[1]);
        assert_int_equal(recv(ends[0], bytes, sizeof(bytes), MSG_WAITALL | peek), 4);
        assert_int_equal(get_option(ends[0], SOL_SOCKET, SO_ERROR), peek ? ECONNRESET : 0);
        close_all(ends[0]);
    }
}

TEST(messages_keep_their_bounds)
{
    static char huge[1 << 20];
    const int types[] = {SOCK_DGRAM, SOCK_SEQPACKET};
    for (size_t i = 0; i < 2; i++) {
        int ends[2];
        assert_ok(socketpair(AF_UNIX, types[i], 0, ends));
        assert_writes(ends[0], "first");
        assert_writes(ends[0], "");
        assert_writes(ends[0], "third");
        assert_int_equal(ioctl_int(ends[1], FIONREAD), i ? 10 : 5);
        assert_int_equal(recv(ends[1], huge, 2, MSG_PEEK | MSG_TRUNC), 5);
        assert_int_equal(recv(ends[1], huge, 2, 0), 2);
        assert_reads(ends[1], "");
        assert_reads(ends[1], "third");
        set_option(ends[0], SOL_SOCKET, SO_SNDBUF, 10000);
        assert_fails(write(ends[0], huge, sizeof(huge)), EMSGSIZE);
        assert_fails(send(ends[0], "x", 1, MSG_OOB), EOPNOTSUPP);
        close_all(ends[0], ends[1]);
    }
}

TEST(datagrams_name_their_sender_and_respect_connections)
{
    struct name server_name, client_name, from = {.length = sizeof(from.un)};
    int server = autobound(SOCK_DGRAM, &server_name), client = autobound(SOCK_DGRAM, &client_name);
    int stranger = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    char byte;
    assert_fails(write(client, "x", 1), ENOTCONN);
    assert_ok(connect(client, &server_name.any, server_name.length));
    assert_writes(client, "x");
    assert_int_equal(recvfrom(server, &byte, 1, 0, &from.any, &from.length), 1);
    assert_int_equal(from.length, client_name.length);
    assert_memory_equal(&from, &client_name, from.length);
    assert_fails(sendto(stranger, "x", 1, 0, &client_name.any, client_name.length), EPERM);

    assert_ok(connect(stranger, &server_name.any, server_name.length));
    size_t queued = fill(stranger);
    assert_int_equal(events_now(stranger), 0);
    drain(server, queued);
    assert_int_equal(events_now(stranger), POLLOUT);
    close_all(server);
    assert_fails(write(client, "x", 1), ECONNREFUSED);
    assert_fails(write(client, "x", 1), ENOTCONN);
    close_all(client, stranger);
}

TEST(datagrams_are_dropped_along_with_the_peer_that_sent_them)
{
    int ends[2];
    char byte;
    assert_ok(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends));
    assert_writes(ends[1], "x");
    assert_ok(connect(ends[0], &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(sa_family_t)));
    assert_fails(read(ends[0], &byte, 1), EAGAIN);
    assert_fails(read(ends[1], &byte, 1), ECONNRESET);
    close_all(ends[0], ends[1]);

    assert_ok(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends));
    assert_writes(ends[1], "x");
    close_all(ends[1]);
    assert_int_equal(recv(ends[0], &byte, 1, MSG_PEEK), 1);
    assert_fails(write(ends[0], "x", 1), ECONNREFUSED);
    assert_fails(read(ends[0], &byte, 1), EAGAIN);
    close_all(ends[0]);
}

TEST(shutdown_releases_a_sender_that_waits_for_room)
{
    int ends[2];
    assert_ok(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends));
    fill(ends[0]);
    assert_ok(fcntl(ends[0], F_SETFL, 0));
    pid_t child = fork();
    if (child == 0)
        _exit(write(ends[0], "x", 1) < 0 ? errno : 0);
    assert_ok(shutdown(ends[0], SHUT_WR));
    assert_exits(child, EPIPE);
    close_all(ends[0], ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(path_names_a_listener_until_it_closes),
        cmocka_unit_test(abstract_name_is_free_again_after_close),
        cmocka_unit_test(full_backlog_holds_clients_back_and_close_resets_them),
        cmocka_unit_test(stream_joins_writes_and_peeks),
        cmocka_unit_test(stream_carries_more_than_its_buffer),
        cmocka_unit_test(shutdown_ends_one_direction),
        cmocka_unit_test(close_with_unread_data_resets_the_peer),
        cmocka_unit_test(a_read_that_waits_for_more_swallows_the_reset),
        cmocka_unit_test(messages_keep_their_bounds),
        cmocka_unit_test(datagrams_name_their_sender_and_respect_connections),
        cmocka_unit_test(datagrams_are_dropped_along_with_the_peer_that_sent_them),
        cmocka_unit_test(shutdown_releases_a_sender_that_waits_for_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
