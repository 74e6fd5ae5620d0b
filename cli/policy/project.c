/* The project, and the parts of a git repository through which a guest could run code on the host.
 */
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/policy/plan.h"
#include "gofer/policy.h"

/* The git work tree around the current directory, else that directory. A ".git" that a stranger
 * left further up, as anyone can in /tmp, does not widen it. */
static const char *find_project(const struct plan *plan)
{
    struct stat start;
    if (stat(plan->cwd, &start) < 0)
        return plan->cwd;
    for (const char *top = plan->cwd; !plan_exposes_home(plan, top); top = path_parent(top)) {
        struct stat git;
        if (lstat(path_absolute(top, ".git"), &git) == 0)
            return git.st_uid == start.st_uid || git.st_uid == plan->sandbox->host_uid ? top
                                                                                       : plan->cwd;
    }
    return plan->cwd;
}

static bool is_kernel_view(const char *path)
{
    return path_within(path, "/proc") || path_within(path, "/sys") ||
           (path_within(path, "/dev") && !text_after(path, "/dev/shm/"));
}

void plan_find_work_tree(struct plan *plan)
{
    if (plan->cwd && !plan_exposes_home(plan, plan->cwd) && !is_kernel_view(plan->cwd))
        plan->work_tree = find_project(plan);
}

void plan_project(struct plan *plan)
{
    if (plan->options->no_project)
        return;
    if (!plan->cwd) {
        log_notice("no project is shown, because the current directory is gone");
    } else if (plan_exposes_home(plan, plan->cwd)) {
        log_notice("\"%s\" is not shown as the project, because it holds your whole home; run from "
                   "a directory of its own, or name what to show with --read or --cow",
                   plan->cwd);
    } else if (is_kernel_view(plan->cwd)) {
        log_notice("\"%s\" is not shown as the project, because the sandbox has its own",
                   plan->cwd);
    } else {
        plan->project = plan->work_tree;
        plan_show(plan, plan->project, plan->project, NULL)->mount.is_project = true;
    }
}

/* Whether a writable tree holds `path`, and none is named at or below it. */
static bool is_open_to_change(const struct plan *plan, const char *path)
{
    bool is_held = false;
    for (size_t i = 0; i < plan->place_count; i++) {
        const struct place *place = &plan->places[i];
        if (place->mount.kind != MOUNT_HOST_WRITE)
            continue;
        if (path_within(place->host, path))
            return false;
        is_held |= path_within(path, place->host);
    }
    return is_held;
}

/* Protects where `name` leads, and each link on the way. */
static void protect(const struct plan *plan, const char *directory, const char *name,
                    struct strings *gofer_words)
{
    struct route route = route_of(directory, name);
    strings_add(&route.links, route.end);
    for (size_t i = 0; i < route.links.count; i++) {
        if (is_open_to_change(plan, route.links.items[i])) {
            strings_add(gofer_words, GOFER_PROTECT);
            strings_add(gofer_words, route.links.items[i]);
        }
    }
}

/* The real path that git's pointer file `name` holds after `prefix`; or NULL. */
static const char *read_pointer(const char *directory, const char *name, const char *prefix)
{
    const char *path = path_absolute(directory, name);
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > PATH_MAX)
        return NULL;
    const char *text = text_read_file(path);
    const char *named = text ? text_after(text, prefix) : NULL;
    return named ? route_of(directory, text_format("%.*s", (int)strcspn(named, "\r\n"), named)).end
                 : NULL;
}

static void protect_git_directory(const struct plan *plan, const char *git,
                                  struct strings *gofer_words)
{
    /* "commondir" would send git to another directory for the others. A lock file is what git on
     * the host renames to the name without it. */
    static const char *const names[] = {
        "hooks", "config", "config.lock", "config.worktree", "config.worktree.lock", "commondir"};
    for (size_t i = 0; git && i < ARRAY_SIZE(names); i++)
        protect(plan, git, names[i], gofer_words);
}

static void protect_work_tree(const struct plan *plan, const char *top, struct strings *gofer_words)
{
    const char *git = path_absolute(top, ".git");
    struct stat status;
    if (lstat(git, &status) < 0)
        return;
    if (!S_ISDIR(status.st_mode)) {
        protect(plan, top, ".git", gofer_words);
        git = read_pointer(top, ".git", "gitdir: ");
    }
    protect_git_directory(plan, git, gofer_words);
    protect_git_directory(plan, git ? read_pointer(git, "commondir", "") : NULL, gofer_words);
}

void plan_protect_git(const struct plan *plan, struct strings *gofer_words)
{
    struct strings tops = {0};
    for (size_t i = 0; i < plan->place_count; i++) {
        const char *host = plan->places[i].host;
        if (plan->places[i].mount.kind != MOUNT_HOST_WRITE)
            continue;
        if (tops.count == 0 && plan->work_tree)
            strings_add(&tops, plan->work_tree);
        const char *top = strcmp(basename(host), ".git") == 0 ? path_parent(host) : host;
        if (!plan->work_tree || strcmp(top, plan->work_tree) != 0)
            strings_add(&tops, top);
    }
    for (size_t i = 0; i < tops.count; i++)
        protect_work_tree(plan, tops.items[i], gofer_words);
}
