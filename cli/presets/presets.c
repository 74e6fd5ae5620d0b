/* The built-in presets, and those that the user defines. */
#include <json-c/json.h>
#include <string.h>

#include "cli/network_options.h"
#include "cli/presets/preset.h"

#define USER_FILE "stockade/presets.json"
#define USER_FILE_VERSION 1
#define USER_FILE_FORM "{\"version\": 1, \"presets\": {\"NAME\": [\"RULE\", ...]}}"

static const struct built_in {
    const char *name;
    const char *rules; /* separated by spaces */
    void (*follow)(struct preset *preset);
} built_ins[] = {
    {"pip", "pypi.org:443 files.pythonhosted.org:443", follow_pip},
    {"npm", NULL, follow_npm},
    {"cargo", "index.crates.io:443 static.crates.io:443", follow_cargo},
    {"go", "proxy.golang.org:443 sum.golang.org:443", follow_go},
    {"apt", NULL, follow_apt},
    {"github",
     "github.com:443 github.com:22 api.github.com:443 codeload.github.com:443 "
     "*.githubusercontent.com:443",
     NULL},
    {"gitlab", "gitlab.com:443 gitlab.com:22", NULL},
    {"bitbucket", "bitbucket.org:443 bitbucket.org:22 api.bitbucket.org:443", NULL},
    {"codeberg", "codeberg.org:443 codeberg.org:22", NULL},
};

void preset_add_rule(struct preset *preset, const char *rule)
{
    rule_of(rule, text_format("@%s", preset->name));
    strings_add_once(&preset->rules, rule);
}

void preset_add_file(struct preset *preset, const char *path, const char *text)
{
    APPEND(preset->files, preset->file_count, (struct preset_file){path, text});
}

static json_object *parse_lines(const struct strings *lines, const char *path)
{
    json_tokener *tokener = json_tokener_new();
    if (!tokener)
        FAIL("cannot read \"%s\": %s", path, error_text(ENOMEM));
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    struct buffer all = {0};
    for (size_t i = 0; i < lines->count; i++)
        buffer_printf(&all, "%s\n", lines->items[i]);
    const char *text = text_of(&all);
    json_object *file = json_tokener_parse_ex(tokener, text, (int)all.length + 1);
    enum json_tokener_error error = json_tokener_get_error(tokener);
    if (error != json_tokener_success) {
        size_t line = 1;
        for (size_t i = 0; i < json_tokener_get_parse_end(tokener) && i + 1 < all.length; i++)
            line += text[i] == '\n';
        FAIL("bad JSON on line %zu of \"%s\": %s; expected " USER_FILE_FORM, line, path,
             json_tokener_error_desc(error));
    }
    json_tokener_free(tokener);
    return file;
}

/* The object that maps the user's names to rules; NULL if there is no file. */
static json_object *read_user_presets(const struct plan *plan, const char *path)
{
    struct strings lines = user_file_lines(plan, path);
    if (!lines.count)
        return NULL;
    json_object *file = parse_lines(&lines, path);
    json_object *version = json_object_object_get(file, "version");
    json_object *presets = json_object_object_get(file, "presets");
    bool has_version = json_object_is_type(version, json_type_int);
    if (has_version && json_object_get_int(version) != USER_FILE_VERSION)
        FAIL("cannot read \"%s\": it has version %d, and this Stockade reads version %d", path,
             json_object_get_int(version), USER_FILE_VERSION);
    if (!has_version || !json_object_is_type(presets, json_type_object) ||
        json_object_object_length(file) != 2)
        FAIL("cannot read \"%s\": expected " USER_FILE_FORM, path);
    return presets;
}

/* Returns whether the user's file has the name. */
static bool add_user_rules(struct preset *preset, const char *path)
{
    json_object *rules = NULL;
    if (!json_object_object_get_ex(read_user_presets(preset->plan, path), preset->name, &rules))
        return false;
    if (!json_object_is_type(rules, json_type_array))
        FAIL("bad preset \"%s\" in \"%s\": expected a list of rules", preset->name, path);
    for (size_t i = 0; i < json_object_array_length(rules); i++) {
        json_object *rule = json_object_array_get_idx(rules, i);
        const char *text = json_object_get_string(rule);
        if (!json_object_is_type(rule, json_type_string) ||
            strlen(text) != (size_t)json_object_get_string_len(rule))
            FAIL("bad preset \"%s\" in \"%s\": each rule must be a string", preset->name, path);
        rule_of(text, text_format("@%s in \"%s\"", preset->name, path));
        strings_add_once(&preset->rules, text);
    }
    strings_add_once(&preset->sources, path);
    return true;
}

struct preset preset_expand(const struct plan *plan, const char *name)
{
    bool may_be_empty = *name && name[strlen(name) - 1] == '?';
    name = text_format("%.*s", (int)strlen(name) - may_be_empty, name);
    struct preset preset = {.name = name, .plan = plan};
    struct buffer names = {0};
    bool is_known = false;
    for (const struct built_in *entry = built_ins; entry < built_ins + ARRAY_SIZE(built_ins);
         entry++) {
        buffer_printf(&names, "@%s, ", entry->name);
        if (strcmp(name, entry->name) != 0)
            continue;
        is_known = true;
        if (entry->rules)
            preset.rules = text_split(entry->rules, ' ');
        if (entry->follow)
            entry->follow(&preset);
    }
    const char *path = user_config_path(USER_FILE);
    is_known |= add_user_rules(&preset, path);
    if (!path)
        path = "$XDG_CONFIG_HOME/" USER_FILE;
    if (!is_known)
        FAIL("unknown preset @%s; use %sor define it in \"%s\"", name, text_of(&names), path);
    if (!preset.rules.count && !may_be_empty)
        FAIL("@%s stands for no host, as none is built in and your own configuration names none; "
             "give the host to --allow, or add it to \"%s\"",
             name, path);
    preset.plan = NULL;
    return preset;
}
