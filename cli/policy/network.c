/* What the guest may reach, and the files and variables through which its programs find it. */
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "cli/policy/plan.h"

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

/* Tells the sentry what is worth asking egress for. Egress decides. */
static void choose_routes(struct plan *plan)
{
    const struct network_options *options = &plan->options->network;
    const struct strings *allow = &plan->network->allow;
    struct sandbox_config *sandbox = plan->sandbox;
    const struct port_range all = {1, UINT16_MAX};
    struct port_range *ports = NULL;
    sandbox->has_route = options->mode;
    if (options->mode && strcmp(options->mode, "host") == 0)
        APPEND(ports, sandbox->host_port_count, all);
    for (size_t i = 0; i < allow->count; i++) {
        struct rule rule = rule_of(allow->items[i], "--allow");
        if (rule.kind == RULE_LOCALHOST ||
            (rule.kind == RULE_ADDRESS && address_classify(&rule.address) == ADDRESS_LOOPBACK))
            APPEND(ports, sandbox->host_port_count,
                   rule.port ? (struct port_range){rule.port, rule.port} : all);
        else
            sandbox->has_route = true;
    }
    sandbox->host_ports = ports;
    sandbox->has_egress =
        options->mode || allow->count || options->port_count || options->sockets.count;
}

static void use_resolver(struct plan *plan)
{
    plan_add_file(plan, "/etc/resolv.conf", "nameserver " RESOLVER_ADDRESS_TEXT "\n")
        ->is_essential = true;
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
    for (size_t i = 0; i < options->secret_count; i++) {
        const struct strings *hosts = &options->secrets[i].hosts;
        for (size_t j = 0; j < hosts->count; j++)
            strings_add_once(&network->allow, text_format("%s:443", hosts->items[j]));
    }
    if (network->allow.count + network->deny.count > RULES_MAX)
        FAIL("more than %d network rules are given; join some with *.name or a CIDR range",
             RULES_MAX);
    choose_routes(plan);
    if (!plan->sandbox->has_route)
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
        strings_add(&plan->network->sockets, real);
        struct place *place = plan_add(plan, MOUNT_MAKE_SOCKET, real, 0600);
        place->flag = "--socket";
        place->mount.tree = (uint32_t)i;
        plan_give_to_guest(plan, place);
        plan_add_link(plan, path_absolute(plan->cwd ? plan->cwd : "/", given->items[i]), real);
    }
}
