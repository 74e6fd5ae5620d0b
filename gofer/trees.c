/* Turns the arguments that policy.h describes into open trees and their rules. */
#include "gofer/trees.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/log.h"
#include "gofer/volumes.h"

static struct host_tree *trees[GOFER_TREES_MAX];
static uint32_t tree_count;
static char **policy;
static bool is_container;

struct host_tree *tree_at(uint32_t index)
{
    return index < tree_count ? trees[index] : NULL;
}

bool trees_any_writable(void)
{
    for (uint32_t i = 0; tree_at(i); i++) {
        if (tree_at(i)->is_writable)
            return true;
    }
    return false;
}

bool trees_make_container(void)
{
    return is_container;
}

unsigned tree_rules_for_file(const struct host_tree *tree, struct gofer_id id)
{
    unsigned kinds = 0;
    for (size_t i = 0; i < tree->known_count; i++)
        if (tree->known[i].id.ino == id.ino && tree->known[i].id.dev == id.dev)
            kinds |= tree->known[i].kind;
    return kinds;
}

const char *path_below(const char *dir, const char *path)
{
    size_t length = strcmp(dir, "/") == 0 ? 0 : strlen(dir);
    if (strncmp(dir, path, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + (path[length] == '/');
}

static void *need_memory(void *block)
{
    if (!block)
        start_failed(-1, "the gofer is out of memory");
    return block;
}

static bool is_word(char *const *pair, const char *word)
{
    return strcmp(pair[0], word) == 0;
}

static bool is_tree(char *const *pair)
{
    return is_word(pair, GOFER_READ) || is_word(pair, GOFER_SYSTEM) || is_word(pair, GOFER_WRITE);
}

/* Whether it speaks of the tree before it. */
static bool is_tree_pattern(char *const *pair)
{
    return is_word(pair, GOFER_ONLY) || is_word(pair, GOFER_PROTECT_GLOB);
}

static bool is_about_last_tree(char *const *pair)
{
    return pair != policy &&
           (is_tree_pattern(pair) || is_word(pair, GOFER_ALONE) || is_word(pair, GOFER_CONTAINER));
}

static void add_rule(struct rule_state *state, enum rule_kind kind, const char *pattern, bool glob)
{
    int err = rules_add(state, kind, pattern, glob);
    if (err == -E2BIG)
        start_failed(-1, "hidden and protected paths have more than %d components; use patterns",
                     GOFER_RULE_PARTS_MAX);
    if (err < 0)
        start_failed(-1, "cannot use the path \"%s\": %s; write it without \".\" and \"..\"",
                     pattern, error_text(err));
}

static void add_tree(char *const *pair, const struct rule_state *host_root)
{
    if (tree_count == GOFER_TREES_MAX)
        start_failed(-1, "more than %d host paths are shown; show their parents", GOFER_TREES_MAX);
    struct host_tree *tree = need_memory(MEM_NEW(struct host_tree));
    tree->path = pair[1];
    tree->is_writable = is_word(pair, GOFER_WRITE);
    tree->is_system = is_word(pair, GOFER_SYSTEM);
    tree->root = (struct node){.tree = tree, .rules = *host_root};
    for (const char *rest = tree->path + 1; *rest;) {
        char name[NAME_MAX + 1];
        if (path_take_name(&rest, name) < 0)
            start_failed((int)tree_count, "the path is not in its plainest form");
        rules_step(&tree->root.rules, name, &tree->root.rules);
    }
    if (tree->root.rules.matched & RULE_HIDE)
        start_failed((int)tree_count, "it is hidden");
    trees[tree_count++] = tree;
}

/* The part of `inner` that must stay read-only when it is reached through `outer`, or NULL. */
static const char *read_only_part(const struct host_tree *outer, const struct host_tree *inner)
{
    const char *below = path_below(outer->path, inner->path);
    /* An engine's mounts each say for themselves whether they can be written through. */
    return outer->is_writable && !inner->is_writable && !is_container && below && *below ? below
                                                                                         : NULL;
}

/* The rules that hold in all trees, as a state of the host's root. */
static struct rule_state parse_rules(void)
{
    struct rule_state state = {0};
    for (char **pair = policy; *pair; pair += 2) {
        if (!pair[1] || (pair[1][0] == '/') == is_tree_pattern(pair))
            start_failed(-1, "the gofer's \"%s\" lacks the right kind of path", pair[0]);
        if (is_word(pair, GOFER_HIDE) || is_word(pair, GOFER_HIDE_GLOB))
            add_rule(&state, RULE_HIDE, pair[1], is_word(pair, GOFER_HIDE_GLOB));
        else if (is_word(pair, GOFER_PROTECT))
            add_rule(&state, RULE_PROTECT, pair[1], false);
        else if (is_word(pair, GOFER_VOLUME))
            volumes_add(pair[1]);
        else if (!is_tree(pair) && !is_about_last_tree(pair))
            start_failed(-1, "the gofer does not know \"%s\" there", pair[0]);
    }
    return state;
}

void trees_parse(char **arguments)
{
    policy = arguments;
    struct rule_state host_root = parse_rules();
    for (char **pair = policy; *pair; pair += 2) {
        if (is_tree(pair))
            add_tree(pair, &host_root);
        else if (is_tree_pattern(pair) && tree_count)
            add_rule(&trees[tree_count - 1]->root.rules,
                     is_word(pair, GOFER_ONLY) ? RULE_ALLOW : RULE_PROTECT, pair[1], true);
        else if (is_word(pair, GOFER_ALONE) && tree_count)
            trees[tree_count - 1]->is_alone = true;
        else if (is_word(pair, GOFER_CONTAINER) && tree_count)
            trees[tree_count - 1]->is_container_root = is_container = true;
    }
    for (uint32_t i = 0; i < tree_count; i++) {
        struct rule_state *rules = &trees[i]->root.rules;
        if (!(rules->pending & RULE_ALLOW))
            rules->matched |= RULE_ALLOW;
        for (uint32_t inner = 0; inner < tree_count; inner++)
            if (read_only_part(trees[i], trees[inner]))
                add_rule(rules, RULE_PROTECT, read_only_part(trees[i], trees[inner]), false);
    }
}

static int open_without_links(int dirfd, const char *path)
{
    struct open_how how = {.flags = O_PATH, .resolve = RESOLVE_NO_SYMLINKS};
    return (int)host_call(SYS_openat2, dirfd, path, &how, sizeof(how));
}

void trees_open(void)
{
    for (int i = 0; i < (int)tree_count; i++) {
        struct node *root = &trees[i]->root;
        int err = node_init_root(root, open_without_links(AT_FDCWD, trees[i]->path));
        if (err < 0)
            start_failed(i, "%s", error_text(err));
        if (root->is_kernel)
            start_failed(i, "it belongs to the host's kernel, as /proc, /sys and /dev do");
        if (!S_ISDIR(root->attr.mode) && !S_ISREG(root->attr.mode))
            start_failed(i, "it is neither a directory nor a regular file");
    }
}

static void know_file(struct host_tree *tree, const char *below, enum rule_kind kind)
{
    if (!below || !*below)
        return;
    /* The descriptor stays open for good, so that no other file gets the number. */
    struct node node = {0};
    if (node_init_root(&node, open_without_links(tree->root.fd, below)) < 0)
        return;
    size_t size = (tree->known_count + 1) * sizeof(*tree->known);
    tree->known = need_memory(mem_realloc(tree->known, size));
    tree->known[tree->known_count++] = (struct known_file){node.attr.id, kind};
    tree->knows_directories |= S_ISDIR(node.attr.mode);
}

void trees_finish(void)
{
    for (int i = 0; i < (int)tree_count; i++) {
        struct host_tree *tree = trees[i];
        for (char **pair = policy; *pair; pair += 2)
            if (is_word(pair, GOFER_HIDE) || is_word(pair, GOFER_PROTECT))
                know_file(tree, path_below(tree->path, pair[1]),
                          is_word(pair, GOFER_HIDE) ? RULE_HIDE : RULE_PROTECT);
        if (!tree->is_writable)
            continue;
        for (uint32_t inner = 0; inner < tree_count; inner++)
            know_file(tree, read_only_part(tree, trees[inner]), RULE_PROTECT);

        char place[PATH_MAX];
        int err = fd_place(tree->root.fd, place);
        if (err < 0)
            start_failed(i, "%s", error_text(err));
        tree->place = need_memory(mem_strdup(place));
    }
}
