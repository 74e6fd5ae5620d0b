/* The front end of `stockade run`: one command, in the foreground, in a sandbox of its own. */
#include "cli/audit/audit.h"
#include "cli/command.h"
#include "cli/foreground.h"

static struct command *main_command;

static void pass_signal(int signal, bool whole_group)
{
    command_signal(main_command, signal, whole_group);
}

static void pass_size(const struct linux_winsize *size)
{
    command_resize(main_command, size);
}

static void end_command(const struct outcome *outcome)
{
    command_kill(main_command, outcome);
}

static void follow_stop(UNUSED struct command *command)
{
    foreground_suspend();
}

int sandbox_run(const struct options *options, uint32_t *facts)
{
    /* Nobody keeps the limits while we are suspended, so the whole sandbox is frozen then. */
    static struct foreground foreground = {
        .signal = pass_signal, .resize = pass_size, .kill = end_command, .freeze = sandbox_pause};
    foreground.preserved_fds = options->preserved_fds;
    foreground.forces_terminal = options->tty;
    foreground.max_output_bytes = options->max_output_bytes;
    foreground_prepare(&foreground);
    const struct sandbox *sandbox = sandbox_launch(options, policy_make);

    struct command_config config = command_defaults();
    config.is_main = true;
    struct streams streams;
    foreground_open(&config, &streams);
    const char *refusal = NULL;
    main_command = command_create(&config, streams.fds, streams.count, &refusal);
    if (!main_command)
        FAIL("cannot start the command: %s", refusal);
    main_command->stopped = follow_stop;
    if (options->timeout)
        command_limit_time(main_command, options->timeout_ns, options->timeout);
    foreground_start(&streams);

    const struct outcome *outcome = sandbox_supervise();
    report_conclude(outcome);
    *facts = sandbox->facts;
    return outcome->status;
}
