/* `stockade exec`, `wait` and `kill`. */
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/audit/audit.h"
#include "cli/named/named.h"
#include "cli/store/state.h"
#include "cli/variables.h"

static uint32_t group_of(uint32_t uid)
{
    FILE *accounts = uid == geteuid() ? NULL : fopen("/etc/passwd", "re");
    uint32_t gid = uid == geteuid() ? getegid() : uid;
    for (const struct passwd *entry; accounts && (entry = fgetpwent(accounts));) {
        if (entry->pw_uid == uid) {
            gid = entry->pw_gid;
            break;
        }
    }
    if (accounts)
        IGNORE(fclose(accounts));
    return gid;
}

static void choose_user(const struct options *options, struct command_config *config)
{
    if (!options->has_uid)
        return;
    if (options->has_gid)
        config->gid = options->gid;
    else if (options->uid != config->uid)
        config->gid = group_of(options->uid);
    config->uid = options->uid;
    config->group_count = 0;
}

static void choose_environment(const struct options *options, struct command_config *config)
{
    struct strings environment = {0};
    for (const char *const *variable = config->envp; *variable; variable++)
        strings_add(&environment, *variable);
    /* The terminal is this caller's, whichever one the sandbox was started from. */
    if (config->console.guest_fds && getenv("TERM"))
        variables_set(&environment, text_format("TERM=%s", getenv("TERM")));
    for (size_t i = 0; i < options->variables.count; i++)
        variables_set(&environment, options->variables.items[i]);
    if (environment.items)
        config->envp = environment.items;
}

static void lay_over(const struct options *options, struct command_config *config)
{
    config->argv = options->command;
    if (options->workdir)
        config->cwd = path_absolute(config->cwd, options->workdir);
    choose_user(options, config);
    choose_environment(options, config);
}

static int conclude(const struct outcome *outcome)
{
    if (outcome->message[0])
        log_error("%s", outcome->message);
    report_conclude(outcome);
    return outcome->status;
}

static int detach(const struct remote_command *command, struct command_config *config)
{
    config->guest_fd_count = STDERR_FILENO + 1;
    struct streams fds;
    struct json_object *request = remote_describe("detach", command, config, &fds);
    AUTO(wire_message)
    struct wire_message reply =
        remote_ask(command->connection, request, fds.fds, fds.count, REMOTE_FOREVER);
    struct outcome outcome = wire_outcome(reply.body);
    if (outcome.reason && strcmp(outcome.reason, REASON_NOT_STARTED) == 0)
        return conclude(&outcome);
    printf("%u\n", (uint32_t)wire_number(reply.body, "id"));
    return 0;
}

int command_exec(const char *const *words)
{
    static struct options options;
    static struct remote_command command;
    report_expect(&options);
    options_parse_for(FOR_EXEC, words, &options);
    report_open();
    if (!options.command[0])
        FAIL("no command to run; try `stockade exec %s bash`", options.name);
    if (options.detach && options.tty)
        FAIL("a detached command cannot have a terminal; leave out -d or -t");
    log_set_quiet(options.quiet);

    command.connection = named_connect(options.name);
    command.report = report_lend(options.detach);
    command.timeout = options.timeout;
    command.timeout_ns = options.timeout_ns;
    command.foreground.forces_terminal = options.tty;
    struct command_config *config =
        remote_defaults(command.connection, &command.foreground.max_output_bytes);
    if (options.max_output_bytes)
        command.foreground.max_output_bytes = options.max_output_bytes;
    if (options.detach) {
        lay_over(&options, config);
        return detach(&command, config);
    }
    struct streams streams;
    remote_prepare(&command);
    foreground_open(config, &streams);
    lay_over(&options, config);
    remote_start(&command, config, &streams);
    return conclude(remote_await(&command));
}

int command_wait(const char *const *words)
{
    const char **operands = named_operands("wait", words, 2, 2, NULL, NULL).items;
    uint32_t id = named_command_id(operands[1]);
    state_require(operands[0]);
    struct reached reached = named_reach(operands[0]);
    AUTO(wire_message) struct wire_message reply = {0};
    if (reached.connection >= 0)
        IGNORE(remote_try(reached.connection, json_put_integer(remote_request("wait"), "id", id),
                          NULL, 0, REMOTE_FOREVER, &reply));
    struct outcome outcome = wire_outcome(reply.body);
    if (!outcome.reason && !detached_recall(operands[0], id, &outcome))
        FAIL("the sandbox \"%s\" remembers no detached command %u", operands[0], id);
    return conclude(&outcome);
}

int command_kill_detached(const char *const *words)
{
    const char **operands = named_operands("kill", words, 2, 2, NULL, NULL).items;
    struct json_object *request =
        json_put_integer(remote_request("kill"), "id", named_command_id(operands[1]));
    AUTO(wire_message)
    UNUSED struct wire_message reply =
        remote_ask(named_connect(operands[0]), request, NULL, 0, REMOTE_PATIENCE_MS);
    return 0;
}

static void make_builtin(struct command_config *config, const char *const *argv)
{
    config->argv = argv;
    config->is_builtin = true;
    config->guest_fd_count = STDERR_FILENO + 1;
}

/* It runs no guest code, so it needs nothing that reaches outside or that only the user has. */
static int run_builtin_alone(const char *name, const char *const *argv, const struct streams *fds)
{
    static struct options options;
    named_load(name, &options);
    options.network = (struct network_options){0};
    options.variables = options.own_variables = options.variable_files = (struct strings){0};
    options.cpu_time_ns = 0;
    log_set_quiet(true);
    sandbox_launch(&options, policy_make);
    struct command_config config = command_defaults();
    make_builtin(&config, argv);
    config.is_main = true;
    const char *refusal = NULL;
    struct command *command = command_create(&config, fds->fds, fds->count, &refusal);
    if (!command)
        FAIL("cannot reach the sandbox's files: %s", refusal);
    foreground_start(fds);
    int status = sandbox_supervise()->status;
    command_free(command);
    return status;
}

int named_run_builtin(const char *name, const char *const *argv, const int fds[3])
{
    static struct remote_command command;
    struct streams streams = {.fds = {fds[0], fds[1], fds[2]}, .count = 3};
    state_require(name);
    struct reached reached = named_reach(name);
    if (reached.connection < 0)
        return run_builtin_alone(name, argv, &streams);
    command.connection = reached.connection;
    struct command_config *config = remote_defaults(command.connection, &(uint64_t){0});
    make_builtin(config, argv);
    remote_prepare(&command);
    remote_start(&command, config, &streams);
    return conclude(remote_await(&command));
}
