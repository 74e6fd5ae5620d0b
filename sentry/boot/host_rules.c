/* The host calls that the sentry may make once guests run. None takes a path, changes a file's
 * metadata, makes or connects a socket, or starts a program. */
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/filter.h"

#define PTHREAD_CLONE_FLAGS                                                                        \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |            \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)
#define TRACE_OPTIONS                                                                              \
    (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL)
#define MAP_FLAGS                                                                                  \
    (MAP_SHARED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE | MAP_STACK |            \
     MAP_POPULATE)

/* clang-format off */
#define FUTEX_RULE(op, reason) {HOST_CALL(futex), \
    .args = {ARG_MASKED(1, ~(uint64_t)(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME), op)}, \
    .why = (reason)}
#define PTRACE_RULE(request, reason) \
    {HOST_CALL(ptrace), .args = {ARG_IS(0, request)}, .when = WHEN_PTRACE, .why = (reason)}
#define NOTIFY_RULE(request, reason) \
    {HOST_CALL(ioctl), .args = {ARG_IS(1, request)}, .when = WHEN_SECCOMP, .why = (reason)}
#define OPTION_RULE(level, option, reason) \
    {HOST_CALL(setsockopt), .args = {ARG_IS(1, level), ARG_IS(2, option)}, .why = (reason)}
#define DECLINED(call, reason) \
    {.number = SYS_##call, .name = #call, .action = HOST_RULE_ENOSYS, .why = (reason)}
/* clang-format on */

const struct host_rule sentry_host_rules[] = {
    /* Guests */
    FUTEX_RULE(FUTEX_WAIT, "sleep on a mailbox or a lock"),
    FUTEX_RULE(FUTEX_WAKE, "wake a guest thread, the gofer or a thread of its own"),
    FUTEX_RULE(FUTEX_WAIT_BITSET, "libc's waits"),
    {HOST_CALL(sched_yield), .why = "hand the core to a guest thread"},
    {HOST_CALL(sched_setaffinity), .args = {ARG_IS(0, 0)}, .why = "move itself to a guest's core"},
    {HOST_CALL(process_vm_readv), .why = "copy from guest memory"},
    {HOST_CALL(process_vm_writev), .why = "copy to guest memory"},
    {HOST_CALL(wait4), .why = "reap guest processes"},
    {HOST_CALL(kill), .when = WHEN_SIGNALS_SCOPED, .why = "interrupt or end a guest thread"},
    {HOST_CALL(pidfd_send_signal), .args = {ARG_IS(2, 0), ARG_IS(3, 0)},
     .when = WHEN_SIGNALS_UNSCOPED,
     .why = "interrupt or end a guest thread, through a pidfd from the supervisor"},
    NOTIFY_RULE(SECCOMP_IOCTL_NOTIF_RECV, "hear a stub ask to clone"),
    NOTIFY_RULE(SECCOMP_IOCTL_NOTIF_SEND, "answer it"),
    {HOST_CALL(ptrace), .args = {ARG_IS(0, PTRACE_SETOPTIONS), ARG_ONLY_BITS(3, TRACE_OPTIONS)},
     .when = WHEN_PTRACE, .why = "follow a stub's children, which die with the sentry"},
    PTRACE_RULE(PTRACE_SYSEMU, "run a guest to its next system call"),
    PTRACE_RULE(PTRACE_CONT, "run a stub"),
    PTRACE_RULE(PTRACE_GETREGS, "read a guest's registers"),
    PTRACE_RULE(PTRACE_SETREGS, "write a guest's registers"),
    PTRACE_RULE(PTRACE_GET_SYSCALL_INFO, "learn which entry a guest's call came through"),
    PTRACE_RULE(PTRACE_GETEVENTMSG, "learn the pid of a guest's child"),
    PTRACE_RULE(PTRACE_GETSIGINFO, "learn why a guest faulted"),

    /* Descriptors that it was given */
    {HOST_CALL(read), .why = "read an inherited stream"},
    {HOST_CALL(write), .why = "write an inherited stream or the log"},
    {HOST_CALL(pread64), .why = "read a file that the gofer donated"},
    {HOST_CALL(preadv2), .args = {ARG_ONLY_BITS(5, RWF_NOWAIT)}, .why = "read without blocking"},
    {HOST_CALL(pwritev2), .args = {ARG_ONLY_BITS(5, RWF_NOWAIT | RWF_APPEND)},
     .why = "write a donated file, append, or write without blocking"},
    {HOST_CALL(fdatasync), .why = "flush a donated file's data"},
    {HOST_CALL(lseek), .why = "share an inherited file's offset, and find holes"},
    {HOST_CALL(fstat), .why = "read a donated file's size and times"},
    {HOST_CALL(ftruncate), .why = "resize a donated file or a memfd"},
    {HOST_CALL(fallocate),
     .args = {ARG_ONLY_BITS(1, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)},
     .why = "reserve space in a donated file, or punch a hole"},
    {HOST_CALL(fsync), .why = "flush a donated file"},
    {HOST_CALL(close), .why = "drop a descriptor"},
    {HOST_CALL(sendmsg), .args = {ARG_ONLY_BITS(2, MSG_NOSIGNAL | MSG_DONTWAIT)},
     .why = "talk to the gofer, egress, the supervisor and stubs, and send on a connection"},
    {HOST_CALL(recvmsg), .args = {ARG_ONLY_BITS(2, MSG_CMSG_CLOEXEC | MSG_DONTWAIT)},
     .why = "hear from the gofer, egress and the supervisor, and receive on a connection"},
    {HOST_CALL(shutdown), .args = {ARG_IS(1, SHUT_WR)}, .why = "half-close a connection"},
    OPTION_RULE(SOL_SOCKET, SO_LINGER, "reset a connection"),
    OPTION_RULE(SOL_SOCKET, SO_KEEPALIVE, "probe an idle connection"),
    OPTION_RULE(IPPROTO_TCP, TCP_KEEPIDLE, "say when the probes start"),
    OPTION_RULE(IPPROTO_TCP, TCP_KEEPINTVL, "say how far apart they are"),
    OPTION_RULE(IPPROTO_TCP, TCP_KEEPCNT, "say how many may go unanswered"),
    OPTION_RULE(IPPROTO_TCP, TCP_USER_TIMEOUT, "give up on a silent peer"),

    /* Events and time */
    {HOST_CALL(epoll_ctl), .why = "watch a descriptor"},
    {HOST_CALL(epoll_wait), .why = "sleep until an event"},
    {HOST_CALL(ppoll), .why = "ask whether a descriptor is ready"},
    {HOST_CALL(timerfd_settime), .why = "wake for the next timer"},
    {HOST_CALL(clock_gettime), .why = "read guests' CPU clocks"},
    {HOST_CALL(restart_syscall), .why = "go on with a wait after the sandbox was suspended"},
    {HOST_CALL(getrandom), .why = "seed hashes, layouts and the guest's random devices"},

    /* Its own memory and threads */
    {HOST_CALL(mmap),
     .args = {ARG_ONLY_BITS(2, PROT_READ | PROT_WRITE), ARG_ONLY_BITS(3, MAP_FLAGS)},
     .why = "map heap, stacks and mailboxes; never code"},
    {HOST_CALL(mprotect), .args = {ARG_ONLY_BITS(2, PROT_READ | PROT_WRITE)},
     .why = "put guard pages under stacks"},
    {HOST_CALL(munmap), .why = "free memory"},
    {HOST_CALL(madvise), .args = {ARG_IS(2, MADV_HUGEPAGE)},
     .why = "put a large heap on huge pages"},
    {HOST_CALL(madvise), .args = {ARG_IS(2, MADV_DONTNEED)},
     .why = "give back the heap that removed files took"},
    {HOST_CALL(brk), .why = "grow the heap"},
    {HOST_CALL(clone), .args = {ARG_IS(0, PTHREAD_CLONE_FLAGS)},
     .why = "start a thread; never a process"},
    {HOST_CALL(rseq), .why = "libc insists on it in a new thread"},
    {HOST_CALL(rt_sigprocmask), .why = "libc blocks signals while it starts a thread"},
    {HOST_CALL(sigaltstack), .why = "give a thread a stack for crash reports"},
    {HOST_CALL(exit_group), .why = "end the sandbox"},

    /* Libraries try these, and do without. */
    DECLINED(clone3, "libc falls back to clone, whose flags a filter can see"),
    DECLINED(getcpu, "sched_getcpu tries it where there is neither rseq nor a vDSO"),
    DECLINED(mremap, "realloc falls back to copying"),
    DECLINED(set_robust_list, "libc tries it in a new thread"),
    DECLINED(rt_sigaction, "libc tries it before the first thread"),
    SANITIZER_HOST_RULES /* none in a release */
    {0},
};
