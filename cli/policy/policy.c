/* Lays the user's options over the default policy, and words the result for sentry and gofer. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/limits/limits.h"
#include "cli/own_limits.h"
#include "cli/policy/plan.h"
#include "gofer/policy.h"

#define DEFAULT_HOSTNAME "stockade"

/* Removes the default places that a tree of the user's at `path` speaks for. */
static void clear_defaults(struct plan *plan, const struct mount_option *option, const char *path)
{
    bool is_same_place = option->host && !option->guest;
    for (size_t i = plan->place_count; i-- > 0;) {
        const struct place *place = &plan->places[i];
        if (place->flag || place->is_essential || !path_within(place->mount.path, path))
            continue;
        bool stays = is_same_place ? place->mount.is_project && option->kind != MOUNT_HOST_WRITE
                                   : place->mount.kind < MOUNT_MAKE_DIRECTORY;
        if (!stays)
            plan_remove(plan, i);
    }
}

static void add_user_mount(struct plan *plan, const struct mount_option *option)
{
    if (option->host)
        plan_check_named(plan, option->host, option->flag, option->kind == MOUNT_HOST_WRITE);
    const char *host = option->host ? realpath(option->host, NULL) : NULL;
    if (option->host && !host)
        FAIL("cannot show \"%s\": %s; check the path given to %s", option->host, error_text(errno),
             option->flag);
    const char *path = option->guest ? path_absolute("/", option->guest) : host;
    if (option->guest && strcmp(path, "/") == 0)
        FAIL("%s cannot replace the root directory; use --rootfs", option->flag);

    clear_defaults(plan, option, path);
    struct place *place = plan_add(plan, option->kind, path, 01777);
    place->host = host;
    place->flag = option->flag;
    place->mount.size = option->size;
    if (!option->guest)
        plan_add_link(plan, path_absolute("/", path_from_here(option->host)), host);
}

/* The store turns it from a tmpfs into the cache. */
static void add_cache(struct plan *plan, const struct cache_option *cache)
{
    add_user_mount(plan, &(struct mount_option){
                             .flag = "--cache", .kind = MOUNT_TMPFS, .guest = cache->guest});
    struct place *place = &plan->places[plan->place_count - 1];
    place->mount.mode = 0755;
    plan_give_to_guest(plan, place);
}

static bool lies_in_gap(const struct plan *plan, const char *path)
{
    return plan_holder(plan, path_parent(path))->mount.kind == MOUNT_TMPFS;
}

/* Whatever leads from the home to a place in it is the guest's own, so that it can add caches. */
static void fill_gaps(struct plan *plan)
{
    for (size_t i = plan->place_count; i-- > 0;) {
        if (plan->places[i].fills_gap && !lies_in_gap(plan, plan->places[i].mount.path))
            plan_remove(plan, i);
    }
    struct strings parents = {0};
    for (size_t i = 0; i < plan->place_count; i++) {
        const char *path = plan->places[i].mount.path;
        while (path_within(path = path_parent(path), plan->home)) {
            const struct place *holder = plan_holder(plan, path);
            if (holder->mount.kind == MOUNT_TMPFS && strcmp(holder->mount.path, path) != 0)
                strings_add(&parents, path);
        }
    }
    for (size_t i = 0; i < parents.count; i++) {
        plan_give_to_guest(plan, plan_add(plan, MOUNT_MAKE_DIRECTORY, parents.items[i], 0755));
    }
}

static const char *choose_workdir(const struct plan *plan)
{
    const char *start = plan->options->rootfs ? "/" : plan->home;
    const struct place *holder = plan->cwd ? plan_holder(plan, plan->cwd) : NULL;
    if (holder && plan_shows(plan, plan->cwd) && (holder->flag || holder->mount.is_project))
        start = plan->cwd;
    return plan->options->workdir ? path_absolute(start, plan->options->workdir) : start;
}

static uint32_t add_tree(const struct place *place, struct policy *policy)
{
    if (policy->tree_paths.count == GOFER_TREES_MAX)
        FAIL("cannot show more than %d host paths; show a directory that holds several of them",
             GOFER_TREES_MAX);
    struct strings *words = &policy->gofer_words;
    if (place->mount.kind == MOUNT_HOST_WRITE)
        strings_add(words, GOFER_WRITE);
    else
        strings_add(words, place->is_system ? GOFER_SYSTEM : GOFER_READ);
    strings_add(words, place->host);
    for (size_t i = 0; i < place->only.count; i++)
        strings_add_pair(words, GOFER_ONLY, place->only.items[i]);
    for (size_t i = 0; i < place->protected_globs.count; i++)
        strings_add_pair(words, GOFER_PROTECT_GLOB, place->protected_globs.items[i]);
    size_t count = policy->tree_paths.count;
    APPEND(policy->tree_patterns, count, place->only);
    strings_add(&policy->tree_flags, place->flag);
    strings_add(&policy->tree_paths, place->host);
    return (uint32_t)policy->tree_paths.count - 1;
}

/* A parent sorts before all that is in it. */
static int compare_places(const void *left, const void *right)
{
    return strcmp(((const struct place *)left)->mount.path,
                  ((const struct place *)right)->mount.path);
}

static void list_mounts(struct plan *plan, struct policy *policy)
{
    qsort(plan->places, plan->place_count, sizeof(*plan->places), compare_places);
    for (size_t i = 0; i < plan->place_count; i++) {
        struct place *place = &plan->places[i];
        if (place->host)
            place->mount.tree = add_tree(place, policy);
        APPEND(policy->mounts, policy->sandbox.mount_count, place->mount);
    }
    policy->sandbox.mounts = policy->mounts;
}

static void set_limits(const struct options *options, struct sandbox_config *sandbox)
{
    limits_configure(options, sandbox);

    for (int resource = 0; resource < LINUX_RLIM_NLIMITS; resource++)
        sandbox->rlimits[resource] = own_limit_at_start(resource);
    for (size_t i = 0; i < options->limit_count; i++)
        sandbox->rlimits[options->limits[i].resource] = options->limits[i].value;
}

/* A guest that could write there may have put a link in place of a stored sandbox's directory. */
static const char *find_directory(const struct options *options)
{
    if (!options->project)
        return getcwd(NULL, 0);
    const char *real = realpath(options->project, NULL);
    if (real ? strcmp(real, options->project) != 0 : !options->no_project)
        FAIL("cannot use the sandbox's directory \"%s\": %s; name another with --project",
             options->project, real ? "it now leads through a link" : error_text(errno));
    return options->project;
}

void policy_make(const struct options *options, struct policy *policy)
{
    struct sandbox_config *sandbox = &policy->sandbox;
    sandbox->argv = options->command;
    sandbox->hostname = options->hostname ? options->hostname : DEFAULT_HOSTNAME;
    sandbox->strace = options->strace;
    sandbox->no_patch = options->no_patch;
    sandbox->umask = umask(0);
    umask(sandbox->umask);
    set_limits(options, sandbox);

    struct plan plan = {.options = options,
                        .sandbox = sandbox,
                        .network = &policy->network,
                        .cwd = find_directory(options)};
    plan_identity(&plan);
    plan_find_work_tree(&plan);
    plan_system(&plan);
    plan_home(&plan);
    plan_project(&plan);
    plan_toolchains(&plan);
    plan_network(&plan);
    if (options->write_project && plan.project)
        add_user_mount(&plan, &(struct mount_option){.flag = "--write-project",
                                                     .kind = MOUNT_HOST_WRITE,
                                                     .host = plan.project});
    for (size_t i = 0; i < options->mount_count; i++)
        add_user_mount(&plan, &options->mounts[i]);
    for (size_t i = 0; i < options->cache_count; i++)
        add_cache(&plan, &options->caches[i]);
    plan_git_directory(&plan);
    plan_sockets(&plan);
    plan_hide(&plan, &policy->gofer_words);
    plan_protect_git(&plan, &policy->gofer_words);
    fill_gaps(&plan);

    plan_environment(&plan);
    sandbox->cwd = choose_workdir(&plan);
    list_mounts(&plan, policy);
    plan_check_secrets(&plan);
}
