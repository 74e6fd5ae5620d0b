/* Compares a guest's path with the policy's mounts and rules, and with the host. Paths come from
 * the sentry, at any rate, so nothing here leaves memory behind, and nothing is opened. */
#include "cli/audit/view.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/audit/lookup.h"
#include "cli/policy/path_rules.h"
#include "cli/policy/plan.h"

static const struct policy *policy;

void view_setup(const struct policy *complete)
{
    policy = complete;
    path_rules_setup(&policy->gofer_words);
}

bool view_mount_is_host(const struct mount_config *mount)
{
    return mount && (mount->kind == MOUNT_HOST_READ || mount->kind == MOUNT_HOST_WRITE ||
                     mount->kind == MOUNT_HOST_COW);
}

/* A later mount lies on top of an earlier one. */
static const struct mount_config *mount_around(const char *path)
{
    for (size_t i = policy->sandbox.mount_count; i-- > 0;) {
        const struct mount_config *mount = &policy->sandbox.mounts[i];
        if (mount->kind != MOUNT_MAKE_DIRECTORY && mount->kind != MOUNT_MAKE_SYMLINK &&
            path_within(path, mount->path))
            return mount;
    }
    return NULL;
}

/* Fills in the mount and the host's path. Returns whether the guest is shown that place. */
static bool locate(const char *given, struct finding *finding)
{
    char *path = (char *)path_absolute("/", given);
    finding->obstacle = OBSTACLE_NONE;
    finding->mount = mount_around(path);
    const char *base = "";
    const char *rest = path;
    bool is_shown = view_mount_is_host(finding->mount);
    if (is_shown) {
        base = policy->tree_paths.items[finding->mount->tree];
        rest += finding->mount->path[1] ? strlen(finding->mount->path) : 0;
        struct place place = {.only = policy->tree_patterns[finding->mount->tree]};
        is_shown = !*rest || place_admits(&place, rest + 1);
    }
    if (snprintf(finding->path, PATH_MAX, "%s%s", base, rest) >= PATH_MAX)
        finding->path[0] = '\0';
    free(path);
    return is_shown;
}

static bool host_has(struct finding *finding)
{
    char real[PATH_MAX];
    finding->mode = lookup_on_host(&policy->tree_paths, finding->path, real);
    return S_ISREG(finding->mode) || S_ISDIR(finding->mode) || S_ISSOCK(finding->mode);
}

/* Whether the host has the directory for a new file, and the guest does not. */
static bool host_has_parent(struct finding *finding)
{
    char *slash = strrchr(finding->path, '/');
    if (!slash || slash == finding->path)
        return false;
    *slash = '\0';
    for (size_t i = 0; i < policy->sandbox.mount_count; i++) {
        if (path_within(policy->sandbox.mounts[i].path, finding->path))
            return false;
    }
    return host_has(finding);
}

void view_judge_missing(const char *path, bool changes, bool follows_links, struct finding *finding)
{
    char real[PATH_MAX];
    bool is_shown = locate(path, finding);
    if (is_shown && follows_links && lookup_on_host(&policy->tree_paths, finding->path, real) &&
        strcmp(real, finding->path) != 0 && !path_is_hidden(finding->path))
        is_shown = locate(real, finding);
    if (path_within(finding->path, "/proc") || path_within(finding->path, "/sys") ||
        path_within(finding->path, "/dev"))
        return;
    if (path_is_hidden(finding->path)) {
        if (changes || host_has(finding))
            finding->obstacle = OBSTACLE_HIDDEN;
    } else if (!is_shown && (host_has(finding) || (changes && host_has_parent(finding)))) {
        finding->obstacle = OBSTACLE_NOT_SHOWN;
    }
}

void view_judge_read_only(const char *path, struct finding *finding)
{
    bool is_protected = locate(path, finding) && finding->mount->kind != MOUNT_HOST_READ &&
                        path_is_protected(finding->path);
    finding->obstacle = is_protected ? OBSTACLE_PROTECTED : OBSTACLE_READ_ONLY;
}

const char *obstacle_name(enum obstacle obstacle)
{
    static const char *const names[] = {
        [OBSTACLE_NOT_SHOWN] = "not-shown",   [OBSTACLE_HIDDEN] = "hidden",
        [OBSTACLE_PROTECTED] = "protected",   [OBSTACLE_READ_ONLY] = "read-only",
        [OBSTACLE_PERMISSION] = "permission",
    };
    return names[obstacle];
}
