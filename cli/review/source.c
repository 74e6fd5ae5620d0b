/* Turns a sandbox's stored layers into guest_nodes. Which host directories they belong to is
 * decided by its settings, which the sentry cannot write. */
#include "cli/review/source.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/named/named.h"
#include "cli/policy/path_rules.h"
#include "cli/policy/plan.h"
#include "cli/review/nodes.h"
#include "cli/store/files.h"
#include "cli/store/state.h"
#include "cli/store/view.h"

#define OWN_DIRECTORY "review"

static struct view view;
static struct policy policy;
static struct strings excluded; /* other mounts and our own files, where they lie in the project */

int source_open_data(const struct guest_node *node)
{
    return view_open_data(&view, node->stored);
}

const struct layer_origin *source_origin(const struct layer_origin *top, const char *path)
{
    if (!strchr(path, '/'))
        return top && *path ? layer_find_origin(&view.index, top, path) : top;
    struct strings names = text_split(path, '/');
    for (size_t i = 0; top && i < names.count; i++)
        top = layer_find_origin(&view.index, top, names.items[i]);
    return top;
}

int64_t origin_time_ns(const struct layer_origin *origin)
{
    return origin ? time_ns((struct timespec){origin->stamp.ctime.sec, origin->stamp.ctime.nsec})
                  : 0;
}

bool source_excludes(const char *path)
{
    return strings_has(&excluded, path) || path_is_hidden(path);
}

static uint64_t size_of(const struct guest_node *node)
{
    if (node->uses_host || S_ISDIR(node->mode))
        return 0;
    if (!(node->stored->attr.flags & LAYER_BLOB))
        return node->stored->data.length;
    struct stat status;
    AUTO(fd) int fd = source_open_data(node);
    if (fd < 0 || fstat(fd, &status) < 0)
        FAIL("cannot read the sandbox's \"%s\": %s", node->name, error_text(fd < 0 ? fd : errno));
    return (uint64_t)status.st_size;
}

static int compare_nodes(const void *left, const void *right)
{
    return strcmp(((const struct guest_node *)left)->name,
                  ((const struct guest_node *)right)->name);
}

/* `here` is the origin at the node's own path. */
static struct guest_node convert(const char *name, const struct layer_node *stored,
                                 const struct layer_origin *here, unsigned depth)
{
    struct guest_node node = {.name = name, .stored = stored};
    if (!stored)
        return node;
    if (depth > REVIEW_DEPTH_MAX)
        FAIL("the sandbox's \"%s\" is more than %d directories deep; remove it there", name,
             REVIEW_DEPTH_MAX);
    const struct layer_origin *origin = stored->origin;
    node.mode = origin && !(stored->attr.flags & (LAYER_OWN_ATTR | LAYER_OWN_DATA))
                    ? origin->stamp.mode
                    : stored->attr.mode;
    node.uses_host = origin && (S_ISDIR(node.mode) || !(stored->attr.flags & LAYER_OWN_DATA));
    bool is_host_link =
        origin && here && !S_ISDIR(node.mode) && origin->stamp.ino == here->stamp.ino;
    if (!(node.mode & S_IFMT) || (node.uses_host && origin != here && !is_host_link))
        FAIL("the sandbox's \"%s\" is malformed, or stands for a host file elsewhere; remove it "
             "there",
             name);
    node.size = size_of(&node);
    if (!S_ISDIR(node.mode))
        return node;

    list_for_each (entry, &stored->entries, struct layer_entry, link) {
        if (entry->node && entry->node->attr.flags & LAYER_MADE)
            continue;
        struct guest_node child =
            convert(entry->name, entry->node, source_origin(here, entry->name), depth + 1);
        APPEND(node.children, node.child_count, child);
    }
    if (node.child_count) {
        qsort(node.children, node.child_count, sizeof(node), compare_nodes);
        struct guest_node *fitted = reallocarray(node.children, node.child_count, sizeof(node));
        node.children = fitted ? fitted : node.children;
    }
    return node;
}

static int open_directory(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        FAIL("cannot open \"%s\": %s", path, error_text(errno));
    return fd;
}

static struct side open_layer(const char *path, struct guest_node *top)
{
    struct side side = {.path = path, .fd = open_directory(path)};
    const struct layer *layer = layer_find(&view.index, path);
    if (layer) {
        side.origin = layer->root->origin;
        *top = convert("", layer->root, side.origin, 0);
        side.node = top;
    }
    return side;
}

/* It has no node if the guest has put something else in the directory's place. */
static struct side open_below(const struct side *outer, const char *path)
{
    const char *rest = path + strlen(outer->path);
    rest += *rest == '/';
    const struct guest_node *node = node_at(outer->node, rest);
    return (struct side){.path = path,
                         .fd = open_directory(path),
                         .node = node && S_ISDIR(node->mode) ? node : NULL,
                         .origin = source_origin(outer->origin, rest)};
}

/* Only where the project is and what is hidden matter, so the rest must not make this fail. */
static const char *make_policy(const char *name)
{
    static struct options stored, options;
    if (!named_load(name, &stored))
        return NULL;
    options = (struct options){.command = stored.command,
                               .project = stored.project,
                               .hidden = stored.hidden,
                               .no_project = stored.no_project,
                               .write_project = stored.write_project};
    for (size_t i = 0; i < stored.mount_count; i++) {
        if (!stored.mounts[i].host || access(stored.mounts[i].host, F_OK) == 0)
            APPEND(options.mounts, options.mount_count, stored.mounts[i]);
    }
    log_set_quiet(true);
    policy_make(&options, &policy);
    log_set_quiet(false);
    path_rules_setup(&policy.gofer_words);
    for (size_t i = 0; i < stored.cache_count; i++)
        strings_add(&excluded, path_absolute("/", stored.caches[i].guest));
    struct strings states = state_paths();
    for (size_t i = 0; i < states.count; i++)
        strings_add(&excluded, route_of("/", states.items[i]).end);
    if (stored.audit)
        strings_add(&excluded, route_of("/", stored.audit).end);
    return stored.project;
}

/* The mount of the project, or of its git directory, that holds `path`; or NULL. */
static const char *project_mount(const char *path)
{
    const char *found = NULL;
    for (size_t i = 0; path && i < policy.sandbox.mount_count; i++) {
        const struct mount_config *mount = &policy.mounts[i];
        if (mount->is_project && mount->kind == MOUNT_HOST_COW && path_within(path, mount->path))
            found = mount->path;
    }
    return found;
}

static void open_repository(struct review_source *source)
{
    static struct guest_node top;
    struct repository repository = repository_at(source->project.path);
    if (!repository_is_genuine(&repository) || source_excludes(repository.common) ||
        !project_mount(repository.common) || !path_exists(repository.own, ".") ||
        !path_within(repository.own, repository.common))
        return;
    source->repository = repository;
    source->git_common = path_within(repository.common, source->project.path)
                             ? open_below(&source->project, repository.common)
                             : open_layer(repository.common, &top);
    source->git_own = open_below(&source->git_common, repository.own);
}

void source_open(const char *name, struct review_source *source)
{
    static struct guest_node top;
    state_require(name);
    const char *project = project_mount(make_policy(name));
    if (!project)
        FAIL("sandbox \"%s\" keeps no changes to a project: it has none, or an option shows it in "
             "another way; `stockade cp` copies any of its files",
             name);
    for (size_t i = 0; i < policy.sandbox.mount_count; i++) {
        const char *path = policy.mounts[i].path;
        if (path_within(path, project) && strcmp(path, project) != 0)
            strings_add(&excluded, path);
    }

    source->own_directory = path_in(state_sandbox_path(name), OWN_DIRECTORY);
    int err =
        mkdir(source->own_directory, STATE_DIRECTORY_MODE) < 0 && errno != EEXIST ? -errno : 0;
    source->own_fd = err < 0 ? err : files_lock(source->own_directory, LOCK_EX, WAIT_FOREVER);
    if (source->own_fd < 0)
        FAIL("cannot use \"%s\": %s", source->own_directory, error_text(source->own_fd));
    view_open(&view, name, NULL);
    source->project = open_layer(project, &top);
    open_repository(source);
}
