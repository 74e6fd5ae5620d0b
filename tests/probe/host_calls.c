/* Fails or shortens the host call that the board chose. Each way in which the host could fail a
 * call is one chance. Also checks the buffers of raw calls, which the sanitizer does not see. */
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sanitizer/asan_interface.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "tests/probe/probe.h"

#define PROC_BLOCK_BYTES 1024

enum fault {
    NO_MEMORY = 1 << 0,
    NO_DESCRIPTOR = 1 << 1,
    NO_SPACE = 1 << 2,
    BAD_DISK = 1 << 3,
    INTERRUPTED = 1 << 4,
    SHORTENED = 1 << 5,
    DESCRIPTORS_LOST = 1 << 6, /* how a message arrives when the table is full */

    OPENING = NO_MEMORY | NO_DESCRIPTOR,
    LOOKING = NO_MEMORY | BAD_DISK,
    STORING = NO_SPACE | BAD_DISK,
};

static const struct {
    const char *name;
    int error;
} fault_facts[] = {{"ENOMEM", ENOMEM}, {"EMFILE", EMFILE}, {"ENOSPC", ENOSPC}, {"EIO", EIO},
                   {"EINTR", EINTR},   {"short", 0},       {"MSG_CTRUNC", 0}};

/* Where a call has its bytes: in arguments 1 and 2, or in a message at argument 1. */
enum shape {
    NO_BYTES,
    BUFFER,
    VECTORS,
    MESSAGE
};

/* clang-format off */
#define CALL(name, ...) [SYS_##name] = {#name, __VA_ARGS__}
static const struct call {
    const char *name;
    unsigned faults; /* at most; see possible_faults */
    enum shape shape;
} calls[] = {
    CALL(read, BAD_DISK | SHORTENED, BUFFER), CALL(write, STORING | SHORTENED, BUFFER),
    CALL(pread64, BAD_DISK | SHORTENED, BUFFER), CALL(pwrite64, STORING | SHORTENED, BUFFER),
    CALL(preadv2, BAD_DISK | SHORTENED, VECTORS), CALL(pwritev2, STORING | SHORTENED, VECTORS),
    CALL(recvfrom, SHORTENED, BUFFER), CALL(sendto, NO_MEMORY | SHORTENED, BUFFER),
    CALL(recvmsg, INTERRUPTED | SHORTENED | DESCRIPTORS_LOST, MESSAGE),
    CALL(sendmsg, INTERRUPTED | SHORTENED | NO_MEMORY, MESSAGE),
    CALL(getdents64, LOOKING, BUFFER),

    CALL(open, OPENING | STORING), CALL(openat, OPENING | STORING), CALL(openat2, OPENING | BAD_DISK),
    CALL(memfd_create, OPENING), CALL(socket, OPENING), CALL(socketpair, OPENING),
    CALL(accept4, OPENING), CALL(pipe2, OPENING), CALL(eventfd2, OPENING), CALL(signalfd4, OPENING),
    CALL(epoll_create1, OPENING), CALL(timerfd_create, OPENING), CALL(inotify_init1, OPENING),
    CALL(pidfd_open, OPENING), CALL(landlock_create_ruleset, OPENING), CALL(fcntl, NO_DESCRIPTOR),

    CALL(statx, LOOKING), CALL(readlinkat, LOOKING), CALL(getxattr, LOOKING),
    CALL(listxattr, LOOKING), CALL(unlinkat, LOOKING), CALL(fchmodat, LOOKING),
    CALL(utimensat, LOOKING),
    CALL(mkdir, STORING), CALL(mkdirat, STORING), CALL(mknodat, STORING), CALL(symlinkat, STORING),
    CALL(linkat, STORING), CALL(rename, STORING), CALL(renameat, STORING), CALL(renameat2, STORING),
    CALL(setxattr, STORING), CALL(ftruncate, STORING), CALL(fallocate, STORING),
    CALL(fsync, STORING), CALL(fdatasync, STORING), CALL(syncfs, STORING),
    CALL(copy_file_range, STORING),

    CALL(mmap, NO_MEMORY), CALL(mprotect, NO_MEMORY), CALL(clone, NO_MEMORY), CALL(fork, NO_MEMORY),
    CALL(execve, NO_MEMORY), CALL(execveat, NO_MEMORY), CALL(unshare, NO_MEMORY | NO_SPACE),
    CALL(mount, NO_MEMORY), CALL(seccomp, NO_MEMORY), CALL(landlock_add_rule, NO_MEMORY),
    CALL(landlock_restrict_self, NO_MEMORY), CALL(splice, NO_MEMORY), CALL(connect, NO_MEMORY),
    CALL(process_vm_readv, NO_MEMORY), CALL(process_vm_writev, NO_MEMORY),
    CALL(epoll_ctl, NO_MEMORY | NO_SPACE), CALL(inotify_add_watch, NO_MEMORY | NO_SPACE),

    CALL(epoll_wait, INTERRUPTED), CALL(epoll_pwait, INTERRUPTED), CALL(poll, INTERRUPTED),
    CALL(ppoll, INTERRUPTED), CALL(futex, INTERRUPTED), CALL(wait4, INTERRUPTED),
};
/* clang-format on */

/* A copy of a call's arguments that a fault may change. */
struct attempt {
    int64_t number, args[6];
    struct iovec *vectors, only_vector;
    size_t vector_count;
    size_t *cut, uncut; /* the caller's length that was changed, to be put back */
};

static void find_vectors(struct attempt *call, enum shape shape)
{
    const struct msghdr *message = (const struct msghdr *)call->args[1];
    call->only_vector = (struct iovec){(void *)call->args[1], (size_t)call->args[2]};
    if (shape == BUFFER) {
        call->vectors = &call->only_vector;
        call->vector_count = 1;
    } else if (shape != NO_BYTES) {
        call->vectors = shape == MESSAGE ? message->msg_iov : (struct iovec *)call->args[1];
        call->vector_count = shape == MESSAGE ? message->msg_iovlen : (size_t)call->args[2];
    }
}

static bool is_stream_socket(int fd)
{
    int type = 0;
    socklen_t size = sizeof(type);
    syscall_insn(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, (int64_t)&type, (int64_t)&size, 0);
    return type == SOCK_STREAM;
}

/* What can befall a transfer, by the kind of file. */
static unsigned faults_of_file(const struct attempt *call)
{
    int fd = (int)call->args[0];
    bool writes = calls[call->number].faults & NO_SPACE;
    size_t length = call->vector_count ? call->vectors[0].iov_len : 0;
    struct stat status = {0};
    syscall_insn(SYS_fstat, fd, (int64_t)&status, 0, 0, 0, 0);
    if (fd == STDERR_FILENO)
        return 0; /* or the test could not tell whether there was a message */
    if (S_ISREG(status.st_mode) && status.st_nlink == 0) /* a memfd */
        return NO_SPACE | (writes && length > PAGE_BYTES ? SHORTENED : 0);
    if (S_ISREG(status.st_mode) && status.st_blksize != PROC_BLOCK_BYTES)
        return STORING | (length > 1 ? SHORTENED : 0);
    if (S_ISFIFO(status.st_mode))
        return length > (writes ? PIPE_BUF : 1) ? SHORTENED : 0;
    if (S_ISSOCK(status.st_mode))
        return ~(STORING | (length > 1 && is_stream_socket(fd) ? 0 : SHORTENED));
    return S_ISDIR(status.st_mode) ? ~0U : 0;
}

static unsigned possible_faults(const struct attempt *call)
{
    const int64_t *args = call->args;
    switch (call->number) {
    case SYS_open:
    case SYS_openat:
        return args[call->number == SYS_open ? 1 : 2] & O_CREAT ? ~0U : ~NO_SPACE;
    case SYS_fcntl:
        return (int)args[1] == F_DUPFD || (int)args[1] == F_DUPFD_CLOEXEC ? ~0U : 0;
    case SYS_landlock_create_ruleset:
        return args[0] ? ~0U : 0;
    case SYS_epoll_ctl:
        return args[1] == EPOLL_CTL_ADD ? ~0U : 0;
    case SYS_futex:
        return (args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT ? ~0U : 0;
    case SYS_wait4:
        return args[2] & WNOHANG ? 0 : ~0U;
    case SYS_ppoll: {
        const struct timespec *limit = (const struct timespec *)args[2];
        return !limit || limit->tv_sec || limit->tv_nsec ? ~0U : 0;
    }
    case SYS_recvmsg:
    case SYS_sendmsg:
        /* After a real short transfer the host signals a new edge, which we cannot. */
        return faults_of_file(call) & ~(args[2] & MSG_DONTWAIT ? INTERRUPTED | SHORTENED : 0) &
               ~(((const struct msghdr *)args[1])->msg_controllen ? 0 : DESCRIPTORS_LOST);
    case SYS_ftruncate:
    case SYS_fallocate:
        return faults_of_file(call);
    default:
        return call->vectors ? faults_of_file(call) : ~0U;
    }
}

static void shorten(struct attempt *call)
{
    enum shape shape = calls[call->number].shape;
    if (shape == BUFFER) {
        call->args[2] /= 2;
    } else if (call->vector_count == 1) {
        call->cut = &call->vectors[0].iov_len;
    } else if (shape == VECTORS) {
        call->args[2] = 1;
    } else {
        call->cut = &((struct msghdr *)call->args[1])->msg_iovlen;
    }
    if (call->cut) {
        call->uncut = *call->cut;
        *call->cut /= 2;
    }
}

/* Returns the errno with which the call is to fail, or 0 if it is to be made. */
static int inject(struct attempt *call)
{
    if ((size_t)call->number >= ARRAY_SIZE(calls) || !calls[call->number].name)
        return 0;
    const struct call *facts = &calls[call->number];
    find_vectors(call, facts->shape);
    if (!board_ordering(ORDER_FAIL_HOST_CALL))
        return 0;
    unsigned faults = facts->faults & possible_faults(call);
    for (size_t i = 0; i < ARRAY_SIZE(fault_facts); i++) {
        unsigned fault = faults & 1U << i;
        if (!fault || !faults_take_chance(ORDER_FAIL_HOST_CALL, facts->name, fault_facts[i].name))
            continue;
        if (fault == SHORTENED)
            shorten(call);
        if (fault == DESCRIPTORS_LOST)
            ((struct msghdr *)call->args[1])->msg_controllen = 0;
        return fault_facts[i].error;
    }
    return 0;
}

static void check_buffers(const struct attempt *call)
{
    for (const struct iovec *part = call->vectors; part < call->vectors + call->vector_count;
         part++) {
        void *bad = __asan_region_is_poisoned(part->iov_base, part->iov_len);
        if (bad) {
            __asan_describe_address(bad);
            probe_report("%s was given the memory above", calls[call->number].name);
        }
    }
}

int64_t host_call_probed(int64_t number, int64_t a, int64_t b, int64_t c, int64_t d, int64_t e,
                         int64_t f)
{
    struct attempt call = {.number = number, .args = {a, b, c, d, e, f}};
    int error = inject(&call);
    check_buffers(&call);
    int64_t result = error ? -error : syscall_insn(number, a, b, call.args[2], d, e, f);
    if (call.cut)
        *call.cut = call.uncut;
    return result;
}

/* libc's functions whose arguments are those of a host call, as far as `inject` looks. */
#define WRAP_CALL(function, name)                                                                  \
    WRAP(int64_t, function, int64_t a, int64_t b, int64_t c, int64_t d, int64_t e, int64_t f)      \
    {                                                                                              \
        struct attempt call = {.number = SYS_##name, .args = {a, b, c, d, e, f}};                  \
        int error = inject(&call);                                                                 \
        if (!error)                                                                                \
            return __real_##function(a, b, call.args[2], d, e, f);                                 \
        errno = error;                                                                             \
        return -1;                                                                                 \
    }

WRAP_CALL(eventfd, eventfd2)
WRAP_CALL(fdatasync, fdatasync)
WRAP_CALL(fork, fork)
WRAP_CALL(fsync, fsync)
WRAP_CALL(ftruncate, ftruncate)
WRAP_CALL(linkat, linkat)
WRAP_CALL(memfd_create, memfd_create)
WRAP_CALL(mkdir, mkdir)
WRAP_CALL(mkdirat, mkdirat)
WRAP_CALL(mmap, mmap)
WRAP_CALL(open, open)
WRAP_CALL(openat, openat)
WRAP_CALL(pipe2, pipe2)
WRAP_CALL(poll, poll)
WRAP_CALL(ppoll, ppoll)
WRAP_CALL(pread, pread64)
WRAP_CALL(pwrite, pwrite64)
WRAP_CALL(read, read)
WRAP_CALL(rename, rename)
WRAP_CALL(renameat, renameat)
WRAP_CALL(signalfd, signalfd4)
WRAP_CALL(socket, socket)
WRAP_CALL(socketpair, socketpair)
WRAP_CALL(symlinkat, symlinkat)
WRAP_CALL(write, write)

/* Ours run on an array in the caller's frame until they call execve, and leave it poisoned. */
WRAP(int, clone, int (*entry)(void *), char *stack_top, int flags, void *argument)
{
    int error = inject(&(struct attempt){.number = SYS_clone});
    if (error) {
        errno = error;
        return -1;
    }
    int pid = __real_clone(entry, stack_top, flags, argument);
    char *frame = __builtin_frame_address(0);
    __asan_unpoison_memory_region(frame, (size_t)(stack_top - frame));
    return pid;
}
