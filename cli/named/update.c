/* `stockade update`. The client lays the flags over the stored options and expands the presets,
 * since either can fail. The supervisor takes the result whole, or leaves all as it was. */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "cli/egress.h"
#include "cli/json_values.h"
#include "cli/named/named.h"
#include "cli/named/server.h"
#include "cli/store/files.h"
#include "cli/store/state.h"

#define TURN_FILE "updating" /* its lock keeps one update from undoing another */

static bool went_out, has_stayed;

static bool goes_out(const struct network_options *network)
{
    return network->mode || network->allow.count || network->secret_count;
}

static struct strings strings_of(struct json_object *list)
{
    struct strings strings = {0};
    size_t count = json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
    for (size_t i = 0; i < count; i++) {
        const char *text = json_object_get_string(json_object_array_get_idx(list, i));
        strings_add(&strings, text_format("%s", text ? text : ""));
    }
    return strings;
}

static const char *tell_plugins(struct sandbox *sandbox, const struct options *options)
{
    const char *refusal = NULL;
    for (size_t i = 0; plugin_at(i) && !refusal; i++) {
        if (plugin_at(i)->update)
            refusal = plugin_at(i)->update(sandbox, options);
    }
    return refusal;
}

static const char *change_network(struct sandbox *sandbox, const struct options *wanted,
                                  const struct json_object *request)
{
    struct network_policy network = sandbox->policy.network;
    if (!wire_get(request, "allow"))
        return NULL;
    if ((goes_out(&wanted->network) && !went_out) ||
        (wanted->network.port_count && sandbox->egress_control < 0))
        return "it was started without a network, and cannot get one while it runs; stop it, then "
               "give these options to `stockade start`";
    if (sandbox->egress_control < 0)
        return NULL;
    network.allow = strings_of(wire_get(request, "allow"));
    network.deny = strings_of(wire_get(request, "deny"));
    const char *refusal = egress_update(sandbox->egress_control, wanted, &network);
    if (!refusal)
        sandbox->policy.network = network;
    return refusal;
}

static const char *load_wanted(const struct sandbox *sandbox, const char *settings,
                               struct options *wanted)
{
    const struct options *old = sandbox->options;
    if (!sandbox->is_ready || sandbox->outcome.reason)
        return "it is starting or stopping; try again";
    const char *problem = options_load(settings, strlen(settings), wanted);
    wanted->name = old->name;
    wanted->command = old->command;
    wanted->report = old->report;
    wanted->quiet = old->quiet;
    if (!problem && !has_stayed &&
        (wanted->timeout_ns != old->timeout_ns || wanted->idle_timeout_ns))
        return "`stockade run` keeps the time limits that it began with";
    return problem;
}

/* The network goes last, because connections that it ends cannot be brought back. */
static const char *apply(struct sandbox *sandbox, const struct json_object *request)
{
    const struct options *old = sandbox->options;
    const char *settings = wire_text(request, "settings");
    const char *old_settings = state_read(old->name, STATE_SETTINGS);
    struct options wanted = {0};
    const char *refusal = load_wanted(sandbox, settings, &wanted);
    if (refusal)
        return refusal;
    refusal = tell_plugins(sandbox, &wanted);
    int err = refusal ? 0 : state_write(old->name, STATE_SETTINGS, settings);
    if (!refusal)
        refusal = err < 0 ? error_text(err) : change_network(sandbox, &wanted, request);
    if (refusal) {
        tell_plugins(sandbox, old);
        if (old_settings)
            IGNORE(state_write(old->name, STATE_SETTINGS, old_settings));
        return refusal;
    }
    static struct options current;
    current = wanted;
    sandbox->options = &current;
    return NULL;
}

static void serve_update(struct client *client, struct wire_message *request)
{
    const char *refusal = apply(sandbox_get(), request->body);
    if (refusal)
        client_refuse(client, "cannot update the sandbox: %s", refusal);
    else
        client_reply(client, NULL);
}

static void note_beginning(struct sandbox *sandbox)
{
    went_out = goes_out(&sandbox->options->network);
    has_stayed = !sandbox->options->command[0];
}

const struct plugin update_plugin = {
    .prepare = note_beginning,
    .requests = (const struct request_type[]){{"update", serve_update}, {0}},
};

/* Of the policy, only the rules are worked out, so the secrets' values are not needed. */
static void put_rules(struct json_object *request, const struct options *options)
{
    const struct network_options *given = &options->network;
    struct options probe = {
        .command = options->command,
        .project = options->project,
        .rootfs = options->rootfs,
        .no_project = true,
        .network = {.mode = given->mode, .allow = given->allow, .deny = given->deny}};
    struct policy policy = {0};
    policy_make(&probe, &policy);
    secrets_add_rules(given, &policy.network.allow);
    json_put_texts(request, "allow", policy.network.allow.items, policy.network.allow.count);
    json_put_texts(request, "deny", policy.network.deny.items, policy.network.deny.count);
}

static bool concerns_network(const struct options *given)
{
    static const char *const names[] = {"allow", "deny", "network", "publish"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strings_has(&given->unset, names[i]))
            return true;
    }
    const struct network_options *network = &given->network;
    return goes_out(network) || network->is_closed || network->deny.count || network->port_count;
}

int command_update(const char *const *words)
{
    struct options given = {0}, options = {0};
    options_parse_for(FOR_UPDATE, words, &given);
    log_set_quiet(given.quiet);
    const char *name = given.name;
    state_require(name);
    const char *turn_path = path_in(state_sandbox_path(name), TURN_FILE);
    AUTO(fd) int turn = open(turn_path, O_RDWR | O_CREAT | O_CLOEXEC, STATE_FILE_MODE);
    if (turn < 0 || flock(turn, LOCK_EX) < 0)
        FAIL("cannot lock \"%s\": %s", turn_path, error_text(errno));

    struct reached reached = named_reach(name);
    if (!named_load(name, &options))
        FAIL("the sandbox \"%s\" has not been started yet; give these options to `stockade start`",
             name);
    options_overlay(&options, &given);
    const char *settings = options_store(&options);
    AUTO(object)
    struct json_object *request = json_put_text(remote_request("update"), "settings", settings);
    if (concerns_network(&given))
        put_rules(request, &options);
    if (reached.connection >= 0) {
        AUTO(wire_message)
        UNUSED struct wire_message reply =
            remote_ask(reached.connection, TAKE(request), NULL, 0, REMOTE_PATIENCE_MS);
        return 0;
    }
    int err = state_write(name, STATE_SETTINGS, settings);
    if (err < 0)
        FAIL("cannot store the options of the sandbox \"%s\": %s", name, error_text(err));
    return 0;
}
