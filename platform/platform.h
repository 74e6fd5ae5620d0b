/* A platform runs guest code until it traps, and maps and copies guest memory.
 *
 * 1. A space is one host address space. A thread is one host process in a space.
 * 2. A thread is either running, which is only inside platform_run, or parked. Any fiber may give
 * it work: that waits its turn, and interrupts a running thread.
 * 3. All that a thread reports is the guest's word. It can lie, but only about itself.
 * 4. Every call needs the kernel lock. Those that block say so. Once the host process has died,
 *    they fail with -ESRCH. */
#pragma once

#include <sys/syscall.h>

#include "abi/signal.h"
#include "abi/x86_64/regs.h"
#include "base/macros.h"

enum platform_kind {
    PLATFORM_SECCOMP,
    PLATFORM_PTRACE,
};

/* What the sentry's filter does not let a platform do for itself. None of these may block. */
struct platform_services {
    /* A memfd of `size` bytes, sealed against resizing; or a negative errno. */
    int (*make_sealed_memory)(uint64_t size);
    /* A connected SOCK_SEQPACKET pair. */
    int (*make_channel)(int fds[2]);
    /* A pidfd for a child of the sentry. NULL where the sentry may call kill. */
    int (*open_pidfd)(int host_pid);
};

/* Starts the zygote from the stub executable `stub_fd`. Call after loop_init and after entering
 * namespaces and Landlock, but before any thread starts and before the sentry's own filter. On
 * failure, `*step` says what could not be done. -EBUSY: the host refused a notify listener. */
MUST_CHECK int platform_start(enum platform_kind kind, int stub_fd,
                              const struct platform_services *services, const char **step);

struct platform_range {
    uint64_t start, end;
    const char *name; /* as /proc/PID/maps shows it; NULL for the platform's own memory */
    uint32_t prot;
};

/* What is the same in every space. The layout and the auxiliary values are known once the first
 * platform_spawn has returned. */
struct platform_info {
    struct platform_range reserved[8]; /* mapped already; not the guest's to change */
    size_t reserved_count;
    uint64_t vdso;                       /* 0 if the host has none */
    uint64_t hwcap, hwcap2, minsigstksz; /* for the auxiliary vector */
    uint32_t fpu_bytes;                  /* of an XSAVE image in the standard format */
    uint64_t fpu_features;               /* the components in it */
    uint64_t cpus[16];                   /* the host CPUs that guests run on, as a mask */
    unsigned cpu_count;
};
const struct platform_info *platform_info(void);

/* Whether to spin only briefly between calls, as CPU time is scarce. May come before the start. */
void platform_save_cpu(bool saves);

/* The calling host thread begins, or has ended, a wait for another process on its own core.
 * Meanwhile no guest there competes with that process by polling. Needs no lock. */
void platform_lend_cpu(bool lends);

struct platform_thread;

enum platform_event_kind {
    PLATFORM_SYSCALL,     /* orig_rax has the number, and rip is past the instruction */
    PLATFORM_FAULT,       /* SIGSEGV, SIGBUS, SIGILL, SIGFPE or SIGTRAP */
    PLATFORM_INTERRUPTED, /* by platform_interrupt, or for no reason */
    PLATFORM_DIED,        /* the host process is gone */
};

#define PLATFORM_ANSWERED_TRAPS_MAX 8

struct platform_event {
    enum platform_event_kind kind;
    bool trapped; /* a system call that would be quicker from a rewritten site; see site.h */
    /* Where the calls returned to that have trapped since the last event, but needed no sentry. */
    uint8_t answered_trap_count;
    uint64_t answered_traps[PLATFORM_ANSWERED_TRAPS_MAX];
    /* Of a fault: */
    int32_t signal, code;
    uint64_t addr, trapno, error;
};

/* A thread in a new, empty space, with zeroed registers and a fresh FPU state. Blocks. */
MUST_CHECK int platform_spawn(struct platform_thread **out);
/* Returns once guests can be spawned; ends the sentry if the host keeps them from working. Blocks.
 */
void platform_await_start(void);
/* A hint: has one made in the background. */
void platform_expect_spawn(void);
/* A thread with `parent`'s registers and FPU state, in the same space or in a copy-on-write copy
 * of it. Blocks. */
MUST_CHECK int platform_clone(struct platform_thread *parent, bool share_space,
                              struct platform_thread **out);

struct platform_usage {
    int64_t user_ns, system_ns;
    uint64_t max_rss_kib, minor_faults, major_faults, voluntary_switches, involuntary_switches;
};
/* Ends a parked thread, once work in progress is done. Gives its final usage, if
 * `usage` is not NULL. A space goes with its last thread. */
void platform_destroy(struct platform_thread *thread, struct platform_usage *usage);
/* The usage so far. Only the times are exact. */
void platform_usage(struct platform_thread *thread, struct platform_usage *usage);
/* Call before guests first differ in privilege: from then on, no space inherits another's
 * resources. */
void platform_separate_users(void);

/* The registers of a parked thread, to read and change in place. The pointer stays valid. */
struct linux_regs *platform_regs(struct platform_thread *thread);
/* `image` has platform_info()->fpu_bytes bytes. Getting blocks. Setting gives -EINVAL for an image
 * that XRSTOR would refuse, and takes NULL for the initial state. */
MUST_CHECK int platform_get_fpu(struct platform_thread *thread, void *image);
MUST_CHECK int platform_set_fpu(struct platform_thread *thread, const void *image);
bool platform_alive(const struct platform_thread *thread);
/* The host CPU that the thread last reported from. */
unsigned platform_cpu(const struct platform_thread *thread);

/* What a thread needs to run rewritten sites, and the calls that it may answer by itself. */
struct platform_shortcuts {
    bool has_sites, may_answer;
    bool may_answer_wakes; /* no thread of its space has had its calls changed by a tracer */
    bool has_free_descriptor;
    uint32_t pid, tid, uid, euid, gid, egid;
};
#define PLATFORM_ANSWERED_CALLS                                                                    \
    SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_readlink,        \
        SYS_futex, SYS_read, SYS_pread64, SYS_lseek, SYS_ioctl, SYS_close, SYS_stat, SYS_lstat,    \
        SYS_fstat, SYS_newfstatat, SYS_statx, SYS_write, SYS_pwrite64, SYS_openat,                 \
        SYS_rt_sigaction
void platform_set_shortcuts(struct platform_thread *thread,
                            const struct platform_shortcuts *shortcuts);

enum path_fact {
    PATH_UNKNOWN,
    PATH_DIRECTORY,
    PATH_MISSING, /* and so is all below it */
};
/* realpath asks readlink about the same paths again and again, so a thread that may answer calls
 * can also remember what the path of its present readlink is. An offer holds for `valid_ns`, and
 * only until the epoch that was read before the lookup has passed. Call platform_paths_changed
 * whenever such a fact or a loan may have become untrue for some thread. */
uint32_t platform_paths_epoch(void);
void platform_paths_changed(void);
void platform_offer_path(struct platform_thread *thread, enum path_fact fact, uint32_t epoch,
                         int64_t valid_ns);

/* Runs guest code, and blocks until the next event. */
void platform_run(struct platform_thread *thread, struct platform_event *event);
/* Makes a running thread's platform_run return soon, if the guest lets it. Else does nothing. */
void platform_interrupt(struct platform_thread *thread);
/* Interrupts it, and blocks until it has left guest code. */
void platform_recall(struct platform_thread *thread);
/* Kills the host process, which nothing can resist. Whatever waits for it returns. */
void platform_kill(struct platform_thread *thread);

enum platform_op_kind {
    PLATFORM_MAP, /* at exactly `addr`, replacing what is there */
    PLATFORM_UNMAP,
    PLATFORM_PROTECT,
    PLATFORM_REMAP, /* to `target` and `new_length`; in place if `target` is `addr` */
    PLATFORM_ADVISE,
    PLATFORM_CLEAR,        /* zeroes writable bytes */
    PLATFORM_COMPARE_SWAP, /* of 32 bits; `expected` becomes the value found */
    PLATFORM_RESIDENT, /* mincore into `vector`, of at most PLATFORM_RESIDENT_MAX pages; goes last
                        */
};

struct platform_op {
    enum platform_op_kind kind;
    uint64_t addr, length;
    uint32_t prot;      /* MAP, PROTECT */
    uint32_t flags;     /* MAP: MAP_PRIVATE or MAP_SHARED, and MAP_NORESERVE; ADVISE: the advice */
    int fd;             /* MAP: a host descriptor, borrowed; -1 for private anonymous memory */
    uint64_t fd_serial; /* MAP: the same only for the same descriptor; 0 if unknown */
    bool wants_huge_pages; /* MAP: if the host has them */
    uint64_t offset;
    uint64_t target, new_length;
    uint32_t expected, desired;
    uint8_t *vector;
};

#define PLATFORM_OPS_MAX 32
#define PLATFORM_RESIDENT_MAX 32768
/* Has the thread change its space, in order, up to the first error, which it returns. Blocks. */
MUST_CHECK int platform_apply(struct platform_thread *thread, struct platform_op *ops,
                              size_t count);

/* Copy from and to the thread's space now, whether or not it is running. They return the bytes
 * copied before the first page that forbids it. */
size_t platform_read(struct platform_thread *thread, void *dst, uint64_t src, size_t length);
size_t platform_write(struct platform_thread *thread, uint64_t dst, const void *src, size_t length);

/* Shortcuts for the system call that a parked thread is in. Either may return NULL; the caller
 * then copies as above.
 *
 * The first gives the bytes at `addr` as they were when the call began, and how many there are.
 * The second gives room for bytes that the thread stores at `addr` before it does anything else;
 * platform_stage_commit says how many were filled. The guest can change both buffers at any time.
 */
const void *platform_prefetched(struct platform_thread *thread, uint64_t addr, size_t *length);
void *platform_stage(struct platform_thread *thread, uint64_t addr, size_t length);
void platform_stage_commit(struct platform_thread *thread, size_t length);
/* Stores what is staged now, and forgets what was prefetched. */
void platform_flush(struct platform_thread *thread);
/* The same, but only if something is staged in the range, which is about to be accessed. */
void platform_flush_range(struct platform_thread *thread, uint64_t addr, size_t length);
