/* Three search trees over the same locks. The one by start is an interval tree. */
#include "sentry/vfs/lock_set.h"

#include "abi/fs.h"

#define LOCK_OF(node, order) container_of(node, struct lock, order)

static const struct lock_reach no_reach = {.end = -1, .others_end = -1};

static int64_t end_without(struct lock_reach reach, const void *owner)
{
    return reach.owner == owner ? reach.others_end : reach.end;
}

static struct lock_reach join(struct lock_reach a, struct lock_reach b)
{
    struct lock_reach joined = a.end >= b.end ? a : b;
    joined.others_end = MAX(end_without(a, joined.owner), end_without(b, joined.owner));
    return joined;
}

static struct lock_reach own_reach(const struct lock *lock, bool only_writes)
{
    if (only_writes && lock->type != LINUX_F_WRLCK)
        return no_reach;
    return (struct lock_reach){.owner = lock->owner, .end = lock->end, .others_end = -1};
}

static struct lock_reach subtree_reach(const struct tree_node *node, bool only_writes)
{
    if (!node)
        return no_reach;
    return only_writes ? LOCK_OF(node, by_start)->write_reach : LOCK_OF(node, by_start)->any_reach;
}

static struct lock_reach sum_reach(const struct tree_node *node, bool only_writes)
{
    struct lock_reach below =
        join(subtree_reach(node->left, only_writes), subtree_reach(node->right, only_writes));
    return join(below, own_reach(LOCK_OF(node, by_start), only_writes));
}

static void summarize(struct tree_node *node)
{
    LOCK_OF(node, by_start)->any_reach = sum_reach(node, false);
    LOCK_OF(node, by_start)->write_reach = sum_reach(node, true);
}

static bool start_less(const struct tree_node *a, const struct tree_node *b)
{
    return LOCK_OF(a, by_start)->start < LOCK_OF(b, by_start)->start;
}

static bool ends_before(const struct lock *lock, const void *owner, int64_t position)
{
    return lock->owner == owner ? lock->end < position : (uintptr_t)lock->owner < (uintptr_t)owner;
}

static bool owner_less(const struct tree_node *a, const struct tree_node *b)
{
    const struct lock *other = LOCK_OF(b, by_owner);
    return ends_before(LOCK_OF(a, by_owner), other->owner, other->end);
}

static bool file_less(const struct tree_node *a, const struct tree_node *b)
{
    return (uintptr_t)LOCK_OF(a, by_file)->file < (uintptr_t)LOCK_OF(b, by_file)->file;
}

void lock_set_add(struct lock_set *set, struct lock *lock)
{
    set->by_start.summarize = summarize;
    tree_insert(&set->by_start, &lock->by_start, start_less);
    tree_insert(&set->by_owner, &lock->by_owner, owner_less);
    tree_insert(&set->by_file, &lock->by_file, file_less);
}

void lock_set_remove(struct lock_set *set, struct lock *lock)
{
    tree_remove(&set->by_start, &lock->by_start);
    tree_remove(&set->by_owner, &lock->by_owner);
    tree_remove(&set->by_file, &lock->by_file);
}

void lock_set_update(struct lock_set *set, struct lock *lock)
{
    tree_update(&set->by_start, &lock->by_start);
}

struct lock *lock_set_first(const struct lock_set *set)
{
    struct tree_node *node = tree_first(&set->by_start);
    return node ? LOCK_OF(node, by_start) : NULL;
}

struct lock *lock_set_next(const struct lock *lock)
{
    struct tree_node *node = tree_next(&lock->by_start);
    return node ? LOCK_OF(node, by_start) : NULL;
}

const struct lock *lock_set_conflict(const struct lock_set *set, const struct lock *request)
{
    bool only_writes = request->type == LINUX_F_RDLCK;
    const struct tree_node *node = request->type == LINUX_F_UNLCK ? NULL : set->by_start.root;
    while (node) {
        const struct lock *lock = LOCK_OF(node, by_start);
        if (end_without(subtree_reach(node->left, only_writes), request->owner) >= request->start)
            node = node->left;
        else if (end_without(own_reach(lock, only_writes), request->owner) >= request->start)
            return lock->start <= request->end ? lock : NULL;
        else
            node = node->right;
    }
    return NULL;
}

struct lock *lock_set_owned_from(const struct lock_set *set, const void *owner, int64_t position)
{
    struct lock *found = NULL;
    for (struct tree_node *node = set->by_owner.root; node;) {
        if (ends_before(LOCK_OF(node, by_owner), owner, position)) {
            node = node->right;
        } else {
            found = LOCK_OF(node, by_owner);
            node = node->left;
        }
    }
    return found && found->owner == owner ? found : NULL;
}

const struct lock *lock_set_taken_through(const struct lock_set *set, const struct file *file)
{
    for (const struct tree_node *node = set->by_file.root; node;) {
        const struct lock *lock = LOCK_OF(node, by_file);
        if (lock->file == file)
            return lock;
        node = (uintptr_t)file < (uintptr_t)lock->file ? node->left : node->right;
    }
    return NULL;
}
