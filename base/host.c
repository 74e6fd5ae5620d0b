/* Clocks, randomness and messages from the host. */
#include "base/host.h"

#include <string.h>
#include <sys/socket.h>
#include <time.h>

union fd_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int) * HOST_MESSAGE_FDS_MAX)];
};

int64_t host_clock_ns(int clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

int64_t host_monotonic_ns(void)
{
    return host_clock_ns(CLOCK_MONOTONIC);
}

void host_random(void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        int64_t got = host_call(SYS_getrandom, (char *)bytes + done, length - done, 0);
        assert(got > 0 || got == -EINTR);
        done += (size_t)MAX(got, 0);
    }
}

int64_t host_pwrite(int fd, const void *bytes, size_t length, int64_t offset)
{
    struct iovec vector = {.iov_base = (void *)bytes, .iov_len = length};
    return offset < 0 ? -EINVAL : host_call(SYS_pwritev2, fd, &vector, 1, offset, 0, 0);
}

int64_t host_send(int socket, const void *bytes, size_t length, const int *fds, size_t fd_count,
                  bool wait)
{
    assert(fd_count <= HOST_MESSAGE_FDS_MAX);
    union fd_control control;
    struct iovec vector = {.iov_base = (void *)bytes, .iov_len = length};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    if (fd_count) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(sizeof(int) * fd_count);
        memset(&control, 0, message.msg_controllen);
        control.header.cmsg_len = CMSG_LEN(sizeof(int) * fd_count);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), fds, sizeof(int) * fd_count);
    }
    int64_t sent;
    do
        sent = host_call(SYS_sendmsg, socket, &message, MSG_NOSIGNAL | (wait ? 0 : MSG_DONTWAIT));
    while (sent == -EINTR);
    return sent;
}

int64_t host_receive(int socket, void *bytes, size_t capacity, int *fds, size_t *fd_count,
                     bool wait)
{
    size_t room = fd_count ? MIN(*fd_count, HOST_MESSAGE_FDS_MAX) : 0;
    union fd_control control;
    struct iovec vector = {.iov_base = bytes, .iov_len = capacity};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = room ? &control : NULL,
                             .msg_controllen = room ? CMSG_LEN(sizeof(int) * room) : 0};
    int flags = MSG_CMSG_CLOEXEC | (wait ? 0 : MSG_DONTWAIT);
    int64_t length;
    do
        length = host_call(SYS_recvmsg, socket, &message, flags);
    while (length == -EINTR);

    size_t count = 0;
    const struct cmsghdr *header = length < 0 ? NULL : CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds, control.bytes + CMSG_LEN(0), sizeof(int) * count);
    }
    if (length >= 0 && (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))) {
        while (count)
            host_close(fds[--count]);
        length = message.msg_flags & MSG_TRUNC ? -EMSGSIZE : -EMFILE;
    }
    if (fd_count)
        *fd_count = count;
    return length;
}
