/* Named sandboxes, for the subcommands that deal with them. What cannot go on ends the process. */
#pragma once

#include "cli/named/remote.h"

#define NAMED_SOCKET "socket" /* in the sandbox's directory */
#define NAMED_JSON_VERSION 1

/* The subcommands, as in cli/commands.h. */
int command_start(const char *const *words);
int command_exec(const char *const *words);
int command_wait(const char *const *words);
int command_kill_detached(const char *const *words);
int command_update(const char *const *words);
int command_ls(const char *const *words);
int command_inspect(const char *const *words);
int command_ps(const char *const *words);
int command_logs(const char *const *words);
int command_pause(const char *const *words);
int command_resume(const char *const *words);
int command_stop(const char *const *words);
int command_rm(const char *const *words);

/* reach.c. Exactly one of the two is set; or neither, if there is no such sandbox. */
struct reached {
    int connection; /* to its supervisor, for remote_ask; or -1 */
    int lock;       /* of a stopped one, as from state_lock; or -1 */
};
/* Waits while the sandbox is starting or stopping, or another process works on its files. */
struct reached named_reach(const char *name);
/* A connection to a sandbox that must be running. */
int named_connect(const char *name);
/* A connection, or -1 if it is not running now. */
int named_try_connect(const char *name);
/* Stops it if it runs, and returns its lock; or -1 if there is no such sandbox. */
int named_seize(const char *name, bool at_once, bool *was_running);
/* Its stored options, with its name and an empty command. False if it has none. */
bool named_load(const char *name, struct options *options);

/* words.c. The operands of `command`, of which there must be from `least` to `most`. `flag`, unless
 * NULL, is its one switch, such as "--json". */
struct strings named_operands(const char *command, const char *const *words, size_t least,
                              size_t most, const char *flag, bool *is_set);
uint32_t named_command_id(const char *text);

/* start.c. Holds the sandbox's lock while it calls `while_stopped`. One that was running is ended
 * for that, and is then started again. */
void named_restart(const char *name, void (*while_stopped)(const char *name, void *context),
                   void *context);

/* exec.c. Runs one of the sentry's built-in commands, and returns its exit status. A stopped
 * sandbox is booted for it, without a network. Call it at most once in a process. */
int named_run_builtin(const char *name, const char *const *argv, const int fds[3]);

/* keeper.c. Before sandbox_launch: makes this process the supervisor of the sandbox that `options`
 * name, whose `lock` it takes. One that `is_new` is removed again if it never gets ready. */
void named_keep(const struct options *options, int lock, bool is_new);
/* The same for `run --name`, which must make the sandbox. */
void named_keep_new(const struct options *options);

/* The plug-ins that it adds. */
extern const struct plugin detached_plugin, update_plugin;

/* detached.c */
void detached_log(const char *bytes, size_t length); /* as Stockade's own words */
/* Reads how a detached command ended from the sandbox's directory. False if it is not there. */
bool detached_recall(const char *name, uint32_t id, struct outcome *outcome);

/* messages.c: from now on, what we and our other programs write to standard error is relayed. It
 * goes to the present one until the sandbox is ready, and then to the log and to exec's clients. */
void messages_capture(void);
