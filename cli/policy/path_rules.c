/* Runs the gofer's automaton in the supervisor. */
#include "cli/policy/path_rules.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "gofer/rules.h"

static const struct strings *words;
static struct rule_state host_rules;

void path_rules_setup(const struct strings *gofer_words)
{
    words = gofer_words;
}

static const struct rule_state *rules_of_root(void)
{
    static bool is_parsed;
    const char *tree = "/";
    for (size_t i = 0; !is_parsed && i + 1 < words->count; i += 2) {
        bool is_glob = strcmp(words->items[i], GOFER_HIDE_GLOB) == 0;
        if (is_glob || strcmp(words->items[i], GOFER_HIDE) == 0)
            IGNORE(rules_add(&host_rules, RULE_HIDE, words->items[i + 1], is_glob));
        else if (strcmp(words->items[i], GOFER_PROTECT) == 0)
            IGNORE(rules_add(&host_rules, RULE_PROTECT, words->items[i + 1], false));
        else if (strcmp(words->items[i], GOFER_WRITE) == 0)
            tree = words->items[i + 1];
        else if (strcmp(words->items[i], GOFER_PROTECT_GLOB) == 0)
            IGNORE(rules_add(&host_rules, RULE_PROTECT,
                             path_absolute(escape_wildcards(tree), words->items[i + 1]), true));
    }
    is_parsed = true;
    return &host_rules;
}

/* The kinds of rule that cover a host path. */
static unsigned rules_for(const char *path)
{
    struct rule_state state = *rules_of_root();
    char name[NAME_MAX + 1];
    while (state.pending && *(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        IGNORE(snprintf(name, sizeof(name), "%.*s", (int)length, path));
        rules_step(&state, name, &state);
        path += length;
    }
    return state.matched;
}

bool path_is_hidden(const char *path)
{
    return rules_for(path) & RULE_HIDE;
}

bool path_is_protected(const char *path)
{
    return rules_for(path) & RULE_PROTECT;
}
