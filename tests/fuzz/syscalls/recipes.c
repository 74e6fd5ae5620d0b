/* Sequences that make connected sockets, terminals, threads, tracers and the like. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/ipc.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "tests/fuzz/syscalls/harness.h"

#define OUTPUT (SCRATCH_ADDR + 32 * KIB)
#define WORDS(...)                                                                                 \
    caller_place(caller, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static uint64_t first_output(struct caller *caller)
{
    uint32_t word = 0;
    if (caller->thread)
        platform_read(caller->thread, &word, OUTPUT, sizeof(word));
    return word;
}

static void connect_sockets(struct caller *caller, unsigned variant)
{
    static const int types[] = {SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET,
                                SOCK_STREAM | SOCK_NONBLOCK};
    bool is_unix = variant / 4 % 2;
    uint64_t address = is_unix ? TEXT("\1\0a\0\0\0\0\0\0\0\0\0\0\0\0")
                               : TEXT("\2\0\x10\0\x7f\0\0\1\0\0\0\0\0\0\0");
    uint64_t server = CALL(socket, is_unix ? AF_UNIX : AF_INET, types[variant % 4]);
    uint64_t client = CALL(socket, is_unix ? AF_UNIX : AF_INET, types[variant % 4]);
    CALL(bind, server, address, 16);
    CALL(listen, server, 1);
    CALL(connect, client, address, 16);
    CALL(write, client, OUTPUT, 100);
    if (variant / 8 % 2)
        CALL(accept, server);
}

static void pass_descriptors(struct caller *caller, unsigned variant)
{
    uint64_t control = WORDS(24, SOL_SOCKET | (uint64_t)SCM_RIGHTS << 32,
                             variant % 4 | (uint64_t)(variant / 4 % 4) << 32);
    uint64_t vector = WORDS(OUTPUT, 10);
    uint64_t message = WORDS(0, 0, vector, 1, control, 24, 0);
    CALL(socketpair, AF_UNIX, variant % 2 ? SOCK_STREAM : SOCK_DGRAM, 0, OUTPUT);
    uint64_t end = first_output(caller);
    CALL(sendmsg, end, message);
    if (variant >= 128)
        CALL(recvmsg, end + 1, message, variant % 4);
}

static void ask_netlink(struct caller *caller, unsigned variant)
{
    uint64_t request = WORDS(32 | (uint64_t)(RTM_GETLINK + variant % 4 * 4) << 32 |
                                 (uint64_t)(NLM_F_REQUEST | NLM_F_DUMP) << 48,
                             0, 0, 0);
    CALL(write, CALL(socket, AF_NETLINK, SOCK_RAW), request, 32);
}

static void open_terminal(struct caller *caller, unsigned variant)
{
    uint64_t path = TEXT("/dev/ptmx");
    uint64_t zero = WORDS(0);
    uint64_t keys = TEXT("ab\x7f\x17\x16\x03\t\r\x12\x04x\x13\x11\x1a");
    uint64_t master = CALL(open, path, O_RDWR);
    CALL(ioctl, master, TIOCSPTLCK, zero);
    if (variant % 2)
        CALL(setsid, 0);
    CALL(ioctl, CALL(ioctl, master, TIOCGPTPEER, O_RDWR), TIOCSCTTY);
    CALL(write, master, keys, variant / 16);
}

static void open_file(struct caller *caller, unsigned variant)
{
    static const char *const paths[] = {"/a",       "/tmp/a", "/cow/a",
                                        "/cow/d/a", "/cow/b", "/dev/shm/a"};
    const char *path = paths[variant % ARRAY_SIZE(paths)];
    uint64_t fd = CALL(open, caller_place(caller, path, strlen(path) + 1), O_RDWR | O_CREAT, 0755);
    if (variant & 64)
        CALL(pwrite64, fd, OUTPUT, 9000, 100);
    if (variant & 128)
        CALL(mmap, 0, 3 * PAGE_BYTES, PROT_READ | PROT_WRITE,
             variant & 32 ? MAP_SHARED : MAP_PRIVATE, fd);
}

static void open_known(struct caller *caller, unsigned variant)
{
    const char *path =
        caller->known->paths[input_take(caller->input, 2) % MAX(caller->known->count, 1)];
    uint64_t fd =
        CALL(open, caller_place(caller, path, strlen(path) + 1), variant % 3 | O_NONBLOCK);
    CALL(read, fd, OUTPUT, PAGE_BYTES);
    CALL(getdents64, fd, OUTPUT, PAGE_BYTES);
}

static void make_task(struct caller *caller, unsigned variant)
{
    const uint64_t thread = CLONE_VM | CLONE_FILES | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD |
                            CLONE_SYSVSEM | CLONE_CHILD_CLEARTID;
    const uint64_t flags[] = {SIGCHLD, thread, CLONE_VM | CLONE_VFORK | SIGCHLD,
                              CLONE_FILES | CLONE_PIDFD | SIGCHLD};
    uint64_t child = CALL(clone, flags[variant % 4], 0, OUTPUT, OUTPUT + 8);
    if (variant & 4)
        CALL(setpgid, child);
    if (variant >= 192)
        CALL(ptrace, PTRACE_SEIZE, child, 0, PTRACE_O_MASK & ~PTRACE_O_SUSPEND_SECCOMP);
    else if (variant >= 128)
        CALL(ptrace, PTRACE_ATTACH, child);
    if (variant >= 128 && variant & 8)
        CALL(ptrace, variant >= 192 ? PTRACE_INTERRUPT : PTRACE_SYSCALL, child);
}

static void execute(struct caller *caller, unsigned variant)
{
    uint64_t path = variant % 2 ? TEXT(PROGRAM_PATH) : TEXT("/script");
    CALL(execve, path, WORDS(path, 0));
}

static void handle_signals(struct caller *caller, unsigned variant)
{
    const uint64_t restorer = 0x04000000;
    uint64_t action =
        WORDS(SCRATCH_ADDR, restorer | SA_SIGINFO | (variant & 1 ? SA_RESTART : SA_ONSTACK),
              SCRATCH_ADDR, 0);
    uint64_t stack = WORDS(OUTPUT, 0, 16 * KIB);
    uint64_t timer = WORDS(0, 1000, 0, 1000);
    for (uint64_t signal = 1; signal < 40; signal += 1 + variant / 64)
        CALL(rt_sigaction, signal, action, 0, 8);
    CALL(sigaltstack, stack);
    if (variant & 2)
        CALL(setitimer, 0, timer);
}

static void watch_things(struct caller *caller, unsigned variant)
{
    uint64_t event = WORDS(EPOLLIN | EPOLLOUT | (variant & 1 ? (uint32_t)EPOLLET : 0), 0);
    uint64_t path = variant & 2 ? TEXT("/cow") : TEXT("/");
    uint64_t timer = WORDS(0, 1000, 0, 1000);
    uint64_t mask = WORDS(UINT64_MAX);
    uint64_t watcher = CALL(inotify_init1, 0);
    CALL(inotify_add_watch, watcher, path, IN_ALL_EVENTS);
    uint64_t set = CALL(epoll_create1, 0);
    for (uint64_t fd = 0; fd < set && fd < 4; fd++)
        CALL(epoll_ctl, set, EPOLL_CTL_ADD, fd, event);
    if (variant & 4)
        CALL(timerfd_settime, CALL(timerfd_create, CLOCK_MONOTONIC), 0, timer);
    if (variant & 8)
        CALL(signalfd4, UINT64_MAX, mask, 8);
}

static void make_pipe(struct caller *caller, unsigned variant)
{
    uint64_t path = TEXT("b");
    CALL(pipe2, OUTPUT, variant & 1 ? O_DIRECT : 0);
    CALL(write, first_output(caller) + 1, OUTPUT, (uint64_t)variant * 64);
    if (variant & 2)
        CALL(mknod, path, S_IFIFO | 0666);
}

static void share_objects(struct caller *caller, unsigned variant)
{
    uint64_t name = TEXT("a");
    uint64_t message = WORDS(1, 2, 3);
    uint64_t zero = WORDS(0);
    if (variant % 6 == 0)
        CALL(shmat, CALL(shmget, 1, 2 * PAGE_BYTES, IPC_CREAT | 0666));
    else if (variant % 6 == 1)
        CALL(semop, CALL(semget, 1, 2, IPC_CREAT | 0666), message, 1);
    else if (variant % 6 == 2)
        CALL(msgsnd, CALL(msgget, 1, IPC_CREAT | 0666), message, 16);
    else if (variant % 6 == 3)
        CALL(mq_timedsend, CALL(mq_open, name, O_RDWR | O_CREAT, 0666), message, 16);
    else if (variant % 6 == 4)
        CALL(ftruncate, CALL(memfd_create, name, MFD_ALLOW_SEALING), 5000);
    else if (CALL(io_setup, 4, zero) == 0 && caller->thread)
        platform_read(caller->thread, caller->results, zero, sizeof(uint64_t));
}

static void change_surroundings(struct caller *caller, unsigned variant)
{
    struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, variant / 8, 0, 1),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    uint64_t program = WORDS(ARRAY_SIZE(filter), caller_place(caller, filter, sizeof(filter)));
    uint64_t place = variant & 8 ? TEXT("/cow/d") : TEXT("/tmp");
    uint64_t source = variant % 8 == 1 ? TEXT("tmpfs") : TEXT("/cow");
    uint64_t limit = WORDS(MIB, RLIM_INFINITY);
    if (variant % 8 == 0 && CALL(prctl, PR_SET_NO_NEW_PRIVS, 1) == 0)
        CALL(seccomp, SECCOMP_SET_MODE_FILTER, variant / 128, program);
    else if (variant % 8 <= 2)
        CALL(mount, source, place, source, variant % 8 == 2 ? MS_BIND | MS_REC : 0);
    else if (variant % 8 == 3)
        CALL(setrlimit, RLIMIT_CORE, limit);
    else
        CALL(chdir, variant % 8 == 4 ? place : source);
}

/* One write to a descriptor lets the stub gather more. */
static void gather_writes(struct caller *caller, unsigned variant)
{
    if (variant & 1)
        open_file(caller, (unsigned)input_take(caller->input, 1));
    CALL(write, variant / 2 % 8, OUTPUT, 1);
    for (unsigned count = variant / 16; count && caller->thread; count--) {
        struct gathered_write write = {.target = count % 3 / 2};
        write.length = (uint32_t)input_take(caller->input, 2) % (GATHERED_BYTES_MAX + 1);
        write.offset = count % 2 ? -1 : (int64_t)caller_value(caller);
        thread_gather(caller->thread, write);
    }
}

static void borrow_file(struct caller *caller, unsigned variant)
{
    uint64_t path = variant & 1 ? TEXT("/cow/a") : TEXT("/cow/d/a");
    uint64_t fd = CALL(open, path, O_RDONLY);
    if (variant & 2)
        CALL(lseek, fd, 1, SEEK_SET);
}

static void borrow_directory(struct caller *caller, unsigned variant)
{
    uint64_t place = TEXT("/cow");
    uint64_t path = variant & 1 ? TEXT("/cow/a") : TEXT("a");
    uint64_t dir = CALL(open, place, O_RDONLY);
    for (int i = 0; i < 3; i++) {
        if (variant & 2)
            CALL(statx, dir, path, 0, STATX_BASIC_STATS, OUTPUT);
        else
            CALL(newfstatat, dir, path, OUTPUT);
    }
}

static void borrow_stream(struct caller *caller, unsigned variant)
{
    CALL(pipe, OUTPUT);
    uint64_t end = first_output(caller);
    CALL(write, end + 1, OUTPUT, variant & 1 ? 64 * KIB : 100);
    struct platform_thread *reader = caller->thread;
    if (variant & 2 && CALL(fork, 0) && caller->thread == reader)
        CALL(close, end + 1);
    CALL(read, end, OUTPUT, 1);
    CALL(read, end, OUTPUT, 1);
}

static void borrow_actions(struct caller *caller, unsigned variant)
{
    CALL(rt_sigprocmask, SIG_BLOCK, WORDS(UINT64_MAX), 0, 8);
    CALL(rt_sigaction, SIGUSR1, 0, OUTPUT, 8);
    for (unsigned count = variant % 4; count && caller->thread; count--) {
        struct gathered_write write = {.length = sizeof(struct linux_sigaction)};
        write.offset = (int64_t)caller_value(caller);
        thread_gather(caller->thread, write);
    }
}

static void use_loan(struct caller *caller, unsigned variant)
{
    static void (*const ways[])(struct caller *, unsigned) = {borrow_file, borrow_directory,
                                                              borrow_stream, borrow_actions};
    if (variant < 192)
        ways[variant % ARRAY_SIZE(ways)](caller, variant / ARRAY_SIZE(ways));
    if (variant >= 64 && caller->thread)
        thread_claim(caller->thread,
                     (struct loan_outcome){(uint32_t)caller_value(caller), variant & 32});
}

void recipe_run(struct caller *caller)
{
    static void (*const recipes[])(struct caller *, unsigned) = {
        connect_sockets,     pass_descriptors, ask_netlink,   open_terminal,
        open_file,           open_known,       make_task,     execute,
        handle_signals,      watch_things,     make_pipe,     share_objects,
        change_surroundings, make_task,        gather_writes, use_loan};
    unsigned choice = (unsigned)input_take(caller->input, 1);
    recipes[choice % ARRAY_SIZE(recipes)](caller, (unsigned)input_take(caller->input, 1));
}
