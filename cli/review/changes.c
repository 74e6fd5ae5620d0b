/* Walks the guest's nodes beside the host's tree. The host's side is entered only through real
 * directories, whatever the nodes say. */
#include "cli/review/changes.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/policy/plan.h"
#include "cli/review/host_runs.h"
#include "cli/review/portion.h"
#include "cli/review/writer.h"

struct walk {
    struct review *review;
    const struct strings *paths; /* the user's */
    struct portion portion;
    struct strings settings; /* the relative paths that git runs or takes settings from */
};

/* A directory on one side or both. */
struct level {
    const char *path;
    int fd;                        /* the host's; or -1 */
    const struct guest_node *node; /* the guest's; or NULL */
    const struct layer_origin *origin;
    bool hides_host;
    const char *withheld;
    bool keeps, gains; /* out: something stays in the host's; something is put there */
};

void change_judge(const struct ledger *ledger, struct change *change, int64_t seen_ns,
                  bool host_is_newer)
{
    change->differs = !versions_equal(&change->host, &change->guest);
    change->conflicts = change->differs && host_is_newer;
    const struct ledger_facts *facts = ledger_find(ledger, change->path);
    /* After a rollback, the guest may have started afresh from a later file of the host's. */
    if (!change->differs || !facts || facts->time_ns < seen_ns)
        return;
    const struct version *agreed = &facts->agreed;
    /* A directory and a file trade places in two steps. */
    bool is_half_done = !change->host.mode && S_ISDIR(agreed->mode) != S_ISDIR(facts->pending.mode);
    if (facts->is_pending && (is_half_done || versions_equal(&change->host, &facts->pending)))
        agreed = &change->host;
    change->differs = !versions_equal(&change->guest, agreed);
    change->conflicts = change->differs && !versions_equal(&change->host, agreed);
}

static void describe_tree(const struct guest_node *node, const struct guest_node *skipped,
                          struct buffer *text)
{
    /* Even `git status` rewrites an index. */
    if (!node || node == skipped || strcmp(node->name, "index") == 0)
        return;
    if (!S_ISDIR(node->mode) || !node->uses_host)
        buffer_printf(text, "%s %o\n", node->name, node->mode);
    if (S_ISREG(node->mode) && !node->uses_host && node->size <= MIB)
        IGNORE(node_read(node, text));
    if (text->length > MIB) {
        struct version so_far = version_of_bytes(0, text->data, text->length);
        text->length = 0;
        buffer_append(text, &so_far, sizeof(so_far));
    }
    for (size_t i = 0; i < node->child_count; i++)
        describe_tree(&node->children[i], skipped, text);
}

struct version fingerprint(const struct guest_node *const *nodes, size_t count,
                           const struct guest_node *skipped)
{
    AUTO(buffer) struct buffer text = {0};
    for (size_t i = 0; i < count; i++)
        describe_tree(nodes[i], skipped, &text);
    return text.length ? version_of_bytes(S_IFDIR | S_IRWXU, text_of(&text), text.length)
                       : (struct version){0};
}

/* No special bits; and the owner can always read it, and change a directory. */
static uint32_t plain_mode(uint32_t mode)
{
    if (!mode || S_ISLNK(mode))
        return mode ? S_IFLNK | ACCESSPERMS : 0;
    return (mode & (S_IFMT | ACCESSPERMS)) | (S_ISDIR(mode) ? S_IRWXU : S_IRUSR);
}

static const char *why_not_copied(uint32_t mode, uint64_t size)
{
    if (mode && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
        return "devices, FIFOs and sockets are never applied";
    return S_ISREG(mode) && size > REVIEW_FILE_BYTES_MAX ? "it is larger than 4 GiB" : NULL;
}

static void read_host_version(const struct level *level, const char *name, struct change *change)
{
    struct version *version = &change->host;
    int err = 0;
    if (S_ISLNK(version->mode)) {
        AUTO(buffer) struct buffer target = {0};
        err = host_read(level->fd, name, PATH_MAX, &target);
        *version = version_of_bytes(version->mode, target.data, target.length);
    } else if (S_ISREG(version->mode)) {
        AUTO(fd) int fd = host_open_file(level->fd, name, &change->status);
        err = fd < 0 ? fd : digest_file(fd, change->status.st_size, -1, version->digest);
    }
    if (err < 0)
        FAIL("cannot read %s on the host: %s", quoted(change->path), error_text(err));
}

static void read_guest_version(struct change *change)
{
    const struct guest_node *node = change->node;
    struct version *version = &change->guest;
    int err = 0;
    if (!version->mode || S_ISDIR(version->mode))
        return;
    if (node->uses_host) {
        memcpy(version->digest, change->host.digest, DIGEST_BYTES);
    } else if (S_ISLNK(version->mode)) {
        AUTO(buffer) struct buffer target = {0};
        err = node->size && node->size < PATH_MAX ? node_read(node, &target) : -EBADMSG;
        change->target = text_format("%s", text_of(&target));
        if (err == 0 && strlen(change->target) != target.length)
            err = -EBADMSG;
        *version = version_of_bytes(version->mode, target.data, target.length);
    } else {
        AUTO(fd) int fd = source_open_data(node);
        err = fd < 0 ? fd : digest_file(fd, node->size, -1, version->digest);
    }
    if (err < 0)
        FAIL("cannot read %s in the sandbox: %s; if it is being changed, try again",
             quoted(change->path), error_text(err));
}

static bool is_setting(const struct walk *walk, const char *path)
{
    for (size_t i = 0; i < walk->settings.count; i++) {
        if (strcasecmp(path, walk->settings.items[i]) == 0)
            return true;
    }
    return false;
}

/* Whether putting anything but a directory at `path` would redirect a setting. */
static bool leads_to_setting(const struct walk *walk, const char *path)
{
    size_t length = strlen(path);
    for (size_t i = 0; i < walk->settings.count; i++) {
        const char *setting = walk->settings.items[i];
        if (strncasecmp(setting, path, length) == 0 && setting[length] == '/')
            return true;
    }
    return false;
}

static bool link_leaves_project(const struct walk *walk, const struct change *change)
{
    const char *top = walk->review->source.project.path;
    const char *end = path_absolute(path_parent(path_absolute(top, change->path)), change->target);
    return !path_within(end, top) || strcasestr(end + strlen(top), "/.git/");
}

static size_t add_change(struct walk *walk, const struct change *change)
{
    struct changes *files = &walk->review->files;
    if (files->count == REVIEW_CHANGES_MAX)
        FAIL("the sandbox has changed more than %d files", REVIEW_CHANGES_MAX);
    APPEND(files->items, files->count, *change);
    files->items[files->count - 1].end = files->count;
    return files->count - 1;
}

/* Any git directory but the project's own is one change, which is withheld. */
static void visit_git_directory(struct walk *walk, struct change *change)
{
    const struct review_source *source = &walk->review->source;
    const char *path = path_absolute(source->project.path, change->path);
    if (source->repository.own && strcmp(path, source->repository.common) == 0 &&
        S_ISDIR(change->guest.mode))
        return;
    if (change->guest.mode) {
        struct version summary = fingerprint(&change->node, 1, NULL);
        if (!summary.mode)
            return;
        memcpy(change->guest.digest, summary.digest, DIGEST_BYTES);
    }
    change->withheld = "a repository is never made, changed or removed";
    change_judge(&walk->review->ledger, change, 0, false);
    add_change(walk, change);
}

static bool either_side_has(const struct level *level, const char *name)
{
    const struct guest_node *node = node_child(level->node, name);
    return (node && node->mode) || faccessat(level->fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Git runs the hooks and configuration of such a directory, whatever its name. */
static bool is_bare_repository(const struct level *level)
{
    return either_side_has(level, "HEAD") &&
           (either_side_has(level, "commondir") ||
            (either_side_has(level, "objects") && either_side_has(level, "refs")));
}

static void visit_directory(struct walk *walk, struct level *level);

static void descend(struct walk *walk, const struct level *level, struct level *inner, size_t index)
{
    const struct change *change = &walk->review->files.items[index];
    AUTO(fd) int fd = -1;
    if (S_ISDIR(change->host.mode)) {
        fd = openat(level->fd, basename(change->path),
                    O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0)
            FAIL("cannot list %s on the host: %s", quoted(change->path), error_text(errno));
    }
    inner->path = change->path;
    inner->fd = fd;
    inner->node = S_ISDIR(change->guest.mode) ? change->node : NULL;
    inner->hides_host = level->hides_host || !inner->node || !inner->node->uses_host;
    visit_directory(walk, inner);

    struct change *directory = &walk->review->files.items[index];
    directory->end = walk->review->files.count;
    if (inner->keeps && !inner->node && !directory->withheld) {
        directory->withheld = directory->guest.mode ? "the directory has files that stay" : NULL;
        directory->differs &= directory->guest.mode != 0;
    }
    /* The host has removed or replaced it. It is needed only if something goes into it. */
    if (inner->node && fd < 0 && (inner->node->uses_host || !directory->differs)) {
        directory->differs = inner->gains;
        directory->conflicts = directory->host.mode != 0;
    }
}

static bool host_is_newer(const struct change *change, const struct layer_origin *origin)
{
    if (!change->host.mode)
        return origin != NULL;
    /* A directory's time moves with its entries, which speak for themselves. */
    if (S_ISDIR(change->host.mode))
        return !S_ISDIR(change->guest.mode) && !(origin && S_ISDIR(origin->stamp.mode));
    return !origin || time_ns(change->status.st_ctim) != origin_time_ns(origin) ||
           change->status.st_size != origin->stamp.size;
}

static bool is_put_off(const struct walk *walk, const struct change *change)
{
    return S_ISREG(change->guest.mode) && change->node->size > walk->portion.file_bytes_max &&
           !(walk->portion.has_named && paths_cover(walk->paths, change->path));
}

static void compare(struct walk *walk, struct level *level, struct level *inner,
                    struct change *change)
{
    const struct guest_node *node = change->node;
    const char *too_odd = why_not_copied(change->host.mode, change->status.st_size);
    if (!too_odd && node)
        too_odd = why_not_copied(node->mode, node->size);
    change->is_put_off = !too_odd && is_put_off(walk, change);
    if (change->is_put_off)
        too_odd = "the changed files together are larger than 64 GiB; name fewer of them";
    if (!too_odd) {
        read_host_version(level, basename(change->path), change);
        read_guest_version(change);
    } else if (S_ISREG(change->guest.mode) && !node->uses_host) {
        /* Unread, it must not pass for the host's. */
        change->guest = version_of_bytes(change->guest.mode, &node->size, sizeof(node->size));
    }
    inner->withheld = is_setting(walk, change->path) ? GIT_SETTINGS_WITHHELD : level->withheld;
    if (leads_to_setting(walk, change->path) &&
        (S_ISLNK(change->host.mode) || S_ISLNK(change->guest.mode)))
        inner->withheld = GIT_SETTINGS_WITHHELD;
    if (too_odd && !inner->withheld)
        inner->withheld = too_odd;
    change->withheld = inner->withheld;
    if (change->guest.mode && !S_ISDIR(change->guest.mode))
        change->runner = host_runner_of(change->path);
    if (!change->runner && change->target && link_leaves_project(walk, change))
        change->runner = "whatever follows this link out of the work tree";
    change_judge(&walk->review->ledger, change, origin_time_ns(inner->origin),
                 host_is_newer(change, inner->origin));

    size_t index = add_change(walk, change);
    if (S_ISDIR(change->host.mode) || S_ISDIR(change->guest.mode))
        descend(walk, level, inner, index);
    struct change *added = &walk->review->files.items[index];
    added->conflicts &= added->differs && !added->withheld;
    bool is_applied = added->differs && !added->withheld;
    level->keeps |= added->host.mode && !is_applied;
    level->gains |= added->guest.mode && is_applied;
}

static void visit(struct walk *walk, struct level *level, const char *name,
                  const struct guest_node *node)
{
    struct change change = {.path = path_join(level->path, name), .node = node};
    if (!is_plain_name(name) || strlen(change.path) >= PATH_MAX)
        FAIL("refusing a malformed or too long path of the sandbox's: %s", quoted(change.path));
    if (level->fd >= 0 && fstatat(level->fd, name, &change.status, AT_SYMLINK_NOFOLLOW) < 0 &&
        errno != ENOENT)
        FAIL("cannot look at %s on the host: %s", quoted(change.path), error_text(errno));
    change.host.mode = plain_mode(change.status.st_mode);
    change.guest.mode = plain_mode(node ? node->mode : 0);
    if (strcasecmp(name, TEMPORARY_NAME) == 0)
        return;

    const struct review_source *source = &walk->review->source;
    const char *path = path_absolute(source->project.path, change.path);
    struct level inner = {.origin = source_origin(level->origin, name)};
    bool is_known = ledger_find(&walk->review->ledger, change.path);
    bool is_same_type = (change.guest.mode & S_IFMT) == (change.host.mode & S_IFMT);
    bool is_directory = S_ISDIR(change.guest.mode);
    /* A mode that the guest left alone is the host's to change. */
    if (node && is_same_type && !is_known && (node->uses_host || is_directory) &&
        (!inner.origin || change.guest.mode == plain_mode(inner.origin->stamp.mode)))
        change.guest.mode = change.host.mode;
    bool has_no_data = node && node->uses_host && !is_directory && !is_same_type;
    bool is_unseen = !node && level->node && !inner.origin && !is_known;
    if (source_excludes(path) || has_no_data || is_unseen) {
        level->keeps |= change.host.mode != 0;
        return;
    }
    if (is_git_name(name) ||
        (source->repository.own && strcasecmp(source->repository.common, path) == 0)) {
        level->keeps |= change.host.mode != 0;
        visit_git_directory(walk, &change);
        return;
    }
    compare(walk, level, &inner, &change);
}

static void add_hidden_names(const struct level *level, struct strings *names)
{
    DIR *stream = fdopendir(openat(level->fd, ".", O_RDONLY | O_CLOEXEC));
    if (!stream)
        FAIL("cannot list %s on the host: %s", quoted(level->path), error_text(errno));
    for (const struct dirent *entry; (entry = readdir(stream));) {
        if (is_plain_name(entry->d_name) && !node_child(level->node, entry->d_name))
            strings_add(names, text_format("%s", entry->d_name));
    }
    closedir(stream);
}

static void visit_directory(struct walk *walk, struct level *level)
{
    if (!level->withheld && is_bare_repository(level))
        level->withheld = "what is in a bare repository is never applied";
    struct strings names = {0};
    for (size_t i = 0; level->node && i < level->node->child_count; i++)
        strings_add(&names, level->node->children[i].name);
    if (level->fd >= 0 && level->hides_host)
        add_hidden_names(level, &names);
    strings_sort(&names);
    for (size_t i = 0; i < names.count; i++)
        visit(walk, level, names.items[i], node_child(level->node, names.items[i]));
    free(names.items);
}

/* The settings that lie in the project, and the links on the way to any. */
static struct strings find_settings(const char *top)
{
    struct strings inside = {0};
    struct repository repository = repository_at(top);
    struct strings settings = repository.own ? repository_settings(&repository) : inside;
    if (repository.own && strcmp(repository.own, repository.common) != 0)
        strings_add(&settings, repository.own);
    for (size_t i = 0; i < settings.count; i++) {
        struct route route = route_of("/", settings.items[i]);
        strings_add(&route.links, route.end);
        for (size_t j = 0; j < route.links.count; j++) {
            const char *rest = text_after(route.links.items[j], top);
            if (rest && (*rest == '/' || !*rest))
                strings_add(&inside, rest + (*rest == '/'));
        }
    }
    /* With this, git would take the top for a bare repository once ".git" is damaged. */
    if (repository.own)
        strings_add(&inside, "HEAD");
    return inside;
}

void changes_find(struct review *review, const struct strings *paths)
{
    const struct side *project = &review->source.project;
    struct walk walk = {.review = review,
                        .paths = paths,
                        .portion = portion_of(project->node, paths),
                        .settings = find_settings(project->path)};
    struct level top = {.path = "",
                        .fd = project->fd,
                        .node = project->node,
                        .withheld = is_setting(&walk, "") ? GIT_SETTINGS_WITHHELD : NULL,
                        .origin = project->origin};
    visit_directory(&walk, &top);
}
