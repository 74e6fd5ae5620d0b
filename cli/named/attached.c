/* Commands that a client runs with its own descriptors. The client hears "started", "stopped",
 * "notice", "drain" and "ended" events. If it goes before the last, its command is killed. */
#include <string.h>

#include "cli/audit/audit.h"
#include "cli/named/server.h"
#include "cli/pack.h"

static struct json_object *event(const char *name)
{
    return json_put_text(NULL, "event", name);
}

static void serve_defaults(struct client *client, UNUSED struct wire_message *request)
{
    struct command_config config = command_defaults();
    config.argv = (const char *[]){NULL};
    AUTO(fd) int packed = command_pack(&config);
    if (packed < 0) {
        client_refuse(client, "cannot describe the sandbox's commands: %s", error_text(packed));
        return;
    }
    struct json_object *reply = json_put_text(NULL, "layout", wire_layout());
    json_put_integer(reply, "max_output", (int64_t)sandbox_get()->options->max_output_bytes);
    client_reply_with(client, reply, packed);
}

static bool any_holds(const char *const *texts, const char *value)
{
    while (*texts && !strstr(*texts, value))
        texts++;
    return *texts;
}

static const char *exposed_secret(const struct command_config *config)
{
    const struct network_policy *network = &sandbox_get()->policy.network;
    for (size_t i = 0; i < network->secret_count; i++) {
        const struct secret *secret = &network->secrets[i];
        if (any_holds(config->argv, secret->value) || any_holds(config->envp, secret->value))
            return secret->option->name;
    }
    return NULL;
}

/* Its descriptors are the packed command, the report if there is one, and then the streams. */
struct command *request_command(struct client *client, struct wire_message *request,
                                const int *streams)
{
    size_t first = wire_number(request->body, "has_report") ? 2 : 1;
    bool fits = request->fd_count >= first && !client->gone &&
                strcmp(wire_text(request->body, "layout"), wire_layout()) == 0;
    AUTO(unpacked) struct command_config *config = fits ? command_unpack(request->fds[0]) : NULL;
    if (!config || !config->argv[0] || config->is_main || config->is_init || config->is_held) {
        client_refuse(client, "the sandbox does not understand this version of Stockade; stop it "
                              "and start it again");
        return NULL;
    }
    const char *secret = exposed_secret(config);
    if (secret) {
        client_refuse(client,
                      "the command or a variable holds the value of the secret %s; the guest "
                      "already has a placeholder in $%s",
                      secret, secret);
        return NULL;
    }
    const char *refusal = NULL;
    struct reporter *reporter = reporter_new(first == 2 ? fd_take(&request->fds[1]) : -1, streams);
    struct command *command =
        streams ? command_create(config, streams, 3, &refusal)
                : command_create(config, &request->fds[first], request->fd_count - first, &refusal);
    reporter_follow(reporter, command);
    if (!command) {
        client_refuse(client, "cannot run the command: %s", refusal);
        return NULL;
    }
    int64_t timeout_ns = wire_number(request->body, "timeout_ns");
    if (timeout_ns > 0)
        command_limit_time(command, (uint64_t)timeout_ns, wire_text(request->body, "timeout"));
    return command;
}

static void tell_change(struct command *command)
{
    struct client *client = command->owner;
    if (client && command->state != COMMAND_ENDED) {
        struct json_object *news = json_put_integer(event("started"), "id", command->id);
        client_reply(client, json_put_integer(news, "pid", command->pid));
    } else if (client) {
        struct json_object *news = wire_put_outcome(event("ended"), &command->outcome);
        json_put_integer(news, "step", command->failed_step);
        client_reply(client, json_put_integer(news, "errno", command->error));
        client->owner = NULL;
    }
    if (command->state == COMMAND_ENDED)
        command_free(command);
}

static void tell_stop(struct command *command)
{
    if (command->owner)
        client_reply(command->owner, event("stopped"));
}

static void ask_to_drain(struct command *command)
{
    if (command->owner)
        client_reply(command->owner, event("drain"));
    else
        command_drained(command);
}

static void abandon(struct client *client)
{
    struct command *command = client->owner;
    if (!command)
        return;
    command->owner = NULL;
    command_kill(command, NULL);
}

static struct command *command_of(const struct client *client)
{
    return client->gone == abandon ? client->owner : NULL;
}

static void serve_exec(struct client *client, struct wire_message *request)
{
    struct command *command = request_command(client, request, NULL);
    if (!command)
        return;
    command->owner = client;
    command->changed = tell_change;
    command->stopped = tell_stop;
    command->drain = wire_number(request->body, "max_output") ? ask_to_drain : NULL;
    client->owner = command;
    client->gone = abandon;
}

static void serve_signal(struct client *client, struct wire_message *request)
{
    if (command_of(client))
        command_signal(command_of(client), (int)wire_number(request->body, "signal"),
                       wire_number(request->body, "whole_group"));
}

static void serve_resize(struct client *client, struct wire_message *request)
{
    struct linux_winsize size;
    int64_t packed = wire_number(request->body, "size");
    static_assert(sizeof(size) == sizeof(packed), "a size travels as one number");
    memcpy(&size, &packed, sizeof(size));
    if (command_of(client))
        command_resize(command_of(client), &size);
}

static void serve_end(struct client *client, struct wire_message *request)
{
    struct outcome outcome = wire_outcome(request->body);
    /* The only limit that a client keeps. A reason goes into the audit log as our own word. */
    bool is_excess = outcome.reason && strcmp(outcome.reason, REASON_OUTPUT) == 0;
    if (command_of(client))
        command_kill(command_of(client), is_excess ? &outcome : NULL);
}

static void serve_drained(struct client *client, UNUSED struct wire_message *request)
{
    if (command_of(client))
        command_drained(command_of(client));
}

/* A client that is slow to read misses notices, and keeps room for the news of its command. */
void attached_notify(const char *line, size_t length)
{
    list_for_each (client, server_clients(), struct client, link) {
        struct pollfd room = {.fd = client->source.fd, .events = POLLOUT};
        if (command_of(client) && poll(&room, 1, 0))
            client_reply(client, json_put(event("notice"), "text",
                                          json_object_new_string_len(line, (int)length)));
    }
}

const struct plugin attached_plugin = {
    .requests = (const struct request_type[]){{"defaults", serve_defaults},
                                              {"exec", serve_exec},
                                              {"signal", serve_signal},
                                              {"resize", serve_resize},
                                              {"end", serve_end},
                                              {"drained", serve_drained},
                                              {0}},
};
