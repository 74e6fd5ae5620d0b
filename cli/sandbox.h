/* One sandbox, from its start to its end. A process supervises at most one.
 *
 * A front end calls sandbox_launch, makes commands (cli/command.h) and calls sandbox_supervise.
 * Everything else plugs in: through the hooks below, the loop of cli/events.h, and the requests of
 * cli/named/server.h. The sentry may have been taken over, so nothing waits for it or trusts it. */
#pragma once

#include <sys/types.h>

#include "cli/events.h"
#include "cli/policy/policy.h"

#define EXIT_LIMIT_REACHED 124
#define EXIT_SIGNAL_BASE 128
#define STOP_PATIENCE_NS (5 * NS_PER_SEC)
#define OUTCOME_MESSAGE_BYTES 1024

/* Why a command or a sandbox ended. Plug-ins add reasons of their own. */
#define REASON_EXITED "exited"
#define REASON_SIGNALED "signaled"
#define REASON_NOT_STARTED "not-started"
#define REASON_TIMEOUT "timeout"
#define REASON_OUTPUT "max-output"
#define REASON_STOPPED "stopped"
#define REASON_IDLE "idle"
#define REASON_FAILED "failed" /* Stockade itself did */

#define ADVICE_LINES 2
#define ADVICE_LINE_BYTES 768

/* What may have made a command fail, and what would help. A line is empty if there is no more. */
struct advice {
    char lines[ADVICE_LINES][ADVICE_LINE_BYTES];
};

struct outcome {
    const char *reason;                  /* NULL while it runs */
    int status;                          /* to exit with */
    int signal;                          /* with REASON_SIGNALED */
    char message[OUTCOME_MESSAGE_BYTES]; /* a line for the user, or empty */
    struct advice advice;
};

enum part {
    PART_SENTRY,
    PART_GOFER,
    PART_EGRESS,
};

struct sandbox {
    const struct options *options;
    struct policy policy;
    pid_t sentry, gofer, egress; /* 0 while there is none. The sentry leads the guests' group. */
    int control, pidfd_channel, gofer_control; /* our ends */
    int egress_control;                        /* -1 without a network */
    bool in_namespaces;
    bool is_ready; /* its files are in place */
    bool is_paused;
    /* The sentry's time to finish, such as to write its files, when the sandbox is ended from
     * outside. With 0, the default, it is killed at once. */
    uint64_t grace_ns;
    int64_t start_ns; /* monotonic */
    uint32_t facts;   /* the sentry's run_fact bits, once it has finished */
    struct outcome outcome;
};

struct command;
struct json_object;
struct request_type;

/* Each hook may be NULL. Up to `launched`, a hook may end the process with FAIL. */
struct plugin {
    void (*prepare)(struct sandbox *sandbox); /* before any process */
    /* Nothing that it starts has started yet. The sentry comes before the policy is made. */
    void (*spawned)(struct sandbox *sandbox, enum part part, pid_t pid);
    /* May change `policy`, which neither the gofer nor the sentry has seen. */
    void (*configure)(struct sandbox *sandbox);
    void (*starting)(struct sandbox *sandbox); /* all parts run; the sentry is not configured */
    void (*launched)(struct sandbox *sandbox); /* the sentry has been sent its configuration */
    void (*ready)(struct sandbox *sandbox);

    void (*command_created)(struct sandbox *sandbox, struct command *command,
                            const struct command_config *config);
    void (*command_ended)(struct sandbox *sandbox, struct command *command);
    /* For a kind of message that the supervisor does not know. False if it is not this plug-in's,
     * or is malformed; if none takes it, the sandbox ends. */
    bool (*hear)(struct sandbox *sandbox, const struct control_message *message);

    /* `stockade update`. Returns NULL, or why it cannot; then the old options are given again. */
    const char *(*update)(struct sandbox *sandbox, const struct options *wanted);
    /* Adds keys to what `stockade inspect` shows. */
    void (*describe)(struct sandbox *sandbox, struct json_object *description);
    const struct request_type *requests; /* ends with a zeroed one */

    /* The outcome is known, and the processes have not been reaped. These two may change it. */
    void (*ending)(struct sandbox *sandbox);
    void (*ended)(struct sandbox *sandbox);   /* all are gone; before the outcome's message */
    void (*explain)(struct sandbox *sandbox); /* after that message */
    /* The processes are gone and this one is about to end, by whatever path, even before
     * `prepare` has run. Called once. */
    void (*clean_up)(struct sandbox *sandbox);
};

/* plugins.c: adds a front end's own, after those that every sandbox has. */
void plugin_add(const struct plugin *plugin);
/* NULL past the last. */
const struct plugin *plugin_at(size_t index);
#define PLUGINS_CALL(hook, ...)                                                                    \
    for (size_t index_ = 0; plugin_at(index_); index_++)                                           \
        if (plugin_at(index_)->hook)                                                               \
    plugin_at(index_)->hook(__VA_ARGS__)

/* launch.c: starts the sandbox's processes, with no command. `make_policy` is policy_make, or a
 * front end's own. Whatever ends this process from then on ends them too. */
struct sandbox *sandbox_launch(const struct options *options,
                               void (*make_policy)(const struct options *, struct policy *));
struct sandbox *sandbox_get(void);

/* How each part ended. */
struct wait_statuses {
    int sentry, gofer, egress;
};
/* Kills whatever is left, and returns when it is gone. With `drain`, egress first gets a
 * moment to deliver what the guest has sent. */
struct wait_statuses sandbox_destroy(bool drain);
/* Tells the user that `part` ended with the wait status `status`. */
void explain_loss(const char *part, int status);

/* supervise.c: starts to listen to the sandbox's processes; sandbox_launch calls it. */
void sandbox_watch(void);
/* Runs the loop until the sandbox has ended, cleans up, and prints the outcome's message. Before
 * this, a front end may wait for something else: `while (... && !sandbox_is_over()) events_wait()`.
 */
const struct outcome *sandbox_supervise(void);
bool sandbox_is_over(void);
/* Ends the sandbox, and says why in one line. The first reason given stands. */
PRINTF_LIKE(3) void sandbox_end(const char *reason, int status, const char *format, ...);
/* The same with status 0, but the guest's processes get SIGTERM and `patience_ns` to obey it. */
void sandbox_stop(const char *reason, uint64_t patience_ns);
/* The main command has ended with `outcome`, and the sentry finishes by itself. As that is only
 * the sentry's word, the command's time limit still binds it: `limit_at_ns`, unless that is 0. */
void sandbox_await_finish(const struct outcome *outcome, int64_t limit_at_ns);
/* Stops or continues the sentry and all guests. */
void sandbox_pause(bool paused);
/* Never waits. False if the sentry is gone, or has too many messages unread. */
bool sandbox_tell(const struct control_message *message, const int *fds, size_t fd_count);

PRINTF_LIKE(4)
void outcome_set(struct outcome *outcome, const char *reason, int status, const char *format, ...);
/* Whether the guest itself decided it, and no limit or failure did. */
bool outcome_is_own(const struct outcome *outcome);

/* run.c: runs the command of `options` in a sandbox of its own, with our descriptors, terminal and
 * signals, and returns the status to exit with. `facts` gets the sentry's run_fact bits. */
int sandbox_run(const struct options *options, uint32_t *facts);
