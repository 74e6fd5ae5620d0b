/* Accepts the supervisor's clients, and hands their requests on. */
#include "cli/named/server.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define ACCEPT_RETRY_NS (100 * NS_PER_MS)

static struct list clients = LIST_INITIALIZER(clients);
static size_t client_count;
static bool hears_only_us;
static struct source listening;

const struct list *server_clients(void)
{
    return &clients;
}

static void send_or_drop(const struct client *client, struct json_object *body, const int *fds,
                         size_t fd_count)
{
    if (wire_send(client->source.fd, body, fds, fd_count, false) < 0)
        shutdown(client->source.fd, SHUT_RDWR); /* The loop frees it. */
}

void client_reply(struct client *client, struct json_object *body)
{
    send_or_drop(client, body, NULL, 0);
}

void client_reply_with(struct client *client, struct json_object *body, int fd)
{
    send_or_drop(client, body, &fd, 1);
}

void client_refuse(struct client *client, const char *format, ...)
{
    char text[OUTCOME_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    IGNORE(vsnprintf(text, sizeof(text), format, arguments));
    va_end(arguments);
    client_reply(client, json_put_text(NULL, "error", text));
}

static void serve(struct client *client, struct wire_message *request)
{
    const char *name = wire_text(request->body, "request");
    for (size_t i = 0; plugin_at(i); i++) {
        for (const struct request_type *type = plugin_at(i)->requests; type && type->name; type++) {
            if (strcmp(type->name, name) == 0) {
                type->serve(client, request);
                return;
            }
        }
    }
    client_refuse(client,
                  "this sandbox cannot serve the request \"%s\"; stop it and start it again", name);
}

static void hear_client(struct source *source, UNUSED short revents)
{
    struct client *client = container_of(source, struct client, source);
    AUTO(wire_message) struct wire_message request = {0};
    int err = wire_receive(source->fd, &request);
    if (err == 0) {
        serve(client, &request);
    } else if (err == -EMFILE) {
        client_refuse(client, "the sandbox's supervisor has run out of descriptors");
    } else if (err != -EAGAIN) {
        list_remove(&client->link);
        client_count--;
        if (client->gone)
            client->gone(client);
        source_close(source);
        free(client);
    }
}

static void listen_again(UNUSED struct deadline *deadline)
{
    listening.events = POLLIN;
}

static void accept_client(struct source *source, UNUSED short revents)
{
    static struct deadline retry = {.fire = listen_again};
    AUTO(fd)
    int fd = client_count == CLIENTS_MAX
                 ? -EMFILE
                 : (int)host_call(SYS_accept4, source->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && fd != -EAGAIN) {
        source->events = 0;
        deadline_set(&retry, ACCEPT_RETRY_NS);
    }
    if (fd < 0 || (hears_only_us && !wire_peer_is_us(fd)))
        return;
    struct client *client = calloc(1, sizeof(*client));
    if (!client)
        return;
    client->source = (struct source){.fd = fd_take(&fd), .events = POLLIN, .ready = hear_client};
    list_append(&clients, &client->link);
    client_count++;
    source_add(&client->source);
}

static void stop_listening(UNUSED struct sandbox *sandbox)
{
    source_close(&listening);
}

void server_start(int listener, bool checks_peer)
{
    static const struct plugin plugin = {.ending = stop_listening};
    hears_only_us = checks_peer;
    listening = (struct source){.fd = listener, .events = POLLIN, .ready = accept_client};
    source_add(&listening);
    plugin_add(&plugin);
    plugin_add(&controls_plugin);
    plugin_add(&attached_plugin);
}
