/* The trees that the policy shows. They are set up before the first request and never change. */
#pragma once

#include "gofer/node.h"

/* A hidden or protected file that existed at the start. It is also known by its number, because
 * hard links, bind mounts and filesystems that ignore case give it other names. */
struct known_file {
    struct gofer_id id;
    enum rule_kind kind;
};

struct host_tree {
    const char *path;  /* on the host */
    const char *place; /* where the confined gofer sees it; set for a writable tree */
    bool is_writable, is_system, is_alone, is_container_root;
    struct node root;
    struct known_file *known;
    size_t known_count;
    bool knows_directories;
};

/* NULL past the last. */
struct host_tree *tree_at(uint32_t index);
bool trees_any_writable(void);
bool trees_make_container(void);
/* The kinds of rule that name this file. */
unsigned tree_rules_for_file(const struct host_tree *tree, struct gofer_id id);

/* The steps of the start, in order. Each ends in start_failed if it cannot be done. */
void trees_parse(char **arguments);
void trees_open(void);
void trees_finish(void);

/* Tells the supervisor why the gofer cannot start. `tree` is an index, or -1. */
PRINTF_LIKE(2) _Noreturn void start_failed(int tree, const char *format, ...);

/* What follows `dir` and a slash in `path`; "" if they are the same; NULL if it is not inside. */
const char *path_below(const char *dir, const char *path);
