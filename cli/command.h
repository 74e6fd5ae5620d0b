/* The commands of a sandbox, as the supervisor keeps them.
 *
 *   command_create -> STARTING -> HELD (if config.is_held) -> command_release -> RUNNING -> ENDED
 *
 * One that cannot be started goes to ENDED, with REASON_NOT_STARTED. When the sandbox ends, so do
 * all of them. */
#pragma once

#include "base/list.h"
#include "cli/sandbox.h"

#define COMMANDS_MAX 1024 /* that have not ended */

enum command_state {
    COMMAND_STARTING,
    COMMAND_HELD, /* its program is loaded, and has not run */
    COMMAND_RUNNING,
    COMMAND_ENDED,
};

struct command {
    uint32_t id; /* from 1 */
    enum command_state state;
    int32_t pid; /* in the sandbox, from HELD on */
    bool is_main, is_held;
    char *program, *cwd; /* as they were asked for */
    int64_t start_ns, end_ns;
    struct outcome outcome;
    struct advice advice;          /* as soon as the sentry's clues have come */
    struct command_usage usage;    /* the sentry's word */
    enum command_step failed_step; /* with REASON_NOT_STARTED, */
    int error;                     /* and its errno */

    /* For whoever made it. Called after each change of `state`, and may then free an ended one. */
    void (*changed)(struct command *command);
    void (*stopped)(struct command *command); /* by a signal, as with Ctrl-Z */
    /* If set: it has exited by itself, and ends at command_drained or command_kill. Its output may
     * yet turn out to be over a limit. */
    void (*drain)(struct command *command);
    void *owner;

    struct list link;
    struct deadline deadline;
    int64_t limit_at_ns; /* 0 without a time limit */
    char timeout[32];
    unsigned kills;
    bool has_exited;
};

/* The settings that the policy gives a command, with the `argv` of the options. */
struct command_config command_defaults(void);
/* `fds` are the console's output and input, if it has them, and then each of the guest's
 * descriptors that is not the console; they stay the caller's. Returns NULL and `*refusal` if it
 * cannot. May be called as soon as the sandbox is launched. */
MUST_CHECK struct command *command_create(const struct command_config *config, const int *fds,
                                          size_t fd_count, const char **refusal);
void command_release(struct command *command);
/* `text` is the limit as it was typed. */
void command_limit_time(struct command *command, uint64_t timeout_ns, const char *text);
/* To its first process, or to that one's group. */
void command_signal(const struct command *command, int signal, bool whole_group);
void command_resize(const struct command *command, const struct linux_winsize *size);
/* Kills it and all that it started, wherever they have gone. `outcome`, unless NULL, replaces the
 * one that SIGKILL gives. For the main command, that ends the sandbox. */
void command_kill(struct command *command, const struct outcome *outcome);
void command_drained(struct command *command);
/* Only once it has ended. */
void command_free(struct command *command);
/* Of those that have not ended. */
struct command *command_find(uint32_t id);
const struct list *commands_running(void); /* of command.link */

/* Ids go on after this one. */
void commands_count_from(uint32_t id);

void outcome_set_excess(struct outcome *outcome, uint64_t max_output_bytes);
/* Why `fd` cannot be given to a guest, or NULL. */
const char *descriptor_refusal(int fd);

/* For supervise.c. False if the message is not about a command. */
bool commands_hear(const struct control_message *message);
void commands_end_all(const struct outcome *outcome);
