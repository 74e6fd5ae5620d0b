/* The guest's environment: a few of the user's variables, those of presets, those given with
 * --env-file and -e, and the placeholders of secrets, each overriding the ones before. */
#include <string.h>
#include <unistd.h>

#include "cli/policy/plan.h"
#include "cli/variables.h"

static const char *const passed[] = {"TERM=", "TZ=", "LANG=", "LC_"};
static const char *const toolchain_choices[] = {
    "PYENV_VERSION=", "RBENV_VERSION=", "RUSTUP_TOOLCHAIN="};
/* Passed only if the guest has that place. */
static const char *const toolchain_locations[] = {
    "PYENV_ROOT=",  "RBENV_ROOT=", "ASDF_DIR=",   "ASDF_DATA_DIR=", "NVM_DIR=",
    "NVM_BIN=",     "VOLTA_HOME=", "CARGO_HOME=", "RUSTUP_HOME=",   "CONDA_PREFIX=",
    "VIRTUAL_ENV=", "GOROOT=",     "GOPATH=",     "JAVA_HOME=",
};

static bool is_among(const char *variable, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (text_after(variable, prefixes[i]))
            return true;
    }
    return false;
}

static bool is_passed(const struct plan *plan, const char *variable)
{
    if (is_among(variable, passed, ARRAY_SIZE(passed)))
        return true;
    if (plan->options->rootfs)
        return false;
    if (is_among(variable, toolchain_locations, ARRAY_SIZE(toolchain_locations))) {
        const char *path = path_absolute("/", strchr(variable, '=') + 1);
        const struct place *holder = plan_holder(plan, path);
        return holder->host || holder->mount.kind == MOUNT_MAKE_SYMLINK ||
               path_within(path, plan->home);
    }
    return text_after(variable, "PATH=") ||
           is_among(variable, toolchain_choices, ARRAY_SIZE(toolchain_choices));
}

void plan_environment(struct plan *plan)
{
    struct strings environment = {0};
    variables_set(&environment, "PATH=" STANDARD_PATH);
    variables_set(&environment, text_format("HOME=%s", plan->home));
    variables_set(&environment, text_format("USER=%s", plan->user_name));
    for (char **variable = environ; *variable; variable++) {
        if (is_passed(plan, *variable))
            variables_set(&environment, *variable);
    }
    for (size_t i = 0; i < plan->variables.count; i++)
        variables_set(&environment, plan->variables.items[i]);
    const struct options *options = plan->options;
    struct strings given = {0};
    for (size_t i = 0; i < options->variable_files.count; i++) {
        plan_check_named(plan, options->variable_files.items[i], "--env-file", false);
        variables_add_file(&given, options->variable_files.items[i]);
    }
    for (size_t i = 0; i < options->variables.count; i++)
        strings_add(&given, options->variables.items[i]);
    if (given.count > VARIABLES_MAX)
        FAIL("more than %d variables are given; check the files given to --env-file",
             VARIABLES_MAX);
    plan_secrets(plan, &given);
    for (size_t i = 0; i < given.count; i++)
        variables_set(&environment, given.items[i]);
    plan->sandbox->envp = environment.items;
}
