/* A client's side of a connection to a supervisor. What cannot go on ends the process. */
#pragma once

#include "cli/foreground.h"
#include "cli/named/wire.h"

#define REMOTE_PATIENCE_MS 90000
#define REMOTE_FOREVER (-1)

/* A new request, for the json_put functions to add to. */
struct json_object *remote_request(const char *type);
/* Takes `request`, and waits for the reply, which may be a refusal. Returns 0; -EPIPE if the
 * sandbox has ended, -ETIMEDOUT, or another errno. */
MUST_CHECK int remote_try(int connection, struct json_object *request, const int *fds,
                          size_t fd_count, int patience_ms, struct wire_message *reply);
/* The same, but a refusal or an error ends the process. */
struct wire_message remote_ask(int connection, struct json_object *request, const int *fds,
                               size_t fd_count, int patience_ms);

/* For a reply that comes with packed data. */
void remote_check_layout(const struct json_object *reply);
/* What the sandbox gives a command unless told otherwise; its `argv` is empty. */
struct command_config *remote_defaults(int connection, uint64_t *max_output_bytes);

/* A process runs at most one. */
struct remote_command {
    /* The caller fills in these, and the settings of `foreground`: */
    int connection;
    struct foreground foreground;
    const char *timeout; /* as it was typed, or NULL */
    uint64_t timeout_ns;
    int report;       /* from report_lend; or 0 or -1 for none */
    bool never_stops; /* along with the command */

    uint32_t id;
    int32_t pid; /* in the sandbox */
    struct outcome outcome;
    enum command_step failed_step;
    int error; /* of that step */
};

/* Calls foreground_prepare. The caller then calls foreground_open, and may change what that set. */
void remote_prepare(struct remote_command *command);
/* Returns whether the program has been loaded. If not, the command has ended. */
bool remote_start(struct remote_command *command, const struct command_config *config,
                  const struct streams *streams);
/* Relays until it has ended. The outcome's message is the caller's to print. */
const struct outcome *remote_await(struct remote_command *command);

/* For a request of another `type` that makes a command: the request, and its first descriptors. */
struct json_object *remote_describe(const char *type, const struct remote_command *command,
                                    const struct command_config *config, struct streams *fds);
