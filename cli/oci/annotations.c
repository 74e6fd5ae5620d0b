/* The options of a container's sandbox: its limits, and what its annotations ask for. */
#include <string.h>

#include "cli/oci/policy.h"
#include "cli/oci/runtime.h"

#define PREFIX "io.stockade."
#define DEFAULT_CPU_PERIOD_US 100000
#define MILLI 1000

static void add_rules(struct strings *rules, const struct oci_pair *annotation)
{
    struct strings parts = text_split(annotation->value, ',');
    for (size_t i = 0; i < parts.count; i++) {
        const char *text = parts.items[i] + strspn(parts.items[i], " ");
        if (text[0] == '@')
            FAIL("the annotation %s cannot name a preset; list its hosts", annotation->key);
        rule_of(text, annotation->key);
        strings_add(rules, text);
    }
}

static const char *audit_path(const struct oci_pair *annotation, const char *id, const char *bundle)
{
    if (strcmp(annotation->value, "false") == 0)
        return NULL;
    if (strcmp(annotation->value, "true") != 0)
        FAIL("the annotation %s takes true or false; --audit-dir says where the log goes",
             annotation->key);
    return runtime.audit_directory ? text_format("%s/%s.jsonl", runtime.audit_directory, id)
                                   : text_format("%s/audit.jsonl", bundle);
}

static void apply_limit(int64_t value, uint64_t *option)
{
    if (value)
        *option = (uint64_t)MAX(value, 0);
}

void oci_apply_resources(const struct cgroup_resources *resources, struct options *options)
{
    static int64_t period_us = DEFAULT_CPU_PERIOD_US;
    if (resources->cpu_period_us > 0)
        period_us = resources->cpu_period_us;
    int64_t quota_us = MIN(resources->cpu_quota_us, INT64_MAX / MILLI);
    apply_limit(quota_us > 0 ? MAX(quota_us * MILLI / period_us, 1) : quota_us,
                &options->milli_cpus);
    apply_limit(resources->memory_bytes, &options->memory_bytes);
    apply_limit(MIN(resources->pids, INT32_MAX), &options->pids_limit);
}

struct options oci_make_options(const struct oci_config *config, const char *id, const char *bundle)
{
    struct options options = {
        .command = config->process.args.items,
        .platform = runtime.platform,
    };
    oci_apply_resources(&config->resources.common, &options);
    for (size_t i = 0; i < config->annotations.count; i++) {
        const struct oci_pair *annotation = &config->annotations.items[i];
        const char *name = text_after(annotation->key, PREFIX);
        if (!name)
            continue;
        if (strcmp(name, "allow") == 0)
            add_rules(&options.network.allow, annotation);
        else if (strcmp(name, "deny") == 0)
            add_rules(&options.network.deny, annotation);
        else if (strcmp(name, "audit") == 0)
            options.audit = audit_path(annotation, id, bundle);
        else
            FAIL("the annotation %s is not known; there are " PREFIX "allow, deny and audit",
                 annotation->key);
    }
    return options;
}
