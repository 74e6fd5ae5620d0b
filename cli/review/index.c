/* Moves the host's index along with its HEAD, as a fast-forward does. What the user has staged at
 * other paths stays. */
#include <limits.h>
#include <string.h>

#include "base/host.h"
#include "cli/review/host_runs.h"
#include "cli/review/objects.h"

#define INDEX_BYTES_MAX GIB

DEFINE_AUTO(index, git_index, git_index_free)

struct update {
    git_repository *repository;
    git_index *index;
    size_t steps; /* One small tree can stand for any number of paths. */
};

static const char *update_tree(struct update *update, const char *path, const git_oid *old_id,
                               const git_oid *new_id, unsigned depth);

static const git_oid *subtree(const git_tree_entry *entry)
{
    return entry && git_tree_entry_type(entry) == GIT_OBJECT_TREE ? git_tree_entry_id(entry) : NULL;
}

/* One of the entries may be NULL. */
static const char *update_entry(struct update *update, const char *directory,
                                const git_tree_entry *old, const git_tree_entry *new,
                                unsigned depth)
{
    if (old && new &&git_oid_equal(git_tree_entry_id(old), git_tree_entry_id(new)) &&
        git_tree_entry_filemode(old) == git_tree_entry_filemode(new))
        return NULL;
    const char *name = git_tree_entry_name(new ? new : old);
    const char *path = path_join(directory, name);
    if (++update->steps > GIT_OBJECTS_MAX || depth > REVIEW_DEPTH_MAX || strlen(path) >= PATH_MAX)
        return "a commit has too many paths, or too long a one";
    if (!is_plain_name(name) || is_git_name(name))
        return text_format("a commit has a file named \"%s\"", path);
    if (old && !subtree(old))
        git_index_remove(update->index, path, 0);
    const char *problem = subtree(old) || subtree(new)
                              ? update_tree(update, path, subtree(old), subtree(new), depth + 1)
                              : NULL;
    if (problem || !new || subtree(new))
        return problem;
    git_index_entry entry = {
        .path = path, .mode = git_tree_entry_filemode(new), .id = *git_tree_entry_id(new)};
    return git_index_add(update->index, &entry) < 0 ? git_problem() : NULL;
}

static const git_tree_entry *namesake(const git_tree *tree, const git_tree_entry *entry)
{
    return tree ? git_tree_entry_byname(tree, git_tree_entry_name(entry)) : NULL;
}

static const char *update_tree(struct update *update, const char *path, const git_oid *old_id,
                               const git_oid *new_id, unsigned depth)
{
    AUTO(tree) git_tree *old = NULL;
    AUTO(tree) git_tree *new = NULL;
    if ((old_id && git_tree_lookup(&old, update->repository, old_id) < 0) ||
        (new_id && git_tree_lookup(&new, update->repository, new_id) < 0))
        return git_problem();
    const char *problem = NULL;
    for (size_t i = 0; old && !problem && i < git_tree_entrycount(old); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(old, i);
        if (!namesake(new, entry))
            problem = update_entry(update, path, entry, NULL, depth);
    }
    for (size_t i = 0; new && !problem &&i < git_tree_entrycount(new); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(new, i);
        problem = update_entry(update, path, namesake(old, entry), entry, depth);
    }
    return problem;
}

const char *index_prepare(struct objects *objects, const git_oid *old, const git_oid *new)
{
    const struct review_source *source = objects->source;
    struct stat status = {0};
    AUTO(fd) int fd = host_open_file(source->git_own.fd, "index", &status);
    if (fd >= 0 && (uint64_t)status.st_size > INDEX_BYTES_MAX)
        return "the host's index is larger than 1 GiB";
    int err = fd == -ENOENT ? 0 : scratch_put(source, "index", fd, status.st_size);
    if (err < 0)
        return text_format("cannot copy the index: %s", error_text(err));

    AUTO(index) git_index *index = NULL;
    AUTO(commit) git_commit *from = NULL;
    AUTO(commit) git_commit *to = NULL;
    if (git_index_open(&index, scratch_path(source, "index")) < 0 ||
        (old && git_commit_lookup(&from, objects->repository, old) < 0) ||
        git_commit_lookup(&to, objects->repository, new) < 0)
        return git_problem();
    if (git_index_has_conflicts(index))
        return "the host is in the middle of a merge";
    struct update update = {.repository = objects->repository, .index = index};
    const char *problem =
        update_tree(&update, "", from ? git_commit_tree_id(from) : NULL, git_commit_tree_id(to), 0);
    return problem || git_index_write(index) == 0 ? problem : git_problem();
}

int index_write(const struct review_source *source)
{
    AUTO(buffer) struct buffer bytes = {0};
    int err = host_read(source->own_fd, SCRATCH_NAME "/index", INDEX_BYTES_MAX, &bytes);
    return err < 0 ? err
                   : git_file_write(&source->git_own, "index", bytes.data, bytes.length, true);
}
