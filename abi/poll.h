/* Readiness bits, shared by poll and epoll. */
#pragma once

#include <stdint.h>

#define LINUX_POLLIN 0x1
#define LINUX_POLLPRI 0x2
#define LINUX_POLLOUT 0x4
#define LINUX_POLLERR 0x8
#define LINUX_POLLHUP 0x10
#define LINUX_POLLNVAL 0x20
#define LINUX_POLLRDNORM 0x40
#define LINUX_POLLRDBAND 0x80
#define LINUX_POLLWRNORM 0x100
#define LINUX_POLLWRBAND 0x200
#define LINUX_POLLMSG 0x400
#define LINUX_POLLRDHUP 0x2000

#define LINUX_POLL_READABLE (LINUX_POLLIN | LINUX_POLLRDNORM)
#define LINUX_POLL_WRITABLE (LINUX_POLLOUT | LINUX_POLLWRNORM)

struct linux_pollfd {
    int32_t fd;
    uint16_t events, revents;
};

#define LINUX_EPOLL_CTL_ADD 1
#define LINUX_EPOLL_CTL_DEL 2
#define LINUX_EPOLL_CTL_MOD 3
#define LINUX_EPOLLEXCLUSIVE (1U << 28)
#define LINUX_EPOLLWAKEUP (1U << 29)
#define LINUX_EPOLLONESHOT (1U << 30)
#define LINUX_EPOLLET (1U << 31)

struct __attribute__((packed)) linux_epoll_event {
    uint32_t events;
    uint64_t data;
};

#define LINUX_EFD_SEMAPHORE 1

struct linux_f_owner_ex {
    int32_t type, pid;
};
