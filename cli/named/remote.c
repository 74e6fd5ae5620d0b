/* Asks a supervisor, and runs a command through one as if it were our own. */
#include "cli/named/remote.h"

#include <string.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/pack.h"
#include "cli/terminal.h"

static struct remote_command *current;

struct json_object *remote_request(const char *type)
{
    return json_put_text(NULL, "request", type);
}

int remote_try(int connection, struct json_object *request, const int *fds, size_t fd_count,
               int patience_ms, struct wire_message *reply)
{
    int err = wire_send(connection, request, fds, fd_count, true);
    for (bool waits = err == 0; waits; waits = err == -EAGAIN) {
        if (poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, patience_ms) == 0)
            return -ETIMEDOUT;
        err = wire_receive(connection, reply);
    }
    return err;
}

static void check(int err, const struct json_object *reply)
{
    if (err == -EPIPE)
        FAIL("the sandbox has stopped");
    if (err == -ETIMEDOUT)
        FAIL("the sandbox does not answer; if it is a suspended `stockade run`, continue that");
    if (err == -EMSGSIZE)
        FAIL("a running sandbox takes at most 160 KiB of options and rules; give fewer, or stop it "
             "first");
    if (err < 0)
        FAIL("cannot reach the sandbox: %s", error_text(err));
    if (wire_get(reply, "error"))
        FAIL("%s", wire_text(reply, "error"));
}

struct wire_message remote_ask(int connection, struct json_object *request, const int *fds,
                               size_t fd_count, int patience_ms)
{
    struct wire_message reply = {0};
    int err = remote_try(connection, request, fds, fd_count, patience_ms, &reply);
    check(err, reply.body);
    return reply;
}

void remote_check_layout(const struct json_object *reply)
{
    if (strcmp(wire_text(reply, "layout"), wire_layout()) != 0)
        FAIL("another version of Stockade started this sandbox; stop it and start it again");
}

struct command_config *remote_defaults(int connection, uint64_t *max_output_bytes)
{
    AUTO(wire_message)
    struct wire_message reply =
        remote_ask(connection, remote_request("defaults"), NULL, 0, REMOTE_PATIENCE_MS);
    remote_check_layout(reply.body);
    struct command_config *config = reply.fd_count ? command_unpack(reply.fds[0]) : NULL;
    if (!config)
        FAIL("cannot read the sandbox's settings for commands");
    *max_output_bytes = (uint64_t)wire_number(reply.body, "max_output");
    return config;
}

/* If the supervisor has gone, listening finds out. */
static void tell(struct json_object *request)
{
    IGNORE(wire_send(current->connection, request, NULL, 0, true));
}

static void pass_signal(int signal, bool whole_group)
{
    tell(json_put_integer(json_put_integer(remote_request("signal"), "signal", signal),
                          "whole_group", whole_group));
}

static void pass_size(const struct linux_winsize *size)
{
    int64_t packed = 0;
    memcpy(&packed, size, sizeof(*size));
    tell(json_put_integer(remote_request("resize"), "size", packed));
}

static void end_command(const struct outcome *outcome)
{
    tell(wire_put_outcome(remote_request("end"), outcome));
}

void remote_prepare(struct remote_command *command)
{
    current = command;
    command->foreground.signal = pass_signal;
    command->foreground.resize = pass_size;
    command->foreground.kill = end_command;
    foreground_prepare(&command->foreground);
    if (atexit(terminal_release) != 0)
        FAIL("cannot prepare to restore the terminal: %s", error_text(ENOMEM));
}

static void show_notice(const char *line)
{
    const char *text = text_after(line, "stockade: ");
    log_notice("%s", text ? text : line);
    terminal_finish_line();
}

static void hear_event(const struct json_object *news)
{
    const char *event = wire_text(news, "event");
    if (strcmp(event, "started") == 0) {
        current->id = (uint32_t)wire_number(news, "id");
        current->pid = (int32_t)wire_number(news, "pid");
    } else if (strcmp(event, "stopped") == 0 && !current->never_stops) {
        foreground_suspend();
    } else if (strcmp(event, "notice") == 0) {
        output_drain();
        show_notice(wire_text(news, "text"));
    } else if (strcmp(event, "drain") == 0) {
        output_drain();
        tell(remote_request("drained"));
    } else if (strcmp(event, "ended") == 0) {
        current->outcome = wire_outcome(news);
        current->failed_step = (enum command_step)wire_number(news, "step");
        current->error = (int)wire_number(news, "errno");
    }
}

static void hear_supervisor(struct source *source, UNUSED short revents)
{
    AUTO(wire_message) struct wire_message news = {0};
    int err = wire_receive(source->fd, &news);
    if (err == -EPIPE) {
        outcome_set(&current->outcome, REASON_FAILED, EXIT_STOCKADE_FAILED,
                    "the sandbox's supervisor has gone, and the command with it");
    } else if (err != -EAGAIN) {
        check(err, news.body);
        hear_event(news.body);
    }
    if (current->outcome.reason)
        source_remove(source);
}

struct json_object *remote_describe(const char *type, const struct remote_command *command,
                                    const struct command_config *config, struct streams *fds)
{
    *fds = (struct streams){.fds = {command_pack(config), command->report},
                            .count = command->report > 0 ? 2 : 1};
    if (fds->fds[0] == -E2BIG)
        FAIL("the command and its variables are larger than 32 MiB; pass the data in a file");
    if (fds->fds[0] < 0)
        FAIL("cannot write the command down: %s; check `ulimit -f` and `ulimit -n`",
             error_text(fds->fds[0]));
    struct json_object *request = json_put_text(remote_request(type), "layout", wire_layout());
    json_put_integer(request, "has_report", command->report > 0);
    json_put_integer(request, "max_output", (int64_t)command->foreground.max_output_bytes);
    json_put_integer(request, "timeout_ns", (int64_t)command->timeout_ns);
    return json_put_text(request, "timeout", command->timeout);
}

/* The supervisor keeps the time. This only frees us from output that nobody reads. */
static void stop_waiting_for_readers(UNUSED struct deadline *deadline)
{
    events_hurry();
}

bool remote_start(struct remote_command *command, const struct command_config *config,
                  const struct streams *streams)
{
    static struct source source = {.events = POLLIN, .ready = hear_supervisor};
    static struct deadline timeout = {.fire = stop_waiting_for_readers};
    struct streams all;
    struct json_object *request = remote_describe("exec", command, config, &all);
    memcpy(&all.fds[all.count], streams->fds, streams->count * sizeof(int));
    check(wire_send(command->connection, request, all.fds, all.count + streams->count, true), NULL);
    close(all.fds[0]);
    foreground_start(streams);
    source.fd = command->connection;
    source_add(&source);
    if (command->timeout_ns)
        deadline_set(&timeout, command->timeout_ns);
    while (!command->id && !command->outcome.reason)
        events_wait();
    return command->id;
}

const struct outcome *remote_await(struct remote_command *command)
{
    while (!command->outcome.reason)
        events_wait();
    foreground_finish(&command->outcome);
    return &command->outcome;
}
