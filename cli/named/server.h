/* The supervisor's socket. A client's requests go to the plug-ins' tables. */
#pragma once

#include "base/list.h"
#include "cli/named/wire.h"

#define CLIENTS_MAX 2048

struct client {
    struct source source;
    struct list link;
    /* A request that is answered later sets these. The client is freed once `gone` returns. */
    void (*gone)(struct client *client);
    void *owner;
    int64_t tag; /* if positive, the command whose end it awaits */
};

struct request_type {
    const char *name;
    /* Must not end the process. The request lasts until it returns. */
    void (*serve)(struct client *client, struct wire_message *request);
};

/* Call before sandbox_launch. Takes the socket, and adds the plug-in that serves the requests of
 * cli/named/remote.h and "describe", "pause", "resume", "stop" and "list". It opens no path. With
 * `checks_peer`, only our own user is heard. */
void server_start(int listener, bool checks_peer);
/* Takes `body`; NULL is an empty reply. Never waits: a client that does not read is dropped. */
void client_reply(struct client *client, struct json_object *body);
void client_reply_with(struct client *client, struct json_object *body, int fd);
PRINTF_LIKE(2) void client_refuse(struct client *client, const char *format, ...);
const struct list *server_clients(void); /* of client.link */

/* The tables of controls.c and attached.c. */
extern const struct plugin controls_plugin, attached_plugin;

struct command;
/* attached.c: makes the command that an "exec" request describes, with its time limit and report.
 * Its streams are the request's, or else these three. Refuses, and returns NULL, if it cannot. */
struct command *request_command(struct client *client, struct wire_message *request,
                                const int *streams);
/* Sends a line of the supervisor's own messages to each client that runs a command. */
void attached_notify(const char *line, size_t length);
