/* Intrusive balanced (AVL) search trees. A zeroed tree is empty. The caller searches by walking
 * `left` and `right` from `root`. */
#pragma once

#include "base/macros.h"

struct tree_node {
    struct tree_node *left, *right, *parent;
    int height;
};

struct tree {
    struct tree_node *root;
    /* Optional: recomputes what a node sums up about its subtree, children first. */
    void (*summarize)(struct tree_node *node);
};

/* `node` goes after the nodes that it is not less than. */
void tree_insert(struct tree *tree, struct tree_node *node,
                 bool (*less)(const struct tree_node *a, const struct tree_node *b));
void tree_remove(struct tree *tree, struct tree_node *node);
/* Call after changing something in `node` that `summarize` reads. */
void tree_update(struct tree *tree, struct tree_node *node);

/* These return NULL when there is no such node. */
struct tree_node *tree_first(const struct tree *tree);
struct tree_node *tree_next(const struct tree_node *node);
struct tree_node *tree_prev(const struct tree_node *node);
