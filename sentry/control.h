/* How the supervisor starts the sentry and talks to it.
 *
 * 1. The sentry starts as the leader of a new session, with its log on descriptors 0 to 2 and the
 * two SOCK_SEQPACKET channels below. With SENTRY_IN_NAMESPACES as its argument, it is pid 1 of new
 *    user and pid namespaces, and has the capabilities to make the others.
 * 2. It confines itself as far as it can while the supervisor works out the policy, and then waits
 *    for CONTROL_START.
 * 3. It then runs any number of commands, each with an id that the supervisor gives it.
 * 4. The supervisor believes nothing that the sentry says, beyond how the guest fared. */
#pragma once

#include <sched.h>

#include "abi/termios.h"
#include "sentry/config.h"

#define SENTRY_IN_NAMESPACES "--in-namespaces"

enum {
    SENTRY_FD_CONTROL = 3,
    /* The sentry sends an int32_t pid. The answer is an int32_t: 0 with a pidfd, or an errno. */
    SENTRY_FD_PIDFDS,
    SENTRY_FD_COUNT,
};

/* Most are about the command whose id is `command`. */
enum control_kind {
    /* To the sentry: */
    CONTROL_START, /* with the descriptors of enum start_fd */
    /* With a memfd that holds a packed command_config; the console's output and input, if it has
     * them; and each of the guest's descriptors that is not the console, in order. `value` repeats
     * is_main, in case the memfd is lost. */
    CONTROL_RUN,
    CONTROL_RELEASE,      /* lets a held command go */
    CONTROL_SIGNAL,       /* `value`, for its first process */
    CONTROL_SIGNAL_GROUP, /* `value`, for that one's process group */
    CONTROL_SIGNAL_ALL,   /* `value`, for every process in the sandbox */
    CONTROL_RESIZE,       /* to `size` */
    CONTROL_KILL,         /* all that it started, even if its first process has ended */
    CONTROL_LATE_OUTPUT,  /* with a pipe, for what is written to the streams of ended commands */
    CONTROL_LIST,         /* with a memfd to fill with process_records; `value` comes back */
    CONTROL_FINISH,       /* every process gets SIGTERM and `value` milliseconds, then SIGKILL */
    /* New limits: `value` processes; the limit_flags in `facts`; and in `words` memory, disk,
     * thousandths of CPUs and the I/O rate. */
    CONTROL_LIMITS,
    CONTROL_STORE, /* write the stored files, and seal them if `value`; words[0] comes back */
    /* To the supervisor: */
    CONTROL_READY,    /* the tree is built, and the platform works */
    CONTROL_LOADED,   /* its program is loaded, in process `value` */
    CONTROL_FAILED,   /* it could not start: `step` gave the errno `value` */
    CONTROL_STOPPED,  /* its first process has stopped */
    CONTROL_EXITED,   /* with the wait status `value`, and `usage` */
    CONTROL_LISTED,   /* the answer to CONTROL_LIST; words[0] is 1 if the list is whole */
    CONTROL_STORED,   /* the answer, with the errno `value`; words[0] is 0 for the last write */
    CONTROL_FINISHED, /* with `facts`; after CONTROL_FINISH, or the end of the main command */
};

enum run_fact {
    FACT_NAMESPACES = 1 << 0,
    FACT_LANDLOCK = 1 << 1,
    FACT_SIGNALS_SCOPED = 1 << 2,
    FACT_PROJECT_CHANGED = 1 << 3,
    FACT_PID_NAMESPACE = 1 << 4,
};

enum command_step {
    STEP_PROCESS,
    STEP_DESCRIPTORS,
    STEP_DIRECTORY,
    STEP_PROGRAM, /* ELIBACC if the program is there and its interpreter is not */
};

/* Of a command's first process, and the children that it waited for. */
struct command_usage {
    uint64_t user_ns, system_ns, peak_resident_bytes;
};

struct control_message {
    uint32_t kind;
    uint32_t command;
    int32_t value;
    uint32_t facts;
    uint32_t step;
    uint32_t unused;
    struct linux_winsize size;
    struct command_usage usage;
    uint64_t words[4]; /* as its kind says */
};

#define PROCESS_RECORDS_MAX 65536

/* The texts may lack a NUL. */
struct process_record {
    int32_t pid, parent;
    uint32_t uid, command, threads;
    char state, name[19];
    uint64_t cpu_ns;
    uint64_t arguments_length;
    char arguments[456]; /* the first bytes, as in /proc/PID/cmdline */
};

enum start_fd {
    START_FD_CONFIG, /* a memfd with a packed boot_config */
    START_FD_GOFER,
    START_FD_STUB,
    START_FD_TRAIL, /* see base/trail.h */
    START_FD_FIXED, /* Then the channel to egress, if there is one. */
};

#define GUEST_FDS_MAX 35 /* the standard three, and those of --preserve-fds */

enum platform_choice {
    PLATFORM_CHOICE_BEST,
    PLATFORM_CHOICE_SECCOMP,
    PLATFORM_CHOICE_PTRACE,
};

struct console_settings {
    uint64_t guest_fds; /* a bit for each of the guest's descriptors that is the console */
    bool has_input, has_termios;
    struct linux_termios termios;
    struct linux_winsize size;
};

struct boot_config {
    struct sandbox_config sandbox; /* without argv and envp */
    cpu_set_t cpus;                /* the sentry starts on fewer; empty if it does not */
    enum platform_choice platform;
    bool quiet;
};

struct capability_sets {
    uint64_t bounding, effective, permitted, inheritable, ambient;
};

struct command_config {
    const char *const *argv, *const *envp; /* NULL-terminated */
    const char *program;                   /* NULL for argv[0] */
    const char *cwd;
    uint32_t uid, gid, umask;
    const uint32_t *groups;
    size_t group_count;
    uint64_t ignored_signals;
    struct linux_rlimit rlimits[LINUX_RLIM_NLIMITS];
    bool has_capabilities; /* else all for uid 0, and none for others */
    struct capability_sets capabilities;
    bool no_new_privs;

    bool is_builtin; /* `argv` is for copy_builtin, and no program runs */
    bool is_main;    /* the sandbox ends with it */
    /* The first command only. It takes the place of the built-in pid 1, with Linux's rules for
     * signals and orphans, and later commands have the parent 0. */
    bool is_init;
    bool leads_session; /* as in a container; else it is a job in a session that has no leader */
    bool is_held;       /* waits for CONTROL_RELEASE once it is loaded */

    uint32_t guest_fd_count;
    uint32_t fd_flags[GUEST_FDS_MAX]; /* F_GETFL, which the sentry may not ask */
    struct console_settings console;
};

/* A packed configuration starts with this, and then the struct. Each pointer in it holds an offset
 * from the start, and an array of uint64_t lists where the pointers are. */
struct packed_header {
    uint64_t pointers_at, pointer_count;
};
