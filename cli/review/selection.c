/* Picks the changes that the user named, and finds the renames among them. */
#include <string.h>

#include "cli/review/changes.h"

bool paths_cover(const struct strings *paths, const char *path)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *rest = text_after(path, paths->items[i]);
        if (rest && (rest == path || *rest == '\0' || *rest == '/'))
            return true;
    }
    return false;
}

/* A new directory comes along with whatever is put into it. */
static void select_ancestors(struct changes *changes)
{
    size_t next_gain = changes->count;
    for (size_t i = changes->count; i-- > 0;) {
        struct change *change = &changes->items[i];
        if (next_gain < change->end && change->differs && !S_ISDIR(change->host.mode))
            change->is_selected = true;
        if (change->is_selected && change->guest.mode && !change->withheld)
            next_gain = i;
    }
}

static const struct version *only_version(const struct change *change)
{
    return change->host.mode ? &change->host : &change->guest;
}

static int compare_contents(const struct change *a, const struct change *b)
{
    int types = (int)(only_version(a)->mode & S_IFMT) - (int)(only_version(b)->mode & S_IFMT);
    return types ? types : memcmp(only_version(a)->digest, only_version(b)->digest, DIGEST_BYTES);
}

/* By content; of equal ones, the removed come first, each side in the order of its paths. */
static int compare_candidates(const void *left, const void *right)
{
    const struct change *a = *(struct change *const *)left, *b = *(struct change *const *)right;
    int order = compare_contents(a, b);
    if (order == 0)
        order = (a->guest.mode != 0) - (b->guest.mode != 0);
    return order ? order : (a > b) - (a < b);
}

static bool may_be_renamed(const struct change *change)
{
    if (!change->is_selected || change->withheld || (change->host.mode && change->guest.mode) ||
        S_ISDIR(only_version(change)->mode))
        return false;
    return change->host.mode ? change->status.st_size > 0 : change->node->size > 0;
}

static void pair_renames(struct changes *changes)
{
    struct change **candidates = NULL;
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        if (may_be_renamed(&changes->items[i]))
            APPEND(candidates, count, &changes->items[i]);
    }
    if (count)
        qsort(candidates, count, sizeof(struct change *), compare_candidates);
    for (size_t from = 0, to = 0; to < count; to++) {
        while (compare_contents(candidates[from], candidates[to]) != 0)
            from++;
        if (candidates[to]->guest.mode && candidates[from]->host.mode) {
            candidates[from]->twin = candidates[to];
            candidates[to]->twin = candidates[from++];
        }
    }
    free(candidates);
}

void changes_select(struct changes *changes, const struct strings *paths)
{
    for (size_t i = 0; i < changes->count; i++) {
        struct change *change = &changes->items[i];
        change->is_selected = change->differs && paths_cover(paths, change->path);
    }
    select_ancestors(changes);
    pair_renames(changes);
}
