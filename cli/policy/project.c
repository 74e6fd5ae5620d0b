/* The project, and the files in it through which a guest could run code on the host.
 */
#include <string.h>
#include <sys/stat.h>

#include "cli/policy/plan.h"
#include "cli/policy/repository.h"
#include "cli/review/host_runs.h"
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

void plan_git_directory(struct plan *plan)
{
    const char *top = plan->work_tree;
    const struct place *holder = top ? plan_holder(plan, top) : NULL;
    if (!holder || !plan_shows(plan, top) || (!holder->flag && !holder->mount.is_project))
        return;
    struct repository repository = repository_at(top);
    if (!repository.own || plan_shows(plan, repository.common))
        return;
    enum mount_kind kind = holder->mount.kind;
    if (!repository_is_genuine(&repository) || plan_exposes_home(plan, repository.common)) {
        log_notice("the git directory \"%s\" is not shown, because it does not name this project "
                   "as its work tree; if you trust it, show it with %s",
                   repository.common, kind == MOUNT_HOST_WRITE ? "--write" : "--cow");
        return;
    }
    bool is_project = holder->mount.is_project;
    struct place *place = plan_show(plan, repository.common, repository.common, NULL);
    place->mount.kind = kind;
    place->mount.is_project = is_project;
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
        if (is_open_to_change(plan, route.links.items[i]))
            strings_add_pair(gofer_words, GOFER_PROTECT, route.links.items[i]);
    }
}

/* Protects `path`, but for the directory `spared` if that lies in it. */
static void protect_around(const struct plan *plan, const char *path, const char *spared,
                           struct strings *gofer_words)
{
    if (!spared || !path_within(spared, path)) {
        protect(plan, "/", path, gofer_words);
    } else if (strcmp(spared, path) != 0) {
        struct strings entries = directory_paths(path);
        for (size_t i = 0; i < entries.count; i++)
            protect_around(plan, entries.items[i], spared, gofer_words);
    }
}

static bool holds_git_directories(const char *name)
{
    return strcmp(name, "worktrees") == 0 || strcmp(name, "modules") == 0;
}

/* The project may be a worktree or a submodule of that repository. */
static void protect_git_directory(const struct plan *plan, const char *git,
                                  struct strings *gofer_words)
{
    struct repository project =
        plan->work_tree ? repository_at(plan->work_tree) : (struct repository){0};
    const char *spared = project.own;
    for (size_t i = 0; i < host_run_count; i++) {
        const char *path = path_absolute(git, host_runs[i].path);
        if (host_runs[i].place == IN_GIT_DIRECTORY)
            protect_around(plan, path, holds_git_directories(host_runs[i].path) ? spared : NULL,
                           gofer_words);
    }
}

/* Git on the host runs commands from a nested repository once it is in the index. A directory that
 * is named as a tree of its own may have them, as builds that clone their dependencies need. */
static void protect_nested_repositories(struct plan *plan, const char *top)
{
    for (size_t i = 0; i < plan->place_count; i++) {
        struct place *place = &plan->places[i];
        if (place->mount.kind != MOUNT_HOST_WRITE || !path_within(top, place->host))
            continue;
        const char *below = escape_wildcards(top + strlen(place->host));
        const char *glob = text_format("%s/*/**/.[gG][iI][tT]", below);
        strings_add(&place->protected_globs, glob + (*glob == '/'));
    }
}

static void protect_work_tree(struct plan *plan, const char *top, struct strings *gofer_words)
{
    struct stat status;
    if (lstat(path_absolute(top, ".git"), &status) < 0)
        return;
    if (!S_ISDIR(status.st_mode))
        protect(plan, top, ".git", gofer_words);
    /* With this, git would take the top for a bare repository once ".git" is damaged. */
    protect(plan, top, "HEAD", gofer_words);
    protect_nested_repositories(plan, top);

    struct repository repository = repository_at(top);
    if (!repository.own)
        return;
    protect_git_directory(plan, repository.own, gofer_words);
    if (strcmp(repository.own, repository.common) != 0)
        protect_git_directory(plan, repository.common, gofer_words);
    struct strings settings = repository_settings(&repository);
    for (size_t i = 0; i < settings.count; i++)
        protect(plan, "/", settings.items[i], gofer_words);
}

static void protect_other_tools(const struct plan *plan, struct strings *gofer_words)
{
    if (!path_exists(plan->work_tree, ".git"))
        protect(plan, plan->work_tree, ".git", gofer_words);
    for (size_t i = 0; i < host_run_count; i++) {
        if (host_runs[i].place == IN_WORK_TREE)
            protect(plan, plan->work_tree, host_runs[i].path, gofer_words);
    }
}

void plan_protect_git(struct plan *plan, struct strings *gofer_words)
{
    struct strings tops = {0};
    for (size_t i = 0; i < plan->place_count; i++) {
        const char *host = plan->places[i].host;
        if (plan->places[i].mount.kind != MOUNT_HOST_WRITE)
            continue;
        if (plan->work_tree)
            strings_add_once(&tops, plan->work_tree);
        strings_add_once(&tops, strcmp(basename(host), ".git") == 0 ? path_parent(host) : host);
    }
    for (size_t i = 0; i < tops.count; i++)
        protect_work_tree(plan, tops.items[i], gofer_words);
    if (plan->options->write_project && plan->work_tree)
        protect_other_tools(plan, gofer_words);
    /* Through these a guest could loosen its next run. */
    const struct options *options = plan->options;
    if (options->policy_file)
        protect(plan, "/", path_from_here(options->policy_file), gofer_words);
    for (size_t i = 0; i < options->variable_files.count; i++)
        protect(plan, "/", path_from_here(options->variable_files.items[i]), gofer_words);
}
