/* AVL trees: the heights of a node's subtrees differ by at most one. */
#include "base/tree.h"

static int height(const struct tree_node *node)
{
    return node ? node->height : 0;
}

static void recompute(const struct tree *tree, struct tree_node *node)
{
    node->height = 1 + MAX(height(node->left), height(node->right));
    if (tree->summarize)
        tree->summarize(node);
}

/* Puts `with` where `old` hangs. */
static void replace(struct tree *tree, const struct tree_node *old, struct tree_node *with)
{
    struct tree_node *parent = old->parent;
    if (!parent)
        tree->root = with;
    else if (parent->left == old)
        parent->left = with;
    else
        parent->right = with;
    if (with)
        with->parent = parent;
}

/* Rotates `child` above its parent. */
static void lift(struct tree *tree, struct tree_node *child)
{
    struct tree_node *parent = child->parent;
    bool is_left = parent->left == child;
    struct tree_node **down = is_left ? &parent->left : &parent->right;
    struct tree_node **inner = is_left ? &child->right : &child->left;
    replace(tree, parent, child);
    *down = *inner;
    if (*down)
        (*down)->parent = parent;
    *inner = parent;
    parent->parent = child;
    recompute(tree, parent);
    recompute(tree, child);
}

void tree_update(struct tree *tree, struct tree_node *node)
{
    for (; node; node = node->parent) {
        recompute(tree, node);
        int lean = height(node->left) - height(node->right);
        if (lean >= -1 && lean <= 1)
            continue;
        struct tree_node *tall = lean > 0 ? node->left : node->right;
        struct tree_node *inner = lean > 0 ? tall->right : tall->left;
        const struct tree_node *outer = lean > 0 ? tall->left : tall->right;
        if (height(inner) > height(outer)) {
            lift(tree, inner);
            tall = inner;
        }
        lift(tree, tall);
        node = tall;
    }
}

void tree_insert(struct tree *tree, struct tree_node *node,
                 bool (*less)(const struct tree_node *a, const struct tree_node *b))
{
    struct tree_node **link = &tree->root, *parent = NULL;
    while (*link) {
        parent = *link;
        link = less(node, parent) ? &parent->left : &parent->right;
    }
    *node = (struct tree_node){.parent = parent};
    *link = node;
    tree_update(tree, node);
}

static struct tree_node *leftmost(struct tree_node *node)
{
    while (node && node->left)
        node = node->left;
    return node;
}

static struct tree_node *rightmost(struct tree_node *node)
{
    while (node && node->right)
        node = node->right;
    return node;
}

void tree_remove(struct tree *tree, struct tree_node *node)
{
    if (!node->left || !node->right) {
        replace(tree, node, node->left ? node->left : node->right);
        tree_update(tree, node->parent);
        return;
    }
    struct tree_node *heir = leftmost(node->right), *lowest = heir;
    if (heir != node->right) {
        lowest = heir->parent;
        replace(tree, heir, heir->right);
        heir->right = node->right;
        heir->right->parent = heir;
    }
    heir->left = node->left;
    heir->left->parent = heir;
    replace(tree, node, heir);
    tree_update(tree, lowest);
}

struct tree_node *tree_first(const struct tree *tree)
{
    return leftmost(tree->root);
}

struct tree_node *tree_next(const struct tree_node *node)
{
    if (node->right)
        return leftmost(node->right);
    while (node->parent && node->parent->right == node)
        node = node->parent;
    return node->parent;
}

struct tree_node *tree_prev(const struct tree_node *node)
{
    if (node->left)
        return rightmost(node->left);
    while (node->parent && node->parent->left == node)
        node = node->parent;
    return node->parent;
}
