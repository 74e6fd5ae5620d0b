/* What the two platforms share: spaces, threads and the stub's commands. They differ in how guest
 * code is run and how a command reaches the stub, which is a `struct backend`. */
#pragma once

#include "base/fiber.h"
#include "base/hash.h"
#include "base/loop.h"
#include "platform/stub/mailbox.h"

struct space {
    struct list link; /* in the pool of spare ones */
    char *arena;
    int channel;
    int stub_fds[2]; /* the arena and the other end of the channel; -1 once it cannot be reused */
    uint32_t slots_used; /* slots from here on have never been given out */
    uint32_t thread_count;
    uint16_t *free_slots;
    uint32_t free_count;
    uint64_t kept_serial; /* of the descriptor that its stub has kept, or 0 */
    bool reused;
};

struct platform_thread {
    struct linux_regs regs;
    struct mailbox *mailbox;
    struct space *space;
    int pid, pidfd;
    struct hash_node pid_node;
    struct list link;  /* the backend's, until it is destroyed */
    struct mutex lock; /* held by the fiber that gives it work */
    struct fiber *waiter;
    bool busy;      /* running guest code or a command */
    bool running;   /* guest code */
    bool dead;      /* reaped: the pid is no longer ours */
    bool destroyed; /* freed once it is dead too */
    bool interrupted, load_fpu;
    unsigned cpu;
    struct timer patience;
    struct platform_usage usage;
    struct platform_shortcuts shortcuts;

    /* Our own copies of the mailbox's parcel lists. */
    struct parcel prefetched[PREFETCH_MAX], staged[STAGE_MAX];
    uint32_t prefetch_count, stage_count, stage_offset, stage_end;
    uint64_t staging_addr;
    uint32_t staging_offset;
    uint32_t loan_offset;
    bool has_loan; /* which staging would overwrite */

    /* The seccomp platform's. */
    struct linux_regs reported_regs;
    uint8_t bell;
    bool is_chatty;
    uint32_t ran_ticks; /* between its last calls; see cores.c */

    /* The ptrace platform's. */
    int stop_status;
};

struct backend {
    /* Runs in the child that is about to execute the stub, sharing the sentry's descriptors. */
    int (*prepare_zygote)(void);
    /* A new thread has its pid. The zygote is busy starting; any other is about to wait. */
    void (*adopt)(struct platform_thread *thread, bool is_zygote);
    /* These block until the thread is parked again or dead. */
    void (*await_zygote)(struct platform_thread *thread);
    void (*run)(struct platform_thread *thread, struct platform_event *event);
    void (*command)(struct platform_thread *thread);
    /* Runs a clone command, and returns the child's pid, verified. */
    int (*clone)(struct platform_thread *parent, uint64_t flags);
    /* Optional: the thread has stopped with this wait status. */
    void (*stopped)(struct platform_thread *thread, int status);
    /* Optional: it is dead or destroyed. */
    void (*forget)(struct platform_thread *thread);
    bool carries_arguments;
};
extern const struct backend seccomp_backend, ptrace_backend;

struct platform_state {
    const struct backend *backend;
    struct platform_services services;
    struct platform_info info;
    struct stub_layout layout;
    struct doorbell *doorbell;
    uint64_t arena_bytes;
    _Atomic bool saves_cpu;
};
extern struct platform_state platform;

/* space.c */
MUST_CHECK int space_new(struct space **out);
/* Needs no services, which may not be ready yet; so call it before the sentry's filter. */
MUST_CHECK int space_new_for_zygote(struct space **out);
/* Returns a cleared mailbox, or NULL if the space is full. */
struct mailbox *space_take_slot(struct space *space);
/* Call once nothing can run on the slot. The last one frees the space. */
void space_free_slot(struct space *space, const struct mailbox *mailbox);
uint32_t space_slot_index(const struct space *space, const struct mailbox *mailbox);
/* The stub has its descriptors now. */
void space_delivered(struct space *space);
/* Something may be left on its channel, so it must not be reused. */
void space_spoil(struct space *space);
/* Whether no guest of another user can have had it before. */
bool space_is_private(const struct space *space);

/* thread.c */
MUST_CHECK int threads_init(void);
/* In `space`, or in a new one if that is NULL. It has no host process yet. */
MUST_CHECK int thread_new(struct space *space, struct platform_thread **out);
void thread_adopt(struct platform_thread *thread, int pid, bool is_zygote);
/* Whether `pid` is a live child of ours that no thread has. */
bool thread_pid_is_unclaimed(int pid);
/* A clone was allowed but its child was not identified. Too many of these end cloning. */
void thread_note_stray(void);
bool thread_strays_exceeded(void);
/* Takes its lock, interrupting it if it is running. Blocks. */
struct mutex *thread_claim(struct platform_thread *thread);
#define THREAD_GUARD(thread) AUTO(mutex) UNUSED struct mutex *guard_ = thread_claim(thread)
/* Blocks until the thread is no longer busy. */
void thread_await(struct platform_thread *thread);
void thread_parked(struct platform_thread *thread);
/* Takes its report if the host has one, without waiting for SIGCHLD; returns whether it had. */
bool thread_poll(const struct platform_thread *thread);
/* Takes the counters from a struct rusage. */
void thread_note_usage(struct platform_thread *thread, const void *rusage);

/* commands.c */
/* Fills in the part of the mailbox that goes with every command. */
void mailbox_prepare(struct platform_thread *thread, enum stub_command command);
/* Blocks. Returns the stub's result, or -ESRCH. */
int64_t thread_command(struct platform_thread *thread, enum stub_command command);
int64_t mailbox_result(const struct platform_thread *thread);

/* copy.c */
void copy_accept_prefetch(struct platform_thread *thread);
size_t copy_from_pid(int pid, void *dst, uint64_t src, size_t length);

/* x86_64/fpu.c */
void fpu_probe(struct platform_info *info, struct stub_settings *settings);
/* x86_64/regs.c: makes the registers safe to load. False, with a fault in `event`, if the guest
 * cannot run from there. */
bool regs_sanitize(struct linux_regs *regs, struct platform_event *event);

static inline bool is_fault_signal(int signal)
{
    return signal == LINUX_SIGSEGV || signal == LINUX_SIGBUS || signal == LINUX_SIGILL ||
           signal == LINUX_SIGFPE || signal == LINUX_SIGTRAP;
}

/* Reads a field that the guest can change, exactly once. */
#define READ_ONCE(field) (*(const volatile __typeof__(field) *)&(field))
