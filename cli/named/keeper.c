/* What makes a supervisor a named sandbox's: its lock, its socket and its stored options. */
#include <unistd.h>

#include "cli/named/named.h"
#include "cli/named/server.h"
#include "cli/store/files.h"
#include "cli/store/state.h"

static const char *name;
static const char *settings;
static int held_lock;
static bool goes_unless_ready;

/* Not before the policy is made, which refuses a secret's value in another variable. */
static void word_settings(struct sandbox *sandbox)
{
    settings = options_store(sandbox->options);
}

/* Options with which it cannot start are never stored. */
static void store_settings(UNUSED struct sandbox *sandbox)
{
    int err = state_write(name, STATE_SETTINGS, settings);
    if (err < 0)
        sandbox_end(REASON_FAILED, EXIT_STOCKADE_FAILED,
                    "cannot store the options of the sandbox \"%s\": %s", name, error_text(err));
    else
        goes_unless_ready = false;
}

/* The lock goes before our clients see us go. */
static void let_go(void)
{
    unlink(path_in(state_sandbox_path(name), NAMED_SOCKET));
    if (goes_unless_ready)
        state_remove(name);
    close(held_lock);
}

void named_keep(const struct options *options, int lock, bool is_new)
{
    static const struct plugin plugin = {.configure = word_settings, .ready = store_settings};
    name = options->name;
    held_lock = lock;
    goes_unless_ready = is_new;
    if (atexit(let_go) != 0)
        FAIL("cannot prepare to clean up after the sandbox: %s", error_text(ENOMEM));
    int listener = wire_listen(state_sandbox_path(name), NAMED_SOCKET);
    if (listener < 0)
        FAIL("cannot make a socket in \"%s\": %s; set STOCKADE_HOME to a directory on a local disk",
             state_sandbox_path(name), error_text(listener));
    server_start(listener, true);
    plugin_add(&plugin);
    plugin_add(&detached_plugin);
    plugin_add(&update_plugin);
}

void named_keep_new(const struct options *options)
{
    const char *wanted = options->name;
    int lock = state_create(wanted, NULL, options->from, options->from_tag);
    if (lock == -EEXIST)
        FAIL(
            "there is already a sandbox \"%s\"; go on in it with `stockade start %s` and `stockade "
            "exec`, or remove it with `stockade rm %s`",
            wanted, wanted, wanted);
    if (lock < 0)
        FAIL("cannot make the sandbox \"%s\": %s", wanted, error_text(lock));
    named_keep(options, lock, true);
}
