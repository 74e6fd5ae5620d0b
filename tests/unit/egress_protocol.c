/* Speaks egress's protocol as a taken-over sentry would, and checks what the relay delivers. */
#include <sys/resource.h>
#include <sys/un.h>

#include "tests/unit/caps.h"
#include "tests/unit/egress_peer.h"

#define LOOPBACK "127.0.0.1"
#define ALLOWED_PORT 7001
#define OTHER_PORT 7002
#define PROXY_PORT 7003
#define PUBLISHED_PORT 7004
#define FEW_DESCRIPTORS 40
#define MANY 400 /* more answers than the channel holds */

static void start_with_one_port(void)
{
    peer_set(EGRESS_SET_ALLOW, "localhost:7001");
    peer_start();
}

static int connect_to(const char *address, uint16_t port)
{
    return ASK(CONNECT, .peer = address_of(address, port));
}

TEST(only_the_allowed_port_is_reached)
{
    AUTO(fd) int allowed = server_at(LOOPBACK, ALLOWED_PORT, SOCK_STREAM);
    AUTO(fd) int other = server_at("::", OTHER_PORT, SOCK_STREAM);
    start_with_one_port();
    for (unsigned port = 0; port < EGRESS_PORTS; port++)
        assert_int_equal(peer.hello.host_ports[port / 8] >> port % 8 & 1, port == ALLOWED_PORT);

    const char *spellings[] = {LOOPBACK, "127.0.0.2", "::1", "0.0.0.0", "::"};
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        assert_int_equal(connect_to(spellings[i], OTHER_PORT), -EACCES);
    assert_int_equal(connect_to(LOOPBACK, 0), -ECONNREFUSED);
    assert_int_equal(connect_to(EGRESS_RESOLVER_TEXT, OTHER_PORT), -ECONNREFUSED);
    assert_int_equal(connect_to("198.19.0.9", ALLOWED_PORT), -EHOSTUNREACH);
    assert_int_equal(ASK(CONNECT_UNIX, .index = 0), -EACCES);
    assert_quiet(other);

    AUTO(fd) int guest = connect_to(LOOPBACK, ALLOWED_PORT);
    assert_false(peer.heard.is_relayed);
    AUTO(fd) int server = accept_from(allowed);
    say(guest, "hello");
    expect(server, "hello");
    assert_int_equal(connect_to("::1", ALLOWED_PORT), -ECONNREFUSED);
}

TEST(a_refusal_is_told_once)
{
    start_with_one_port();
    for (int i = 0; i < 3; i++)
        assert_int_equal(connect_to(LOOPBACK, OTHER_PORT), -EACCES);
    assert_int_equal(peer_next_report(), EGRESS_NOTICE);
    assert_non_null(strstr(peer.report, "--allow"));
    assert_quiet(peer.control);

    for (uint16_t i = 1; i <= 200; i++)
        assert_int_equal(connect_to(LOOPBACK, OTHER_PORT + i), -EACCES);
    for (int i = 1; i < 100; i++)
        assert_int_equal(peer_next_report(), EGRESS_NOTICE);
    assert_non_null(strstr(peer.report, "not shown"));
    assert_quiet(peer.control);
}

/* The sentry's filter has no connect, which leaves sending with an address. */
static void assert_cannot_be_redirected(int donated, int far_end)
{
    AUTO(fd) int other = server_at(LOOPBACK, OTHER_PORT, SOCK_STREAM);
    union ip_sockaddr address;
    socklen_t length = sockaddr_of(LOOPBACK, OTHER_PORT, &address);
    close_with_reset(far_end);
    assert_readable(donated);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(sendto(donated, "x", 1, MSG_FASTOPEN, &address.any, length), -1);
        assert_true(errno == EISCONN || errno == EOPNOTSUPP);
        assert_int_equal(sendto(donated, "x", 1, 0, &address.any, length), -1);
        shutdown(donated, SHUT_RDWR);
    }
    assert_quiet(other);
}

TEST(a_donated_socket_cannot_be_redirected)
{
    AUTO(fd) int allowed = server_at(LOOPBACK, ALLOWED_PORT, SOCK_STREAM);
    start_with_one_port();
    AUTO(fd) int donated = connect_to(LOOPBACK, ALLOWED_PORT);
    assert_cannot_be_redirected(donated, accept_from(allowed));
}

TEST(a_published_port_donates_connections_that_cannot_be_redirected)
{
    peer_set(EGRESS_SET_PUBLISH, LOOPBACK " 7004 80");
    peer_start();
    union ip_sockaddr address;
    socklen_t length = sockaddr_of(LOOPBACK, PUBLISHED_PORT, &address);
    int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_ok(connect(client, &address.any, length));
    AUTO(fd) int donated = peer_hear(EGRESS_INBOUND);
    assert_int_equal(peer.heard.local.port, 80);
    say(client, "hello");
    expect(donated, "hello");
    assert_cannot_be_redirected(donated, client);
}

static void assert_is_useless(int donated, const char *address)
{
    AUTO(fd) int other = server_at(address, OTHER_PORT, SOCK_STREAM);
    union ip_sockaddr to;
    socklen_t length = sockaddr_of(address, OTHER_PORT, &to);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(sendto(donated, "x", 1, MSG_FASTOPEN, &to.any, length), -1);
        assert_int_not_equal(errno, EINPROGRESS);
        assert_int_equal(send(donated, "x", 1, 0), -1);
    }
    assert_quiet(other);
}

TEST(a_kept_socket_is_useless_once_it_is_given_up_or_withdrawn)
{
    const char *addresses[] = {LOOPBACK, "::1"};
    AUTO(fd) int allowed = server_at("::", ALLOWED_PORT, SOCK_STREAM);
    peer_set(EGRESS_SET_UPDATABLE, "");
    start_with_one_port();
    int withdrawn[ARRAY_SIZE(addresses)];
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
        for (int is_reset = 0; is_reset <= 1; is_reset++) {
            AUTO(fd) int donated = connect_to(addresses[i], ALLOWED_PORT);
            assert_int_equal(peer.heard.flags, EGRESS_KEPT);
            AUTO(fd) int server = accept_from(allowed);
            peer_send((struct egress_message){.id = peer.last_id,
                                              .type = is_reset ? EGRESS_RESET : EGRESS_CLOSE});
            assert_int_equal(connect_to(LOOPBACK, 0), -ECONNREFUSED); /* It has been heard. */
            assert_readable(server);
            assert_int_equal(read(server, &(char){0}, 1), -is_reset);
            assert_is_useless(donated, addresses[i]);
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
        withdrawn[i] = connect_to(addresses[i], ALLOWED_PORT);
    peer_set(EGRESS_UPDATE, "");
    assert_int_equal(peer_next_report(), EGRESS_READY);
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
        assert_is_useless(withdrawn[i], addresses[i]);
        close(withdrawn[i]);
    }
}

TEST(a_port_in_use_fails_the_start)
{
    AUTO(fd) int taken = server_at(LOOPBACK, PUBLISHED_PORT, SOCK_STREAM);
    peer_set(EGRESS_SET_PUBLISH, LOOPBACK " 7004 80");
    peer_set(EGRESS_START, "");
    assert_int_equal(peer_next_report(), EGRESS_FAILED);
    assert_non_null(strstr(peer.report, "7004"));
    assert_quiet(taken);
}

static void assert_hung_up(void)
{
    assert_int_equal(peer_next_report(), EGRESS_NOTICE);
    assert_non_null(strstr(peer.report, "malformed"));
    expect(peer.channel, "");
}

TEST(a_short_request_ends_the_channel)
{
    peer_start();
    say(peer.channel, "short");
    assert_hung_up();
}

TEST(an_unknown_request_ends_the_channel)
{
    peer_start();
    peer_send((struct egress_message){.type = EGRESS_INBOUND});
    assert_hung_up();
}

TEST(only_a_container_may_bind)
{
    peer_start();
    peer_send((struct egress_message){.type = EGRESS_BIND, .local = address_of("::", OTHER_PORT)});
    assert_hung_up();
}

TEST(a_request_with_a_descriptor_ends_the_channel)
{
    peer_start();
    struct egress_message request = {.type = EGRESS_OPEN_UDP};
    AUTO(fd) int fd = open("/dev/null", O_RDONLY);
    assert_ok(host_send(peer.channel, &request, sizeof(request), &fd, 1, true));
    assert_hung_up();
}

TEST(unread_answers_wait_in_order_up_to_a_limit)
{
    peer_start();
    struct egress_message request = {.type = EGRESS_CONNECT_UNIX, .index = UINT32_MAX};
    for (request.id = 0; request.id < MANY; request.id++)
        peer_send(request);
    for (uint64_t id = 0; id < MANY; id++) {
        assert_int_equal(peer_hear(EGRESS_ANSWER), -EACCES);
        assert_int_equal(peer.heard.id, id);
    }
    while (write(peer.channel, &request, sizeof(request)) > 0)
        assert_true(request.id++ < 65536 + 8 * MANY);
    assert_true(request.id > 65536 + MANY);
    assert_int_equal(peer_next_report(), EGRESS_NOTICE);
}

static enum egress_report update_rules(int allowed, int denied)
{
    for (int i = 0; i < allowed + denied; i++)
        peer_set(i < allowed ? EGRESS_SET_ALLOW : EGRESS_SET_DENY, "a.test");
    peer_set(EGRESS_UPDATE, "");
    return peer_next_report();
}

TEST(there_are_at_most_4096_rules_of_each_kind)
{
    peer_set(EGRESS_SET_UPDATABLE, "");
    peer_start();
    assert_int_equal(update_rules(4096, 4096), EGRESS_READY);
    assert_int_equal(update_rules(4097, 0), EGRESS_FAILED);
    assert_int_equal(update_rules(1, 4097), EGRESS_FAILED);
    assert_non_null(strstr(peer.report, "more than 4096"));
}

struct datagram {
    struct egress_datagram head;
    uint8_t payload[512];
};

static void send_datagram(int pair, struct egress_address to, const void *bytes, size_t length)
{
    struct datagram message = {.head.peer = to};
    memcpy(message.payload, bytes, length);
    assert_ok(write(pair, &message, sizeof(message.head) + length));
}

/* Returns the payload's length. */
static size_t receive_datagram(int pair, struct datagram *message)
{
    assert_readable(pair);
    ssize_t length = read(pair, message, sizeof(*message));
    assert_in_range(length, sizeof(message->head), sizeof(*message));
    return (size_t)length - sizeof(message->head);
}

TEST(each_datagram_is_checked)
{
    AUTO(fd) int allowed = server_at(LOOPBACK, ALLOWED_PORT, SOCK_DGRAM);
    AUTO(fd) int other = server_at(LOOPBACK, OTHER_PORT, SOCK_DGRAM);
    start_with_one_port();
    AUTO(fd) int pair = ASK(OPEN_UDP);
    int family = 0;
    assert_ok(getsockopt(pair, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof(family)}));
    assert_int_equal(family, AF_UNIX);

    send_datagram(pair, address_of(LOOPBACK, ALLOWED_PORT), "yes", 3);
    expect(allowed, "yes");
    send_datagram(pair, address_of(LOOPBACK, OTHER_PORT), "no", 2);
    struct datagram reply;
    assert_int_equal(receive_datagram(pair, &reply), 0);
    assert_int_equal(reply.head.error, EACCES);
    assert_quiet(other);
    say(pair, "short");
    expect(pair, "");
}

static int unix_server(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, name, strlen(name));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_ok(bind(fd, (struct sockaddr *)&address, sizeof(address)));
    assert_ok(listen(fd, SOMAXCONN));
    return fd;
}

static int start_with_granted_socket(void)
{
    char path[PATH_MAX];
    int listener = unix_server("granted");
    peer_set(EGRESS_SET_SOCKET, realpath("granted", path));
    peer_start();
    assert_int_equal(peer.hello.socket_count, 1);
    assert_string_equal(peer.hello.socket_paths[0], path);
    return listener;
}

TEST(a_granted_socket_cannot_be_swapped_and_passes_no_descriptors)
{
    AUTO(fd) int listener = start_with_granted_socket();
    AUTO(fd) int other = unix_server("other");
    assert_ok(unlink("granted"));
    assert_ok(symlink("other", "granted"));
    AUTO(fd) int guest = ASK(CONNECT_UNIX, .index = 0);
    AUTO(fd) int server = accept_from(listener);
    assert_quiet(other);
    assert_int_equal(ASK(CONNECT_UNIX, .index = 1), -EACCES);

    char byte = 0;
    int fd = -1;
    size_t count = 1;
    assert_ok(host_send(server, "x", 1, &other, 1, true));
    assert_readable(guest);
    assert_int_equal(host_receive(guest, &byte, 1, &fd, &count, false), 1);
    assert_int_equal(count, 0);
}

TEST(an_id_in_use_ends_the_channel)
{
    AUTO(fd) int listener = start_with_granted_socket();
    AUTO(fd) int guest = ASK(CONNECT_UNIX, .index = 0);
    assert_ok(guest);
    AUTO(fd) int server = accept_from(listener);
    peer_send((struct egress_message){.id = peer.last_id, .type = EGRESS_CONNECT_UNIX});
    assert_hung_up();
    assert_quiet(server);
}

static void limit_descriptors(void)
{
    struct rlimit few = {FEW_DESCRIPTORS, FEW_DESCRIPTORS};
    assert_ok(prlimit(peer.pid, RLIMIT_NOFILE, &few, NULL));
}

TEST(ended_streams_leak_no_descriptors)
{
    AUTO(fd) int listener = start_with_granted_socket();
    limit_descriptors();
    for (int i = 0; i < MANY; i++) {
        AUTO(fd) int guest = ASK(CONNECT_UNIX, .index = 0);
        assert_ok(guest);
        AUTO(fd) int server = accept_from(listener);
        if (i % 3 == 0) {
            host_close(fd_take(&server));
            expect(guest, "");
            continue;
        }
        if (i % 3 == 1)
            host_close(fd_take(&guest));
        else
            peer_send((struct egress_message){.id = peer.last_id, .type = EGRESS_RESET});
        assert_true(is_ready(server, 0, PATIENCE_MS)); /* closed, not merely shut down */
    }
}

TEST(running_out_of_descriptors_is_told_and_survived)
{
    AUTO(fd) int listener = start_with_granted_socket();
    limit_descriptors();
    int guests[FEW_DESCRIPTORS];
    size_t count = 0;
    while ((guests[count] = ASK(CONNECT_UNIX, .index = 0)) >= 0)
        assert_true(++count < FEW_DESCRIPTORS);
    assert_int_equal(guests[count], -ENOBUFS);
    assert_int_equal(peer_next_report(), EGRESS_NOTICE);
    assert_non_null(strstr(peer.report, "ulimit"));
    for (size_t i = 0; i < count; i++) {
        AUTO(fd) int server = accept_from(listener);
        close(guests[i]);
        assert_true(is_ready(server, 0, PATIENCE_MS));
    }
    AUTO(fd) int guest = ASK(CONNECT_UNIX, .index = 0);
    assert_ok(guest);
}

TEST(a_connect_can_be_cancelled)
{
    AUTO(fd) int full = server_at(LOOPBACK, ALLOWED_PORT, SOCK_STREAM);
    assert_ok(listen(full, 0));
    start_with_one_port();
    limit_descriptors();
    AUTO(fd) int only = connect_to(LOOPBACK, ALLOWED_PORT);
    assert_ok(only);
    assert_readable(full);
    struct egress_message request = {.id = UINT64_MAX, .peer = address_of(LOOPBACK, ALLOWED_PORT)};
    for (int i = 0; i < MANY; i++, request.id--) {
        request.type = EGRESS_CONNECT;
        peer_send(request);
        request.type = EGRESS_RESET;
        peer_send(request);
    }
    AUTO(fd) int pair = ASK(OPEN_UDP); /* Its answer is the next. */
    assert_ok(pair);
}

/* A TCP stream that is relayed: one to a name, which the test answers as the upstream proxy. */
static void open_relayed(int *guest, int *server)
{
    static const char query[] = "\0\1\1\0\0\1\0\0\0\0\0\0\5relay\4test\0\0\1\0\1";
    AUTO(fd) int proxy = server_at(LOOPBACK, PROXY_PORT, SOCK_STREAM);
    peer_set(EGRESS_SET_ALLOW, "relay.test:7001");
    peer_set(EGRESS_SET_PROXY, "http://" LOOPBACK ":7003");
    peer_start();
    AUTO(fd) int pair = ASK(OPEN_UDP);
    struct egress_address address = address_of(EGRESS_RESOLVER_TEXT, EGRESS_RESOLVER_PORT);
    send_datagram(pair, address, query, sizeof(query) - 1);
    struct datagram reply;
    size_t length = receive_datagram(pair, &reply);
    assert_true(length > sizeof(query));
    memcpy(address.ip + ADDRESS_IPV4_OFFSET, reply.payload + length - 4, 4);

    address.port = OTHER_PORT;
    assert_int_equal(ASK(CONNECT, .peer = address), -EACCES);
    assert_int_equal(connect_to(LOOPBACK, PROXY_PORT), -EACCES);
    assert_quiet(proxy);
    address.port = ALLOWED_PORT;
    peer_send(
        (struct egress_message){.id = ++peer.last_id, .type = EGRESS_CONNECT, .peer = address});
    *server = accept_from(proxy);
    expect(*server, "CONNECT relay.test:7001 ");
    assert_true(read(*server, reply.payload, sizeof(reply.payload)) > 0);
    say(*server, "HTTP/1.1 200 OK\r\n\r\nSSH-2.0-server\r\n");
    *guest = peer_hear(EGRESS_ANSWER);
    assert_true(peer.heard.is_relayed);
    expect(*guest, "SSH-2.0-server\r\n");
    say(*guest, "SSH-2.0-guest\r\n");
    expect(*server, "SSH-2.0-guest\r\n");
}

static uint8_t pattern_at(size_t offset)
{
    return (uint8_t)(offset % 251);
}

/* Writes until the way has been full for a moment, and returns the new offset. */
static size_t fill(int fd, size_t offset)
{
    static uint8_t bytes[100000];
    while (is_ready(fd, POLLOUT, 20)) {
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = pattern_at(offset + i);
        ssize_t put = write(fd, bytes, sizeof(bytes));
        assert_ok(put);
        offset += (size_t)put;
        assert_true(offset < GIB);
    }
    return offset;
}

static void expect_pattern(int fd, size_t offset, size_t end)
{
    static uint8_t bytes[70000];
    while (offset < end) {
        assert_readable(fd);
        ssize_t got = read(fd, bytes, sizeof(bytes));
        assert_true(got > 0);
        for (ssize_t i = 0; i < got; i++)
            if (bytes[i] != pattern_at(offset++))
                fail_msg("byte %zu is wrong", offset - 1);
    }
    assert_int_equal(offset, end);
}

static void send_stalled_then_half_close(int from, int to)
{
    size_t first = fill(from, 0);
    expect_pattern(to, 0, first);
    size_t second = fill(from, first);
    assert_ok(shutdown(from, SHUT_WR));
    expect_pattern(to, first, second);
    expect(to, "");
}

TEST(stalls_and_half_closes_lose_no_bytes)
{
    AUTO(fd) int guest = -1;
    AUTO(fd) int server = -1;
    open_relayed(&guest, &server);
    send_stalled_then_half_close(guest, server);
    send_stalled_then_half_close(server, guest);
    assert_quiet(peer.channel);
}

TEST(a_servers_reset_follows_its_bytes)
{
    AUTO(fd) int guest = -1;
    int server = -1;
    open_relayed(&guest, &server);
    say(server, "last words");
    close_with_reset(server);
    expect(guest, "last words");
    expect(guest, "");
    assert_true(is_ready(peer.channel, POLLIN, 0));
    assert_int_equal(peer_hear(EGRESS_RESET), -ECONNRESET);
    assert_int_equal(peer.heard.id, peer.last_id);
}

TEST(a_guests_reset_follows_its_bytes)
{
    int guest = -1;
    AUTO(fd) int server = -1;
    open_relayed(&guest, &server);
    say(guest, "last words");
    peer_send((struct egress_message){.id = peer.last_id, .type = EGRESS_RESET});
    close(guest);
    expect(server, "last words");
    char byte = 0;
    assert_readable(server);
    assert_fails(read(server, &byte, 1), ECONNRESET);
}

TEST(the_last_bytes_of_an_ended_sandbox_arrive)
{
    int guest = -1;
    AUTO(fd) int server = -1;
    open_relayed(&guest, &server);
    size_t end = fill(guest, 0);
    close(guest);
    host_close(fd_take(&peer.channel));
    peer_set(EGRESS_FINISH, "");
    expect_pattern(server, 0, end);
    expect(server, "");
    assert_true(is_ready(peer.control, POLLRDHUP, PATIENCE_MS));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        EGRESS_TEST(only_the_allowed_port_is_reached),
        EGRESS_TEST(a_refusal_is_told_once),
        EGRESS_TEST(a_donated_socket_cannot_be_redirected),
        EGRESS_TEST(a_published_port_donates_connections_that_cannot_be_redirected),
        EGRESS_TEST(a_kept_socket_is_useless_once_it_is_given_up_or_withdrawn),
        EGRESS_TEST(only_a_container_may_bind),
        EGRESS_TEST(a_port_in_use_fails_the_start),
        EGRESS_TEST(a_short_request_ends_the_channel),
        EGRESS_TEST(an_unknown_request_ends_the_channel),
        EGRESS_TEST(a_request_with_a_descriptor_ends_the_channel),
        EGRESS_TEST(unread_answers_wait_in_order_up_to_a_limit),
        EGRESS_TEST(there_are_at_most_4096_rules_of_each_kind),
        EGRESS_TEST(each_datagram_is_checked),
        EGRESS_TEST(a_granted_socket_cannot_be_swapped_and_passes_no_descriptors),
        EGRESS_TEST(an_id_in_use_ends_the_channel),
        EGRESS_TEST(ended_streams_leak_no_descriptors),
        EGRESS_TEST(running_out_of_descriptors_is_told_and_survived),
        EGRESS_TEST(a_connect_can_be_cancelled),
        EGRESS_TEST(stalls_and_half_closes_lose_no_bytes),
        EGRESS_TEST(a_servers_reset_follows_its_bytes),
        EGRESS_TEST(a_guests_reset_follows_its_bytes),
        EGRESS_TEST(the_last_bytes_of_an_ended_sandbox_arrive),
    };
    cap_memory_and_cpu_time();
    return peer_run_tests(tests, ARRAY_SIZE(tests));
}
