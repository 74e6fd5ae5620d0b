/* Remembers the project's overlays, to tell the user if changes to them are dropped. */
#include "sentry/fs/projects.h"

#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/overlay/overlay.h"

struct project {
    struct project *next;
    struct inode *root;
};

static struct project *projects;

int projects_add(struct inode *root)
{
    struct project *project = MEM_NEW(struct project);
    if (!project)
        return -ENOMEM;
    *project = (struct project){.next = projects, .root = inode_get(root)};
    projects = project;
    return 0;
}

bool filesystem_is_project(const struct filesystem *fs)
{
    for (const struct project *project = projects; project; project = project->next) {
        if (project->root->fs == fs)
            return true;
    }
    return false;
}

/* What tools rewrite even when they are only asked to look or to run. */
static bool is_cache(const char *dir_name, const char *name)
{
    static const char *const caches[] = {"__pycache__", ".pytest_cache", ".mypy_cache",
                                         ".ruff_cache", ".cache",        ".eslintcache"};
    for (size_t i = 0; i < ARRAY_SIZE(caches); i++) {
        if (strcmp(name, caches[i]) == 0)
            return true;
    }
    return strcmp(dir_name, ".git") == 0 && strcmp(name, "index") == 0;
}

bool projects_changed(void)
{
    for (const struct project *project = projects; project; project = project->next) {
        if (overlay_changed(project->root, is_cache))
            return true;
    }
    return false;
}
