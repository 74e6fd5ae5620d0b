/* What the guest may reach, and the files and variables through which its programs find it. */
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "cli/policy/plan.h"
#include "egress/protocol.h"

#define RULES_MAX 1024

static void furnish(struct plan *plan, const struct preset *preset)
{
    for (size_t i = 0; i < preset->variables.count; i++)
        strings_add(&plan->variables, preset->variables.items[i]);
    for (size_t i = 0; i < preset->system_paths.count; i++)
        plan_show_system(plan, preset->system_paths.items[i], NULL);
    for (size_t i = 0; i < preset->file_count; i++) {
        const struct preset_file *file = &preset->files[i];
        struct place *place = file->text ? plan_add_file(plan, file->path, file->text)
                                         : plan_add(plan, MOUNT_MAKE_DIRECTORY, file->path, 0755);
        if (path_within(file->path, plan->home))
            plan_give_to_guest(plan, place);
    }
}

static void expand_rules(struct plan *plan, const struct strings *given, struct strings *rules)
{
    struct network_policy *network = plan->network;
    for (size_t i = 0; i < given->count; i++) {
        if (given->items[i][0] != '@') {
            strings_add_once(rules, given->items[i]);
            continue;
        }
        struct preset preset = preset_expand(plan, given->items[i] + 1);
        APPEND(network->presets, network->preset_count, preset);
        for (size_t j = 0; j < preset.rules.count; j++)
            strings_add_once(rules, preset.rules.items[j]);
        if (rules == &network->allow)
            furnish(plan, &preset);
    }
}

static void use_resolver(struct plan *plan)
{
    plan_add_file(plan, "/etc/resolv.conf", "nameserver " EGRESS_RESOLVER_TEXT "\n")->is_essential =
        true;
    /* The host's may send names to a daemon that the guest does not have. */
    if (!plan->options->rootfs)
        plan_add_file(plan, "/etc/nsswitch.conf",
                      "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n");
}

static const char *either_variable(const char *first, const char *second)
{
    return user_variable(first) ? user_variable(first) : user_variable(second);
}

void plan_network(struct plan *plan)
{
    const struct network_options *options = &plan->options->network;
    struct network_policy *network = plan->network;
    expand_rules(plan, &options->allow, &network->allow);
    expand_rules(plan, &options->deny, &network->deny);
    secrets_add_rules(options, &network->allow);
    if (network->allow.count + network->deny.count > RULES_MAX)
        FAIL("more than %d network rules are given; join some with *.name or a CIDR range",
             RULES_MAX);
    bool goes_out = options->mode || network->allow.count;
    plan->sandbox->has_egress = goes_out || options->port_count || options->sockets.count;
    if (!goes_out)
        return;
    use_resolver(plan);
    network->proxy = either_variable("https_proxy", "HTTPS_PROXY");
    network->no_proxy = either_variable("no_proxy", "NO_PROXY");
    if (options->secret_count)
        plan_trust(plan);
}

static const char *find_socket(const struct plan *plan, const char *given)
{
    plan_check_named(plan, given, "--socket", true);
    const char *real = realpath(given, NULL);
    struct stat status;
    if (!real || stat(real, &status) < 0)
        FAIL("cannot grant \"%s\": %s; check the path given to --socket", given, error_text(errno));
    if (!S_ISSOCK(status.st_mode))
        FAIL("cannot grant \"%s\": it is not a socket; check the path given to --socket", given);
    if (strlen(real) >= sizeof((struct sockaddr_un){0}.sun_path))
        FAIL("cannot grant \"%s\": its full path is too long for a socket's address", real);
    return real;
}

void plan_sockets(struct plan *plan)
{
    const struct strings *given = &plan->options->network.sockets;
    for (size_t i = 0; i < given->count; i++) {
        const char *real = find_socket(plan, given->items[i]);
        strings_add_once(&plan->network->sockets, real);
        /* The sentry makes the socket itself, at the real path. */
        const char *named = path_absolute("/", path_from_here(given->items[i]));
        if (strcmp(named, real) != 0)
            plan_add_link(plan, named, real);
    }
}
