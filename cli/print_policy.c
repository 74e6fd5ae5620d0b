/* `stockade policy`: the options as a policy file, or what they come to. Neither holds the value of
 * a secret or of one of the user's variables. */
#include <string.h>

#include "cli/commands.h"
#include "cli/json_values.h"
#include "cli/policy/file.h"
#include "cli/policy/policy.h"
#include "cli/variables.h"

#define EXPLANATION_VERSION 1

static void add_strings(json_object *parent, const char *key, const struct strings *strings)
{
    json_put_texts(parent, key, strings->items, strings->count);
}

static void add_preset(json_object *presets, const struct preset *preset)
{
    json_object *entry = json_put_object(presets, preset->name);
    add_strings(entry, "rules", &preset->rules);
    add_strings(entry, "sources", &preset->sources);
    add_strings(entry, "variables", &preset->variables);
    json_object *files = json_put_object(entry, "files");
    for (size_t i = 0; i < preset->file_count; i++)
        json_put_unless_empty(files, preset->files[i].path, preset->files[i].text);
}

static void add_network(json_object *report, const struct network_options *options,
                        const struct network_policy *network)
{
    json_object *object = json_put_object(report, "network");
    json_put_unless_empty(object, "mode", options->mode ? options->mode : "none");
    add_strings(object, "allow", &network->allow);
    add_strings(object, "deny", &network->deny);
    json_object *presets = json_put_object(object, "presets");
    for (size_t i = 0; i < network->preset_count; i++)
        add_preset(presets, &network->presets[i]);
    json_object *ports = json_put_array(object, "publish");
    for (size_t i = 0; i < options->port_count; i++) {
        json_object *entry = json_put_object(ports, NULL);
        json_put_unless_empty(entry, "address", options->ports[i].address);
        json_put_number(entry, "host_port", options->ports[i].host_port);
        json_put_number(entry, "guest_port", options->ports[i].guest_port);
    }
    add_strings(object, "sockets", &network->sockets);
    json_object *secrets = json_put_object(object, "secrets");
    for (size_t i = 0; i < options->secret_count; i++)
        add_strings(secrets, options->secrets[i].name, &options->secrets[i].hosts);
    json_put_flag(object, "uses_proxy", network->proxy != NULL);
}

static void add_mounts(json_object *report, const struct policy *policy)
{
    static const char *const kinds[] = {
        [MOUNT_HOST_READ] = "read", [MOUNT_HOST_WRITE] = "write", [MOUNT_HOST_COW] = "cow",
        [MOUNT_TMPFS] = "tmpfs",    [MOUNT_PROC] = "proc",        [MOUNT_SYS] = "sys",
        [MOUNT_DEV] = "dev"};
    json_object *mounts = json_put_array(report, "mounts");
    for (size_t i = 0; i < policy->sandbox.mount_count; i++) {
        const struct mount_config *mount = &policy->mounts[i];
        if (mount->kind >= ARRAY_SIZE(kinds))
            continue;
        json_object *entry = json_put_object(mounts, NULL);
        json_put_unless_empty(entry, "path", mount->path);
        bool is_sealed = mount->kind == MOUNT_HOST_COW && mount->read_only;
        json_put_unless_empty(entry, "kind", kinds[is_sealed ? MOUNT_HOST_READ : mount->kind]);
        if (mount->kind > MOUNT_HOST_COW)
            continue;
        json_put_unless_empty(entry, "host", policy->tree_paths.items[mount->tree]);
        if (policy->tree_patterns[mount->tree].count)
            add_strings(entry, "only", &policy->tree_patterns[mount->tree]);
    }
}

static void add_process(json_object *report, const struct sandbox_config *sandbox)
{
    json_object *process = json_put_object(report, "process");
    json_put_number(process, "uid", sandbox->uid);
    json_put_number(process, "gid", sandbox->gid);
    json_put_unless_empty(process, "workdir", sandbox->cwd);
    json_put_unless_empty(process, "hostname", sandbox->hostname);
    struct strings names = {0};
    for (const char *const *variable = sandbox->envp; *variable; variable++)
        strings_add(&names, variable_name(*variable));
    add_strings(process, "variables", &names);
}

static json_object *explain(const struct options *options, const struct policy *policy)
{
    json_object *report = json_new_object();
    json_put_number(report, "version", EXPLANATION_VERSION);
    add_network(report, &options->network, &policy->network);
    add_mounts(report, policy);
    add_strings(report, "hide", &options->hidden);
    add_process(report, &policy->sandbox);
    json_object *limits = json_put_object(report, "limits");
    json_put_number(limits, "disk_bytes", policy->sandbox.disk_bytes);
    json_put_number(limits, "pids", policy->sandbox.pids_limit);
    if (options->timeout_ns)
        json_put_number(limits, "timeout_ns", options->timeout_ns);
    return report;
}

int command_policy(const char *const *words)
{
    static struct options options;
    static struct policy policy;
    options_parse_for(FOR_POLICY, words, &options);
    if (options.schema) {
        print_json(policy_schema());
        return 0;
    }
    log_set_quiet(options.quiet);
    policy_make(&options, &policy);
    print_json(options.explain ? explain(&options, &policy) : policy_file_of(&options));
    return 0;
}
