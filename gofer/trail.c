/* A small table of open directories for each channel's thread. */
#include "gofer/trail.h"

#include <string.h>
#include <sys/stat.h>

#include "base/host.h"
#include "gofer/trees.h"

#define TRAIL_STEPS 12
#define TRAIL_PATH_MAX 240

struct step {
    int64_t valid_until_ns;
    uint64_t request; /* the last one to use it */
    size_t length;
    char path[TRAIL_PATH_MAX];
    struct node node;
};

static _Thread_local struct {
    int64_t now_ns;
    int64_t oldest_ns; /* the earliest expiry that the path being resolved rests on */
    uint64_t request;
    struct step steps[TRAIL_STEPS];
} trail;

void trail_begin_request(void)
{
    trail.now_ns = host_monotonic_ns();
    trail.oldest_ns = trail.now_ns + TRAIL_VALID_NS;
    trail.request++;
}

static bool leads_toward(const struct step *step, const struct host_tree *tree, const char *path)
{
    return step->valid_until_ns > trail.now_ns && step->node.tree == tree &&
           strncmp(path, step->path, step->length) == 0 &&
           (!path[step->length] || (path[step->length] == '/' && path[step->length + 1]));
}

size_t trail_follow(const char *path, struct node *node)
{
    struct step *best = NULL;
    for (struct step *step = trail.steps; step < trail.steps + TRAIL_STEPS; step++) {
        if ((!best || step->length > best->length) && leads_toward(step, node->tree, path))
            best = step;
    }
    if (!best)
        return 0;
    best->request = trail.request;
    trail.oldest_ns = MIN(trail.oldest_ns, best->valid_until_ns);
    *node = best->node;
    node->owns_fd = false;
    return best->length + (path[best->length] != '\0');
}

void trail_add(struct node *node, const char *path, size_t length)
{
    if (node->tree->is_writable || !S_ISDIR(node->attr.mode) || length > TRAIL_PATH_MAX)
        return;
    struct step *step = trail.steps;
    for (struct step *other = step + 1; other < trail.steps + TRAIL_STEPS; other++)
        step = other->request < step->request ? other : step;
    if (step->request == trail.request)
        return;
    node_cleanup(&step->node);
    step->valid_until_ns = trail.oldest_ns;
    step->request = trail.request;
    step->length = length;
    memcpy(step->path, path, length);
    step->node = *node;
    node->owns_fd = false;
}
