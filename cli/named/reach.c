/* Finds out whether a named sandbox runs. Its lock is the truth: a supervisor holds it for as long
 * as it lives, and a socket that nobody listens on is only a leftover. */
#include <string.h>
#include <unistd.h>

#include "cli/named/named.h"
#include "cli/store/state.h"

#define RETRY_US 5000

int named_try_connect(const char *name)
{
    int connection = wire_connect(state_sandbox_path(name), NAMED_SOCKET);
    if (connection >= 0 && !wire_peer_is_us(connection))
        FAIL("the sandbox \"%s\" belongs to another user", name);
    if (connection < 0 && connection != -ENOENT && connection != -ECONNREFUSED &&
        connection != -EAGAIN)
        FAIL("cannot reach the sandbox \"%s\": %s", name, error_text(connection));
    return MAX(connection, -1);
}

static void wait_a_moment(const char *name, int64_t since_ns)
{
    if (host_monotonic_ns() - since_ns > REMOTE_PATIENCE_MS * NS_PER_MS)
        FAIL("another command has been at work on the sandbox \"%s\" for %d seconds; try again "
             "when it is done",
             name, REMOTE_PATIENCE_MS / 1000);
    usleep(RETRY_US);
}

struct reached named_reach(const char *name)
{
    for (int64_t since_ns = host_monotonic_ns();; wait_a_moment(name, since_ns)) {
        int connection = named_try_connect(name);
        int lock = connection < 0 ? state_lock(name) : -1;
        if (connection >= 0 || lock >= 0 || lock == -ENOENT)
            return (struct reached){.connection = connection, .lock = MAX(lock, -1)};
        if (lock != -EBUSY)
            FAIL("cannot lock the sandbox \"%s\": %s", name, error_text(lock));
    }
}

int named_connect(const char *name)
{
    struct reached reached = named_reach(name);
    if (reached.connection >= 0)
        return reached.connection;
    state_require(name);
    FAIL("the sandbox \"%s\" is stopped; start it with `stockade start %s`", name, name);
}

int named_seize(const char *name, bool at_once, bool *was_running)
{
    for (*was_running = false;; *was_running = true) {
        struct reached reached = named_reach(name);
        if (reached.connection < 0)
            return reached.lock;
        AUTO(wire_message) struct wire_message reply = {0};
        int err = remote_try(reached.connection,
                             json_put_integer(remote_request("stop"), "at_once", at_once), NULL, 0,
                             REMOTE_PATIENCE_MS, &reply);
        if (err == 0 && !at_once)
            FAIL("%s", wire_text(reply.body, "error"));
        if (err < 0 && err != -EPIPE)
            FAIL("the sandbox \"%s\" does not stop; if it is a suspended `stockade run`, continue "
                 "that",
                 name);
        close(reached.connection);
    }
}

bool named_load(const char *name, struct options *options)
{
    static const char *const no_command[] = {NULL};
    const char *text = state_read(name, STATE_SETTINGS);
    if (!text && errno != ENOENT)
        FAIL("cannot read the options of the sandbox \"%s\": %s", name, error_text(errno));
    const char *problem = text ? options_load(text, strlen(text), options) : NULL;
    if (problem)
        FAIL("cannot use \"%s/" STATE_SETTINGS "\", %s", state_sandbox_path(name), problem);
    options->name = name;
    options->command = no_command;
    return text;
}
