/* Keeps the commands that run, and works out how each ended. */
#include "cli/command.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/pack.h"
#include "cli/units.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
/* A sentry that lets this many orders to kill a command go by loses the whole sandbox. */
#define KILLS_MAX 30
#define KILL_INTERVAL_NS NS_PER_SEC

static struct list running = LIST_INITIALIZER(running);
static size_t running_count;
static uint32_t last_id;

const struct list *commands_running(void)
{
    return &running;
}

struct command *command_find(uint32_t id)
{
    list_for_each (command, &running, struct command, link) {
        if (command->id == id)
            return command;
    }
    return NULL;
}

void commands_count_from(uint32_t id)
{
    last_id = id;
}

struct command_config command_defaults(void)
{
    const struct sandbox_config *sandbox = &sandbox_get()->policy.sandbox;
    struct command_config config = {
        .argv = sandbox->argv,
        .envp = sandbox->envp,
        .cwd = sandbox->cwd,
        .uid = sandbox->uid,
        .gid = sandbox->gid,
        .umask = sandbox->umask,
        .groups = sandbox->groups,
        .group_count = sandbox->group_count,
    };
    memcpy(config.rlimits, sandbox->rlimits, sizeof(config.rlimits));
    return config;
}

/* Refuses what would give the sentry more than the guest has. */
const char *descriptor_refusal(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return "it is not open; check the count given to --preserve-fds";
    if (S_ISDIR(status.st_mode) || (fcntl(fd, F_GETFL) & O_PATH))
        return "it is a directory or a bare path; show it with --read";
    if (!S_ISSOCK(status.st_mode))
        return NULL;
    int type = 0;
    struct sockaddr_storage peer;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)}) < 0 ||
        (type != SOCK_STREAM && type != SOCK_SEQPACKET) ||
        getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) < 0)
        return "it is a socket, but not a connected stream; use a pipe";
    return NULL;
}

static const char *note_descriptors(struct command_config *config, const int *fds, size_t count)
{
    const struct console_settings *console = &config->console;
    size_t next = console->guest_fds ? 1 + (size_t)console->has_input : 0;
    if (config->guest_fd_count > GUEST_FDS_MAX || console->guest_fds >> config->guest_fd_count ||
        next + config->guest_fd_count - (size_t)__builtin_popcountll(console->guest_fds) != count)
        return "its descriptors do not match their description";
    for (size_t i = 0; i < count; i++) {
        if (descriptor_refusal(fds[i]) || isatty(fds[i]))
            return "one of its descriptors is of a kind that a guest may not have";
    }
    for (uint32_t fd = 0; fd < config->guest_fd_count; fd++) {
        if (!(console->guest_fds >> fd & 1))
            config->fd_flags[fd] = (uint32_t)fcntl(fds[next++], F_GETFL);
    }
    return NULL;
}

static const char *send_command(uint32_t id, struct command_config config, const int *fds,
                                size_t count)
{
    const char *refusal = note_descriptors(&config, fds, count);
    if (refusal)
        return refusal;
    AUTO(fd) int packed = command_pack(&config);
    if (packed < 0)
        return error_text(packed);
    int all[HOST_MESSAGE_FDS_MAX] = {packed};
    memcpy(&all[1], fds, count * sizeof(*fds));
    /* If the sentry has died, supervising finds out how. */
    struct control_message message = {.kind = CONTROL_RUN, .command = id, .value = config.is_main};
    int64_t err =
        host_send(sandbox_get()->control, &message, sizeof(message), all, count + 1, false);
    if (err == -EAGAIN)
        return "the sandbox is too busy; try again";
    return err >= 0 || err == -EPIPE || err == -ECONNRESET ? NULL : error_text(err);
}

static const char *state_refusal(const struct sandbox *sandbox)
{
    if (sandbox->outcome.reason)
        return "the sandbox is stopping";
    if (sandbox->is_paused)
        return "the sandbox is paused; resume it first";
    if (running_count == COMMANDS_MAX)
        return "the sandbox runs as many commands as it can";
    return last_id == INT32_MAX ? "the sandbox has used up its command ids" : NULL;
}

struct command *command_create(const struct command_config *config, const int *fds, size_t fd_count,
                               const char **refusal)
{
    struct sandbox *sandbox = sandbox_get();
    *refusal = state_refusal(sandbox);
    if (!*refusal)
        *refusal = send_command(last_id + 1, *config, fds, fd_count);
    if (*refusal)
        return NULL;

    struct command *command = calloc(1, sizeof(*command));
    if (!command)
        FAIL("cannot keep track of a command: %s", error_text(ENOMEM));
    command->id = ++last_id;
    command->is_main = config->is_main;
    command->is_held = config->is_held;
    command->program = text_format("%s", config->argv[0]);
    command->cwd = text_format("%s", config->cwd);
    command->start_ns = host_monotonic_ns();
    list_append(&running, &command->link);
    running_count++;
    PLUGINS_CALL(command_created, sandbox, command, config);
    return command;
}

void command_free(struct command *command)
{
    free(command->program);
    free(command->cwd);
    free(command);
}

static void tell(const struct command *command, enum control_kind kind, int value)
{
    sandbox_tell(&(struct control_message){.kind = kind, .command = command->id, .value = value},
                 NULL, 0);
}

static void enter(struct command *command, enum command_state state)
{
    command->state = state;
    if (command->changed)
        command->changed(command);
}

/* By a limit or a failure. */
static bool is_forced(const struct outcome *outcome)
{
    return outcome->reason && outcome->status && !outcome_is_own(outcome);
}

static void end(struct command *command)
{
    struct sandbox *sandbox = sandbox_get();
    command->end_ns = host_monotonic_ns();
    deadline_cancel(&command->deadline);
    list_remove(&command->link);
    running_count--;
    if (command->is_main && !sandbox->outcome.reason) {
        sandbox_await_finish(&command->outcome, command->limit_at_ns);
    } else if (command->is_main) {
        if (!is_forced(&sandbox->outcome)) /* It was stopped, which is no success of its own. */
            sandbox->outcome.status = command->outcome.status;
        command->outcome = sandbox->outcome;
    }
    PLUGINS_CALL(command_ended, sandbox, command);
    enter(command, COMMAND_ENDED);
}

void command_drained(struct command *command)
{
    if (command->has_exited)
        end(command);
}

void command_release(struct command *command)
{
    command->is_held = false;
    tell(command, CONTROL_RELEASE, 0);
    if (command->state == COMMAND_HELD)
        enter(command, COMMAND_RUNNING);
}

void command_signal(const struct command *command, int signal, bool whole_group)
{
    if (signal > 0 && signal < NSIG)
        tell(command, whole_group ? CONTROL_SIGNAL_GROUP : CONTROL_SIGNAL, signal);
}

void command_resize(const struct command *command, const struct linux_winsize *size)
{
    sandbox_tell(
        &(struct control_message){.kind = CONTROL_RESIZE, .command = command->id, .size = *size},
        NULL, 0);
}

static void order_kill(struct deadline *deadline)
{
    struct command *command = container_of(deadline, struct command, deadline);
    if (command->kills == KILLS_MAX) {
        sandbox_end(REASON_FAILED, EXIT_STOCKADE_FAILED,
                    "command %u did not end when it was killed, so the sandbox was ended",
                    command->id);
        return;
    }
    if (!command->kills || !sandbox_get()->is_paused) {
        command->kills++;
        tell(command, CONTROL_KILL, 0);
    }
    deadline_set(deadline, KILL_INTERVAL_NS);
}

void command_kill(struct command *command, const struct outcome *outcome)
{
    if (command->state == COMMAND_ENDED || command->kills)
        return;
    if (command->is_main && outcome) {
        sandbox_end(outcome->reason, outcome->status, "%s", outcome->message);
        return;
    }
    if (outcome)
        command->outcome = *outcome;
    if (command->has_exited) {
        tell(command, CONTROL_KILL, 0);
        end(command);
        return;
    }
    command->deadline.fire = order_kill;
    order_kill(&command->deadline);
}

static void time_is_up(struct deadline *deadline)
{
    struct command *command = container_of(deadline, struct command, deadline);
    struct outcome outcome;
    outcome_set(&outcome, REASON_TIMEOUT, EXIT_LIMIT_REACHED,
                "the command was ended at its time limit of %s; raise --timeout to allow more",
                command->timeout);
    command_kill(command, &outcome);
}

void command_limit_time(struct command *command, uint64_t timeout_ns, const char *text)
{
    IGNORE(snprintf(command->timeout, sizeof(command->timeout), "%s", text));
    command->deadline.fire = time_is_up;
    deadline_set(&command->deadline, timeout_ns);
    command->limit_at_ns = command->deadline.at_ns;
}

void outcome_set_excess(struct outcome *outcome, uint64_t max_output_bytes)
{
    outcome_set(outcome, REASON_OUTPUT, EXIT_LIMIT_REACHED,
                "the command was ended at its output limit of %s; raise --max-output to allow more",
                format_size(max_output_bytes));
}

static void explain_program(struct outcome *outcome, const char *name, int error)
{
    if (error == ENOENT || error == ENOTDIR)
        outcome_set(outcome, REASON_NOT_STARTED, EXIT_NOT_FOUND,
                    "cannot run \"%s\": not found in the sandbox; check the name and PATH, or show "
                    "its directory with --read",
                    name);
    else if (error == ELIBACC)
        outcome_set(outcome, REASON_NOT_STARTED, EXIT_NOT_FOUND,
                    "cannot run \"%s\": its interpreter is not in the sandbox; show it with --read",
                    name);
    else
        outcome_set(
            outcome, REASON_NOT_STARTED, EXIT_NOT_EXECUTABLE,
            "cannot run \"%s\": %s; it must be an x86-64 program or a #! script, and executable",
            name, error_text(error));
}

static void note_failure(struct command *command, const struct control_message *message)
{
    struct outcome *outcome = &command->outcome;
    command->failed_step = MIN(message->step, STEP_PROGRAM);
    command->error = MAX(message->value, 1);
    const char *why = error_text(command->error);
    if (command->failed_step == STEP_PROGRAM)
        explain_program(outcome, command->program, command->error);
    else if (command->failed_step == STEP_DIRECTORY)
        outcome_set(outcome, REASON_NOT_STARTED, EXIT_STOCKADE_FAILED,
                    "cannot start in \"%s\": %s; choose a directory in the sandbox with -w",
                    command->cwd, why);
    else if (command->failed_step == STEP_DESCRIPTORS)
        outcome_set(outcome, REASON_NOT_STARTED, EXIT_STOCKADE_FAILED,
                    "cannot give the guest its descriptors: %s", why);
    else
        outcome_set(outcome, REASON_NOT_STARTED, EXIT_STOCKADE_FAILED,
                    "cannot make a process for the command: %s%s", why,
                    command->error == EAGAIN ? "; the sandbox is at its --pids-limit" : "");
}

static struct outcome outcome_of_status(int status)
{
    if (!WIFSIGNALED(status))
        return (struct outcome){.reason = REASON_EXITED, .status = WEXITSTATUS(status)};
    return (struct outcome){.reason = REASON_SIGNALED,
                            .status = EXIT_SIGNAL_BASE + WTERMSIG(status),
                            .signal = WTERMSIG(status)};
}

bool commands_hear(const struct control_message *message)
{
    if (message->kind != CONTROL_LOADED && message->kind != CONTROL_FAILED &&
        message->kind != CONTROL_STOPPED && message->kind != CONTROL_EXITED)
        return false;
    struct command *command = command_find(message->command);
    if (!command || command->has_exited)
        return true;
    if (message->kind == CONTROL_STOPPED) {
        if (command->stopped)
            command->stopped(command);
    } else if (message->kind == CONTROL_LOADED) {
        command->pid = message->value;
        if (command->state == COMMAND_STARTING)
            enter(command, command->is_held ? COMMAND_HELD : COMMAND_RUNNING);
    } else {
        command->usage = message->usage;
        if (!command->outcome.reason && is_forced(&sandbox_get()->outcome))
            command->outcome = sandbox_get()->outcome;
        else if (!command->outcome.reason && message->kind == CONTROL_FAILED)
            note_failure(command, message);
        else if (!command->outcome.reason)
            command->outcome = outcome_of_status(message->value);
        command->has_exited = true;
        if (command->drain && !command->kills)
            command->drain(command);
        else
            end(command);
    }
    return true;
}

void commands_end_all(const struct outcome *outcome)
{
    for (struct command *command; (command = list_first(&running, struct command, link));) {
        if (!command->outcome.reason)
            command->outcome = is_forced(outcome) ? *outcome : outcome_of_status(SIGKILL);
        end(command);
    }
}
