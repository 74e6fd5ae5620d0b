/* Helpers for the tests of pipes, sockets and readiness. */
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "forking.h"

/* Only a failing test waits this long. */
#define PATIENCE_MS 20000

#define assert_writes(fd, text) assert_int_equal(write(fd, text, strlen(text)), strlen(text))

#define assert_receives(fd, flags, text)                                                           \
    do {                                                                                           \
        char got_[256] = "";                                                                       \
        assert_int_equal(recv(fd, got_, sizeof(got_) - 1, flags), strlen(text));                   \
        assert_string_equal(got_, text);                                                           \
    } while (0)

#define assert_reads(fd, text)                                                                     \
    do {                                                                                           \
        char got_[256] = "";                                                                       \
        assert_int_equal(read(fd, got_, sizeof(got_) - 1), strlen(text));                          \
        assert_string_equal(got_, text);                                                           \
    } while (0)

#define assert_nothing_to_receive(fd) assert_fails(recv(fd, (char[1]){0}, 1, MSG_DONTWAIT), EAGAIN)

/* Closes each descriptor. */
#define close_all(...)                                                                             \
    do {                                                                                           \
        const int fds_[] = {__VA_ARGS__};                                                          \
        for (size_t i_ = 0; i_ < sizeof(fds_) / sizeof(fds_[0]); i_++)                             \
            assert_ok(close(fds_[i_]));                                                            \
    } while (0)

static inline int events_now(int fd)
{
    struct pollfd entry = {.fd = fd, .events = POLLIN | POLLOUT | POLLPRI | POLLRDHUP};
    assert_ok(poll(&entry, 1, 0));
    return entry.revents;
}

static inline void await_event(int fd, short event)
{
    struct pollfd entry = {.fd = fd, .events = event};
    assert_int_equal(poll(&entry, 1, PATIENCE_MS), 1);
    assert_true(entry.revents & event);
}

static inline int ioctl_int(int fd, unsigned long request)
{
    int value = -1;
    assert_ok(ioctl(fd, request, &value));
    return value;
}

static inline int get_option(int fd, int level, int name)
{
    int value = -1;
    socklen_t length = sizeof(value);
    assert_ok(getsockopt(fd, level, name, &value, &length));
    assert_int_equal(length, sizeof(value));
    return value;
}

static inline int try_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value));
}
#define set_option(fd, level, name, value) assert_ok(try_option(fd, level, name, value))

/* Writes to a nonblocking descriptor until it is full, and returns how much it took. */
static inline size_t fill(int fd)
{
    static const char block[4096];
    size_t total = 0;
    for (ssize_t count; (count = write(fd, block, sizeof(block))) > 0;)
        total += count;
    assert_int_equal(errno, EAGAIN);
    return total;
}

/* Reads exactly `total` bytes, waiting for them. */
static inline void drain(int fd, size_t total)
{
    static char block[65536];
    while (total) {
        await_event(fd, POLLIN);
        ssize_t count = read(fd, block, total < sizeof(block) ? total : sizeof(block));
        assert_true(count > 0);
        total -= count;
    }
}

#define BULK_BYTES (6 << 20)

/* A child writes up to BULK_BYTES in one call, and reads of odd sizes get them in order. */
static inline void assert_carries(int reader, int writer, size_t size)
{
    static unsigned char bytes[BULK_BYTES];
    pid_t child = fork();
    if (child == 0) {
        for (size_t i = 0; i < size; i++)
            bytes[i] = i % 251;
        _exit(write(writer, bytes, size) != (ssize_t)size);
    }
    for (size_t at = 0; at < size;) {
        ssize_t count = read(reader, bytes, 50001);
        assert_true(count > 0);
        for (ssize_t i = 0; i < count; i++, at++) {
            if (bytes[i] != at % 251)
                fail_msg("byte %zu is wrong", at);
        }
    }
    assert_exits(child, 0);
}
#define assert_carries_bulk(reader, writer) assert_carries(reader, writer, BULK_BYTES)

/* Takes a blocked signal, or returns -1 once `timeout_ms` has passed. `info` may be NULL. */
static inline int take_signal(int signal, siginfo_t *info, int timeout_ms)
{
    sigset_t set = set_of(signal);
    return sigtimedwait(&set, info, &(struct timespec){.tv_sec = timeout_ms / 1000});
}

/* An internet address of either family. */
struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t length;
};

static inline struct address address_of(const char *text, int port)
{
    struct address address = {.v6 = {.sin6_port = htons(port)}};
    bool v6 = strchr(text, ':');
    address.any.sa_family = v6 ? AF_INET6 : AF_INET;
    address.length = v6 ? sizeof(address.v6) : sizeof(address.v4);
    void *bytes = v6 ? (void *)&address.v6.sin6_addr : &address.v4.sin_addr;
    assert_int_equal(inet_pton(address.any.sa_family, text, bytes), 1);
    return address;
}

static inline struct address local_address(int fd)
{
    struct address address = {.length = sizeof(address.v6)};
    assert_ok(getsockname(fd, &address.any, &address.length));
    return address;
}

static inline int local_port(int fd)
{
    return ntohs(local_address(fd).v4.sin_port);
}

static inline void assert_address(struct address got, struct address expected)
{
    assert_int_equal(got.length, expected.length);
    assert_memory_equal(&got.any, &expected.any, expected.length);
}

static inline int bind_to(int fd, struct address address)
{
    return bind(fd, &address.any, address.length);
}

static inline int connect_to(int fd, struct address address)
{
    return connect(fd, &address.any, address.length);
}

/* A socket on a free port of that address. */
static inline int bound_socket(const char *text, int type)
{
    struct address address = address_of(text, 0);
    int fd = socket(address.any.sa_family, type, 0);
    assert_ok(fd);
    assert_ok(bind_to(fd, address));
    return fd;
}

static inline int tcp_listener(const char *text, int backlog)
{
    int fd = bound_socket(text, SOCK_STREAM);
    assert_ok(listen(fd, backlog));
    return fd;
}

/* The client's end of a new connection, then the server's. */
static inline void tcp_pair(const char *text, int ends[2])
{
    int listener = tcp_listener(text, 1);
    struct address address = local_address(listener);
    ends[0] = socket(address.any.sa_family, SOCK_STREAM, 0);
    assert_ok(connect_to(ends[0], address));
    assert_ok(ends[1] = accept(listener, NULL, NULL));
    close_all(listener);
}

/* A message of one buffer, with room for control messages. */
struct envelope {
    struct msghdr header;
    struct iovec vector;
    char data[64];
    _Alignas(struct cmsghdr) char control[1100];
};

/* Returns what recvmsg does. */
static inline ssize_t receive_envelope(int fd, struct envelope *in, size_t control_room, int flags)
{
    memset(in, 0, sizeof(*in));
    in->vector = (struct iovec){in->data, sizeof(in->data) - 1};
    in->header = (struct msghdr){.msg_iov = &in->vector,
                                 .msg_iovlen = 1,
                                 .msg_control = in->control,
                                 .msg_controllen = control_room};
    return recvmsg(fd, &in->header, flags);
}

/* The data of the control message that must be there. */
static inline void *control_data(struct envelope *in, int level, int type)
{
    struct cmsghdr *control = CMSG_FIRSTHDR(&in->header);
    while (control && (control->cmsg_level != level || control->cmsg_type != type))
        control = CMSG_NXTHDR(&in->header, control);
    assert_non_null(control);
    return CMSG_DATA(control);
}

/* Sends text with one control message, and returns what sendmsg does. */
static inline ssize_t send_with_control(int fd, const char *text, int level, int type,
                                        const void *data, size_t length)
{
    struct envelope out = {.vector = {(void *)text, strlen(text)}};
    out.header = (struct msghdr){.msg_iov = &out.vector,
                                 .msg_iovlen = 1,
                                 .msg_control = out.control,
                                 .msg_controllen = CMSG_SPACE(length)};
    *(struct cmsghdr *)out.control = (struct cmsghdr){CMSG_LEN(length), level, type};
    memcpy(out.control + CMSG_LEN(0), data, length);
    return sendmsg(fd, &out.header, 0);
}
