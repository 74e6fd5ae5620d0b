/* The host calls that egress may make. It can start no program or thread, write no file, signal
 * nobody and, but for a container, listen on no new port. */
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/filter.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define SOCKET_OF(family, type)                                                                    \
    .args = {ARG_IS(0, family), ARG_MASKED(1, ~(uint64_t)SOCKET_FLAGS, type), ARG_IS(2, 0)}
#define OPTION(level, name) .args = {ARG_IS(1, level), ARG_IS(2, name)}
#define BIND_OPTION(level, name) HOST_CALL(setsockopt), OPTION(level, name), .when = WHEN_CONTAINER
#define SEND_FLAGS (MSG_NOSIGNAL | MSG_DONTWAIT)

const struct host_rule egress_host_rules[] = {
    {HOST_CALL(epoll_pwait), .why = "wait for sockets and timers"},
    {HOST_CALL(epoll_ctl), .why = "choose the sockets"},
    {HOST_CALL(recvmsg), .why = "take a request or a datagram"},
    {HOST_CALL(recvfrom), .why = "read a socket"},
    {HOST_CALL(sendmsg), .args = {ARG_ONLY_BITS(2, SEND_FLAGS)}, .why = "answer; send a datagram"},
    {HOST_CALL(sendto), .args = {ARG_ONLY_BITS(3, SEND_FLAGS)}, .why = "write to a socket"},
    {HOST_CALL(writev), .why = "c-ares, to ask over TCP"},
    {HOST_CALL(splice), .why = "relay without copying"},
    {HOST_CALL(pipe2), .args = {ARG_IS(1, O_NONBLOCK | O_CLOEXEC)}, .why = "the same"},
    {HOST_CALL(fcntl), .args = {ARG_IS(1, F_SETPIPE_SZ)}, .why = "the same"},
    {HOST_CALL(shutdown), .why = "pass on a half close"},
    {HOST_CALL(close), .why = "drop a descriptor"},

    {HOST_CALL(socket), SOCKET_OF(AF_INET, SOCK_STREAM), .why = "TCP"},
    {HOST_CALL(socket), SOCKET_OF(AF_INET6, SOCK_STREAM), .why = "TCP"},
    {HOST_CALL(socket), SOCKET_OF(AF_INET, SOCK_DGRAM), .why = "UDP"},
    {HOST_CALL(socket), SOCKET_OF(AF_INET6, SOCK_DGRAM), .why = "UDP"},
    {HOST_CALL(socket), SOCKET_OF(AF_UNIX, SOCK_STREAM), .why = "reach a granted socket"},
    {HOST_CALL(socketpair), SOCKET_OF(AF_UNIX, SOCK_STREAM), .why = "relay a stream"},
    {HOST_CALL(socketpair), SOCKET_OF(AF_UNIX, SOCK_SEQPACKET), .why = "relay datagrams"},
    {HOST_CALL(connect), .why = "connect where the policy allows"},
    {HOST_CALL(accept4), .why = "take a connection to a published port"},
    {HOST_CALL(fcntl), .args = {ARG_IS(1, F_DUPFD_CLOEXEC)}, .why = "keep a donated socket"},
    {HOST_CALL(setsockopt), OPTION(SOL_SOCKET, SO_BINDTOIFINDEX), .why = "cut it for good"},
    {HOST_CALL(getsockname), .why = "learn a connection's port"},
    {HOST_CALL(setsockopt), OPTION(IPPROTO_TCP, TCP_NODELAY), .why = "add no delay"},
    {HOST_CALL(setsockopt), OPTION(SOL_SOCKET, SO_LINGER), .why = "pass on a reset"},
    {HOST_CALL(setsockopt), OPTION(SOL_SOCKET, SO_SNDBUF), .why = "make room for a bulk transfer"},
    {HOST_CALL(fcntl), .args = {ARG_IS(1, F_GETFL)}, .why = "c-ares, for a new socket"},
    {HOST_CALL(fcntl), .args = {ARG_IS(1, F_SETFL), ARG_ONLY_BITS(2, O_RDWR | O_NONBLOCK)},
     .why = "the same"},
    {HOST_CALL(fcntl), .args = {ARG_IS(1, F_SETFD)}, .why = "the same"},

    {HOST_CALL(bind), .when = WHEN_CONTAINER, .why = "take a port for the guest"},
    {HOST_CALL(listen), .when = WHEN_CONTAINER, .why = "listen on it"},
    {BIND_OPTION(SOL_SOCKET, SO_REUSEADDR), .why = "bind as the guest asks"},
    {BIND_OPTION(SOL_SOCKET, SO_REUSEPORT), .why = "the same"},
    {BIND_OPTION(IPPROTO_IPV6, IPV6_V6ONLY), .why = "the same"},
    {BIND_OPTION(IPPROTO_IP, IP_RECVERR), .why = "learn who has refused a datagram"},
    {BIND_OPTION(IPPROTO_IPV6, IPV6_RECVERR), .why = "the same"},

    {HOST_CALL(openat), .args = {ARG_ONLY_BITS(2, O_RDONLY | O_CLOEXEC)},
     .why = "open the hosts file"},
    {HOST_CALL(read), .why = "read it"},
    {HOST_CALL(fstat), .why = "libc, as it reads a file"},
    {HOST_CALL(newfstatat), .why = "the same"},
    {HOST_CALL(lseek), .why = "the same"},
    {HOST_CALL(write), .args = {ARG_IS(0, 2)}, .why = "report a crash"},

    {HOST_CALL(getrandom), .why = "keys and query ids"},
    {HOST_CALL(getpid), .why = "OpenSSL, to notice a fork"},
    {HOST_CALL(clock_gettime), .why = "the time, where the vDSO lacks it"},
    {HOST_CALL(gettimeofday), .why = "the same"},
    {HOST_CALL(time), .why = "the same"},
    {HOST_CALL(futex), .args = {ARG_IS(1, FUTEX_WAKE_PRIVATE)}, .why = "libc, after pthread_once"},
    {HOST_CALL(sysinfo), .why = "libc, as it sorts"},
    {HOST_CALL(mmap), .args = {ARG_ONLY_BITS(2, PROT_READ | PROT_WRITE)},
     .why = "heap; never code"},
    {HOST_CALL(mremap), .why = "grow a large block"},
    {HOST_CALL(munmap), .why = "free memory"},
    {HOST_CALL(brk), .why = "grow the heap"},
    {HOST_CALL(restart_syscall), .why = "go on waiting after being stopped"},
    {HOST_CALL(exit_group), .why = "end"},
    SANITIZER_HOST_RULES /* none in a release */
    {0},
};
