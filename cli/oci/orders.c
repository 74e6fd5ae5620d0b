/* Both ends of the requests that only a container's supervisor serves. */
#include "cli/oci/orders.h"

#include <signal.h>

#include "cli/limits/limits.h"
#include "cli/named/remote.h"
#include "cli/named/server.h"
#include "cli/oci/cgroup.h"
#include "cli/oci/policy.h"

static struct container *container;

static void serve_start(struct client *client, UNUSED struct wire_message *request)
{
    if (!container->init || container->init->state != COMMAND_HELD) {
        client_refuse(client, "cannot start a container that has stopped");
        return;
    }
    client_reply(client, NULL);
    command_release(container->init);
}

void orders_signal(int signal, bool whole_group)
{
    struct command *init = container->init;
    if (!init)
        return;
    /* A program that has not run has no handlers, and as pid 1 it would ignore these for ever. */
    if (init->state == COMMAND_HELD && (signal == SIGTERM || signal == SIGINT || signal == SIGHUP))
        sandbox_end(REASON_STOPPED, EXIT_SIGNAL_BASE + signal, "%s", "");
    else
        command_signal(init, signal, whole_group);
}

static void serve_signal(struct client *client, struct wire_message *request)
{
    int signal = (int)wire_number(request->body, "signal");
    if (wire_number(request->body, "to_all") && container->init && !container->init->is_held)
        sandbox_tell(&(struct control_message){.kind = CONTROL_SIGNAL_ALL, .value = signal}, NULL,
                     0);
    else
        orders_signal(signal, false);
    client_reply(client, NULL);
}

static void serve_limits(struct client *client, struct wire_message *request)
{
    struct cgroup_resources resources = {
        .memory_bytes = wire_number(request->body, "memory"),
        .cpu_quota_us = wire_number(request->body, "quota"),
        .cpu_period_us = wire_number(request->body, "period"),
        .pids = wire_number(request->body, "pids"),
    };
    oci_apply_resources(&resources, &container->options);
    limits_configure(&container->options, &sandbox_get()->policy.sandbox);
    if (limits_tell_sentry(sandbox_get()))
        client_reply(client, NULL);
    else
        client_refuse(client, "the sandbox is too busy to take its new limits; try again");
}

void orders_serve(struct container *created)
{
    static const struct request_type requests[] = {
        {"container-start", serve_start},
        {"container-signal", serve_signal},
        {"container-limits", serve_limits},
        {0},
    };
    static const struct plugin plugin = {.requests = requests};
    container = created;
    int listener = wire_listen(record_directory(&container->record), RECORD_SOCKET);
    if (listener < 0)
        FAIL("cannot make the container's socket: %s", error_text(listener));
    /* Seen from a user namespace, our own user has no id. The record's directory keeps others out.
     */
    server_start(listener, false);
    plugin_add(&plugin);
}

int orders_connect(const struct record *record)
{
    int connection = wire_connect(record_directory(record), RECORD_SOCKET);
    if (connection < 0 && connection != -ECONNREFUSED && connection != -ENOENT)
        FAIL("cannot reach the container: %s", error_text(connection));
    return MAX(connection, -1);
}

static bool order(const struct record *record, struct json_object *request)
{
    AUTO(fd) int connection = orders_connect(record);
    if (connection < 0)
        return false;
    AUTO(wire_message) struct wire_message reply = {0};
    int err = oci_cgroup_is_frozen(&record->cgroup)
                  ? wire_send(connection, request, NULL, 0, false)
                  : remote_try(connection, request, NULL, 0, REMOTE_PATIENCE_MS, &reply);
    if (err < 0 && err != -EPIPE)
        FAIL("cannot reach the container: %s", error_text(err));
    if (wire_get(reply.body, "error"))
        FAIL("%s", wire_text(reply.body, "error"));
    return err == 0;
}

bool order_start(const struct record *record)
{
    return order(record, remote_request("container-start"));
}

bool order_signal(const struct record *record, int signal, bool to_all)
{
    struct json_object *request = remote_request("container-signal");
    json_put_integer(request, "signal", signal);
    return order(record, json_put_integer(request, "to_all", to_all));
}

bool order_limits(const struct record *record, const struct cgroup_resources *resources)
{
    struct json_object *request = remote_request("container-limits");
    json_put_integer(request, "memory", resources->memory_bytes);
    json_put_integer(request, "quota", resources->cpu_quota_us);
    json_put_integer(request, "period", resources->cpu_period_us);
    return order(record, json_put_integer(request, "pids", resources->pids));
}
