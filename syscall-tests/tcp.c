/* TCP over loopback. */
#include <netinet/tcp.h>

#include "channels.h"

static int new_socket(int flags)
{
    return socket(AF_INET, SOCK_STREAM | flags, 0);
}

TEST(both_families_connect_and_carry_data)
{
    const char *const hosts[] = {"127.0.0.1", "::1"};
    for (size_t i = 0; i < 2; i++) {
        int ends[2];
        struct address peer = {.length = sizeof(peer.v6)};
        tcp_pair(hosts[i], ends);
        assert_ok(getpeername(ends[1], &peer.any, &peer.length));
        assert_address(peer, address_of(hosts[i], local_port(ends[0])));
        assert_fails(connect_to(ends[0], local_address(ends[1])), EISCONN);
        assert_fails(listen(ends[0], 1), EINVAL);
        assert_carries_bulk(ends[0], ends[1]);
        close_all(ends[0], ends[1]);
    }
}

TEST(unconnected_socket_moves_nothing)
{
    int fd = new_socket(0);
    char byte;
    assert_int_equal(events_now(fd), POLLOUT | POLLHUP);
    assert_fails(read(fd, &byte, 1), ENOTCONN);
    assert_fails(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
    assert_fails(shutdown(fd, SHUT_RDWR), ENOTCONN);
    assert_fails(accept(fd, NULL, NULL), EINVAL);
    assert_fails(connect_to(fd, address_of("::1", 0)), EAFNOSUPPORT);
    close_all(fd);
}

TEST(refused_socket_can_try_again)
{
    int server = bound_socket("127.0.0.1", SOCK_STREAM), client = new_socket(0);
    assert_fails(connect_to(client, local_address(server)), ECONNREFUSED);
    assert_ok(listen(server, 1));
    assert_ok(connect_to(client, local_address(server)));
    close_all(server, client);
}

TEST(nonblocking_connect_reports_its_outcome_later)
{
    int server = bound_socket("127.0.0.1", SOCK_STREAM);
    int refused = new_socket(SOCK_NONBLOCK), client = new_socket(SOCK_NONBLOCK);
    assert_fails(connect_to(refused, local_address(server)), EINPROGRESS);
    await_event(refused, POLLERR);
    assert_int_equal(get_option(refused, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
    assert_int_equal(get_option(refused, SOL_SOCKET, SO_ERROR), 0);

    assert_ok(listen(server, 1));
    assert_fails(connect_to(client, local_address(server)), EINPROGRESS);
    await_event(client, POLLOUT);
    assert_ok(connect_to(client, local_address(server)));
    assert_fails(connect_to(client, local_address(server)), EISCONN);
    close_all(server, refused, client);
}

TEST(full_backlog_delays_a_connection)
{
    int listener = tcp_listener("127.0.0.1", 0), first = new_socket(0);
    int second = new_socket(SOCK_NONBLOCK);
    assert_ok(connect_to(first, local_address(listener)));
    await_event(listener, POLLIN);
    assert_fails(connect_to(second, local_address(listener)), EINPROGRESS);
    assert_fails(connect_to(second, local_address(listener)), EALREADY);
    assert_int_equal(events_now(second), 0);
    close_all(accept(listener, NULL, NULL));
    await_event(second, POLLOUT);
    await_event(listener, POLLIN);
    close_all(listener);
    await_event(second, POLLERR);
    assert_int_equal(get_option(second, SOL_SOCKET, SO_ERROR), ECONNRESET);
    close_all(first, second);
}

TEST(shutdown_stops_a_listener)
{
    int listener = tcp_listener("127.0.0.1", 1);
    assert_int_equal(get_option(listener, SOL_SOCKET, SO_ACCEPTCONN), 1);
    assert_ok(shutdown(listener, SHUT_RD));
    assert_fails(accept(listener, NULL, NULL), EINVAL);
    close_all(listener);
}

TEST(half_close_leaves_the_other_direction_open)
{
    int ends[2];
    tcp_pair("127.0.0.1", ends);
    assert_writes(ends[0], "question");
    assert_ok(shutdown(ends[0], SHUT_WR));
    assert_fails(send(ends[0], "x", 1, MSG_NOSIGNAL), EPIPE);
    assert_receives(ends[1], MSG_WAITALL, "question");
    assert_int_equal(events_now(ends[1]), POLLIN | POLLOUT | POLLRDHUP);
    assert_writes(ends[1], "answer");
    close_all(ends[1]);
    assert_receives(ends[0], MSG_WAITALL, "answer");
    assert_int_equal(events_now(ends[0]), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
    assert_fails(shutdown(ends[0], SHUT_RD), ENOTCONN);
    close_all(ends[0]);
}

TEST(second_write_to_a_closed_peer_fails)
{
    int ends[2];
    tcp_pair("127.0.0.1", ends);
    close_all(ends[1]);
    assert_reads(ends[0], "");
    assert_writes(ends[0], "x");
    await_event(ends[0], POLLHUP);
    assert_reads(ends[0], "");
    assert_fails(send(ends[0], "x", 1, MSG_NOSIGNAL), EPIPE);
    close_all(ends[0]);
}

TEST(unread_data_or_zero_linger_makes_close_a_reset)
{
    for (int linger = 0; linger < 2; linger++) {
        int ends[2];
        char byte;
        tcp_pair("127.0.0.1", ends);
        assert_ok(setsockopt(ends[1], SOL_SOCKET, SO_LINGER, &(struct linger){linger, 0},
                             sizeof(struct linger)));
        if (!linger) {
            assert_writes(ends[0], "unread");
            await_event(ends[1], POLLIN);
        }
        close_all(ends[1]);
        assert_fails(read(ends[0], &byte, 1), ECONNRESET);
        assert_reads(ends[0], "");
        assert_fails(send(ends[0], "x", 1, MSG_NOSIGNAL), EPIPE);
        close_all(ends[0]);
    }
}

TEST(urgent_byte_is_taken_out_of_the_stream)
{
    int ends[2];
    char byte;
    tcp_pair("127.0.0.1", ends);
    assert_fails(recv(ends[1], &byte, 1, MSG_OOB), EINVAL);
    assert_int_equal(send(ends[0], "ab!", 3, MSG_OOB), 3);
    assert_writes(ends[0], "cd");
    await_event(ends[1], POLLPRI);
    assert_int_equal(sockatmark(ends[1]), 0);
    assert_reads(ends[1], "ab");
    assert_int_equal(sockatmark(ends[1]), 1);
    assert_receives(ends[1], MSG_OOB, "!");
    assert_reads(ends[1], "cd");

    set_option(ends[1], SOL_SOCKET, SO_OOBINLINE, 1);
    assert_int_equal(send(ends[0], "e!", 2, MSG_OOB), 2);
    assert_reads(ends[1], "e");
    assert_reads(ends[1], "!");
    close_all(ends[0], ends[1]);
}

/* A cork holds for 200 ms, which a test on a busy machine can miss. */
static void connect_and_hold_back(int ends[2], const char *text)
{
    for (int tries = 0; tries < 10; tries++) {
        tcp_pair("127.0.0.1", ends);
        assert_int_equal(send(ends[0], text, strlen(text), MSG_MORE), strlen(text));
        if (recv(ends[1], &(char){0}, 1, MSG_DONTWAIT) < 0) {
            assert_int_equal(errno, EAGAIN);
            return;
        }
        close_all(ends[0], ends[1]);
    }
    fail_msg("MSG_MORE holds nothing back");
}

TEST(corked_bytes_arrive_with_the_rest_or_in_time)
{
    int ends[2];
    connect_and_hold_back(ends, "head");
    assert_writes(ends[0], "body");
    assert_reads(ends[1], "headbody");
    set_option(ends[0], IPPROTO_TCP, TCP_CORK, 1);
    assert_writes(ends[0], "late");
    assert_reads(ends[1], "late");
    close_all(ends[0], ends[1]);
}

TEST(low_water_mark_delays_readiness)
{
    int ends[2];
    tcp_pair("127.0.0.1", ends);
    set_option(ends[1], SOL_SOCKET, SO_RCVLOWAT, 3);
    assert_writes(ends[0], "ab");
    assert_int_equal(events_now(ends[1]), POLLOUT);
    assert_writes(ends[0], "c");
    await_event(ends[1], POLLIN);
    assert_int_equal(recv(ends[1], NULL, 3, MSG_TRUNC), 3);
    assert_nothing_to_receive(ends[1]);
    close_all(ends[0], ends[1]);
}

TEST(ports_are_shared_only_by_agreement)
{
    const int options[] = {SO_REUSEADDR, SO_REUSEPORT};
    for (size_t i = 0; i < 2; i++) {
        int first = new_socket(0), second = new_socket(0);
        set_option(first, SOL_SOCKET, options[i], 1);
        assert_ok(bind_to(first, address_of("127.0.0.1", 0)));
        assert_fails(bind_to(first, address_of("127.0.0.1", 0)), EINVAL);
        assert_fails(bind_to(second, local_address(first)), EADDRINUSE);
        set_option(second, SOL_SOCKET, options[i], 1);
        assert_ok(bind_to(second, local_address(first)));
        assert_ok(listen(first, 1));
        if (options[i] == SO_REUSEPORT)
            assert_ok(listen(second, 1));
        else
            assert_fails(listen(second, 1), EADDRINUSE);
        close_all(first, second);
    }
}

TEST(ipv6_socket_serves_ipv4_unless_told_not_to)
{
    int listener = socket(AF_INET6, SOCK_STREAM, 0), client = new_socket(0);
    struct address peer = {.length = sizeof(peer.v6)};
    set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    assert_fails(bind_to(listener, address_of("::ffff:127.0.0.1", 0)), EINVAL);
    set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    assert_ok(bind_to(listener, address_of("::ffff:127.0.0.1", 0)));
    assert_fails(try_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 1), EINVAL);
    assert_ok(listen(listener, 1));
    assert_ok(connect_to(client, address_of("127.0.0.1", local_port(listener))));
    close_all(accept(listener, &peer.any, &peer.length));
    assert_address(peer, address_of("::ffff:127.0.0.1", local_port(client)));
    close_all(listener, client);
}

TEST(options_have_defaults_and_pass_to_accepted_sockets)
{
    static const struct {
        int name, value, invalid;
    } options[] = {{TCP_SYNCNT, 3, 0},    {TCP_KEEPIDLE, 30, 0},        {TCP_KEEPINTVL, 5, 40000},
                   {TCP_KEEPCNT, 4, 128}, {TCP_USER_TIMEOUT, 9000, -1}, {TCP_MAXSEG, 1400, 10}};
    int listener = tcp_listener("127.0.0.1", 1), client = new_socket(0);
    for (size_t i = 0; i < sizeof(options) / sizeof(options[0]); i++) {
        assert_true(get_option(listener, IPPROTO_TCP, options[i].name) > 0 ||
                    options[i].name == TCP_USER_TIMEOUT);
        set_option(listener, IPPROTO_TCP, options[i].name, options[i].value);
        assert_int_equal(get_option(listener, IPPROTO_TCP, options[i].name), options[i].value);
        assert_fails(try_option(listener, IPPROTO_TCP, options[i].name, options[i].invalid),
                     EINVAL);
    }
    assert_fails(try_option(listener, IPPROTO_TCP, 999, 1), ENOPROTOOPT);
    set_option(listener, IPPROTO_TCP, TCP_NODELAY, 1);
    assert_ok(connect_to(client, local_address(listener)));
    int served = accept(listener, NULL, NULL);
    assert_int_equal(get_option(served, IPPROTO_TCP, TCP_NODELAY), 1);
    assert_int_equal(get_option(served, IPPROTO_TCP, TCP_KEEPIDLE), 30);
    assert_in_range(get_option(client, IPPROTO_TCP, TCP_MAXSEG), 1300, 1400);
    close_all(listener, client, served);
}

TEST(every_readable_option_is_known)
{
    int fd = new_socket(0);
    for (int name = TCP_NODELAY; name <= TCP_TX_DELAY; name++) {
        char value[64] = {0};
        /* 15 has no option; the others can only be set. */
        if (name == TCP_MD5SIG || name == 15 || name == TCP_REPAIR_OPTIONS ||
            name == TCP_MD5SIG_EXT)
            continue;
        if (getsockopt(fd, IPPROTO_TCP, name, value, &(socklen_t){sizeof(value)}) < 0)
            assert_int_equal(errno, EINVAL);
    }
    close_all(fd);
}

TEST(every_writable_option_is_known)
{
    for (int name = TCP_NODELAY; name <= TCP_TX_DELAY; name++) {
        /* These can only be read, and a kernel can be built without the last two. */
        if (name == TCP_INFO || name == 15 || name == TCP_CC_INFO || name == TCP_SAVED_SYN ||
            name == TCP_ZEROCOPY_RECEIVE || name == TCP_MD5SIG || name == TCP_MD5SIG_EXT)
            continue;
        int fd = new_socket(0);
        if (try_option(fd, IPPROTO_TCP, name, 0) < 0)
            assert_int_not_equal(errno, ENOPROTOOPT);
        close_all(fd);
    }
}

TEST(fast_open_keys_are_kept)
{
    int fd = new_socket(0);
    char key[32];
    socklen_t length = sizeof(key);
    assert_ok(setsockopt(fd, IPPROTO_TCP, TCP_FASTOPEN_KEY, "0123456789abcdef", 16));
    assert_fails(setsockopt(fd, IPPROTO_TCP, TCP_FASTOPEN_KEY, "short", 5), EINVAL);
    assert_ok(getsockopt(fd, IPPROTO_TCP, TCP_FASTOPEN_KEY, key, &length));
    assert_int_equal(length, 16);
    assert_memory_equal(key, "0123456789abcdef", 16);
    close_all(fd);
}

TEST(congestion_control_and_short_info_work)
{
    int ends[2];
    char name[16];
    struct tcp_info info;
    socklen_t length = offsetof(struct tcp_info, tcpi_rcv_mss);
    tcp_pair("127.0.0.1", ends);
    assert_ok(setsockopt(ends[0], IPPROTO_TCP, TCP_CONGESTION, "reno", 4));
    assert_ok(getsockopt(ends[0], IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof(name)}));
    assert_string_equal(name, "reno");
    assert_fails(setsockopt(ends[0], IPPROTO_TCP, TCP_CONGESTION, "nosuch", 6), ENOENT);
    memset(&info, 0xff, sizeof(info));
    assert_ok(getsockopt(ends[0], IPPROTO_TCP, TCP_INFO, &info, &length));
    assert_int_equal(length, offsetof(struct tcp_info, tcpi_rcv_mss));
    assert_int_equal(info.tcpi_state, TCP_ESTABLISHED);
    assert_in_range(info.tcpi_snd_mss, 536, 65535);
    assert_int_equal(info.tcpi_rcv_mss, UINT32_MAX);
    close_all(ends[0], ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_families_connect_and_carry_data),
        cmocka_unit_test(unconnected_socket_moves_nothing),
        cmocka_unit_test(refused_socket_can_try_again),
        cmocka_unit_test(nonblocking_connect_reports_its_outcome_later),
        cmocka_unit_test(full_backlog_delays_a_connection),
        cmocka_unit_test(shutdown_stops_a_listener),
        cmocka_unit_test(half_close_leaves_the_other_direction_open),
        cmocka_unit_test(second_write_to_a_closed_peer_fails),
        cmocka_unit_test(unread_data_or_zero_linger_makes_close_a_reset),
        cmocka_unit_test(urgent_byte_is_taken_out_of_the_stream),
        cmocka_unit_test(corked_bytes_arrive_with_the_rest_or_in_time),
        cmocka_unit_test(low_water_mark_delays_readiness),
        cmocka_unit_test(ports_are_shared_only_by_agreement),
        cmocka_unit_test(ipv6_socket_serves_ipv4_unless_told_not_to),
        cmocka_unit_test(options_have_defaults_and_pass_to_accepted_sockets),
        cmocka_unit_test(every_readable_option_is_known),
        cmocka_unit_test(every_writable_option_is_known),
        cmocka_unit_test(fast_open_keys_are_kept),
        cmocka_unit_test(congestion_control_and_short_info_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
