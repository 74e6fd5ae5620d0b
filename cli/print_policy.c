/* `stockade policy`: the options as a policy file, or what they come to. Neither holds the value of
 * a secret or of one of the user's variables. */
#include <json-c/json.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/policy/file.h"
#include "cli/policy/policy.h"
#include "cli/variables.h"

#define EXPLANATION_VERSION 1

static json_object *add_object(json_object *parent, const char *key)
{
    json_object *object = json_object_new_object();
    if (key)
        json_object_object_add(parent, key, object);
    else
        json_object_array_add(parent, object);
    return object;
}

static json_object *add_array(json_object *parent, const char *key)
{
    json_object *array = json_object_new_array();
    json_object_object_add(parent, key, array);
    return array;
}

static void add_strings(json_object *parent, const char *key, const struct strings *strings)
{
    json_object *array = add_array(parent, key);
    for (size_t i = 0; i < strings->count; i++)
        json_object_array_add(array, json_object_new_string(strings->items[i]));
}

static void add_number(json_object *parent, const char *key, uint64_t number)
{
    json_object_object_add(parent, key, json_object_new_uint64(number));
}

static void add_preset(json_object *presets, const struct preset *preset)
{
    json_object *entry = add_object(presets, preset->name);
    add_strings(entry, "rules", &preset->rules);
    add_strings(entry, "sources", &preset->sources);
    add_strings(entry, "variables", &preset->variables);
    json_object *files = add_object(entry, "files");
    for (size_t i = 0; i < preset->file_count; i++)
        json_add_text(files, preset->files[i].path, preset->files[i].text);
}

static void add_network(json_object *report, const struct network_options *options,
                        const struct network_policy *network)
{
    json_object *object = add_object(report, "network");
    json_add_text(object, "mode", options->mode ? options->mode : "none");
    add_strings(object, "allow", &network->allow);
    add_strings(object, "deny", &network->deny);
    json_object *presets = add_object(object, "presets");
    for (size_t i = 0; i < network->preset_count; i++)
        add_preset(presets, &network->presets[i]);
    json_object *ports = add_array(object, "publish");
    for (size_t i = 0; i < options->port_count; i++) {
        json_object *entry = add_object(ports, NULL);
        json_add_text(entry, "address", options->ports[i].address);
        add_number(entry, "host_port", options->ports[i].host_port);
        add_number(entry, "guest_port", options->ports[i].guest_port);
    }
    add_strings(object, "sockets", &network->sockets);
    json_object *secrets = add_object(object, "secrets");
    for (size_t i = 0; i < options->secret_count; i++)
        add_strings(secrets, options->secrets[i].name, &options->secrets[i].hosts);
    json_object_object_add(object, "uses_proxy", json_object_new_boolean(network->proxy != NULL));
}

static void add_mounts(json_object *report, const struct policy *policy)
{
    static const char *const kinds[] = {
        [MOUNT_HOST_READ] = "read", [MOUNT_HOST_WRITE] = "write", [MOUNT_HOST_COW] = "cow",
        [MOUNT_TMPFS] = "tmpfs",    [MOUNT_PROC] = "proc",        [MOUNT_SYS] = "sys",
        [MOUNT_DEV] = "dev"};
    json_object *mounts = add_array(report, "mounts");
    for (size_t i = 0; i < policy->sandbox.mount_count; i++) {
        const struct mount_config *mount = &policy->mounts[i];
        if (mount->kind >= ARRAY_SIZE(kinds))
            continue;
        json_object *entry = add_object(mounts, NULL);
        json_add_text(entry, "path", mount->path);
        bool is_sealed = mount->kind == MOUNT_HOST_COW && mount->read_only;
        json_add_text(entry, "kind", kinds[is_sealed ? MOUNT_HOST_READ : mount->kind]);
        if (mount->kind > MOUNT_HOST_COW)
            continue;
        json_add_text(entry, "host", policy->tree_paths.items[mount->tree]);
        if (policy->tree_patterns[mount->tree].count)
            add_strings(entry, "only", &policy->tree_patterns[mount->tree]);
    }
}

static void add_process(json_object *report, const struct sandbox_config *sandbox)
{
    json_object *process = add_object(report, "process");
    add_number(process, "uid", sandbox->uid);
    add_number(process, "gid", sandbox->gid);
    json_add_text(process, "workdir", sandbox->cwd);
    json_add_text(process, "hostname", sandbox->hostname);
    struct strings names = {0};
    for (const char *const *variable = sandbox->envp; *variable; variable++)
        strings_add(&names, variable_name(*variable));
    add_strings(process, "variables", &names);
}

static json_object *explain(const struct options *options, const struct policy *policy)
{
    json_object *report = json_object_new_object();
    add_number(report, "version", EXPLANATION_VERSION);
    add_network(report, &options->network, &policy->network);
    add_mounts(report, policy);
    add_strings(report, "hide", &options->hidden);
    add_process(report, &policy->sandbox);
    json_object *limits = add_object(report, "limits");
    add_number(limits, "disk_bytes", policy->sandbox.disk_bytes);
    add_number(limits, "pids", policy->sandbox.pids_limit);
    if (options->timeout_ns)
        add_number(limits, "timeout_ns", options->timeout_ns);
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
