/* What the sentry and the stub share: a mailbox for each thread, and one doorbell for the sandbox.
 *
 * 1. The stub posts an event and waits. The sentry answers with a command. COMMAND_RESUME runs the
 *    guest until the next event; any other is answered with EVENT_DONE.
 *
 *        TURN_STUB --stub: post--> TURN_SENTRY --stub: sleep--> TURN_SENTRY_ASLEEP
 *            ^                        |   \--sentry: task blocked--> TURN_SENTRY_SLOW
 *            `------sentry: command, from any of the three-------'
 *
 * 2. The guest can write all of this at any time. The sentry reads a field once, checks it, and
 *    keeps its own copy of whatever it must trust. No field that it reads is a bool, of which
 *    the compiler may assume that it is 0 or 1.
 * 3. On the ptrace platform, stops carry the turn, and only commands and their results pass here.
 */
#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>

#include "abi/x86_64/cpu.h"
#include "base/host.h"
#include "platform/loan.h"
#include "platform/platform.h"
#include "platform/stub/layout.h"

/* The descriptors that the zygote starts with. */
enum {
    STUB_FD_CHANNEL,
    STUB_FD_ARENA,
    STUB_FD_DOORBELL,
    STUB_FD_COUNT
};

#define HWCAP2_FSGSBASE_BIT UINT64_C(2)
#define STUB_INTERRUPT_SIGNAL LINUX_SIGUSR1
/* The only flags that clone may have. A thread is a host process too. */
#define STUB_CLONE_SPACE (CLONE_PARENT | LINUX_SIGCHLD)
#define STUB_CLONE_THREAD (CLONE_PARENT | CLONE_VM | CLONE_FILES | CLONE_SIGHAND | LINUX_SIGCHLD)

enum turn {
    TURN_STUB,
    TURN_SENTRY,
    TURN_SENTRY_SLOW,
    TURN_SENTRY_ASLEEP
};
enum stub_event {
    EVENT_DONE,
    EVENT_SYSCALL,
    EVENT_SYSCALL_TRAP,
    EVENT_FAULT,
    EVENT_INTERRUPTED
};
enum stub_command {
    COMMAND_RESUME,
    COMMAND_NOTHING,
    COMMAND_APPLY,
    COMMAND_SAVE_FPU,
    COMMAND_CLONE_SPACE, /* the child's arena and channel wait on the channel */
    COMMAND_CLONE_THREAD,
};

/* A range of guest memory whose bytes are in `data`. Ranges lie there one after another. */
struct parcel {
    uint64_t addr, length;
};
#define PREFETCH_MAX 5
#define STAGE_MAX 8
#define MAILBOX_DATA_BYTES (132 * KIB)
#define MAILBOX_FPU_BYTES (4 * KIB)

/* A loader maps several parts of one file in a row. So the stub may keep the descriptor of a
 * private mapping until the next COMMAND_APPLY; until then, the mapping holds the file anyway. */
enum fd_use {
    FDS_CLOSE,
    FDS_KEEP,
    FDS_USE_KEPT,
};

struct stub_op {
    uint8_t kind, prot;
    bool wants_huge_pages;
    int8_t fd_index; /* into the descriptors that wait on the channel, or -1 */
    uint32_t flags;
    uint64_t addr, length, first, second;
};

/* Where things are in every space. The zygote reports it in `data`, before any guest exists. */
struct stub_layout {
    uint64_t image_start, image_end, arena, doorbell, vvar_start, vdso_start, vdso_end;
    uint64_t hwcap, hwcap2, minsigstksz;
    uint64_t ptrace_entry, birth_token;
};

/* The sentry puts this in the zygote's `data` before it starts. */
struct stub_settings {
    bool traced, has_rdpid;
    uint64_t fpu_features; /* 0 without XSAVE */
    uint64_t cpus[ARRAY_SIZE(((struct platform_info *)0)->cpus)];
};

/* How long something that the stub was told stays true: `ticks` from `since`, in one epoch. */
struct term {
    uint64_t since, ticks;
    uint32_t epoch;
};

struct known_path {
    struct term term;
    uint8_t fact; /* an enum path_fact */
    char text[103];
};
#define KNOWN_PATHS 63

/* See platform/loan.h. The low half of the state is the outcome's progress. */
#define LOAN_STANDS (UINT64_C(1) << 32)
#define LOAN_CLOSED (UINT64_C(1) << 33)
struct loan {
    _Atomic uint64_t state;
    struct term term;
    uint32_t kind, offset; /* in `data` */
    struct write_targets targets;
    /* The stub's own note of how much of the end of `data` the sentry may still be reading. */
    uint32_t gathered;
};

/* The threads of a space that may be waiting on a futex, by its address; see futexes.c. */
#define CENSUS_PLACES 128
#define CENSUS_ANYWHERE CENSUS_PLACES
struct futex_census {
    _Atomic uint16_t waiters[CENSUS_PLACES + 1];
    _Atomic bool has_requeued;
};

struct mailbox {
    /* A call that only changes rax is answered within the first cache line. */
    _Atomic uint32_t turn;
    _Atomic uint32_t interrupt; /* the sentry wants an event before any more guest code runs */
    uint8_t event, command, prefetch_count, stage_count;
    bool load_fpu;       /* from `fpu`, before the command */
    uint8_t has_usage;   /* `usage` is fresh */
    uint8_t was_starved; /* the last yield took a whole time slice */
    uint8_t answered_trap_count;
    int64_t result; /* of a command; for COMMAND_RESUME, the value of rax */
    uint64_t stamp; /* cpu_ticks of the last post or command */
    uint16_t cpu;
    uint8_t bell; /* which bit of the doorbell to ring */
    uint8_t op_count;
    uint32_t stage_offset; /* in `data` */
    struct linux_regs regs;
    /* Trampolines find these two through GS, which then points at the mailbox. */
    uint64_t entry, self;
    struct platform_shortcuts shortcuts;

    uint32_t resumed_at, ran_ticks; /* the last run of guest code */
    uint8_t counted_at;             /* 1 + its place in the census, or 0 */
    uint8_t fd_use;                 /* of `ops` */
    uint16_t move_to;               /* 1 + the CPU to go to as it resumes, or 0 */
    _Atomic uint8_t
        takes_signals; /* until then it has no stack for them, and `interrupt` must do */
    struct parcel prefetched[PREFETCH_MAX], staged[STAGE_MAX];
    struct {
        int32_t signal, code;
        uint64_t addr, trapno, error;
    } fault;
    struct {
        uint64_t token; /* the child inherits it, which proves whose child a pid is */
        uint32_t slot;
    } birth;
    struct {
        uint8_t fact; /* an enum path_fact */
        bool table_ready, knows_missing;
        uint8_t awaited; /* 1 + the place that the pending path would take, or 0 */
        struct term term;
    } offer; /* the path of this readlink may go into `paths` */
    struct loan loan;
    uint64_t answered_traps[PLATFORM_ANSWERED_TRAPS_MAX];
    int64_t usage[18];                   /* a struct rusage */
    uint64_t host_fs_base, host_gs_base; /* the stub's own note of what the host has */
    struct stub_op ops[PLATFORM_OPS_MAX];
    _Alignas(64) struct futex_census census; /* the whole space's, in the first slot */
    _Alignas(64) uint8_t data[MAILBOX_DATA_BYTES];
    _Alignas(64) uint8_t fpu[MAILBOX_FPU_BYTES];
    struct known_path paths[KNOWN_PATHS + 1]; /* the stub's; the last is pending */
    uint8_t resident[PLATFORM_RESIDENT_MAX];
};

_Static_assert(sizeof(struct mailbox) + SLOT_STACK_BYTES <= SLOT_BYTES, "a slot holds both");
_Static_assert(offsetof(struct mailbox, interrupt) == MAILBOX_INTERRUPT, "see layout.h");
_Static_assert(offsetof(struct mailbox, entry) == MAILBOX_ENTRY, "see layout.h");
_Static_assert(offsetof(struct mailbox, self) == MAILBOX_SELF, "see layout.h");
_Static_assert(offsetof(struct mailbox, regs.rsp) == AT_RSP, "see layout.h");

/* Starts fetching the lines that a call uses, so that the other core gives them up side by side. */
static inline void mailbox_warm(const struct mailbox *mailbox)
{
    for (size_t at = 0; at < offsetof(struct mailbox, staged[1]); at += CACHE_LINE_BYTES)
        cpu_fetch_for_write((const char *)mailbox + at);
    for (size_t at = 0; at < 3 * CACHE_LINE_BYTES; at += CACHE_LINE_BYTES)
        cpu_fetch_for_write(mailbox->data + at);
}

/* Gathered writes fill `data` from its end, which leaves the start to a call's arguments. */
static inline struct gathered_write *mailbox_gathered(struct mailbox *mailbox, size_t before)
{
    return (struct gathered_write *)(mailbox->data + MAILBOX_DATA_BYTES - before) - 1;
}

/* CPUs that are equal modulo this share a worker. */
#define WORKERS_MAX 256
#define BELLS 64

/* Only its worker changes a state. A waker adds WORKER_NUDGE, which fails a futex wait that is
 * about to begin; so a stub that is killed halfway through waking leaves nothing wrong for the
 * next. */
enum worker_state {
    WORKER_ABSENT,
    WORKER_ASLEEP,
    WORKER_AWAKE,
    WORKER_NUDGE = 4
};

static inline void worker_nudge(_Atomic uint32_t *state)
{
    if (atomic_load(state) % WORKER_NUDGE != WORKER_ASLEEP)
        return;
    atomic_fetch_add(state, WORKER_NUDGE);
    host_call(SYS_futex, state, FUTEX_WAKE, 1);
}

/* All hints: a guest that scribbles here can only slow or stall its own sandbox. */
struct doorbell {
    _Alignas(64) _Atomic uint64_t rung;    /* some thread with this bell has posted */
    _Alignas(64) _Atomic uint32_t spinner; /* 1 + the worker that polls on a spare core, or 0 */
    _Atomic uint32_t first_worker;         /* serves CPUs whose own worker is absent */
    _Atomic uint32_t paths_epoch;          /* see platform_paths_changed */
    uint64_t arena_bytes;                  /* read only by the zygote, as it starts */
    _Atomic uint8_t crowded[WORKERS_MAX];  /* yielding there gives the core away for too long */
    _Atomic uint8_t lent[WORKERS_MAX];     /* see platform_lend_cpu */
    _Alignas(64) _Atomic uint32_t workers[WORKERS_MAX]; /* futexes */
};
_Static_assert(sizeof(struct doorbell) <= PAGE_BYTES, "the doorbell is one page");

/* A handoff that takes this long has waited out somebody else's time slice. */
#define STARVED_TICKS (900 * CPU_TICKS_PER_US)
