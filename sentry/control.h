/* How the supervisor starts the sentry and talks to it.
 *
 * 1. The sentry starts as the leader of a new session, with its log on descriptors 0 to 2 and the
 * two SOCK_SEQPACKET channels below. With SENTRY_IN_NAMESPACES as its argument, it is pid 1 of new
 *    user and pid namespaces, and has the capabilities to make the others.
 * 2. It confines itself as far as it can while the supervisor works out the policy, and then waits
 *    for CONTROL_START.
 * 3. The supervisor believes nothing that the sentry says, beyond how the guest ended. */
#pragma once

#include "abi/termios.h"
#include "sentry/config.h"

#define SENTRY_IN_NAMESPACES "--in-namespaces"

enum {
    SENTRY_FD_CONTROL = 3,
    /* The sentry sends an int32_t pid. The answer is an int32_t: 0 with a pidfd, or an errno. */
    SENTRY_FD_PIDFDS,
    SENTRY_FD_COUNT,
};

enum control_kind {
    /* To the sentry: */
    CONTROL_START,        /* with the descriptors of enum start_fd */
    CONTROL_SIGNAL,       /* `value`, for the command */
    CONTROL_SIGNAL_GROUP, /* `value`, for the command's process group */
    CONTROL_RESIZE,       /* to `size` */
    /* To the supervisor: */
    CONTROL_STOPPED, /* the command has stopped */
    CONTROL_EXITED,  /* with the wait status `value`, and `facts` */
};

enum run_fact {
    FACT_NAMESPACES = 1 << 0,
    FACT_LANDLOCK = 1 << 1,
    FACT_SIGNALS_SCOPED = 1 << 2,
    FACT_PROJECT_CHANGED = 1 << 3,
};

struct control_message {
    uint32_t kind;
    int32_t value;
    uint32_t facts;
    struct linux_winsize size;
};

enum start_fd {
    START_FD_CONFIG, /* a memfd with a packed boot_config */
    START_FD_GOFER,
    START_FD_STUB,
    /* Then the channel to egress, and the console's output and input, if it has them, and each of
     * the guest's descriptors that is not the console, in order. */
    START_FD_FIXED,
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
    struct sandbox_config sandbox;
    enum platform_choice platform;
    uint32_t guest_fd_count;
    struct console_settings console;
    bool quiet;
};

/* A packed configuration starts with this. Each pointer in it holds an offset from the start, and
 * an array of uint64_t lists where the pointers are. */
struct packed_config {
    uint64_t pointers_at, pointer_count;
    struct boot_config config;
};
