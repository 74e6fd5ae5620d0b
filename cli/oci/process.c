/* Turns an OCI process into a command of the sandbox. */
#include "cli/oci/process.h"

#include <string.h>

#include "cli/json_values.h"
#include "cli/oci/field.h"
#include "cli/oci/tree.h"
#include "cli/own_limits.h"

static const char *const *environment_of(const struct oci_process *process, int root)
{
    /* Of two with one name the later wins, where getenv would find the first. */
    struct json_object *by_name = json_new_object();
    for (size_t i = 0; i < process->env.count; i++) {
        const char *variable = process->env.items[i];
        int length = (int)strcspn(variable, "=");
        json_put_text(by_name, text_format("%.*s", length, variable), variable + length + 1);
    }
    const char *home = json_object_get_string(json_object_object_get(by_name, "HOME"));
    if (!home || !*home)
        json_put_text(by_name, "HOME", tree_find_home(root, process->uid));
    const char *fault = NULL;
    struct field map = {.json = by_name, .fault = &fault};
    struct strings variables = field_keys(&map);
    if (fault)
        FAIL("process.env: %s", fault);
    for (size_t i = 0; i < variables.count; i++) {
        const char *name = variables.items[i];
        variables.items[i] = text_format("%s=%s", name, field_text(&map, name));
    }
    json_object_put(by_name);
    return variables.items;
}

struct command_config process_command(const struct oci_process *process, int root)
{
    struct command_config config = {
        .argv = process->args.items,
        .envp = environment_of(process, root),
        .cwd = process->cwd,
        .uid = process->uid,
        .gid = process->gid,
        .umask = process->umask,
        .groups = process->groups,
        .group_count = process->group_count,
        .has_capabilities = true,
        .capabilities = process->capabilities,
        .no_new_privs = process->no_new_privileges,
        .leads_session = true,
    };
    for (int resource = 0; resource < LINUX_RLIM_NLIMITS; resource++) {
        config.rlimits[resource] = process->given_rlimits >> resource & 1
                                       ? process->rlimits[resource]
                                       : own_limit_at_start(resource);
    }
    return config;
}

const char *process_failure(const struct command_config *config, enum command_step step, int error)
{
    const char *name = config->program ? config->program : config->argv[0];
    const char *why = text_lower(error_text(error == ELIBACC ? ENOENT : error));
    if (step == STEP_DIRECTORY)
        return text_format("chdir to cwd (\"%.300s\") failed: %s", config->cwd, why);
    if (step != STEP_PROGRAM)
        return why;
    if (error == ENOENT && !strchr(name, '/'))
        return text_format("exec: \"%.300s\": executable file not found in $PATH", name);
    return text_format("exec: \"%.300s\": %s%s", name, error == ELIBACC ? "its interpreter: " : "",
                       why);
}
