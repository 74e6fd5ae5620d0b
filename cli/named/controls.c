/* The requests about a sandbox as a whole. */
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/named/server.h"

#define TAG_STOPPER INT64_MIN /* Other negative tags are lists. */
#define SHOWN_PROGRAM_BYTES 64
#define SHOWN_COMMANDS_MAX 256

static const char *state_of(const struct sandbox *sandbox)
{
    if (sandbox->outcome.reason)
        return "stopping";
    if (!sandbox->is_ready)
        return "starting";
    return sandbox->is_paused ? "paused" : "running";
}

static struct json_object *describe_commands(void)
{
    struct json_object *list = json_object_new_array();
    list_for_each (command, commands_running(), struct command, link) {
        if (!list || json_object_array_length(list) == SHOWN_COMMANDS_MAX)
            break;
        struct json_object *entry = json_put_integer(NULL, "id", command->id);
        json_put_integer(entry, "pid", command->pid);
        int length = (int)strnlen(command->program, SHOWN_PROGRAM_BYTES);
        json_put(entry, "program", json_object_new_string_len(command->program, length));
        json_object_array_add(list, entry);
    }
    return list;
}

static void serve_describe(struct client *client, UNUSED struct wire_message *request)
{
    struct sandbox *sandbox = sandbox_get();
    struct json_object *description = json_put_text(NULL, "state", state_of(sandbox));
    json_put_integer(description, "supervisor_pid", getpid());
    json_put_integer(description, "uptime_seconds",
                     (host_monotonic_ns() - sandbox->start_ns) / NS_PER_SEC);
    json_put(description, "commands", describe_commands());
    PLUGINS_CALL(describe, sandbox, description);
    client_reply(client, description);
}

static void set_paused(struct client *client, bool paused)
{
    const struct sandbox *sandbox = sandbox_get();
    if (sandbox->outcome.reason || !sandbox->is_ready) {
        client_refuse(client, "the sandbox is %s", state_of(sandbox));
        return;
    }
    if (sandbox->is_paused != paused)
        sandbox_pause(paused);
    client_reply(client, NULL);
}

static void serve_pause(struct client *client, UNUSED struct wire_message *request)
{
    set_paused(client, true);
}

static void serve_resume(struct client *client, UNUSED struct wire_message *request)
{
    set_paused(client, false);
}

static void tell_stoppers(struct sandbox *sandbox)
{
    list_for_each (client, server_clients(), struct client, link) {
        if (client->tag == TAG_STOPPER && strcmp(sandbox->outcome.reason, REASON_FAILED) == 0)
            client_refuse(client, "%s", sandbox->outcome.message);
    }
}

/* Unless it goes wrong, the answer is that the connection ends. */
static void serve_stop(struct client *client, struct wire_message *request)
{
    client->tag = TAG_STOPPER;
    sandbox_stop(REASON_STOPPED, wire_number(request->body, "at_once") ? 0 : STOP_PATIENCE_NS);
}

/* The sentry fills the client's memfd, and the client checks what it finds there. */
static void serve_list(struct client *client, struct wire_message *request)
{
    static int32_t last_tag;
    last_tag = last_tag % INT32_MAX + 1;
    struct control_message message = {.kind = CONTROL_LIST, .value = last_tag};
    if (sandbox_get()->is_paused)
        client_refuse(client, "the sandbox is paused; resume it first");
    else if (request->fd_count != 1 || descriptor_refusal(request->fds[0]) ||
             !sandbox_tell(&message, request->fds, 1))
        client_refuse(client, "the sandbox is too busy to list its processes; try again");
    else
        client->tag = -last_tag;
}

static bool hear_list(UNUSED struct sandbox *sandbox, const struct control_message *message)
{
    if (message->kind != CONTROL_LISTED || message->value <= 0)
        return false;
    list_for_each (client, server_clients(), struct client, link) {
        if (client->tag != -message->value)
            continue;
        client->tag = 0;
        if (message->words[0])
            client_reply(client, json_put_text(NULL, "layout", wire_layout()));
        else
            client_refuse(client, "the sandbox could not list its processes");
    }
    return true;
}

const struct plugin controls_plugin = {
    .hear = hear_list,
    .explain = tell_stoppers,
    .requests = (const struct request_type[]){{"describe", serve_describe},
                                              {"pause", serve_pause},
                                              {"resume", serve_resume},
                                              {"stop", serve_stop},
                                              {"list", serve_list},
                                              {0}},
};
