/* Lays one set of options over another: flags over a policy file over a profile. */
#include <string.h>

#include "cli/flag_values.h"
#include "cli/policy/file.h"
#include "cli/saved_text.h"
#include "cli/variables.h"

#define PROFILE(keys) "{\"version\": 1, " keys "}"
#define WORKSPACE_LIMITS "\"cpus\": 2, \"memory\": \"2GiB\""

static const struct profile {
    const char *name, *policy;
} profiles[] = {
    {"strict", PROFILE("\"read-only\": true, \"no-project\": true, \"network\": \"none\", "
                       "\"cpus\": 0.5, \"memory\": \"512MiB\", \"timeout\": \"5s\"")},
    {"workspace", PROFILE("\"write-project\": true, " WORKSPACE_LIMITS ", \"timeout\": \"300s\"")},
    {"agent", PROFILE(WORKSPACE_LIMITS ", \"allow\": "
                                       "[\"@pip?\", \"@npm?\", \"@cargo?\", \"@go?\", \"@apt?\"]")},
};

static const struct profile *profile_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(profiles); i++) {
        if (strcmp(profiles[i].name, name) == 0)
            return &profiles[i];
    }
    return NULL;
}

const char *take_profile(struct options *options, const char *value)
{
    options->profile = value;
    return profile_named(value) ? NULL
                                : bad_value("--profile", value, "strict, workspace or agent");
}

const char *take_unset(struct options *options, const char *value)
{
    const struct flag *flag = flag_named(value);
    if (!flag || (flag->traits & NO_KEY))
        return bad_value("--unset", value, "an option's name without dashes, such as timeout");
    strings_add(&options->unset, flag->name);
    return NULL;
}

/* What a value of a list is about. A later value about the same thing replaces it. */
static const char *subject_of(const struct flag *flag, const char *value)
{
    if (flag_is(flag, "env") || flag_is(flag, "ulimit"))
        return text_split(value, '=').items[0];
    if (flag_is(flag, "publish"))
        return text_format("%.*s", (int)(strrchr(value, ':') - value), value);
    return flag_is(flag, "cache") ? text_split(value, ':').items[1] : value;
}

static bool is_dropped(const struct flag *flag, const struct options *top)
{
    return strings_has(&top->unset, flag->name) ||
           (flag_is(flag, "allow") && top->network.is_closed) ||
           (flag_is(flag, "no-project") && top->write_project) ||
           (flag_is(flag, "write-project") && top->no_project);
}

static void take_again(const struct flag *flag, struct options *options, const char *value)
{
    const char *problem = flag_take(flag, options, value);
    if (problem)
        FAIL("%s", problem);
}

static void keep_lower(const struct flag *flag, const struct options *base,
                       const struct options *top, struct options *result)
{
    struct strings upper = flag_values(flag, top);
    struct strings subjects = {0};
    for (size_t i = 0; i < upper.count; i++)
        strings_add(&subjects, subject_of(flag, upper.items[i]));
    struct strings lower = flag_values(flag, base);
    for (size_t i = 0; i < lower.count; i++) {
        const char *value = lower.items[i];
        bool is_lifted = flag_is(flag, "deny") && strings_has(&top->network.allow, value);
        if (!is_lifted && !strings_has(&subjects, subject_of(flag, value)))
            take_again(flag, result, value);
    }
}

/* A secret allows its hosts. It must stay a secret, or -e would pass its value on. */
static void close_secret_hosts(const struct options *base, const struct options *top,
                               struct options *result)
{
    for (size_t i = 0; i < base->network.secret_count; i++) {
        const struct strings *hosts = &base->network.secrets[i].hosts;
        for (size_t j = 0; j < hosts->count; j++) {
            if (!strings_has(&top->network.allow, hosts->items[j]))
                strings_add_once(&result->network.deny, hosts->items[j]);
        }
    }
}

static void check_dropped_secrets(const struct options *base, const struct options *result)
{
    struct strings variables = flag_values(flag_named("env"), result);
    for (size_t i = 0; i < base->network.secret_count; i++) {
        const char *name = base->network.secrets[i].name;
        bool is_passed = result->variable_files.count > 0;
        for (size_t j = 0; j < variables.count; j++)
            is_passed |= strcmp(variable_name(variables.items[j]), name) == 0;
        if (is_passed && !secret_find(&result->network, name))
            FAIL("without its --secret, the guest could get the value of %s; give --unset env and "
                 "--unset env-file too",
                 name);
    }
}

void options_overlay(struct options *base, const struct options *top)
{
    struct options result = {.command = top->command ? top->command : base->command};
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
        if (!is_dropped(flag, top))
            keep_lower(flag, base, top, &result);
    }
    if (top->network.is_closed)
        close_secret_hosts(base, top, &result);
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
        struct strings values = flag_values(flag, top);
        for (size_t i = 0; i < values.count; i++)
            take_again(flag, &result, values.items[i]);
    }
    check_dropped_secrets(base, &result);
    *base = result;
}

static void read_policy_file(const char *path, enum options_use use, struct options *options)
{
    const char *text = NULL;
    const char *problem = saved_text_read(path, &text);
    if (problem)
        FAIL("cannot read \"%s\": %s; check the file given to --policy", path, problem);
    problem = policy_file_parse(text, strlen(text), use, options);
    if (problem)
        FAIL("bad policy in \"%s\", %s", path, problem);
}

void options_add_layers(struct options *options, enum options_use use)
{
    if (!options->policy_file && !options->profile)
        return;
    struct options file = {0};
    if (options->policy_file)
        read_policy_file(options->policy_file, use, &file);
    const char *name = options->profile;
    if (!name && !strings_has(&options->unset, "profile"))
        name = file.profile;

    struct options all = {0};
    const char *text = name ? profile_named(name)->policy : NULL;
    const char *problem = text ? policy_file_parse(text, strlen(text), use, &all) : NULL;
    if (problem)
        FAIL("cannot use the profile %s: %s", name, problem);
    options_overlay(&all, &file);
    options_overlay(&all, options);
    all.profile = NULL;
    *options = all;
}
