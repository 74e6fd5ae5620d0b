/* The project, and the parts of a git repository through which a guest could run code on the host.
 */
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
        plan->project = find_project(plan);
        plan_show(plan, plan->project, plan->project, NULL)->mount.is_project = true;
    }
}

static bool is_named_writable(const struct plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->place_count; i++) {
        const struct place *place = &plan->places[i];
        if (place->mount.kind == MOUNT_HOST_WRITE && path_within(place->host, path))
            return true;
    }
    return false;
}

static void protect(const struct plan *plan, const char *path, struct strings *gofer_words)
{
    if (is_named_writable(plan, path))
        return;
    strings_add(gofer_words, GOFER_PROTECT);
    strings_add(gofer_words, path);
    const char *real = realpath(path, NULL);
    if (real && strcmp(real, path) != 0) {
        strings_add(gofer_words, GOFER_PROTECT);
        strings_add(gofer_words, real);
    }
}

static void protect_repository(const struct plan *plan, const char *git,
                               struct strings *gofer_words)
{
    /* "commondir" would send git to another directory for the other three. */
    static const char *const names[] = {"hooks", "config", "config.worktree", "commondir"};
    struct stat status;
    if (lstat(git, &status) < 0)
        return;
    if (!S_ISDIR(status.st_mode)) {
        protect(plan, git, gofer_words);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        protect(plan, path_absolute(git, names[i]), gofer_words);
}

void plan_protect_git(const struct plan *plan, struct strings *gofer_words)
{
    for (size_t i = 0; i < plan->place_count; i++) {
        const struct place *place = &plan->places[i];
        if (place->mount.kind != MOUNT_HOST_WRITE)
            continue;
        bool is_git = strcmp(basename(place->host), ".git") == 0;
        protect_repository(plan, is_git ? place->host : path_absolute(place->host, ".git"),
                           gofer_words);
        if (plan->project && path_within(path_parent(plan->project), place->host))
            protect_repository(plan, path_absolute(plan->project, ".git"), gofer_words);
    }
}
