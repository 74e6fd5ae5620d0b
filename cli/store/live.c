/* Has a running sandbox write its files: a client asks the supervisor, which asks the sentry. */
#include <signal.h>

#include "cli/named/named.h"
#include "cli/named/server.h"
#include "cli/store/pool.h"
#include "cli/store/store.h"

#define ERRNO_MAX 4095
/* A seal copies the files that are mapped for writing, whatever their size. */
#define FLUSH_PATIENCE_MS (5 * 60 * 1000)

int live_flush(const char *name, bool seal)
{
    AUTO(fd) int connection = named_try_connect(name);
    if (connection < 0)
        return -ENOTCONN;
    AUTO(wire_message) struct wire_message reply = {0};
    int err = remote_try(connection, json_put_integer(remote_request(STORE_REQUEST), "seal", seal),
                         NULL, 0, FLUSH_PATIENCE_MS, &reply);
    if (err < 0)
        return err == -EPIPE || err == -ECONNRESET ? -ENOTCONN : err;
    return wire_get(reply.body, "error") ? -ENOTCONN : (int)-wire_number(reply.body, "errno");
}

/* Clients take turns by the volume's lock. */
static struct client *asker;
static uint64_t last_question;

static void forget(struct client *client)
{
    client->gone = NULL;
    asker = NULL;
    if (sandbox_get()->is_paused)
        sandbox_pause(true);
}

static void serve_store(struct client *client, struct wire_message *request)
{
    const struct sandbox *sandbox = sandbox_get();
    struct control_message message = {.kind = CONTROL_STORE,
                                      .value = wire_number(request->body, "seal") != 0,
                                      .words = {last_question + 1}};
    if (asker || client->gone || !sandbox->options->name || !sandbox->is_ready ||
        sandbox->outcome.reason || !sandbox_tell(&message, NULL, 0)) {
        client_refuse(client, "the sandbox cannot write its files now");
        return;
    }
    last_question++;
    asker = client;
    client->gone = forget;
    if (sandbox->is_paused)
        kill(sandbox->sentry, SIGCONT); /* The guests stay as they are. */
}

const struct request_type store_requests[] = {{STORE_REQUEST, serve_store}, {0}};

bool store_hear(struct sandbox *sandbox, const struct control_message *message)
{
    if (message->kind != CONTROL_STORED || message->value < 0 || message->value > ERRNO_MAX)
        return false;
    if (message->words[0] == 0 && message->value && sandbox->outcome.reason) {
        outcome_set(&sandbox->outcome, REASON_FAILED, EXIT_STOCKADE_FAILED,
                    "the last changes to the sandbox's files could not be stored: %s; see that "
                    "STOCKADE_HOME has room",
                    error_text(message->value));
    } else if (asker && message->words[0] == last_question) {
        struct client *client = asker;
        forget(client);
        client_reply(client, json_put_integer(NULL, "errno", message->value));
    }
    return true;
}
