/* What configures a sandbox: policy files, files of variables, and OCI's JSON. */
#include <json-c/json.h>

#include "base/alloc.h"
#include "cli/oci/config.h"
#include "cli/oci/field.h"
#include "cli/oci/policy.h"
#include "cli/oci/seccomp.h"
#include "cli/policy/file.h"
#include "cli/saved_text.h"
#include "cli/variables.h"
#include "tests/fuzz/cli/session.h"

static bool parse_policy(struct input part, enum options_use use, struct options *options)
{
    const char *text = NULL;
    return !saved_text_decode(input_copy(part), part.left, &text) &&
           !policy_file_parse(text, strlen(text), use, options);
}

static const char *written(const struct options *options)
{
    json_object *file = policy_file_of(options);
    const char *text = text_format("%s", json_object_to_json_string(file));
    json_object_put(file);
    return text;
}

/* A policy that is accepted can be written out, and then means the same. */
static void fuzz_policy(struct input *input)
{
    struct options options = {0};
    struct options again = {0};
    struct options top = {0};
    if (!parse_policy(input_part(input), FOR_POLICY, &options))
        return;
    const char *text = written(&options);
    CHECK(!options_load(text, strlen(text), &again));
    CHECK(strcmp(written(&again), text) == 0);
    if (parse_policy(*input, FOR_UPDATE, &top))
        options_overlay(&options, &top);
}

static void fuzz_variables(struct input *input)
{
    const char *text = NULL;
    if (!saved_text_decode(input_copy(*input), input->left, &text))
        IGNORE(variables_parse(&(struct strings){0}, text, "file"));
}

static void fuzz_bundle(struct input *input)
{
    struct oci_config config = {0};
    if (oci_config_parse(input_copy(*input), input->left, "/bundle", &config))
        return;
    CHECK(config.root[0] == '/' && config.mount_count <= OCI_MOUNTS_MAX);
    for (size_t i = 0; i < config.mount_count; i++) {
        const char *path = config.mounts[i].destination;
        CHECK(strcmp(path, path_absolute("/", path)) == 0);
    }
    oci_make_options(&config, "id", "/bundle");
}

static void fuzz_process(struct input *input)
{
    IGNORE(oci_process_parse(input_copy(*input), input->left, &(struct oci_process){0}));
}

static void fuzz_resources(struct input *input)
{
    struct oci_resources resources = {0};
    if (!oci_resources_parse(input_copy(*input), input->left, &resources))
        oci_apply_resources(&resources.common, &(struct options){0});
}

static void fuzz_seccomp(struct input *input)
{
    const char *fault = NULL;
    struct field profile = field_parse(input_copy(*input), input->left, &fault);
    if (!fault)
        seccomp_compile(&profile);
}

void session_run(struct input *input, UNUSED const char *scratch)
{
    static void (*const parts[])(struct input *) = {fuzz_policy,  fuzz_variables, fuzz_bundle,
                                                    fuzz_process, fuzz_resources, fuzz_seccomp};
    silence_log();
    INPUT_PICK(input, parts)(input);
}
