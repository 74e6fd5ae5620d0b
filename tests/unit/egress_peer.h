/* Starts the real egress, and speaks to it as the supervisor and a sentry would. The tests run in a
 * network namespace of their own, which has only loopback, or not at all. */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/host.h"
#include "egress/address.h"
#include "egress/config.h"
#include "egress/protocol.h"
#include "syscall-tests/testing.h"
#include "tests/unit/built.h"

#define PATIENCE_MS 20000

static struct {
    char program[PATH_MAX], scratch[PATH_MAX];
    bool in_namespaces;
    pid_t pid;
    int control, channel;
    uint64_t last_id;
    struct egress_hello hello;
    struct egress_message heard;
    char report[EGRESS_CONTROL_BYTES_MAX + 1];
} peer;

static inline bool is_ready(int fd, short events, int timeout_ms)
{
    return poll(&(struct pollfd){fd, events, 0}, 1, timeout_ms) == 1;
}

#define assert_readable(fd) assert_true(is_ready(fd, POLLIN, PATIENCE_MS))
#define assert_quiet(fd) assert_false(is_ready(fd, POLLIN, 0))

static inline void peer_set(enum egress_setting kind, const char *text)
{
    assert_int_equal(dprintf(peer.control, "%c%s", kind, text), 1 + strlen(text));
}

/* Its text is in `peer.report`, after the kind. */
static inline enum egress_report peer_next_report(void)
{
    assert_readable(peer.control);
    memset(peer.report, 0, sizeof(peer.report));
    assert_true(read(peer.control, peer.report, EGRESS_CONTROL_BYTES_MAX) > 0);
    return (enum egress_report)peer.report[0];
}

static inline void peer_start(void)
{
    peer_set(EGRESS_START, "");
    if (peer_next_report() != EGRESS_READY)
        fail_msg("%s", peer.report + 1);
    assert_int_equal(read(peer.channel, &peer.hello, sizeof(peer.hello)), sizeof(peer.hello));
}

static inline struct egress_address address_of(const char *text, uint16_t port)
{
    struct ip_address ip;
    struct egress_address address = {.port = port};
    assert_true(address_parse(text, &ip));
    memcpy(address.ip, &ip, sizeof(ip));
    return address;
}

static inline void peer_send(struct egress_message message)
{
    assert_int_equal(write(peer.channel, &message, sizeof(message)), sizeof(message));
}

/* Returns the message's descriptor, or its error negated. */
static inline int peer_hear(enum egress_type type)
{
    int fd = -1;
    size_t count = 1;
    assert_readable(peer.channel);
    assert_int_equal(host_receive(peer.channel, &peer.heard, sizeof(peer.heard), &fd, &count, true),
                     sizeof(peer.heard));
    assert_int_equal(peer.heard.type, type);
    assert_int_equal(count, peer.heard.error == 0);
    return count ? fd : -peer.heard.error;
}

static inline int peer_ask(struct egress_message request)
{
    request.id = ++peer.last_id;
    peer_send(request);
    int result = peer_hear(EGRESS_ANSWER);
    assert_int_equal(peer.heard.id, request.id);
    return result;
}

#define ASK(kind, ...) peer_ask((struct egress_message){.type = EGRESS_##kind, __VA_ARGS__})

static inline socklen_t sockaddr_of(const char *text, uint16_t port, union ip_sockaddr *address)
{
    struct ip_address ip;
    assert_true(address_parse(text, &ip));
    return address_to_sockaddr(&ip, port, address);
}

static inline int server_at(const char *text, uint16_t port, int type)
{
    union ip_sockaddr address;
    socklen_t length = sockaddr_of(text, port, &address);
    int fd = socket(address.any.sa_family, type | SOCK_CLOEXEC, 0);
    assert_ok(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    assert_ok(bind(fd, &address.any, length));
    if (type == SOCK_STREAM)
        assert_ok(listen(fd, SOMAXCONN));
    return fd;
}

static inline int accept_from(int listener)
{
    assert_readable(listener);
    return (int)host_call(SYS_accept4, listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static inline void close_with_reset(int fd)
{
    assert_ok(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    assert_ok(close(fd));
}

static inline void say(int fd, const char *text)
{
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

/* "" is the end of file. */
static inline void expect(int fd, const char *text)
{
    char got[256] = {0};
    assert_readable(fd);
    assert_ok(read(fd, got, text[0] ? strlen(text) : 1));
    assert_string_equal(got, text);
}

static inline int peer_set_up(UNUSED void **state)
{
    int control[2];
    int channel[2];
    strcpy(peer.scratch, "/tmp/stockade-egress-XXXXXX");
    assert_non_null(mkdtemp(peer.scratch));
    assert_ok(chdir(peer.scratch));
    assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control));
    assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel));
    peer.pid = fork();
    assert_ok(peer.pid);
    if (peer.pid == 0) {
        int spare = fcntl(channel[1], F_DUPFD_CLOEXEC, EGRESS_CHANNEL_FD + 1);
        dup2(fcntl(control[1], F_DUPFD_CLOEXEC, spare), EGRESS_CONTROL_FD);
        dup2(spare, EGRESS_CHANNEL_FD);
        close(EGRESS_TRAIL_FD);
        execve(peer.program, (char *[]){EGRESS_PROGRAM, NULL}, (char *[]){NULL});
        _exit(1);
    }
    close(control[1]);
    close(channel[1]);
    peer.control = control[0];
    peer.channel = channel[0];
    if (peer.in_namespaces)
        peer_set(EGRESS_SET_IN_NAMESPACES, "");
    return 0;
}

/* Ends egress as a supervisor's death does. */
static inline int peer_tear_down(UNUSED void **state)
{
    host_close(fd_take(&peer.control));
    int status = wait_status(peer.pid);
    host_close(fd_take(&peer.channel));
    unlink("granted");
    unlink("other");
    assert_int_equal(status, 0);
    return chdir("/") < 0 || rmdir(peer.scratch) < 0;
}

#define EGRESS_TEST(name) cmocka_unit_test_setup_teardown(name, peer_set_up, peer_tear_down)

static inline bool enter_own_network(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    if (confine_unshare(CLONE_NEWNET) < 0)
        return false;
    AUTO(fd) int fd = socket(AF_INET, SOCK_DGRAM, 0);
    return ioctl(fd, SIOCSIFFLAGS, &loopback) == 0;
}

static inline int peer_run_tests(const struct CMUnitTest *tests, size_t count)
{
    IGNORE(signal(SIGPIPE, SIG_IGN));
    if (!find_built(EGRESS_PROGRAM, peer.program))
        return 1;
    if (!enter_own_network()) {
        puts("skipped: this host gives no network namespace");
        return 0;
    }
    int failed = 0;
    if (confine_landlock_abi() > 0)
        failed = _cmocka_run_group_tests("without namespaces", tests, count, NULL, NULL);
    peer.in_namespaces = true;
    return failed + _cmocka_run_group_tests("in namespaces", tests, count, NULL, NULL);
}
