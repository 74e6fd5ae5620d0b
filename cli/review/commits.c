/* New commits: the branches and tags that the guest has moved or made, and HEAD. Nothing else in a
 * git directory is applied. Objects go first, then the index, then the refs, so that the repository
 * is whole wherever a run is interrupted. */
#include <limits.h>
#include <string.h>

#include "cli/review/changes.h"
#include "cli/review/host_runs.h"
#include "cli/review/objects.h"
#include "cli/review/refs.h"

#define SYMBOLIC "ref: "

static struct ref_table table;
static struct objects objects;
static bool moves_index;

static const char *ref_name(const struct change *ref)
{
    return ref->path + strlen(REF_PATH_PREFIX);
}

static bool parse_id(const char *value, git_oid *id)
{
    return value && strlen(value) == GIT_OID_HEXSZ && git_oid_fromstr(id, value) == 0;
}

static bool is_valid_name(const char *name)
{
    char normal[PATH_MAX];
    return git_reference_normalize_name(normal, sizeof(normal), name,
                                        GIT_REFERENCE_FORMAT_ALLOW_ONELEVEL) == 0 &&
           strcmp(normal, name) == 0;
}

static bool descends(const char *value, const char *ancestor)
{
    git_oid new, old;
    return parse_id(value, &new) && parse_id(ancestor, &old) &&
           objects_descends(&objects, &new, &old);
}

static struct version version_of_ref(const char *value)
{
    return value ? version_of_bytes(S_IFREG, value, strlen(value)) : (struct version){0};
}

static void judge_ref(struct review *review, const char *name)
{
    const struct side *side = ref_side(&review->source, name);
    struct change ref = {.path = text_format(REF_PATH_PREFIX "%s", name),
                         .node = node_at(side->node, name),
                         .target = ref_in_guest(&table, name),
                         .old_target = ref_on_host(&table, name)};
    if (!ref.target || !is_valid_name(name))
        return;
    ref.host = version_of_ref(ref.old_target);
    ref.guest = version_of_ref(ref.target);
    int64_t seen_ns = origin_time_ns(source_origin(side->origin, name));
    bool host_is_newer = seen_ns != 0;
    if (host_stat(side->fd, name, &ref.status) == 0)
        host_is_newer = time_ns(ref.status.st_ctim) != seen_ns;
    else if (ref.old_target) /* A packed ref has no time of its own. */
        host_is_newer = !ref_was_seen(&table, name, ref.old_target);
    change_judge(&review->ledger, &ref, seen_ns, host_is_newer);
    ref.is_selected = ref.differs;
    APPEND(review->refs.items, review->refs.count, ref);
}

/* Returns what is wrong with the guest's value, or NULL. */
static const char *check_ref(struct change *ref)
{
    const char *name = ref_name(ref);
    const char *branch = strcmp(name, "HEAD") == 0 ? text_after(ref->target, SYMBOLIC) : NULL;
    if (branch && text_after(branch, "refs/heads/") && is_valid_name(branch))
        return NULL;
    git_oid id;
    if (!parse_id(ref->target, &id))
        return text_format("%s is not the SHA-1 name of an object", name);
    const char *problem = objects_want(&objects, &id);
    if (problem)
        return problem;
    size_t size = 0;
    git_object_t type = GIT_OBJECT_INVALID;
    if (git_odb_read_header(&size, &type, objects.both, &id) < 0 ||
        (type != GIT_OBJECT_COMMIT && !text_after(name, "refs/tags/")))
        return text_format("%s is not a commit", name);
    git_oid old;
    ref->drops_commits = parse_id(ref->old_target, &old) && !descends(ref->target, ref->old_target);
    /* Both have moved it, but one has all of the other's commits. */
    if (ref->conflicts && descends(ref->old_target, ref->target))
        ref->is_selected = ref->differs = ref->conflicts = false;
    else if (parse_id(ref->old_target, &old) && !ref->drops_commits)
        ref->conflicts = false;
    return NULL;
}

static void find_settings(struct review *review)
{
    const struct review_source *source = &review->source;
    const struct guest_node **nodes = NULL;
    size_t count = 0;
    for (size_t i = 0; i < host_run_count; i++) {
        if (host_runs[i].place != IN_GIT_DIRECTORY || strstr(host_runs[i].path, ".lock"))
            continue;
        const struct side *sides[] = {&source->git_common, &source->git_own};
        for (size_t j = 0; j < ARRAY_SIZE(sides); j++) {
            const struct guest_node *node = node_at(sides[j]->node, host_runs[i].path);
            if (node && *node->name)
                APPEND(nodes, count, node);
        }
    }
    struct change *settings = &review->git_settings;
    *settings = (struct change){.path = REF_PATH_PREFIX "config",
                                .guest = fingerprint(nodes, count, source->git_own.node),
                                .withheld = GIT_SETTINGS_WITHHELD};
    change_judge(&review->ledger, settings, 0, false);
    settings->is_selected = settings->differs && settings->guest.mode;
    free(nodes);
}

void commits_find(struct review *review, const struct strings *paths)
{
    const struct review_source *source = &review->source;
    if (!source->git_common.node || !paths_cover(paths, ".git"))
        return;
    find_settings(review);
    review->commits_withheld = refs_open(source, &table);
    if (review->commits_withheld)
        return;
    struct strings names = refs_touched(&table);
    const char *problem = names.count > REFS_MAX ? "there are more than 100,000 refs" : NULL;
    for (size_t i = 0; i < names.count && !problem; i++)
        judge_ref(review, names.items[i]);
    for (size_t i = 0; i < review->refs.count && !problem; i++) {
        struct change *ref = &review->refs.items[i];
        if (ref->is_selected && !objects.repository)
            problem = objects_open(source, &objects);
        if (ref->is_selected && !problem)
            problem = check_ref(ref);
    }
    review->commits_withheld = problem;
    review->commit_count = problem ? 0 : objects.commit_count;
    if (problem)
        review->refs.count = 0;
}

static const char *value_after_apply(const struct review *review, const char *name)
{
    for (size_t i = 0; review && i < review->refs.count; i++) {
        const struct change *ref = &review->refs.items[i];
        if (ref->is_selected && strcmp(ref_name(ref), name) == 0)
            return ref->target;
    }
    return ref_on_host(&table, name);
}

/* The host's commit once `review` is applied, or now if that is NULL. */
static bool resolve_head(const struct review *review, git_oid *id)
{
    const char *value = value_after_apply(review, "HEAD");
    const char *branch = value ? text_after(value, SYMBOLIC) : NULL;
    return parse_id(branch ? value_after_apply(review, branch) : value, id);
}

static void refuse_if_locked(const struct side *git, const char *name)
{
    struct stat status;
    if (host_stat(git->fd, text_format("%s.lock", name), &status) == 0)
        FAIL("\"%s/%s.lock\" exists, so git seems to be at work on the host; try again when it is "
             "done",
             git->path, name);
}

/* Git cannot have both "a" and "a/b". */
static void refuse_if_nested(const char *name)
{
    const char *other = NULL;
    for (const char *slash = name; !other && (slash = strchr(slash + 1, '/'));) {
        const char *above = text_format("%.*s", (int)(slash - name), name);
        other = ref_on_host(&table, above) ? above : NULL;
    }
    const char *below = text_format("%s/", name);
    if (!other && (host_packs_ref_below(&table, below) ||
                   directory_paths(path_join(table.source->git_common.path, name)).count))
        other = below;
    if (other)
        FAIL("cannot make %s beside the host's %s; rename one of them", name, other);
}

void commits_prepare(struct review *review)
{
    if (review->commits_withheld)
        FAIL("cannot apply the sandbox's commits: %s; --no-commits applies the files alone",
             review->commits_withheld);
    for (size_t i = 0; i < review->refs.count; i++) {
        const struct change *ref = &review->refs.items[i];
        if (ref->is_selected)
            refuse_if_locked(ref_side(&review->source, ref_name(ref)), ref_name(ref));
        if (ref->is_selected && !ref->old_target)
            refuse_if_nested(ref_name(ref));
    }
    git_oid old, new;
    if (!objects.repository || !resolve_head(review, &new))
        return;
    bool has_old = resolve_head(NULL, &old);
    moves_index = !has_old || !git_oid_equal(&old, &new);
    if (!moves_index)
        return;
    refuse_if_locked(&review->source.git_own, "index");
    const char *problem = index_prepare(&objects, has_old ? &old : NULL, &new);
    if (problem)
        FAIL("cannot bring git's index up to the sandbox's commits: %s; --no-commits applies the "
             "files alone",
             problem);
}

static const char *write_ref(const struct review_source *source, const struct change *ref)
{
    const char *name = ref_name(ref);
    struct version now = version_of_ref(ref_on_host(&table, name));
    if (!versions_equal(&now, &ref->host))
        return text_format("%s has just changed on the host", name);
    const char *line = text_format("%s\n", ref->target);
    int err = git_file_write(ref_side(source, name), name, line, strlen(line), true);
    return err < 0 ? error_text(err) : NULL;
}

void commits_apply(struct review *review)
{
    const char *problem = objects.repository ? objects_write(&objects) : NULL;
    int err = !problem && moves_index ? index_write(&review->source) : 0;
    if (err < 0)
        problem = error_text(err);
    for (size_t i = 0; i < review->refs.count && !problem; i++) {
        if (review->refs.items[i].is_selected)
            problem = write_ref(&review->source, &review->refs.items[i]);
    }
    if (problem)
        FAIL("cannot write the commits to \"%s\": %s; " APPLY_AGAIN, review->source.git_common.path,
             problem);
}
