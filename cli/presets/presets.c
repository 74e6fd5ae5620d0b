/* The built-in presets, and those that the user defines. */
#include <string.h>

#include "cli/options.h"
#include "cli/presets/preset.h"
#include "cli/saved_text.h"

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

static const char *check_rules(const struct node *rules)
{
    const char *problem = node_expect(rules, NODE_LIST);
    for (size_t i = 0; !problem && i < rules->count; i++) {
        const struct node *item = &rules->items[i];
        struct rule rule;
        problem = node_expect(item, NODE_STRING);
        if (!problem && (problem = rule_check(item->text, text_format("@%s", rules->key), &rule)))
            problem = node_problem(item, "%s", problem);
    }
    return problem;
}

/* Gives the object of a presets.json that maps names to rules. Returns NULL, or what is wrong. */
static const char *presets_parse(const char *text, size_t length, struct node *presets)
{
    struct strings keys = text_split("version presets", ' ');
    struct node root;
    const char *problem = document_parse(text, length, USER_FILE_VERSION, &root);
    for (size_t i = 0; !problem && i < root.count; i++) {
        if (!strings_has(&keys, root.items[i].key))
            problem = node_unknown_key(&root.items[i], &keys);
    }
    if (problem)
        return problem;
    if (!node_member(&root, "presets"))
        return node_problem(&root, "expected " USER_FILE_FORM);
    *presets = *node_member(&root, "presets");
    problem = node_expect(presets, NODE_OBJECT);
    for (size_t i = 0; !problem && i < presets->count; i++) {
        const struct node *rules = &presets->items[i];
        problem = is_stored_name(rules->key)
                      ? check_rules(rules)
                      : node_problem(rules, "expected a name with no \"@\": " STORED_NAME_FORM);
    }
    return problem;
}

/* Returns whether the user's file has the name. */
static bool add_user_rules(struct preset *preset, const char *path)
{
    const char *real = user_file(preset->plan, path);
    if (!real)
        return false;
    const char *text = NULL;
    const char *problem = saved_text_read(real, &text);
    if (problem)
        FAIL("cannot read \"%s\" for a preset: %s", path, problem);
    struct node presets = {0};
    problem = *text ? presets_parse(text, strlen(text), &presets) : NULL;
    if (problem)
        FAIL("bad presets in \"%s\", %s", path, problem);
    const struct node *rules = node_member(&presets, preset->name);
    if (!rules)
        return false;
    for (size_t i = 0; i < rules->count; i++)
        strings_add_once(&preset->rules, rules->items[i].text);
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
