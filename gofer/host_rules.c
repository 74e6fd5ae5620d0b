/* The host calls that the gofer may make. It can start no program, reach no network, make no
 * device, and outside a container change no owner. */
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/filter.h"

#define THREAD_FLAGS                                                                               \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |            \
     CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)
#define PLAIN_MODE (ACCESSPERMS | S_ISVTX)
#define READ_WRITE (PROT_READ | PROT_WRITE)

const struct host_rule gofer_host_rules[] = {
    {HOST_CALL(recvmsg), .args = {ARG_ONLY_BITS(2, MSG_CMSG_CLOEXEC | MSG_DONTWAIT)},
     .why = "take a request"},
    {HOST_CALL(sendmsg), .args = {ARG_ONLY_BITS(2, MSG_NOSIGNAL | MSG_DONTWAIT)},
     .why = "send a reply"},
    {HOST_CALL(poll), .why = "wait for the sentry or for the supervisor's end"},
    {HOST_CALL(clock_gettime), .why = "date an event, where the vDSO lacks the time"},
    {HOST_CALL(close), .why = "drop a descriptor"},

    {HOST_CALL(openat), .args = {ARG_ONLY_BITS(3, PLAIN_MODE)},
     .why = "resolve one component, or open or make a file, never a setuid one"},
    {HOST_CALL(openat2), .why = "resolve a path beneath a tree"},
    {HOST_CALL(statx), .why = "read attributes"},
    {HOST_CALL(fstat), .why = "check that a name still led to the same file"},
    {HOST_CALL(fstatfs), .why = "check the filesystem at a mount crossing; report free space"},
    {HOST_CALL(readlinkat), .why = "read a symbolic link; find a descriptor's place"},
    {HOST_CALL(getdents64), .why = "list a directory"},
    {HOST_CALL(lseek), .why = "go on with a listing"},
    {HOST_CALL(getxattr), .why = "read an extended attribute"},
    {HOST_CALL(listxattr), .why = "list extended attributes"},

    {HOST_CALL(mkdirat), .why = "make a directory"},
    {HOST_CALL(symlinkat), .why = "make a symbolic link"},
    {HOST_CALL(mknodat), .args = {ARG_MASKED(2, ~PLAIN_MODE, S_IFREG)}, .why = "make a file"},
    {HOST_CALL(mknodat), .args = {ARG_MASKED(2, ~PLAIN_MODE, S_IFIFO)}, .why = "name a FIFO"},
    {HOST_CALL(mknodat), .args = {ARG_MASKED(2, ~PLAIN_MODE, S_IFSOCK)}, .why = "name a socket"},
    {HOST_CALL(linkat), .why = "make a hard link"},
    {HOST_CALL(unlinkat), .why = "remove a name"},
    {HOST_CALL(renameat2), .why = "rename"},
    {HOST_CALL(fchmodat), .args = {ARG_ONLY_BITS(2, PLAIN_MODE | S_ISGID)},
     .why = "change a mode, never to setuid"},
    {HOST_CALL(fchmodat), .args = {ARG_MASKED(2, S_ISUID, S_ISUID)}, .when = WHEN_CONTAINER,
     .why = "install a setuid program in the container's root"},
    {HOST_CALL(fchownat), .args = {ARG_IS(4, AT_EMPTY_PATH)}, .when = WHEN_CONTAINER,
     .why = "give a file its owner"},
    {HOST_CALL(utimensat), .why = "set times"},
    {HOST_CALL(ftruncate), .why = "resize a file or a memfd"},
    {HOST_CALL(setxattr), .why = "set an extended attribute"},
    {HOST_CALL(removexattr), .why = "remove an extended attribute"},
    {HOST_CALL(fsync), .why = "flush a directory"},
    {HOST_CALL(fdatasync), .why = "flush a journal"},
    {HOST_CALL(pwritev2), .args = {ARG_IS(5, 0)}, .why = "add to a journal"},
    {HOST_CALL(copy_file_range), .why = "copy a stored file that a snapshot has too"},
    {HOST_CALL(syncfs), .why = "flush a writable tree"},
    {HOST_CALL(flock), .why = "lock a file against host processes"},
    {HOST_CALL(fcntl), .args = {ARG_IS(1, F_OFD_SETLK)}, .why = "lock a range likewise"},
    {HOST_CALL(fcntl), .args = {ARG_IS(1, F_OFD_GETLK)}, .why = "look for a host process's lock"},

    {HOST_CALL(inotify_init1), .why = "begin to watch a tree"},
    {HOST_CALL(inotify_add_watch), .why = "watch a file"},
    {HOST_CALL(inotify_rm_watch), .why = "end a watch"},
    {HOST_CALL(read), .why = "read inotify events, and small files"},
    {HOST_CALL(epoll_create1), .why = "let the sentry wait for events without reading them"},
    {HOST_CALL(epoll_ctl), .why = "the same"},

    {HOST_CALL(memfd_create), .why = "make shared memory for the sentry"},
    {HOST_CALL(fcntl), .args = {ARG_IS(1, F_ADD_SEALS)}, .why = "fix a mailbox's size"},
    {HOST_CALL(fcntl), .args = {ARG_IS(1, F_GET_SEALS)}, .why = "recognise a memfd"},
    {HOST_CALL(fcntl), .args = {ARG_IS(1, F_GETFL)}, .why = "see how a memfd is open"},
    {HOST_CALL(socketpair), .args = {ARG_IS(0, AF_UNIX), ARG_IS(1, SOCK_SEQPACKET)},
     .why = "make a channel"},

    {HOST_CALL(clone), .args = {ARG_IS(0, THREAD_FLAGS)}, .why = "start a channel's thread"},
    {HOST_CALL(clone3), .action = HOST_RULE_ENOSYS, .why = "its flags cannot be checked"},
    {HOST_CALL(sched_setaffinity), .args = {ARG_IS(0, 0)}, .why = "join the caller on its CPU"},
    {HOST_CALL(rseq), .why = "libc, as a thread starts"},
    {HOST_CALL(set_robust_list), .why = "libc, as a thread starts"},
    {HOST_CALL(rt_sigaction), .why = "libc, as the first thread starts"},
    {HOST_CALL(rt_sigprocmask), .why = "libc, as a thread starts and ends"},
    {HOST_CALL(futex), .args = {ARG_IS(1, FUTEX_WAIT_PRIVATE)}, .why = "wait for a lock"},
    {HOST_CALL(futex), .args = {ARG_IS(1, FUTEX_WAKE_PRIVATE)}, .why = "hand a lock on"},
    {HOST_CALL(mmap), .args = {ARG_ONLY_BITS(2, READ_WRITE)}, .why = "stacks and heap; never code"},
    {HOST_CALL(mprotect), .args = {ARG_ONLY_BITS(2, READ_WRITE)}, .why = "guard a stack"},
    {HOST_CALL(munmap), .why = "free memory"},
    {HOST_CALL(madvise), .why = "libc, as a thread starts and ends"},
    {HOST_CALL(brk), .why = "grow the heap"},
    {HOST_CALL(mremap), .action = HOST_RULE_ENOSYS, .why = "realloc falls back to copying"},
    {HOST_CALL(restart_syscall), .why = "go on waiting after being stopped"},
    {HOST_CALL(exit), .why = "end a channel's thread"},

    {HOST_CALL(kill), .args = {ARG_IS(1, SIGKILL)},
     .why = "end the sandbox if the supervisor dies"},
    {HOST_CALL(exit_group), .why = "end"},
    SANITIZER_HOST_RULES /* none in a release */
    {0},
};
