/* Reads and writes policy files. A stored sandbox keeps its options as one. */
#include "cli/policy/file.h"

#include <string.h>
#include <unistd.h>

#include "cli/json_values.h"
#include "cli/policy/json.h"
#include "cli/presets/preset.h"
#include "cli/variables.h"

/* Does for a path what the shell does for a flag's, or says that it will not. */
static const char *expand_home(const struct flag *flag, const char **value)
{
    const char *path = *value;
    if (!(flag->traits & HOST_PATH) && !flag_is(flag, "hide"))
        return NULL;
    if (path[0] == '$')
        return "variables are not expanded; write ~/ for your home, or ./$ for such a name";
    if (path[0] != '~')
        return NULL;
    if (path[1] && path[1] != '/' && path[1] != ':')
        return "~ stands only for your own home, as in ~/data; write ./~ for such a name";
    const char *home = user_home_path(".");
    if (!home)
        return "~ needs $HOME to be an absolute path";
    if (flag->traits & HOST_PATH) /* --hide does it later, so that the home is not read as a glob */
        *value = text_format("%s%s", home, path + 1);
    else if (!path[1])
        *value = "~/";
    return NULL;
}

static const char *take_value(const struct flag *flag, const struct node *node,
                              struct options *options)
{
    if (node->type != NODE_STRING && !(node->type == NODE_NUMBER && (flag->traits & NUMERIC)))
        return node_expect(node, NODE_STRING);
    const char *value = node->text;
    if (!*value)
        return node_problem(node, "the value is empty; expected %s", flag->value);
    if (flag_is(flag, "hide") && (value[0] == ' ' || value[strlen(value) - 1] == ' '))
        log_notice("%s", node_problem(node, "the space around \"%s\" is part of the name", value));
    const char *problem = expand_home(flag, &value);
    if (!problem)
        problem = flag_take(flag, options, value);
    return problem ? node_problem(node, "%s", problem) : NULL;
}

static const char *take_member(const struct flag *flag, const struct node *node,
                               struct options *options)
{
    bool is_switch = !flag->value && node->type == NODE_BOOLEAN;
    if (node->type == NODE_NULL || (is_switch && strcmp(node->text, "false") == 0)) {
        strings_add(&options->unset, flag->name);
        return NULL;
    }
    if (!flag->value)
        return is_switch ? flag_take(flag, options, NULL) : node_expect(node, NODE_BOOLEAN);
    if (!(flag->traits & REPEATS))
        return take_value(flag, node, options);
    const char *problem = node_expect(node, NODE_LIST);
    for (size_t i = 0; !problem && i < node->count; i++)
        problem = take_value(flag, &node->items[i], options);
    return problem;
}

static const char *read_member(const struct node *node, enum options_use use,
                               struct options *options)
{
    if (strcmp(node->key, "version") == 0)
        return NULL;
    if (strcmp(node->key, "$schema") == 0)
        return node_expect(node, NODE_STRING);
    const struct flag *flag = flag_named(node->key);
    if (!flag || (flag->traits & NO_KEY)) {
        struct strings keys = {0};
        for (size_t i = 0; i < flag_count; i++) {
            if (!(flags[i].traits & NO_KEY))
                strings_add(&keys, flags[i].name);
        }
        strings_add(&keys, "version");
        return node_unknown_key(node, &keys);
    }
    if (!(flag->uses & use))
        return node_problem(node, "`stockade %s` does not take this key", use_name(use));
    return take_member(flag, node, options);
}

const char *policy_file_parse(const char *text, size_t length, enum options_use use,
                              struct options *options)
{
    struct node root;
    const char *problem = document_parse(text, length, POLICY_VERSION, &root);
    for (size_t i = 0; !problem && i < root.count; i++)
        problem = read_member(&root.items[i], use, options);
    return problem;
}

const char *options_load(const char *text, size_t length, struct options *options)
{
    static const char *const no_command[] = {NULL};
    options->command = no_command;
    if (length > DOCUMENT_BYTES_MAX || memchr(text, '\0', length))
        return "it is too large, or has a NUL byte";
    return policy_file_parse(text_format("%.*s", (int)length, text), length, FOR_POLICY, options);
}

/* The value that a policy file must have to mean `value`. */
static json_object *written_value(const struct flag *flag, const char *value)
{
    bool is_hide = flag_is(flag, "hide");
    if (!flag->value)
        return json_object_new_boolean(true);
    if ((flag->traits & NUMERIC) && !value[strspn(value, "0123456789.")])
        return json_object_new_double_s(strtod(value, NULL), value);
    if (strchr("~$", value[0]) && is_hide && !text_after(value, "~/"))
        value = text_format(strpbrk(value, "*?[") ? "[%c]%s" : "./%c%s", value[0], value + 1);
    else if (strchr("~$", value[0]) && (flag->traits & HOST_PATH))
        value = text_format("./%s", value);
    return json_object_new_string(value);
}

static const char *without_secret(const struct options *options, const char *variable)
{
    const char *name = variable_name(variable);
    return secret_find(&options->network, name) ? name : variable;
}

/* NULL if it is not kept: a descriptor's path would mean something else later. */
static const char *stored_value(const struct flag *flag, const char *value)
{
    if (flag->traits & ONE_RUN)
        return NULL;
    if (!(flag->traits & HOST_PATH))
        return value;
    if (text_after(value, "/dev/fd/") || text_after(value, "/dev/std") ||
        text_after(value, "/proc/self/"))
        return NULL;
    if (!flag_is(flag, "volume"))
        return path_from_here(value);
    return value[0] == '/' ? value : text_format("%s/%s", path_from_here("."), value);
}

static json_object *write_policy(const struct options *options, bool is_stored)
{
    json_object *file = json_new_object();
    json_put_integer(file, "version", POLICY_VERSION);
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
        struct strings values = flag_values(flag, options);
        json_object *member = NULL;
        for (size_t i = 0; i < values.count && !(flag->traits & NO_KEY); i++) {
            const char *value = is_stored ? stored_value(flag, values.items[i]) : values.items[i];
            if (!value)
                continue;
            json_object *item =
                written_value(flag, flag_is(flag, "env") ? without_secret(options, value) : value);
            if (!member)
                member = flag->traits & REPEATS ? json_object_new_array() : item;
            if (flag->traits & REPEATS)
                json_object_array_add(member, item);
        }
        if (member)
            json_put(file, flag->name, member);
    }
    return file;
}

json_object *policy_file_of(const struct options *options)
{
    return write_policy(options, false);
}

const char *options_store(const struct options *options)
{
    struct options anchored = *options;
    if (!anchored.project)
        anchored.project = getcwd(NULL, 0);
    if (!anchored.project)
        anchored.project = "/";
    const char *text = json_pretty(write_policy(&anchored, true));
    struct options again = {0};
    const char *problem = options_load(text, strlen(text), &again);
    if (problem)
        FAIL("cannot store the sandbox's options: %s", problem);
    return text_format("%s\n", text);
}
